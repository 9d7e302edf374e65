"""Brings the indexes up to date with the items, a committed batch at a time."""

import threading
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from sqlalchemy import Connection, and_, bindparam, delete, exists, func, insert, select
from sqlmodel import col

from pagefault.foundation import forks, lanes, prepared
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ModelError
from pagefault.foundation.prepared import among
from pagefault.foundation.process import return_freed_memory
from pagefault.foundation.progress import OnProgress, Progress
from pagefault.foundation.tables.memory import ScopeRow
from pagefault.foundation.tables.search import SearchEntryRow, VectorRow, WatermarkRow
from pagefault.memory_tiers.items.item import ends_of, id_range
from pagefault.memory_tiers.search import entries, passages, vectors, watermarks
from pagefault.memory_tiers.search.chroma.copies import ChromaIndex
from pagefault.memory_tiers.search.embedders import StoreEmbedder
from pagefault.memory_tiers.search.neighbours import Neighbours
from pagefault.memory_tiers.search.vectors import Floats
from pagefault.memory_tiers.search.watermarks import Watermark

_PATIENCE = 20_000
"""How much of a backlog, in terms, a search waits for. It takes a few seconds."""
_WORTH_A_BATCH = 250

_Text = tuple[int, str | None, str, str | None, str]
"""An id, with its speaker, kind, role and text."""
_Texts = Sequence[_Text]

_BATCH = 64
_PASSAGES = 256
# What one text costs to embed is bounded on both sides.
_FEWEST_TERMS, _MOST_TERMS = 8, 2000

_ID = col(SearchEntryRow.id)
_OWED = _ID.between(bindparam("low"), bindparam("high"))
_SIZES: Any = select(_ID, col(SearchEntryRow.size)).where(_OWED).limit(bindparam("most"))
_TEXTS = entries.TEXTS.where(_OWED).order_by(_ID).limit(_BATCH)
_BARE = _TEXTS.where(~exists().where(col(VectorRow.id) == _ID))
_WITH_STORED_BYTES: Any = _TEXTS.add_columns(
    select(func.length(VectorRow.vector)).where(vectors.ID == _ID).scalar_subquery()
)
_DROP = delete(VectorRow).where(among(vectors.ID, "ids"))
# With RETURNING, SQLAlchemy sends a batch as one statement.
_INSERT = insert(VectorRow).returning(vectors.ID)

_SCOPE = col(ScopeRow.id)
_LOW, _HIGH = ends_of(_SCOPE)
_PAST_THE_MARK = _ID.between(func.coalesce(WatermarkRow.embedded, _LOW) + 1, _HIGH)
_COUNTS: Any = select(
    _SCOPE, select(func.count()).select_from(SearchEntryRow).where(_PAST_THE_MARK).scalar_subquery()
).outerjoin(
    WatermarkRow,
    and_(col(WatermarkRow.scope_id) == _SCOPE, col(WatermarkRow.embedder) == bindparam("embedder")),
)
_COUNT = _COUNTS.where(bindparam("scope") == _SCOPE)


@dataclass(frozen=True)
class IndexStatus:
    embedder: str
    waiting: int
    """Items that have no vector yet, and are found by their words alone."""
    error: str | None
    """Why the embedder last failed, until it works again."""
    chroma: str


@dataclass(eq=False, repr=False)
class Indexer:
    _db: Database
    _embedder: StoreEmbedder
    chroma: ChromaIndex
    _progress: OnProgress
    _on_backlog: Callable[[int], None]
    _on_leftovers: Callable[[], None]

    def __post_init__(self) -> None:
        self.neighbours = Neighbours(self.chroma)
        self._backlog = EmbeddingBacklog(self._db, self._embedder)
        self._stopped = threading.Event()

    def status(self) -> IndexStatus:
        embedder = self._embedder
        owed = sum(self._backlog.counts().values()) if embedder.present else 0
        return IndexStatus(embedder.name, owed, embedder.error, self.chroma.state)

    def queue_if_behind(self, scope: int) -> bool:
        """If Chroma lacks vectors here, or SQL does, and there is a chance of making them. True if
        Chroma does."""
        if not self._embedder.present or self._embedder.resting:
            return False
        with self._db.read() as session:
            connection = session.connection()
            mark = watermarks.read(connection, scope)
            owes = self._backlog.owes(connection, scope, mark)
            uncopied = mark is not None and self.chroma.is_behind(connection, mark)
        if owes or uncopied:
            self._on_backlog(scope)
        return uncopied

    def follow_up(self, scope: int) -> None:
        """After a search. A folder gets a batch from it, since there may be no worker, and a worker
        cannot add to a folder that this process holds."""
        if self.queue_if_behind(scope) and not self.chroma.server:
            self.chroma.step(scope)

    def freshen(self, scope: int, dimensions: int, exclude: Container[int]) -> bool:
        """Embed what is owed before a search. What the search leaves out anyway waits until there
        is enough for a batch, which is cheaper. True if the search is to be followed up."""
        mark, owed = self._backlog.owed_within(scope, dimensions, _PATIENCE)
        if owed is None:
            # Too much to wait for, but with no worker it would never shrink.
            if not self._backlog.is_being_embedded(scope):
                self._backlog.step(scope)
        elif sum(owed.values()) > _WORTH_A_BATCH or not all(id in exclude for id in owed):
            left = len(owed)
            while left > 0 and (done := self._backlog.step(scope)):
                left -= done
        return owed is None or mark is None or self.chroma.may_hold(mark)

    def catch_up(self, scope: int | None = None) -> None:
        """Return when the scope, or every scope, is indexed. May raise `ModelError`, or
        `ChromaDown` when all else is done."""
        if scope is None and self.chroma.server:
            self.chroma.server.client.end_rest()
        if self._embedder.present:
            self._embed(self._backlog.counts(scope), quiet=scope is not None)
            scopes = self._embedded_scopes() if scope is None else [scope]
            if scope is None:
                for id in scopes:
                    self._backlog.refill(id)
            # Copies come last, so that a server that is down holds nothing else up.
            for id in scopes:
                if scope is None:
                    self.chroma.check(id)
                self._copy(id)
        if scope is None:
            self.chroma.sweep()

    def rebuild(self) -> None:
        """Make keywords, vectors and Chroma's copies afresh from the items."""
        from pagefault.memory_tiers.search.links import table

        with self._db.write() as session:
            entries.rebuild(session)
            table.rebuild(session)
            for scope in session.scalars(select(col(ScopeRow.id))).all():
                watermarks.void_vectors(session.connection(), scope)
        self.catch_up(None)

    def rebuild_keywords(self) -> None:
        """Vectors stay, since making them again may cost hours or money."""
        with self._db.write() as session:
            entries.rebuild(session)

    def purge(self, scopes: Sequence[int]) -> bool:
        """Leave no vector, in any cache or copy, of the items that were removed from these scopes.
        False if a Chroma server keeps them until a sweep reaches it."""
        for scope in scopes:
            self.neighbours.cache.forget(scope)
            if self._embedder.present:
                # What it fails to embed is found by its words, until the next full catch-up.
                with suppress(ModelError):
                    self._backlog.refill(scope)
        discarded = [self.chroma.discard(scope) for scope in scopes]
        if not all(discarded):
            self._on_leftovers()
        for scope in scopes:
            self.queue_if_behind(scope)
        return all(discarded)

    def close(self) -> None:
        """Work under way ends after its batch."""
        self._stopped.set()
        self.chroma.close()

    def _embed(self, owed: dict[int, int], quiet: bool) -> None:
        done, total = 0, sum(owed.values())
        # The batch that follows each turn is not worth a progress bar.
        shown = total > (_BATCH if quiet else 0)
        for scope in owed:
            batches = self._backlog.batches(scope)
            while not self._stopped.is_set() and (count := next(batches, 0)):
                done += count
                if shown and done < total:
                    self._progress(Progress("Indexing", done, total))
        if shown and not self._stopped.is_set():
            self._progress(Progress("Indexing", total, total))
        if done > _BATCH:
            return_freed_memory()  # Each of the embedder's threads leaves a heap behind.

    def _copy(self, scope: int) -> None:
        if (mark := watermarks.current(self._db, scope)) and self.chroma.may_hold(mark):
            while not self._stopped.is_set() and self.chroma.step(scope):
                pass

    def _embedded_scopes(self) -> Sequence[int]:
        with self._db.read() as session:
            return session.scalars(select(col(WatermarkRow.scope_id))).all()


class EmbeddingBacklog:
    """Gives entries their vectors, oldest first, so that a watermark says how far it has come."""

    def __init__(self, db: Database, embedder: StoreEmbedder) -> None:
        self._db, self._embedder = db, embedder
        self._locks: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
        self._guard = forks.lock()

    def counts(self, scope: int | None = None) -> dict[int, int]:
        """How many vectors are owed, for each scope that is owed any."""
        statement, which = (_COUNTS, {}) if scope is None else (_COUNT, {"scope": scope})
        counts = self._db.rows(statement, embedder=self._embedder.name, **which)
        return {id: count for id, count in counts if count}

    def owes(self, connection: Connection, scope: int, mark: Watermark | None) -> bool:
        return bool(prepared.rows(connection, _SIZES, **self._owed(scope, mark), most=1))

    def owed_within(
        self, scope: int, dimensions: int, terms: int
    ) -> tuple[Watermark | None, dict[int, int] | None]:
        """The watermark, and the work that each owed id takes, in terms. None for the work if it
        is more than so many."""
        mark = watermarks.current(self._db, scope)
        if self._void_if_changed(mark, dimensions):
            return self.owed_within(scope, dimensions, terms)
        sizes = self._db.rows(_SIZES, **self._owed(scope, mark), most=terms // _FEWEST_TERMS + 1)
        # A long text repeats its terms.
        work = {id: min(max(n, 2 * n - 60, _FEWEST_TERMS), _MOST_TERMS) for id, n in sizes}
        return mark, work if sum(work.values()) <= terms else None

    def is_being_embedded(self, scope: int) -> bool:
        """By another thread of this process."""
        return (lock := self._locks.get(scope)) is not None and lock.locked()

    def step(self, scope: int) -> int:
        """Embed and commit one batch. Returns its size, which is 0 when nothing is owed."""
        return next(self.batches(scope), 0)

    def batches(self, scope: int) -> Iterator[int]:
        """Embed and commit a batch at a time, and give its size, until one was all that is owed."""
        with self._guard:
            lock = self._locks.setdefault(scope, forks.lock())
        is_last = False
        while not is_last:
            with lock:
                # These need not be of one moment, since `_store` checks both.
                mark = watermarks.current(self._db, scope)
                owed = self._db.rows(_WITH_STORED_BYTES, **self._owed(scope, mark))
                if not (rows := _batch([row[:-1] for row in owed])):
                    return
                lacking = rows
                if mark and mark.embedder == self._embedder.name:
                    lacking = _lacking(rows, {row[0]: row[-1] for row in owed}, mark)
                elif mark:
                    self._embedder.check_still_chosen()
                is_stored = self._store(scope, mark, rows, self._embed(scope, lacking))
            is_last = is_stored and len(rows) == len(owed) < _BATCH
            yield len(rows)

    def refill(self, scope: int) -> None:
        """Embed the entries behind the watermark that lost their vectors by being rewritten."""
        while True:
            with self._db.read() as session:
                mark = watermarks.read(session.connection(), scope)
                if not mark or mark.embedder != self._embedder.name:
                    return
                behind = {"low": mark.start, "high": mark.embedded}
                rows = _batch(prepared.rows(session.connection(), _BARE, **behind))
            if not rows:
                return
            made = self._embed(scope, rows)
            with self._db.write_in(lanes.scope(scope)) as session:
                connection = session.connection()
                now = watermarks.read(connection, scope)
                if self._void_if_changed(now, _dimensions(made)):
                    return
                if now and now.generation == mark.generation:
                    bare = prepared.rows(connection, _BARE, low=rows[0][0], high=rows[-1][0])
                    _replace(connection, {*bare} & {*rows}, made)
                    # No cache or copy looks behind what it covers.
                    watermarks.void_copies(self._db, scope)

    def _void_if_changed(self, mark: Watermark | None, dimensions: int) -> bool:
        """Vectors of another length mean that another model now answers to the same name."""
        if not mark or mark.embedder != self._embedder.name or mark.dimensions == dimensions:
            return False
        with self._db.write_in(lanes.scope(mark.scope_id)) as session:
            watermarks.void_vectors(session.connection(), mark.scope_id)
        return True

    def _embed(self, scope: int, rows: _Texts) -> dict[int, Floats]:
        """The vectors of each item's passages."""
        cut = {row[0]: _passages(row) for row in rows}
        if not (texts := list(chain.from_iterable(cut.values()))):
            return {}
        # Servers limit the texts in one request.
        parts = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        made = np.concatenate([self._embedder.embed(scope, part) for part in parts])
        ends = np.cumsum([len(some) for some in cut.values()])
        return dict(zip(cut, np.split(made, ends[:-1]), strict=True))

    def _owed(self, scope: int, mark: Watermark | None) -> dict[str, int]:
        low, high = id_range(scope)
        current = mark and mark.embedder == self._embedder.name
        return {"low": mark.embedded + 1 if mark and current else low, "high": high}

    def _store(
        self, scope: int, seen: Watermark | None, rows: _Texts, made: dict[int, Floats]
    ) -> bool:
        """False if the batch has to be made again."""
        with self._db.write_in(lanes.scope(scope)) as session:
            connection = session.connection()
            mark = watermarks.read(connection, scope)
            if made and self._void_if_changed(mark, _dimensions(made)):
                return False
            # Items may have changed, and another process been at work, while the embedder ran.
            owed = self._owed(scope, mark)
            now = prepared.rows(connection, _TEXTS, low=owed["low"], high=rows[-1][0])
            if owed != self._owed(scope, seen) or not now or not set(now) <= set(rows):
                return False
            if not mark or mark.embedder != self._embedder.name:
                mark = watermarks.begin(connection, scope, self._embedder.name, _dimensions(made))
            _replace(connection, now, made)
            watermarks.advance(connection, mark, embedded=rows[-1][0])
        return True


def _passages(row: _Text) -> list[str]:
    _, speaker, kind, role, text = row
    cut = passages.cut(text, kind, role)
    return [f"{speaker}: {passage}" for passage in cut] if speaker else cut


def _batch(rows: _Texts) -> _Texts:
    """As many as make a batch of passages, and at least one."""
    sizes = accumulate(len(_passages(row)) for row in rows)
    return rows[: max(1, sum(size <= _PASSAGES for size in sizes))]


def _dimensions(made: dict[int, Floats]) -> int:
    return int(next(iter(made.values())).shape[1])


def _lacking(rows: _Texts, stored_bytes: dict[int, int | None], mark: Watermark) -> _Texts:
    """A watermark is put back to index long items by passage. The short ones keep their vectors,
    which may have cost money."""
    counts = {id: size // mark.dimensions for id, size in stored_bytes.items() if size}
    return [row for row in rows if counts.get(row[0]) != len(_passages(row))]


def _replace(connection: Connection, rows: Iterable[_Text], made: dict[int, Floats]) -> None:
    """`rows` still have the text that was embedded."""
    if ids := [row[0] for row in rows if row[0] in made]:
        prepared.rows(connection, _DROP, ids=ids)
        new = [{"id": id, "vector": vectors.packed(made[id])} for id in ids]
        connection.execute(_INSERT, new).close()  # SQLite cannot commit while a row is unread.

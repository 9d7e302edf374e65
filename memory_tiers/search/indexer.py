"""Brings the indexes up to date with the items, a committed batch at a time."""

import threading
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlmodel import col, select

from pagefault.foundation.database import Database
from pagefault.foundation.errors import ModelError
from pagefault.foundation.progress import OnProgress, Progress
from pagefault.foundation.tables.memory import ScopeRow
from pagefault.foundation.tables.search import WatermarkRow
from pagefault.memory_tiers.search import entries, keywords, watermarks
from pagefault.memory_tiers.search.backlog import BATCH, Backlog
from pagefault.memory_tiers.search.chroma.copies import Chroma
from pagefault.memory_tiers.search.embedders import StoreEmbedder

_PATIENCE = 20_000
"""How much of a backlog, in terms, a search waits for. It takes a few seconds."""
_WORTH_A_BATCH = 250


@dataclass(frozen=True)
class IndexStatus:
    embedder: str
    waiting: int
    """Items that have no vector yet, and are found by their words alone."""
    error: str | None
    """Why the embedder last failed, until it works again."""
    chroma: str


class Indexer:
    def __init__(
        self,
        db: Database,
        embedder: StoreEmbedder,
        chroma: Chroma,
        progress: OnProgress,
        on_backlog: Callable[[int], None],
        on_leftovers: Callable[[], None],
    ) -> None:
        self._db, self._embedder, self.chroma, self._progress = db, embedder, chroma, progress
        self._on_backlog, self._on_leftovers = on_backlog, on_leftovers
        self._backlog = Backlog(db, embedder)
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

    def freshen(self, scope: int, dimensions: int, exclude: Container[int]) -> None:
        """Embed what is owed before a search. What the search leaves out anyway waits until there
        is enough for a batch, which is cheaper."""
        owed = self._backlog.owed_within(scope, dimensions, _PATIENCE)
        if owed is None:
            # Too much to wait for, but with no worker it would never shrink.
            if not self._backlog.is_being_embedded(scope):
                self._backlog.step(scope)
        elif sum(owed.values()) > _WORTH_A_BATCH or not all(id in exclude for id in owed):
            left = len(owed)
            while left > 0 and (done := self._backlog.step(scope)):
                left -= done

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
                while not self._stopped.is_set() and self.chroma.step(id):
                    pass
        if scope is None:
            self.chroma.sweep()

    def rebuild(self) -> None:
        """Make keywords, vectors and Chroma's copies afresh from the items."""
        with self._db.write() as session:
            scopes = session.exec(select(col(ScopeRow.id))).all()
            entries.rebuild(session, scopes)
            for scope in scopes:
                watermarks.void_vectors(session.connection(), scope)
        self.catch_up(None)

    def rebuild_keywords(self) -> None:
        """Vectors stay, since making them again may cost hours or money."""
        with self._db.write() as session:
            entries.rebuild(session, session.exec(select(col(ScopeRow.id))).all())

    def purge(self, scopes: Sequence[int]) -> bool:
        """Leave no trace, in any index, of the items that were removed from these scopes. False if
        a Chroma server keeps their vectors until a sweep reaches it."""
        with self._db.write() as session:
            keywords.purge(session.connection())
        for scope in scopes:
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
        shown = total > (BATCH if quiet else 0)
        for scope in owed:
            while not self._stopped.is_set() and (count := self._backlog.step(scope)):
                done += count
                if shown and done < total:
                    self._progress(Progress("Indexing", done, total))
        if shown and not self._stopped.is_set():
            self._progress(Progress("Indexing", total, total))

    def _embedded_scopes(self) -> Sequence[int]:
        with self._db.read() as session:
            return session.exec(select(col(WatermarkRow.scope_id))).all()

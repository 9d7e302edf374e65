"""Swaps one version of a document for another, whole or not at all.

Most documents take one transaction. A long one would lock other writers out, so it goes in by
batches. Their id ranges are its `loose_runs` until the last is stored. Then they change places with
the `runs` of the old version. Whatever is loose when a writer ends, or dies, is removed.
"""

from base64 import b64decode
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from secrets import randbits
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import bindparam, func
from sqlmodel import Session, col, select

from pagefault.foundation.errors import ConflictError
from pagefault.foundation.progress import Progress
from pagefault.foundation.tables.memory import DocumentRow, ItemRow, PictureRow
from pagefault.memory_tiers.archival.knowledge.drawn import release_passages
from pagefault.memory_tiers.items.erased import ERASED, fits
from pagefault.memory_tiers.items.item import sequence_of
from pagefault.memory_tiers.items.log import ItemLog

if TYPE_CHECKING:
    from pagefault.memory_tiers.archival.documents.chunking import Chunk, Spool

BATCH_CHUNKS = 1000
OVERTAKEN = "Another ingest or removal of it began meanwhile."

_AT_PATH = select(DocumentRow).filter_by(scope_id=bindparam("scope"), path=bindparam("path"))
_LAST_NUMBER = select(func.max(DocumentRow.number)).where(
    DocumentRow.scope_id == bindparam("scope")
)


def at_path(session: Session, scope: int, path: str) -> DocumentRow | None:
    return session.exec(_AT_PATH, params={"scope": scope, "path": path}).first()


def version_of(row: DocumentRow) -> int:
    """The number of its first chunk, which no other version has."""
    return sequence_of(row.runs[0][0]) if row.runs else 0


def _chunk_rows(session: Session, run: list[int]) -> list[ItemRow]:
    found = select(ItemRow).where(col(ItemRow.id).between(run[0], run[1])).order_by(col(ItemRow.id))
    return list(session.exec(found))


def differs_only_where_erased(log: ItemLog, row: DocumentRow, spool: "Spool") -> bool:
    """Such a document has no hash, so a file that was only touched is known by what is left."""
    if not (row.digest or "").startswith(ERASED) or row.loose_runs:
        return False
    ids = [id for first, last in row.runs for id in range(first, last + 1)]
    if len(ids) != spool.count:
        return False
    with log.db.read() as session:
        left = {item.id: item.text for run in row.runs for item in _chunk_rows(session, run)}
    chunks = (chunk for batch in spool.batches(BATCH_CHUNKS) for chunk in batch)
    pairs = zip(ids, chunks, strict=True)
    return all(_fits_by_line(left[id], chunk.text) for id, chunk in pairs if id in left)


def _fits_by_line(erased: str, text: str) -> bool:
    """So that lines which were added are not taken for part of what was erased."""
    old, new = erased.splitlines(), text.splitlines()
    return len(old) == len(new) and all(map(fits, old, new))


class NewFile(NamedTuple):
    path: str
    name: str
    digest: str
    chunks: list["Chunk"]
    reader: str | None = None


def add_together(log: ItemLog, scope: int, files: Collection[NewFile]) -> list[DocumentRow]:
    """Store short files at once, except any that another ingest has taken meanwhile."""
    with log.db.write() as session:
        stored = select(DocumentRow.path).where(DocumentRow.scope_id == scope)
        taken = set(session.exec(stored.where(col(DocumentRow.path).in_([f.path for f in files]))))
        items = [(f, [_item(f.name, c) for c in f.chunks]) for f in files if f.path not in taken]
        if items:
            log.append(scope, [item for _, run in items for item in run])
        rows = [
            DocumentRow(
                scope_id=scope,
                number=number,
                path=file.path,
                name=file.name,
                digest=file.digest,
                reader=file.reader,
                chunks=len(run),
                runs=[[run[0].id, run[-1].id]],
                stored_at=run[0].stored_at,
            )
            for number, (file, run) in enumerate(items, _next_number(session, scope))
        ]
        session.add_all(rows)
    return rows


def _next_number(session: Session, scope: int) -> int:
    return (session.exec(_LAST_NUMBER, params={"scope": scope}).one() or 0) + 1


def clear_up_after(log: ItemLog, writer: int) -> None:
    """Remove what a writer left loose. If it had only stalled, it can write no more."""
    successor = f"after {writer}"
    its = select(DocumentRow).where(col(DocumentRow.writer).in_([str(writer), successor]))
    with log.db.write() as session:
        if not (row := session.exec(its).first()) or not row.path:
            return
        row.writer = successor
    DocumentWriter(log, row.scope_id, row.path, successor).clean_up()


class DocumentWriter:
    """One change to the document at a path. A later writer of that path takes over."""

    def __init__(self, log: ItemLog, scope: int, path: str, writer: str | None = None) -> None:
        self._log = log
        self._scope = scope
        self._path = path
        self._writer = writer or str(randbits(62))
        self._row: DocumentRow | None = None

    def store(self, name: str, digest: str, spool: "Spool", reader: str) -> DocumentRow:
        with self._taking_over(spool.count):
            done = 0
            for batch in spool.batches(BATCH_CHUNKS):
                items = [_item(name, chunk) for chunk in batch]
                with self._write() as (_, row):
                    self._log.append(self._scope, items)
                    _keep_pictures(self._log, batch, items)
                    row.loose_runs = [*row.loose_runs, [items[0].id, items[-1].id]]
                done += len(batch)
                if spool.count > BATCH_CHUNKS:
                    self._log.progress(Progress(f"Storing {name}", done, spool.count))
            with self._write() as (_, row):
                row.runs, row.loose_runs = row.loose_runs, row.runs
                row.name, row.digest, row.chunks = name, digest, spool.count
                row.reader, row.stored_at = reader, self._log.clock.now()
        return row

    def remove(self, if_version: int | None = None) -> None:
        with self._taking_over(0), self._write() as (_, row):
            if if_version not in (None, version_of(row)):
                raise ConflictError(f"{row.name} was replaced since you saw it. Read it again.")
            row.runs, row.loose_runs = [], row.runs
            row.digest, row.chunks = None, 0

    @contextmanager
    def _taking_over(self, adding: int) -> Iterator[None]:
        with self._log.db.read() as session:
            row = at_path(session, self._scope, self._path)
            short = adding <= BATCH_CHUNKS and (not row or len(row.runs + row.loose_runs) <= 1)
        with self._log.db.write() if short else self._log.long_write(int(self._writer)):
            try:
                self._claim()
                self._clear_loose()
                yield
                self.clean_up()
            except BaseException:
                if not short:
                    self.clean_up()
                raise

    def _claim(self) -> None:
        with self._log.db.write() as session:
            if not (row := at_path(session, self._scope, self._path)):
                row = DocumentRow(
                    scope_id=self._scope,
                    number=_next_number(session, self._scope),
                    path=self._path,
                    stored_at=self._log.clock.now(),
                )
                session.add(row)
            row.writer = self._writer
            self._row = row

    @contextmanager
    def _write(self) -> Iterator[tuple[Session, DocumentRow]]:
        """A write that fails if another writer has taken the document over."""
        with self._log.db.write() as session:
            # Only between transactions can anyone else have changed it.
            if self._row is None or self._row not in session:
                self._row = at_path(session, self._scope, self._path)
            row = self._row
            if not row or row.writer != self._writer:
                raise ConflictError(OVERTAKEN)
            yield session, row

    def _clear_loose(self) -> None:
        while True:
            with self._write() as (session, row):
                if not row.loose_runs:
                    return
                chunks = _chunk_rows(session, row.loose_runs[-1])
                release_passages(self._log, chunks)
                self._log.remove(session, chunks)
                row.loose_runs = row.loose_runs[:-1]

    def clean_up(self) -> None:
        # Whoever took over clears up in our place.
        with suppress(ConflictError):
            self._clear_loose()
            with self._write() as (_, row):
                if row.digest is None:
                    row.path, row.name = None, ""


def _item(name: str, chunk: "Chunk") -> ItemRow:
    return ItemRow(
        kind="chunk",
        text=chunk.text,
        origin="import",
        source=f"{name}, {chunk.place}" if chunk.place else name,
        details={"document": name},
    )


def _keep_pictures(log: ItemLog, chunks: list["Chunk"], items: list[ItemRow]) -> None:
    for _, same_place in groupby(zip(chunks, items, strict=True), lambda pair: pair[0].place):
        (first, item), *rest = same_place
        if first.picture:
            log.db.insert(
                PictureRow(id=item.id, chunks=1 + len(rest), data=b64decode(first.picture))
            )

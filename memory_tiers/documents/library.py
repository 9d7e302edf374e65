"""The documents of one archive: ingesting, listing, reading and removing them."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select

from pagefault.foundation import limits
from pagefault.foundation.errors import NotFoundError, PagefaultError, StorageError
from pagefault.foundation.files import PathName, Skipped, explained, file_size, located
from pagefault.foundation.progress import OnProgress, Progress, ignore_progress
from pagefault.foundation.tables.documents import DocumentRow
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.documents.finding import Found, find
from pagefault.memory_tiers.documents.spool import spooled
from pagefault.memory_tiers.documents.versions import Swap, at_path, chunk_rows
from pagefault.memory_tiers.log import ItemLog


@dataclass(frozen=True)
class Document:
    ref: str
    name: str
    path: str
    chunks: int
    stored_at: datetime


@dataclass(frozen=True)
class IngestReport:
    added: list[Document] = field(default_factory=list)
    replaced: list[Document] = field(default_factory=list)
    unchanged: list[Document] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


class Library:
    def __init__(
        self,
        log: ItemLog,
        scope: int,
        *,
        shared: bool = False,
        progress: OnProgress = ignore_progress,
    ) -> None:
        self._log = log
        self._scope = scope
        self._suffix = f".{scope}" if shared else ""
        self._progress = progress

    def ingest(self, paths: PathName | Iterable[PathName]) -> IngestReport:
        """What cannot be read is reported while the rest goes on. A lone file raises instead."""
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        named = [located(path) for path in given]
        files = [file for path in named for file in find(path)]
        report = IngestReport()
        for done, file in enumerate(files):
            self._progress(Progress("Reading files", done, len(files)))
            if isinstance(file, Skipped):
                report.skipped.append(file)
                continue
            try:
                self._ingest(file, report)
            except StorageError:
                raise
            except PagefaultError as error:
                if given is not paths and file.path == named[0]:
                    raise type(error)(f"Cannot ingest {file.path}: {error}") from error
                report.skipped.append(Skipped(file.name, str(error)))
        self._progress(Progress("Reading files", len(files), len(files)))
        self._log.index.catch_up(self._scope)
        return report

    def documents(self) -> list[Document]:
        with self._log.db.read() as session:
            return [self._document(row) for row in self._stored(session)]

    def get(self, which: PathName) -> Document:
        """By ref, name or path."""
        with self._log.db.read() as session:
            return self._document(self._row(session, which))

    def read(self, which: PathName) -> Iterator[str]:
        """The chunks of one version, in order, each after its source where that changes."""
        with self._log.db.read() as session:
            source = None
            for run in self._row(session, which).runs:
                for chunk in chunk_rows(session, run):
                    yield (
                        chunk.text if chunk.source == source else f"[{chunk.source}]\n{chunk.text}"
                    )
                    source = chunk.source

    def remove(self, which: PathName) -> Document:
        document = self.get(which)
        Swap(self._log, self._scope, document.path).remove()
        return document

    def _ingest(self, file: Found, report: IngestReport) -> None:
        with explained():
            limits.check_size("It", file_size(file.path), limits.DOCUMENT_BYTES, "Split it.")
            with file.path.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()
        path = _identity(file.path)
        with self._log.db.read() as session:
            known = at_path(session, self._scope, path)
        if known and known.digest == digest and not known.loose_runs:
            report.unchanged.append(self._document(known))
            return
        with spooled(file.path) as spool:
            known = known or self._follow_move(digest, path)
            row = Swap(self._log, self._scope, path).store(file.name, digest, spool)
        (report.replaced if known and known.digest else report.added).append(self._document(row))
        if spool.scanned:
            pages = f"{file.name}, {one_line(', '.join(spool.scanned))}"
            report.skipped.append(Skipped(pages, "Scanned, with no text. Run OCR on the file."))

    def _follow_move(self, digest: str, path: str) -> DocumentRow | None:
        """The same bytes at a path that is gone are this document, which keeps its ref."""
        with self._log.db.write() as session:
            for row in self._stored(session, col(DocumentRow.digest) == digest, limit=20):
                if not os.path.lexists(row.path or "") and not at_path(session, self._scope, path):
                    row.path = path
                    return row
        return None

    def _row(self, session: Session, which: PathName) -> DocumentRow:
        text = storable(os.fspath(which))
        number = text.removeprefix("d").removesuffix(self._suffix)
        ways = [col(DocumentRow.name) == text, col(DocumentRow.path) == _identity(located(which))]
        if text == f"d{number}{self._suffix}" and number.isdecimal() and len(number) < 10:
            ways = [col(DocumentRow.number) == int(number)]
        for way in ways:
            rows = self._stored(session, way)
            if len(rows) > 1:
                choices = ", ".join(f"{d.ref} ({d.path})" for d in map(self._document, rows[:5]))
                raise PagefaultError(f"Several documents are named {text!r}. Choose: {choices}.")
            if rows:
                return rows[0]
        raise NotFoundError(f"There is no document {text!r}. List the documents to see their refs.")

    def _stored(
        self, session: Session, *conditions: ColumnElement[bool], limit: int | None = None
    ) -> list[DocumentRow]:
        found = select(DocumentRow).where(DocumentRow.scope_id == self._scope, *conditions)
        rows = session.exec(found.where(col(DocumentRow.digest).is_not(None)).limit(limit))
        return sorted(rows, key=lambda row: row.number)

    def _document(self, row: DocumentRow) -> Document:
        ref = f"d{row.number}{self._suffix}"
        return Document(ref, row.name, row.path or "", row.chunks, row.stored_at)


def _identity(path: Path) -> str:
    return os.fsencode(os.path.realpath(path)).decode(errors="backslashreplace")

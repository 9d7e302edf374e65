"""Brings files and folders into an archive, replacing what changed and skipping the rest."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError, StorageError
from pagefault.foundation.files import PathName, Skipped, explained, file_size, located
from pagefault.foundation.progress import Progress
from pagefault.foundation.tables.memory import DocumentRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.documents.chunking import Segment, Spool
from pagefault.memory_tiers.archival.documents.folders import FoundFile, files_at
from pagefault.memory_tiers.archival.documents.library import (
    IngestReport,
    Library,
    identity,
    is_gone,
)
from pagefault.memory_tiers.archival.documents.readers.formats import (
    RECORDING,
    format_of,
    is_outdated,
    read,
    stamp,
)
from pagefault.memory_tiers.archival.documents.readers.recordings import transcribed
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.archival.documents.versions import (
    OVERTAKEN,
    DocumentWriter,
    NewFile,
    add_together,
    at_path,
    differs_only_where_erased,
)
from pagefault.memory_tiers.items.erased import ERASED, file_mark, may_have_been
from pagefault.memory_tiers.items.log import ItemLog

# A transaction costs about as much as embedding a chunk, so short new files share one.
_GROUP_CHUNKS = 100
_STAYS_ERASED = "To read that part too, remove the document and ingest it again."
# A folder may hold any number of copies of one file, such as a licence, so few are checked.
_COPIES = (
    select(DocumentRow).filter_by(scope_id=bindparam("scope"), digest=bindparam("digest")).limit(20)
)
_WITH_ERASED_PATH = select(DocumentRow).where(
    col(DocumentRow.scope_id) == bindparam("scope"),
    col(DocumentRow.digest).in_([bindparam("digest"), bindparam("mark")]),
    col(DocumentRow.path).contains(ERASED),
)

_IN_MEMORY_BYTES = 4 * limits.MB


class Ingest:
    def __init__(self, log: ItemLog, library: Library, scope: int) -> None:
        self._log = log
        self._library = library
        self._scope = scope
        self._report = IngestReport()
        self._waiting: dict[str, NewFile] = {}

    def run(self, paths: PathName | Iterable[PathName]) -> IngestReport:
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        named = [located(path) for path in given]
        files = [file for path in named for file in files_at(path)]
        return self.read(files, alone=None if given is paths else named[0])

    def read(self, files: Sequence[FoundFile | Skipped], alone: Path | None = None) -> IngestReport:
        """A file that cannot be read is skipped, but the one that was named `alone` raises."""
        for done, file in enumerate(files, 1):
            if isinstance(file, Skipped):
                self._report.skipped.append(file)
            else:
                self._ingest_or_skip(file, alone=file.path == alone)
            self._log.progress(Progress("Reading files", done, len(files)))
        self._store_waiting()
        return self._report

    def take_bytes(self, name: str, data: bytes, path: str) -> IngestReport:
        """For a file that is on no disk here. `path` is what its document is known by."""
        self._store(Source(name, data), name, path, hashlib.sha256(data).hexdigest())
        self._store_waiting()
        return self._report

    def is_file_of(self, row: DocumentRow, path: Path) -> bool:
        """Whether the file says what the document does, apart from what was erased."""
        with suppress(PagefaultError):
            if row.digest == _digest_of(path):
                return True
            with _spooled(self._segments(Source.at(path))) as spool:
                return differs_only_where_erased(self._log, row, spool)
        return False

    def _ingest_or_skip(self, file: FoundFile, alone: bool) -> None:
        try:
            self._ingest(file)
        except StorageError:
            raise
        except PagefaultError as error:
            # With one file there is no rest to go on with, and a report is easily overlooked.
            if alone:
                raise type(error)(f"Cannot ingest {file.path}: {error}") from error
            self._report.skipped.append(Skipped(file.name, str(error)))

    def _ingest(self, file: FoundFile) -> None:
        digest = _digest_of(file.path)
        with explained():
            unwritten = file_mark(file.path)
        self._store(Source.at(file.path), file.name, identity(file.path), digest, unwritten)

    def _store(
        self, source: Source, name: str, path: str, digest: str, unwritten: str = ""
    ) -> None:
        report = self._report
        if path in self._waiting:
            self._store_waiting()
        with self._log.db.read() as session:
            known = at_path(session, self._scope, path)
            moved = None if known else self._moved(session, digest)
            unnamed = [] if known else self._unnamed(session, path, digest, unwritten)
        # A document that was partly erased is known by `unwritten`, and is never read again.
        is_current = known and known.digest == digest and not is_outdated(source, known.reader)
        if known and (is_current or known.digest == unwritten) and not known.loose_runs:
            report.unchanged.append(self._library.document(known))
            return
        with _spooled(self._segments(source)) as spool:
            reader = stamp(source, spool.needs)
            for row in unnamed:
                if row.digest == digest or differs_only_where_erased(self._log, row, spool):
                    report.unchanged.append(self._library.document(row))
                    return
            if known and differs_only_where_erased(self._log, known, spool):
                report.unchanged.append(self._library.document(known))
                report.skipped.append(Skipped(f"{name}, what was erased", _STAYS_ERASED))
                return
            if known or moved or spool.has_pictures or spool.count > _GROUP_CHUNKS:
                self._store_waiting()
                replaces = bool(known and known.digest) or self._follow_move(digest, path)
                writer = DocumentWriter(self._log, self._scope, path)
                row = writer.store(name, digest, spool, reader)
                (report.replaced if replaces else report.added).append(self._library.document(row))
            else:
                chunks = next(spool.batches(spool.count))
                self._waiting[path] = NewFile(path, name, digest, chunks, reader)
        if sum(len(new.chunks) for new in self._waiting.values()) >= _GROUP_CHUNKS:
            self._store_waiting()
        for cause, parts in spool.unread.items():
            report.skipped.append(Skipped(f"{name}, {one_line(', '.join(parts), 500)}", cause))

    def _segments(self, source: Source) -> Iterator[Segment]:
        if format_of(source) is RECORDING:
            return transcribed(source, self._library.transcriber, self._scope)
        return read(source)

    def _store_waiting(self) -> None:
        if not self._waiting:
            return
        for row in add_together(self._log, self._scope, self._waiting.values()):
            self._report.added.append(document := self._library.document(row))
            del self._waiting[document.path]
        self._report.skipped += [Skipped(new.name, OVERTAKEN) for new in self._waiting.values()]
        self._waiting.clear()

    def _moved(self, session: Session, digest: str) -> DocumentRow | None:
        """The same bytes at a path that is gone are this document, which keeps its ref."""
        copies = session.exec(_COPIES, params={"scope": self._scope, "digest": digest}).all()
        return next((row for row in copies if is_gone(row.path or "")), None)

    def _unnamed(self, session: Session, path: str, digest: str, mark: str) -> list[DocumentRow]:
        """Documents that may be this file, and whose path was erased. What is left of a name and
        a text may well fit another file, so the hash or the time must be the same too."""
        wanted = {"scope": self._scope, "digest": digest, "mark": mark}
        rows = session.exec(_WITH_ERASED_PATH, params=wanted)
        return [row for row in rows if may_have_been(row.path or "", path)]

    def _follow_move(self, digest: str, path: str) -> bool:
        with self._log.db.write() as session:
            row = None if at_path(session, self._scope, path) else self._moved(session, digest)
            if row:
                row.path = path
            return row is not None


def _digest_of(path: Path) -> str:
    with explained():
        limits.check_size("It", file_size(path), limits.DOCUMENT_BYTES, "Split it.")
        with path.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()


@contextmanager
def _spooled(segments: Iterable[Segment]) -> Iterator[Spool]:
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        spool = Spool(file)
        with explained():
            spool.fill(segments)
        if not spool.count and spool.unread:
            raise PagefaultError(next(iter(spool.unread)))
        if not spool.count:
            raise PagefaultError("It is empty, or holds no text.")
        yield spool

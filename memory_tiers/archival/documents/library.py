"""The documents that one agent may read, in its own archive and in shared ones."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, count
from pathlib import Path

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, or_, select
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.files import PathName, Skipped, located
from pagefault.foundation.tables.memory import DocumentRow, ItemRow
from pagefault.foundation.text import checked_name, one_line, storable
from pagefault.memory_tiers.archival.archives import Archives, SharedArchive
from pagefault.memory_tiers.archival.documents.versions import DocumentWriter, version_of
from pagefault.memory_tiers.items.fields import check_paging
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.media.transcriber import Transcriber

DOCUMENT_REF = re.compile(r"d(\d{1,9})(?:\.(\d{1,9}))?")
_UPLOADED = "upload:"
_SCOPE = col(DocumentRow.scope_id)


@dataclass(frozen=True)
class Document:
    ref: str
    """Such as d3, or d3.7 in the shared archive 7. It stays when the file changes."""
    name: str
    path: str
    chunks: int
    stored_at: datetime
    version: int
    """It grows whenever the document is replaced, though not by one."""


@dataclass
class IngestReport:
    added: list[Document] = field(default_factory=list)
    replaced: list[Document] = field(default_factory=list)
    unchanged: list[Document] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


@dataclass(frozen=True)
class WatchedFolder:
    """A folder that workers keep an archive in step with."""

    path: str
    archive: str | None
    """The shared archive's name, or None for the agent's own."""
    files: int
    problem: str | None
    """Why the folder could not be read at the last look. Its documents are kept meanwhile."""
    skipped: list[Skipped]
    """The files, and parts of files, that could not be read."""


@dataclass(eq=False, repr=False)
class Library:
    """Where a method takes `which`, it is a document's ref, name or path."""

    _log: ItemLog
    _archives: Archives
    transcriber: Transcriber

    def documents(self, archive: str | None = None) -> list[Document]:
        with self._log.db.read() as session:
            return [self.document(row) for row in self._rows(session, archive=archive)]

    def get(self, which: PathName) -> Document:
        with self._log.db.read() as session:
            return self.document(self.row(session, which))

    def read(self, which: PathName) -> tuple[Document, str]:
        """Its chunks in order, each after its source where that changes."""
        texts, last_source = [], None
        with self._log.db.read() as session:
            row = self.row(session, which)
            chunks = select(ItemRow.source, ItemRow.text).order_by(col(ItemRow.id))
            for first, last in row.runs:
                run = chunks.where(col(ItemRow.id).between(first, last))
                for source, text in session.connection().execute(run):
                    texts.append(text if source == last_source else f"[{source}]\n{text}")
                    last_source = source
            return self.document(row), "\n\n".join(texts)

    def page(self, query: str, archive: str | None, limit: int, offset: int) -> list[Document]:
        """The last one stored first. Each word of `query` must be part of the name."""
        check_paging(limit, offset)
        words = checked_name("A filter", query).split() if query.strip() else ()
        newest = (col(DocumentRow.stored_at).desc(), col(DocumentRow.number).desc(), _SCOPE)
        # SQLite folds the case of ASCII alone, so a pattern does the matching.
        named = (col(DocumentRow.name).regexp_match(f"(?i){re.escape(word)}") for word in words)
        listed = self._whole(archive).where(*named).order_by(*newest).limit(limit).offset(offset)
        with self._log.db.read() as session:
            return [self.document(row) for row in session.exec(listed)]

    def passages(self, which: PathName, limit: int, offset: int) -> tuple[Document, list[ItemRow]]:
        """Some of its chunks, in order."""
        check_paging(limit, offset)
        id = col(ItemRow.id)
        with self._log.db.read() as session:
            row = self.row(session, which)
            ids = select(id).where(or_(*(id.between(a, b) for a, b in row.runs))).order_by(id)
            found = session.exec(ids.limit(limit).offset(offset)).all()
            return self.document(row), self._log.get_many(found)

    def with_archives(
        self, documents: Iterable[Document]
    ) -> list[tuple[Document, SharedArchive | None]]:
        """Each with the shared archive that holds it, if one does."""
        shares = {str(share.scope): share for share in self._archives.shared()}
        return [(each, shares.get(each.ref.partition(".")[2])) for each in documents]

    def first_chunk(self, which: PathName) -> int:
        with self._log.db.read() as session:
            return next((first for first, _ in self.row(session, which).runs), 0)

    def place_of(self, chunk: ItemRow, document: Document) -> int:
        """Which of the document's passages it is, from 1."""
        id = col(ItemRow.id)
        with self._log.db.read() as session:
            runs = self.row(session, document.ref).runs
            up_to = or_(*(id.between(first, min(last, chunk.id)) for first, last in runs))
            return session.exec(select(func.count(id)).where(up_to)).one()

    def containing(self, chunk: ItemRow) -> Document | None:
        named = col(DocumentRow.name) == (chunk.details or {}).get("document")
        with self._log.db.read() as session:
            for row in self._rows(session, named):
                if any(first <= chunk.id <= last for first, last in row.runs):
                    return self.document(row)
        return None

    def remove(self, which: PathName, if_version: int | None = None) -> Document:
        with self._log.db.read() as session:
            row = self.row(session, which)
            document, scope = self.document(row), row.scope_id
        writer = DocumentWriter(self._log, self._archives.check_writable(scope), document.path)
        writer.remove(if_version)
        return document

    def recount(self, row: DocumentRow) -> None:
        """Call it once some of a document's chunks are erased. With the last, the document goes."""
        count = select(func.count()).select_from(ItemRow)
        with self._log.db.write() as session:
            runs = (count.where(col(ItemRow.id).between(first, last)) for first, last in row.runs)
            row.chunks = sum(session.exec(run).one() for run in runs)
            if not row.chunks:
                row.sqlmodel_update({"path": None, "name": "", "digest": None, "runs": []})

    def document(self, row: DocumentRow) -> Document:
        shared = "" if row.scope_id == self._archives.own else f".{row.scope_id}"
        ref = f"d{row.number}{shared}"
        return Document(ref, row.name, row.path or "", row.chunks, row.stored_at, version_of(row))

    def name_beside(self, scope: int, name: str, digest: str) -> str:
        """The name itself or, if a document with other content has it, one like "plan (2).md"."""
        stem, suffix = os.path.splitext(name)  # noqa: PTH122 - It is no path.
        names = chain([name], (f"{stem} ({number}){suffix}" for number in count(2)))
        others = col(DocumentRow.scope_id) == scope, col(DocumentRow.digest) != digest
        with self._log.db.read() as session:
            return next(
                n for n in names if not self._rows(session, *others, col(DocumentRow.name) == n)
            )

    def path_for_upload(self, scope: int, name: str) -> str:
        """That of the document which it replaces. Among several files of its name it picks none."""
        named = (col(DocumentRow.scope_id) == scope, col(DocumentRow.name) == name)
        with self._log.db.read() as session:
            paths = [row.path for row in self._rows(session, *named)]
        return paths[0] if len(paths) == 1 and paths[0] else _UPLOADED + name

    def row(self, session: Session, which: PathName) -> DocumentRow:
        text = storable(os.fspath(which))
        if ref := DOCUMENT_REF.fullmatch(text):
            in_scope = col(DocumentRow.scope_id) == int(ref[2] or self._archives.own)
            rows = self._rows(session, in_scope, col(DocumentRow.number) == int(ref[1]))
        else:
            rows = self._rows(session, col(DocumentRow.name) == text)
            rows = rows or self._rows(session, col(DocumentRow.path) == identity(located(which)))
        if not rows:
            raise NotFoundError(
                f"There is no document {one_line(text)!r}. List the documents to see their refs."
            )
        if len(rows) > 1:
            choices = ", ".join(f"{d.ref} ({d.path})" for d in map(self.document, rows[:5]))
            raise PagefaultError(f"Several documents match {text!r}. Use a ref: {choices}.")
        return rows[0]

    def _rows(
        self, session: Session, *conditions: ColumnElement[bool], archive: str | None = None
    ) -> list[DocumentRow]:
        whole = self._whole(archive).where(*conditions)
        return list(session.exec(whole.order_by(_SCOPE, col(DocumentRow.number))))

    def _whole(self, archive: str | None) -> SelectOfScalar[DocumentRow]:
        readable = _SCOPE.in_(self._archives.readable(archive))
        return select(DocumentRow).where(readable, col(DocumentRow.digest).is_not(None))


def is_gone(path: str) -> bool:
    """Whether a document had a file, which is no longer there."""
    return not (path.startswith(_UPLOADED) or os.path.lexists(path))


def identity(path: Path) -> str:
    """One spelling for all the paths that lead to a file."""
    return os.fsencode(os.path.realpath(path)).decode(errors="backslashreplace")

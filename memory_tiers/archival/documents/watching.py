"""Keeps an archive in step with folders.

A folder is compared with a stored listing, and not subscribed to, so that what changed while no
worker ran still counts. Only a file that has changed is read, so a document that was removed or
erased does not come back by itself.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.files import PathName, Skipped, located
from pagefault.foundation.tables.memory import DocumentRow, WatchedFileRow, WatchedFolderRow
from pagefault.memory_tiers.archival.archives import Archives
from pagefault.memory_tiers.archival.documents.folders import Look, Seen, look_at
from pagefault.memory_tiers.archival.documents.ingest import Ingest
from pagefault.memory_tiers.archival.documents.library import (
    IngestReport,
    Library,
    WatchedFolder,
    identity,
)
from pagefault.memory_tiers.archival.documents.versions import DocumentWriter, at_path
from pagefault.memory_tiers.items.erased import ERASED, file_mark, may_have_been
from pagefault.memory_tiers.items.log import ItemLog

REST = timedelta(seconds=3)
_IDLE_SHARE = 50
"""Between looks it also rests so many times as long as one takes."""
_QUIET_SECONDS = 2
"""A file that was written so lately may be half written."""
_PATIENCE = timedelta(seconds=15)
"""How long a file may stay away, or go on changing, before the archive follows."""
_LONG_PATIENCE = timedelta(days=1)
"""For a folder that has none of its files, as when something writes where a drive should be."""
_FILES_AT_ONCE = 200
"""Read between writes of the listing, so that a worker that is killed loses little."""

_Problems = dict[str, list[list[str]]]

_FILE = WatchedFileRow
_FOLDER = select(WatchedFolderRow).filter_by(id=bindparam("id"))


class _Listed(NamedTuple):
    id: int
    path: str
    mark: str
    wait_until: datetime | None
    document: int | None


_LISTING = select(*(getattr(_FILE, field) for field in _Listed._fields)).filter_by(
    folder_id=bindparam("folder")
)


def watched_folder(log: ItemLog, id: int) -> WatchedFolderRow | None:
    return log.db.first(_FOLDER, id=id)


@dataclass(eq=False, repr=False)
class WatchedFolders:
    """Those of the archives that one agent can read."""

    _log: ItemLog
    _archives: Archives
    _library: Library

    def watch(self, folders: PathName | Iterable[PathName], scope: int) -> IngestReport:
        """Ingest them now, and have workers look at them from now on."""
        named = [folders] if isinstance(folders, str | os.PathLike) else folders
        looks = [look_at(_absolute(folder)) for folder in named]
        for look in looks:  # So that ingest knows the files that were erased from, then touched.
            with self._log.db.read() as session:
                row = _row_at(session, scope, look.top)
            if row:
                self._by_path(scope, self._listed(row), look)
        found = [seen.file for look in looks for seen in look.files.values()]
        report = Ingest(self._log, self._library, scope).read(found)
        for look in looks:
            self._begin(scope, look, report.skipped)
        report.skipped += [each for look in looks for each in look.skipped]
        return report

    def unwatch(self, folder: PathName, scope: int) -> WatchedFolder:
        with self._log.db.write() as session:
            if not (row := _row_at(session, scope, _absolute(folder))):
                raise NotFoundError(f"{folder} is not watched. List the watched folders.")
            described = self._described(session, row)
            session.delete(row)
        return described

    def all(self, archive: str | None = None) -> list[WatchedFolder]:
        with self._log.db.read() as session:
            return [self._described(session, row) for row in self._rows(session, archive)]

    def paths(self) -> list[str]:
        with self._log.db.read() as session:
            return [row.path for row in self._rows(session, None)]

    def keep_up(self, folder: WatchedFolderRow) -> timedelta:
        """Follow what has changed since the last look, and say how long to rest."""
        began = time.thread_time()
        listed = self._listed(folder)
        try:
            look = look_at(Path(folder.path))
            if listed and not look.files and look.inode != folder.inode:
                raise NotFoundError("An empty folder is in its place. Is its drive mounted?")
        except PagefaultError as error:
            self._note(folder, folder.inode, str(error))
            return _rest_after(began)
        rest = _rest_after(began)
        known = self._by_path(folder.scope_id, listed, look)
        is_another = look.inode != folder.inode and known.keys().isdisjoint(look.files)
        changed, gone = self._settled(folder, known, look, is_another)
        # Before any removal, so that a file that was moved keeps its document.
        for start in range(0, len(changed), _FILES_AT_ONCE):
            batch = {path: look.files[path] for path in changed[start : start + _FILES_AT_ONCE]}
            if not self._read(folder, batch, known):
                return rest
        for file in gone:
            self._remove(folder.scope_id, file.id)
            with self._log.db.write() as session:
                if row := session.get(WatchedFileRow, file.id):
                    session.delete(row)
        self._note(folder, look.inode, None)
        return rest

    def _begin(self, scope: int, look: Look, skipped: Sequence[Skipped]) -> None:
        inside = col(DocumentRow.path).startswith(identity(look.top) + os.sep, autoescape=True)
        stored = (
            select(DocumentRow.path, DocumentRow.number).filter_by(scope_id=scope).where(inside)
        )
        problems = _problems(look.files.values(), skipped)
        with self._log.db.write() as session:
            row = _row_at(session, scope, look.top)
            row = row or WatchedFolderRow(scope_id=scope, path=os.fspath(look.top))
            row.inode, row.problem = look.inode, None
            session.add(row)
            session.flush()
            known = self._by_path(scope, self._listed(row), look)
            # Documents whose files went before now are listed too, so that they go as well.
            for path, number in session.exec(stored).all():
                if path and path not in known and ERASED not in path and not os.path.lexists(path):
                    session.add(WatchedFileRow(folder_id=row.id, path=path, document=number))
            for path, seen in look.files.items():
                if file := _file_row(session, row.id, path, known.get(path)):
                    _mark_read(session, scope, file, seen, problems)
            self._log.on_watch(row.id, self._log.clock.now() + REST)

    def _listed(self, folder: WatchedFolderRow) -> list[_Listed]:
        return [_Listed(*row) for row in self._log.db.rows(_LISTING, folder=folder.id)]

    def _by_path(self, scope: int, listed: Sequence[_Listed], look: Look) -> dict[str, _Listed]:
        """A file that has moved, or whose path was erased, is known by its mark. Those that share
        one are paired in the order of their paths, which renaming their folder keeps."""
        known = {f.path: f for f in listed if f.path in look.files and ERASED not in f.path}
        unlisted = defaultdict(list)
        for path in sorted(look.files.keys() - known.keys(), reverse=True):
            unlisted[look.files[path].mark].append(path)
        lost = (file for file in listed if file.path not in known)
        for file in sorted(lost, key=lambda file: (ERASED not in file.path, file.path)):
            found = unlisted[file.mark].pop() if unlisted[file.mark] else None
            if ERASED in file.path:
                known[found or f"{file.path} {file.id}"] = file
            else:
                known[found if found and self._move(scope, file, found) else file.path] = file
        new = {path: seen for path, seen in look.files.items() if path not in known}
        for key in [k for k, file in known.items() if k not in look.files and ERASED in file.path]:
            file = known[key]
            fitting = [path for path in new if may_have_been(file.path, path)]
            fitting.sort(key=lambda path: not new[path].has_size_of(file.mark))
            if found := next((p for p in fitting if self._was_touched(scope, file, new[p])), None):
                known[found] = known.pop(key)._replace(mark=new.pop(found).mark)
        return known

    def _was_touched(self, scope: int, file: _Listed, seen: Seen) -> bool:
        """Whether it is the file whose path was erased, with a new mark and nothing else. If so
        that mark is noted, since reading it as a new file would bring the path and text back."""
        ingest, path = Ingest(self._log, self._library, scope), seen.file.path
        with self._log.db.read() as session:
            if at_path(session, scope, identity(path)):
                return False
        if not (document := self._document(scope, file)):
            return False
        if not (
            ingest.is_file_of(document, path) if document.path else seen.has_size_of(file.mark)
        ):
            return False
        with self._log.db.write() as session:
            if row := session.get(WatchedFileRow, file.id):
                row.mark = seen.mark
            document = session.get(DocumentRow, (scope, document.number))
            if document and (document.digest or "").startswith(ERASED):
                with suppress(OSError):
                    document.digest = file_mark(path)
        return True

    def _move(self, scope: int, file: _Listed, to: str) -> bool:
        """Ingest follows a document by its hash. One that was erased or removed has none, and
        reading its file as a new one would bring it back."""
        document = self._document(scope, file)
        if not document or not (document.digest or ERASED).startswith(ERASED):
            return False
        with self._log.db.write() as session:
            row = session.get(WatchedFileRow, file.id)
            if not row or at_path(session, scope, to):
                return False
            if document := at_path(session, scope, file.path):
                document.path = to
            row.path = to
        return True

    def _stays_removed(self, scope: int, file: _Listed | None, seen: Seen) -> bool:
        """No hash of removed text is kept, so only a new size shows that its file was edited."""
        if not file or not seen.has_size_of(file.mark):
            return False
        document = self._document(scope, file)
        return bool(document and not document.path)

    def _document(self, scope: int, file: _Listed) -> DocumentRow | None:
        with self._log.db.read() as session:
            return session.get(DocumentRow, (scope, file.document or 0))

    def _settled(
        self, folder: WatchedFolderRow, known: dict[str, _Listed], look: Look, is_another: bool
    ) -> tuple[list[str], list[_Listed]]:
        """The files to read now, and those that have stayed away. The rest wait."""
        now = self._log.clock.now()
        hidden = tuple(identity(look.top.parent / each.name) + os.sep for each in look.skipped)
        changed, gone = [], []
        waits: dict[str, datetime | None] = {}
        for path in sorted(known.keys() | look.files.keys()):
            old, new = known.get(path), look.files.get(path)
            until = old and old.wait_until
            is_due = bool(until and not now < until <= now + _LONG_PATIENCE)
            if old and (new.mark == old.mark if new else f"{path}{os.sep}".startswith(hidden)):
                if until:
                    waits[path] = None
            elif new and (is_due or abs(time.time() - new.stat.st_mtime) > _QUIET_SECONDS):
                changed.append(path)
            elif old and is_due:
                gone.append(old)
            elif not until:
                waits[path] = now + (_LONG_PATIENCE if is_another and not new else _PATIENCE)
        if waits:
            with self._log.db.write() as session:
                for path, until in waits.items():
                    if row := _file_row(session, folder.id, path, known.get(path)):
                        row.wait_until = until
        return changed, gone

    def _read(
        self, folder: WatchedFolderRow, files: dict[str, Seen], known: dict[str, _Listed]
    ) -> bool:
        """False once the folder is no longer watched."""
        if not watched_folder(self._log, folder.id):
            return False
        scope = folder.scope_id
        wanted = [
            s.file for p, s in files.items() if not self._stays_removed(scope, known.get(p), s)
        ]
        report = Ingest(self._log, self._library, scope).read(wanted)
        for path in files.keys() & known.keys():
            if not files[path].stat.st_size:
                self._remove(scope, known[path].id)
        problems = _problems(files.values(), report.skipped)
        with self._log.db.write() as session:
            for path, seen in files.items():
                if row := _file_row(session, folder.id, path, known.get(path)):
                    if not seen.stat.st_size:
                        row.document = None  # Or it would pass for one that the user removed.
                    _mark_read(session, scope, row, seen, problems)
        return True

    def _remove(self, scope: int, file_id: int) -> None:
        """Its document, unless that has moved. An erased path gains an ending, to stay unique."""
        with self._log.db.read() as session:
            file = session.get(WatchedFileRow, file_id)
            row = file and file.document and session.get(DocumentRow, (scope, file.document))
        if not (file and row and row.path):
            return
        if row.path == file.path or (ERASED in file.path and row.path.startswith(file.path)):
            with suppress(ConflictError):  # Someone has just ingested it, or removed it.
                DocumentWriter(self._log, scope, row.path).remove()

    def _note(self, folder: WatchedFolderRow, inode: str, problem: str | None) -> None:
        if (folder.inode, folder.problem) != (inode, problem):
            with self._log.db.write() as session:
                if row := session.get(WatchedFolderRow, folder.id):
                    row.inode, row.problem = inode, problem

    def _rows(self, session: Session, archive: str | None) -> list[WatchedFolderRow]:
        mine = col(WatchedFolderRow.scope_id).in_(self._archives.readable(archive))
        return list(session.exec(select(WatchedFolderRow).where(mine).order_by("id")))

    def _described(self, session: Session, row: WatchedFolderRow) -> WatchedFolder:
        files = session.exec(select(_FILE.problems).filter_by(folder_id=row.id)).all()
        skipped = [Skipped(*each) for problems in files for each in problems or ()]
        shared = (share.name for share in self._archives.shared() if share.scope == row.scope_id)
        return WatchedFolder(row.path, next(shared, None), len(files), row.problem, skipped)


def _absolute(folder: PathName) -> Path:
    return Path(os.path.abspath(located(folder)))  # noqa: PTH100 (a link may be pointed elsewhere)


def _row_at(session: Session, scope: int, top: Path) -> WatchedFolderRow | None:
    rows = session.exec(select(WatchedFolderRow).filter_by(scope_id=scope))
    return next((row for row in rows if identity(Path(row.path)) == identity(top)), None)


def _file_row(
    session: Session, folder_id: int, path: str, listed: _Listed | None
) -> WatchedFileRow | None:
    if listed:
        return session.get(WatchedFileRow, listed.id)
    if not session.get(WatchedFolderRow, folder_id):
        return None
    session.add(row := WatchedFileRow(folder_id=folder_id, path=path))
    return row


def _mark_read(
    session: Session, scope: int, file: WatchedFileRow, seen: Seen, problems: _Problems
) -> None:
    file.mark, file.wait_until, file.problems = seen.mark, None, problems.get(seen.file.name)
    if document := at_path(session, scope, file.path):
        file.document = document.number
    session.add(file)


def _rest_after(began: float) -> timedelta:
    return REST + timedelta(seconds=(time.thread_time() - began) * _IDLE_SHARE)


def _problems(files: Iterable[Seen], skipped: Sequence[Skipped]) -> _Problems:
    """By a file's name. What is said of a part of it names the file first, and then a comma."""
    names, found = {seen.file.name for seen in files}, _Problems()
    for each in skipped:
        name = each.name
        while name and name not in names:
            name = name.rpartition(", ")[0]
        found.setdefault(name, []).append([each.name, each.reason])
    return found

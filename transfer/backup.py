"""Copies a live store into one file, and brings such a copy back."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4
from zipfile import ZIP_DEFLATED, ZipFile

from sqlmodel import func, select

from pagefault.foundation import forks
from pagefault.foundation.database import FILE_NAME, Database
from pagefault.foundation.drafts import clear_abandoned, drafted
from pagefault.foundation.engines import BUSY_SECONDS
from pagefault.foundation.engines.sqlite import stored_version
from pagefault.foundation.errors import ConflictError, PagefaultError, StorageError
from pagefault.foundation.files import (
    PathName,
    check_apart,
    check_free,
    explained,
    is_zip,
    located,
    open_member,
)
from pagefault.foundation.home import Servers
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.search import watermarks
from pagefault.runtime.work.queue import void_leases

_NOT_A_BACKUP = (
    "It is not a backup. Name one that 'pagefault backup' wrote, or use 'pagefault import'."
)


@dataclass(frozen=True)
class Backup:
    """A backup that was written or restored."""

    file: Path
    agents: int
    """How many agents it holds."""
    items: int
    """How many messages, summaries and items of archival memory it holds."""


def back_up(db: Database, path: PathName, overwrite: bool) -> Backup:
    """A zip, whose checksum shows damage that SQLite would not notice. Chroma's folder is left
    out, since its vectors are in SQL too."""
    if db.path is None:
        raise PagefaultError(
            f"This store is in {db.name}. Back it up with: "
            'pg_dump --format=custom --file=FILE "$PAGEFAULT_DATABASE_URL"'
        )
    file = located(path).absolute()
    check_free(file, overwrite)
    check_apart(file, db.path)
    with drafted(db.path.parent, file) as draft:
        copy = draft.with_name(uuid4().hex) / FILE_NAME
        copy.parent.mkdir()
        _copy(db.path, copy)
        with _verified(copy) as store:
            backup = _counted(store, file)
        # Opening a mistyped or unmounted folder makes an empty store.
        if file.exists() and not (backup.agents or backup.items):
            raise ConflictError(
                f"The store in {db.path.parent} is empty, so {file} was not replaced. "
                "Check the folder, or name a new file."
            )
        with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(copy, FILE_NAME)
    return backup


def restore(path: PathName, home: Path, overwrite: bool) -> Backup:
    if Servers.chosen().database_url:
        raise PagefaultError(
            "PAGEFAULT_DATABASE_URL is set, so the store is in PostgreSQL. Restore that with "
            "pg_restore, or unset the variable to restore into a folder."
        )
    file, target = located(path).absolute(), home / FILE_NAME
    if (replaces := target.exists()) and not overwrite:
        raise ConflictError(
            f"{home} holds a store already. Restore into another folder, or replace that store "
            "with --force (overwrite=True)."
        )
    clear_abandoned(home)
    with drafted(home, target) as draft:
        try:
            _unpack(file, draft)
            with _verified(draft) as store:
                with store.write() as session:  # Neither its processes nor its Chroma came along.
                    void_leases(session)
                    watermarks.void_all_copies(session.connection())
                backup = _counted(store, file)
        except PagefaultError as error:
            cause = str(error).replace(str(draft), "it")
            raise type(error)(f"Cannot restore {file}: {cause}") from error
        _vacate(target)
    if replaces:  # With no store beside it, a folder of that name is another program's.
        shutil.rmtree(home / "chroma", ignore_errors=True)
    return backup


def _copy(source: Path, target: Path) -> None:
    """In one step, so from one snapshot. Under WAL, writers go on meanwhile."""
    try:
        with (
            forks.held_off(),
            closing(sqlite3.connect(source, timeout=BUSY_SECONDS)) as live,
            closing(sqlite3.connect(target)) as copy,
        ):
            live.backup(copy)
    except sqlite3.Error as error:
        raise StorageError(f"Cannot copy the store: {error}. Check the free space.") from error


def _unpack(file: Path, target: Path) -> None:
    with explained():
        if not is_zip(file):
            raise PagefaultError(_NOT_A_BACKUP)
        with ZipFile(file) as archive:
            if FILE_NAME not in archive.namelist():
                raise PagefaultError(_NOT_A_BACKUP)
            member = archive.getinfo(FILE_NAME)
            if member.file_size > shutil.disk_usage(target.parent).free:
                raise PagefaultError(f"It needs {member.file_size:,} bytes. Free some space.")
            with open_member(archive, member) as packed, target.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)


@contextmanager
def _verified(copy: Path) -> Iterator[Database]:
    try:
        version = stored_version(copy)
    except sqlite3.Error:
        version = None
    if version is None:
        raise StorageError("It holds no readable store. Use an earlier backup.")
    with closing(Database(copy)) as store:
        if damage := store.damage():
            raise StorageError(
                f"The store is damaged: {one_line(damage[0])}. Use an earlier backup."
            )
        yield store


def _counted(store: Database, file: Path) -> Backup:
    with store.read() as session:
        counts = (select(func.count()).select_from(table) for table in (AgentRow, ItemRow))
        return Backup(file, *(session.exec(count).one() for count in counts))


def _vacate(target: Path) -> None:
    """Refuse a store that is open: its processes would go on writing to the file that is gone."""
    if target.exists():
        try:
            with closing(sqlite3.connect(target, timeout=0)) as old:
                old.execute("PRAGMA locking_mode=EXCLUSIVE")
                old.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            # Any other error is damage, which is the usual reason to restore.
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise ConflictError(
                    f"The store in {target.parent} is in use. Stop its chats, workers and servers."
                ) from None
    for log in ("-wal", "-shm"):
        target.with_name(target.name + log).unlink(missing_ok=True)

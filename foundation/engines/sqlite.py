"""A SQLite file in WAL mode, which has one writer at a time."""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

from sqlalchemy import URL, Connection, QueuePool, event
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlmodel import Session, create_engine

from pagefault.foundation import forks, migrations
from pagefault.foundation.engines import BUSY_SECONDS, Step, as_json
from pagefault.foundation.errors import StorageError
from pagefault.foundation.permissions import PRIVATE_FILE, create_private

_READER_SECONDS = 5
_BRIEF_SECONDS = 0.02
_KEPT_CONNECTIONS = 64

_REMEDIES = {
    "SQLITE_FULL": "The disk is full. Free some space and try again",
    "SQLITE_IOERR": "The disk is full or failing. Free some space and try again",
    "SQLITE_BUSY": "Another program has locked it for too long. Close that and try again",
    "SQLITE_READONLY": "Check its permissions",
    "SQLITE_CANTOPEN": "Check the folder's permissions and free space",
    "SQLITE_CORRUPT": "The file is damaged. Restore it from a backup",
    "SQLITE_NOTADB": "The file is damaged or is not a Pagefault store. Restore it from a backup",
}

_WAITING = (
    "Waiting for another process, which is rewriting the store after an erasure. "
    "If it is suspended, resume or end it."
)

_logger = logging.getLogger(__name__)
_forked_midway: set[Path] = set()
"""Files that a parent was using as it forked, and on which this process can take no lock."""


class _Patient(sqlite3.Cursor):
    """Waits for a rewrite in another process, however long that takes."""

    is_rewritten_elsewhere: Callable[[], bool]

    def execute(self, statement: str, parameters: Any = (), /) -> Self:
        while True:
            try:
                return super().execute(statement, parameters)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or not self.is_rewritten_elsewhere():
                    raise
                _logger.warning(_WAITING)


class SQLite:
    has_lanes = False
    conninfo: str | None = None
    beyond_erasure: tuple[str, ...] = ()

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.path: Path | None = path
        self._file = path
        self._rewrite_lock = Path(os.path.realpath(path)).with_suffix(".rewrite.lock")
        self._is_rewriting = False
        self._pool = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            # Opening a connection parses the schema, which a busy server cannot afford each time.
            pool_size=_KEPT_CONNECTIONS,
            pool_use_lifo=True,
            max_overflow=-1,
            json_serializer=as_json,
        )
        event.listen(self._pool, "do_connect", partial(_check_usable, path))
        event.listen(self._pool, "connect", _configure)
        event.listen(self._pool, "begin", self._begin)
        self.dialect = self._pool.dialect
        self._writer = self._pool.execution_options(writing=True)
        # SQLite makes waiting writers sleep and poll; a lock hands over at once.
        self._write_lock = forks.lock()
        # A child would take its parent's locks on the file for its own, even on a new connection,
        # and write to a log that the parent deletes. So no connection is open across a fork.
        forks.before(self._pool.dispose)
        forks.in_child(self._check_inherited)

    def migrate(self) -> None:
        """An older store is copied aside first."""
        file = self._file
        if migrations.is_current(stored_version(file), self.name):
            return
        from filelock import FileLock

        with FileLock(file.with_suffix(".lock"), mode=PRIVATE_FILE), _opened(file) as store:
            if migrations.is_current(found := stored_version(file), self.name):
                return
            if found is None:
                store.execute("PRAGMA journal_mode=WAL")
            else:
                with _opened(file.with_suffix(f".{found}.backup")) as backup:
                    store.backup(backup)
            with self._writer.connect() as connection:
                # Altering a table recreates it, and dropping the old one must not cascade.
                connection.connection.execute("PRAGMA foreign_keys=OFF")
                with connection.begin():
                    migrations.upgrade(connection)
                connection.invalidate()

    def query(self, ask: Callable[[DBAPICursor], list[Any]]) -> list[Any]:
        with closing(self._pool.raw_connection()) as connection:
            return ask(connection.cursor())

    def reading(self) -> Session:
        return Session(self._pool)

    @contextmanager
    def writing(self, lanes: Collection[str] | None) -> Iterator[Session]:
        with self._write_lock, Session(self._writer, expire_on_commit=False) as session:
            yield session
            session.commit()

    @contextmanager
    def autocommitting(self) -> Iterator[DBAPICursor]:
        with self._write_lock, closing(self._pool.raw_connection()) as connection:
            yield cast(DBAPICursor, self._patient_cursor(connection))

    def add_lanes(self, session: Session, lanes: Collection[str]) -> None:
        """The one writer holds every lane already."""

    def explain(self, error: BaseException) -> Exception | None:
        family = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        remedy = _REMEDIES.get(family)
        return StorageError(f"Cannot use {self.name}: {error}. {remedy}.") if remedy else None

    def damage(self) -> list[str]:
        with self.reading() as session:
            ask = session.connection().exec_driver_sql
            found = [line for (line,) in ask("PRAGMA integrity_check") if line != "ok"]
            orphans = [f"a row of {row[0]} has no owner" for row in ask("PRAGMA foreign_key_check")]
        # Newer SQLite reports on the keyword index too, which has its own check and repair.
        return [line for line in found if "fts5" not in line.lower()] + orphans

    def size(self) -> int:
        return self._file.stat().st_size

    def wipe_ticket(self) -> int:
        """The file's own number counts the rewrites. It is odd from the start of one to its end."""
        return int(self.query(lambda cursor: [*cursor.execute("PRAGMA user_version")])[0][0])

    def wipe_deleted(self, ticket: int, gather: Step, prepare: Step) -> bool:
        """Even with secure_delete, a page that is rearranged keeps stale copies of its rows in
        its unused space. No statement clears that space, and sqlite_dbpage, which could, is seldom
        compiled in. So the whole file is rewritten."""
        # The copies that upgrades have set aside, with SQLite's own files beside them.
        for backup in self._file.parent.glob(f"{self._file.stem}.[0-9][0-9][0-9][0-9].backup*"):
            backup.unlink(missing_ok=True)
        with self._lock_rewrites(), self._rewriting() as store:
            # An odd number is that of a rewrite that died. An even one is one past its start.
            if (count := self.wipe_ticket()) % 2 or count - 1 <= ticket:
                gather()
                start = count + 1 + count % 2
                with self._write_lock:
                    store.execute(f"PRAGMA user_version={start}")
                prepare()
                with self._write_lock:
                    store.execute("VACUUM")
                    store.execute(f"PRAGMA user_version={start + 1}")
            return self._empty_log(store)

    def close(self) -> None:
        self._pool.pool.dispose()  # The same pool stays, to take back what is still in use.

    def _lock_rewrites(self) -> AbstractContextManager[object]:
        from filelock import FileLock, Timeout

        lock = FileLock(self._rewrite_lock, timeout=BUSY_SECONDS, mode=PRIVATE_FILE)
        while True:
            with suppress(Timeout):
                return lock.acquire()
            if not self._is_rewriting:
                _logger.warning(_WAITING)

    @contextmanager
    def _rewriting(self) -> Iterator[sqlite3.Connection]:
        self._is_rewriting = True
        try:
            with closing(sqlite3.connect(self._file, BUSY_SECONDS, isolation_level=None)) as store:
                _configure(store, None)
                # Or the commit would copy the new file out of the log while writers still wait.
                store.execute("PRAGMA wal_autocheckpoint=0")
                yield store
        finally:
            self._is_rewriting = False

    def _empty_log(self, store: sqlite3.Connection) -> bool:
        """Copying the log keeps nobody waiting. Cutting it holds writers until its readers have
        left, so it waits briefly, and longer only while readers come and go."""

        def copy() -> int:
            """How many pages of the log are copied, or -1 while another connection is at it."""
            return int(store.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()[2])

        deadline = time.monotonic() + BUSY_SECONDS
        while (copied := copy()) < 0 and time.monotonic() < deadline:
            time.sleep(_BRIEF_SECONDS)
        deadline, patience = time.monotonic() + _READER_SECONDS, _BRIEF_SECONDS
        while True:
            store.execute(f"PRAGMA busy_timeout={patience * 1000:.0f}")
            with self._write_lock:
                if not store.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    return True
            if time.monotonic() > deadline:
                return False
            time.sleep(2 * _BRIEF_SECONDS)
            before, copied = copied, copy()
            if copied != before:
                patience = min(2 * patience, _READER_SECONDS)

    def _is_rewritten_elsewhere(self) -> bool:
        from filelock import FileLock, Timeout

        try:
            with FileLock(self._rewrite_lock, timeout=0, mode=PRIVATE_FILE):
                return False
        except Timeout:
            return not self._is_rewriting

    def _patient_cursor(self, connection: Any) -> _Patient:
        cursor: _Patient = connection.cursor(_Patient)
        cursor.is_rewritten_elsewhere = self._is_rewritten_elsewhere
        return cursor

    def _begin(self, connection: Connection) -> None:
        # A writer locks at once: upgrading a read lock fails without waiting if another was first.
        if connection.get_execution_options().get("writing"):
            self._patient_cursor(connection.connection).execute("BEGIN IMMEDIATE")
        else:
            connection.connection.execute("BEGIN")

    def _check_inherited(self) -> None:
        """Closing a connection in mid-transaction would undo the parent's writes in the log."""
        if cast(QueuePool, self._pool.pool).checkedout() > 0:
            forks.keep_for_ever(self._pool.pool)
            _forked_midway.add(self._file.resolve())
        self._pool.dispose(close=self._file.resolve() not in _forked_midway)


def stored_version(file: Path) -> str | None:
    with _opened(file) as store:
        if not store.execute("SELECT 1 FROM sqlite_master WHERE name='alembic_version'").fetchone():
            return None
        return str(store.execute("SELECT version_num FROM alembic_version").fetchone()[0])


def _check_usable(file: Path, *_: object) -> None:
    if _forked_midway and file.resolve() in _forked_midway:
        raise StorageError(
            f"Cannot use {file}: this process was forked in the middle of a transaction on it. "
            "Fork outside Pagefault's callbacks, or start processes with 'spawn'."
        )


def _opened(file: Path) -> closing[sqlite3.Connection]:
    _check_usable(file)
    create_private(file)
    return closing(sqlite3.connect(file, timeout=BUSY_SECONDS))


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA secure_delete=ON")

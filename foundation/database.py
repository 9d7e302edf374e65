"""Transactions on the store."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple, overload
from weakref import WeakKeyDictionary

from sqlalchemy import URL, Connection, Executable, event, insert
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, create_engine
from sqlmodel.sql.expression import Select, SelectOfScalar

from pagefault.foundation.errors import PagefaultError, StorageError
from pagefault.foundation.migrations import backups_of, migrate
from pagefault.foundation.prepared import Prepared
from pagefault.foundation.tables import Table

FILE_NAME = "pagefault.db"
BUSY_SECONDS = 60
_READER_SECONDS = 5
_KEPT_CONNECTIONS = 64

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_REMEDIES = {
    "SQLITE_FULL": "The disk is full. Free some space and try again",
    "SQLITE_IOERR": "The disk is full or failing. Free some space and try again",
    "SQLITE_BUSY": "Another program has locked it for too long. Close that and try again",
    "SQLITE_READONLY": "Check its permissions",
    "SQLITE_CANTOPEN": "Check the folder's permissions and free space",
    "SQLITE_CORRUPT": "The file is damaged. Restore it from a backup",
    "SQLITE_NOTADB": "The file is damaged or is not a Pagefault store. Restore it from a backup",
}


class Database:
    """A SQLite file in WAL mode.

    A `read` or `write` inside a `write` on the same thread joins that transaction. This is how
    a memory tool's effect and its result commit together without either knowing of the other.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            # Opening a connection parses the schema, which a busy server cannot afford each time.
            pool_size=_KEPT_CONNECTIONS,
            pool_use_lifo=True,
            max_overflow=-1,
            # Unescaped, so that stored text can be found and erased in any script.
            json_serializer=partial(json.dumps, ensure_ascii=False, separators=(",", ":")),
        )
        event.listen(self._engine, "connect", _configure)
        event.listen(self._engine, "begin", _begin)
        self._writer = self._engine.execution_options(writing=True)
        # SQLite makes waiting writers sleep and poll; a lock hands over at once.
        self._write_lock = threading.Lock()
        self._thread = threading.local()
        self._closed = False
        self._prepared: WeakKeyDictionary[Executable, dict[tuple[str, ...], Prepared]]
        self._prepared = WeakKeyDictionary()
        with self._explained():
            migrate(self._writer, path)

    @contextmanager
    def read(self) -> Iterator[Session]:
        if session := getattr(self._thread, "session", None):
            yield session
            return
        with self._explained(), Session(self._engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        if session := getattr(self._thread, "session", None):
            yield session
            return
        with (
            self._explained(),
            self._write_lock,
            Session(self._writer, expire_on_commit=False) as session,
        ):
            self._thread.session = session
            try:
                yield session
                session.commit()
            finally:
                self._thread.session = None

    def damage(self) -> list[str]:
        """What is wrong with the file, if anything. This reads all of it."""
        with self.read() as session:
            ask = session.connection().exec_driver_sql
            found = [line for (line,) in ask("PRAGMA integrity_check") if line != "ok"]
            orphans = [f"a row of {row[0]} has no owner" for row in ask("PRAGMA foreign_key_check")]
        # Newer SQLite reports on the keyword index too, which has its own check and repair.
        return [line for line in found if "fts5" not in line.lower()] + orphans

    @overload
    def rows(self, statement: SelectOfScalar[T], /, **parameters: Any) -> list[T]: ...
    @overload
    def rows(self, statement: Select[*Ts], /, **parameters: Any) -> list[tuple[*Ts]]: ...
    def rows(self, statement: Any, /, **parameters: Any) -> list[Any]:
        """A quick read, for a statement that is kept in a constant. Inside a write, table rows
        still come from its session, so that changes to them are saved."""
        prepared = self._prepare(statement, parameters)
        if session := getattr(self._thread, "session", None):
            if prepared.loads_rows:
                return list(session.exec(statement, params=parameters))
            return self.run(statement, **parameters)
        with self._explained(), closing(self._engine.raw_connection()) as connection:
            return prepared.run(connection.cursor(), parameters)

    def first(self, statement: SelectOfScalar[T], /, **parameters: Any) -> T | None:
        return next(iter(self.rows(statement, **parameters)), None)

    def run(self, statement: Executable, /, **parameters: Any) -> list[Any]:
        """A quick write, for a statement that is kept in a constant. Gives what it returns."""
        with self.write() as session:
            session.flush()
            cursor = session.connection().connection.cursor()
            return self._prepare(statement, parameters).run(cursor, parameters)

    def insert(self, row: Table) -> None:
        """A quick write of a new row, which gets its id. Later changes to `row` are not saved."""
        statement, names = _insertion(type(row))
        values = {name: vars(row)[name] for name in names}
        if values["id"] is None:
            del values["id"]
        (vars(row)["id"],) = self.run(statement, **values)

    def wipe_deleted(self) -> bool:
        """Leave no byte of deleted rows in any file. False if a reader kept the log alive."""
        for backup in backups_of(self.path):
            backup.unlink(missing_ok=True)
        with self._explained(), self._write_lock, closing(self._engine.raw_connection()) as store:
            # Even with secure_delete, a page that is rearranged keeps stale copies of its rows.
            store.execute("VACUUM")
            store.execute(f"PRAGMA busy_timeout={_READER_SECONDS * 1000}")
            try:
                busy, *_ = store.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                store.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000}")
        return not busy

    def close(self) -> None:
        self._closed = True
        self._engine.dispose()

    def _prepare(self, statement: Executable, parameters: dict[str, Any]) -> Prepared:
        forms, names = self._prepared.setdefault(statement, {}), tuple(parameters)
        if names not in forms:
            forms[names] = Prepared(statement, self._engine.dialect, parameters)
        return forms[names]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if self._closed:
            raise PagefaultError("This Runtime is closed. Open a new one.")
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            family = "_".join(getattr(cause, "sqlite_errorname", "").split("_")[:2])
            if family not in _REMEDIES:
                raise
            raise StorageError(f"Cannot use {self.path}: {cause}. {_REMEDIES[family]}.") from error


@cache
def _insertion(table: Any) -> tuple[Executable, list[str]]:
    return insert(table).returning(table.id), table.__table__.columns.keys()


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA secure_delete=ON")


def _begin(connection: Connection) -> None:
    # A writer locks at once: upgrading a read lock fails without waiting if another wrote first.
    writing = connection.get_execution_options().get("writing")
    connection.connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")

"""Transactions on the store."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple, overload

from sqlalchemy import Executable, insert
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.orm import SessionTransaction
from sqlmodel import Session
from sqlmodel.sql.expression import Select, SelectOfScalar

from pagefault.foundation import forks
from pagefault.foundation.engines import Engine, Step
from pagefault.foundation.engines.sqlite import SQLite
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.imports import require_extra
from pagefault.foundation.prepared import Prepared, rows
from pagefault.foundation.tables import Table

FILE_NAME = "pagefault.db"

_NOT_UNICODE = "An argument holds a lone surrogate, which is half of a character. Remove it."
_LONGEST_REST = 0.1
"""SQLite has a waiting process try again at least this often, in seconds."""

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Database:
    """A SQLite file, given by its path, or a PostgreSQL database, given by its URL.

    A `read` or `write` inside a `write` on the same thread joins that transaction. This is how
    a memory tool's effect and its result commit together without either knowing of the other.
    """

    def __init__(
        self, place: Path | str, lease_seconds: float = 15.0, *, migrate: bool = True
    ) -> None:
        """A process that freezes inside a write to PostgreSQL loses it after `lease_seconds`."""
        self.engine = SQLite(place) if isinstance(place, Path) else _server(place, lease_seconds)
        self.name = self.engine.name
        self.path = self.engine.path
        """None for PostgreSQL."""
        self.conninfo = self.engine.conninfo
        """For `psycopg.connect`, to get a connection outside the pool. It holds the password."""
        self._thread = threading.local()
        self._one_of_many = forks.lock()
        self._closed = False
        forks.in_child(self._leave_transaction)
        try:
            with self._explained():
                if migrate:
                    self.engine.migrate()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Session]:
        """All that it reads is from one moment."""
        if session := getattr(self._thread, "session", None):
            yield session
            return
        with self._explained(), self.engine.reading() as session:
            yield session

    def write(self) -> AbstractContextManager[Session]:
        """No other write runs meanwhile, unless this one joins a `write_in`."""
        return self._write(None)

    def write_in(self, *lanes: str) -> AbstractContextManager[Session]:
        """A write that waits only for those that hold one of these lanes, or the whole store.
        Inside another write, it adds the lanes to that one. `lanes.py` has the rules."""
        return self._write(lanes)

    @contextmanager
    def write_and_rest(self) -> Iterator[Session]:
        """One of many writes in a row. Waiting writers form no line, and need a gap to get in."""
        if session := getattr(self._thread, "session", None):
            yield session
            return
        with self._one_of_many:  # Or other threads with such writes would fill the gap.
            with self.write() as session:
                began = time.monotonic()
                yield session
            time.sleep(min(time.monotonic() - began, _LONGEST_REST))

    @contextmanager
    def savepoint(self) -> Iterator[SessionTransaction]:
        """A part of a write that is undone alone if it fails or is rolled back."""
        with self.write() as session, session.begin_nested() as savepoint:
            yield savepoint

    def add_lanes(self, *lanes: str) -> None:
        """If this thread is inside a `write_in`, that holds these lanes too from now on."""
        if self._is_beside_others() and (more := {*lanes}.difference(self._thread.lanes)):
            self.engine.add_lanes(self._thread.session, more)

    def lock_rows(self, statement: Executable, /, **parameters: Any) -> None:
        """If this thread is inside a `write_in`, run a SELECT FOR UPDATE."""
        if self._is_beside_others():
            self.run(statement, **parameters)

    @overload
    def rows(self, statement: SelectOfScalar[T], /, **parameters: Any) -> list[T]: ...
    @overload
    def rows(self, statement: Select[*Ts], /, **parameters: Any) -> list[tuple[*Ts]]: ...
    def rows(self, statement: Any, /, **parameters: Any) -> list[Any]:
        """A quick read, for a statement that is kept in a constant. Inside a write, table rows
        still come from its session, so that changes to them are saved."""
        prepared = Prepared.of(statement, self.engine.dialect, parameters)
        if session := getattr(self._thread, "session", None):
            if prepared.loads_rows:
                return list(session.exec(statement, params=parameters))
            return self.run(statement, **parameters)
        with self._explained():
            return self.engine.query(lambda cursor: prepared.run(cursor, parameters))

    def first(self, statement: SelectOfScalar[T], /, **parameters: Any) -> T | None:
        return next(iter(self.rows(statement, **parameters)), None)

    def run(self, statement: Executable, /, **parameters: Any) -> list[Any]:
        """A quick write, for a statement that is kept in a constant. Gives what it returns."""
        with self.write() as session:
            session.flush()
            return rows(session.connection(), statement, **parameters)

    def run_alone(self, statement: Executable, /, **parameters: Any) -> list[Any]:
        """Like `run`, for a change that depends on nothing but its own rows. Unless it joins a
        write, the statement is its own transaction, and waits for no lane that it does not name."""
        if getattr(self._thread, "session", None):
            return self.run(statement, **parameters)
        prepared = Prepared.of(statement, self.engine.dialect, parameters)
        with self._explained(), self.engine.autocommitting() as cursor:
            return prepared.run(cursor, parameters)

    def insert(self, row: Table, *, alone: bool = False) -> None:
        """A quick write of a new row, which gets its id. Later changes to `row` are not saved."""
        statement, names = _insertion(type(row))
        values = {name: vars(row)[name] for name in names}
        if values["id"] is None:
            del values["id"]
        (vars(row)["id"],) = (self.run_alone if alone else self.run)(statement, **values)

    def add(self, row: Table) -> None:
        """Write a new row of a table that has no rule to keep, such as labels."""
        with self.write() as session:
            session.add(row)

    def damage(self) -> list[str]:
        """What is wrong with the store, if anything. This may read all of it."""
        with self._explained():
            return self.engine.damage()

    def size(self) -> int:
        with self._explained():
            return self.engine.size()

    def wipe_ticket(self) -> int:
        """For `wipe_deleted`. It stands for all that has been deleted until now."""
        with self._explained():
            return self.engine.wipe_ticket()

    def wipe_deleted(self, ticket: int, gather: Step, prepare: Step) -> bool:
        """Leave no byte of the rows deleted before the ticket, except where the engine's
        `beyond_erasure` says. False if a reader kept them alive.

        A wipe that began after the ticket, in any thread or process, serves this caller too. If
        none did, `gather` may wait for others to share the next, whose first step is `prepare`."""
        with self._explained():
            return self.engine.wipe_deleted(ticket, gather, prepare)

    def close(self) -> None:
        self._closed = True
        with forks.held_off():
            self.engine.close()

    def _leave_transaction(self) -> None:
        self._thread = threading.local()

    def _write(self, lanes: Collection[str] | None) -> AbstractContextManager[Session]:
        if session := getattr(self._thread, "session", None):
            if lanes:
                self.add_lanes(*lanes)
            return nullcontext(session)
        return self._transaction(lanes)

    @contextmanager
    def _transaction(self, lanes: Collection[str] | None) -> Iterator[Session]:
        thread = self._thread
        try:
            with self._explained(), self.engine.writing(lanes) as session:
                thread.session, thread.lanes = session, lanes
                yield session
        finally:
            thread.session = thread.lanes = None

    def _is_beside_others(self) -> bool:
        return self.engine.has_lanes and getattr(self._thread, "lanes", None) is not None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if self._closed:
            raise PagefaultError("This Runtime is closed. Open a new one.")
        driver = self.engine.dialect.loaded_dbapi
        thread = forks.hold_off()
        try:
            yield
        except driver.IntegrityError as error:
            raise IntegrityError(None, None, error) from error
        except UnicodeEncodeError as error:
            raise PagefaultError(_NOT_UNICODE) from error
        except (DBAPIError, driver.Error) as error:
            if explained := self.engine.explain(getattr(error, "orig", error)):
                raise explained from error
            raise
        finally:
            if self._closed:  # Meanwhile, so this thread's connection is still open.
                self.engine.close()
            forks.allow(thread)


def _server(url: str, lease_seconds: float) -> Engine:
    require_extra("postgres", "psycopg")
    from pagefault.foundation.engines.postgresql.engine import PostgreSQL

    return PostgreSQL(url, lease_seconds)


@cache
def _insertion(table: Any) -> tuple[Executable, list[str]]:
    return insert(table).returning(table.id), table.__table__.columns.keys()

"""Transactions on PostgreSQL, ordered by advisory locks that last until they end."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import psycopg
from psycopg.pq import TransactionStatus
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlmodel import Session

from pagefault.foundation import forks, migrations
from pagefault.foundation.engines import Step
from pagefault.foundation.engines.postgresql import faults
from pagefault.foundation.engines.postgresql.connections import (
    READERS,
    WRITERS,
    Address,
    Connection,
    Gate,
    Lines,
    Pool,
    Pulse,
)
from pagefault.foundation.errors import StorageError
from pagefault.foundation.lanes import STORE, key
from pagefault.foundation.tables import Table

_LEAST_SILENCE_SECONDS = 2
_TABLES = (*Table.metadata.tables, "search_keyword")


class PostgreSQL:
    has_lanes = True
    path: Path | None = None
    beyond_erasure: tuple[str, ...] = (
        "PostgreSQL's own copies: its write-ahead log and the archives of it, replicas, backups, "
        "the server's log, sampled values in its statistics, and freed space in its files until "
        "that is used again",
    )

    def __init__(self, url: str, lease_seconds: float) -> None:
        address = Address.of(url)
        self.name = address.name
        self.conninfo: str | None = address.conninfo
        self._pool = Pool(address)
        self.dialect = self._pool.engine.dialect
        self._silence = silence = min(max(lease_seconds, _LEAST_SILENCE_SECONDS), 3_600)
        self._start()
        # A child's copy of a socket would keep the connection open after its parent had died.
        forks.before(self._pool.engine.dispose)
        forks.in_child(self._start)
        self._limits = [
            f"set_config('{name}', '{silence * 1000:.0f}', true)"
            for name in ("idle_in_transaction_session_timeout", "tcp_user_timeout")
        ]

    def migrate(self) -> None:
        with self.reading() as session:
            if migrations.is_current(_stored_version(session), self.name):
                return
        with self.writing(None) as session:
            if not migrations.is_current(_stored_version(session), self.name):
                migrations.upgrade(session.connection())

    def query(self, ask: Callable[[DBAPICursor], list[Any]]) -> list[Any]:
        """A read that is cut off can safely be asked again."""
        with self._cursor() as cursor, suppress(psycopg.OperationalError):
            return ask(cursor)
        with self._cursor() as cursor:
            return ask(cursor)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._readers.entered(), Session(self._pool.engine) as session:
            connection = _driver(session)
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", prepare=False)
            yield session
            # After a rollback, psycopg would prepare all its statements again.
            connection.commit()

    @contextmanager
    def writing(self, lanes: Collection[str] | None) -> Iterator[Session]:
        first = STORE if lanes is None else min(lanes, default=None)
        locks = _locks([STORE]) if lanes is None else _locks([STORE], "_shared") + _locks(lanes)
        with (
            self._lines.first_for(first),
            self._writers.entered(),
            Session(self._pool.engine, expire_on_commit=False) as session,
            self._pulse.kept(connection := _driver(session)),
        ):
            begin = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_calling(*self._limits, *locks)}"
            connection.execute(begin, prepare=False)
            yield session
            # PostgreSQL would take the commit for a rollback, and report no error.
            if connection.pgconn.transaction_status == TransactionStatus.INERROR:
                raise StorageError(f"A write to {self.name} failed, and was undone. Try again.")
            session.commit()

    @contextmanager
    def autocommitting(self) -> Iterator[DBAPICursor]:
        with self._writers.entered(), closing(self._pool.engine.raw_connection()) as connection:
            yield connection.cursor()

    def add_lanes(self, session: Session, lanes: Collection[str]) -> None:
        _driver(session).execute(_calling(*_locks(lanes)), prepare=False)

    def explain(self, error: BaseException) -> Exception | None:
        return faults.explain(error, self.name) if isinstance(error, psycopg.Error) else None

    def damage(self) -> list[str]:
        """The server guards its own files and references. What it cannot know is what we need."""
        missing = "SELECT name FROM unnest(%s::text[]) AS name WHERE to_regclass(name) IS NULL"
        with self._cursor() as cursor:
            cursor.execute(missing, [list(_TABLES)])
            return [f"the table {name} is missing" for (name,) in cursor.fetchall()]

    def size(self) -> int:
        with self._cursor() as cursor:
            cursor.execute("SELECT pg_database_size(current_database())")
            return int(cursor.fetchall()[0][0])

    def wipe_ticket(self) -> int:
        """A wipe keeps nobody waiting here, so none is shared."""
        return 0

    def wipe_deleted(self, ticket: int, gather: Step, prepare: Step) -> bool:
        """Frees the space of deleted rows. VACUUM FULL would stop every agent meanwhile."""
        prepare()
        with self._cursor() as cursor:
            cursor.execute(f"VACUUM (SKIP_LOCKED, TRUNCATE OFF) {', '.join(_TABLES)}")
        return True

    def close(self) -> None:
        self._pulse.stop()
        self._pool.close()

    def _start(self) -> None:
        self._pool.engine.dispose(close=False)  # Any connection in it is a parent's.
        # Apart, so that writes which wait for a lock never keep reads waiting.
        self._readers, self._writers = Gate(READERS, self.name), Gate(WRITERS, self.name)
        self._lines = Lines(self.name)
        self._pulse = Pulse(self._silence / 4)

    @contextmanager
    def _cursor(self) -> Iterator[DBAPICursor]:
        with self._readers.entered(), closing(self._pool.engine.raw_connection()) as connection:
            yield connection.cursor()


def _driver(session: Session) -> Connection:
    return cast(Connection, session.connection().connection.driver_connection)


def _locks(lanes: Collection[str], mode: str = "") -> list[str]:
    """In the order of their names, so that two writes never wait for each other."""
    return [f"pg_advisory_xact_lock{mode}({key(lane)})" for lane in sorted(lanes)]


def _calling(*functions: str) -> str:
    """One statement that calls them in this order, as the server fills a row from left to right."""
    return f"SELECT {', '.join(functions)}"


def _stored_version(session: Session) -> str | None:
    ask = session.connection().exec_driver_sql
    # Not to_regclass, whose cache may not know yet of a table that another node has just made.
    listed = "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = (current_schema(), %s)"
    if not ask(listed, ("alembic_version",)).first():
        return None
    return ask("SELECT version_num FROM alembic_version").scalar()

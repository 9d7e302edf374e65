"""A process's connections: few, replaced when they die, and shown to be alive while they lock."""

import selectors
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus
from sqlalchemy import Engine, create_engine, event
from sqlalchemy.exc import DisconnectionError

from pagefault.foundation.engines import BUSY_SECONDS
from pagefault.foundation.engines.postgresql import faults, nul
from pagefault.foundation.errors import PagefaultError, StorageError, StoreInterrupted

_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
_DEFAULTS: dict[str, Any] = {
    "application_name": "pagefault",
    "connect_timeout": 10,
    # A server that vanishes without a word is noticed within a minute, not after hours.
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}
_MALFORMED = (
    "The database URL cannot be read. Write it as postgresql://user:password@host:5432/database, "
    "and percent-encode any of @ / ? % or a space in the password."
)


@dataclass(frozen=True)
class Address:
    """The URL of a database, and a name for it that holds no secret."""

    conninfo: str = field(repr=False)
    name: str

    @classmethod
    def of(cls, url: str) -> "Address":
        scheme, _, rest = url.partition("://")
        try:
            given: dict[str, Any] = conninfo_to_dict(f"postgresql://{rest}")
        except (psycopg.Error, UnicodeError):
            raise PagefaultError(_MALFORMED) from None  # libpq's message quotes the password.
        host, port, database = (given.get(key, "") for key in ("host", "port", "dbname"))
        # A stray @ or / in a password pushes the rest of it into the parts that are shown.
        if scheme.lower() not in _SCHEMES or "@" in host + database or port.strip("0123456789,"):
            raise PagefaultError(_MALFORMED)
        conninfo = make_conninfo(make_conninfo(**_DEFAULTS | given), client_encoding="UTF8")
        return cls(conninfo, f"postgresql://{host}{port and ':'}{port}/{database}")


Connection = psycopg.Connection[Any]

READERS = 6
WRITERS = 6
RESTART_SECONDS = 30
"""How long a server that has answered before is given to come back."""
_RETRY_SECONDS = 0.2
_BULK_ROWS = 100

_SETTINGS = f"""SET timezone = 'UTC'; SET datestyle = 'ISO'; SET jit = off;
    SET lock_timeout = '{BUSY_SECONDS}s'"""


class Pool:
    """Connections commit each statement by themselves until they are told to BEGIN."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._has_answered = False
        self._down_since: float | None = None
        """Shared, so that in a long outage callers fail at once and do not each wait in turn."""
        self.engine: Engine = create_engine(
            "postgresql+psycopg://",
            pool_size=READERS + WRITERS,
            max_overflow=-1,  # The gates set the bound.
            pool_use_lifo=True,
            pool_reset_on_return=None,
            use_native_hstore=False,
            hide_parameters=True,
            json_serializer=nul.dump_json,
            json_deserializer=nul.load_json,
        )
        event.listen(self.engine, "do_connect", self._connect)
        event.listen(self.engine, "do_executemany", _one_by_one)
        self.engine.dialect.supports_sane_multi_rowcount = False
        event.listen(self.engine, "checkin", _close_unless_idle)
        event.listen(self.engine, "checkout", _check_alive)

    def close(self) -> None:
        self._has_answered = False
        self.engine.dispose()

    def _connect(self, _dialect: Any, _record: Any, _args: Any, options: Any) -> Connection:
        while True:
            try:
                return self._open(options["context"])
            except psycopg.OperationalError as error:
                passing = isinstance(faults.explain(error, ""), StoreInterrupted)
                self._down_since = since = self._down_since or time.monotonic()
                patient = self._has_answered and time.monotonic() < since + RESTART_SECONDS
                if not (passing and patient):
                    raise
            time.sleep(_RETRY_SECONDS)

    def _open(self, adapters: psycopg.adapt.AdaptersMap) -> Connection:
        connection = psycopg.connect(self._address.conninfo, autocommit=True, context=adapters)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise StorageError(
                f"{self._address.name} is encoded in {encoding}, which cannot hold all text. "
                "Create one with: createdb --encoding=UTF8 --locale=C --template=template0 NAME"
            )
        nul.register(connection.adapters)
        connection.execute(_SETTINGS)
        self._has_answered, self._down_since = True, None
        return connection


class Gate:
    """Lets so many threads in at once. One that is inside may enter again, since waiting for
    itself would never end."""

    def __init__(self, places: int, name: str) -> None:
        self._places = threading.Semaphore(places)
        self._inside: set[int] = set()
        self._name = name

    @contextmanager
    def entered(self) -> Iterator[None]:
        if (thread := threading.get_ident()) in self._inside:
            yield
            return
        if not self._places.acquire(timeout=BUSY_SECONDS):
            raise StoreInterrupted(
                f"Cannot use {self._name}: every connection of this process has been busy for "
                f"{BUSY_SECONDS} seconds. Check the server's load, and try again."
            )
        self._inside.add(thread)
        try:
            yield
        finally:
            self._inside.discard(thread)
            self._places.release()


class Lines:
    """Threads line up here for a busy lane, where they take no connection from the rest."""

    def __init__(self, name: str) -> None:
        self._lines: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()
        self._name = name

    @contextmanager
    def first_for(self, lane: str | None) -> Iterator[None]:
        line = threading.Lock()
        if lane is not None:
            with self._guard:
                line = self._lines.setdefault(lane, line)
        if not line.acquire(timeout=BUSY_SECONDS):
            raise StoreInterrupted(
                f"Cannot use {self._name}: earlier writes of this process have kept this one "
                f"waiting for {BUSY_SECONDS} seconds. Look in pg_stat_activity, and try again."
            )
        try:
            yield
        finally:
            line.release()


class Pulse:
    """The server ends a write that stays silent, so that a frozen process cannot keep its locks.
    This speaks for the writes that are merely slow, such as an import."""

    def __init__(self, every_seconds: float) -> None:
        self._writes: set[Connection] = set()
        self._stopped = threading.Event()
        self._every_seconds = every_seconds
        self._not_beating = threading.Lock()

    @contextmanager
    def kept(self, connection: Connection) -> Iterator[None]:
        if self._not_beating.acquire(blocking=False):
            threading.Thread(target=self._beat, daemon=True).start()
        self._writes.add(connection)
        try:
            yield
        finally:
            self._writes.discard(connection)

    def stop(self) -> None:
        self._stopped.set()

    def _beat(self) -> None:
        while not self._stopped.wait(self._every_seconds):
            for connection in list(self._writes):
                if connection.pgconn.transaction_status == TransactionStatus.INTRANS:
                    with suppress(psycopg.Error):
                        connection.execute("", prepare=False)


def _one_by_one(cursor: psycopg.Cursor[Any], statement: str, rows: Any, _context: Any) -> bool:
    """psycopg would send them as a pipeline, in the middle of which the server waits for a frozen
    process without end. Only bulk writes gain enough to run that risk."""
    if len(rows) > _BULK_ROWS:
        return False
    for row in rows:
        cursor.execute(statement, row)
    return True


def _close_unless_idle(connection: Connection | None, _record: Any) -> None:
    """An interrupt can leave a transaction open, and its locks must not rest in the pool."""
    if connection:
        with connection.lock:
            if connection.pgconn.transaction_status != TransactionStatus.IDLE:
                connection.close()


def _check_alive(connection: Connection, _record: Any, _proxy: Any) -> None:
    """All that a server sends to an idle connection is its farewell. Looking costs no trip."""
    if not connection.closed:
        with connection.lock, selectors.DefaultSelector() as selector:
            selector.register(connection, selectors.EVENT_READ)
            if not selector.select(0):
                return
    raise DisconnectionError

"""Copies an embedded store into PostgreSQL, and verifies it.

No record of progress is kept. Each try adds the rows that the target lacks and then compares the
two, so it can be cut short anywhere, and the source may change between tries.
"""

import hashlib
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlmodel import col

from pagefault.foundation import migrations, store_settings
from pagefault.foundation.database import FILE_NAME, Database
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError, StorageError
from pagefault.foundation.home import Servers
from pagefault.foundation.limits import MB
from pagefault.foundation.progress import OnProgress, Progress, ignore_progress
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.memory import ScopeRow
from pagefault.foundation.tables.search import SearchEntryRow
from pagefault.memory_tiers.search import watermarks
from pagefault.memory_tiers.search.keywords import keyword_index
from pagefault.runtime.work.queue import void_leases

Rows = list[dict[str, Any]]

BATCH_ROWS = 500
_BATCH_BYTES = 4 * MB
_COUNTER = sa.text("SELECT seq FROM sqlite_sequence WHERE name = :table")

LEAVING_SECONDS = 10
"""How long the server is given to notice that a process has ended."""

_SETTING = "moved"
_LEFT_BY_OPENING = ("store_setting", "work")
_SET_VERSION = sa.text("UPDATE alembic_version SET version_num = :version")
# The ledger's totals are copied like any rows, so copying its calls must not add to them.
_TOTALLING = "ALTER TABLE model_call {} TRIGGER USER"
_OTHERS = sa.text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    " AND application_name = current_setting('application_name') AND pid <> pg_backend_pid()"
)


@dataclass(frozen=True)
class Moved:
    source: Path
    target: str
    rows: dict[str, int]
    """Of each table, as they were verified."""
    copied: int
    """The rows that this try wrote."""
    already: bool
    """An earlier try had finished, so this one changed nothing."""


def move(home: Path, url: str | None, progress: OnProgress = ignore_progress) -> Moved:
    """Into the database at `url`, or else at $PAGEFAULT_DATABASE_URL."""
    servers = Servers.chosen(database_url=url, chroma_url="", temporal_address="")
    if not (url := servers.database_url):
        raise PagefaultError("Name the database: give its URL, or set PAGEFAULT_DATABASE_URL.")
    file = home / FILE_NAME
    with _opened_source(file) as source, closing(Target(url)) as target:
        counts = {table: source.count(table) for table in Table.metadata.sorted_tables}
        rows = {table.name: count for table, count in counts.items()}
        if moved := target.finished_fingerprint():
            if moved != source.fingerprint():
                raise ConflictError(
                    f"{target.name} holds another store, or {file} was written to after it was "
                    "moved there. Nothing was copied. Name an empty database."
                )
            return Moved(file, target.name, rows, 0, already=True)
        target.begin(source)
        copier = _Copier(source, target, sum(counts.values()), progress)
        for table, count in counts.items():
            copier.copy(table, count)
        target.finish(source)
        progress(Progress("Moving", copier.total, copier.total))
        return Moved(file, target.name, rows, copier.copied, already=False)


class Source:
    """The embedded store. It is locked throughout, and never written."""

    def __init__(self, file: Path, connection: sa.Connection) -> None:
        self.file, self._connection = file, connection

    def count(self, table: sa.Table) -> int:
        return _count(self._connection, table)

    def batches(self, table: sa.Table) -> Iterator[Rows]:
        batch: Rows = []
        size = 0
        ordered = sa.select(table).order_by(*table.primary_key)
        for row in self._connection.execute(ordered).mappings():
            batch.append(dict(row))
            size += sum(len(v if isinstance(v, str | bytes) else repr(v)) for v in row.values())
            if len(batch) == BATCH_ROWS or size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def fingerprint(self) -> str:
        """Changes with any row."""
        digest = hashlib.sha256()
        for table in Table.metadata.sorted_tables:
            digest.update(table.name.encode())
            for row in self._connection.exec_driver_sql(f'SELECT * FROM "{table.name}"'):
                digest.update(repr(row).encode())
        return digest.hexdigest()

    def last_id(self, table: sa.Table) -> int:
        """The highest id that the table has given out, even to a row that is gone."""
        counted = self._connection.scalar(_COUNTER, {"table": table.name})
        highest = self._connection.scalar(sa.select(sa.func.max(table.autoincrement_column)))
        return max(counted or 0, highest or 0)

    def has_any_scope(self, uuids: Collection[str]) -> bool:
        found = sa.select(col(ScopeRow.id)).where(col(ScopeRow.uuid).in_(uuids)).limit(1)
        return self._connection.scalar(found) is not None


@contextmanager
def _opened_source(file: Path) -> Iterator[Source]:
    if not file.is_file():
        raise NotFoundError(f"There is no store in {file.parent}. Name its folder with --home.")
    try:
        with closing(sqlite3.connect(file, timeout=1, isolation_level=None)) as store:
            # This fails if any process has the store open, and then keeps all others out.
            store.execute("PRAGMA locking_mode=EXCLUSIVE")
            store.executescript("BEGIN EXCLUSIVE; ROLLBACK; PRAGMA query_only=ON")
            (version,) = store.execute("SELECT version_num FROM alembic_version").fetchone()
            if not migrations.is_current(version, str(file)):
                raise StorageError(
                    f"{file} is from an earlier Pagefault. Run 'pagefault doctor' with no "
                    "database URL set, which upgrades it, and then move it."
                )
            engine = sa.create_engine("sqlite://", creator=lambda: store, poolclass=sa.StaticPool)
            with engine.connect() as connection:
                yield Source(file, connection)
    except (sqlite3.Error, DBAPIError) as error:
        if not isinstance(cause := getattr(error, "orig", error), sqlite3.Error):
            raise
        if getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise ConflictError(
                f"The store in {file.parent} is in use, and what is written to it from now on "
                "would be left behind. Stop its chats, workers and servers."
            ) from None
        raise StorageError(
            f"Cannot read {file}: {cause}. Run 'pagefault doctor' with no database URL set."
        ) from error


class Target:
    """The PostgreSQL database. No runtime opens it until the move has finished."""

    def __init__(self, url: str) -> None:
        self._db = Database(url, migrate=False)
        self.name = self._db.name
        self._version = migrations.versions()[-1]
        self._half_moved = migrations.HALF_MOVED + self._version

    def finished_fingerprint(self) -> str | None:
        """That of the source, if a move has finished here."""
        with self._db.read() as session:
            version = _version(session.connection())
        if not version or version.startswith(migrations.HALF_MOVED):
            return None
        migrations.is_current(version, self.name)
        # Outside that read: a second connection would look like another process using the database.
        setting = store_settings.read(self._db, _SETTING)
        return str(setting["fingerprint"]) if setting else None

    def begin(self, source: Source) -> None:
        self._check_unused()
        with self._db.write() as session:
            connection = session.connection()
            version = _version(connection)
            if version == self._half_moved:
                scopes = connection.scalars(sa.select(col(ScopeRow.uuid)).limit(BATCH_ROWS)).all()
                is_free = not scopes or source.has_any_scope(scopes)
            elif is_free := not (version or "").startswith(migrations.HALF_MOVED):
                migrations.upgrade(connection)
                is_free = _is_empty(connection)
            if not is_free:
                raise ConflictError(
                    f"{self.name} holds another store, or part of one. Name an empty database."
                )
            connection.execute(_SET_VERSION, {"version": self._half_moved})
            connection.exec_driver_sql(_TOTALLING.format("DISABLE"))
        # One may have opened it just before it was marked.
        self._check_unused()

    def add_missing(self, table: sa.Table, rows: Rows) -> int:
        try:
            with self._db.write() as session:
                connection = session.connection()
                keys = sa.select(*table.primary_key).where(_among(table, rows))
                present = set(map(tuple, connection.execute(keys)))
                if missing := [row for row in rows if _key(table, row) not in present]:
                    # A row of an earlier try may be in the way, which verifying then shows.
                    connection.execute(insert(table).on_conflict_do_nothing(), missing)
                    if table.name == SearchEntryRow.__tablename__:
                        entries = [(row["id"], row["terms"]) for row in missing]
                        keyword_index(connection).add(entries)
        except IntegrityError as error:
            raise StorageError(
                f"The store is damaged: a row of {table.name} has no owner. Restore it from a "
                "backup, and run the move again."
            ) from error
        return len(missing)

    def holds(self, table: sa.Table, rows: Rows) -> bool:
        with self._db.read() as session:
            found = session.connection().execute(sa.select(table).where(_among(table, rows)))
            held = {_key(table, row): row for row in map(dict, found.mappings())}
        return held == {_key(table, row): row for row in rows}

    def count(self, table: sa.Table) -> int:
        with self._db.read() as session:
            return _count(session.connection(), table)

    def empty(self, table: sa.Table) -> None:
        """With the tables that refer to it, whose turn is still to come."""
        with self._db.write() as session:
            session.connection().execute(sa.text(f'TRUNCATE "{table.name}" CASCADE'))
            if table.name == SearchEntryRow.__tablename__:
                keyword_index(session.connection()).clear()

    def finish(self, source: Source) -> None:
        """Drop what belonged to the old machine, and open the store, all in one step."""
        fingerprint = source.fingerprint()
        with self._db.write() as session:
            connection = session.connection()
            worded = sa.select(sa.func.count()).where(col(SearchEntryRow.terms) != "")
            if keyword_index(connection).count() != connection.scalar(worded):
                raise StorageError(
                    f"The keyword index in {self.name} is incomplete. Move into an empty database."
                )
            for table in Table.metadata.sorted_tables:
                if (id := table.autoincrement_column) is not None:
                    sequence = sa.func.pg_get_serial_sequence(table.name, id.name)
                    next_id = source.last_id(table) + 1
                    connection.execute(sa.select(sa.func.setval(sequence, next_id, False)))
            connection.exec_driver_sql(_TOTALLING.format("ENABLE"))
            void_leases(session)
            watermarks.void_all_copies(connection)
            store_settings.write(self._db, _SETTING, {"fingerprint": fingerprint})
            connection.execute(_SET_VERSION, {"version": self._version})
            names = ", ".join(f'"{name}"' for name in (*Table.metadata.tables, "search_keyword"))
            connection.execute(sa.text(f"ANALYZE {names}"))

    def close(self) -> None:
        self._db.close()

    def _check_unused(self) -> None:
        deadline = time.monotonic() + LEAVING_SECONDS
        while True:
            with self._db.read() as session:
                if not session.scalar(_OTHERS):
                    return
            if time.monotonic() > deadline:
                raise ConflictError(
                    f"{self.name} is in use. Stop its workers and servers until the move has "
                    "finished, or name another database."
                )
            time.sleep(0.1)


def _version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(sa.text("SELECT version_num FROM alembic_version")).scalar()


def _count(connection: sa.Connection, table: sa.Table) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()


def _is_empty(connection: sa.Connection) -> bool:
    tables = (t for t in Table.metadata.sorted_tables if t.name not in _LEFT_BY_OPENING)
    return not any(connection.scalar(sa.select(sa.select(table).exists())) for table in tables)


def _key(table: sa.Table, row: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(row[column.name] for column in table.primary_key)


def _among(table: sa.Table, rows: Rows) -> sa.ColumnElement[bool]:
    return sa.tuple_(*table.primary_key).in_([_key(table, row) for row in rows])


class _Copier:
    def __init__(self, source: Source, target: Target, rows: int, progress: OnProgress) -> None:
        self._source, self._target, self._progress = source, target, progress
        self._done = self.copied = 0
        # Each row is passed twice, and the last step is to finish.
        self.total = 2 * rows + 1

    def copy(self, table: sa.Table, count: int) -> None:
        """The tables that it refers to are whole already."""
        done = self._done
        if self._fill_and_verify(table, count):
            return
        # It has rows that the source has changed or deleted since the last try.
        self._target.empty(table)
        self._done = done
        if not self._fill_and_verify(table, count):
            raise StorageError(
                f"The table {table.name} differs in {self._target.name} after it was copied. "
                "Check that nothing else writes to that database, and run the move again."
            )

    def _fill_and_verify(self, table: sa.Table, count: int) -> bool:
        for rows in self._batches(table):
            self.copied += self._target.add_missing(table, rows)
        return self._target.count(table) == count and all(
            self._target.holds(table, rows) for rows in self._batches(table)
        )

    def _batches(self, table: sa.Table) -> Iterator[Rows]:
        for rows in self._source.batches(table):
            yield rows
            self._done += len(rows)
            self._progress(Progress("Moving", self._done, self.total))

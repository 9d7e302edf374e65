"""The PostgreSQL database that a move fills. No runtime opens it until the move has finished."""

import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, inspect, select, text, tuple_
from sqlalchemy import Table as SqlTable
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import IntegrityError
from sqlmodel import col

from pagefault.foundation import migrations, store_settings
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, StorageError
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.memory import ScopeRow
from pagefault.foundation.tables.search import SearchEntryRow
from pagefault.memory_tiers.search import watermarks
from pagefault.memory_tiers.search.keywords import keyword_index
from pagefault.runtime.work.queue import void_leases
from pagefault.transfer.to_postgresql.source import BATCH_ROWS, Rows, Source

LEAVING_SECONDS = 10
"""How long the server is given to notice that a process has ended."""

_SETTING = "moved"
_LEFT_BY_OPENING = ("store_setting", "work")
_SET_VERSION = text("UPDATE alembic_version SET version_num = :version")
_OTHERS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    " AND application_name = current_setting('application_name') AND pid <> pg_backend_pid()"
)


class Target:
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
            version = _version(session.connection())
            if version == self._half_moved:
                scopes = connection.scalars(select(col(ScopeRow.uuid)).limit(BATCH_ROWS)).all()
                is_free = not scopes or source.has_any_scope(scopes)
            elif is_free := not (version or "").startswith(migrations.HALF_MOVED):
                migrations.upgrade(connection)
                is_free = _is_empty(connection)
            if not is_free:
                raise ConflictError(
                    f"{self.name} holds another store, or part of one. Name an empty database."
                )
            connection.execute(_SET_VERSION, {"version": self._half_moved})
        # One may have opened it just before it was marked.
        self._check_unused()

    def add_missing(self, table: SqlTable, rows: Rows) -> int:
        try:
            with self._db.write() as session:
                connection = session.connection()
                keys = select(*table.primary_key).where(_among(table, rows))
                present = set(map(tuple, connection.execute(keys)))
                if missing := [row for row in rows if _key(table, row) not in present]:
                    # A row of an earlier try may be in the way, which verifying then shows.
                    connection.execute(insert(table).on_conflict_do_nothing(), missing)
                    if table.name == SearchEntryRow.__tablename__:
                        keyword_index(connection).add(
                            [(row["id"], row["terms"]) for row in missing]
                        )
        except IntegrityError as error:
            raise StorageError(
                f"The store is damaged: a row of {table.name} has no owner. Restore it from a "
                "backup, and run the move again."
            ) from error
        return len(missing)

    def holds(self, table: SqlTable, rows: Rows) -> bool:
        with self._db.read() as session:
            found = session.connection().execute(select(table).where(_among(table, rows)))
            held = {_key(table, row): row for row in map(dict, found.mappings())}
        return held == {_key(table, row): row for row in rows}

    def count(self, table: SqlTable) -> int:
        with self._db.read() as session:
            return (
                session.connection().execute(select(func.count()).select_from(table)).scalar_one()
            )

    def empty(self, table: SqlTable) -> None:
        """With the tables that refer to it, whose turn is still to come."""
        with self._db.write() as session:
            session.connection().execute(text(f'TRUNCATE "{table.name}" CASCADE'))
            if table.name == SearchEntryRow.__tablename__:
                keyword_index(session.connection()).clear()

    def finish(self, source: Source) -> None:
        """Drop what belonged to the old machine, and open the store, all in one step."""
        fingerprint = source.fingerprint()
        with self._db.write() as session:
            connection = session.connection()
            worded = select(func.count()).where(col(SearchEntryRow.terms) != "")
            if keyword_index(connection).count() != connection.scalar(worded):
                raise StorageError(
                    f"The keyword index in {self.name} is incomplete. Move into an empty database."
                )
            for table in Table.metadata.sorted_tables:
                if (id := table.autoincrement_column) is not None:
                    sequence = func.pg_get_serial_sequence(table.name, id.name)
                    connection.execute(
                        select(func.setval(sequence, source.last_id(table) + 1, False))
                    )
            void_leases(session)
            watermarks.void_all_copies(connection)
            store_settings.write(self._db, _SETTING, {"fingerprint": fingerprint})
            connection.execute(_SET_VERSION, {"version": self._version})
            names = ", ".join(f'"{name}"' for name in (*Table.metadata.tables, "search_keyword"))
            connection.execute(text(f"ANALYZE {names}"))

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


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def _is_empty(connection: Connection) -> bool:
    tables = (t for t in Table.metadata.sorted_tables if t.name not in _LEFT_BY_OPENING)
    return not any(connection.scalar(select(select(table).exists())) for table in tables)


def _key(table: SqlTable, row: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(row[column.name] for column in table.primary_key)


def _among(table: SqlTable, rows: Rows) -> ColumnElement[bool]:
    return tuple_(*table.primary_key).in_([_key(table, row) for row in rows])

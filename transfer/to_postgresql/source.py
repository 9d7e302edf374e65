"""The embedded store that a move reads. It is locked throughout, and never written."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, StaticPool, create_engine, func, select, text
from sqlalchemy import Table as SqlTable
from sqlalchemy.exc import DBAPIError
from sqlmodel import col

from pagefault.foundation import migrations
from pagefault.foundation.errors import ConflictError, NotFoundError, StorageError
from pagefault.foundation.limits import MB
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.memory import ScopeRow

Rows = list[dict[str, Any]]

BATCH_ROWS = 500
_BATCH_BYTES = 4 * MB
_COUNTER = text("SELECT seq FROM sqlite_sequence WHERE name = :table")


class Source:
    def __init__(self, file: Path, connection: Connection) -> None:
        self.file, self._connection = file, connection

    def count(self, table: SqlTable) -> int:
        return self._connection.execute(select(func.count()).select_from(table)).scalar_one()

    def batches(self, table: SqlTable) -> Iterator[Rows]:
        batch: Rows = []
        size = 0
        for row in self._connection.execute(select(table).order_by(*table.primary_key)).mappings():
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

    def last_id(self, table: SqlTable) -> int:
        """The highest id that the table has given out, even to a row that is gone."""
        counted = self._connection.scalar(_COUNTER, {"table": table.name})
        highest = self._connection.scalar(select(func.max(table.autoincrement_column)))
        return max(counted or 0, highest or 0)

    def has_any_scope(self, uuids: Collection[str]) -> bool:
        found = select(col(ScopeRow.id)).where(col(ScopeRow.uuid).in_(uuids)).limit(1)
        return self._connection.scalar(found) is not None


@contextmanager
def opened_source(file: Path) -> Iterator[Source]:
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
            engine = create_engine("sqlite://", creator=lambda: store, poolclass=StaticPool)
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

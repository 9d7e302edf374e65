import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from pagefault.foundation.database import Database
from pagefault.foundation.errors import StorageError
from pagefault.foundation.migrations import migrate, versions
from pagefault.foundation.tables import Table


def test_the_migrations_build_exactly_the_declared_tables(tmp_path):
    def declared(item, name, kind, reflected, counterpart):
        return kind != "table" or name in Table.metadata.tables

    with closing(Database(tmp_path / "store.db")) as db, db.read() as session:
        options = {"include_object": declared, "compare_type": False}
        context = MigrationContext.configure(session.connection(), opts=options)
        assert compare_metadata(context, Table.metadata) == []


def test_a_store_from_a_newer_release_is_refused(tmp_path):
    Database(tmp_path / "store.db").close()
    with closing(sqlite3.connect(tmp_path / "store.db")) as store, store:
        store.execute("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(StorageError, match="newer Pagefault"):
        Database(tmp_path / "store.db")


def test_an_older_store_is_backed_up_and_migrated_with_its_rows(tmp_path):
    path = tmp_path / "store.db"
    migrate(engine := create_engine(f"sqlite:///{path}"), path, versions()[0])
    engine.dispose()
    with closing(sqlite3.connect(path)) as store, store:
        store.execute("INSERT INTO block VALUES (1, 'id', 'human', 'Sam', 50, '', 0, 1)")

    Database(path).close()

    for copy, version in [(path, versions()[-1]), (tmp_path / "store.0001.backup", "0001")]:
        with closing(sqlite3.connect(copy)) as store:
            assert store.execute("SELECT value FROM block").fetchall() == [("Sam",)]
            assert store.execute("SELECT * FROM alembic_version").fetchall() == [(version,)]

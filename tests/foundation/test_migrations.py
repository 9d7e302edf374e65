import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from pagefault.foundation import migrations
from pagefault.foundation.database import Database
from pagefault.foundation.errors import StorageError
from pagefault.foundation.tables import Table

NEXT = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{latest}"

def upgrade():
    op.add_column("block", sa.Column("colour", sa.String(), server_default="red"))
    {more}
"""


@pytest.fixture
def place(request, database, tmp_path):
    """Where there is no store yet."""
    if database == "sqlite":
        return tmp_path / "store.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    def install(more=""):
        folder = shutil.copytree(migrations._FOLDER, tmp_path / "migrations")
        script = NEXT.format(latest=migrations.versions()[-1], more=more)
        (folder / "versions" / "9000_colours.py").write_text(script)
        monkeypatch.setattr(migrations, "_FOLDER", folder)

    return install


def run(place, statement):
    with closing(Database(place)) as db, db.write() as session:
        result = session.connection().execute(text(statement))
        return result.all() if result.returns_rows else None


def add_block(place):
    run(place, "INSERT INTO block VALUES (1, 'id', 'human', 'Sam', 50, '', false, 1)")


def test_the_migrations_build_exactly_the_declared_tables(place):
    def declared(item, name, kind, reflected, counterpart):
        if kind == "index":
            return not name.startswith("crowd_")  # On PostgreSQL alone.
        return kind != "table" or name in Table.metadata.tables

    def narrower(context, stored, column, stored_type, declared_type):
        names = {kind.compile(context.dialect) for kind in (stored_type, declared_type)}
        return names == {"INTEGER", "BIGINT"}

    with closing(Database(place)) as db, db.read() as session:
        options = {"include_object": declared, "compare_type": narrower}
        context = MigrationContext.configure(session.connection(), opts=options)
        assert compare_metadata(context, Table.metadata) == []


@pytest.mark.parametrize(
    ("version", "told"), [("9999", "newer Pagefault"), ("ae1027a6acf", "another program")]
)
def test_a_store_with_an_unknown_schema_is_refused(place, version, told):
    run(place, f"UPDATE alembic_version SET version_num = '{version}'")

    with pytest.raises(StorageError, match=told):
        Database(place)


def test_an_older_store_is_migrated_with_its_rows(place, next_release):
    add_block(place)
    next_release()

    assert run(place, "SELECT value, colour FROM block") == [("Sam", "red")]
    assert run(place, "SELECT * FROM alembic_version") == [("9000",)]


def test_a_migration_that_fails_changes_nothing(place, next_release, monkeypatch):
    add_block(place)
    next_release("raise OSError('cut short')")

    with pytest.raises(OSError, match="cut short"):
        Database(place)

    monkeypatch.undo()
    assert run(place, "SELECT * FROM block") == [(1, "id", "human", "Sam", 50, "", False, 1)]


@pytest.mark.sqlite
def test_an_older_file_is_copied_aside_first(place, next_release):
    add_block(place)
    old = migrations.versions()[-1]
    next_release()

    Database(place).close()

    with closing(sqlite3.connect(place.with_suffix(f".{old}.backup"))) as copy:
        assert copy.execute("SELECT value FROM block").fetchall() == [("Sam",)]
        assert copy.execute("SELECT * FROM alembic_version").fetchall() == [(old,)]


def test_runtimes_that_start_together_migrate_once(place):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Database(place).close(), range(4)))

    assert run(place, "SELECT * FROM alembic_version") == [(migrations.versions()[-1],)]

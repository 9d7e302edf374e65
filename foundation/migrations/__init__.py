"""Brings a store's schema up to date. Files in `versions` are named NNNN_subject.py."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Engine

from pagefault.foundation.errors import StorageError

_FOLDER = Path(__file__).parent


def versions() -> list[str]:
    return sorted(file.name[:4] for file in (_FOLDER / "versions").glob("[0-9]*.py"))


def backups_of(path: Path) -> list[Path]:
    """The copies that upgrades have set aside, with SQLite's own files beside them."""
    return sorted(path.parent.glob(f"{path.stem}.[0-9][0-9][0-9][0-9].backup*"))


def migrate(engine: Engine, path: Path, target: str | None = None) -> None:
    """Copy an older store aside, then upgrade it in one transaction. Refuse a newer one."""
    known = versions()
    target = target or known[-1]
    if stored_version(path) == target:
        return

    # Importing these costs more than the rest of an ordinary start.
    from alembic import command
    from alembic.config import Config
    from filelock import FileLock

    with FileLock(path.with_suffix(".lock")), closing(sqlite3.connect(path, timeout=60)) as store:
        found = stored_version(path)
        if found == target:
            return
        if found is None:
            store.execute("PRAGMA journal_mode=WAL")
        elif found in known:
            with closing(sqlite3.connect(path.with_suffix(f".{found}.backup"))) as backup:
                store.backup(backup)
        else:
            raise StorageError(
                f"{path} was written by a newer Pagefault (schema {found}, this one knows "
                f"{known[-1]}). Upgrade Pagefault to open it."
            )
        with engine.connect() as connection:
            # Altering a table recreates it, and dropping the old one must not cascade.
            connection.connection.execute("PRAGMA foreign_keys=OFF")
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
            with connection.begin():
                command.upgrade(config, target)
            connection.invalidate()


def stored_version(path: Path) -> str | None:
    with closing(sqlite3.connect(path, timeout=60)) as store:
        if not store.execute("SELECT 1 FROM sqlite_master WHERE name='alembic_version'").fetchone():
            return None
        return str(store.execute("SELECT version_num FROM alembic_version").fetchone()[0])

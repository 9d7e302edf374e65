"""Where a store is: the servers that it shares, if any, and its folder, which is found, made and
kept private here."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from pagefault.foundation.database import FILE_NAME
from pagefault.foundation.errors import StorageError
from pagefault.foundation.permissions import PRIVATE_FOLDER, is_exposed, make_private
from pagefault.foundation.places import default_home, home_folder
from pagefault.foundation.store_settings import SPENDING
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.agents import StoreSettingRow
from pagefault.foundation.tables.work import WorkRow


@dataclass(frozen=True)
class Servers:
    """Those that a runtime shares with other machines. With none, it is embedded."""

    database_url: str | None = field(repr=False)
    chroma_url: str | None = field(repr=False)
    temporal_address: str | None

    @classmethod
    def chosen(
        cls,
        database_url: str | None = None,
        chroma_url: str | None = None,
        temporal_address: str | None = None,
    ) -> "Servers":
        """What is None comes from its variable. Empty is none."""
        return cls(
            _setting(database_url, "PAGEFAULT_DATABASE_URL"),
            _setting(chroma_url, "PAGEFAULT_CHROMA_URL"),
            _setting(temporal_address, "PAGEFAULT_TEMPORAL_ADDRESS"),
        )


def prepare_home(home: Path) -> list[Path]:
    """Returns the store's files that were open to other users until now. A folder that exists
    keeps its own mode, since it may hold much else."""
    try:
        home.mkdir(mode=PRIVATE_FOLDER, parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(
            f"Cannot use {home} as the data folder: {error.strerror}. Choose another."
        ) from error
    for path in (exposed := exposed_files(home)):
        make_private(path)
    return exposed


def exposed_files(home: Path) -> list[Path]:
    """Those of the store that other users may open. A private folder shields what is in it."""
    # With no store beside it, a folder of that name is another program's.
    if not os.path.exists(file := home / FILE_NAME):  # noqa: PTH110 (pathlib may raise)
        return []
    copies = home.glob(f"{file.stem}.[0-9][0-9][0-9][0-9].backup*")
    return list(filter(is_exposed, [*_database_files(file), *copies, home / "chroma"]))


def check_store_exists(*, or_empty_folder: bool = False) -> None:
    """A mistyped folder would open as an empty store. The default one was never typed."""
    home = home_folder()
    if home == default_home() or (home / FILE_NAME).exists() or Servers.chosen().database_url:
        return
    if or_empty_folder and home.is_dir() and {*os.listdir(home)} <= {"lost+found"}:  # noqa: PTH208
        return
    raise StorageError(
        f"There is no store in {home}. Check --home or PAGEFAULT_HOME, or start one there with "
        "'pagefault chat' or 'pagefault create'."
    )


@contextmanager
def no_new_store_on_failure() -> Iterator[None]:
    """An empty store that a failed command left behind would hide the typo from the next one."""
    file = (home := home_folder()) / FILE_NAME
    is_new = not os.path.lexists(file)
    made = list(takewhile(lambda folder: not os.path.lexists(folder), (home, *home.parents)))
    try:
        yield
    except BaseException:
        with suppress(OSError, sqlite3.Error):
            if is_new and file.exists():
                _remove_if_unused(file)
            for folder in made:
                folder.rmdir()
        raise


def _remove_if_unused(file: Path) -> None:
    with closing(sqlite3.connect(file, timeout=0, isolation_level=None)) as store:
        # This fails if any process has the store open, and then keeps all others out.
        store.execute("PRAGMA locking_mode=EXCLUSIVE")
        store.execute("BEGIN EXCLUSIVE")
        tables = {name for (name,) in store.execute("SELECT name FROM sqlite_master")}
        for table in tables & Table.metadata.tables.keys() - {WorkRow.__tablename__}:
            # Opening a store writes settings too. Only its caps and prices are the user's.
            chosen = f"name = '{SPENDING}'" if table == StoreSettingRow.__tablename__ else "1"
            if store.execute(f'SELECT 1 FROM "{table}" WHERE {chosen} LIMIT 1').fetchone():
                return
        for each in _database_files(file):
            each.unlink(missing_ok=True)


def _database_files(file: Path) -> list[Path]:
    real = Path(os.path.realpath(file))
    logs = (real.with_name(real.name + end) for end in ("-wal", "-shm", "-journal"))
    return [file, *logs, file.with_suffix(".lock"), real.with_suffix(".rewrite.lock")]


def _setting(given: str | None, variable: str) -> str | None:
    return (os.environ.get(variable, "") if given is None else given).strip() or None

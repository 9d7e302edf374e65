"""Brings a store's schema up to date. Files in `versions` are named NNNN_subject.py."""

from pathlib import Path

from sqlalchemy import Connection

from pagefault.foundation import forks
from pagefault.foundation.errors import StorageError

HALF_MOVED = "moving "
"""Goes before the version of a store that a move has yet to finish."""

_FOLDER = Path(__file__).parent
# Alembic keeps the migration that is running in a global.
_ONE_AT_A_TIME = forks.lock()


def versions() -> list[str]:
    return sorted(file.name[:4] for file in (_FOLDER / "versions").glob("[0-9]*.py"))


def is_current(found: str | None, store: str) -> bool:
    """False for a store that is empty or older. One that is newer is refused."""
    known = versions()
    if found is None or found in known:
        return found == known[-1]
    if found.startswith(HALF_MOVED):
        raise StorageError(
            f"{store} holds only part of a store. Run 'pagefault cluster move' until it finishes."
        )
    if not (len(found) == 4 and found.isdigit()):
        raise StorageError(f"{store} belongs to another program. Give Pagefault one of its own.")
    raise StorageError(
        f"{store} was written by a newer Pagefault (schema {found}, this one knows "
        f"{known[-1]}). Upgrade Pagefault to open it."
    )


def upgrade(connection: Connection) -> None:
    """Call it inside a transaction that has the store to itself."""
    # Importing these costs more than the rest of an ordinary start.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    with _ONE_AT_A_TIME:
        command.upgrade(config, "head")

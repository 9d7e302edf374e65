"""Settings of the store as a whole: JSON objects by name, the same for every process."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, delete
from sqlmodel import col, select

from pagefault.foundation.database import Database
from pagefault.foundation.tables.agents import StoreSettingRow

SPENDING = "spending"
"""The store's caps and prices. It is the only setting that the user chooses."""

_NAME = col(StoreSettingRow.name)
_VALUE = select(StoreSettingRow.value).where(bindparam("name") == _NAME)


def read(db: Database, name: str) -> dict[str, Any] | None:
    value = db.first(_VALUE, name=name)
    return None if value is None else dict(value)


def write(db: Database, name: str, value: dict[str, Any]) -> None:
    with db.write() as session:
        session.merge(StoreSettingRow(name=name, value=value))


def setdefault(db: Database, name: str, value: dict[str, Any]) -> dict[str, Any]:
    """Store the value unless the setting has one, and return the one that it then has."""
    with db.write():
        if (stored := read(db, name)) is not None:
            return stored
        write(db, name, value)
    return value


def prune(db: Database, prefix: str, keep: Sequence[str]) -> None:
    """Delete the settings whose names start with `prefix`, unless they start with one of `keep`."""
    others = (~_NAME.startswith(each) for each in keep)
    with db.write() as session:
        session.exec(delete(StoreSettingRow).where(_NAME.startswith(prefix), *others))

"""What differs between SQLite and PostgreSQL. `Database` is the way to either."""

import json
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Dialect, Float
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement
from sqlmodel import Session

BUSY_SECONDS = 60
"""How long a write waits for another."""

# Unescaped, so that stored text can be found and erased in any script.
as_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))

Step = Callable[[], None]


class Engine(Protocol):
    name: str
    """Where the store is, fit to be shown."""
    path: Path | None
    conninfo: str | None
    dialect: Dialect
    has_lanes: bool
    """Whether writes can run side by side."""
    beyond_erasure: tuple[str, ...]
    """Where deleted text may remain after `wipe_deleted`."""

    def migrate(self) -> None: ...

    def query(self, ask: Callable[[DBAPICursor], list[Any]]) -> list[Any]:
        """Runs one statement that reads, outside any transaction."""

    def reading(self) -> AbstractContextManager[Session]:
        """A session that sees one snapshot."""

    def writing(self, lanes: Collection[str] | None) -> AbstractContextManager[Session]:
        """A session that holds these lanes, or the whole store, and commits at the end."""

    def autocommitting(self) -> AbstractContextManager[DBAPICursor]:
        """For one statement that writes, and is committed as it ends."""

    def add_lanes(self, session: Session, lanes: Collection[str]) -> None: ...

    def explain(self, error: BaseException) -> Exception | None:
        """What to raise in place of an error of the driver, if it has a remedy."""

    def damage(self) -> list[str]: ...

    def size(self) -> int: ...

    def wipe_ticket(self) -> int: ...

    def wipe_deleted(self, ticket: int, gather: Step, prepare: Step) -> bool: ...

    def close(self) -> None: ...


class StoreTime(FunctionElement[float]):
    """Seconds since the epoch, on the machine that holds the store. All who share the store judge
    a lease by this one clock."""

    type = Float()
    inherit_cache = True


@compiles(StoreTime, "sqlite")
def _on_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - julianday('1970-01-01')) * 86400)"


@compiles(StoreTime, "postgresql")
def _on_postgresql(*_: Any, **__: Any) -> str:
    # Not the time at which the statement began, since it may have waited for a lock.
    return "date_part('epoch', clock_timestamp())"

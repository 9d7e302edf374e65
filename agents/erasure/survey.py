"""What an erasure learns before it takes the write lock: which rows it need not read under it.

A survey only rules rows out, and only those that nothing but an erasure ever changes. All others,
and all that are written meanwhile, are read under the lock as if there had been no survey.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from pagefault.foundation import prepared
from pagefault.foundation.database import Database
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.catalog import sql_table

_BATCH = 500


class Step(NamedTuple):
    """A message that a turn stored."""

    turn_id: int
    item: int
    role: str


class Shown(NamedTuple):
    """A window entry stays as it is unless one of its items changes or one of its lines goes."""

    items: tuple[int | None, ...]
    lines: tuple[int, ...]
    """Their hashes."""


@dataclass
class Survey:
    premises: object = None
    """It holds for a plan whose `premises` are still the same."""
    items: set[int] = field(default_factory=set)
    """Those that the request does not name."""
    entries: dict[int, Shown] = field(default_factory=dict)
    """Those that do not hold its text."""
    steps: dict[int, Step | None] = field(default_factory=dict)
    """By entry."""


def ids_of(db: Database, model: type[Table], where: sa.ColumnElement[bool]) -> set[int]:
    with db.read() as session:
        ids = sa.select(sql_table(model).c.id).where(where)
        return set(prepared.rows(session.connection(), ids))


def rows_of(db: Database, model: type[Table], ids: Collection[int], *names: str) -> Iterator[Any]:
    """Plain rows in the order of their ids, with these columns or all. Outside a write, each batch
    is a read of its own, since a long one would keep another erasure from emptying the log."""
    table, ordered = sql_table(model), sorted(ids)
    rows = sa.select(*(table.c[name] for name in names or table.c.keys())).order_by(table.c.id)
    rows = rows.where(table.c.id.in_(sa.bindparam("ids", expanding=True)))
    for start in range(0, len(ordered), _BATCH):
        with db.read() as session:
            batch = session.connection().execute(rows, {"ids": ordered[start : start + _BATCH]})
            found = batch.all()
        yield from found

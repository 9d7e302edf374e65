"""Which rows of a table are one agent's, worked out from the foreign keys."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from pagefault.foundation.tables import Table
from pagefault.memory_tiers.items.item import id_range


def owned(model: Any, agent_id: int, scopes: Collection[int] = ()) -> sa.ColumnElement[bool]:
    """`model` is a row class or a table. `scopes` are the logs and archives that count as its."""
    table: sa.Table = getattr(model, "__table__", model)
    match table.name:
        case "agent":
            return table.c.id == agent_id
        case "scope":
            return table.c.id.in_(scopes)
        case "item":
            return sa.or_(sa.false(), *(table.c.id.between(*id_range(s)) for s in scopes))
    ways = [
        key.parent.in_(sa.select(key.column).where(owned(key.column.table, agent_id, scopes)))
        for key in table.foreign_keys
        if key.ondelete == "CASCADE" and key.column.table is not table
    ]
    return sa.or_(sa.false(), *ways)


def table_named(name: str) -> sa.Table:
    return Table.metadata.tables[name]

"""Questions about any table, for work on the whole store: whose its rows are, and what its
columns link to. The answers come from what the tables declare."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from pagefault.foundation.declarations import Link, declaring
from pagefault.foundation.tables.columns import Table
from pagefault.foundation.tables.memory import SEQUENCE_BITS

_ROOTS = ("agent", "scope", "block")
"""Scopes and blocks can be shared, so they belong to no one agent."""


def all_tables() -> dict[str, type[Table]]:
    """The class of each table's rows, by the table's name."""
    return {sql_table(model).name: model for model in Table.__subclasses__()}


def sql_table(model: type[Table]) -> sa.Table:
    table: sa.Table = vars(model)["__table__"]
    return table


def links(model: type[Table]) -> dict[str, str]:
    """The columns that hold ids of rows, each with the name of the table that has those rows."""
    keys = {key.parent.name: key.column.table.name for key in sql_table(model).foreign_keys}
    return keys | {name: link.table for name, link in declaring(model, Link).items()}


def root_of(model: type[Table]) -> str | None:
    """Whether a row belongs in the end to an "agent", a "scope" or a "block", if to any."""
    table = sql_table(model)
    while table.name not in (*_ROOTS, "item"):
        if not (key := _owner_key(table)):
            return None
        table = key.column.table
    return "scope" if table.name == "item" else table.name


def owned(
    model: type[Table], agent_id: int, scopes: Collection[int] = (), blocks: Collection[int] = ()
) -> sa.ColumnElement[bool]:
    """Holds for an agent's rows, given the ids of the scopes and blocks that count as its own."""
    ids: dict[str | None, Collection[int]] = {"agent": [agent_id], "scope": scopes, "block": blocks}
    return under(model, ids.get(root_of(model), ()))


def under(model: type[Table], root_ids: Collection[int]) -> sa.ColumnElement[bool]:
    """Holds for the rows that belong to these agents, scopes or blocks, as `root_of` says."""
    return _under(sql_table(model), root_ids)


def _under(table: sa.Table, root_ids: Collection[int]) -> sa.ColumnElement[bool]:
    if table.name in (*_ROOTS, "item"):
        return _among(table.c.id, table, root_ids)
    key = _owner_key(table)
    return _among(key.parent, key.column.table, root_ids) if key else sa.false()


def _among(
    column: sa.Column[Any], target: sa.Table, root_ids: Collection[int]
) -> sa.ColumnElement[bool]:
    """The column holds the id of a row of `target` that belongs to one of the roots."""
    if target.name in _ROOTS:
        return column.in_(root_ids)
    if target.name == "item":
        spans = ((id << SEQUENCE_BITS, ((id + 1) << SEQUENCE_BITS) - 1) for id in root_ids)
        return sa.or_(sa.false(), *(column.between(*span) for span in spans))
    return column.in_(sa.select(target.c.id).where(_under(target, root_ids)))


def _owner_key(table: sa.Table) -> sa.ForeignKey | None:
    """The first `belongs_to` column names a row's owner."""
    keys = (key for column in table.columns for key in column.foreign_keys)
    return next((k for k in keys if k.ondelete == "CASCADE" and k.column.table is not table), None)

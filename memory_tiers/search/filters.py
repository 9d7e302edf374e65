"""What a search may be narrowed by, and how that becomes SQL on either database."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import JSON, ColumnElement, cast, exists, func, literal, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import UserDefinedType
from sqlmodel import col

from pagefault.foundation.prepared import Bound, Condition, as_one
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import storable

Conditions = Sequence[Condition]
"""On the item table."""


@dataclass(frozen=True)
class Filters:
    """An item must pass all that are given. `after` is inclusive and `before` is not."""

    after: datetime | None = None
    before: datetime | None = None
    role: str | None = None
    speaker: str | None = None
    conversation_id: int | None = None
    tags: tuple[str, ...] = ()
    metadata: Mapping[str, Any] | None = None
    kinds: tuple[str, ...] = ()
    also: tuple[Condition, ...] = ()
    """Any further conditions on the item table."""

    def conditions(self) -> list[Condition]:
        """The filters as conditions on the item table."""
        found: list[Condition] = [holds(ItemRow.tags, tag) for tag in self.tags]
        found += [holds(ItemRow.details, v, key) for key, v in (self.metadata or {}).items()]
        if self.after:
            found.append(col(ItemRow.said_at) >= self.after)
        if self.before:
            found.append(col(ItemRow.said_at) < self.before)
        if self.role:
            found.append(col(ItemRow.role) == storable(self.role).lower())
        if self.speaker:
            # The databases' own `lower` knows only ASCII, as does that of bytes.
            name = storable(self.speaker)
            cases = (name, name.lower(), name.title(), name.upper())
            lowered = [case.encode().lower().decode() for case in cases]
            found.append(func.lower(ItemRow.speaker).in_(lowered))
        if self.conversation_id is not None:
            found.append(col(ItemRow.conversation_id) == self.conversation_id)
        if self.kinds:
            found.append(_of_kinds(self.kinds))
        return [*found, *self.also]


def passing(id: Any, conditions: Conditions) -> list[Condition]:
    """The conditions as a test of an id in another table."""
    if bound := as_one(conditions):
        return [Bound(_passes_constant(id, bound.clause), bound.values)]
    return [_passes(id, *conditions)] if conditions else []


def _passes(id: Any, *conditions: Condition) -> ColumnElement[bool]:
    # As a scalar subquery, which no planner turns into a join that reads every scope's items.
    passes = select(col(ItemRow.id)).where(col(ItemRow.id) == id, *conditions)
    return passes.scalar_subquery().is_not(None)


_passes_constant = lru_cache(_passes)


@lru_cache
def _of_kinds(kinds: tuple[str, ...]) -> Bound:
    return Bound(col(ItemRow.kind).in_(kinds))


class _Jsonb(UserDefinedType[Any]):
    """Spares the embedded default the import of PostgreSQL's dialect."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "jsonb"


class _ByDatabase(FunctionElement[bool]):
    """Takes a condition for SQLite and one for PostgreSQL."""

    inherit_cache = True


@compiles(_ByDatabase)
def _choose(element: _ByDatabase, compiler: SQLCompiler, **options: Any) -> str:
    sqlite, postgresql = element.clauses
    chosen = postgresql if compiler.dialect.name == "postgresql" else sqlite
    return f"({compiler.process(chosen, **options)})"


def holds(column: Any, value: Any, key: str | None = None) -> ColumnElement[bool]:
    """Whether a JSON list has the value, or an object has it under `key`."""
    return _ByDatabase(_on_sqlite(column, value, key), _on_postgresql(column, value, key))


def _on_sqlite(column: Any, value: Any, key: str | None) -> ColumnElement[bool]:
    member = func.json_each(column).table_valued("key", "value")
    wanted = func.json_extract(json.dumps(value, ensure_ascii=False), "$")
    found = exists().where(member.c.value.is_not_distinct_from(wanted))
    return found if key is None else found.where(member.c.key == key)


def _on_postgresql(column: Any, value: Any, key: str | None) -> ColumnElement[bool]:
    held = cast(column, _Jsonb())
    if key is None:
        return held.bool_op("@>")(cast(literal([value], JSON), _Jsonb()))
    # Not containment, by which [1, 2] would pass for [1].
    return func.jsonb_extract_path(held, key) == cast(literal(value, JSON), _Jsonb())

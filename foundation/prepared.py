"""Statements compiled once and run straight on the driver.

A turn makes some forty small statements, and a session spends ten times longer on each than
SQLite does.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Dialect,
    Executable,
    Select,
    TypeDecorator,
    and_,
    bindparam,
    inspect,
    literal,
)
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.sql.visitors import replacement_traverse
from sqlalchemy.types import NullType

_compiled: WeakKeyDictionary[Executable, dict[tuple[str, ...], "Prepared"]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Bound:
    """A condition that is kept in a constant, with values for its parameters, whose names must be
    its own. Any `where` takes it."""

    clause: ColumnElement[bool]
    values: Mapping[str, Any] = field(default_factory=dict)

    def filled(self) -> ColumnElement[bool]:
        """As an ordinary condition."""
        return replacement_traverse(self.clause, {}, self._value_for)

    def __clause_element__(self) -> ColumnElement[bool]:
        return self.filled() if self.values else self.clause

    def _value_for(self, element: Any, **_: Any) -> Any:
        if isinstance(element, BindParameter) and element.key in self.values:
            return literal(self.values[element.key], element.type)
        return None


Condition = ColumnElement[bool] | Bound


def as_one(conditions: Sequence[Condition]) -> Bound | None:
    """All of them together, if each is `Bound`."""
    bound = [each for each in conditions if isinstance(each, Bound)]
    if not bound or len(bound) < len(conditions):
        return None
    values = {name: value for each in bound for name, value in each.values.items()}
    return Bound(_all_of(*(each.clause for each in bound)), values)


def rows(
    connection: Connection, statement: Any, /, *conditions: Condition, **parameters: Any
) -> list[Any]:
    """Run a statement that is kept in a constant, in this connection's transaction. Each row is a
    tuple, or the value of its only column. Further conditions, unless all are `Bound`, make it
    another statement each time, which only SQLAlchemy's own cache can recognize."""
    if bound := as_one(conditions):
        statement, parameters = _where(statement, bound.clause), {**parameters, **bound.values}
    elif conditions:
        found = connection.execute(statement.where(*conditions), parameters)
        return list(found.scalars() if len(found.keys()) == 1 else found)
    prepared = Prepared.of(statement, connection.dialect, parameters)
    return prepared.run(connection.connection.cursor(), parameters)


def among(id: Any, name: str) -> ColumnElement[bool]:
    """Like `id.in_`, for any number of ids. They are one parameter, so the SQL is always the same,
    and neither SQLAlchemy nor the database works through it again."""
    return _Among(id, bindparam(name, type_=_Ids()))


class Prepared:
    def __init__(self, statement: Any, dialect: Dialect, example: Mapping[str, Any]) -> None:
        """`example` has the names of the parameters that each run will be given."""
        compiled = statement.compile(dialect=dialect, column_keys=list(example))
        expanded = compiled.construct_expanded_state(example)
        self._sql = expanded.statement
        self._order = expanded.positiontup
        self._constants = {k: v for k, v in expanded.parameters.items() if k not in example}
        writers = {
            name: bind.type.dialect_impl(dialect).bind_processor(dialect)
            for bind, name in compiled.bind_names.items()
            if not bind.expanding
        }
        self._writers = [(k, w) for k, w in (writers | expanded.processors).items() if w]

        columns = list(statement.exported_columns)
        self._dialect = dialect
        self._types = [column.type.dialect_impl(dialect) for column in columns]
        self._readers: list[tuple[int, Callable[[Any], Any]]] | None = None
        self._shape: Callable[[Sequence[Any]], Any] = tuple if len(columns) > 1 else itemgetter(0)
        selected = statement.column_descriptions if isinstance(statement, Select) else []
        self.loads_rows = bool(selected) and isinstance(selected[0]["type"], type)
        if self.loads_rows:
            self._shape = _loader(selected[0]["type"], len(selected) > 1)

    @classmethod
    def of(cls, statement: Executable, dialect: Dialect, example: Mapping[str, Any]) -> "Prepared":
        forms, form = _compiled.setdefault(statement, {}), (dialect.name, *example)
        if form not in forms:
            forms[form] = cls(statement, dialect, example)
        return forms[form]

    def run(self, cursor: DBAPICursor, parameters: Mapping[str, Any]) -> list[Any]:
        """It closes the cursor. SQLite keeps the locks of a statement whose rows are unread, and
        after Ctrl-C the traceback would keep that alive."""
        with closing(cursor):
            return self._fetched(cursor, parameters)

    def _fetched(self, cursor: DBAPICursor, parameters: Mapping[str, Any]) -> list[Any]:
        cursor.execute(self._sql, self._bound(parameters))
        if not self._types:
            return []
        if self._readers is None:  # How a number is read depends on the type that it arrives in.
            arrived = zip(self._types, cursor.description or (), strict=True)
            readers = (kind.result_processor(self._dialect, column[1]) for kind, column in arrived)
            self._readers = [(place, read) for place, read in enumerate(readers) if read]
        return list(map(self._read if self._readers else self._shape, cursor.fetchall()))

    def _bound(self, parameters: Mapping[str, Any]) -> Sequence[Any] | Mapping[str, Any]:
        values = {**self._constants, **parameters}
        for name, write in self._writers:
            values[name] = write(values[name])
        return values if self._order is None else [values[name] for name in self._order]

    def _read(self, stored: Sequence[Any]) -> Any:
        row = list(stored)
        for place, read in self._readers or ():
            row[place] = read(row[place])
        return self._shape(row)


@lru_cache
def _all_of(*clauses: ColumnElement[bool]) -> ColumnElement[bool]:
    return and_(*clauses)


@lru_cache
def _where(statement: Any, clause: ColumnElement[bool]) -> Any:
    return statement.where(clause)


def _loader(table: type, with_more_columns: bool) -> Callable[[Sequence[Any]], Any]:
    mapper: Any = inspect(table)
    names, blank = mapper.columns.keys(), mapper.class_manager.new_instance

    def load(values: Sequence[Any]) -> Any:
        row = blank()
        vars(row).update(zip(names, values, strict=False))
        return (row, *values[len(names) :]) if with_more_columns else row

    return load


class _Ids(TypeDecorator[Iterable[int]]):
    impl = NullType
    cache_ok = True

    def process_bind_param(self, value: Iterable[int] | None, dialect: Dialect) -> str:
        listed = json.dumps(list(value or ()))
        return listed if dialect.name == "sqlite" else f"{{{listed[1:-1]}}}"


class _Among(FunctionElement[bool]):
    inherit_cache = True


@compiles(_Among)
def _written(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    id, ids = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"({id} IN (SELECT value FROM json_each({ids})))"
    return f"({id} = ANY(CAST({ids} AS bigint[])))"

"""Export format 1: the store's own rows as JSON, under one key of an Agent File.

The tables declare which rows and columns it has. Reading checks every type, since anyone may have
edited the file. A table or column that the file lacks, because it is older, gets its default.
"""

from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import (
    AfterValidator,
    AwareDatetime,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    create_model,
)
from pydantic_core import to_jsonable_python

from pagefault.foundation import limits
from pagefault.foundation.declarations import NotExported, PartlyExported, declaring
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.messages import Image, Reasoning
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.catalog import all_tables, links, sql_table
from pagefault.foundation.tables.columns import Parts
from pagefault.foundation.tables.server import SourceToolRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import WindowEntryRow
from pagefault.transfer.snapshot import Snapshot

KEY = "pagefault"
"""Where an Agent File holds these rows. Letta ignores it."""
VERSION = 1

Row = dict[str, Any]
Tables = dict[str, list[Row]]
Windows = dict[int, list[Row]]
"""By conversation, the entries that it has in view."""

_EARLIEST, _LATEST = datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)


def _in_any_zone(when: datetime) -> datetime:
    """People write "never" as the last day of 9999, which ends too late for eastern zones."""
    return min(max(when, _EARLIEST), _LATEST)


_Time = Annotated[AwareDatetime, AfterValidator(_in_any_zone)]
_Count = Annotated[int, Field(ge=0, lt=2**31)]
_STRICTER: dict[Any, Any] = {
    datetime: _Time,
    datetime | None: _Time | None,
    int: _Count,
    int | None: _Count | None,
    bytes: Base64Bytes,
}
_BY_NAME: dict[str, Any] = {
    "uuid": Annotated[UUID, AfterValidator(str)],
    # A ref has at most nine digits, and the scope must have room to go on.
    "last_sequence": Annotated[int, Field(ge=0, lt=900_000_000)],
    "importance": Annotated[int, Field(ge=1, le=5)],
    "every_seconds": Annotated[float, Field(ge=1e-3, lt=1e10)] | None,
}
# A memory from Mem0 keeps the id that it came with, whatever its form.
_BY_COLUMN: dict[tuple[str, str], Any] = {
    ("memo", "uuid"): Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARS)],
}
_CONFIG = ConfigDict(extra="forbid", validate_default=True)


class _Header(BaseModel):
    version: int


def write(snapshot: Snapshot) -> dict[str, Any]:
    tables = {
        name: [_as_json(row) for row in snapshot.all(model)] for name, model in _listed().items()
    }
    windows = {str(id): list(map(_as_json, entries)) for id, entries in snapshot.windows.items()}
    return {"version": VERSION, "tables": tables, "windows": windows}


def read(part: Any) -> tuple[Tables, Windows]:
    if (version := _Header.model_validate(part).version) > VERSION:
        raise PagefaultError(f"A newer Pagefault wrote it (format {version}). Upgrade Pagefault.")
    checked: Any = _schema().model_validate(part)
    windows = {id: list(map(dict, entries)) for id, entries in checked.windows.items()}
    return {name: list(map(dict, rows)) for name, rows in checked.tables}, windows


@cache
def stored_tables() -> dict[str, type[Table]]:
    """The tables whose rows an import stores again, each after those that it links to."""
    models, ordered = all_tables(), dict[str, type[Table]]()

    def place(name: str) -> None:
        if name not in ordered and models[name].__exported__ is True:
            for target in _exported_links(models[name]).values():
                if target != name:
                    place(target)
            ordered[name] = models[name]

    for name in ("archive", *models):  # An agent's settings may name an archive.
        place(name)
    return ordered


@cache
def id_columns(model: type[Table]) -> dict[str, str]:
    """The exported columns that hold ids, each with the table that the ids are of. A row's own id
    is among them only if other rows link to it. Otherwise the order of the rows says it all."""
    name = sql_table(model).name
    is_target = any(name in _exported_links(other).values() for other in stored_tables().values())
    return ({"id": name} if is_target else {}) | _exported_links(model)


def _exported_links(model: type[Table]) -> dict[str, str]:
    left_out = declaring(model, NotExported)
    return {column: table for column, table in links(model).items() if column not in left_out}


@cache
def _columns(model: type[Table]) -> list[str]:
    if isinstance(model.__exported__, PartlyExported):
        return list(model.__exported__.columns)
    left_out = {*declaring(model, NotExported), "id"} - id_columns(model).keys()
    return [name for name in model.model_fields if name not in left_out]


def _listed() -> dict[str, type[Table]]:
    return stored_tables() | {sql_table(model).name: model for model in (TurnRow, SourceToolRow)}


def _as_json(row: Table) -> Row:
    table = sql_table(type(row))
    values = ((name, getattr(row, name)) for name in _columns(type(row)))
    return {name: _value(table.c[name].type, value) for name, value in values if value is not None}


def _value(stored_as: object, value: Any) -> Any:
    if isinstance(value, str | int | bytes):
        return value
    if not isinstance(stored_as, Parts):
        return to_jsonable_python(value)
    return [
        to_jsonable_python(part, exclude={"data"} if isinstance(part, Image) else None)
        for part in value
        if not isinstance(part, Reasoning)  # It is signed for one prompt of one account.
    ]


@cache
def _schema() -> type[BaseModel]:
    tables: dict[str, Any] = {name: (_rows_of(model), []) for name, model in _listed().items()}
    fields: dict[str, Any] = {
        "version": (Literal[1], ...),
        "tables": (create_model("Tables", __config__=_CONFIG, **tables), ...),
        "windows": (dict.__class_getitem__((int, _rows_of(WindowEntryRow))), {}),
    }
    return create_model("Part", __config__=_CONFIG, **fields)


def _rows_of(model: type[Table]) -> Any:
    table = sql_table(model).name
    fields: dict[str, Any] = {}
    for name in _columns(model):
        field = model.model_fields[name]
        kind = field.annotation
        if name not in id_columns(model):
            kind = _BY_COLUMN.get((table, name)) or _BY_NAME.get(name) or _STRICTER.get(kind, kind)
        made = field.default_factory
        fields[name] = kind, Field(default_factory=made) if made else field.default
    return list.__class_getitem__(create_model(table, __config__=_CONFIG, **fields))

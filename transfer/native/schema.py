"""Checks the types of the rows in our own exports, since anyone may have edited the file."""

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

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.transfer.native import carried
from pagefault.transfer.native.carried import Carried

Row = dict[str, Any]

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


def read(part: Any) -> tuple[dict[str, list[Row]], dict[int, list[Row]]]:
    """The rows by table, and the window of each conversation."""
    if (version := _Header.model_validate(part).version) > carried.VERSION:
        raise PagefaultError(f"A newer Pagefault wrote it (format {version}). Upgrade Pagefault.")
    checked: Any = _model().model_validate(part)
    windows = {id: list(map(dict, entries)) for id, entries in checked.windows.items()}
    return {name: list(map(dict, rows)) for name, rows in checked.tables}, windows


@cache
def _model() -> type[BaseModel]:
    listed = (*carried.STORED, carried.UNANSWERED, carried.TOOL_SOURCES)
    tables: dict[str, Any] = {each.table.name: (_rows_of(each), []) for each in listed}
    fields: dict[str, Any] = {
        "version": (Literal[1], ...),
        "tables": (create_model("Tables", __config__=_CONFIG, **tables), ...),
        "windows": (dict.__class_getitem__((int, _rows_of(carried.IN_VIEW))), {}),
    }
    return create_model("Part", __config__=_CONFIG, **fields)


def _rows_of(each: Carried) -> Any:
    fields: dict[str, Any] = {}
    for name in each.columns:
        field = each.row.model_fields[name]
        kind = field.annotation
        if name not in each.links:
            particular = _BY_COLUMN.get((each.table.name, name)) or _BY_NAME.get(name)
            kind = particular or _STRICTER.get(kind, kind)
        made = field.default_factory
        fields[name] = kind, Field(default_factory=made) if made else field.default
    return list.__class_getitem__(create_model(each.table.name, __config__=_CONFIG, **fields))

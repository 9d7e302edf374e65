"""The part of an Agent File that only Pagefault reads: the store's own rows."""

from typing import Any

from pydantic_core import to_jsonable_python

from pagefault.foundation.messages import Image, Reasoning
from pagefault.transfer.native.carried import (
    IN_VIEW,
    STORED,
    TOOL_SOURCES,
    UNANSWERED,
    VERSION,
    Carried,
)
from pagefault.transfer.snapshot import Snapshot


def own_part(snapshot: Snapshot) -> dict[str, Any]:
    tables = {
        carried.table.name: [_plain(carried, row) for row in snapshot.all(carried.row)]
        for carried in (*STORED, UNANSWERED, TOOL_SOURCES)
    }
    windows = {
        str(conversation): [_plain(IN_VIEW, entry) for entry in entries]
        for conversation, entries in snapshot.windows.items()
    }
    return {"version": VERSION, "tables": tables, "windows": windows}


def _plain(carried: Carried, row: Any) -> dict[str, Any]:
    values = ((name, getattr(row, name)) for name in carried.columns)
    return {name: _value(name, value) for name, value in values if value is not None}


def _value(column: str, value: Any) -> Any:
    if isinstance(value, str | int | bytes):
        return value
    if column not in ("parts", "input"):
        return to_jsonable_python(value)
    return [
        to_jsonable_python(part, exclude={"data"} if isinstance(part, Image) else None)
        for part in value
        if not isinstance(part, Reasoning)  # It is signed for one prompt of one account.
    ]

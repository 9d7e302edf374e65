"""Turns the ids in an export into ids of this store, in a way that keeps every ref."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import Any

from sqlalchemy import delete
from sqlmodel import Session

from pagefault.foundation.declarations import Holds, holding
from pagefault.foundation.messages import Part, Text, ToolCall, ToolResult
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.memory import ScopeRow
from pagefault.memory_tiers.items.item import item_id, scope_of, sequence_of
from pagefault.transfer.native.format import Row, id_columns
from pagefault.transfer.reports import damaged

_SHARED_REF = re.compile(r"\b([ad]\d{1,9})\.(\d{1,9})\b")
_MOST_SKIPPED = 200
_NO_SCOPE = 0


@cache
def _ref_columns(model: type[Table]) -> list[str]:
    return holding(model, Holds.REFS)


class Renumbering:
    def __init__(self) -> None:
        self._new: dict[str, dict[int, int]] = defaultdict(dict)
        self._lengths: dict[int, int] = {}
        self._shared: dict[int, int] = {}

    def add(self, table: str, old: int, new: int) -> None:
        if self._new[table].setdefault(old, new) != new:
            raise damaged(f"two rows of {table} have the id {old}")

    def add_scope(self, session: Session, row: Row, shared: bool) -> None:
        """A shared archive's number is part of its refs, so it is kept if it is just ahead."""
        old = row.pop("id")
        while True:
            session.add(scope := ScopeRow(**row))
            session.flush()
            if not (shared and scope.id < old <= scope.id + _MOST_SKIPPED):
                break
            session.exec(delete(ScopeRow).filter_by(id=scope.id))
        self.add("scope", old, scope.id)
        self._lengths[old] = scope.last_sequence
        if shared:
            self._shared[old] = scope.id

    def apply(self, model: type[Table], row: Row) -> None:
        """Renumber every column that is declared to hold ids or refs."""
        for column, table in id_columns(model).items():
            if column in row:
                row[column] = self.id(table, row[column])
        for column in _ref_columns(model):
            if column in row:
                row[column] = self._refs(row[column])

    def id(self, table: str, old: Any) -> Any:
        """Also takes lists of ids, and objects that have ids as keys. An id can only ever lead to
        a row from the same file."""
        if isinstance(old, dict):
            keys = {str(was): str(new) for was, new in self._new[table].items()}
            return {keys[key]: value for key, value in old.items() if key in keys}
        if isinstance(old, list):
            return [self.id(table, each) for each in old]
        if table == "item" and old:
            scope = self.id("scope", scope_of(old))
            if sequence_of(old) > self._lengths[scope_of(old)]:
                raise damaged(f"the item {old} lies past the end of its scope")
            return item_id(scope, sequence_of(old))
        if table == "item" or old is None:
            return old
        if old not in self._new[table]:
            raise damaged(f"it names the {table} {old}, but does not hold it")
        return self._new[table][old]

    def knows(self, table: str, old: int | None) -> bool:
        return old in self._new[table]

    def text(self, text: str) -> str:
        return self._renumbered(text, None)

    def parts(self, parts: tuple[Part, ...] | None) -> Any:
        return parts and tuple(map(self._part, parts))

    def _refs(self, held: Any) -> Any:
        """One into an archive that the file lacks must not open whichever has that number here."""
        if isinstance(held, list | tuple):
            return type(held)(map(self._refs, held))
        return self._renumbered(held, _NO_SCOPE) if isinstance(held, str) else held

    def _part(self, part: Part) -> Part:
        if isinstance(part, Text | ToolResult):
            return replace(part, text=self.text(part.text))
        if isinstance(part, ToolCall):
            return replace(part, arguments=self.text(part.arguments))
        return part

    def _renumbered(self, text: str, unknown: int | None) -> str:
        def ref(found: re.Match[str]) -> str:
            scope = self._shared.get(int(found[2]), unknown)
            return found[0] if scope is None else f"{found[1]}.{scope}"

        return _SHARED_REF.sub(ref, text)

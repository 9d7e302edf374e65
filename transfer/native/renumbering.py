"""Turns the ids in an export into ids of this store, in a way that keeps every ref."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from sqlalchemy import delete
from sqlmodel import Session

from pagefault.foundation.messages import Part, Text, ToolCall, ToolResult
from pagefault.foundation.tables.memory import ScopeRow
from pagefault.memory_tiers.items.item import item_id, scope_of, sequence_of
from pagefault.transfer.wording import damaged

_SHARED_REF = re.compile(r"\b([ad]\d{1,9})\.(\d{1,9})\b")
_MOST_SKIPPED = 200
_NO_SCOPE = 0


class Renumbering:
    def __init__(self) -> None:
        self._new: dict[str, dict[int, int]] = defaultdict(dict)
        self._lengths: dict[int, int] = {}
        self._shared: dict[int, int] = {}

    def add(self, table: str, old: int, new: int) -> None:
        if self._new[table].setdefault(old, new) != new:
            raise damaged(f"two rows of {table} have the id {old}")

    def add_scope(self, session: Session, row: dict[str, Any], shared: bool) -> None:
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

    def id(self, table: str, old: Any) -> Any:
        """Takes lists of ids too. An id can only ever lead to a row from the same file."""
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

    def refs(self, refs: list[str] | None) -> Any:
        """One into an archive that the file lacks must not open whichever has that number here."""
        return refs and [self._renumbered(ref, _NO_SCOPE) for ref in refs]

    def text(self, text: str) -> str:
        return self._renumbered(text, None)

    def parts(self, parts: tuple[Part, ...] | None) -> Any:
        return parts and tuple(map(self._part, parts))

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

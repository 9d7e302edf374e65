"""All that some agents held at one moment, with ways to look things up in it."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from pagefault.foundation.messages import Image
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.agents import AgentRow, BlobRow
from pagefault.foundation.tables.documents import DocumentRow
from pagefault.foundation.tables.memory import (
    AgentArchiveRow,
    AgentBlockRow,
    BlockRow,
    ItemRow,
)
from pagefault.foundation.tables.working import WindowEntryRow
from pagefault.memory_tiers.items.item import scope_of

Row = TypeVar("Row", bound=Table)


@dataclass
class Snapshot:
    rows: dict[type[Table], list[Any]] = field(default_factory=dict)
    windows: dict[int, list[WindowEntryRow]] = field(default_factory=dict)
    """By conversation."""
    _groups: dict[tuple[type[Table], str], dict[Any, list[Any]]] = field(default_factory=dict)

    def all(self, table: type[Row]) -> list[Row]:
        return self.rows[table]

    def where(self, table: type[Row], **one: object) -> list[Row]:
        [(column, value)] = one.items()
        if (table, column) not in self._groups:
            self._groups[table, column] = groups = defaultdict(list)
            for row in self.rows[table]:
                groups[getattr(row, column)].append(row)
        return self._groups[table, column].get(value, [])

    def items(self, scope: int) -> list[ItemRow]:
        return self._items.get(scope, [])

    def blocks(self, agent: AgentRow) -> list[BlockRow]:
        links = self.where(AgentBlockRow, agent_id=agent.id)
        return [block for link in links for block in self.where(BlockRow, id=link.block_id)]

    def archives(self, agent: AgentRow) -> list[int]:
        shared = self.where(AgentArchiveRow, agent_id=agent.id)
        return [agent.archive_id, *(link.scope_id for link in shared)]

    def documents(self, scope: int) -> list[tuple[str, str]]:
        """The name and the text of each."""
        texts = {item.id: item.text for item in self.items(scope) if item.kind == "chunk"}

        def text_of(document: DocumentRow) -> str:
            ids = (id for first, last in document.runs for id in range(first, last + 1))
            return "\n\n".join(texts[id] for id in ids if id in texts)

        return [(d.name, text_of(d)) for d in self.where(DocumentRow, scope_id=scope) if d.digest]

    def image(self, agent: AgentRow, image: Image) -> bytes:
        blobs = self.where(BlobRow, digest=image.digest)
        return next(blob.data for blob in blobs if blob.agent_id == agent.id)

    @cached_property
    def _items(self) -> dict[int, list[ItemRow]]:
        by_scope = defaultdict(list)
        for item in self.all(ItemRow):
            by_scope[scope_of(item.id)].append(item)
        return by_scope

"""Reads all that some agents hold, as it stood at one moment."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from sqlmodel import Session, col, or_, select

from pagefault.agents.exporting.carried import STORED, Carried
from pagefault.foundation.credentials import MASK
from pagefault.foundation.messages import Image, Text, ToolCall, ToolResult
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.agents import AgentRow, BlobRow
from pagefault.foundation.tables.documents import DocumentRow
from pagefault.foundation.tables.hosting import SourceToolRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.knowledge import NameRow
from pagefault.foundation.tables.memory import (
    AgentArchiveRow,
    AgentBlockRow,
    ArchiveRow,
    BlockRow,
    ItemRow,
)
from pagefault.foundation.tables.memos import MemoRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import ConversationRow, EntryRow, RebuildRow
from pagefault.memory_tiers.items import id_range, scope_of

Row = TypeVar("Row", bound=Table)


@dataclass
class Snapshot:
    rows: dict[type[Table], list[Any]] = field(default_factory=dict)
    windows: dict[int, list[EntryRow]] = field(default_factory=dict)
    """By conversation."""
    _groups: dict[tuple[type[Table], str], dict[Any, list[Any]]] = field(default_factory=dict)

    def mask(self, masker: Callable[[str], str]) -> None:
        """Change every text. The rows have left their session, so the store keeps its own."""
        for row in chain(*self.rows.values(), *self.windows.values()):
            fields = vars(row)
            fields.update({name: _masked(fields[name], masker) for name in type(row).model_fields})
        for name in self.all(NameRow):
            if MASK in name.name:  # Its key holds the secret in lower case, and must stay unique.
                name.key = f"{MASK} {name.id}"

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


def _masked(value: Any, masker: Callable[[str], str]) -> Any:
    match value:
        case str():
            return masker(value)
        case dict():
            return {masker(key): _masked(each, masker) for key, each in value.items()}
        case list() | tuple():
            return type(value)(_masked(each, masker) for each in value)
        case Text() | ToolResult():
            return replace(value, text=masker(value.text))
        case ToolCall():
            return replace(value, arguments=masker(value.arguments))
    return value


def take(session: Session, agent_ids: Sequence[int], whole_store: bool) -> Snapshot:
    """The `whole_store` includes the blocks, archives and tools that no agent has."""
    snapshot, owners = Snapshot(), _owners(session, agent_ids, whole_store)
    for carried in STORED:
        if carried.row is not BlobRow:
            snapshot.rows[carried.row] = _owned(session, carried, owners)
    waiting = select(TurnRow).where(col(TurnRow.input).is_not(None), col(TurnRow.job).is_(None))
    snapshot.rows[TurnRow] = []
    for conversation in snapshot.all(ConversationRow):
        snapshot.windows[conversation.id] = _window(session, conversation)
        in_it = waiting.filter_by(conversation_id=conversation.id, input_ref=None)
        snapshot.rows[TurnRow] += session.exec(in_it.order_by(col(TurnRow.id)))
    snapshot.rows[BlobRow] = [
        session.get_one(BlobRow, (agent.id, digest))
        for agent in snapshot.all(AgentRow)
        for digest in _images(snapshot, agent)
    ]
    tools = session.exec(select(SourceToolRow).order_by(col(SourceToolRow.id)))
    given = {name for agent in snapshot.all(AgentRow) for name in agent.tools}
    snapshot.rows[SourceToolRow] = [tool for tool in tools if whole_store or tool.name in given]
    return snapshot


def _owners(session: Session, agent_ids: Sequence[int], whole_store: bool) -> dict[str, list[int]]:
    def theirs(column: Any, owner: Any) -> set[int]:
        return {
            id for agent in agent_ids for id in session.exec(select(column).where(owner == agent))
        }

    scopes = theirs(AgentRow.recall_id, AgentRow.id) | theirs(AgentRow.archive_id, AgentRow.id)
    if whole_store:
        scopes |= set(session.exec(select(ArchiveRow.scope_id)))
        blocks = set(session.exec(select(BlockRow.id)))
    else:
        scopes |= theirs(AgentArchiveRow.scope_id, AgentArchiveRow.agent_id)
        blocks = theirs(AgentBlockRow.block_id, AgentBlockRow.agent_id)
    return {
        "agent": list(agent_ids),
        "scope": sorted(scopes),
        "item": sorted(scopes),
        "block": sorted(blocks),
        "memo": sorted(theirs(MemoRow.id, MemoRow.agent_id)),
        "job": sorted(theirs(JobRow.id, JobRow.agent_id)),
    }


def _owned(session: Session, carried: Carried, owners: dict[str, list[int]]) -> list[Any]:
    name, kind = next(iter(carried.links.items()))
    column, rows = carried.table.c[name], list[Any]()
    in_order = select(carried.row).order_by(*carried.table.primary_key)
    for id in owners[kind]:
        owned = column.between(*id_range(id)) if kind == "item" else column == id
        rows += session.exec(in_order.where(owned))
    return rows


def _window(session: Session, conversation: ConversationRow) -> list[EntryRow]:
    if conversation.rebuild_id is None:
        return []
    rebuild = session.get_one(RebuildRow, conversation.rebuild_id)
    in_view = or_(col(EntryRow.id).in_(rebuild.entry_ids), col(EntryRow.rebuild_id) == rebuild.id)
    rows = {
        r.id: r for r in session.exec(select(EntryRow).where(in_view).order_by(col(EntryRow.id)))
    }
    return [*(rows.pop(id) for id in rebuild.entry_ids), *rows.values()]


def _images(snapshot: Snapshot, agent: AgentRow) -> Iterable[str]:
    """The other blobs are the texts of past prompts."""
    held = [item.parts for item in snapshot.items(agent.recall_id)]
    for conversation in snapshot.where(ConversationRow, agent_id=agent.id):
        held += [entry.parts for entry in snapshot.windows[conversation.id]]
        held += [turn.input for turn in snapshot.where(TurnRow, conversation_id=conversation.id)]
    return sorted({p.digest for parts in held for p in parts or () if isinstance(p, Image)})

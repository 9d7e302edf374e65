"""Reads all that some agents hold at one moment. Every writer of an export works from this."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from sqlmodel import Session, col, or_, select

from pagefault.foundation.messages import Image
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.agents import AgentRow, BlobRow
from pagefault.foundation.tables.catalog import all_tables, root_of, sql_table, under
from pagefault.foundation.tables.memory import (
    AgentArchiveRow,
    AgentBlockRow,
    ArchiveRow,
    BlockRow,
    DocumentRow,
    ItemRow,
)
from pagefault.foundation.tables.server import SourceToolRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import ConversationRow, RebuildRow, WindowEntryRow
from pagefault.memory_tiers.items.item import scope_of

Row = TypeVar("Row", bound=Table)


@dataclass
class Snapshot:
    """Rows by table, with ways to look them up."""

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


def read_snapshot(session: Session, agent_ids: Sequence[int], whole_store: bool) -> Snapshot:
    """The `whole_store` includes the blocks, archives and tools that no agent has."""
    snapshot = Snapshot()

    def read(root: str, ids: Sequence[int]) -> None:
        for model in all_tables().values():
            if model.__exported__ is True and model is not BlobRow and root_of(model) == root:
                rows = select(model).order_by(*sql_table(model).primary_key)
                found = (session.exec(rows.where(under(model, [id]))) for id in ids)
                snapshot.rows[model] = list(chain.from_iterable(found))

    read("agent", agent_ids)
    agents = snapshot.all(AgentRow)
    scopes = {scope for agent in agents for scope in (agent.recall_id, *snapshot.archives(agent))}
    blocks = {link.block_id for link in snapshot.all(AgentBlockRow)}
    if whole_store:
        scopes.update(session.exec(select(ArchiveRow.scope_id)))
        blocks.update(session.exec(select(BlockRow.id)))
    read("scope", sorted(scopes))
    read("block", sorted(blocks))

    snapshot.rows[TurnRow] = []
    for conversation in snapshot.all(ConversationRow):
        snapshot.windows[conversation.id] = _window(session, conversation)
        snapshot.rows[TurnRow] += _unanswered(session, conversation)
    snapshot.rows[BlobRow] = [
        session.get_one(BlobRow, (agent.id, digest))
        for agent in agents
        for digest in _images(snapshot, agent)
    ]
    tools = session.exec(select(SourceToolRow).order_by(col(SourceToolRow.id)))
    given = {name for agent in agents for name in agent.tools}
    snapshot.rows[SourceToolRow] = [tool for tool in tools if whole_store or tool.name in given]
    return snapshot


def _unanswered(session: Session, conversation: ConversationRow) -> Iterable[TurnRow]:
    """The messages that were accepted, and whose turns have not begun."""
    turns = select(TurnRow).filter_by(conversation_id=conversation.id, input_ref=None, job=None)
    return session.exec(turns.where(col(TurnRow.input).is_not(None)).order_by(col(TurnRow.id)))


def _window(session: Session, conversation: ConversationRow) -> list[WindowEntryRow]:
    if conversation.rebuild_id is None:
        return []
    rebuild, id = session.get_one(RebuildRow, conversation.rebuild_id), col(WindowEntryRow.id)
    in_view = or_(id.in_(rebuild.entry_ids), col(WindowEntryRow.rebuild_id) == rebuild.id)
    rows = {row.id: row for row in session.exec(select(WindowEntryRow).where(in_view).order_by(id))}
    return [*(rows.pop(kept) for kept in rebuild.entry_ids), *rows.values()]


def _images(snapshot: Snapshot, agent: AgentRow) -> Iterable[str]:
    """The other blobs are the texts of past prompts."""
    held = [item.parts for item in snapshot.items(agent.recall_id)]
    for conversation in snapshot.where(ConversationRow, agent_id=agent.id):
        held += [entry.parts for entry in snapshot.windows[conversation.id]]
        held += [turn.input for turn in snapshot.where(TurnRow, conversation_id=conversation.id)]
    return sorted({p.digest for parts in held for p in parts or () if isinstance(p, Image)})

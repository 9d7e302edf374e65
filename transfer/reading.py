"""Reads a snapshot from the store."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlmodel import Session, col, or_, select

from pagefault.foundation.messages import Image
from pagefault.foundation.tables.agents import AgentRow, BlobRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.memory import (
    AgentArchiveRow,
    AgentBlockRow,
    ArchiveRow,
    BlockRow,
)
from pagefault.foundation.tables.memos import MemoRow
from pagefault.foundation.tables.server import SourceToolRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import ConversationRow, RebuildRow, WindowEntryRow
from pagefault.memory_tiers.items.item import id_range
from pagefault.transfer.native.carried import STORED, Carried
from pagefault.transfer.snapshot import Snapshot


def read_snapshot(session: Session, agent_ids: Sequence[int], whole_store: bool) -> Snapshot:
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


def _window(session: Session, conversation: ConversationRow) -> list[WindowEntryRow]:
    if conversation.rebuild_id is None:
        return []
    rebuild = session.get_one(RebuildRow, conversation.rebuild_id)
    in_view = or_(
        col(WindowEntryRow.id).in_(rebuild.entry_ids), col(WindowEntryRow.rebuild_id) == rebuild.id
    )
    rows = {
        r.id: r
        for r in session.exec(
            select(WindowEntryRow).where(in_view).order_by(col(WindowEntryRow.id))
        )
    }
    return [*(rows.pop(id) for id in rebuild.entry_ids), *rows.values()]


def _images(snapshot: Snapshot, agent: AgentRow) -> Iterable[str]:
    """The other blobs are the texts of past prompts."""
    held = [item.parts for item in snapshot.items(agent.recall_id)]
    for conversation in snapshot.where(ConversationRow, agent_id=agent.id):
        held += [entry.parts for entry in snapshot.windows[conversation.id]]
        held += [turn.input for turn in snapshot.where(TurnRow, conversation_id=conversation.id)]
    return sorted({p.digest for parts in held for p in parts or () if isinstance(p, Image)})

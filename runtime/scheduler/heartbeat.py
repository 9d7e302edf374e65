"""Tells a heartbeat what has happened that it has not looked at."""

import zlib

from sqlmodel import col, select

from pagefault.foundation.tables.memory import ItemRow, ScopeRow
from pagefault.memory_tiers.items.item import id_range, item_id
from pagefault.memory_tiers.memory import AgentMemory

_NEWEST = 8
_LOOKED_AT = 200


def marks(memory: AgentMemory) -> dict[str, int]:
    """How far the recall log and each archive have come, and the state of core memory."""
    ends = select(ScopeRow.id, ScopeRow.last_sequence).where(col(ScopeRow.id).in_(memory.scopes()))
    with memory.db.read() as session:
        return {str(scope): end for scope, end in session.exec(ends)} | core_mark(memory)


def core_mark(memory: AgentMemory) -> dict[str, int]:
    # Not their text, or the mark would let a guess at what was erased be tested.
    blocks = [(block.id, block.version) for block in memory.core.blocks()]
    return {"core": zlib.crc32(repr(blocks).encode())}


def news(memory: AgentMemory, seen: dict[str, int]) -> list[str]:
    """Refs of the newest items, and core memory if it differs. What the agent wrote for itself is
    no news, or every run would call for another."""
    changed = []
    with memory.db.read() as session:
        for scope in memory.scopes():
            first = item_id(scope, seen.get(str(scope), 0) + 1)
            new = select(ItemRow).where(col(ItemRow.id).between(first, id_range(scope)[1]))
            if scope == memory.refs.recall:
                new = new.where(ItemRow.role == "user", ItemRow.origin != "runtime")
            elif scope == memory.refs.archive:
                new = new.where(col(ItemRow.origin).in_(("user", "import")))
                new = new.where(col(ItemRow.derived_from).is_(None))
            else:
                new = new.where(col(ItemRow.kind).not_in(("outcome", "lesson")))
            rows = session.exec(new.order_by(col(ItemRow.id).desc()).limit(_LOOKED_AT))
            newest = [row for row in rows if memory.agent_name not in (row.outside_sources or ())]
            changed += [memory.refs.of(row) for row in reversed(newest[:_NEWEST])]
    return changed + ["core memory"] * (seen.get("core") != core_mark(memory)["core"])

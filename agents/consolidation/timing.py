"""When consolidation is due: after a pause in the conversation, or after a compaction."""

from datetime import datetime, timedelta

from sqlmodel import col, select

from pagefault.foundation.tables.knowledge import ConsolidationRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.work.queue import WorkQueue

CONSOLIDATION = "consolidation"
"""The kind of work whose target is a recall log with messages that are not consolidated."""
PAUSE = timedelta(minutes=30)
"""A silence this long ends a sitting."""

_NOT_LIVE = ("import", "runtime")
"""The origins of old history and of a job's prompt, neither of which breaks a pause."""


def schedule_consolidation(queue: WorkQueue, scope: int, row: ItemRow) -> None:
    """Called in the transaction that stores the row."""
    if row.kind == "summary":
        queue.schedule(CONSOLIDATION, scope)
    elif row.role == "user" and row.origin not in _NOT_LIVE:
        queue.schedule(CONSOLIDATION, scope, row.stored_at + PAUSE)


def ready_at(memory: AgentMemory, state: ConsolidationRow) -> datetime:
    """Later than it was scheduled for, if the user has spoken again or the model has failed."""
    id, (low, high) = col(ItemRow.id), id_range(memory.refs.recall)
    new = select(ItemRow.stored_at).where(id.between(max(low, state.live + 1), high))
    spoken = new.where(ItemRow.role == "user", col(ItemRow.origin).not_in(_NOT_LIVE))
    with memory.db.read() as session:
        compacted = session.exec(new.where(ItemRow.kind == "summary").limit(1)).first()
        latest = session.exec(spoken.order_by(id.desc()).limit(1)).first()
    quiet_at = compacted or (latest + PAUSE if latest else memory.clock.now())
    return max(quiet_at, state.retry_at or quiet_at)

"""Consolidation draws facts, episodes and reflections from new messages, and tidies core memory.

It is due after a pause in the conversation, or after a compaction. A plain turn needs only this
file. `consolidator` does the work, and is imported at first use.
"""

from dataclasses import dataclass, field
from datetime import timedelta

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge.fact_store import Fact
from pagefault.memory_tiers.items.item import Item
from pagefault.memory_tiers.recall.unread import NOT_LIVE
from pagefault.runtime.model import Usage
from pagefault.runtime.work.queue import WorkQueue

CONSOLIDATION = "consolidation"
"""The kind of work whose target is a recall log with messages that are not consolidated."""
PAUSE = timedelta(minutes=30)
"""A silence this long ends a sitting."""


def schedule_consolidation(queue: WorkQueue, scope: int, row: ItemRow) -> None:
    """Called in the transaction that stores the row."""
    if row.kind == "summary":
        queue.schedule(CONSOLIDATION, scope)
    elif row.role == "user" and row.origin not in NOT_LIVE:
        queue.schedule(CONSOLIDATION, scope, row.stored_at + PAUSE)


@dataclass(frozen=True)
class ConsolidationEstimate:
    """For reading the unread messages. Reflecting and tidying may add a few calls."""

    messages: int
    calls: int
    usage: Usage
    cost: float | None
    """In dollars, if the model has a known price."""
    passages: int = 0


@dataclass
class Consolidated:
    messages: int = 0
    added: list[Fact] = field(default_factory=list)
    """Facts, plans and events."""
    confirmed: list[Fact] = field(default_factory=list)
    superseded: list[Fact] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    """What the model proposed, and no message or passage supports."""
    episodes: list[Item] = field(default_factory=list)
    reflections: list[Item] = field(default_factory=list)
    tidied: list[str] = field(default_factory=list)
    """The labels of the core blocks that were edited."""
    waiting: int = 0
    """Messages that are still unread, and passages if documents were asked for."""
    usage: Usage = field(default_factory=Usage)
    passages: int = 0
    """Of documents, if they were asked for."""
    declined: list[str] = field(default_factory=list)
    """The refs of the passages that the model refused to read."""

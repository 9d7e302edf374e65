"""The messages that consolidation has not read: live ones, imported ones, and those set aside.

The first two each end at a watermark, and the third is a list of ids. Each is the column of its
name in `ConsolidationRow`.
"""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import func
from sqlmodel import col, select

from pagefault.agents.consolidation.batches import MOST_MESSAGES
from pagefault.agents.consolidation.run import ConsolidationRun
from pagefault.foundation.tables.knowledge import ConsolidationRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import id_range

Backlog = Literal["live", "imported", "set_aside"]

_ID = col(ItemRow.id)
_FAILURES_BEFORE_SETTING_ASIDE = 3


def size(run: ConsolidationRun, backlog: Backlog) -> int:
    with run.memory.db.read() as session:
        return session.exec(select(func.count(_ID)).where(*_unread(run, backlog))).one()


def peek(run: ConsolidationRun, backlog: Backlog, after: int = 0) -> Sequence[ItemRow]:
    """Enough messages for a batch."""
    unread = select(ItemRow).where(*_unread(run, backlog), after < _ID).order_by(_ID)
    with run.memory.db.read() as session:
        return session.exec(unread.limit(MOST_MESSAGES)).all()


def next_messages(run: ConsolidationRun, backlog: Backlog) -> Sequence[ItemRow]:
    """If there are none, the watermark moves to the log's end, so nothing is searched twice."""
    with run.memory.db.read() as session:
        in_log = _ID.between(*id_range(run.memory.refs.recall))
        newest = session.scalar(select(func.max(_ID)).where(in_log))
        rows = peek(run, backlog)
    if not rows:
        with run.commit() as state:
            move_past(state, backlog, newest or 0)
    return rows


def move_past(state: ConsolidationRow, backlog: Backlog, id: int) -> None:
    if backlog == "set_aside":
        state.set_aside = [other for other in state.set_aside if other > id]
    else:
        setattr(state, backlog, id)


def set_aside_if_hopeless(run: ConsolidationRun, backlog: Backlog, ids: Sequence[int]) -> None:
    """One batch that the model keeps failing on must not hold up all that comes after it."""
    with run.commit() as state:
        if state.failures >= _FAILURES_BEFORE_SETTING_ASIDE and backlog != "set_aside":
            state.set_aside = [*state.set_aside, *ids]
            move_past(state, backlog, ids[-1])


def _unread(run: ConsolidationRun, backlog: Backlog) -> list[Any]:
    """Summaries, notices and recalled text have the runtime as their origin, and are never read."""
    state, (low, high) = run.state(), id_range(run.memory.refs.recall)
    if backlog == "set_aside":
        return [_ID.in_(state.set_aside)]
    origins = ["import"] if backlog == "imported" else ["user", "assistant", "tool"]
    return [
        _ID.between(max(low, getattr(state, backlog) + 1), high),
        col(ItemRow.origin).in_(origins),
        ItemRow.kind == "message",
        ItemRow.role != "system",
        ItemRow.text != "",
    ]

"""Withdraws the calls and held writes that an erasure has changed, so that none runs with a hole
in its arguments."""

from sqlmodel import Session, col, select

from pagefault.agents.erasure.needle import scrubbed
from pagefault.agents.erasure.ownership import owned
from pagefault.agents.erasure.sweep import Sweep
from pagefault.foundation.messages import Message, ToolCall, ToolResult
from pagefault.foundation.tables.approvals import ApprovalRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.runtime.turns.approvals import ApprovalStore

_WITHDRAWN = "Some of its arguments were erased, so it is withdrawn. Do not make it again."


def withdraw(sweep: Sweep, desk: ApprovalStore) -> None:
    session, agent_id = sweep.session, sweep.memory.agent_id
    for held in session.exec(select(ApprovalRow).filter_by(agent_id=agent_id, turn_id=None)).all():
        if sweep.stood(held.uuid) and _is_affected(sweep, held):
            desk.close(held)
            sweep.counts["approval"] += 1
    begun = (owned(TurnRow, agent_id), col(TurnRow.status).in_(("running", "waiting")))
    for turn in session.exec(select(TurnRow).where(*begun, ~col(TurnRow.cancelled))).all():
        for call in _changed_calls(sweep, turn):
            desk.withdraw(agent_id, turn, call.id, call.name, _WITHDRAWN)
            sweep.counts["approval"] += 1


def withdraw_edited(session: Session, agent_id: int, desk: ApprovalStore) -> None:
    """An older release left them open, with a hole in their arguments."""
    for held in session.exec(select(ApprovalRow).filter_by(agent_id=agent_id)).all():
        if ERASED not in str(held.arguments):
            continue
        if held.turn_id and held.call_id:
            turn = session.get_one(TurnRow, held.turn_id)
            desk.withdraw(agent_id, turn, held.call_id, held.tool, _WITHDRAWN)
        else:
            desk.close(held)


def _is_affected(sweep: Sweep, held: ApprovalRow) -> bool:
    if sweep.is_source(held.outside_sources or ()) and sweep.target.covers(held.created_at):
        return True
    if sweep.needle and scrubbed(held.arguments, sweep.needle.erase) != held.arguments:
        return True
    # Any other call has the same label.
    written = {str(value) for name, value in held.arguments.items() if name != "label"}
    emptied = {step.turn_id for step in sweep.steps if step.item in sweep.emptied_calls}
    return held.written_in in emptied and not written.isdisjoint(sweep.lost_arguments)


def _changed_calls(sweep: Sweep, turn: TurnRow) -> list[ToolCall]:
    """Those of the turn's latest step that have not been started."""
    steps = sorted((s.item, s.role) for s in sweep.steps if s.turn_id == turn.id)
    latest = max((id for id, role in steps if role == "assistant"), default=None)
    if latest not in sweep.edited:
        return []
    results = (sweep.session.get(ItemRow, id) for id, _ in steps if id > latest)
    parts = [part for row in results if row for part in row.parts or ()]
    started = {*turn.in_flight, *(part.call_id for part in parts if isinstance(part, ToolResult))}
    calls = Message("assistant", sweep.edited[latest].parts or ()).calls
    return [c for c in calls if c.id not in started and c not in sweep.parts_before[latest]]

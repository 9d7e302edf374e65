"""Erases from the rest of an agent's rows: its settings, its inbox, its task notes and so on."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from uuid import uuid4

import sqlalchemy as sa
from sqlmodel import col, delete, select

from pagefault.agents.directory import Directory
from pagefault.agents.erasure import calls
from pagefault.agents.erasure.blocks import about
from pagefault.agents.erasure.items import scan
from pagefault.agents.erasure.needle import Needle, scrubbed
from pagefault.agents.erasure.ownership import owned, table_named
from pagefault.agents.erasure.sweep import Sweep
from pagefault.foundation.messages import Message
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.approvals import ApprovalRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.memos import MemoVersionRow
from pagefault.foundation.tables.server import BlockLabelsRow
from pagefault.foundation.tables.work import UNFINISHED, TurnRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.scheduler.store import conversation_of
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.inbox import TURNS
from pagefault.runtime.work.queue import WorkQueue

FREE_TEXT = {
    "conversation": ("name", "task_note", "outside_sources"),
    "turn": ("key", "input", "speaker", "job", "error"),
    "approval": ("arguments", "reason", "note", "outside_sources"),
    "job": ("name", "prompt", "at_text", "reason", "webhook", "outside_sources"),
    "exchange": ("key",),
    "job_run": ("error",),
    "post": ("job", "webhook"),
    "memo": ("speaker", "details"),
    "memo_version": ("text", "source"),
    "document": ("path", "name"),
    "imported_tool": ("source", "json_schema"),
    "agent_labels": ("description", "tags", "details"),
}
"""The columns, by table, in which a user or a model writes freely. To have a new one erased, add
it here. A test fails for a column of text that nothing accounts for."""

_FREE_SETTINGS = ("instructions", "summary_keep", "trusted_sources")


class _Cell(NamedTuple):
    table: str
    key: tuple[Any, ...]
    column: str
    value: Any


def standing(sweep: Sweep) -> Iterator[object]:
    """What the erasure might take that has no counter, in the forms that `Sweep.stood` is given."""
    session, agent = sweep.session, sweep.session.get_one(AgentRow, sweep.memory.agent_id)
    for model in (ApprovalRow, JobRow, MemoVersionRow):
        yield from session.exec(select(model.uuid).where(owned(model, agent.id)))
    noted = select(ConversationRow.id, ConversationRow.task_note).filter_by(agent_id=agent.id)
    yield from map(tuple, session.exec(noted))
    yield from ((name, agent.settings.get(name)) for name in _FREE_SETTINGS)
    yield from (about(block, session.get(BlockLabelsRow, block.id)) for block in sweep.blocks)
    if needle := sweep.needle:
        for name in FREE_TEXT:
            yield from (cell for cell, _ in _cells_holding(sweep, needle, table_named(name)))


def erase(sweep: Sweep, queue: WorkQueue, desk: ApprovalStore) -> None:
    _clear_task_notes(sweep)
    _erase_memo_versions(sweep)
    _close_turns(sweep, queue)
    calls.withdraw(sweep, desk)
    if sweep.needle and sweep.target.text:
        _erase_text(sweep, sweep.needle)


def drop_reminders(sweep: Sweep) -> None:
    """A job that the agent set goes with the call that set it, and its runs go with it."""
    session, agent_id = sweep.session, sweep.memory.agent_id
    for job in session.exec(select(JobRow).filter_by(agent_id=agent_id, set_by="agent")).all():
        came_of_it = job.prompt in sweep.lost_arguments
        if sweep.target.source and job.outside_sources is not None:
            came_of_it = sweep.is_source(job.outside_sources) and sweep.target.covers(
                job.created_at
            )
        if came_of_it and sweep.stood(job.uuid):
            own = select(ConversationRow.id).filter_by(agent_id=agent_id, name=conversation_of(job))
            said = (col(ItemRow.conversation_id).in_(own), col(ItemRow.kind) == "message")
            posts = scan(sweep, sweep.memory.refs.recall, col(ItemRow.source) == f"job {job.name}")
            for row in [*scan(sweep, sweep.memory.refs.recall, *said), *posts]:
                if sweep.existed(row.id):
                    sweep.remove(row.id)
            queued = (col(TurnRow.conversation_id).in_(own), col(TurnRow.status) == "queued")
            session.exec(delete(TurnRow).where(*queued))
            session.delete(job)
            sweep.removed_lines.add(one_line(job.prompt))
            sweep.counts["job"] += 1


def _erase_text(sweep: Sweep, needle: Needle) -> None:
    agent = sweep.session.get_one(AgentRow, sweep.memory.agent_id)
    free = {name: value for name, value in agent.settings.items() if name in _FREE_SETTINGS}
    free = dict(filter(sweep.stood, free.items()))
    if (clean := {name: scrubbed(value, needle.erase) for name, value in free.items()}) != free:
        before, agent.settings = agent.settings, agent.settings | clean
        memory = sweep.memory
        Directory(memory.db, memory.clock, memory.log).pass_on_settings(agent, before)
        sweep.counts["setting"] += 1
    if agent.applied:
        agent.applied = agent.applied | {"jobs": scrubbed(agent.applied["jobs"], needle.erase)}
    sweep.session.flush()
    renamed = _jobs_named_by(sweep, needle)
    for name in FREE_TEXT:
        _erase_in_table(sweep, needle, table_named(name))
    sweep.session.expire_all()
    for job, conversation in renamed:
        conversation.name = conversation_of(job)


def _clear_task_notes(sweep: Sweep) -> None:
    """A note goes with the call that wrote it, or with a source that it drew on."""
    mine = select(ConversationRow).filter_by(agent_id=sweep.memory.agent_id)
    for state in sweep.session.exec(mine).all():
        named = sweep.is_source(state.outside_sources or ())
        if (named or state.task_note in sweep.lost_arguments) and sweep.stood(
            (state.id, state.task_note)
        ):
            sweep.lost_arguments.add(state.task_note)
            state.task_note, state.outside_sources = "", None
            sweep.counts["task note"] += 1


def _erase_memo_versions(sweep: Sweep) -> None:
    """A memory's history outlives its items, so it is erased as they would have been."""
    refs, target = sweep.memory.refs, sweep.target
    mine = select(MemoVersionRow).where(owned(MemoVersionRow, sweep.memory.agent_id))
    for version in sweep.session.exec(mine).all():
        if not (text := version.text):
            continue
        named = target.is_period or sweep.is_source([version.source])
        lost = any(sweep.has_lost(refs.id_of(ref), text) for ref in version.derived_from or ())
        quotes = target.ref and sweep.needle and sweep.needle.is_in(text)
        is_target = quotes or (named and target.covers(version.created_at))
        if lost or (is_target and sweep.stood(version.uuid)):
            version.text, version.source = ERASED, None
            sweep.counts["memo version"] += 1


def _close_turns(sweep: Sweep, queue: WorkQueue) -> None:
    """A turn forgets the messages that are removed. If it has not ended, it is cancelled."""
    refs, agent_id, target = sweep.memory.refs, sweep.memory.agent_id, sweep.target
    gone = {refs.of(row) for row in sweep.removed.values()}
    if not gone and not target.is_period:
        return
    broken = {step.turn_id for step in sweep.steps if step.item in sweep.removed}
    for turn in sweep.session.exec(select(TurnRow).where(owned(TurnRow, agent_id))).all():
        if turn.reply_ref in gone:
            turn.reply_ref = None
        # A run that has not begun holds only its job's prompt, which stays.
        in_period = target.is_period and target.covers(turn.created_at) and not turn.job
        lost_request = turn.input_ref in gone or (in_period and sweep.had_turn(turn.id))
        if lost_request:
            sweep.dropped_images |= {p.digest for p in Message("user", turn.input or ()).images}
            sweep.counts["turn"] += bool(turn.input)
            turn.input = turn.input_ref = turn.key = turn.error = None
            if turn.status in ("queued", "parked"):
                turn.status, turn.stop_reason = "done", "cancelled"
        if turn.status in UNFINISHED and (lost_request or turn.id in broken):
            turn.cancelled = True
            queue.schedule(TURNS, turn.conversation_id)  # Nothing else wakes one that waits.
        if lost_request or turn.id in broken:
            asked = (col(ApprovalRow.turn_id) == turn.id) | (col(ApprovalRow.written_in) == turn.id)
            deleted = sweep.session.exec(delete(ApprovalRow).where(asked))
            sweep.counts["approval"] += deleted.rowcount


def _jobs_named_by(sweep: Sweep, needle: Needle) -> list[tuple[JobRow, ConversationRow]]:
    """A job finds its conversation, and so its task note, by name."""
    session, agent_id = sweep.session, sweep.memory.agent_id
    mine = select(ConversationRow).filter_by(agent_id=agent_id)
    return [
        (job, conversation)
        for job in session.exec(select(JobRow).filter_by(agent_id=agent_id)).all()
        if needle.is_in(job.name)
        for conversation in session.exec(mine.filter_by(name=conversation_of(job)))
    ]


def _erase_in_table(sweep: Sweep, needle: Needle, table: sa.Table) -> None:
    unique = {c.name for u in table.constraints if isinstance(u, sa.UniqueConstraint) for c in u}
    changed = set()
    for cell, clean in _cells_holding(sweep, needle, table):
        if sweep.stood(cell):
            clean = f"{clean} {uuid4().hex[:6]}" if cell.column in unique else clean
            # What is left of an address may be someone else's.
            change = {cell.column: None if cell.column == "webhook" else clean}
            this = (key == value for key, value in zip(table.primary_key, cell.key, strict=True))
            sweep.session.connection().execute(sa.update(table).where(*this).values(change))
            changed.add(cell.key)
    sweep.counts[table.name.replace("_", " ")] += len(changed)


def _cells_holding(sweep: Sweep, needle: Needle, table: sa.Table) -> Iterator[tuple[_Cell, Any]]:
    """Each with its value once the text is erased."""
    mine = sa.select(table).where(owned(table, sweep.memory.agent_id, sweep.scopes))
    for row in sweep.session.connection().execute(mine).mappings().all():
        for name in FREE_TEXT[table.name]:
            scrub = needle.erase_from_excerpt if name == "error" else needle.erase
            if row[name] != MAIN and (clean := scrubbed(row[name], scrub)) != row[name]:
                key = tuple(row[column.name] for column in table.primary_key)
                yield _Cell(table.name, key, name, row[name]), clean

"""Erases from the rest of an agent's rows: its settings, its inbox, its task notes and so on."""

from uuid import uuid4

import sqlalchemy as sa
from sqlmodel import col, delete, select

from pagefault.agents.erasure.items import scan
from pagefault.agents.erasure.needle import ERASED, Needle, scrubbed
from pagefault.agents.erasure.ownership import owned, table_named
from pagefault.agents.erasure.sweep import Sweep
from pagefault.agents.inheritance import pass_on_settings
from pagefault.foundation.messages import Message
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.approvals import ApprovalRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.memos import MemoVersionRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import ConversationRow, EntryRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.conversations import MAIN
from pagefault.runtime.queue import WorkQueue
from pagefault.runtime.scheduler.store import conversation_of
from pagefault.runtime.turns.inbox import TURNS, UNFINISHED

FREE_TEXT = {
    "conversation": ("name", "task_note", "outside_sources"),
    "turn": ("key", "input", "speaker", "job", "error"),
    "approval": ("arguments", "reason", "note", "outside_sources"),
    "job": ("name", "prompt", "at_text", "reason", "webhook"),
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


def erase(sweep: Sweep, queue: WorkQueue) -> None:
    _clear_task_notes(sweep)
    _withdraw_held_writes(sweep)
    _erase_memo_versions(sweep)
    _close_turns(sweep, queue)
    if sweep.needle and sweep.target.text:
        _erase_text(sweep, sweep.needle)


def drop_reminders(sweep: Sweep) -> None:
    """A job that the agent set goes with the call that set it, and its runs go with it."""
    session, agent_id = sweep.session, sweep.memory.agent_id
    for job in session.exec(select(JobRow).filter_by(agent_id=agent_id, set_by="agent")).all():
        if job.prompt in sweep.lost_arguments:
            own = select(ConversationRow.id).filter_by(agent_id=agent_id, name=conversation_of(job))
            said = (col(ItemRow.conversation_id).in_(own), col(ItemRow.kind) == "message")
            posts = scan(sweep, sweep.memory.refs.recall, col(ItemRow.source) == f"job {job.name}")
            for row in [*scan(sweep, sweep.memory.refs.recall, *said), *posts]:
                sweep.remove(row.id)
            queued = (col(TurnRow.conversation_id).in_(own), col(TurnRow.status) == "queued")
            session.exec(delete(TurnRow).where(*queued))
            session.delete(job)
            sweep.removed_lines.add(one_line(job.prompt))
            sweep.counts["job"] += 1


def _erase_text(sweep: Sweep, needle: Needle) -> None:
    agent = sweep.session.get_one(AgentRow, sweep.memory.agent_id)
    free = {name: value for name, value in agent.settings.items() if name in _FREE_SETTINGS}
    if (clean := {name: scrubbed(value, needle.erase) for name, value in free.items()}) != free:
        before, agent.settings = agent.settings, agent.settings | clean
        pass_on_settings(sweep.memory.db, agent, before)
        sweep.counts["setting"] += 1
    if agent.applied:
        agent.applied = agent.applied | {"jobs": scrubbed(agent.applied["jobs"], needle.erase)}
    sweep.session.flush()
    renamed = _jobs_named_by(sweep, needle)
    for name, columns in FREE_TEXT.items():
        _erase_in_table(sweep, needle, table_named(name), columns)
    sweep.session.expire_all()
    for job, conversation in renamed:
        conversation.name = conversation_of(job)


def _clear_task_notes(sweep: Sweep) -> None:
    """A note goes with the call that wrote it, or with a source that it drew on."""
    mine = select(ConversationRow).filter_by(agent_id=sweep.memory.agent_id)
    for state in sweep.session.exec(mine).all():
        if state.task_note in sweep.lost_arguments or sweep.is_source(state.outside_sources or ()):
            sweep.lost_arguments.add(state.task_note)
            state.task_note, state.outside_sources = "", None
            sweep.counts["task note"] += 1


def _withdraw_held_writes(sweep: Sweep) -> None:
    mine = select(ApprovalRow).filter_by(agent_id=sweep.memory.agent_id)
    for held in sweep.session.exec(mine).all():
        if sweep.is_source(held.outside_sources or ()) and sweep.target.covers(held.created_at):
            sweep.session.delete(held)
            sweep.counts["approval"] += 1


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
        if lost or quotes or (named and target.covers(version.created_at)):
            version.text, version.source = ERASED, None
            sweep.counts["memo version"] += 1


def _close_turns(sweep: Sweep, queue: WorkQueue) -> None:
    """A turn forgets the messages that are removed. If it has not ended, it is cancelled."""
    refs, agent_id, target = sweep.memory.refs, sweep.memory.agent_id, sweep.target
    gone = {refs.of(row) for row in sweep.removed.values()}
    if not gone and not target.is_period:
        return
    steps = select(EntryRow.turn_id, EntryRow.ref).where(owned(EntryRow, agent_id))
    broken = {turn_id for turn_id, ref in sweep.session.exec(steps) if ref in gone}
    for turn in sweep.session.exec(select(TurnRow).where(owned(TurnRow, agent_id))).all():
        if turn.reply_ref in gone:
            turn.reply_ref = None
        # A run that has not begun holds only its job's prompt, which stays.
        in_period = target.is_period and target.covers(turn.created_at) and not turn.job
        lost_request = turn.input_ref in gone or in_period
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


def _erase_in_table(
    sweep: Sweep, needle: Needle, table: sa.Table, columns: tuple[str, ...]
) -> None:
    connection, keys = sweep.session.connection(), list(table.primary_key)
    mine = sa.select(table).where(owned(table, sweep.memory.agent_id, sweep.scopes))
    unique = {c.name for u in table.constraints if isinstance(u, sa.UniqueConstraint) for c in u}
    for row in connection.execute(mine).mappings().all():
        changes = {}
        for name in columns:
            scrub = needle.erase_from_excerpt if name == "error" else needle.erase
            if row[name] != MAIN and (clean := scrubbed(row[name], scrub)) != row[name]:
                clean = f"{clean} {uuid4().hex[:6]}" if name in unique else clean
                # What is left of an address may be someone else's.
                changes[name] = None if name == "webhook" else clean
        if changes:
            this = (key == row[key.name] for key in keys)
            connection.execute(sa.update(table).where(*this).values(changes))
            sweep.counts[table.name.replace("_", " ")] += 1

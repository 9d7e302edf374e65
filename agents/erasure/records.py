"""Erases from the rest of an agent's rows: reminders, task notes, turns, approvals, settings, and
every column that declares itself free text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import Session, col, select

from pagefault.agents.directory import Directory
from pagefault.agents.erasure.items import images_in
from pagefault.agents.erasure.journal import Target
from pagefault.agents.erasure.matching import TextMatcher, redacted
from pagefault.agents.erasure.plan import Plan, free_text
from pagefault.foundation.declarations import ERASABLE, Holds, declaring, holding
from pagefault.foundation.messages import ToolCall, ToolResult
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.agents import AgentRow, BlobRow
from pagefault.foundation.tables.catalog import all_tables, root_of, sql_table
from pagefault.foundation.tables.channels import OutboxRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.memory import BlockRow, ItemRow, PictureRow, RevisionRow
from pagefault.foundation.tables.memos import MemoVersionRow
from pagefault.foundation.tables.work import ApprovalRow, TurnRow, TurnStatus
from pagefault.foundation.tables.working import ConversationRow, WindowEntryRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.erased import ERASED, kept_unique
from pagefault.memory_tiers.items.item import inline
from pagefault.memory_tiers.recall.messages import message_of
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.scheduler.store import JobStore, conversation_of
from pagefault.runtime.settings import Settings
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.inbox import Inbox

_WITHDRAWN = "Some of its arguments were erased, so it is withdrawn. Do not make it again."

_TABLES_OF_OTHER_STEPS = (ItemRow, BlockRow, RevisionRow, PictureRow)
"""Their steps also go by what the columns declare."""
_COLUMNS_OF_PROMPTS = {WindowEntryRow: ("parts", "outside_sources"), BlobRow: ("data",)}


class _Cell(NamedTuple):
    table: str
    key: tuple[Any, ...]
    column: str
    value: Any


def present(plan: Plan) -> Iterator[object]:
    """What the erasure might take that has no counter, each as `Plan.had_record` is given it."""
    for table in (ApprovalRow, JobRow, MemoVersionRow):
        yield from plan.session.exec(select(table.uuid).where(plan.reaches(table)))
    yield from ((state.id, state.task_note) for state in plan.rows(ConversationRow))
    yield from _free_settings(plan.session.get_one(AgentRow, plan.agent_id)).items()
    yield from ((block.id, free_text(block, without="value")) for block in plan.blocks)
    for model in all_tables().values():
        if root_of(model) == "block":
            yield from _cells(plan, model)
        elif matcher := plan.matcher:  # These may be many, so only those that would change.
            holds, cells = declaring(model, Holds), _cells(plan, model)
            yield from (c for c in cells if _erased(matcher, c.value, holds[c.column]) != c.value)


def drop_reminders(plan: Plan, jobs: JobStore, inbox: Inbox) -> None:
    """A job that the agent set goes with the call that set it, and its runs go with it."""
    for job in plan.rows(JobRow, set_by="agent"):
        came_of_it = job.prompt in plan.lost_arguments
        if plan.target.source and job.outside_sources is not None:
            came_of_it = plan.selects(job.created_at, job.outside_sources)
        if came_of_it and plan.had_record(job.uuid):
            conversations = plan.rows(ConversationRow, name=conversation_of(job))
            plan.lost_arguments |= {state.task_note for state in conversations} - {""}
            own = [state.id for state in conversations]
            of_runs = col(ItemRow.conversation_id).in_(own) & (col(ItemRow.kind) == "message")
            posts = col(ItemRow.source) == f"job {job.name}"
            for row in list(plan.items(plan.refs.recall, of_runs | posts)):
                if plan.had_item(row.id):
                    plan.remove(row.id)
            inbox.discard_queued(own)
            jobs.remove(job)
            plan.removed_lines.add(one_line(job.prompt))
            plan.counts["job"] += 1


def erase(plan: Plan, inbox: Inbox, approvals: ApprovalStore, directory: Directory) -> None:
    _clear_task_notes(plan)
    _erase_memo_versions(plan)
    _close_turns(plan, inbox, approvals)
    _withdraw_calls(plan, approvals)
    if plan.matcher and plan.target.text:
        _erase_in_settings(plan, plan.matcher, directory)
        _erase_in_tables(plan, plan.matcher)
    elif plan.matcher:
        # The words of an item that a ref names are traced only as far as core memory.
        for model in all_tables().values():
            if root_of(model) == "block":
                _erase_in_table(plan, plan.matcher, model)


def withdraw_edited_calls(session: Session, agent_id: int, approvals: ApprovalStore) -> None:
    """An older release left them open, with a hole in their arguments."""
    for held in session.exec(select(ApprovalRow).filter_by(agent_id=agent_id)).all():
        if ERASED not in str(held.arguments):
            continue
        if held.turn_id and held.call_id:
            turn = session.get_one(TurnRow, held.turn_id)
            approvals.withdraw(agent_id, turn, held.call_id, held.tool, _WITHDRAWN)
        else:
            approvals.close(held)


def _clear_task_notes(plan: Plan) -> None:
    """A note goes with the call that wrote it, or with a source that it drew on."""
    for state in plan.rows(ConversationRow):
        goes = plan.is_source(state.outside_sources) or state.task_note in plan.lost_arguments
        if goes and plan.had_record((state.id, state.task_note)):
            plan.lost_arguments |= {state.task_note} - {""}
            plan.memory.conversations.clear_task_note(state.id)
            plan.counts["task note"] += 1


def _erase_memo_versions(plan: Plan) -> None:
    """A memory's history outlives its items, so it is erased as they would have been."""
    for version in plan.rows(MemoVersionRow):
        if not (text := version.text):
            continue
        lost = any(plan.has_lost(plan.refs.id_of(ref), text) for ref in version.derived_from or ())
        quotes = plan.target.ref and plan.matcher and plan.matcher.is_in(text)
        is_target = quotes or plan.selects(version.created_at, [version.source])
        if lost or (is_target and plan.had_record(version.uuid)):
            version.text, version.source = ERASED, None
            plan.counts["memo version"] += 1


def _close_turns(plan: Plan, inbox: Inbox, approvals: ApprovalStore) -> None:
    """A turn forgets the messages that are removed, with what it asked to have approved."""
    target, gone = plan.target, {plan.refs.of(row) for row in plan.removed.values()}
    if not (gone or target.is_period or plan.conversations):
        return
    broken = {step.turn_id for step in plan.steps if step.item in plan.removed}
    closed, unasked = set(), set()
    refs = inline(gone)
    may_close = sa.or_(
        col(TurnRow.id).in_(inline(broken)),
        col(TurnRow.input_ref).in_(refs),
        col(TurnRow.reply_ref).in_(refs),
        col(TurnRow.conversation_id).in_(plan.conversations),
        _in_period(target),
    )
    for turn in plan.rows(TurnRow, may_close):
        # A run that has not begun holds only its job's prompt, which stays.
        in_period = target.is_period and target.covers(turn.created_at) and not turn.job
        is_named = in_period or turn.conversation_id in plan.conversations
        lost_request = turn.input_ref in gone or (is_named and plan.had_turn(turn.id))
        if lost_request:
            plan.dropped_images |= images_in(turn.input)
            plan.counts["turn"] += bool(turn.input)
            unasked.add(turn.id)
        if lost_request or turn.id in broken or turn.reply_ref in gone:
            inbox.forget_messages(turn, request=lost_request, reply=turn.reply_ref in gone)
            closed.add(turn.id)
    for unsent in plan.rows(OutboxRow, sent_at=None):
        if unsent.turn_id in unasked:  # Its thread may hold the subject of a mail.
            unsent.sent_at, unsent.thread = plan.memory.clock.now(), None
    asked = [row for row in plan.rows(ApprovalRow) if closed & {row.turn_id, row.written_in}]
    approvals.close(*asked)
    plan.counts["approval"] += len(asked)


def _in_period(target: Target) -> sa.ColumnElement[bool]:
    when = col(TurnRow.created_at)
    return sa.and_(
        sa.true() if target.is_period else sa.false(),
        when >= target.after if target.after else sa.true(),
        when < target.before if target.before else sa.true(),
    )


def _withdraw_calls(plan: Plan, approvals: ApprovalStore) -> None:
    """No call or held write may run with a hole in its arguments."""
    for held in plan.rows(ApprovalRow, turn_id=None):
        if plan.had_record(held.uuid) and _is_affected(plan, held):
            approvals.close(held)
            plan.counts["approval"] += 1
    begun = col(TurnRow.status).in_((TurnStatus.RUNNING, TurnStatus.WAITING))
    for turn in plan.rows(TurnRow, begun, cancelled=False):
        for call in _changed_calls(plan, turn):
            approvals.withdraw(plan.agent_id, turn, call.id, call.name, _WITHDRAWN)
            plan.counts["approval"] += 1


def _is_affected(plan: Plan, held: ApprovalRow) -> bool:
    if plan.is_source(held.outside_sources) and plan.target.covers(held.created_at):
        return True
    if plan.matcher and plan.matcher.is_in(held.arguments):
        return True
    # Any other call has the same label.
    written = {str(value) for name, value in held.arguments.items() if name != "label"}
    emptied = {step.turn_id for step in plan.steps if step.item in plan.emptied_calls}
    return held.written_in in emptied and not written.isdisjoint(plan.lost_arguments)


def _changed_calls(plan: Plan, turn: TurnRow) -> list[ToolCall]:
    """Those of the turn's latest step that have not been started."""
    steps = sorted((s.item, s.role) for s in plan.steps if s.turn_id == turn.id)
    latest = max((id for id, role in steps if role == "assistant"), default=None)
    if latest not in plan.edited:
        return []
    results = (plan.session.get(ItemRow, id) for id, _ in steps if id > latest)
    parts = [part for row in results if row for part in row.parts or ()]
    started = {*turn.in_flight, *(part.call_id for part in parts if isinstance(part, ToolResult))}
    calls = message_of(plan.edited[latest]).calls
    return [c for c in calls if c.id not in started and c not in plan.parts_before[latest]]


def _erase_in_tables(plan: Plan, matcher: TextMatcher) -> None:
    # A job finds its conversation, and so its task note, by name.
    renamed = [
        (job, conversation)
        for job in plan.rows(JobRow)
        if matcher.is_in(job.name)
        for conversation in plan.rows(ConversationRow, name=conversation_of(job))
    ]
    plan.session.flush()
    for model in all_tables().values():
        _erase_in_table(plan, matcher, model)
    plan.session.expire_all()
    for job, conversation in renamed:
        conversation.name = conversation_of(job)


def _erase_in_settings(plan: Plan, matcher: TextMatcher, directory: Directory) -> None:
    agent = directory.get(plan.agent_id)
    free = dict(filter(plan.had_record, _free_settings(agent).items()))
    if (clean := {name: redacted(value, matcher.erase) for name, value in free.items()}) != free:
        before, agent.settings = agent.settings, agent.settings | clean
        directory.pass_on_settings(agent, before)
        plan.counts["setting"] += 1
    if agent.applied:
        agent.applied = agent.applied | {"jobs": redacted(agent.applied["jobs"], matcher.erase)}


def _free_settings(agent: AgentRow) -> dict[str, Any]:
    names = holding(Settings, Holds.FREE_TEXT)
    return {name: value for name, value in agent.settings.items() if name in names}


def _erase_in_table(plan: Plan, matcher: TextMatcher, model: type[Table]) -> None:
    table, holds, changed = sql_table(model), declaring(model, Holds), set()
    unique = {c.name for u in table.constraints if isinstance(u, sa.UniqueConstraint) for c in u}
    for cell in _cells(plan, model):
        clean = _erased(matcher, cell.value, holds[cell.column])
        if clean != cell.value and plan.had_record(cell):
            clean = kept_unique(clean) if clean and cell.column in unique else clean
            this = (key == value for key, value in zip(table.primary_key, cell.key, strict=True))
            change = sa.update(table).where(*this).values({cell.column: clean})
            plan.session.connection().execute(change)
            changed.add(cell.key)
    plan.counts[table.name.replace("_", " ")] += len(changed)


def _cells(plan: Plan, model: type[Table]) -> Iterator[_Cell]:
    """The agent's free text in one table, less what another step erases."""
    names = [n for n in holding(model, *ERASABLE) if n not in _COLUMNS_OF_PROMPTS.get(model, ())]
    if not names or model in _TABLES_OF_OTHER_STEPS:
        return
    table = sql_table(model)
    mine = sa.select(*table.primary_key, *(table.c[name] for name in names))
    mine = mine.where(sa.or_(*(table.c[name].is_not(None) for name in names)))
    for row in plan.session.connection().execute(mine.where(plan.reaches(model))).mappings().all():
        for name in names:
            if row[name] and row[name] != MAIN:
                key = tuple(row[column.name] for column in table.primary_key)
                yield _Cell(table.name, key, name, row[name])


def _erased(matcher: TextMatcher, value: Any, holds: Holds) -> Any:
    if holds is Holds.ADDRESS:  # What is left of one may be someone else's.
        return None if matcher.is_in(value) else value
    return redacted(value, matcher.erase_from_excerpt if holds is Holds.EXCERPT else matcher.erase)

"""Deletes a conversation, with the tasks that it delegated. The other steps of an erasure then take
whatever was derived from their messages."""

from sqlalchemy.orm import aliased
from sqlmodel import col, select

from pagefault.agents.erasure.items import images_in
from pagefault.agents.erasure.journal import Target
from pagefault.agents.erasure.plan import Plan
from pagefault.foundation.errors import ConflictError, PagefaultError
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import ConversationRow, RebuildRow, WindowEntryRow
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import TASK, is_task
from pagefault.memory_tiers.working.memory import PromptHistory
from pagefault.runtime.resummarizing import REWRITING
from pagefault.runtime.scheduler.store import JobStore, conversation_of
from pagefault.runtime.turns.table import TURNS
from pagefault.runtime.work.queue import WorkQueue


def target_of(memory: AgentMemory, name_or_id: str, queue: WorkQueue) -> Target:
    row = memory.conversations.get(name_or_id)
    if row.delegated:
        raise PagefaultError("A task goes with the conversation that delegated it. Delete that.")
    for job in JobStore(memory, queue).all():
        if conversation_of(job) == row.name:
            raise ConflictError(
                f"The job {job.name!r} runs in this conversation. Remove the job first."
            )
    return Target(conversation=row.id)


def mark(plan: Plan) -> None:
    if not plan.target.conversation:
        return
    plan.conversations = _with_tasks(plan, plan.target.conversation)
    # A chat that branched from this one began with its summary, and needs something in its place.
    others = plan.rows(ConversationRow, col(ConversationRow.id).not_in(plan.conversations))
    borrowed = {state.summary_ref: state.id for state in others}
    theirs = col(ItemRow.conversation_id).in_(plan.conversations)
    for row in list(plan.items(plan.refs.recall, theirs)):
        if heir := borrowed.get(plan.refs.of(row)):
            plan.empty(row.id)
            plan.edited[row.id].conversation_id = heir
        elif plan.had_item(row.id):
            plan.remove(row.id)


def drop(plan: Plan, queue: WorkQueue) -> None:
    """One that was used again, before an interrupted erasure was resumed, keeps what is new."""
    if not plan.conversations:
        return
    session, memory = plan.session, plan.memory
    session.flush()
    turns = plan.rows(TurnRow, col(TurnRow.conversation_id).in_(plan.conversations))
    left = plan.items(plan.refs.recall, col(ItemRow.conversation_id).in_(plan.conversations))
    used = {row.conversation_id for row in left}
    used |= {turn.conversation_id for turn in turns if not plan.had_turn(turn.id)}
    going = plan.rows(ConversationRow, col(ConversationRow.id).in_(plan.conversations - used))
    ids = [state.id for state in going]
    shown = select(WindowEntryRow.parts).join(RebuildRow)
    for parts in session.exec(shown.where(col(RebuildRow.conversation_id).in_(ids))):
        plan.dropped_images |= images_in(tuple(parts))
    plan.counts["conversation"] += sum(not state.delegated for state in going)
    plan.counts["task"] += sum(state.delegated for state in going)
    PromptHistory(memory.db, memory.blobs, memory.agent_id).drop_frames(ids)
    queue.revoke_leases(plan.agent_id)
    for id in ids:
        memory.conversations.drop(id)
        if not session.get(ConversationRow, id):
            queue.drop(TURNS, id)
            queue.drop(REWRITING, id)
    for state in plan.rows(ConversationRow, col(ConversationRow.id).in_(used)):
        if plan.refs.id_of(state.summary_ref or "") in plan.removed:
            state.summary_ref = None


def _with_tasks(plan: Plan, conversation_id: int) -> set[int]:
    """Tasks are known by their turns or, in an imported agent, by their first messages."""
    parent = aliased(TurnRow)
    delegated = select(parent.conversation_id, TurnRow.conversation_id)
    delegated = delegated.join(parent, col(TurnRow.parent_id) == parent.id)
    links: set[tuple[int | None, int]] = {
        *plan.session.exec(delegated.where(plan.reaches(TurnRow)))
    }
    for row in filter(is_task, plan.items(plan.refs.recall, col(ItemRow.source) == TASK)):
        for ref in row.derived_from or ():
            if call := plan.session.get(ItemRow, plan.refs.id_of(ref)):
                links.add((call.conversation_id, row.conversation_id))
    found = {conversation_id}
    while new := {task for origin, task in links if origin in found} - found:
        found |= new
    return found

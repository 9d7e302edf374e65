"""The tool with which a model hands a task to a fresh window of its own agent.

A task is a turn in a conversation of its own, so it is kept, resumed, capped and erased like any.
"""

from collections.abc import Sequence
from contextlib import suppress

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError, StorageError
from pagefault.foundation.messages import ToolCall
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.pages import outside_sources_shown
from pagefault.memory_tiers.recall.messages import TASK, message_row
from pagefault.memory_tiers.working.conversations import OF_TASK
from pagefault.runtime import trust
from pagefault.runtime.dispatch import running_call
from pagefault.runtime.events import Notice, Reply, TurnEnded
from pagefault.runtime.prompt.render import tagged
from pagefault.runtime.run import Run
from pagefault.runtime.scheduler.prompt import marked
from pagefault.runtime.tooling.tool import NO_RESULT_YET, Output, Tool, tool
from pagefault.runtime.turns.inbox import Submission
from pagefault.tools.grants import GrantContext, Grants
from pagefault.tools.memory import MEMORY_TOOLS, page_out, working_memory_update
from pagefault.tools.search import Names

_ANSWER_TOKENS = 600
_BRIEF = tagged(
    "notice",
    "You delegated this task from another window, which gets only your final reply. The user "
    "cannot answer questions here. Do the task, then reply briefly with the result first, and say "
    "what you could not do.",
)
_ALWAYS = {page_out.name, working_memory_update.name}.union(
    each.name for each in MEMORY_TOOLS if each.memory == "reads"
)
"""A task needs these to work past one window, and they change nothing outside it."""


def granted_tools(grants: Grants, context: GrantContext) -> list[Tool]:
    return [delegate]


@tool(idempotent=True, timeout=None)
def delegate(task: str, tools: Names | None = None) -> Output:
    """Do a task in a fresh window, and get a short result. Use it for work that takes much \
reading. It has your memory and skills but not this conversation, so say all that it needs. \
Calls in one step run at once. tools limits it to those of yours that you name."""
    run, call = running_call.get()
    if not task.strip():
        raise PagefaultError("The task is empty. Say what to do, and what to report.")
    child = _turn_for(run, call, task, tools)
    notices: list[str] = []
    try:
        reply = _follow(run, child, notices)
    except Exception as error:
        if isinstance(error, StorageError) or run.queue.closed:
            return NO_RESULT_YET  # No fault of the task's, which is resumed with this turn.
        _give_up(run, child)
        cause = one_line(str(error).partition(" The message is kept")[0], 600)
        return _result(run, child, f"The task failed, and is given up: {cause}", notices, True)
    if reply.stop_reason == "approval":
        return NO_RESULT_YET
    text, reason = reply.text, reply.stop_reason
    if reason == "end_turn" and (limit := run.inbox.get(child.id).warned_of):
        said = marked(text)
        text, reason = said.text, reason if said.done else limit
    answer = run.setup.excerpt(text, _ANSWER_TOKENS, child.input_ref)
    if reason == "end_turn":
        return _result(run, child, answer or "It ended without an answer.", notices, not answer)
    stopped = f"The task is not finished: it stopped early ({reason})."
    return _result(run, child, f"{stopped}\n{answer}".strip(), notices, True)


def conversation_for(turn: TurnRow, step: str | None, call: ToolCall) -> str:
    """The name of a task's conversation. `step` is the ref of the message with the call."""
    return OF_TASK + digest_of(repr((turn.uuid, step, call.id)).encode())[:12]


def _turn_for(run: Run, call: ToolCall, task: str, tools: Sequence[str] | None) -> TurnRow:
    """Start the task, unless this call did so before a crash or a wait for approval."""
    mine, inbox, memory, window = run.turn, run.inbox, run.memory, run.view.window()
    step = [e.ref for e in window.of_turn(mine.id) if e.message.calls][-1]
    conversation = conversation_for(mine, step, call)
    lineage = inbox.lineage(mine)
    allowed = _allowed(run, tools, may_delegate=len(lineage) < limits.TASK_DEPTH)
    # As its own source, the agent marks these as not the user's words.
    sources = [memory.agent_name, *trust.Reading(run, window).sources]
    submission = Submission(f"{_BRIEF}\n{task}", conversation, max_steps=mine.max_steps)
    with run.commit():
        for started, _ in inbox.latest(memory.agent_id, conversation=conversation):
            return started
        if inbox.get(mine.id).status not in UNFINISHED:
            raise PagefaultError("Not started: the turn has stopped.")
        if len(inbox.tasks_under(lineage[-1])) >= limits.TASKS:
            raise LimitError(
                f"Not started: one request may lead to {limits.TASKS} tasks. Do the rest yourself."
            )
        conversation_id = memory.conversations.open(conversation, delegated=True)
        child = inbox.accept(
            memory, submission, [t for t in mine.tools if t in allowed], followed=True
        )
        request = message_row(
            "user",
            submission.text,
            origin="runtime",
            source=TASK,
            speaker=memory.agent_name,
            conversation_id=conversation_id,
            derived_from=[step],
            outside_sources=sources,
        )
        inbox.make_task(child, mine, memory.record(request), allowed)
    return child


def _allowed(run: Run, wanted: Sequence[str] | None, may_delegate: bool) -> list[str]:
    mine = [name for name in run.setup.tools if may_delegate or name != delegate.name]
    for name in wanted or ():
        if name not in mine:
            raise PagefaultError(
                f"Not started: a task cannot have {one_line(name, 70)!r}. "
                f"It can have: {', '.join(mine)}."
            )
    return [name for name in mine if wanted is None or name in wanted or name in _ALWAYS]


def _follow(run: Run, child: TurnRow, notices: list[str]) -> Reply:
    """It runs in this thread unless a worker has it, so it never waits for a free worker."""
    for event in run.follower_of(child).follow():
        if isinstance(event, Notice):
            notices.append(event.text)
    assert isinstance(event, TurnEnded)
    return event.reply


def _give_up(run: Run, child: TurnRow) -> None:
    """A task that was reported as failed must not be tried again behind the model's back."""
    with suppress(PagefaultError):
        with run.commit():  # It fails if another process has taken over, and follows the task.
            if run.inbox.get(child.id).status == TurnStatus.PARKED:
                run.inbox.drop(child.id)
                return
        run.follower_of(child).cancel()


def _result(run: Run, child: TurnRow, text: str, notices: list[str], failed: bool) -> Output:
    """It rests on all the outside text that the task was given, fetched or recalled."""
    heading = f"[{child.input_ref} · this ref opens the task's whole answer and steps]"
    seen = (
        s
        for e in run.agents.view(child.conversation_id).window().entries
        for s in e.outside_sources
    )
    sources = {run.memory.agent_name, *outside_sources_shown(run.memory, heading), *seen}
    answer = run.inbox.get(child.id).reply_ref
    return Output(
        f"{heading}\n{text}",
        is_error=failed,
        quotes=(answer,) if answer else (),
        outside_sources=tuple(sorted(sources)),
        notice="\n".join(dict.fromkeys(notices)) or None,
    )

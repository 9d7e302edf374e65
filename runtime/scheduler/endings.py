"""How a run ended, what that means for its job, and what the user must be told of it."""

import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import col, select

from pagefault.foundation.tables.jobs import JobRow, JobRunRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import TurnRow, TurnStatus
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.scheduler import prompt, reminders
from pagefault.runtime.scheduler.schedule import Schedule
from pagefault.runtime.scheduler.store import stop
from pagefault.runtime.settings import Settings
from pagefault.runtime.tooling.output import UNKNOWN_OUTCOME

_MOST_FAILURES = 3
_ANSWERED = ("end_turn", "max_tokens")
_LIMITS = {
    "max_steps": "It stopped at the limit of steps for a run (max_steps).",
    "max_seconds": "It stopped at the limit of time for a run (max_seconds).",
    "repeating": "It was stopped for repeating the same call (max_repeats).",
}
_UNANSWERED = {
    "end_turn": "The model gave no answer, though it was asked again.",
    "max_tokens": "The model used up the room for a reply before it answered (max_tokens).",
    "refusal": "The model declined to answer (refusal).",
}
_CUT_OFF = "[Cut off, as it filled the room kept for a reply (max_tokens).]"
_NO_PROGRESS = "It noted no progress toward its goal."
_CAPPED = "A spending cap was reached. See: pagefault usage"
_LAPSED = "Its request for approval lapsed unanswered, so the call was not made."
_WAIT_WHEN_CAPPED = timedelta(minutes=59)
_SOON = timedelta(hours=1)
_NOTE = "task note"


@dataclass(frozen=True)
class Ending:
    outcome: str
    error: str | None = None
    """Why it could not do all its work."""
    failed: bool = False
    """It counts toward pausing the job."""
    text: str = ""
    done: bool = False
    """The goal was reached."""
    parked: bool = False


BUDGET_SPENT = "The agent's reminders have used up today's budget (reminder_daily_tokens)."
OVER_BUDGET = Ending("budget", BUDGET_SPENT)


def mark_progress(memory: AgentMemory, job: JobRow, turn: TurnRow) -> None:
    """As a goal's run begins. `ending_of` takes the mark away again."""
    job.seen = job.seen | {_NOTE: _note_mark(memory, turn)}


def ending_of(memory: AgentMemory, job: JobRow, turn: TurnRow, settings: Settings) -> Ending:
    note_before, reason = job.seen.get(_NOTE), turn.stop_reason or ""
    job.seen = {name: mark for name, mark in job.seen.items() if name != _NOTE}
    if reason == "cancelled":
        return Ending(reason)
    if reason in ("budget", "lapsed"):
        return Ending(reason, _CAPPED if reason == "budget" else _LAPSED)
    if job.until_done and reason in _LIMITS:
        noted = note_before != _note_mark(memory, turn)
        # Without the memory tools it has no task note, and only its results can show progress.
        if noted if settings.memory_tools else _found_something_new(memory, turn):
            return Ending(reason, _LIMITS[reason])
        return Ending(reason, f"{_LIMITS[reason]} {_NO_PROGRESS}", failed=True)
    reply = memory.find(turn.reply_ref).text if reason in _ANSWERED and turn.reply_ref else ""
    if not (answer := prompt.read_answer(job, reply)):
        cause = turn.error or (_LIMITS | _UNANSWERED).get(reason, f"It stopped early: {reason}.")
        return Ending("failed", cause, failed=True, parked=turn.status == TurnStatus.PARKED)
    text = f"{answer.text}\n{_CUT_OFF}" if answer.text and reason == "max_tokens" else answer.text
    outcome = "posted" if text else "silent"
    if any(row.text == UNKNOWN_OUTCOME.text for row in said_in(memory, turn, "tool")):
        outcome = "interrupted"
    return Ending(outcome, text=text, done=answer.done)


def advance(job: JobRow, run: JobRunRow, ending: Ending, now: datetime, again: bool) -> str:
    """Decide whether the job goes on, and return what the user must be told of that. `again` if
    the run before had the same outcome."""
    # A reminder's text is posted even so, which is reason enough to keep to its schedule.
    reminds, named = reminders.is_reminder(job), in_words(job)
    if ending.outcome == "budget" and not reminds:
        job.runs -= 1
        # Each try leaves its message in the window, to be paid for once the cap renews.
        retry_at = Schedule.of(job).next(min(run.started_at, now) + _WAIT_WHEN_CAPPED)
        job.next_at = job.next_at and retry_at and max(job.next_at, retry_at)
    elif ending.outcome not in ("budget", "cancelled", "lapsed"):
        job.failures = job.failures + 1 if ending.failed else 0
    if job.status != "active":
        return ""
    job.reason = ending.error
    gives_up = job.failures >= _MOST_FAILURES and not reminds
    if ending.error and ending != OVER_BUDGET and (gives_up or not job.next_at):
        stop(job, "paused", ending.error)
        how = f"failed {job.failures} times in a row" if job.failures > 1 else "could not finish"
        return f"{named} {how}, and is paused until you resume it. {ending.error}"
    if ending.done:
        stop(job, "done", "The goal was reached.")
        return "" if ending.text else f"{named} has reached its goal."
    if not job.next_at:
        stop(job, "done", ending.error)
    elif job.max_runs and job.runs >= job.max_runs:
        stop(job, "done", f"It has had its {job.max_runs} runs.")
        if job.until_done:
            return f"{named} stopped short of its goal. {job.reason} Resume it for as many again."
        if ending.error and ending != OVER_BUDGET:
            return f"{named} could not finish its last run. {ending.error}"
    elif _is_news(job, ending, now, again):
        return f"{named} could not finish, and will try again later. {ending.error}"
    return ""


def in_words(job: JobRow) -> str:
    """A one-off's prompt is all that the user gets of it, so more of that is quoted."""
    chars = 100 if Schedule.of(job).repeats or reminders.is_reminder(job) else 2_000
    return f"The job {job.name} ({one_line(job.prompt, chars)})"


def said_in(memory: AgentMemory, turn: TurnRow, role: str) -> list[ItemRow]:
    if not turn.input_ref:
        return []
    of_turn = select(ItemRow).where(
        ItemRow.conversation_id == turn.conversation_id,
        col(ItemRow.id) > memory.refs.id_of(turn.input_ref),
        ItemRow.role == role,
    )
    with memory.db.read() as session:
        return list(session.exec(of_turn.order_by(col(ItemRow.id))))


def _is_news(job: JobRow, ending: Ending, now: datetime, again: bool) -> bool:
    if not ending.error or ending == OVER_BUDGET or ending.outcome in _LIMITS:
        return False
    if ending.outcome == "budget" or reminders.is_reminder(job):
        return not again
    # The next run of a frequent job makes up for a short outage, and a long one pauses it.
    return not (ending.parked and Schedule.of(job).gap(now) < _SOON)


def _note_mark(memory: AgentMemory, turn: TurnRow) -> int:
    with memory.db.read() as session:
        note = session.get_one(ConversationRow, turn.conversation_id).task_note
    return zlib.crc32(note.strip().encode())


def _found_something_new(memory: AgentMemory, turn: TurnRow) -> bool:
    if not (results := said_in(memory, turn, "tool")):
        return False
    earlier = select(ItemRow.text).filter_by(conversation_id=turn.conversation_id, role="tool")
    earlier = earlier.where(col(ItemRow.id) < results[0].id).order_by(col(ItemRow.id).desc())
    with memory.db.read() as session:
        known = set(session.exec(earlier.limit(_MOST_FAILURES * len(results))))
    return any(row.origin == "tool" and row.text not in known for row in results)

"""What a run is told, and how its reply is read. None of it is in an ordinary prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pagefault.foundation.clock import stamp, time_zone
from pagefault.foundation.tables.jobs import JobRow
from pagefault.runtime.prompt import render
from pagefault.runtime.scheduler import reminders

_DUE = (
    "This was scheduled earlier, and its time is now. Do it now, and do not schedule it again. "
    "Your reply is sent to the user."
)
# A small model reads "Remind me" as a new request, and promises to, unless shown how to begin.
_REMIND = 'If it is a reminder for the user, give it to them now. Begin with "Reminder:".'
_SILENCE = "If there is nothing to tell, reply with only [silent]."
_GOAL = (
    "This is run {run} of at most {most} toward one goal. Take the next steps, and keep your "
    "progress in your task note. Update it early, since a run may be cut off, and a goal that "
    "notes no progress is paused. Once the goal is reached, end your reply with [done]."
)
_AGAIN = "That reply tells the user nothing. Write your answer for them now. Repeat no call."
_LATE = timedelta(minutes=10)

_SILENT = re.compile(r"\W*silent\W*\Z|\W*\[silent\]|.*\[silent\]\W*\Z", re.I | re.S)
# The window shows an empty reply as "[No reply]", which a model may copy.
_EMPTY = re.compile(r"[\s\u200b-\u200f\u2060\ufeff.…]*(?:\[No reply\]\s*)?")
_DONE = re.compile(r"\A[*`]*\[done\][*`]*|[*`]{0,2}\[done\][*`.]{0,3}\Z", re.I)


@dataclass(frozen=True)
class Answer:
    text: str
    """Empty if the run has nothing to say."""
    done: bool


def for_run(job: JobRow, due_at: datetime, now: datetime, news: Sequence[str]) -> str:
    lines = [_DUE]
    if now - due_at > _LATE:
        lines.append(f"It is late: it was due {stamp(due_at, time_zone(job.timezone))}.")
    if news:
        lines.append(f"New since you last looked: {', '.join(news)}.")
    if reminders.may_be_silent(job):
        lines.append(_SILENCE)
    if job.until_done:
        lines.append(_GOAL.format(run=job.runs, most=job.max_runs))
    if reminders.is_reminder(job) or "remind" in job.prompt.lower():
        lines.append(_REMIND)
    return f"{render.tagged('notice', ' '.join(lines))}\n{job.prompt}"


def asking_again(job: JobRow) -> str:
    return render.tagged(
        "notice", f"{_AGAIN} {_SILENCE}" if reminders.may_be_silent(job) else _AGAIN
    )


def read_answer(job: JobRow, reply: str) -> Answer | None:
    """None if it is no answer: empty, or silent where the job may not be."""
    text, marks = _DONE.subn("", reply.strip()) if job.until_done else (reply, 0)
    silent = _SILENT.match(text)
    if not (silent or _EMPTY.fullmatch(text)):
        return Answer(text.strip(), bool(marks))
    return Answer("", bool(marks)) if marks or (silent and reminders.may_be_silent(job)) else None

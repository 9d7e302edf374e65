"""Works a job's next run out afresh, when its agent's time zone or the clock has changed."""

from contextlib import suppress
from datetime import datetime, timedelta

from pagefault.foundation.clock import time_zone
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.jobs import JobRow, JobRunRow
from pagefault.runtime.scheduler import reminders
from pagefault.runtime.scheduler.schedule import Schedule

_SMALL_STEP = timedelta(hours=1)
"""A clock that is set back by less repeats no run."""


def follow_zone(job: JobRow, old: str, new: str, now: datetime) -> None:
    if job.own_zone is None:
        # Its release kept no record. The agent never gives a zone, and a user who did gave another.
        job.own_zone = job.set_by != "agent" and job.timezone != old
    if job.own_zone or job.timezone == new:
        return
    if job.every_seconds and job.at_text and job.at:
        job.at = job.at.astimezone(time_zone(job.timezone)).replace(tzinfo=time_zone(new))
    job.timezone = new
    if (schedule := Schedule.of(job)).repeats:
        if job.next_at and job.next_at > now:
            job.next_at = schedule.next(now)
    elif job.timed_at and (job.next_at or job.status == "paused"):
        job.at = _read_again(job, job.timed_at)
        job.next_at = job.next_at and job.at


def after_setback(job: JobRow, last: JobRunRow | None, now: datetime) -> None:
    """Bring its next run back from where a clock that was ahead has put it."""
    if job.every_seconds and job.at:
        job.at = min(job.at, now + timedelta(seconds=job.every_seconds))
    schedule = Schedule.of(job)
    ahead = last.started_at - now if last else timedelta(0)
    if schedule.repeats:
        if job.next_at and not timedelta(0) < ahead < min(_SMALL_STEP, schedule.gap(now)):
            job.next_at = min(job.next_at, schedule.next(now) or job.next_at)
    elif job.next_at:
        job.next_at = min(job.next_at, one_time(job, now) or job.next_at)
    elif last and ahead > _SMALL_STEP and job.status == "done" and last.due_at == job.at:
        ran_early = (job.timed_at or job.created_at) <= now < last.due_at
        # A reminder is worth repeating at its time. Other work, such as a payment, may not be.
        if ran_early and reminders.is_reminder(job):
            job.status, job.reason, job.next_at = "active", None, job.at


def one_time(job: JobRow, now: datetime) -> datetime | None:
    """When a one-off is due. If it was set in what is now the future, "in 2h" counts from now.
    `job.at` stays, since it may be this clock that is wrong."""
    if job.at and job.timed_at and job.timed_at > now:
        return min(job.at, _read_again(job, now) or job.at)
    return job.at


def _read_again(job: JobRow, now: datetime) -> datetime | None:
    if job.at_text:
        with suppress(PagefaultError):
            return Schedule.read(now, job.timezone, at=job.at_text).at
    return job.at

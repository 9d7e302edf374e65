"""One agent's jobs: the rules for adding, changing, retiming and removing them."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from itertools import count
from typing import Self

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from pagefault.foundation import limits
from pagefault.foundation.clock import time_zone
from pagefault.foundation.errors import ConflictError, LimitError, NotFoundError, PagefaultError
from pagefault.foundation.tables.jobs import JobRow, JobRunRow
from pagefault.foundation.text import checked_text, is_web_address, one_line
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.conversations import OF_JOB
from pagefault.runtime.scheduler.prompt import is_reminder
from pagefault.runtime.scheduler.schedule import Schedule
from pagefault.runtime.work.queue import WorkQueue

JOBS = "jobs"
"""The kind of work whose target is a job. It is due when the job's next run is."""

NO_WORKER = (
    "No worker is alive, so no job or reminder will run until one is. "
    "Start one with: pagefault worker"
)

_SET_BY_AGENT = col(JobRow.set_by) == "agent"
_GOAL_RUNS = 100
"""How many runs a goal gets unless it is given a limit."""

_SMALL_STEP = timedelta(hours=1)
"""A clock that is set back by less repeats no run."""


@dataclass(frozen=True)
class JobSpec:
    """What a job does, whenever that may be."""

    prompt: str
    heartbeat: bool = False
    until_done: bool = False
    max_runs: int | None = None
    webhook: str | None = None
    webhook_secret: str | None = None
    set_by: str = "user"
    own_zone: bool = False

    @classmethod
    def of(cls, job: JobRow) -> Self:
        return cls(**{field.name: getattr(job, field.name) for field in fields(cls)})


def conversation_of(job: JobRow) -> str:
    return OF_JOB + job.name


def stop(job: JobRow, status: str, reason: str | None) -> None:
    job.status, job.reason, job.next_at = status, reason, None


class JobStore:
    def __init__(self, memory: AgentMemory, queue: WorkQueue) -> None:
        self._agent_id = memory.agent_id
        self._conversations = memory.conversations
        self._db = memory.db
        self._clock = memory.clock
        self._zone = memory.zone
        self._queue = queue

    def add(
        self, spec: JobSpec, schedule: Schedule, name: str | None = None, *, redefine: bool = False
    ) -> JobRow:
        """With `redefine`, a job that has this name already is changed."""
        spec = _checked(spec)
        if spec.heartbeat and schedule.is_trigger:
            raise PagefaultError("A heartbeat looks at set times. Give it cron or every.")
        with self._db.write() as session:
            if name is not None and (job := self._named(name := _checked_name(name))):
                if redefine:
                    return self._redefine(job, spec, schedule)
                raise ConflictError(f"A job named {name!r} exists. Remove it, or use another name.")
            now, given = self._clock.now(), vars(spec) | vars(schedule)
            job = JobRow(agent_id=self._agent_id, name=name or "", created_at=now, **given)
            job.timed_at = now
            session.add(job)
            session.flush()
            prefix = "reminder" if spec.set_by == "agent" else "job"
            names = (f"{prefix}-{number}" for number in count(job.id))
            job.name = name or next(each for each in names if not self._named(each))
            self._activate(job)
        return job

    def pause(self, name: str) -> JobRow:
        with self._db.write():
            # Once its last run has begun there is nothing to pause, and resuming would repeat it.
            if (job := self.find(name)).next_at:
                stop(job, "paused", None)
        return job

    def resume(self, name: str) -> JobRow:
        """A repeating job skips the runs that it missed meanwhile."""
        with self._db.write():
            job = self.find(name)
            if job.status == "done" and not Schedule.of(job).repeats:
                raise PagefaultError(f"{job.name} has had its one run. Run it now, or add a job.")
            if job.status != "active":
                self._activate(job)
        return job

    def follow_zone(self, old: str) -> None:
        """The agent's time zone has changed from this one."""
        with self._db.write():
            for job in self.all():
                follow_zone(job, time_zone(old).key, self._zone.key, self._clock.now())
                if job.next_at:
                    self._queue.schedule(JOBS, job.id, job.next_at)

    def set_zone(self, name: str, zone: str) -> JobRow:
        """Its times are read again in this zone, which it keeps whatever the agent's becomes."""
        with self._db.write():
            job = self.find(name)
            job.own_zone = False
            follow_zone(job, job.timezone, time_zone(zone).key, self._clock.now())
            job.own_zone = True
            if job.next_at:
                self._queue.schedule(JOBS, job.id, job.next_at)
        return job

    def remove(self, job: JobRow) -> None:
        with self._db.write() as session:
            session.delete(job)
            self._queue.drop(JOBS, job.id)
            # A later job of the same name must not inherit this one's goal.
            with suppress(NotFoundError):
                self._conversations.clear_task_note(self._conversations.find(conversation_of(job)))

    def find(self, name_or_id: str) -> JobRow:
        wanted = checked_text("A job's name", name_or_id)
        if job := self._named(wanted) or next(iter(self._where(col(JobRow.uuid) == wanted)), None):
            return job
        raise NotFoundError(f"This agent has no job {one_line(wanted, 60)!r}. List its jobs.")

    def all(self) -> list[JobRow]:
        return self._where()

    def latest(self, limit: int, offset: int) -> list[JobRow]:
        """Newest first, but those that are done come last."""
        newest = select(JobRow).where(JobRow.agent_id == self._agent_id)
        newest = newest.order_by(col(JobRow.id).desc())
        with self._db.read() as session:
            rows = [
                row
                for status in ("active", "paused", "done")
                for row in session.exec(newest.where(JobRow.status == status).limit(offset + limit))
            ]
        return sorted(rows, key=lambda row: (row.status == "done", -row.id))[offset:][:limit]

    def reminders(self) -> list[JobRow]:
        """The jobs that the agent set itself, and that are not done."""
        return self._where(_SET_BY_AGENT, col(JobRow.status) != "done")

    def of_user(self) -> list[JobRow]:
        """The jobs that the user set, and that are not done."""
        return self._where(~_SET_BY_AGENT, col(JobRow.status) != "done")

    def count_reminders_set(self, within: timedelta) -> int:
        """Also those dated ahead, by a clock that has since gone back."""
        now, created = self._clock.now(), col(JobRow.created_at)
        return len(self._where(_SET_BY_AGENT, created > now - within, created < now + within))

    def _where(self, *conditions: ColumnElement[bool]) -> list[JobRow]:
        mine = select(JobRow).where(JobRow.agent_id == self._agent_id, *conditions)
        with self._db.read() as session:
            return list(session.exec(mine.order_by(col(JobRow.id))))

    def _named(self, name: str) -> JobRow | None:
        return next(iter(self._where(col(JobRow.name) == name)), None)

    def _redefine(self, job: JobRow, spec: JobSpec, schedule: Schedule) -> JobRow:
        """Its history and a pause stay. So does its next run, if the schedule is the same."""
        job.sqlmodel_update(vars(spec))
        same_beat = schedule.every_seconds and schedule.at_text == job.at_text
        job.at_text, job.timed_at = schedule.at_text, self._clock.now()
        comparable = replace(schedule, at=job.at) if same_beat else schedule
        if comparable != Schedule.of(job):
            job.sqlmodel_update(vars(schedule))
            if job.status != "paused":
                self._activate(job)
        return job

    def _activate(self, job: JobRow) -> None:
        schedule, now = Schedule.of(job), self._clock.now()
        if job.status == "done":
            job.runs = 0
        job.status, job.reason, job.failures = "active", None, 0
        job.next_at = schedule.next(now) if schedule.repeats else _one_time(job, now)
        if schedule.is_trigger:
            job.next_at = now  # Events may have come while it was paused.
        self._queue.schedule(JOBS, job.id, job.next_at)


def _checked(spec: JobSpec) -> JobSpec:
    prompt = checked_text("A job's prompt", spec.prompt)
    if not prompt.strip():
        raise PagefaultError("The job's prompt is empty. Say what the agent is to do.")
    if len(prompt) > limits.JOB_PROMPT_CHARS:
        raise LimitError(
            f"A job's prompt may have {limits.JOB_PROMPT_CHARS:,} characters. "
            "Keep the details in archival memory."
        )
    most = _GOAL_RUNS if spec.until_done and spec.max_runs is None else spec.max_runs
    if most is not None and not (isinstance(most, int) and 1 <= most < 2**31):
        raise PagefaultError("max_runs must be a whole number of 1 or more, such as 20.")
    if spec.webhook is not None and not is_web_address(checked_text("A webhook", spec.webhook)):
        raise PagefaultError("A webhook is an address such as https://example.org/hook.")
    if spec.webhook_secret and not spec.webhook:
        raise PagefaultError("webhook_secret signs what is sent to a webhook. Give webhook too.")
    return replace(spec, prompt=prompt, max_runs=most)


def _checked_name(name: str) -> str:
    name = checked_text("A job's name", name)
    if not name.strip() or not name.isprintable() or len(name) > limits.JOB_NAME_CHARS:
        raise PagefaultError(
            f"A job's name is one line of 1 to {limits.JOB_NAME_CHARS} characters."
        )
    return name


def follow_zone(job: JobRow, old: str, new: str, now: datetime) -> None:
    """Work its next run out afresh, now that its agent has changed time zone."""
    if job.own_zone is None:
        # Its release kept no record. The agent never gives a zone, and a user who did gave another.
        job.own_zone = job.set_by != "agent" and job.timezone != old
    if job.own_zone or job.timezone == new:
        return
    if job.every_seconds and job.at_text and job.at:
        job.at = job.at.astimezone(time_zone(job.timezone)).replace(tzinfo=time_zone(new))
    job.timezone = new
    if (schedule := Schedule.of(job)).repeats:
        if job.next_at and job.next_at > now and not schedule.is_trigger:
            job.next_at = schedule.next(now)
    elif job.timed_at and (job.next_at or job.status == "paused"):
        job.at = _read_again(job, job.timed_at)
        job.next_at = job.next_at and job.at


def retime_after_setback(job: JobRow, last: JobRunRow | None, now: datetime) -> None:
    """Bring its next run back from where a clock that was ahead has put it."""
    if job.every_seconds and job.at:
        job.at = min(job.at, now + timedelta(seconds=job.every_seconds))
    schedule = Schedule.of(job)
    ahead = last.started_at - now if last else timedelta(0)
    if schedule.repeats:
        if job.next_at and not timedelta(0) < ahead < min(_SMALL_STEP, schedule.gap(now)):
            job.next_at = min(job.next_at, schedule.next(now) or job.next_at)
    elif job.next_at:
        job.next_at = min(job.next_at, _one_time(job, now) or job.next_at)
    elif last and ahead > _SMALL_STEP and job.status == "done" and last.due_at == job.at:
        ran_early = (job.timed_at or job.created_at) <= now < last.due_at
        # A reminder is worth repeating at its time. Other work, such as a payment, may not be.
        if ran_early and is_reminder(job):
            job.status, job.reason, job.next_at = "active", None, job.at


def _one_time(job: JobRow, now: datetime) -> datetime | None:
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

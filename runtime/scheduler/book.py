"""One agent's jobs: the rules for adding, changing and removing them."""

from dataclasses import dataclass, replace
from itertools import count
from urllib.parse import urlsplit

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from pagefault.foundation import limits
from pagefault.foundation.errors import ConflictError, LimitError, NotFoundError, PagefaultError
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.text import checked_text, one_line
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.queue import WorkQueue
from pagefault.runtime.scheduler.schedule import Schedule

JOBS = "jobs"
"""The kind of work whose target is a job. It is due when the job's next run is."""

GOAL_RUNS = 100
"""How many runs a goal gets unless it is given a limit."""


@dataclass(frozen=True)
class Task:
    """What a job does, whenever that may be."""

    prompt: str
    heartbeat: bool = False
    until_done: bool = False
    max_runs: int | None = None
    webhook: str | None = None
    set_by: str = "user"


def conversation_of(job: JobRow) -> str:
    return f"job/{job.name}"


class JobBook:
    def __init__(self, memory: AgentMemory, queue: WorkQueue) -> None:
        self._agent_id = memory.agent_id
        self._db = memory.db
        self._clock = memory.clock
        self._queue = queue

    def add(self, task: Task, schedule: Schedule, name: str | None = None) -> JobRow:
        fields = vars(_checked(task)) | vars(schedule)
        with self._db.write() as session:
            if name is not None and self.named(name := _checked_name(name)):
                raise ConflictError(f"A job named {name!r} exists. Remove it, or use another name.")
            now = self._clock.now()
            job = JobRow(agent_id=self._agent_id, name=name or "", created_at=now, **fields)
            session.add(job)
            session.flush()
            prefix = "reminder" if task.set_by == "agent" else "job"
            names = (f"{prefix}-{number}" for number in count(job.id))
            job.name = name or next(each for each in names if not self.named(each))
            self._start(job)
        return job

    def redefine(self, name: str, task: Task, schedule: Schedule) -> JobRow:
        """Its history and a pause stay. So does its next run, if the schedule is the same."""
        with self._db.write():
            job = self.find(name).sqlmodel_update(vars(_checked(task)))
            current = Schedule.of(job)
            if current != (replace(schedule, at=job.at) if schedule.every_seconds else schedule):
                job.sqlmodel_update(vars(schedule))
                if job.status != "paused":
                    self._start(job)
        return job

    def pause(self, name: str) -> JobRow:
        with self._db.write():
            # Once its last run has begun there is nothing to pause, and resuming would repeat it.
            if (job := self.find(name)).next_at:
                job.status, job.next_at = "paused", None
        return job

    def resume(self, name: str) -> JobRow:
        """A repeating job skips the runs that it missed meanwhile."""
        with self._db.write():
            job = self.find(name)
            if job.status == "done" and not Schedule.of(job).repeats:
                raise PagefaultError(f"{job.name} has had its one run. Run it now, or add a job.")
            if job.status != "active":
                self._start(job)
        return job

    def find(self, name_or_id: str) -> JobRow:
        wanted = checked_text("A job's name", name_or_id)
        if job := self.named(wanted) or next(iter(self.all(col(JobRow.uuid) == wanted)), None):
            return job
        raise NotFoundError(f"This agent has no job {one_line(wanted, 60)!r}. List its jobs.")

    def named(self, name: str) -> JobRow | None:
        return next(iter(self.all(col(JobRow.name) == name)), None)

    def all(self, *conditions: ColumnElement[bool]) -> list[JobRow]:
        mine = select(JobRow).where(JobRow.agent_id == self._agent_id, *conditions)
        with self._db.read() as session:
            return list(session.exec(mine.order_by(col(JobRow.id))))

    def _start(self, job: JobRow) -> None:
        schedule = Schedule.of(job)
        if job.status == "done":
            job.runs = 0
        job.status, job.reason, job.failures = "active", None, 0
        job.next_at = schedule.next(self._clock.now()) if schedule.repeats else job.at
        self._queue.schedule(JOBS, job.id, job.next_at)


def _checked(task: Task) -> Task:
    prompt = checked_text("A job's prompt", task.prompt)
    if not prompt.strip():
        raise PagefaultError("The job's prompt is empty. Say what the agent is to do.")
    if len(prompt) > limits.JOB_PROMPT_CHARS:
        raise LimitError(
            f"A job's prompt may have {limits.JOB_PROMPT_CHARS:,} characters. "
            "Keep the details in archival memory."
        )
    most = GOAL_RUNS if task.until_done and task.max_runs is None else task.max_runs
    if most is not None and not (isinstance(most, int) and 1 <= most < 2**31):
        raise PagefaultError("max_runs must be a whole number of 1 or more, such as 20.")
    if task.webhook is not None and not _is_web_address(task.webhook):
        raise PagefaultError("A webhook is an address such as https://example.org/hook.")
    return replace(task, prompt=prompt, max_runs=most)


def _checked_name(name: str) -> str:
    name = checked_text("A job's name", name)
    if not name.strip() or not name.isprintable() or len(name) > limits.JOB_NAME_CHARS:
        raise PagefaultError(
            f"A job's name is one line of 1 to {limits.JOB_NAME_CHARS} characters."
        )
    return name


def _is_web_address(text: str) -> bool:
    try:
        url = urlsplit(checked_text("A webhook", text))
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False

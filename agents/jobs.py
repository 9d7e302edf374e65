"""An agent's jobs, as a program lists, adds and controls them."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from itertools import islice

from pagefault.foundation.clock import Clock, time_zone
from pagefault.foundation.credentials.variables import variable_in
from pagefault.foundation.dates import moment
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.files import PathName
from pagefault.foundation.tables.jobs import JobRow, JobRunRow
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.items.fields import When, check_paging
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.scheduler.posts import Post, Posts
from pagefault.runtime.scheduler.runs import JobRuns
from pagefault.runtime.scheduler.schedule import HOOKS, Duration, Moment, Schedule
from pagefault.runtime.scheduler.scheduler import Scheduler
from pagefault.runtime.scheduler.store import NO_WORKER, JobSpec, JobStore, conversation_of
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.first_use import FirstUse
from pagefault.runtime.turns.inbox import Inbox
from pagefault.runtime.work.queue import WorkQueue

_UNSENT = (
    "No worker is alive, so the webhook will not get this post until one is. "
    "Start one with: pagefault worker"
)

log = logging.getLogger("pagefault")


@dataclass(frozen=True)
class Job:
    """A job as it stood when it was read."""

    id: str
    name: str
    prompt: str
    schedule: str
    """In words, such as "every 2h"."""
    timezone: str
    status: str
    """active, paused or done."""
    reason: str | None
    """Why it is paused or done, or else what is wrong with its latest run."""
    next_run: datetime | None
    """None also for a job that events set off."""
    runs: int
    conversation: str
    set_by: str
    """user or agent."""
    heartbeat: bool
    until_done: bool
    max_runs: int | None
    webhook: str | None
    hook_path: str | None
    """Where on the server it takes the webhooks that set it off."""
    worker_alive: bool = field(compare=False)
    """Without a worker it does not run by itself."""
    _times: Schedule = field(repr=False, compare=False)
    _clock: Clock = field(repr=False, compare=False)

    @property
    def cron(self) -> str | None:
        return self._times.cron

    @property
    def once_at(self) -> datetime | None:
        return None if self._times.every_seconds else self._times.at

    @property
    def trigger(self) -> str | None:
        """What sets it off, if no time does: a "change" in a folder, or a "webhook"."""
        return "change" if self._times.on_change else "webhook" if self.hook_path else None

    @property
    def version(self) -> str:
        """It changes with the job's status and definition. Give it as `if_version` to act only on
        the job that you saw."""
        what = self.prompt, self.heartbeat, self.until_done, self.max_runs
        return digest_of(ascii((*what, self.schedule, self.timezone, self.status)).encode())[:16]

    def upcoming(self, count: int = 3, *, after: When | None = None) -> list[datetime]:
        """The next times on its schedule, in its time zone, whatever its status."""
        check_paging(count, 0)
        zone, now = time_zone(self.timezone), self._clock.now()
        times = self._times.after(now if after is None else moment(after, zone, now))
        return [time.astimezone(zone) for time in islice(times, count)]


@dataclass(frozen=True)
class JobRun:
    """One run of a job."""

    due_at: datetime
    started_at: datetime
    ended_at: datetime | None
    outcome: str
    """running, posted, silent, unchanged, interrupted, budget, lapsed, failed or cancelled. Or the
    limit that a goal met, or before which a run stopped: max_steps, max_seconds or repeating."""
    text: str
    """What the user was told."""
    error: str | None
    """Why it could not do all its work or, while it is running, what holds it up."""
    webhook_pending: bool
    """Its post has yet to be sent to the job's webhook, which a worker does."""


@dataclass(eq=False, repr=False)
class Jobs:
    """An agent's scheduled jobs. Wherever one is asked for, its name, id or `Job` will do."""

    _memory: AgentMemory
    _queue: WorkQueue
    _scheduler: Scheduler
    _job_runs: JobRuns
    _posts: Posts
    _inbox: Inbox
    _approvals: ApprovalStore
    _runner: TurnRunner
    _first_use: FirstUse

    def __post_init__(self) -> None:
        self._store = JobStore(self._memory, self._queue)

    def add(
        self,
        prompt: str,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        at: Moment | None = None,
        on_change: PathName | None = None,
        on_webhook: str | None = None,
        timezone: str | tzinfo | None = None,
        name: str | None = None,
        heartbeat: bool = False,
        until_done: bool = False,
        max_runs: int | None = None,
        webhook: str | None = None,
        webhook_secret: str | None = None,
        replace: bool = False,
    ) -> Job:
        """Schedule a prompt, by one of `cron`, `every` and `at`. The time zone is the agent's
        unless given.

        Or have events set it off: `on_change` is a folder that the agent may read, and
        `on_webhook` names the variable with the secret of signed webhooks, as "${NAME}".

        A `heartbeat` calls no model while nothing has changed. With `until_done`, the prompt is a
        goal that the agent may mark as reached. `replace` redefines the job of this name, if there
        is one, and keeps its history.

        Each post also goes to the `webhook`, signed if `webhook_secret` names a variable.
        """
        zone = self._memory.zone.key if timezone is None else timezone
        now, watches = self._memory.clock.now(), self._scheduler.watches
        schedule = Schedule.read(now, zone, cron, every, at, on_change, on_webhook)
        look = schedule.on_change and watches.look(self._memory.agent_id, schedule.on_change)
        if look and look.error:
            raise PagefaultError(look.error)
        secret = None if webhook_secret is None else variable_in(webhook_secret, "webhook_secret")
        spec = JobSpec(
            prompt, heartbeat, until_done, max_runs, webhook, secret, own_zone=timezone is not None
        )
        with self._memory.db.write():
            row = self._store.add(spec, schedule, name, redefine=replace)
            if look:
                watches.begin(row, look)
        return self._started(row)

    def get(self, job: Job | str) -> Job:
        """The job as it stands now."""
        return self._job(self._store.find(_key(job)))

    def pause(self, job: Job | str, *, if_version: str | None = None) -> Job:
        """Start no more runs. One that has begun goes on to its end."""
        with self._memory.db.write():
            row = self._store.pause(self._seen(job, if_version).uuid)
        return self._job(row)

    def resume(self, job: Job | str, *, if_version: str | None = None) -> Job:
        """Put a job back on its schedule. It skips the runs that it missed meanwhile."""
        with self._memory.db.write():
            row = self._store.resume(self._seen(job, if_version).uuid)
        return self._started(row)

    def set_timezone(self, job: Job | str, timezone: str, *, if_version: str | None = None) -> Job:
        """Read its schedule in another time zone, so that "at 8" is 8 o'clock there."""
        with self._memory.db.write():
            row = self._store.set_zone(self._seen(job, if_version).uuid, timezone)
        return self._job(row)

    def run(self, job: Job | str, *, wait: bool = True, if_version: str | None = None) -> JobRun:
        """Run it now, beside its schedule. With `wait=False` the run is left to a worker."""
        # There may be no worker to end a run whose request for approval has lapsed.
        running = self._job_runs.running(self._store.find(_key(job)))
        if running and running.turn_id and self._approvals.has_lapsed_for(running.turn_id):
            self._runner.cancel(self._inbox.get(running.turn_id))
        with self._memory.db.write():
            if running := self._job_runs.running(row := self._seen(job, if_version)):
                cause = f" It is held up: {running.error}" if running.error else ""
                raise ConflictError(f"A run of {row.name} is under way. Wait for it to end.{cause}")
            run = self._scheduler.start(row, self._memory.clock.now(), followed=wait)
        if wait:
            self._runner.follower(self._inbox.get(run.turn_id or 0)).wait()
        [ran] = self._runs(self._job_runs.get(run.id) or run)
        if (ran.webhook_pending or not wait) and not self._queue.has_worker():
            log.warning(_UNSENT if wait else NO_WORKER)
        return ran

    def remove(self, job: Job | str, *, if_version: str | None = None) -> None:
        """Delete a job, and cancel a run that has begun. Its posts stay in recall memory."""
        with self._memory.db.write():
            running = self._job_runs.running(row := self._seen(job, if_version))
            self._store.remove(row)
        if running and running.turn_id:
            self._runner.cancel(self._inbox.get(running.turn_id))

    def history(self, job: Job | str, *, last: int | None = None, offset: int = 0) -> list[JobRun]:
        """A job's runs, oldest first. `last` keeps the newest, after skipping `offset` of them."""
        check_paging(last, offset)
        return list(self._runs(*self._job_runs.history(self._store.find(_key(job)), last, offset)))

    def take_posts(self) -> list[Post]:
        """What jobs have told the user since this was last called, in any process."""
        return self._posts.take_unread(self._memory.agent_id)

    def latest(self, *, limit: int = 50, offset: int = 0) -> list[Job]:
        """One page of jobs, the last one added first. Those that are done come after the rest."""
        check_paging(limit, offset)
        alive = self._queue.has_worker()
        return [self._job(row, alive) for row in self._store.latest(limit, offset)]

    def list(self) -> list[Job]:
        """The agent's jobs, oldest first, with those that are done."""
        alive = self._queue.has_worker()
        return [self._job(row, alive) for row in self._store.all()]

    def _seen(self, job: Job | str, version: str | None) -> JobRow:
        row = self._store.find(_key(job))
        if version is not None and version != self._job(row).version:
            raise ConflictError(
                f"{row.name} was changed meanwhile, so nothing was done. Check it, and try again."
            )
        return row

    def _started(self, row: JobRow) -> Job:
        """A program may well add many jobs before it starts its worker, so it is warned once."""
        job = self._job(row)
        if row.next_at and not job.worker_alive and self._first_use.in_process(NO_WORKER):
            log.warning(NO_WORKER)
        return job

    def _job(self, row: JobRow, alive: bool | None = None) -> Job:
        schedule = Schedule.of(row)
        next_at = None if schedule.is_trigger else row.next_at
        return Job(
            **row.model_dump(include=Job.__annotations__.keys() - {"id"}),
            id=row.uuid,
            schedule=str(schedule),
            next_run=next_at and next_at.astimezone(time_zone(row.timezone)),
            hook_path=HOOKS + row.uuid if row.on_webhook else None,
            conversation=conversation_of(row),
            worker_alive=self._queue.has_worker() if alive is None else alive,
            _times=schedule,
            _clock=self._memory.clock,
        )

    def _runs(self, *runs: JobRunRow) -> Iterator[JobRun]:
        awaiting = self._posts.notices.awaiting_webhook(self._memory.agent_id)
        for run in runs:
            text, unsent = "", run.post_ref in awaiting
            with suppress(NotFoundError):
                text = self._memory.find(run.post_ref).text if run.post_ref else ""
            yield JobRun(
                run.due_at, run.started_at, run.ended_at, run.outcome, text, run.error, unsent
            )


def _key(job: Job | str) -> str:
    return job.id if isinstance(job, Job) else job

"""Starts each job's run when it is due.

A run is a turn in the job's own conversation. It is accepted in the same commit that moves the job
on to its next time, so no crash can lose or double it; from there the inbox sees it through.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from pagefault.foundation import lanes
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.jobs import JobRow, JobRunRow
from pagefault.foundation.tables.work import TurnStatus
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.scheduler import prompt, store
from pagefault.runtime.scheduler.posts import Posts
from pagefault.runtime.scheduler.runs import PATIENCE, JobRuns, core_mark, in_words, mark_progress
from pagefault.runtime.scheduler.schedule import Schedule
from pagefault.runtime.scheduler.store import JOBS, conversation_of
from pagefault.runtime.turns.inbox import Inbox, Submission
from pagefault.runtime.work.queue import Lease, WorkQueue

_NEWEST = 8
"""How many of a scope's new items a heartbeat is told of."""

_OWNER = select(JobRow.agent_id).filter_by(id=bindparam("job"))


@dataclass
class Scheduler:
    db: Database
    clock: Clock
    queue: WorkQueue
    inbox: Inbox
    runs: JobRuns
    posts: Posts
    memory_of: Callable[[int], AgentMemory]
    agent_of: Callable[[int], AgentRow]

    def work(self, lease: Lease) -> None:
        """Start the job's run if one is due. If the last is still going, its end looks again."""
        agent_id = self.db.first(_OWNER, job=lease.target) or 0
        with self.queue.fenced(lease, lanes.agent(agent_id)) as session:
            job, now, again = session.get(JobRow, lease.target), self.clock.now(), None
            if job and (running := self.runs.running(job)):
                reminds = prompt.is_reminder(job)
                again = (self._remind_beside if reminds else self._tell_if_stuck)(job, running)
            elif job and job.next_at:
                if job.at and job.timed_at and job.timed_at <= now < job.at:
                    job.next_at = job.at  # If a clock that was behind brought it forward.
                if (due_at := job.next_at) <= now:
                    job.next_at = Schedule.of(job).next(now)
                    if job.heartbeat:
                        self._start_if_news(session, job, due_at)
                    elif self.runs.is_over_budget(job):
                        self.runs.skip_over_budget(job, due_at)
                    else:
                        self.start(job, due_at)
                again = job.next_at
            self.queue.release(lease, again)

    def start(
        self, job: JobRow, due_at: datetime, *, news: Sequence[str] = (), followed: bool = False
    ) -> JobRunRow:
        """Call it inside the write that read `job`."""
        with self.db.write() as session:
            now, memory = self.clock.now(), self.memory_of(job.agent_id)
            job.runs += 1
            text, tools = prompt.for_run(job, due_at, now, news), self.agent_of(job.agent_id).tools
            submission = Submission(text, conversation_of(job), job=job.name)
            turn = self.inbox.accept(memory, submission, tools, followed=followed)
            if job.until_done:
                mark_progress(memory, job, turn)
            run = JobRunRow(job_id=job.id, turn_id=turn.id, due_at=due_at, started_at=now)
            session.add(run)
        return run

    def after_setback(self, job_ids: Collection[int]) -> None:
        """These jobs were timed by a clock that has since gone back. Others may have run early."""
        now = self.clock.now()
        early = select(JobRow.id).where(JobRow.status == "done", col(JobRow.at) > now)
        with self.db.write() as session:
            for job_id in {*job_ids, *session.exec(early)}:
                if job := session.get(JobRow, job_id):
                    zone = self.memory_of(job.agent_id).zone.key
                    store.follow_zone(job, zone, zone, now)  # For one from an older store.
                    last_run = next(iter(self.runs.history(job, 1)), None)
                    store.retime_after_setback(job, last_run, now)
                    if job.next_at:
                        self.queue.schedule(JOBS, job.id, job.next_at)

    def _remind_beside(self, job: JobRow, run: JobRunRow) -> datetime | None:
        """While a run is held up, its reminder's later times still come. Returns the next."""
        if not (run.post_ref and job.next_at):
            return None
        if job.next_at <= (now := self.clock.now()):
            job.next_at = Schedule.of(job).next(now)
            self.posts.add(job.agent_id, prompt.reminder_text(job), job)
        return job.next_at

    def _tell_if_stuck(self, job: JobRow, run: JobRunRow) -> datetime | None:
        """A run that cannot begin never fails, so nothing else would tell the user of it."""
        if run.post_ref or not run.error:
            return None
        if self.inbox.get(run.turn_id or 0).status != TurnStatus.QUEUED:
            return None
        if self.clock.now() < run.started_at + PATIENCE:
            return run.started_at + PATIENCE
        text = f"{in_words(job)} is due, but has not begun. {run.error}"
        run.post_ref = self.posts.add(job.agent_id, text, job)
        return None

    def _start_if_news(self, session: Session, job: JobRow, due_at: datetime) -> None:
        memory, now = self.memory_of(job.agent_id), self.clock.now()
        # The marks first, so that what others write in between is still news next time.
        seen, job.seen = job.seen, _marks(memory)
        news = heartbeat_news(memory, seen)
        if news or not job.next_at:
            self.start(job, due_at, news=news)
        else:
            skipped = JobRunRow(job_id=job.id, due_at=due_at, started_at=now, ended_at=now)
            skipped.outcome = "unchanged"
            session.add(skipped)


def heartbeat_news(memory: AgentMemory, seen: dict[str, int]) -> list[str]:
    """What a heartbeat has not looked at: refs of the newest items, and core memory if it differs.
    What the agent wrote for itself is no news, or every run would call for another."""
    changed = []
    for scope in memory.scopes():
        newest = memory.added_by_others(scope, after=seen.get(str(scope), 0))[:_NEWEST]
        changed += [memory.refs.of(row) for row in reversed(newest)]
    return changed + ["core memory"] * (seen.get("core") != core_mark(memory)["core"])


def _marks(memory: AgentMemory) -> dict[str, int]:
    """How far the recall log and each archive have come, and the state of core memory."""
    ends = memory.log.last_sequences(memory.scopes())
    return {str(scope): end for scope, end in ends.items()} | core_mark(memory)

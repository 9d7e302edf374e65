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
from pagefault.foundation.tables.jobs import JobEventRow, JobRow, JobRunRow
from pagefault.foundation.tables.work import TurnStatus
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.scheduler import prompt, store
from pagefault.runtime.scheduler.answers import answers_to
from pagefault.runtime.scheduler.endings import job_in_words, mark_progress
from pagefault.runtime.scheduler.events import Events
from pagefault.runtime.scheduler.posts import NO_TURN, Posts
from pagefault.runtime.scheduler.runs import PATIENCE, JobRuns, core_mark
from pagefault.runtime.scheduler.schedule import Schedule
from pagefault.runtime.scheduler.store import JOBS, conversation_of
from pagefault.runtime.scheduler.watching import Look, Watches
from pagefault.runtime.turns.inbox import Inbox, Submission
from pagefault.runtime.work.queue import Lease, WorkQueue

_NEWEST = 8
"""How many of a scope's new items a heartbeat is told of."""
_LOOKED_BACK = 50
_HELD_BACK = "Its folder has set it off as often as it may, so further changes wait and are merged."

_JOB = select(JobRow).filter_by(id=bindparam("job"))


@dataclass
class Scheduler:
    db: Database
    clock: Clock
    queue: WorkQueue
    inbox: Inbox
    runs: JobRuns
    posts: Posts
    watches: Watches
    memory_of: Callable[[int], AgentMemory]
    agent_of: Callable[[int], AgentRow]

    def work(self, lease: Lease) -> None:
        """Start the job's run if one is due. If the last is still going, its end looks again."""
        found = self.db.first(_JOB, job=lease.target)
        folder = found and found.next_at and found.on_change
        look = self.watches.look(found.agent_id, folder) if found and folder else None
        with self.queue.fenced(lease, lanes.agent(found.agent_id if found else 0)) as session:
            job, now, again = session.get(JobRow, lease.target), self.clock.now(), None
            if job and (running := self.runs.running(job)):
                reminds = prompt.is_reminder(job)
                again = (self._remind_beside if reminds else self._tell_if_stuck)(job, running)
            elif job and job.next_at:
                if job.at and job.timed_at and job.timed_at <= now < job.at:
                    job.next_at = job.at  # If a clock that was behind brought it forward.
                if (due_at := job.next_at) <= now:
                    job.next_at = Schedule.of(job).next(now)
                    if Schedule.of(job).is_trigger:
                        self._start_if_events(job, look)
                    elif job.heartbeat:
                        self._start_if_news(session, job, due_at)
                    elif self.runs.is_over_budget(job):
                        self.runs.skip_over_budget(job, due_at)
                    else:
                        self.start(job, due_at)
                again = job.next_at
            self.queue.release(lease, again)

    def start(
        self,
        job: JobRow,
        due_at: datetime,
        *,
        news: Sequence[str] = (),
        events: Sequence[JobEventRow] = (),
        followed: bool = False,
    ) -> JobRunRow:
        """Call it inside the write that read `job`, and its `events` if they have been read."""
        with self.db.write() as session:
            now, memory = self.clock.now(), self.memory_of(job.agent_id)
            job.runs += 1
            if not events and Schedule.of(job).is_trigger:
                events = Events(memory, job).for_next_run()
            answers = self._answers(memory, job)
            text = prompt.for_run(job, due_at, now, news, [event.ref for event in events])
            submission = Submission(text, conversation_of(job), job=job.name)
            tools = self.agent_of(job.agent_id).tools
            turn = self.inbox.accept(memory, submission, tools, followed=followed)
            for event in events:
                event.turn_id = turn.id
            # Events are what the turn has read from outside. An answer belongs to the chat's turn.
            shown = [*((e.ref, turn.id) for e in events), *((ref, NO_TURN) for ref in answers)]
            for ref, turn_id in shown:
                memory.conversations.add_arrival(turn.conversation_id, ref, turn_id, len(shown))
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

    def _answers(self, memory: AgentMemory, job: JobRow) -> list[str]:
        """What the user has said of it since the last run that the model had a turn at."""
        if prompt.is_unconditional(job):
            return []
        runs = self.runs.history(job, _LOOKED_BACK)
        turns = self.inbox.get_many([run.turn_id for run in runs if run.turn_id]).values()
        began = [memory.refs.id_of(t.input_ref) or 0 for t in turns if t.input_ref and t.steps]
        return answers_to(memory, job, after=max(began, default=0))

    def _start_if_events(self, job: JobRow, look: Look | None) -> None:
        memory, now = self.memory_of(job.agent_id), self.clock.now()
        if look and look.folder == job.on_change:
            job.next_at = max(job.next_at or now, now + look.rest)
            job.reason = look.error or next((run.error for run in self.runs.history(job, 1)), None)
            if not look.error:
                self.watches.compare(memory, job, look)
        if not (taken := (events := Events(memory, job)).for_next_run()):
            return
        if job.on_change and (until := self.runs.held_back_until(job)):
            job.next_at, job.reason = until, _HELD_BACK
            return
        if events.count_waiting() > len(taken):
            job.next_at = now
        self.start(job, now, events=taken)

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
        text = f"{job_in_words(job)} is due, but has not begun. {run.error}"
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

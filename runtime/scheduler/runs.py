"""Starts and ends the runs of jobs. Each of the two is one transaction.

A run is a turn in the job's own conversation. It is accepted in the same commit that moves the job
on to its next time, so no crash can lose or double it; from there the inbox sees it through.
"""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from pagefault.foundation import lanes
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import BudgetError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.approvals import ApprovalRow
from pagefault.foundation.tables.jobs import JobRow, JobRunRow
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.scheduler import (
    budget,
    endings,
    heartbeat,
    lessons,
    prompt,
    reminders,
    retiming,
)
from pagefault.runtime.scheduler.budget import ReminderBudget
from pagefault.runtime.scheduler.endings import Ending
from pagefault.runtime.scheduler.posts import Posts
from pagefault.runtime.scheduler.schedule import Schedule
from pagefault.runtime.scheduler.store import JOBS, conversation_of
from pagefault.runtime.settings import Settings
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.inbox import Inbox
from pagefault.runtime.work.queue import Lease, WorkQueue

_MOST_REPLIES = 3
"""That a model is asked for in one run, while they are empty."""
_LEAST_TO_DECIDE = timedelta(days=1)
"""How long a request for approval may hold up its job's next run."""
_PATIENCE = timedelta(minutes=15)
"""How long a run may wait for a process that has its tools before the user is told."""
_WAITS = "waits for your approval. See: pagefault approvals"
_HELD = "read untrusted text, so a change that it made awaits your review. See: pagefault approvals"

_OWNER = select(JobRow.agent_id).filter_by(id=bindparam("job"))
_OF_TURN = select(JobRow).join(JobRunRow).where(JobRunRow.turn_id == bindparam("turn"))


@dataclass
class Scheduler:
    db: Database
    clock: Clock
    queue: WorkQueue
    inbox: Inbox
    posts: Posts
    approvals: ApprovalStore
    budget: ReminderBudget
    memory_of: Callable[[int], AgentMemory]
    settings_of: Callable[[int], Settings]

    def work(self, lease: Lease) -> None:
        """Start the job's run if one is due. If the last is still going, its end looks again."""
        agent_id = self.db.first(_OWNER, job=lease.target) or 0
        with self.queue.fenced(lease, lanes.agent(agent_id)) as session:
            job, now, again = session.get(JobRow, lease.target), self.clock.now(), None
            if job and (running := self.running(job)):
                reminds = reminders.is_reminder(job)
                again = (self._remind_beside if reminds else self._tell_if_stuck)(job, running)
            elif job and job.next_at:
                if job.at and job.timed_at and job.timed_at <= now < job.at:
                    job.next_at = job.at  # If a clock that was behind brought it forward.
                if (due_at := job.next_at) <= now:
                    job.next_at = Schedule.of(job).next(now)
                    if job.heartbeat:
                        self._start_if_news(session, job, due_at)
                    elif self._is_over_budget(job):
                        self._post_without_a_turn(session, job, due_at)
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
            turn = self.inbox.accept(
                memory,
                conversation_of(job),
                prompt.for_run(job, due_at, now, news),
                tools=list(session.get_one(AgentRow, job.agent_id).tools),
                job=job.name,
                followed=followed,
            )
            if job.until_done:
                endings.mark_progress(memory, job, turn)
            run = JobRunRow(job_id=job.id, turn_id=turn.id, due_at=due_at, started_at=now)
            session.add(run)
        return run

    def history(self, job: JobRow, last: int | None) -> list[JobRunRow]:
        """Oldest first."""
        newest = select(JobRunRow).filter_by(job_id=job.id).order_by(col(JobRunRow.id).desc())
        with self.db.read() as session:
            return list(session.exec(newest.limit(last)))[::-1]

    def running(self, job: JobRow) -> JobRunRow | None:
        return next((run for run in self.history(job, 1) if run.outcome == "running"), None)

    def before_step(self, turn: TurnRow) -> None:
        if (job := self._job_of(turn)) and self._is_over_budget(job):
            raise BudgetError(budget.SPENT)

    def after_reply(self, turn: TurnRow, text: str) -> str | None:
        """Ask again for an answer. The turn goes on, so that none of its calls is repeated."""
        if not (job := self._job_of(turn)) or prompt.read_answer(job, text):
            return None
        said = endings.said_in(self.memory_of(job.agent_id), turn, "assistant")
        return prompt.asking_again(job) if sum(not r.parts for r in said) < _MOST_REPLIES else None

    def turn_changed(self, turn: TurnRow) -> None:
        """Part of the commit that ends a job's turn, makes it wait, or notes a failed attempt."""
        with self.db.write() as session:
            run = session.exec(select(JobRunRow).filter_by(turn_id=turn.id)).first()
            if not run or (run.ended_at and turn.stop_reason == "cancelled"):
                return
            job = session.get_one(JobRow, run.job_id)
            if turn.status not in UNFINISHED:
                self._finish(session, job, run, turn)
            elif turn.status == TurnStatus.WAITING:
                self._wait_for_approval(job, run, turn)
            elif not run.ended_at:
                run.error = turn.error
                if job.status == "active":
                    job.reason = turn.error
                self._remind_meanwhile(job, run, turn)
                if turn.status == TurnStatus.QUEUED:
                    self.queue.schedule(JOBS, job.id, run.started_at + _PATIENCE)

    def after_setback(self, job_ids: Collection[int]) -> None:
        """These jobs were timed by a clock that has since gone back. Others may have run early."""
        now = self.clock.now()
        early = select(JobRow.id).where(JobRow.status == "done", col(JobRow.at) > now)
        with self.db.write() as session:
            for job_id in {*job_ids, *session.exec(early)}:
                if job := session.get(JobRow, job_id):
                    zone = self.memory_of(job.agent_id).zone.key
                    retiming.follow_zone(job, zone, zone, now)  # For one from an older store.
                    retiming.after_setback(job, next(iter(self.history(job, 1)), None), now)
                    if job.next_at:
                        self.queue.schedule(JOBS, job.id, job.next_at)

    def _finish(self, session: Session, job: JobRow, run: JobRunRow, turn: TurnRow) -> None:
        memory = self.memory_of(job.agent_id)
        ending = endings.ending_of(memory, job, turn, self.settings_of(job.agent_id))
        if ending.outcome == "budget" and self._is_over_budget(job):
            ending = endings.OVER_BUDGET
        held = session.exec(select(ApprovalRow.id).filter_by(written_in=turn.id)).first()
        self._end(job, run, ending, turn, f"{endings.in_words(job)} {_HELD}" if held else "")
        lessons.record_outcome(memory, job, turn, run)
        if job.heartbeat:
            job.seen = {} if run.error else job.seen | heartbeat.core_mark(memory)
        if job.next_at:
            self.queue.schedule(JOBS, job.id, job.next_at)
        agent = session.get_one(AgentRow, job.agent_id).name
        logging.getLogger("pagefault").info("%s's job %s: %s.", agent, job.name, run.outcome)

    def _end(
        self, job: JobRow, run: JobRunRow, ending: Ending, turn: TurnRow | None, held: str = ""
    ) -> None:
        now, spent = self.clock.now(), ""
        again = [each.outcome for each in self.history(job, 2)[:-1]] == [ending.outcome]
        if ending == endings.OVER_BUDGET:
            spent = self.budget.notice(job, self.settings_of(job.agent_id))
        run.outcome, run.error, run.ended_at = ending.outcome, ending.error, now
        left_out = ending.error or (ending.text and not reminders.is_given_by(job, ending.text))
        reminder = reminders.own_text(job) if left_out and not run.post_ref else ""
        news = [reminder, ending.text, endings.advance(job, run, ending, now, again), spent, held]
        if text := "\n\n".join(filter(None, news)):
            run.post_ref = self.posts.add(self.memory_of(job.agent_id), job, text, turn)

    def _wait_for_approval(self, job: JobRow, run: JobRunRow, turn: TurnRow) -> None:
        if job.next_at:
            self.approvals.hasten(turn, max(job.next_at, self.clock.now() + _LEAST_TO_DECIDE))
        self._remind_meanwhile(job, run, turn)
        self.posts.add(self.memory_of(job.agent_id), job, f"{endings.in_words(job)} {_WAITS}", turn)

    def _remind_meanwhile(self, job: JobRow, run: JobRunRow, turn: TurnRow) -> None:
        """A reminder is due now, however long its run is held up."""
        if not run.post_ref and (text := reminders.own_text(job)):
            run.post_ref = self.posts.add(self.memory_of(job.agent_id), job, text, turn)
            if job.next_at:
                self.queue.schedule(JOBS, job.id, job.next_at)

    def _remind_beside(self, job: JobRow, run: JobRunRow) -> datetime | None:
        """While a run is held up, its reminder's later times still come. Returns the next."""
        if not (run.post_ref and job.next_at):
            return None
        if job.next_at <= (now := self.clock.now()):
            job.next_at = Schedule.of(job).next(now)
            self.posts.add(self.memory_of(job.agent_id), job, reminders.own_text(job), None)
        return job.next_at

    def _tell_if_stuck(self, job: JobRow, run: JobRunRow) -> datetime | None:
        """A run that cannot begin never fails, so nothing else would tell the user of it."""
        if (
            run.post_ref
            or not run.error
            or self.inbox.get(run.turn_id or 0).status != TurnStatus.QUEUED
        ):
            return None
        if self.clock.now() < run.started_at + _PATIENCE:
            return run.started_at + _PATIENCE
        text = f"{endings.in_words(job)} is due, but has not begun. {run.error}"
        run.post_ref = self.posts.add(self.memory_of(job.agent_id), job, text, None)
        return None

    def _job_of(self, turn: TurnRow) -> JobRow | None:
        return self.db.first(_OF_TURN, turn=turn.id)

    def _is_over_budget(self, job: JobRow) -> bool:
        return job.set_by == "agent" and self.budget.is_spent(job, self.settings_of(job.agent_id))

    def _post_without_a_turn(self, session: Session, job: JobRow, due_at: datetime) -> None:
        """A turn would leave its message in the window, to be paid for tomorrow."""
        job.runs += 1
        session.add(run := JobRunRow(job_id=job.id, due_at=due_at, started_at=self.clock.now()))
        self._end(job, run, endings.OVER_BUDGET, None)

    def _start_if_news(self, session: Session, job: JobRow, due_at: datetime) -> None:
        memory, now = self.memory_of(job.agent_id), self.clock.now()
        # The marks first, so that what others write in between is still news next time.
        seen, job.seen = job.seen, heartbeat.marks(memory)
        news = heartbeat.news(memory, seen)
        if news or not job.next_at:
            self.start(job, due_at, news=news)
        else:
            skipped = JobRunRow(job_id=job.id, due_at=due_at, started_at=now, ended_at=now)
            skipped.outcome = "unchanged"
            session.add(skipped)

"""The runs of jobs once they have begun: their rows, their budget, and the posts that follow
their turns."""

import logging
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import col, select

from pagefault.foundation import limits
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import BudgetError
from pagefault.foundation.tables.jobs import JobRow, JobRunRow
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.scheduler import prompt
from pagefault.runtime.scheduler.endings import (
    BUDGET_SPENT,
    OVER_BUDGET,
    Ending,
    advance,
    ending_of,
    job_in_words,
    messages_in,
    record_lesson,
)
from pagefault.runtime.scheduler.events import Events
from pagefault.runtime.scheduler.posts import Posts
from pagefault.runtime.scheduler.schedule import Schedule
from pagefault.runtime.scheduler.store import JOBS
from pagefault.runtime.scheduler.watching import Watches
from pagefault.runtime.settings import Settings
from pagefault.runtime.spending.ledger import FAILED, Ledger
from pagefault.runtime.spending.prices import Cap
from pagefault.runtime.turns import approvals
from pagefault.runtime.work.queue import WorkQueue

_MOST_REPLIES = 3
"""That a model is asked for in one run, while they are empty."""
_LEAST_TO_DECIDE = timedelta(days=1)
"""How long a request for approval may hold up its job's next run."""
PATIENCE = timedelta(minutes=15)
"""How long a run may wait for a process that has its tools before the user is told."""
_IF_UNREPORTED = 4_000
"""Tokens for each call to a server that reports no usage."""
_WAITS = "waits for your approval. See: pagefault approvals"
_HELD = "made a change that awaits your review. See: pagefault approvals"


log = logging.getLogger("pagefault")

_OF_TURN = select(JobRow).join(JobRunRow).where(JobRunRow.turn_id == bindparam("turn"))


@dataclass
class JobRuns:
    db: Database
    clock: Clock
    queue: WorkQueue
    posts: Posts
    watches: Watches
    ledger: Ledger
    memory_of: Callable[[int], AgentMemory]
    settings_of: Callable[[int], Settings]

    def get(self, id: int) -> JobRunRow | None:
        with self.db.read() as session:
            return session.get(JobRunRow, id)

    def history(self, job: JobRow, last: int | None, offset: int = 0) -> list[JobRunRow]:
        """Oldest first."""
        newest = select(JobRunRow).filter_by(job_id=job.id).order_by(col(JobRunRow.id).desc())
        with self.db.read() as session:
            return list(session.exec(newest.limit(last).offset(offset or None)))[::-1]

    def running(self, job: JobRow) -> JobRunRow | None:
        return next((run for run in self.history(job, 1) if run.outcome == "running"), None)

    def check_budget(self, turn: TurnRow) -> None:
        if (job := self._job_of(turn)) and self.is_over_budget(job):
            raise BudgetError(BUDGET_SPENT)

    def tokens_left(self, turn: TurnRow) -> int | None:
        """Of today's budget, if the run has one."""
        return self._tokens_left(job) if (job := self._job_of(turn)) else None

    def writing(self, turn: TurnRow, calls: list[dict[str, Any]]) -> AbstractContextManager[None]:
        """Around the calls of a turn that may write files, given by their arguments."""
        if not (turn.job and calls and (job := self._job_of(turn)) and job.on_change):
            return nullcontext()
        arguments = (str(value) for call in calls for value in call.values())
        return self.watches.ignoring_own(job, "\n".join(arguments))

    def held_back_until(self, job: JobRow) -> datetime | None:
        """If its folder has set it off as often as it may."""
        now, runs = self.clock.now(), self.history(job, max(limits.WATCHED_RUNS.values()))
        free_at = (
            min(runs[-most].started_at, now) + timedelta(hours=hours)
            for hours, most in limits.WATCHED_RUNS.items()
            if len(runs) >= most
        )
        return max((at for at in free_at if at > now), default=None)

    def objection_to(self, turn: TurnRow, text: str) -> str | None:
        """What to tell the model if this reply is no answer, and so cannot end the run. The turn
        goes on, so that none of its calls is repeated."""
        if not (job := self._job_of(turn)) or prompt.read_answer(job, turn, text):
            return None
        replies = messages_in(self.memory_of(job.agent_id), turn, "assistant")
        tries = sum(not reply.parts for reply in replies)
        return prompt.asking_again(job) if tries < _MOST_REPLIES else None

    def tell(self, turn: TurnRow, notice: str) -> None:
        """Post what only the user can mend, since nobody watches a job's turn. Once a day."""
        with self.db.write() as session:
            if known := self._job_of(turn):
                job = session.get_one(JobRow, known.id)
                mark, today = f"told {zlib.crc32(notice.encode())}", self.clock.now().toordinal()
                if job.seen.get(mark) != today:
                    job.seen = job.seen | {mark: today}
                    self.posts.add(job.agent_id, f"{job_in_words(job)}: {notice}", job, turn)

    def turn_changed(self, turn: TurnRow) -> None:
        """Part of the commit that ends a job's turn, makes it wait, or notes a failed attempt."""
        with self.db.write() as session:
            run = session.exec(select(JobRunRow).filter_by(turn_id=turn.id)).first()
            if not run or (run.ended_at and turn.stop_reason == "cancelled"):
                return
            job = session.get_one(JobRow, run.job_id)
            if turn.status not in UNFINISHED:
                self._finish(job, run, turn)
            elif turn.status == TurnStatus.WAITING:
                self._wait_for_approval(job, run, turn)
            elif not run.ended_at:
                run.error = turn.error
                if job.status == "active":
                    job.reason = turn.error
                self._remind_meanwhile(job, run, turn)
                if turn.status == TurnStatus.QUEUED:
                    self.queue.schedule(JOBS, job.id, run.started_at + PATIENCE)

    def skip_over_budget(self, job: JobRow, due_at: datetime) -> None:
        """Post a reminder without a turn, which would leave its message in the window, to be paid
        for tomorrow."""
        with self.db.write() as session:
            job.runs += 1
            session.add(run := JobRunRow(job_id=job.id, due_at=due_at, started_at=self.clock.now()))
            self._end(job, run, OVER_BUDGET, None)

    def is_over_budget(self, job: JobRow) -> bool:
        """Whether the agent set this job itself, and such jobs have used up today's tokens."""
        return (left := self._tokens_left(job)) is not None and left <= 0

    def _tokens_left(self, job: JobRow) -> int | None:
        if job.set_by != "agent":
            return None
        settings = self.settings_of(job.agent_id)
        if (most := settings.reminder_daily_tokens) is None:
            return None
        start, end = self._today(settings)
        its_own = select(JobRow.name).filter_by(agent_id=job.agent_id, set_by="agent")
        with self.db.read() as session:
            names = set(session.exec(its_own))
        totals = self.ledger.totals(job.agent_id, start, end, itemized=True)
        spent = (
            calls.tokens or _IF_UNREPORTED * calls.count
            for (_, name, _, outcome), calls in totals
            if name in names and outcome != FAILED
        )
        return most - sum(spent)

    def _end(
        self, job: JobRow, run: JobRunRow, ending: Ending, turn: TurnRow | None, held: str = ""
    ) -> None:
        now, spent = self.clock.now(), ""
        again = [each.outcome for each in self.history(job, 2)[:-1]] == [ending.outcome]
        if ending == OVER_BUDGET:
            spent = self._budget_notice(job)
        run.outcome, run.error, run.ended_at = ending.outcome, ending.error, now
        left_out = ending.error or (ending.text and not prompt.gives_reminder(job, ending.text))
        reminder = prompt.reminder_text(job) if left_out and not run.post_ref else ""
        news = [reminder, ending.text, advance(job, run, ending, now, again), spent, held]
        if text := "\n\n".join(filter(None, news)):
            run.post_ref = self.posts.add(job.agent_id, text, job, turn, notify=text != held)

    def _finish(self, job: JobRow, run: JobRunRow, turn: TurnRow) -> None:
        memory = self.memory_of(job.agent_id)
        ending = ending_of(memory, job, turn, self.settings_of(job.agent_id))
        if ending.outcome == "budget" and self.is_over_budget(job):
            ending = replace(OVER_BUDGET, text=ending.text)
        if ending.error and Schedule.of(job).is_trigger:
            ending = replace(ending, is_final=turn.steps > 0)
            if not ending.is_final:
                Events(memory, job).give_back(turn.id)
                job.next_at = job.next_at and self.clock.now() + PATIENCE
        held = approvals.has_held_writes(self.db, turn)
        if turn.notices and ending.failed:
            ending = replace(ending, error=f"{ending.error} {one_line(turn.notices, 600)}")
        elif turn.notices and ending.text and turn.stop_reason != "max_tokens":
            ending = replace(ending, text=f"{ending.text}\n\n[{turn.notices}]")
        elif turn.notices:
            log.warning("%s's job %s: %s", memory.agent_name, job.name, turn.notices)
        self._end(job, run, ending, turn, f"{job_in_words(job)} {_HELD}" if held else "")
        record_lesson(memory, job, turn, run)
        if job.heartbeat:
            job.seen = {} if run.error else job.seen | core_mark(memory)
        if job.next_at:
            self.queue.schedule(JOBS, job.id, job.next_at)
        log.info("%s's job %s: %s.", memory.agent_name, job.name, run.outcome)

    def _wait_for_approval(self, job: JobRow, run: JobRunRow, turn: TurnRow) -> None:
        if job.next_at:
            deadline = max(job.next_at, self.clock.now() + _LEAST_TO_DECIDE)
            approvals.hasten(self.db, self.queue, turn, deadline)
        self._remind_meanwhile(job, run, turn)
        self.posts.add(job.agent_id, f"{job_in_words(job)} {_WAITS}", job, turn, notify=False)

    def _remind_meanwhile(self, job: JobRow, run: JobRunRow, turn: TurnRow) -> None:
        """A reminder is due now, however long its run is held up."""
        if not run.post_ref and (text := prompt.reminder_text(job)):
            run.post_ref = self.posts.add(job.agent_id, text, job, turn)
            if job.next_at:
                self.queue.schedule(JOBS, job.id, job.next_at)

    def _job_of(self, turn: TurnRow) -> JobRow | None:
        return self.db.first(_OF_TURN, turn=turn.id)

    def _budget_notice(self, job: JobRow) -> str:
        """Empty if an earlier run today has met the budget, and so has told the user."""
        settings = self.settings_of(job.agent_id)
        start, end = self._today(settings)
        stopped = select(JobRunRow.id).join(JobRow).where(JobRow.agent_id == job.agent_id)
        today = (col(JobRunRow.ended_at) >= start, col(JobRunRow.ended_at) < end)
        stopped = stopped.where(JobRunRow.error == BUDGET_SPENT, *today)
        with self.db.read() as session:
            if session.exec(stopped.limit(1)).first():
                return ""
        return (
            f"The reminders that the agent set have used up their daily budget of "
            f"{settings.reminder_daily_tokens:,} tokens. Until midnight you get their text alone, "
            "and the agent does not act on them. Raise reminder_daily_tokens, or remove some "
            "(pagefault jobs)."
        )

    def _today(self, settings: Settings) -> tuple[datetime, datetime]:
        return Cap(None, "daily_tokens", 0, settings.timezone).period(self.clock.now())


def core_mark(memory: AgentMemory) -> dict[str, int]:
    """Tells a heartbeat whether core memory has changed."""
    # Not their text, or the mark would let a guess at what was erased be tested.
    blocks = [(block.id, block.version) for block in memory.core.blocks()]
    return {"core": zlib.crc32(repr(blocks).encode())}

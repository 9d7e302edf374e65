"""The daily budget for the runs that an agent has scheduled for itself."""

from dataclasses import dataclass
from datetime import datetime

from sqlmodel import col, select

from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.tables.jobs import JobRow, JobRunRow
from pagefault.runtime.settings import Settings
from pagefault.runtime.spending.ledger import FAILED, Ledger
from pagefault.runtime.spending.policy import Cap

SPENT = "The agent's reminders have used up today's budget (reminder_daily_tokens)."

_IF_UNREPORTED = 4_000
"""Tokens for each call to a server that reports no usage."""


@dataclass
class ReminderBudget:
    db: Database
    clock: Clock
    ledger: Ledger

    def is_spent(self, job: JobRow, settings: Settings) -> bool:
        if (most := settings.reminder_daily_tokens) is None:
            return False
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
        return sum(spent) >= most

    def notice(self, job: JobRow, settings: Settings) -> str:
        """Empty if an earlier run today has met the budget, and so has told the user."""
        start, end = self._today(settings)
        stopped = select(JobRunRow.id).join(JobRow).where(JobRow.agent_id == job.agent_id)
        today = (col(JobRunRow.ended_at) >= start, col(JobRunRow.ended_at) < end)
        with self.db.read() as session:
            if session.exec(stopped.where(JobRunRow.error == SPENT, *today).limit(1)).first():
                return ""
        return (
            f"The reminders that the agent set have used up their daily budget of "
            f"{settings.reminder_daily_tokens:,} tokens. Until midnight you get their text alone, "
            "and the agent does not act on them. Raise reminder_daily_tokens, or remove some "
            "(pagefault jobs)."
        )

    def _today(self, settings: Settings) -> tuple[datetime, datetime]:
        return Cap(None, "daily_tokens", 0, settings.timezone).period(self.clock.now())

"""The record of every model call."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam, func, update
from sqlmodel import col, select

from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.tables.agents import AgentRow, further_agents
from pagefault.foundation.tables.work import CallTotalRow, ModelCallRow, TurnRow, with_tasks
from pagefault.runtime.model import Usage
from pagefault.runtime.spending.prices import Calls

ANSWERED = "answered"
FAILED = "failed"
"""Refused, or never delivered, and so free."""
UNCONFIRMED = "unconfirmed"
"""Under way, cut off or cancelled. It is entered at the most that it can have taken."""

_OF_TURN = (
    select(ModelCallRow)
    .where(ModelCallRow.turn_id == bindparam("turn"), ModelCallRow.outcome == ANSWERED)
    .order_by(col(ModelCallRow.id))
)
_PROMPTED = (
    select(ModelCallRow)
    .where(ModelCallRow.turn_id == bindparam("turn"), col(ModelCallRow.rebuild_id).is_not(None))
    .order_by(col(ModelCallRow.id))
)
_LATEST = (
    select(ModelCallRow)
    .where(ModelCallRow.turn_id == bindparam("turn"))
    .order_by(col(ModelCallRow.id).desc())
    .limit(1)
)
_WITH_TASKS = select(ModelCallRow).where(
    col(ModelCallRow.turn_id).in_(with_tasks(bindparam("turn"))), ModelCallRow.outcome == ANSWERED
)
_FIRST_REBUILD = select(func.min(ModelCallRow.rebuild_id)).where(
    ModelCallRow.turn_id == bindparam("turn")
)
_SETTLE = update(ModelCallRow).where(col(ModelCallRow.id) == bindparam("call"))

# Every size of prompt at which a vendor changes its rate is a multiple of this. The triggers that
# keep `call_total` have these three numbers too.
_TIER = 8_000
_QUARTER, _DAY = 900, 86_400


def _running_totals() -> Any:
    """Whole days of UTC, and the quarters of an hour before and after them."""
    total = sa.inspect(CallTotalRow).columns
    spans = (_QUARTER, "start", "first"), (_DAY, "first", "last"), (_QUARTER, "last", "end")
    rows = sa.union_all(
        *(
            sa.select(*total).where(
                total.seconds == seconds, total.start >= bindparam(a), total.start < bindparam(b)
            )
            for seconds, a, b in spans
        )
    ).subquery()
    priced_by = rows.c.model, rows.c.server, rows.c.cache_ttl
    sums = [func.sum(rows.c[name]) for name in ("calls", *vars(Usage()))]
    day = rows.c.start // sa.literal_column(str(_DAY), sa.Integer)
    grouped = sa.select(*priced_by, func.max(rows.c.latest), *sums)
    return grouped.group_by(*priced_by, day, rows.c.tier).having(sums[0] > 0)


_RUNNING_TOTALS = _running_totals()


@dataclass(frozen=True)
class Charge:
    """Whom a call is for, and why."""

    agent_id: int | None
    purpose: str
    turn_id: int | None = None
    rebuild_id: int | None = None
    entries: int | None = None
    cache_ttl: str | None = None


class Ledger:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db = db
        self._clock = clock

    def record(
        self,
        charge: Charge,
        model: str,
        usage: Usage,
        outcome: str = ANSWERED,
        server: str | None = None,
        when: datetime | None = None,
    ) -> int:
        row = ModelCallRow(
            **vars(charge),
            **vars(usage),
            model=model,
            server=server,
            outcome=outcome,
            created_at=when or self._clock.now(),
        )
        self._db.insert(row, alone=True)
        return row.id

    def settle(self, id: int, usage: Usage, outcome: str) -> None:
        self._db.run_alone(_SETTLE, call=id, outcome=outcome, **vars(usage))

    def move(self, agent_id: int, to: int) -> None:
        with self._db.write() as session:
            session.exec(update(ModelCallRow).filter_by(agent_id=agent_id).values(agent_id=to))

    def calls_of(self, turn_id: int) -> list[ModelCallRow]:
        """Those that were answered."""
        return self._db.rows(_OF_TURN, turn=turn_id)

    def steps_of(self, turn_id: int) -> list[ModelCallRow]:
        """The calls that sent the turn's window: those that were answered, and the last."""
        calls = self._db.rows(_PROMPTED, turn=turn_id)
        return [call for call in calls if call.outcome == ANSWERED or call is calls[-1]]

    def latest_of(self, turn_id: int) -> ModelCallRow | None:
        return self._db.first(_LATEST, turn=turn_id)

    def first_rebuild(self, turn_id: int) -> int | None:
        """That of the first prompt that the turn sent."""
        return self._db.first(_FIRST_REBUILD, turn=turn_id)

    def usage_of(self, turn_id: int) -> Usage:
        """With that of the tasks that it delegated."""
        each = (
            Usage(c.input_tokens, c.output_tokens, c.cached_tokens, c.cache_write_tokens)
            for c in self._db.rows(_WITH_TASKS, turn=turn_id)
        )
        return sum(each, Usage())

    def store_totals(self, since: datetime, until: datetime) -> list[Calls]:
        """As `totals` for the whole store, at a cost that does not grow with the number of calls.
        Both ends must be on a quarter of an hour, as midnight is in every time zone."""
        start, end = int(since.timestamp()), int(until.timestamp())
        first = min(start + -start % _DAY, end)
        last = max(end - end % _DAY, first)
        rows = self._db.rows(_RUNNING_TOTALS, start=start, first=first, last=last, end=end)
        return [
            Calls(model, server or None, when, Usage(*map(int, tokens)), int(count), ttl or None)
            for model, server, ttl, when, count, *tokens in rows
        ]

    def totals(
        self,
        agent_id: int | None,
        since: datetime | None,
        until: datetime | None,
        *,
        itemized: bool = False,
    ) -> Iterator[tuple[tuple[Any, ...], Calls]]:
        """Sums of calls that are priced alike. If `itemized`, each is of one agent, job, purpose
        and outcome, which come with it. An agent's include those of its further people."""
        call = sa.inspect(ModelCallRow).columns
        labels = [col(AgentRow.name), col(TurnRow.job), call.purpose, call.outcome] * itemized
        sums = [func.sum(call[name]) for name in vars(Usage())]
        priced_by = call.model, call.server, call.cache_ttl
        query = sa.select(*priced_by, func.max(call.created_at), func.count(), *sums, *labels)
        query = query.select_from(ModelCallRow)
        if itemized:
            query = query.outerjoin(AgentRow).outerjoin(TurnRow, col(TurnRow.id) == call.turn_id)
        if agent_id is not None:
            query = query.where(call.agent_id.in_(_with_further(agent_id)))
        if since:
            query = query.where(call.created_at >= since)
        if until:
            query = query.where(call.created_at < until)
        day, tier = func.date(call.created_at), (call.input_tokens - 1) // _TIER
        with self._db.read() as session:
            grouped = query.group_by(*priced_by, day, tier, *labels)
            rows = session.connection().execute(grouped).all()
        for model, server, ttl, when, count, *rest in rows:
            usage = Usage(*map(int, rest[: len(sums)]))
            yield tuple(rest[len(sums) :]), Calls(model, server, when, usage, count, ttl)


def _with_further(agent_id: int) -> sa.CompoundSelect[Any]:
    return sa.union_all(sa.select(sa.literal(agent_id)), further_agents(agent_id).order_by(None))

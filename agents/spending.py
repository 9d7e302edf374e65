"""What a store has spent, and its caps and prices, as a user sees and sets them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pagefault.agents.directory import Directory
from pagefault.agents.manager import AgentManager
from pagefault.foundation import store_settings
from pagefault.foundation.clock import Clock, local_zone_name, time_zone
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.text import checked_name
from pagefault.memory_tiers.items.fields import When, optional_moment
from pagefault.runtime.model import Usage
from pagefault.runtime.providers.choice import spelled_plainly
from pagefault.runtime.settings import validated
from pagefault.runtime.spending.ledger import ANSWERED, FAILED, UNCONFIRMED, Ledger
from pagefault.runtime.spending.meter import Meter
from pagefault.runtime.spending.prices import Calls, Caps, Price, caps_in, cost

FACETS = ("agent", "job", "purpose", "model")


@dataclass(frozen=True)
class Spent:
    """One group of calls. Each of the first four fields is None unless it was grouped by. So is
    the agent once it is deleted, and the job of calls that were not for one."""

    agent: str | None
    job: str | None
    purpose: str | None
    model: str | None
    calls: int
    failed_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cached_share: float
    """Of the input."""
    usd: float | None
    """None if one of the models has no known price."""
    unconfirmed_tokens: int
    """The most that calls which were cut off, cancelled or are still under way can have taken.
    Caps count these. The figures above do not."""


@dataclass(frozen=True)
class Allowance:
    """How much of one cap is used."""

    agent: str | None
    """None for a cap on the whole store."""
    cap: str
    limit: float
    used: float
    renews_at: datetime


@dataclass(eq=False, repr=False)
class Spending:
    """What a store's agents have spent on model calls, and the caps and prices that apply."""

    _db: Database
    _clock: Clock
    _ledger: Ledger
    _meter: Meter
    _directory: Directory
    _manager: AgentManager

    def usage(
        self,
        agent: str | None = None,
        *,
        after: When | None = None,
        before: When | None = None,
        by: Sequence[str] = FACETS,
    ) -> list[Spent]:
        """Calls, tokens and dollars, grouped `by` any of agent, job, purpose and model. Costs are
        at your prices as they are now, or else at the list price of the day."""
        by = [by] if isinstance(by, str) else by
        if unknown := [facet for facet in by if facet not in FACETS]:
            raise PagefaultError(f"Cannot group by {unknown[0]!r}. Use: {', '.join(FACETS)}.")
        agent_id, zone = self._id_and_zone(agent)
        period = [optional_moment(end, zone, self._clock.now()) for end in (after, before)]
        groups: dict[tuple[Any, ...], dict[str, list[Calls]]] = {}
        totals = self._ledger.totals(agent_id, *period, itemized=True)
        for (*labels, outcome), calls in totals:
            facets = zip(FACETS, (*labels, calls.model), strict=True)
            key = tuple(label if facet in by else None for facet, label in facets)
            groups.setdefault(key, defaultdict(list))[outcome].append(calls)
        policy, order = self._meter.policy(), sorted(groups, key=lambda k: [v or "" for v in k])
        return [_spent(key, groups[key], policy) for key in order]

    def daily(
        self, agent: str | None = None, *, days: int = 30, by: Sequence[str] = ("purpose",)
    ) -> dict[date, list[Spent]]:
        """The usage of each of the last days, oldest first."""
        _, zone = self._id_and_zone(agent)
        today = self._clock.now().astimezone(zone).date()
        return {
            day: self.usage(agent, after=str(day), before=str(day + timedelta(1)), by=by)
            for day in (today - timedelta(back) for back in reversed(range(days)))
        }

    def caps(self, agent: str | None = None) -> list[Allowance]:
        """The store's caps, and those that this agent spends from, or all."""
        directory, policy = self._directory, self._meter.policy()
        rows = directory.all() if agent is None else [directory.find(agent)]
        if agent is not None and (first := self._directory.first_of(rows[0].id)):
            rows.append(first)
        caps = [(row.name, cap) for row in rows for cap in caps_in(row.settings, row.id)]
        now = self._clock.now()
        return [
            Allowance(
                name, cap.name, cap.limit, self._meter.used(cap, policy, now), cap.period(now)[1]
            )
            for name, cap in [*((None, cap) for cap in caps_in(policy, None)), *caps]
        ]

    def set_caps(
        self, agent: str | None = None, *, timezone: str | None = None, **caps: float | None
    ) -> None:
        """Change `daily_tokens`, `daily_usd`, `monthly_tokens` or `monthly_usd` for an agent,
        or else for the whole store. None lifts a cap. An agent's days are those of its own time
        zone; the store's are those of `timezone`, at first this machine's."""
        changes = validated(Caps, caps).model_dump(exclude_unset=True)
        if agent is not None:
            if timezone:
                raise PagefaultError("An agent's caps go by its own time zone. Change that.")
            self._manager.update(self._directory.find(agent).id, None, None, changes)
            return
        with self._editing() as policy:
            zone = timezone or policy.get("timezone") or local_zone_name()
            policy |= changes | {"timezone": time_zone(zone).key}
            if any(cap.in_dollars for cap in caps_in(changes | {"timezone": zone}, None)):
                for row in self._directory.all():
                    self._meter.check_priced(row.settings, policy)

    def prices(self) -> dict[str, dict[str, float]]:
        """The prices that you have set, by model."""
        return dict(self._meter.policy().get("prices", {}))

    def set_price(
        self,
        model: str,
        *,
        input: float,
        output: float,
        cached: float | None = None,
        cache_write: float | None = None,
    ) -> None:
        """Set a model's price, in dollars for a million tokens. Each cache price is that of input
        unless given."""
        rates = {"input": input, "output": output, "cached": cached, "cache_write": cache_write}
        price = validated(Price, rates).model_dump(exclude_none=True)
        with self._editing() as policy:
            policy["prices"] = self.prices() | {_model_name(model): price}

    def remove_price(self, model: str) -> None:
        """Go back to the model's list price."""
        with self._editing() as policy:
            policy["prices"] = self.prices()
            if not policy["prices"].pop(_model_name(model), None):
                raise NotFoundError(f"No price was set for {model!r}. List the prices.")

    def _id_and_zone(self, agent: str | None) -> tuple[int | None, ZoneInfo]:
        if agent is None:
            return None, time_zone(local_zone_name())
        row = self._directory.find(agent)
        return row.id, time_zone(row.settings["timezone"])

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Any]]:
        with self._db.write():
            yield (policy := self._meter.policy())
            store_settings.write(self._db, store_settings.SPENDING, policy)


def regrouped(lines: Iterable[Spent], by: Sequence[str] = FACETS) -> list[Spent]:
    """Adds up the lines that agree in these facets, without reading the ledger again."""
    groups: dict[tuple[Any, ...], list[Spent]] = defaultdict(list)
    for line in lines:
        groups[tuple(getattr(line, f) if f in by else None for f in FACETS)].append(line)
    return [_sum(key, groups[key]) for key in sorted(groups, key=lambda k: [v or "" for v in k])]


def _sum(key: tuple[Any, ...], lines: list[Spent]) -> Spent:
    counts = [field.name for field in fields(Spent) if field.type is int]
    sums: dict[str, Any] = {name: sum(getattr(line, name) for line in lines) for name in counts}
    costs = [line.usd for line in lines]
    return Spent(
        **dict(zip(FACETS, key, strict=True)),
        **sums,
        cached_share=sums["cached_tokens"] / max(sums["input_tokens"], 1),
        usd=None if None in costs else sum(filter(None, costs), 0.0),
    )


def _model_name(model: str) -> str:
    return spelled_plainly(checked_name("A model's name", model))


def _spent(key: tuple[Any, ...], calls: dict[str, list[Calls]], policy: Mapping[str, Any]) -> Spent:
    usage = sum((each.usage for each in calls[ANSWERED]), Usage())
    costs = [cost(each, policy) for each in calls[ANSWERED]]
    return Spent(
        **dict(zip(FACETS, key, strict=True)),
        calls=sum(each.count for group in calls.values() for each in group),
        failed_calls=sum(each.count for each in calls[FAILED]),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        cached_share=usage.cached_tokens / max(usage.input_tokens, 1),
        usd=None if None in costs else sum(filter(None, costs), 0.0),
        unconfirmed_tokens=sum(each.tokens for each in calls[UNCONFIRMED]),
    )

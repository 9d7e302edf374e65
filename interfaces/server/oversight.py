"""Approvals and spending, as remote callers are shown them."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from pagefault.agents.agent import Agent
from pagefault.agents.approvals import Approval
from pagefault.agents.spending import FACETS, Allowance, Spending, Spent, regrouped
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.text import one_line
from pagefault.server.access import Access

_OCCASION_CHARS = 400


@dataclass(frozen=True)
class ShownApproval(Approval):
    occasion: str
    """The start of what the agent was asked to do: its job's prompt, or else the message."""


@dataclass(frozen=True)
class Spend:
    totals: list[Spent]
    days: dict[date, list[Spent]]
    caps: list[Allowance]


def shown_approvals(
    agent: Agent, limit: int | None, offset: int, conversation: str | None, tool: str | None
) -> list[ShownApproval]:
    if conversation or tool:
        page = [
            each
            for each in agent.approvals.list()
            if conversation in (None, each.conversation, each.written_in)
            and tool in (None, each.tool)
        ][offset:][:limit]
    else:
        page = agent.approvals.list(limit=limit, offset=offset)
    return [
        ShownApproval(**vars(each), occasion=one_line(_occasion(agent, each), _OCCASION_CHARS))
        for each in page
    ]


def _occasion(agent: Agent, approval: Approval) -> str:
    with suppress(NotFoundError):  # A held write may outlive both.
        if approval.job:
            return agent.jobs.get(approval.job).prompt
        if approval.input_ref:
            return agent.memory().find(approval.input_ref).text
    return ""


def spend_of(
    spending: Spending, access: Access, agent: str | None, days: int, most_lines: int | None
) -> Spend:
    daily = spending.daily(agent, days=days, by=FACETS)
    totals = regrouped(line for lines in daily.values() for line in lines)
    # An agent's spending includes that of its further people, whose names a token may not reach.
    if not access.is_full or (most_lines is not None and len(totals) > most_lines):
        totals = regrouped(totals, ["purpose", "model"])
    caps = [cap for cap in spending.caps(agent) if cap.agent or access.is_full]
    return Spend(totals, {day: regrouped(lines, ["purpose"]) for day, lines in daily.items()}, caps)

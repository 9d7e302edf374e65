"""What an agent asks its user to approve, how it is set up, and what it spends."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Query

from pagefault.agents.approvals import Approval
from pagefault.agents.spending import Allowance, Spending, Spent
from pagefault.server.agents import change_settings, shown_settings
from pagefault.server.routing import Body, Caller, TheAgent, TheRuntime

router = APIRouter(tags=["Oversight"])

Days = Annotated[int, Query(ge=1, le=366)]


class Denial(Body):
    reason: str = ""


@dataclass(frozen=True)
class Spend:
    totals: list[Spent]
    days: dict[date, list[Spent]]
    caps: list[Allowance]


@router.get("/agents/{agent_id}/approvals")
def list_approvals(agent: TheAgent) -> list[Approval]:
    """Calls that wait for a decision, and writes that are held for review."""
    return agent.approvals.list()


@router.post("/agents/{agent_id}/approvals/{approval_id}/approve")
def approve(agent: TheAgent, approval_id: str) -> None:
    """The turn that waited goes on. Follow it by the approval's `turn_id`."""
    agent.approvals.approve(approval_id, wait=False)


@router.post("/agents/{agent_id}/approvals/{approval_id}/deny")
def deny(agent: TheAgent, approval_id: str, body: Denial | None = None) -> None:
    agent.approvals.deny(approval_id, body.reason if body else "", wait=False)


@router.get("/agents/{agent_id}/settings")
def get_settings(agent: TheAgent) -> dict[str, Any]:
    """All but the addresses of its models."""
    return shown_settings(agent)


@router.patch("/agents/{agent_id}/settings")
def update_settings(
    runtime: TheRuntime, access: Caller, agent: TheAgent, changes: dict[str, Any]
) -> dict[str, Any]:
    change_settings(runtime, access, agent, changes)
    return shown_settings(agent)


@router.get("/agents/{agent_id}/usage")
def agent_usage(runtime: TheRuntime, access: Caller, agent: TheAgent, days: Days = 30) -> Spend:
    """The last `days`: in all, day by day, and against the agent's caps."""
    return _spend(runtime.spending, agent.id, days, named=access.is_full)


@router.get("/usage")
def store_usage(runtime: TheRuntime, access: Caller, days: Days = 30) -> Spend:
    access.require_full("read what the whole store has spent")
    return _spend(runtime.spending, None, days)


def _spend(spending: Spending, agent: str | None, days: int, named: bool = True) -> Spend:
    daily = spending.daily(agent, days=days)
    caps = [cap for cap in spending.caps(agent) if agent is None or cap.agent]
    # An agent's spending includes that of its further people, whose names a token may not reach.
    by = ["agent", "job", "purpose", "model"] if named else ["purpose", "model"]
    return Spend(spending.usage(agent, after=str(min(daily)), by=by), daily, caps)

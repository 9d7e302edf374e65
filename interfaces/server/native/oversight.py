"""What an agent asks its user to approve, how it is set up, and what it spends."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from pagefault.server.agents import change_settings, shown_settings
from pagefault.server.oversight import ShownApproval, Spend, shown_approvals, spend_of
from pagefault.server.routing import Body, Caller, Limit, Offset, TheAgent, TheRuntime

router = APIRouter(tags=["Oversight"])

Days = Annotated[int, Query(ge=1, le=366)]
Lines = Annotated[
    int | None,
    Query(ge=1, description="Past this many, `totals` are by purpose and model alone."),
]


class Denial(Body):
    reason: str = ""


@router.get("/agents/{agent_id}/approvals")
def list_approvals(
    agent: TheAgent,
    limit: Limit | None = None,
    offset: Offset = 0,
    conversation: Annotated[str | None, Query(description="Its name.")] = None,
    tool: str | None = None,
) -> list[ShownApproval]:
    """Calls that wait for a decision, and writes that are held for review. Oldest first."""
    return shown_approvals(agent, limit, offset, conversation, tool)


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
def agent_usage(
    runtime: TheRuntime, access: Caller, agent: TheAgent, days: Days = 30, lines: Lines = None
) -> Spend:
    """The last `days`: in all, day by day, and against the caps. Only an unlimited token is shown
    the caps on the whole store."""
    return spend_of(runtime.spending, access, agent.id, days, lines)


@router.get("/usage")
def store_usage(runtime: TheRuntime, access: Caller, days: Days = 30, lines: Lines = None) -> Spend:
    access.require_full("read what the whole store has spent")
    return spend_of(runtime.spending, access, None, days, lines)

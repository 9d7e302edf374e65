"""Runs, which is what Letta calls turns. A client that lost its connection finds its reply here."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from pagefault.server.depends import Caller, TheHost
from pagefault.server.letta.fields import Id, Paging
from pagefault.server.letta.outputs import Message, messages_of, stop_reason
from pagefault.server.services.runs import AgentTurn
from pagefault.server.tokens import Access

router = APIRouter(prefix="/runs")

_STATUSES = {"queued": "created", "running": "running", "parked": "failed"}


class Run(BaseModel):
    id: str
    agent_id: str
    status: str
    stop_reason: str | None
    created_at: datetime
    metadata: dict[str, str]


class RunQuery(Paging):
    agent_id: str | None = None
    agent_ids: list[str] = []
    statuses: list[str] = []
    active: bool = False
    ascending: bool = False

    def keeps(self, status: str, cause: str | None) -> bool:
        wanted = self.statuses or (["created", "running"] if self.active else [])
        return not wanted or _status(status, cause) in wanted


@router.get("/")
def list_runs(host: TheHost, access: Caller, query: Annotated[RunQuery, Query()]) -> list[Run]:
    if named := [*filter(None, [query.agent_id]), *query.agent_ids]:
        access = Access(frozenset(host.agents.get(access, name).id for name in named))
    cursor = query.cursor("asc" if query.ascending else "desc", size=100)
    found = host.runs.page(access, cursor, lambda turn: query.keeps(turn.status, turn.stop_reason))
    return [_run(each) for each in found]


@router.get("/{run_id}")
def get_run(host: TheHost, access: Caller, run_id: Id) -> Run:
    return _run(host.runs.get(access, run_id))


@router.get("/{run_id}/messages", response_model_exclude_none=True)
def run_messages(
    host: TheHost, access: Caller, run_id: Id, query: Annotated[Paging, Query()]
) -> list[Message]:
    written = host.history.of_turn(host.runs.get(access, run_id).agent, run_id)
    page = host.paginator.page_list(f"messages {run_id}", written, query.cursor())
    return [message for said in page for message in messages_of(said, f"run-{run_id}")]


def _run(found: AgentTurn) -> Run:
    turn = found.turn
    return Run(
        id=f"run-{turn.id}",
        agent_id=f"agent-{found.agent.id}",
        status=_status(turn.status, turn.stop_reason),
        stop_reason=turn.stop_reason and stop_reason(turn.stop_reason).stop_reason,
        created_at=turn.created_at,
        metadata={"error": turn.error} if turn.error else {},
    )


def _status(status: str, cause: str | None) -> str:
    return _STATUSES.get(status, "cancelled" if cause == "cancelled" else "completed")

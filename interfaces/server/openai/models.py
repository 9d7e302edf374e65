"""Lists agents as models."""

from typing import Any

from fastapi import APIRouter

from pagefault.agents.agent import Agent
from pagefault.server.depends import Caller, TheHost

router = APIRouter(prefix="/models")


@router.get("")
def list_models(host: TheHost, access: Caller) -> dict[str, Any]:
    return {"object": "list", "data": [_model(agent) for agent in host.agents.offered(access)]}


@router.get("/{model:path}")
def get_model(host: TheHost, access: Caller, model: str) -> dict[str, Any]:
    return _model(host.agents.get(access, model))


def _model(agent: Agent) -> dict[str, Any]:
    created = int(agent.created_at.timestamp())
    return {"id": agent.name, "object": "model", "created": created, "owned_by": "pagefault"}

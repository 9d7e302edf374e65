"""The routes with which the inspector finds, creates and sets up agents."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from pagefault.agents.agent import Agent
from pagefault.agents.definitions import presets, read_preset
from pagefault.foundation import limits
from pagefault.foundation.pagination import Cursor
from pagefault.server.agents import (
    change_seen_settings,
    changeable_settings,
    create_agent,
    create_from_preset,
    known_models,
    shown_settings,
)
from pagefault.server.routing import Body, Caller, Limit, Offset, TheAgent, TheAgents, TheRuntime

router = APIRouter(prefix="/inspector", include_in_schema=False)

_AGENTS_FOR_MODELS = 50


class Named(BaseModel, from_attributes=True):
    id: str
    name: str


class Standing(Named):
    """What every view needs to know of its agent."""

    settings: dict[str, Any]
    erasures: int
    waiting: int
    """How many approvals."""


@dataclass(frozen=True)
class Permissions:
    everything: bool
    settings: list[str]
    """Those that the token may change."""


@dataclass(frozen=True)
class PresetChoice:
    name: str
    about: str
    withheld: dict[str, str]
    """Its grants, which a request cannot give."""


class AgentForm(Body):
    name: str
    preset: str | None = None
    model: str | None = None
    timezone: str | None = None
    human: str = ""


class SettingsEdit(Body):
    changes: dict[str, Any]
    seen: dict[str, Any]


class Ids(Body):
    ids: Annotated[list[str], Field(max_length=limits.PAGE_ITEMS)]


@router.get("/permissions")
def get_permissions(access: Caller) -> Permissions:
    return Permissions(access.is_full, changeable_settings(access))


@router.get("/models")
def list_models(agents: TheAgents, access: Caller) -> list[str]:
    newest = Cursor(limit=_AGENTS_FOR_MODELS, newest_first=True)
    return known_models(agents.page(access, newest, lambda _: True, None, None))


@router.get("/presets")
def list_presets() -> list[PresetChoice]:
    return [PresetChoice(p.name, p.about, read_preset(p.name).withheld()) for p in presets()]


@router.get("/agents")
def list_agents(
    agents: TheAgents, access: Caller, query: str = "", offset: Offset = 0, limit: Limit = 50
) -> list[Named]:
    def matches(agent: Agent) -> bool:
        return query.strip().casefold() in agent.name.casefold()

    found = agents.page(access, Cursor(limit=offset + limit), matches, None, None)
    return [Named.model_validate(agent) for agent in found[offset:]]


@router.post("/agents")
def add_agent(runtime: TheRuntime, access: Caller, body: AgentForm) -> Named:
    name, settings = body.name, body.model_dump(include={"model", "timezone"}, exclude_none=True)
    if body.preset:
        agent = create_from_preset(runtime, access, body.preset, name, settings, human=body.human)
    else:
        agent = create_agent(runtime, access, name, settings, human=body.human)
    return Named.model_validate(agent)


@router.post("/erasures")
def count_erasures(agents: TheAgents, access: Caller, body: Ids) -> dict[str, int]:
    """For those of these agents that are still there, so that a browser can drop its drafts."""
    found = agents.page(access.narrowed(body.ids), Cursor(), lambda _: True, None, None)
    return {agent.id: agent.row().erasures for agent in found}


@router.get("/agents/{agent_id}")
def get_agent(agent: TheAgent) -> Standing:
    return Standing(
        id=agent.id,
        name=agent.name,
        settings=shown_settings(agent),
        erasures=agent.row().erasures,
        waiting=agent.approvals.count(),
    )


@router.patch("/agents/{agent_id}/settings")
def edit_settings(
    runtime: TheRuntime, access: Caller, agent: TheAgent, body: SettingsEdit
) -> dict[str, Any]:
    change_seen_settings(runtime, access, agent, body.changes, body.seen)
    return shown_settings(agent)

"""Agents, and the routes that answer with one."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from pagefault.server.depends import Caller, TheAgent, TheHost
from pagefault.server.letta.agent_requests import AgentChange, NewAgent
from pagefault.server.letta.blocks import Block, shown_block
from pagefault.server.letta.fields import Fields, Id, Paging
from pagefault.server.letta.service import LlmConfig, llm_config
from pagefault.server.letta.tools import Tool, shown_tool
from pagefault.server.services.agents import Labels
from pagefault.server.services.handle import HostedAgent
from pagefault.server.services.host import Host
from pagefault.server.services.labels import contains, has_tags

router = APIRouter(prefix="/agents")


class Memory(BaseModel):
    blocks: list[Block]


class AgentState(BaseModel):
    id: str
    name: str
    unique_name: str = Field(description="As the command line and the other APIs know it.")
    description: str | None
    tags: list[str]
    metadata: dict[str, Any]
    agent_type: str = "letta_v1_agent"
    system: str
    model: str
    llm_config: LlmConfig
    embedding: str = Field(description="The store's embedder, which serves every agent.")
    message_ids: list[str]
    timezone: str
    enable_sleeptime: bool
    blocks: list[Block]
    memory: Memory
    tools: list[Tool]
    tool_rules: list[dict[str, str]]
    sources: list[str] = []
    created_at: datetime
    ignored: list[str] = Field([], description="Fields of the request that had no effect.")


class AgentQuery(Paging):
    name: str | None = None
    query_text: str | None = None
    tags: list[str] = []
    match_all_tags: bool = False
    ascending: bool = False
    include: list[str] = Field([], description="Blocks, tools and tags are always included.")
    include_relationships: list[str] = []

    def keeps(self, labels: Labels) -> bool:
        return (
            self.name in (None, labels.name)
            and contains(labels.name, self.query_text)
            and has_tags(labels.tags, self.tags, self.match_all_tags)
        )


class Reset(Fields):
    tuning = frozenset({"add_default_initial_messages"})


@router.post("/")
def create_agent(host: TheHost, access: Caller, body: NewAgent, response: Response) -> AgentState:
    return _state(host, host.agents.create(access, body.spec()), ignored=body.report(response))


@router.get("/")
def list_agents(
    host: TheHost, access: Caller, query: Annotated[AgentQuery, Query()]
) -> list[AgentState]:
    cursor = query.cursor("asc" if query.ascending else "desc", size=50)
    found = host.agents.page(access, cursor, query.keeps, query.name, query.tags)
    return [_state(host, agent) for agent in found]


@router.get("/{agent_id}")
def get_agent(host: TheHost, agent: TheAgent) -> AgentState:
    return _state(host, agent)


@router.patch("/{agent_id}")
def update_agent(
    host: TheHost, access: Caller, agent: TheAgent, body: AgentChange, response: Response
) -> AgentState:
    host.agents.update(access, agent, body.spec())
    return _state(host, agent, ignored=body.report(response))


@router.delete("/{agent_id}")
def delete_agent(host: TheHost, access: Caller, agent: TheAgent) -> dict[str, str | list[str]]:
    """Erases all its memory, except blocks and archives that other agents share."""
    left = host.agents.delete(access, agent).remains
    return {"message": f"Agent agent-{agent.id} is deleted.", "remains": left}


@router.patch("/{agent_id}/reset-messages")
def reset_messages(
    host: TheHost, agent: TheAgent, response: Response, body: Reset | None = None
) -> AgentState:
    """Empties the window. Recall memory keeps every message."""
    host.history.restart(agent)
    return _state(host, agent, ignored=body.report(response) if body else [])


@router.patch("/{agent_id}/core-memory/blocks/attach/{block_id}")
def attach_block(host: TheHost, access: Caller, agent: TheAgent, block_id: Id) -> AgentState:
    host.blocks.attach(access, agent, block_id)
    return _state(host, agent)


@router.patch("/{agent_id}/core-memory/blocks/detach/{block_id}")
def detach_block(host: TheHost, access: Caller, agent: TheAgent, block_id: Id) -> AgentState:
    host.blocks.detach(access, agent, block_id)
    return _state(host, agent)


def _state(host: Host, agent: HostedAgent, **more: Any) -> AgentState:
    settings, blocks = agent.settings, [shown_block(block) for block in host.blocks.of(agent)]
    return AgentState(
        **vars(host.agents.labels(agent)),
        id=f"agent-{agent.id}",
        unique_name=agent.name,
        system=settings.instructions,
        model=settings.model,
        llm_config=llm_config(settings.model, host.agents.window(agent)),
        embedding=host.embedder,
        message_ids=[f"message-{id}" for id in host.history.in_view(agent)],
        timezone=settings.timezone,
        enable_sleeptime=settings.consolidate,
        blocks=blocks,
        memory=Memory(blocks=blocks),
        tools=[shown_tool(tool) for tool in host.tools.of(agent)],
        tool_rules=[{"tool_name": t, "type": "requires_approval"} for t in agent.grants.approve],
        created_at=agent.created_at,
        **more,
    )

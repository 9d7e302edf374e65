"""Agents, and the routes that answer with one."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from pagefault.agents.agent import Agent
from pagefault.memory_tiers.search.embedders import StoreEmbedder
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.prompt.view import View
from pagefault.server.agents import visible_report
from pagefault.server.blocks import BlockService
from pagefault.server.labels import Labels, agents_tagged
from pagefault.server.letta.agent_changes import AgentChange, AgentService, NewAgent, given_name
from pagefault.server.letta.blocks import Block, shown_block
from pagefault.server.letta.fields import Fields, Id, Paging, contains, has_tags
from pagefault.server.letta.models import LlmConfig, llm_config
from pagefault.server.letta.tool_service import ToolService
from pagefault.server.letta.tools import Tool, shown_tool
from pagefault.server.routing import Caller, TheAgent, TheAgents, TheBlocks, TheBookmarks, provided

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

    def keeps(self, labels: Labels, agent: Agent) -> bool:
        name = given_name(agent)
        return (
            self.name in (None, name)
            and contains(name, self.query_text)
            and has_tags(labels.of_agent(agent.row_id).tags, self.tags, self.match_all_tags)
        )


class Reset(Fields):
    tuning = frozenset({"add_default_initial_messages"})


class AgentStates:
    """Describes an agent as Letta does, with its labels, blocks, tools and window."""

    def __init__(
        self,
        open_view: Callable[[int], View],
        embedder: StoreEmbedder,
        labels: Labels,
        blocks: BlockService,
        tools: ToolService,
    ) -> None:
        self._open_view = open_view
        self._embedder = embedder
        self._labels = labels
        self._blocks = blocks
        self._tools = tools

    def of(self, agent: Agent, ignored: Sequence[str] = ()) -> AgentState:
        view = self._open_view(agent.memory().conversations.find(MAIN))
        settings, labels = view.setup.settings, self._labels.of_agent(agent.row_id)
        blocks = [shown_block(block) for block in self._blocks.of(agent)]
        return AgentState(
            id=f"agent-{agent.id}",
            name=given_name(agent),
            unique_name=agent.name,
            description=labels.description,
            tags=labels.tags,
            metadata=labels.details or {},
            system=settings.instructions,
            model=settings.model,
            llm_config=llm_config(settings.model, view.setup.budget.window),
            embedding=self._embedder.name,
            message_ids=[f"message-{id}" for id in _messages_in(view)],
            timezone=settings.timezone,
            enable_sleeptime=settings.consolidate,
            blocks=blocks,
            memory=Memory(blocks=blocks),
            tools=[shown_tool(tool) for tool in self._tools.of(agent)],
            tool_rules=[
                {"tool_name": t, "type": "requires_approval"} for t in agent.grants.approve
            ],
            created_at=agent.created_at,
            ignored=list(ignored),
        )


TheService = Annotated[AgentService, provided(AgentService)]
TheStates = Annotated[AgentStates, provided(AgentStates)]


@router.post("/")
def create_agent(
    service: TheService, states: TheStates, access: Caller, body: NewAgent, response: Response
) -> AgentState:
    return states.of(service.create(access, body), body.report(response))


@router.get("/")
def list_agents(
    agents: TheAgents,
    labels: Annotated[Labels, provided(Labels)],
    states: TheStates,
    bookmarks: TheBookmarks,
    access: Caller,
    query: Annotated[AgentQuery, Query()],
) -> list[AgentState]:
    cursor = query.cursor(bookmarks, "asc" if query.ascending else "desc", size=50)
    keep = partial(query.keeps, labels)
    found = agents.page(access, cursor, keep, query.name, agents_tagged(query.tags))
    return [states.of(agent) for agent in found]


@router.get("/{agent_id}")
def get_agent(states: TheStates, agent: TheAgent) -> AgentState:
    return states.of(agent)


@router.patch("/{agent_id}")
def update_agent(
    service: TheService,
    states: TheStates,
    access: Caller,
    agent: TheAgent,
    body: AgentChange,
    response: Response,
) -> AgentState:
    service.update(access, agent, body)
    return states.of(agent, body.report(response))


@router.delete("/{agent_id}")
def delete_agent(access: Caller, agent: TheAgent) -> dict[str, str | list[str]]:
    """Erases all its memory, except blocks and archives that other agents share."""
    left = visible_report(access, agent.delete()).remains
    return {"message": f"Agent agent-{agent.id} is deleted.", "remains": left}


@router.patch("/{agent_id}/reset-messages")
def reset_messages(
    states: TheStates, agent: TheAgent, response: Response, body: Reset | None = None
) -> AgentState:
    """Empties the window. Recall memory keeps every message."""
    agent.working.reset()
    return states.of(agent, body.report(response) if body else [])


@router.patch("/{agent_id}/core-memory/blocks/attach/{block_id}")
def attach_block(
    blocks: TheBlocks, states: TheStates, access: Caller, agent: TheAgent, block_id: Id
) -> AgentState:
    blocks.attach(access, agent, block_id)
    return states.of(agent)


@router.patch("/{agent_id}/core-memory/blocks/detach/{block_id}")
def detach_block(
    blocks: TheBlocks, states: TheStates, access: Caller, agent: TheAgent, block_id: Id
) -> AgentState:
    blocks.detach(access, agent, block_id)
    return states.of(agent)


def _messages_in(view: View) -> list[str]:
    memory = view.setup.memory
    refs = [entry.ref for entry in view.window().entries if entry.ref and entry.kind == "message"]
    return [row.uuid for row in memory.log.get_many(filter(None, map(memory.refs.id_of, refs)))]

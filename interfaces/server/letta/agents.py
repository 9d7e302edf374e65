"""Creates, lists, changes and deletes agents, and imports and exports them as Agent Files."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Response, UploadFile
from pydantic import BaseModel, Field

from pagefault.agents.agent import Agent
from pagefault.agents.directory import Directory
from pagefault.agents.manager import STARTING_BLOCKS
from pagefault.api.runtime import Runtime
from pagefault.foundation import lanes
from pagefault.foundation.database import Database
from pagefault.foundation.drafts import scratch_folder
from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.core.blocks import lock_blocks
from pagefault.memory_tiers.search.embedders import StoreEmbedder
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.prompt.view import View
from pagefault.server.access import Access
from pagefault.server.agents import change_settings, check_settings, create_agent, visible_report
from pagefault.server.blocks import BlockService
from pagefault.server.labels import Labels, agents_tagged
from pagefault.server.letta.agent_changes import AgentChange, NewAgent, given_name, unused_name
from pagefault.server.letta.blocks import Block, shown_block
from pagefault.server.letta.fields import Fields, Id, Paging, contains, has_tags
from pagefault.server.letta.models import LlmConfig, llm_config
from pagefault.server.letta.tools import Tool, ToolService, shown_tool
from pagefault.server.routing import (
    Caller,
    TheAgent,
    TheAgents,
    TheBlocks,
    TheBookmarks,
    TheRuntime,
    provided,
)
from pagefault.transfer.importer import Importer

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


class Upload(Fields):
    file: UploadFile
    name: str | None = None
    override_name: str | None = None
    model: str | None = None
    override_model_handle: str | None = None
    strip_messages: bool = False

    tuning = frozenset(
        {"append_copy_suffix", "override_existing_tools", "project_id"}
        | {"embedding", "override_embedding_handle", "secrets", "env_vars_json"}
    )


class Imported(BaseModel):
    agent_ids: list[str]
    skipped: list[str]
    notes: list[str]
    ignored: list[str]


class ExportQuery(Fields):
    scrub_messages: bool = False
    use_legacy_format: bool = False

    tuning = frozenset({"max_steps"})


@dataclass(eq=False, repr=False)
class AgentService:
    """Creates, changes and describes agents. Each request is carried out whole, or not at all."""

    _runtime: Runtime
    _db: Database
    _directory: Directory
    _open_view: Callable[[int], View]
    _embedder: StoreEmbedder
    _labels: Labels
    _blocks: BlockService
    _tools: ToolService

    def create(self, access: Access, request: NewAgent) -> Agent:
        """If the request names any blocks, the agent has just those."""
        opening = request.opening()
        with self._db.write_in(lanes.NEW_AGENTS):
            lock_blocks(self._db, request.block_ids or ())
            name = unused_name(self._directory, request.name or f"agent-{secrets.token_hex(4)}")
            agent = create_agent(self._runtime, access, name, request.settings())
            if request.memory_blocks is not None or request.block_ids is not None:
                self._blocks.drop_unused(agent, STARTING_BLOCKS)
            made = [
                self._blocks.create(access, dict(new)).id for new in request.memory_blocks or ()
            ]
            for id in (*made, *(request.block_ids or ())):
                self._blocks.attach(access, agent, id)
            self._set_tools_and_labels(access, agent, request)
            if opening:
                agent.working.reset(opening)
        return agent

    def update(self, access: Access, agent: Agent, request: AgentChange) -> None:
        with self._db.write():
            if request.name not in (None, agent.name, given_name(agent)):
                access.require_full("rename an agent")
                agent.update(name=unused_name(self._directory, request.name or ""))
            change_settings(self._runtime, access, agent, request.settings())
            if request.block_ids is not None:
                self._blocks.attach_only(access, agent, request.block_ids)
            self._set_tools_and_labels(access, agent, request)

    def state(self, agent: Agent, ignored: Sequence[str] = ()) -> AgentState:
        """As Letta describes an agent, with its labels, blocks, tools and window."""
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

    def _set_tools_and_labels(self, access: Access, agent: Agent, request: AgentChange) -> None:
        if (tools := request.wanted_tools()) is not None:
            self._tools.attach(access, agent, tools, only=True)
        approve = tuple(rule.tool_name for rule in request.tool_rules or ())
        if request.tool_rules is not None and approve != agent.grants.approve:
            access.require_full("change which calls need approval")
            agent.grant(approve=list(approve))
        labels = {name: getattr(request, name) for name in ("description", "tags", "metadata")}
        self._labels.change_agent(agent.row_id, labels)


TheService = Annotated[AgentService, provided(AgentService)]


@router.post("/", name="create_agent")
def add_agent(
    service: TheService, access: Caller, body: NewAgent, response: Response
) -> AgentState:
    return service.state(service.create(access, body), body.report(response))


@router.get("/")
def list_agents(
    agents: TheAgents,
    labels: Annotated[Labels, provided(Labels)],
    service: TheService,
    bookmarks: TheBookmarks,
    access: Caller,
    query: Annotated[AgentQuery, Query()],
) -> list[AgentState]:
    cursor = query.cursor(bookmarks, "asc" if query.ascending else "desc", size=50)
    keep = partial(query.keeps, labels)
    found = agents.page(access, cursor, keep, query.name, agents_tagged(query.tags))
    return [service.state(agent) for agent in found]


@router.get("/{agent_id}")
def get_agent(service: TheService, agent: TheAgent) -> AgentState:
    return service.state(agent)


@router.patch("/{agent_id}")
def update_agent(
    service: TheService, access: Caller, agent: TheAgent, body: AgentChange, response: Response
) -> AgentState:
    service.update(access, agent, body)
    return service.state(agent, body.report(response))


@router.delete("/{agent_id}")
def delete_agent(access: Caller, agent: TheAgent) -> dict[str, str | list[str]]:
    """Erases all its memory, except blocks and archives that other agents share."""
    left = visible_report(access, agent.delete()).remains
    return {"message": f"Agent agent-{agent.id} is deleted.", "remains": left}


@router.patch("/{agent_id}/reset-messages")
def reset_messages(
    service: TheService, agent: TheAgent, response: Response, body: Reset | None = None
) -> AgentState:
    """Empties the window. Recall memory keeps every message."""
    agent.working.reset()
    return service.state(agent, body.report(response) if body else [])


@router.patch("/{agent_id}/core-memory/blocks/attach/{block_id}")
def attach_block(
    blocks: TheBlocks, service: TheService, access: Caller, agent: TheAgent, block_id: Id
) -> AgentState:
    blocks.attach(access, agent, block_id)
    return service.state(agent)


@router.patch("/{agent_id}/core-memory/blocks/detach/{block_id}")
def detach_block(
    blocks: TheBlocks, service: TheService, access: Caller, agent: TheAgent, block_id: Id
) -> AgentState:
    blocks.detach(access, agent, block_id)
    return service.state(agent)


@router.post("/import")
def import_agents(
    runtime: TheRuntime,
    directory: Annotated[Directory, provided(Directory)],
    importer: Annotated[Importer, provided(Importer)],
    access: Caller,
    body: Annotated[Upload, Form(media_type="multipart/form-data")],
    response: Response,
) -> Imported:
    """No address, command or code in the file is used. `skipped` names each."""
    if body.strip_messages:
        raise PagefaultError("strip_messages is not supported. Import it, then reset its messages.")
    name, model = body.name or body.override_name, body.model or body.override_model_handle
    access.require_full("import agents")
    check_settings(runtime, access, {"model": model})
    name = unused_name(directory, name) if name else None
    report = importer.import_upload(body.file.file, name, model)
    return Imported(
        agent_ids=[f"agent-{agent.id}" for agent in report.agents],
        skipped=list(map(str, report.skipped)),
        notes=report.notes,
        ignored=body.report(response),
    )


@router.get("/{agent_id}/export", responses={200: {"content": {"application/json": {}}}})
def export_agent(
    runtime: TheRuntime, access: Caller, agent: TheAgent, query: Annotated[ExportQuery, Query()]
) -> Response:
    """The whole agent, as `pagefault export` writes it."""
    if query.scrub_messages or query.use_legacy_format:
        raise PagefaultError("An export is always whole, and a bundle. Leave out that option.")
    # The file also names the agent's folders, servers and code.
    access.require_full("export agents")
    with scratch_folder(runtime.home) as scratch:
        report = runtime.export(Path(scratch, "agent.af"), agents=[agent.id], markdown=False)
        file = Response(report.file.read_bytes(), media_type="application/json")
    query.report(file)
    return file


def _messages_in(view: View) -> list[str]:
    memory = view.setup.memory
    refs = [entry.ref for entry in view.window().entries if entry.ref and entry.kind == "message"]
    return [row.uuid for row in memory.log.get_many(filter(None, map(memory.refs.id_of, refs)))]

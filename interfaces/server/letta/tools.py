"""The tools that remote callers can list, define, and give to agents."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal
from uuid import NAMESPACE_URL, UUID, uuid5

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from pagefault.agents.agent import Agent
from pagefault.agents.assembler import Assembler
from pagefault.agents.directory import Directory
from pagefault.agents.manager import AgentManager
from pagefault.agents.toolset.source_tools import (
    FROM_SOURCE,
    IMPORTED,
    SourceTools,
    imported_schema,
    schema_of,
)
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, ForbiddenError, NotFoundError, PagefaultError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.server import SourceToolRow
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.items.fields import checked_metadata
from pagefault.runtime.tooling.tool import Tool as AgentTool
from pagefault.server.access import Access
from pagefault.server.letta.fields import Fields, Id, Paging, contains
from pagefault.server.routing import Caller, TheAgent, TheBookmarks, provided
from pagefault.tools.memory import memory_tools
from pagefault.tools.schedule import reminder

router = APIRouter()

_BUILT_IN = {tool.name: tool for tool in (*memory_tools([]), reminder)}
_INSTEAD = (
    "Put the function in a module on the server and run 'pagefault agents change AGENT --tool "
    "MODULE:FUNCTION', or start the server with --allow-source-tools."
)


@dataclass(frozen=True)
class ToolInfo:
    id: str
    name: str
    json_schema: dict[str, Any]
    built_in: bool = False
    path: str = ""
    """What an agent stores to have it. Empty if a request cannot give it to another."""
    definition: Mapping[str, Any] = field(default_factory=dict)
    """As a client sent it, if one did."""


class Tool(BaseModel):
    id: str
    name: str
    description: str
    tool_type: str
    json_schema: dict[str, Any]
    source_type: str = "python"
    source_code: str | None = None
    tags: list[str] = []
    default_requires_approval: bool = False


class NewTool(Fields):
    source_code: str
    source_type: Literal["python"] | None = None
    description: str | None = None
    json_schema: dict[str, Any] | None = None
    args_json_schema: dict[str, Any] | None = None
    tags: list[str] | None = None
    default_requires_approval: bool | None = None

    tuning = frozenset({"return_char_limit", "pip_requirements", "enable_parallel_execution"})

    def definition(self) -> dict[str, Any]:
        stated = {"description": self.description, "parameters": self.args_json_schema}
        kept = {"source_code", "tags", "default_requires_approval"}
        schema = {"json_schema": stated | (self.json_schema or {})}
        return self.model_dump(include=kept, exclude_none=True) | schema


class ToolQuery(Paging):
    name: str | None = None
    names: list[str] = []
    search: str | None = None
    tool_ids: list[Id] = []
    tool_types: list[str] = []
    exclude_tool_types: list[str] = []
    return_only_letta_tools: bool = False

    def keeps(self, tool: ToolInfo) -> bool:
        kind = _type_of(tool)
        among = [(tool.name, self.names), (tool.id, self.tool_ids), (kind, self.tool_types)]
        return (
            self.name in (None, tool.name)
            and contains(tool.name, self.search)
            and all(value in wanted for value, wanted in among if wanted)
            and kind not in self.exclude_tool_types
            and (tool.built_in or not self.return_only_letta_tools)
        )


@dataclass(eq=False, repr=False)
class ToolService:
    """Offers the memory tools, those that the operator gave to any agent by their import path, and
    those sent as source. So a request can name a tool, but never a module."""

    _db: Database
    _directory: Directory
    _manager: AgentManager
    _assembler: Assembler
    _stored: SourceTools

    def all(self, access: Access) -> list[ToolInfo]:
        rows = [row for row in self._directory.all() if row.tools and access.reaches(row.uuid)]
        found = [_info_of(tool) for tool in _BUILT_IN.values()]
        found += map(_sent, self._stored.sent() if access.is_full else ())
        for row in {str(row.tools): row for row in rows}.values():
            found += [tool for tool in self._of(row) if tool.path]
        first = {tool.name: tool for tool in reversed(found)}
        return [first[name] for name in dict.fromkeys(tool.name for tool in found)]

    def of(self, agent: Agent) -> list[ToolInfo]:
        return self._of(agent.row())

    def get(self, access: Access, id_or_name: str) -> ToolInfo:
        if tool := _pick(self.all(access), id_or_name):
            return tool
        raise NotFoundError(f"No tool has the id or name {one_line(id_or_name, 70)!r}. {_INSTEAD}")

    def define(self, access: Access, definition: Mapping[str, Any], replace: bool) -> ToolInfo:
        """`definition` has `source_code`, and in `json_schema` whatever is not to be derived."""
        access.require_full("define tools")
        if not self._stored.runs_sent:
            raise ForbiddenError(f"This server does not run code that clients send. {_INSTEAD}")
        schema = schema_of(definition["source_code"], definition["json_schema"])
        with self._db.write():
            row = self._stored.find_sent(name := schema["name"])
            if name in _BUILT_IN or (row and not replace):
                raise ConflictError(f"A tool named {name} exists. Upsert yours, or rename it.")
            checked = checked_metadata({**definition, "json_schema": schema}) or {}
            return _sent(self._stored.save_sent(name, checked))

    def delete(self, access: Access, id: str) -> None:
        with self._db.write():
            tool = self.get(access, id)
            access.require_full("delete tools")
            if tool.path != FROM_SOURCE:
                raise PagefaultError(f"{tool.name} was not sent as source. Detach it instead.")
            self._stored.delete_sent(tool.name)

    def attach(
        self, access: Access, agent: Agent, wanted: Iterable[str], *, only: bool = False
    ) -> None:
        """By id or name. With `only`, the agent's other tools go, except for its memory tools."""
        own = self.of(agent)
        tools = [_pick(own, each) or self._available(access, agent, each) for each in wanted]
        had = agent.row().tools
        kept = {n: at for n, at in had.items() if not only or any(t.name == n for t in tools)}
        added = {tool.name: tool.path for tool in tools if tool.path}
        # An import leaves a tool's name without its path.
        kept = {name: at or added.get(name, "") for name, at in kept.items()}
        self._change(access, agent, lambda _: added | kept)

    def detach(self, access: Access, agent: Agent, id: str) -> None:
        tool = _pick(self.of(agent), id) or self.get(access, id)
        if tool.name not in agent.tools and _pick(self.of(agent), id):
            raise PagefaultError(
                f"{tool.name} is a memory tool or comes of a grant, so a request cannot detach it."
            )
        self._change(access, agent, lambda had: {n: at for n, at in had.items() if n != tool.name})

    def _available(self, access: Access, agent: Agent, id_or_name: str) -> ToolInfo:
        """One that came with the agent is defined first, as if the caller had sent it."""
        row = self._stored.find_imported(agent.row_id, storable(id_or_name))
        if not row or _pick(self.all(access), id_or_name):
            return self.get(access, id_or_name)
        definition = {"source_code": row.source, "json_schema": imported_schema(row)}
        return self.define(access, definition, replace=False)

    def _change(
        self, access: Access, agent: Agent, change: Callable[[dict[str, str]], dict[str, str]]
    ) -> None:
        with self._db.write():
            row = agent.row()
            if (tools := change(row.tools)) != row.tools:
                access.require_full("change an agent's tools")
                self._manager.set_tools(row.id, tools)

    def _of(self, row: AgentRow) -> list[ToolInfo]:
        offered = self._assembler.setup(row).tools
        # Given to another agent, that mark would enable whatever its own file had brought.
        paths = {name: path for name, path in row.tools.items() if path != IMPORTED}
        found = {name: _info_of(tool, paths.get(name, "")) for name, tool in offered.items()}
        for name, path in row.tools.items():
            if path == FROM_SOURCE and (sent := self._stored.find_sent(name)):
                found[name] = _sent(sent)
        return list(found.values())


TheTools = Annotated[ToolService, provided(ToolService)]


def shown_tool(tool: ToolInfo) -> Tool:
    return Tool(
        **{**tool.definition, "json_schema": tool.json_schema},
        id=f"tool-{tool.id}",
        name=tool.name,
        description=tool.json_schema["description"],
        tool_type=_type_of(tool),
    )


@router.post("/tools/")
def create_tool(tools: TheTools, access: Caller, body: NewTool, response: Response) -> Tool:
    """Refused unless the server was started with --allow-source-tools."""
    body.report(response)
    return shown_tool(tools.define(access, body.definition(), replace=False))


@router.put("/tools/")
def upsert_tool(tools: TheTools, access: Caller, body: NewTool, response: Response) -> Tool:
    """Refused unless the server was started with --allow-source-tools."""
    body.report(response)
    return shown_tool(tools.define(access, body.definition(), replace=True))


@router.get("/tools/")
def list_tools(
    tools: TheTools, bookmarks: TheBookmarks, access: Caller, query: Annotated[ToolQuery, Query()]
) -> list[Tool]:
    kept = filter(query.keeps, tools.all(access))
    page = query.cursor(bookmarks).page_of_list(f"tools {sorted(access.agents or ())}", kept)
    return [shown_tool(tool) for tool in page]


@router.get("/tools/{tool_id}")
def get_tool(tools: TheTools, access: Caller, tool_id: Id) -> Tool:
    return shown_tool(tools.get(access, tool_id))


@router.delete("/tools/{tool_id}")
def delete_tool(tools: TheTools, access: Caller, tool_id: Id) -> None:
    tools.delete(access, tool_id)


@router.get("/agents/{agent_id}/tools")
def list_agent_tools(
    tools: TheTools, bookmarks: TheBookmarks, agent: TheAgent, query: Annotated[Paging, Query()]
) -> list[Tool]:
    page = query.cursor(bookmarks).page_of_list(f"tools {agent.id}", tools.of(agent))
    return [shown_tool(tool) for tool in page]


@router.patch("/agents/{agent_id}/tools/attach/{tool_id}")
def attach_tool(tools: TheTools, access: Caller, agent: TheAgent, tool_id: Id) -> None:
    tools.attach(access, agent, [tool_id])


@router.patch("/agents/{agent_id}/tools/detach/{tool_id}")
def detach_tool(tools: TheTools, access: Caller, agent: TheAgent, tool_id: Id) -> None:
    tools.detach(access, agent, tool_id)


def _pick(tools: Iterable[ToolInfo], id_or_name: str) -> ToolInfo | None:
    return next((tool for tool in tools if id_or_name in (tool.id, tool.name)), None)


def _info_of(tool: AgentTool, path: str = "") -> ToolInfo:
    # The same for every agent and after every restart, and in the form of Letta's ids.
    id = UUID(bytes=uuid5(NAMESPACE_URL, tool.name).bytes, version=4)
    return ToolInfo(str(id), tool.name, vars(tool.schema), bool(tool.memory), path)


def _sent(row: SourceToolRow) -> ToolInfo:
    schema = row.definition["json_schema"]
    return ToolInfo(row.uuid, row.name, schema, path=FROM_SOURCE, definition=row.definition)


def _type_of(tool: ToolInfo) -> str:
    return "letta_core" if tool.built_in else "custom"

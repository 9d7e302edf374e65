"""Tools: those of the store, and those of one agent."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from pagefault.server.letta.fields import Fields, Id, Paging, contains
from pagefault.server.letta.tool_service import ToolInfo, ToolService
from pagefault.server.routing import Caller, TheAgent, TheBookmarks, provided

router = APIRouter()

TheTools = Annotated[ToolService, provided(ToolService)]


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


def _type_of(tool: ToolInfo) -> str:
    return "letta_core" if tool.built_in else "custom"

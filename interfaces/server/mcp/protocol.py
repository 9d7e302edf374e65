"""Answers MCP requests, over HTTP or over stdin and stdout."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, unquote

import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.routing import Route

from pagefault.agents.agent import Agent
from pagefault.api.runtime import Runtime
from pagefault.foundation import limits
from pagefault.foundation.errors import NotFoundError, PagefaultError, StorageError
from pagefault.foundation.text import one_line, storable
from pagefault.runtime.events import Reply
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.turns.following import Follower
from pagefault.server.access import Access, ReachableAgents
from pagefault.server.history import unfinished
from pagefault.server.mcp.tools import READS, TOOLS, ClientAccess

Context = ServerRequestContext[Any, Any]

_INSTRUCTIONS = (
    "Long-term memory that outlives this session. Read core memory to learn who the user is, "
    "search before you say that you do not know, and remember what will matter later."
)
_AGENT = {"type": "string", "description": "Whose memory, if list_agents gives more than one."}
_LIST_AGENTS = types.Tool(
    name="list_agents",
    description="List the agents whose memory you can use.",
    input_schema={"type": "object", "properties": {}},
    annotations=READS,
)
_SCHEME = "pagefault://agents/"
_AGENTS_ON_A_PAGE = 100


def add_mcp_route(
    app: Starlette, agents: ReachableAgents, runner: TurnRunner
) -> StreamableHTTPSessionManager:
    """Serve at /mcp, behind the gate, while the manager runs. There are no sessions, so each
    request reaches what its own token does, and no more."""

    def access_of(context: Context) -> Access:
        assert context.request, "Over HTTP, the SDK passes each request on."
        access: Access = context.request.state.access
        return access

    handlers = _Handlers(agents, runner, access_of, lambda agent, follower: follower.reply())
    manager = StreamableHTTPSessionManager(
        handlers.server(), stateless=True, max_request_body_size=limits.BODY_BYTES
    )
    app.router.routes.append(Route("/mcp", StreamableHTTPASGIApp(manager), methods=["POST"]))
    return manager


def serve_stdio(runtime: Runtime, agent: Agent) -> None:
    """Serve one agent to the program that started this process, until stdin closes. Meanwhile the
    SDK sends whatever else is printed to stderr."""

    async def run_here(agent: Agent, follower: Follower) -> Reply:
        """There is no worker: an editor should not find itself running every agent's jobs."""
        return await asyncio.to_thread(agent.turns.wait, follower.turn_id)

    access, agents = Access(frozenset([agent.id])), ReachableAgents.of(runtime)
    server = _Handlers(agents, runtime.components.runner, lambda _: access, run_here).server()

    async def talk() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(talk())


@dataclass(eq=False, repr=False)
class _Handlers:
    _agents: ReachableAgents
    _runner: TurnRunner
    _access_of: Callable[[Context], Access]
    _wait: Callable[[Agent, Follower], Awaitable[Reply]]

    def server(self) -> Server[Any]:
        server: Server[Any] = Server(
            "pagefault",
            version=version("pagefault"),
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=_in_thread(self._list_resources),
            on_list_resource_templates=_in_thread(self._list_templates),
            on_read_resource=_in_thread(self._read_resource),
        )
        # The SDK's own spans would carry the text of errors, which quotes what a client sent.
        server.middleware.clear()
        return server

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        has_choice = len(self._access_of(context).agents or ()) != 1
        tools = [_LIST_AGENTS] if has_choice else []
        for name, (tool, hints) in TOOLS.items():
            schema = tool.schema.parameters
            if has_choice:
                schema = schema | {"properties": schema["properties"] | {"agent": _AGENT}}
            about = " ".join(tool.schema.description.split())
            tools.append(
                types.Tool(name=name, description=about, input_schema=schema, annotations=hints)
            )
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in (*TOOLS, _LIST_AGENTS.name):
            unknown = f"There is no tool {one_line(storable(params.name), 70)!r}. List the tools."
            raise MCPError(types.INVALID_PARAMS, unknown)
        try:
            text = await self._run(context, params.name, dict(params.arguments or {}))
        except PagefaultError as error:
            return _result(str(error), is_error=True)
        return _result(text)

    async def _run(self, context: Context, name: str, arguments: dict[str, Any]) -> str:
        access = self._access_of(context)
        if name == _LIST_AGENTS.name:
            agents = await asyncio.to_thread(self._agents.offered, access)
            return "\n".join(agent.name for agent in agents) or "There are no agents."
        tool, _ = TOOLS[name]
        agent = await asyncio.to_thread(self._agent, access, arguments.pop("agent", None))
        client = ClientAccess(agent, _source(context), self._runner)
        result = await asyncio.to_thread(tool, client, **tool.parse(arguments))
        if not isinstance(result, Follower):
            return str(result)
        reply = await self._wait(agent, result)
        return "\n\n".join(filter(None, [reply.text, unfinished(reply)]))

    def _agent(self, access: Access, name: object) -> Agent:
        if name:
            return self._agents.get(access, str(name))
        if len(reached := access.agents or [a.id for a in self._agents.offered(access)]) != 1:
            raise PagefaultError("Say whose memory, as `agent`. list_agents gives the names.")
        return self._agents.get(access, *reached)

    def _list_resources(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        agents = self._agents.offered(self._access_of(context))
        ids = [agent.id for agent in agents]
        if (cursor := params.cursor if params else None) and cursor not in ids:
            raise NotFoundError("This cursor is not valid. List the resources from the start.")
        start = ids.index(cursor) if cursor else 0
        end = start + _AGENTS_ON_A_PAGE
        resources = [
            types.Resource(
                uri=f"{_SCHEME}{quote(agent.name, safe='')}/blocks/{quote(block.label, safe='')}",
                name=f"{agent.name}/{block.label}",
                description=block.description or None,
                mime_type="text/plain",
            )
            for agent in agents[start:end]
            for block in agent.core.blocks()
        ]
        return types.ListResourcesResult(
            resources=resources, next_cursor=next(iter(ids[end:]), None)
        )

    def _list_templates(
        self, context: Context, params: object
    ) -> types.ListResourceTemplatesResult:
        block = types.ResourceTemplate(
            uri_template=_SCHEME + "{agent}/blocks/{label}", name="block", mime_type="text/plain"
        )
        return types.ListResourceTemplatesResult(resource_templates=[block])

    def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        name, _, label = params.uri.removeprefix(_SCHEME).partition("/blocks/")
        if not (params.uri.startswith(_SCHEME) and label):
            raise NotFoundError(f"A block's address is {_SCHEME}AGENT/blocks/LABEL.")
        agent = self._agents.get(self._access_of(context), unquote(name))
        block = agent.core.get(unquote(label))
        text = types.TextResourceContents(uri=params.uri, mime_type="text/plain", text=block.value)
        return types.ReadResourceResult(contents=[text])


def _result(text: str, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=storable(text))], is_error=is_error)


def _in_thread(handler: Callable[[Context, Any], Any]) -> Callable[[Context, Any], Awaitable[Any]]:
    async def handle(context: Context, params: object) -> Any:
        try:
            return await asyncio.to_thread(handler, context, params)
        except PagefaultError as error:
            code = types.INTERNAL_ERROR if isinstance(error, StorageError) else types.INVALID_PARAMS
            raise MCPError(code, storable(str(error))) from error

    return handle


def _source(context: Context) -> str:
    """The part before the colon is ours, so no client can pass for a tool or an agent."""
    params = context.session.client_params
    client = one_line(storable(params.client_info.name), 60) if params else ""
    return f"mcp:{client}" if client else "mcp"

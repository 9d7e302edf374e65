"""Puts the server together: its routes, what guards them, and the worker inside."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from pagefault.api.runtime import Runtime
from pagefault.foundation.pagination import Bookmarks
from pagefault.runtime.scheduler.incoming import IncomingWebhooks
from pagefault.server import hooks, letta, monitoring, native, openai
from pagefault.server.access import ReachableAgents, Tokens
from pagefault.server.blocks import BlockService
from pagefault.server.errors import explain_errors
from pagefault.server.explanations import Explanations
from pagefault.server.gate import Gate, Options
from pagefault.server.history import History
from pagefault.server.inspector import agents as inspector_agents
from pagefault.server.inspector import markdown, memory, reach, transfer
from pagefault.server.inspector import routes as inspector
from pagefault.server.labels import Labels
from pagefault.server.letta.agents import AgentService
from pagefault.server.letta.runs import Runs
from pagefault.server.letta.tools import ToolService
from pagefault.server.mcp.protocol import add_mcp_route
from pagefault.server.monitoring import Monitor, Monitored
from pagefault.server.openai.intake import Chats
from pagefault.server.openai.tasks import Tasks
from pagefault.server.threads import Threads

ROUTERS: list[APIRouter] = [
    native.router,  # First, or Letta's routes would take LABEL/history for a label.
    letta.router,
    openai.router,
    hooks.router,
    inspector_agents.router,
    markdown.router,
    memory.router,
    reach.router,
    transfer.router,
    inspector.router,
    monitoring.router,
]


def create_app(runtime: Runtime, options: Options) -> FastAPI:
    parts = runtime.components
    agents, labels = ReachableAgents.of(runtime), Labels(parts.db)
    history = History(parts.log, parts.inbox, parts.ledger)
    blocks = BlockService(parts.db, parts.blocks, labels)
    tools = ToolService(
        parts.db, parts.directory, parts.manager, parts.assembler, parts.source_tools
    )
    monitor = Monitor(parts.inbox, parts.ledger)
    view, embedder = parts.assembler.view, parts.index.embedder
    services = [
        agents,
        labels,
        parts.directory,
        parts.importer,
        parts.inbox,
        parts.runner,
        history,
        Threads(parts.inbox, parts.ledger),
        Explanations(parts.inbox, parts.ledger, parts.blocks),
        blocks,
        tools,
        monitor,
        IncomingWebhooks(parts.db, parts.queue, parts.assembler.memory_of),
        Bookmarks(parts.db, parts.clock),
        AgentService(runtime, parts.db, parts.directory, view, embedder, labels, blocks, tools),
        Runs(parts.db, parts.inbox, parts.approvals, parts.runner, agents, history),
        Chats(agents, parts.inbox, parts.runner, view),
        Tasks(agents, parts.directory, parts.assembler, parts.caller),
    ]
    running_turns = _running_turns(runtime, options.threads)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with ExitStack() as turns:
            turns.enter_context(parts.runner.observing(monitor.observe))
            turns.enter_context(running_turns)
            async with mcp_sessions.run():
                yield
            await asyncio.to_thread(turns.close)

    # The pages that FastAPI offers for the document load their scripts from other hosts.
    app = FastAPI(
        title="Pagefault",
        version=version("pagefault"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        # Its own spans would carry query strings, which hold search words and the link's token.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.services = {Runtime: runtime} | {type(each): each for each in services}
    for router in ROUTERS:
        app.include_router(router)
    mcp_sessions = add_mcp_route(app, agents, parts.runner)
    explain_errors(app)
    app.add_middleware(Gate, tokens=Tokens.of(runtime), options=options)
    if options.origins:
        everything = {"allow_methods": ["*"], "allow_headers": ["*"], "expose_headers": ["*"]}
        app.add_middleware(CORSMiddleware, allow_origins=options.origins, **everything)  # type: ignore[arg-type]
    app.add_middleware(Monitored, monitor=monitor)
    return app


def _running_turns(runtime: Runtime, threads: int) -> AbstractContextManager[object]:
    """Inside it, turns are run: by a worker here or, with Temporal, by other machines."""
    parts = runtime.components
    if not (address := parts.servers.temporal_address):
        return runtime.worker(threads=threads)
    from pagefault.runtime.work.temporal import forwarding_turns

    return forwarding_turns(parts.db, address, parts.queue)

"""Puts the server together: its routes, what guards them, and the worker inside."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from pagefault.api.runtime import Runtime
from pagefault.server import inspector, letta, monitoring, native, openai
from pagefault.server.errors import explain_errors
from pagefault.server.gate import Gate
from pagefault.server.mcp.http import serving_mcp
from pagefault.server.monitoring import Monitor, Monitored
from pagefault.server.options import Options
from pagefault.server.services.host import Host

ROUTERS: list[APIRouter] = [
    native.router,  # First, or Letta's routes would take LABEL/history for a label.
    letta.router,
    openai.router,
    inspector.router,
    monitoring.router,
]


def create_app(runtime: Runtime, options: Options) -> FastAPI:
    host = Host(runtime)
    running_turns = host.running_turns(options.threads)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with ExitStack() as turns:
            turns.enter_context(running_turns)
            async with serving_mcp(app, host):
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
    app.state.host = host
    app.state.monitor = monitor = Monitor(host)
    for router in ROUTERS:
        app.include_router(router)
    explain_errors(app)
    app.add_middleware(Gate, tokens=host.tokens, options=options)
    if options.origins:
        everything = {"allow_methods": ["*"], "allow_headers": ["*"], "expose_headers": ["*"]}
        app.add_middleware(CORSMiddleware, allow_origins=options.origins, **everything)  # type: ignore[arg-type]
    app.add_middleware(Monitored, monitor=monitor)
    return app

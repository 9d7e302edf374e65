"""Serves MCP at /mcp, behind the gate that checks Host, Origin and token for every route."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.routing import Route

from pagefault.foundation import limits
from pagefault.server.mcp.protocol import Context, Handlers
from pagefault.server.services.host import Host
from pagefault.server.tokens import Access


@asynccontextmanager
async def serving_mcp(app: FastAPI, host: Host) -> AsyncIterator[None]:
    """There are no sessions, so each request reaches what its own token does, and no more."""
    handlers = Handlers(host, _access_of, lambda agent, following: following.reply())
    manager = StreamableHTTPSessionManager(
        handlers.server(), stateless=True, max_request_body_size=limits.BODY_BYTES
    )
    app.router.routes.append(Route("/mcp", StreamableHTTPASGIApp(manager), methods=["POST"]))
    async with manager.run():
        yield


def _access_of(context: Context) -> Access:
    assert context.request, "Over HTTP, the SDK passes each request on."
    access: Access = context.request.state.access
    return access

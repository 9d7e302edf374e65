"""Serves one agent to the program that started this process."""

import asyncio

from mcp.server.stdio import stdio_server

from pagefault.agents.agent import Agent
from pagefault.api.runtime import Runtime
from pagefault.runtime.events import Reply
from pagefault.runtime.turns.following import Following
from pagefault.server.mcp.protocol import Handlers
from pagefault.server.services.host import Host
from pagefault.server.tokens import Access


def serve(runtime: Runtime, agent: Agent) -> None:
    """Until stdin closes. Meanwhile the SDK sends whatever else is printed to stderr."""
    access = Access(frozenset([agent.id]))
    server = Handlers(Host(runtime), lambda context: access, _run_here).server()

    async def talk() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(talk())


async def _run_here(agent: Agent, following: Following) -> Reply:
    """There is no worker: an editor should not find itself running every agent's jobs."""
    return await asyncio.to_thread(agent.turns.wait, following.turn_id)

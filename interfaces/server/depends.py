"""What routes ask for. Those that need no store are async, to save a trip through the threads."""

import asyncio
from typing import Annotated

from fastapi import Depends, Path, Request

from pagefault.server.services.handle import HostedAgent
from pagefault.server.services.host import Host
from pagefault.server.tokens import Access


async def _host(request: Request) -> Host:
    host: Host = request.app.state.host
    return host


async def _access(request: Request) -> Access:
    access: Access = request.state.access
    return access


async def _agent(
    request: Request, agent_id: Annotated[str, Path(description="The agent's id or name.")]
) -> HostedAgent:
    # A store that is slow to answer must not hold up every stream and the health check.
    return await asyncio.to_thread(
        (await _host(request)).agents.get, await _access(request), agent_id
    )


TheHost = Annotated[Host, Depends(_host)]
Caller = Annotated[Access, Depends(_access)]
TheAgent = Annotated[HostedAgent, Depends(_agent)]
"""The agent that `{agent_id}` names, if the caller's token reaches it."""

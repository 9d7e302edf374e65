"""What the routes of every API are built from: their arguments, the sending of a message, and
server-sent events."""

import asyncio
import base64
import binascii
import json
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Path, Query, Request, Response
from fastapi.encoders import jsonable_encoder
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from pagefault.agents.agent import Agent
from pagefault.api.runtime import Runtime
from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.pagination import Bookmarks
from pagefault.foundation.text import storable
from pagefault.memory_tiers.items.blobs import read_image
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.turns.following import Follower
from pagefault.runtime.turns.inbox import Inbox, Submission
from pagefault.server.access import Access, ReachableAgents
from pagefault.server.blocks import BlockService
from pagefault.server.history import History

T = TypeVar("T")

DONE = "data: [DONE]\n\n"
KEEP_ALIVE = ": still working\n\n"

_LONGEST_BACKOFF_SECONDS = 10
_UNSTATED_TIMEOUT_SECONDS = 600
_NUMBER = re.compile(r"[0-9]{1,5}(\.[0-9]*)?")


class Body(BaseModel, extra="forbid"):
    """A field that is not known is refused."""


def service(request: Request, kind: type[T]) -> T:
    """The one instance of this class that `create_app` has made."""
    found: T = request.app.state.services[kind]
    return found


def provided(kind: type) -> Any:
    """Declares a route's argument to be a service. Like every dependency that needs no store, it
    is async, to save a trip through the threads."""

    async def provide(request: Request) -> Any:
        return service(request, kind)

    return Depends(provide)


async def _access(request: Request) -> Access:
    access: Access = request.state.access
    return access


async def _agent(
    request: Request, agent_id: Annotated[str, Path(description="The agent's id or name.")]
) -> Agent:
    # A store that is slow to answer must not hold up every stream and the health check.
    agents = service(request, ReachableAgents)
    return await asyncio.to_thread(agents.get, request.state.access, agent_id)


Caller = Annotated[Access, Depends(_access)]
TheAgent = Annotated[Agent, Depends(_agent)]
"""The agent that `{agent_id}` names, if the caller's token reaches it."""
TheAgents = Annotated[ReachableAgents, provided(ReachableAgents)]
TheBlocks = Annotated[BlockService, provided(BlockService)]
TheBookmarks = Annotated[Bookmarks, provided(Bookmarks)]
TheHistory = Annotated[History, provided(History)]
TheRuntime = Annotated[Runtime, provided(Runtime)]
Limit = Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)]
Offset = Annotated[int, Query(ge=0, le=1_000_000)]


async def submit(request: Request, agent: Agent, submission: Submission) -> Follower:
    """Hand a message to the worker. A request that the client repeats gets the same turn."""
    key = submission.key or request.headers.get("idempotency-key") or None
    submission = replace(submission, key=key, resent_within=resent_within(request.headers))
    follower = await asyncio.to_thread(
        service(request, TurnRunner).hand_over, agent.row_id, submission
    )
    request.state.turn_id = follower.turn_id
    return follower


async def follow(request: Request, agent: Agent, turn_id: str) -> Follower:
    turn = await asyncio.to_thread(service(request, Inbox).find, agent.row_id, turn_id)
    return service(request, TurnRunner).follower(turn)


def resent_within(headers: Mapping[str, str]) -> timedelta | None:
    """The Letta and OpenAI clients send no key, but do count their retries."""

    def number(name: str) -> float:
        return float(text) if _NUMBER.fullmatch(text := headers.get(name, "")) else 0

    timeout = number("x-stainless-read-timeout") or _UNSTATED_TIMEOUT_SECONDS
    retries = min(number("x-stainless-retry-count"), 100)
    return timedelta(seconds=retries * (timeout + _LONGEST_BACKOFF_SECONDS)) or None


def inline_image(data: str) -> bytes:
    """From base64 or a data: URL. The server fetches no address and opens no path for a caller."""
    try:
        return base64.b64decode("".join(re.sub(r"^data:[^,]*,", "", data).split()), validate=True)
    except (binascii.Error, ValueError):
        raise PagefaultError(
            "The server does not fetch images. Send the image itself, in base64."
        ) from None


def image_response(data: bytes) -> Response:
    """Its type is read from the bytes, since an imported file could claim any."""
    return Response(data, media_type=read_image(data).media_type)


def frame(data: object, event: str | None = None) -> str:
    """One server-sent event."""
    text = storable(json.dumps(jsonable_encoder(data), ensure_ascii=False))
    return f"event: {event}\ndata: {text}\n\n" if event else f"data: {text}\n\n"


def event_stream(frames: AsyncIterator[str], **headers: str) -> StreamingResponse:
    unbuffered = {"x-accel-buffering": "no", **headers}
    return StreamingResponse(frames, media_type="text/event-stream", headers=unbuffered)

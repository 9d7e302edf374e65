"""Send a message, and follow, fetch or steer its turn."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from pydantic.alias_generators import to_snake

from pagefault.agents.turns import Turn
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.work import TurnStatus
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.events import Reply
from pagefault.runtime.output.formats import as_format
from pagefault.runtime.turns.following import Follower, Quiet
from pagefault.runtime.turns.inbox import Submission
from pagefault.server import routing
from pagefault.server.history import StoredMessage
from pagefault.server.routing import (
    KEEP_ALIVE,
    Body,
    Limit,
    TheAgent,
    TheHistory,
    event_stream,
    frame,
)

router = APIRouter(prefix="/agents/{agent_id}", tags=["Turns"])


class NewTurn(Body):
    text: str
    conversation: str = MAIN
    conversation_id: str | None = Field(
        None, description="In place of the name. If that conversation is gone, none is started."
    )
    images: list[str] = []
    key: str | None = None
    steer: bool = False
    output: dict[str, Any] | None = Field(None, description="A JSON Schema for the answer.")
    metadata: dict[str, Any] | None = Field(None, description="For tools, never the model.")
    stream: bool = False


@router.post("/turns", response_model=Turn)
async def send(request: Request, agent: TheAgent, body: NewTurn) -> Turn | StreamingResponse:
    """Accept a message, with images in base64. Returns its turn at once, or streams its events."""
    images = [routing.inline_image(image) for image in body.images]
    output = await asyncio.to_thread(as_format, body.output)
    submission = Submission(
        body.text,
        body.conversation,
        images,
        body.key,
        output,
        body.metadata,
        body.steer,
        conversation_id=body.conversation_id,
    )
    follower = await routing.submit(request, agent, submission)
    if body.stream:
        return event_stream(_frames(follower))
    return await asyncio.to_thread(agent.turns.get, follower.turn_id)


@router.get("/turns")
def list_turns(
    agent: TheAgent,
    status: TurnStatus | None = None,
    conversation: str | None = None,
    before: Annotated[str | None, Query(description="The id of a turn.")] = None,
    limit: Limit = 50,
) -> list[Turn]:
    """The latest turns, oldest first."""
    return agent.turns.list(status=status, conversation=conversation, last=limit, before=before)


@router.get("/turns/{turn_id}")
def get_turn(agent: TheAgent, turn_id: str) -> Turn:
    return agent.turns.get(turn_id)


@router.get("/turns/{turn_id}/reply")
async def await_reply(request: Request, agent: TheAgent, turn_id: str) -> Reply:
    """Answers when the turn has ended, or waits for an approval."""
    return await (await routing.follow(request, agent, turn_id)).reply()


@router.get("/turns/{turn_id}/events", response_class=StreamingResponse)
async def follow_turn(request: Request, agent: TheAgent, turn_id: str) -> StreamingResponse:
    """The turn's events from its start. Of one that has ended, only the reply is left."""
    return event_stream(_frames(await routing.follow(request, agent, turn_id)))


@router.get("/turns/{turn_id}/messages")
def turn_messages(history: TheHistory, agent: TheAgent, turn_id: str) -> list[StoredMessage]:
    return history.of_turn(agent, turn_id)


@router.get("/turns/{turn_id}/images/{number}", response_class=Response)
def turn_image(history: TheHistory, agent: TheAgent, turn_id: str, number: int) -> Response:
    """An image of the turn's message, counted from 1."""
    return routing.image_response(history.image_of_turn(agent, turn_id, number))


@router.post("/turns/{turn_id}/cancel")
def cancel_turn(agent: TheAgent, turn_id: str) -> Turn:
    agent.turns.cancel(turn_id)
    return agent.turns.get(turn_id)


@router.post("/turns/{turn_id}/retry")
def retry_turn(agent: TheAgent, turn_id: str) -> Turn:
    """Queue a parked turn again, or have one that failed tried now."""
    agent.turns.retry(turn_id)
    return agent.turns.get(turn_id)


@router.post("/turns/{turn_id}/drop")
def drop_turn(agent: TheAgent, turn_id: str) -> Turn:
    """Give a parked turn up."""
    agent.turns.drop(turn_id)
    return agent.turns.get(turn_id)


async def _frames(follower: Follower) -> AsyncIterator[str]:
    yield frame({"type": "accepted", "turn_id": follower.turn_id})
    try:
        async for event in follower.events():
            kind = {"type": to_snake(type(event).__name__)}
            yield KEEP_ALIVE if isinstance(event, Quiet) else frame(kind | vars(event))
    except PagefaultError as error:
        yield frame({"type": "error", "detail": str(error)})

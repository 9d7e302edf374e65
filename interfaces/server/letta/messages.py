"""Send messages to an agent, and list those of its conversation."""

import asyncio
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from pagefault.agents.agent import Agent
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.tables.work import UNFINISHED, TurnRow
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.server.history import History, StoredMessage
from pagefault.server.letta.fields import Fields, Id, Paging
from pagefault.server.letta.inputs import MESSAGE_DEFAULTS, Send
from pagefault.server.letta.outputs import Answer, Message, messages_of, of_types
from pagefault.server.letta.runs import Run, Runs, TheRuns
from pagefault.server.letta.streaming import RunOutput
from pagefault.server.routing import Caller, TheAgent, TheHistory, event_stream, service, submit

router = APIRouter(prefix="/agents/{agent_id}/messages")


class MessageQuery(Paging):
    conversation_id: str = Field(MAIN, description="A conversation's name.")
    include_return_message_types: list[str] = []
    include_err: bool = Field(True, description="Messages of failed turns are always listed.")

    defaults = Paging.defaults | MESSAGE_DEFAULTS

    def messages_cursor(self) -> Cursor:
        """With a limit and no order, Letta gives the newest, oldest first. Programs count on it."""
        return replace(
            self.cursor(None), from_the_end=bool(self.limit and not (self.order or self.after))
        )

    def shown(self, stored: StoredMessage, turn: TurnRow | None = None) -> list[Message]:
        run_id = f"run-{turn.uuid}" if turn else None
        otid = turn.key if turn and turn.input_ref == stored.ref else None
        messages = of_types(messages_of(stored, run_id, otid), self.include_return_message_types)
        return messages[::-1] if self.order == "desc" else messages


class Cancel(Fields):
    run_ids: list[Id] | None = None


@router.post("", response_model=Answer, response_model_exclude_none=True)
async def send_message(
    request: Request, agent: TheAgent, body: Send, response: Response
) -> Answer | StreamingResponse:
    """Answers when the turn ends, or with server-sent events if `streaming` is set."""
    if body.streaming:
        return await stream_message(request, agent, body)
    body.report(response)
    output = await _begin(request, agent, body)
    return await output.answer()


@router.post("/stream", response_class=StreamingResponse)
async def stream_message(request: Request, agent: TheAgent, body: Send) -> StreamingResponse:
    output = await _begin(request, agent, body)
    body.report(stream := event_stream(output.frames()))
    return stream


@router.post("/async")
async def send_without_waiting(
    request: Request, runs: TheRuns, access: Caller, agent: TheAgent, body: Send, response: Response
) -> Run:
    body.report(response)
    output = await _begin(request, agent, body)
    return await asyncio.to_thread(runs.get, access, output.turn_id)


@router.post("/cancel")
def cancel_runs(agent: TheAgent, body: Cancel | None = None) -> dict[str, str]:
    named = body.run_ids if body else None
    ids = named or [turn.id for status in UNFINISHED for turn in agent.turns.list(status=status)]
    for id in ids:
        agent.turns.cancel(id)
    return {f"run-{id}": "cancelled" for id in ids}


@router.get("", response_model_exclude_none=True)
def list_messages(
    history: TheHistory, agent: TheAgent, query: Annotated[MessageQuery, Query()]
) -> list[Message]:
    conversation = MAIN if query.conversation_id == "default" else query.conversation_id
    found = history.messages(
        agent, query.messages_cursor(), conversation, lambda stored: bool(query.shown(stored))
    )
    turns = history.turns_of(agent, conversation, found)
    return [message for stored in found for message in query.shown(stored, turns.get(stored.ref))]


async def _begin(request: Request, agent: Agent, body: Send) -> RunOutput:
    """Send the message, or let the turn go on whose calls the request decides."""
    runs = service(request, Runs)
    if decisions := body.decisions():
        following, seen = await asyncio.to_thread(runs.decide, agent, decisions)
    else:
        following, seen = await submit(request, agent, body.submission()), set()
    return RunOutput(runs, service(request, History), agent, body, following, seen)

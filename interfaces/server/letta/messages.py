"""Send messages to an agent, and list those of its conversation."""

import asyncio
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from pagefault.foundation.tables.work import TurnRow
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.turns.following import Following
from pagefault.server.depends import Caller, TheAgent, TheHost
from pagefault.server.letta.fields import Fields, Id, Paging
from pagefault.server.letta.inputs import MESSAGE_DEFAULTS, Send
from pagefault.server.letta.narration import Narration
from pagefault.server.letta.outputs import Answer, Message, messages_of, of_types
from pagefault.server.letta.runs import Run, get_run
from pagefault.server.pagination import Cursor
from pagefault.server.services.handle import HostedAgent
from pagefault.server.services.history import StoredMessage
from pagefault.server.services.host import Host
from pagefault.server.turns import event_stream, submit

router = APIRouter(prefix="/agents/{agent_id}/messages")


class MessageQuery(Paging):
    conversation_id: str = Field(MAIN, description="A conversation's name.")
    include_return_message_types: list[str] = []
    include_err: bool = Field(True, description="Messages of failed turns are always listed.")

    defaults = Paging.defaults | MESSAGE_DEFAULTS

    def messages_cursor(self) -> Cursor:
        """With a limit and no order, Letta gives the newest, oldest first. Programs count on it."""
        return replace(
            self.cursor(), from_the_end=bool(self.limit and not (self.order or self.after))
        )

    def shown(self, said: StoredMessage, turn: TurnRow | None = None) -> list[Message]:
        run_id = f"run-{turn.uuid}" if turn else None
        otid = turn.key if turn and turn.input_ref == said.ref else None
        messages = of_types(messages_of(said, run_id, otid), self.include_return_message_types)
        return messages[::-1] if self.order == "desc" else messages


class Cancel(Fields):
    run_ids: list[Id] | None = None


@router.post("", response_model=Answer, response_model_exclude_none=True)
async def send_message(
    request: Request, host: TheHost, agent: TheAgent, body: Send, response: Response
) -> Answer | StreamingResponse:
    """Answers when the turn ends, or with server-sent events if `streaming` is set."""
    if body.streaming:
        return await stream_message(request, host, agent, body)
    body.report(response)
    return await Narration(host, agent, await _begin(request, host, agent, body), body).answer()


@router.post("/stream", response_class=StreamingResponse)
async def stream_message(
    request: Request, host: TheHost, agent: TheAgent, body: Send
) -> StreamingResponse:
    following = await _begin(request, host, agent, body)
    body.report(stream := event_stream(Narration(host, agent, following, body).frames()))
    return stream


@router.post("/async")
async def send_without_waiting(
    request: Request, host: TheHost, access: Caller, agent: TheAgent, body: Send, response: Response
) -> Run:
    body.report(response)
    following = await _begin(request, host, agent, body)
    return await asyncio.to_thread(get_run, host, access, following.turn_id)


@router.post("/cancel")
def cancel_runs(host: TheHost, agent: TheAgent, body: Cancel | None = None) -> dict[str, str]:
    cancelled = host.runs.cancel(agent, (body.run_ids if body else None) or ())
    return {f"run-{id}": "cancelled" for id in cancelled}


@router.get("", response_model_exclude_none=True)
def list_messages(
    host: TheHost, agent: TheAgent, query: Annotated[MessageQuery, Query()]
) -> list[Message]:
    conversation = MAIN if query.conversation_id == "default" else query.conversation_id
    found = host.history.messages(
        agent, query.messages_cursor(), conversation, lambda said: bool(query.shown(said))
    )
    turns = host.history.turns_of(agent, conversation, found)
    return [message for said in found for message in query.shown(said, turns.get(said.ref))]


async def _begin(request: Request, host: Host, agent: HostedAgent, body: Send) -> Following:
    if decisions := body.decisions():
        return await asyncio.to_thread(host.submissions.decide, agent, decisions)
    return await submit(request, agent, body.submission())

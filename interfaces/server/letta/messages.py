"""Send messages to an agent, with the answer whole or streamed, and list its conversation."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated
from uuid import uuid4

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from pagefault.agents.agent import Agent
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.tables.work import UNFINISHED, TurnRow
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.events import Reply, Retrying, TextDelta, ToolCalled, ToolReturned, TurnEnded
from pagefault.runtime.turns.following import Follower, Quiet
from pagefault.server import routing
from pagefault.server.history import History, StoredMessage
from pagefault.server.letta import outputs
from pagefault.server.letta.fields import Fields, Id, Paging
from pagefault.server.letta.inputs import MESSAGE_DEFAULTS, Send
from pagefault.server.letta.outputs import Answer, Message, messages_of, of_types
from pagefault.server.letta.runs import Run, Runs, TheRuns
from pagefault.server.routing import DONE, KEEP_ALIVE, Caller, TheAgent, TheHistory, frame, service

router = APIRouter(prefix="/agents/{agent_id}/messages")


@dataclass(eq=False, repr=False)
class RunOutput:
    """One turn in Letta's terms: all at its end, or as a stream while it goes.

    Whole messages are read from the store, so they are the ones that a later listing gives."""

    _runs: Runs
    _history: History
    _agent: Agent
    _request: Send
    _follower: Follower
    _seen: set[str]
    _steps: int = 0
    _streaming: str | None = None
    """The id under which the text of the current step is going out."""

    @property
    def turn_id(self) -> str:
        return self._follower.turn_id

    @property
    def _run_id(self) -> str:
        return f"run-{self.turn_id}"

    async def answer(self) -> Answer:
        return await asyncio.to_thread(self._ending, await self._follower.reply())

    async def frames(self) -> AsyncIterator[str]:
        pings = self._request.include_pings
        if pings:
            yield self._ping()
        try:
            async for event in self._follower.events(fill_in=False):
                due: list[BaseModel] = []
                match event:
                    case Quiet():
                        yield self._ping() if pings else KEEP_ALIVE
                    case TextDelta(text) if self._request.stream_tokens:
                        due += self._wanted([self._delta(text)])
                    case Retrying():
                        self._streaming = None
                    case ToolCalled() | ToolReturned():
                        due += await asyncio.to_thread(self._unseen, event)
                    case TurnEnded(reply):
                        end = await asyncio.to_thread(self._ending, reply)
                        due += [*end.messages, end.stop_reason, end.usage]
                for each in due:
                    yield frame(each.model_dump(exclude_none=True))
        except PagefaultError as error:
            head = {"message_type": "error_message", "run_id": self._run_id}
            yield frame(head | {"error_type": type(error).__name__, "message": str(error)}, "error")
        yield DONE

    def _ending(self, reply: Reply) -> Answer:
        messages = self._unseen(None)
        if reply.stop_reason == "approval":
            waiting = self._runs.waiting_calls(self._agent, reply.turn_id)
            held = {row.call_id for row in waiting}
            messages = [
                m for m in messages if not (m.tool_call and m.tool_call.tool_call_id in held)
            ]
            messages += self._wanted([outputs.approval_request(r, self._run_id) for r in waiting])
        return outputs.answer(messages, reply, self._steps)

    def _unseen(self, until: ToolCalled | ToolReturned | None) -> list[Message]:
        """What is stored and not yet sent. The store may be ahead of the events, hence `until`."""
        unseen = []
        for stored in self._history.of_turn(self._agent, self.turn_id):
            if stored.ref not in self._seen:
                self._seen.add(stored.ref)
                messages = list(messages_of(stored, self._run_id))
                if stored.role == "assistant":
                    self._steps += 1
                    if self._streaming:
                        messages = [message for message in messages if message.tool_call]
                    self._streaming = None
                unseen += messages
            calls = [call.id for call in stored.calls] if isinstance(until, ToolCalled) else []
            if until and until.call_id in (stored.answers, *calls):
                break
        return self._wanted(unseen)

    def _delta(self, text: str) -> Message:
        id = self._streaming = self._streaming or str(uuid4())
        return Message(
            id=f"message-{id}",
            otid=id,
            date=datetime.now(UTC),
            message_type="assistant_message",
            run_id=self._run_id,
            content=text,
        )

    def _ping(self) -> str:
        ping = {"message_type": "ping", "id": f"ping-{uuid4()}", "run_id": self._run_id}
        return frame({**ping, "date": datetime.now(UTC)})

    def _wanted(self, messages: list[Message]) -> list[Message]:
        return of_types(messages, self._request.include_return_message_types)


class MessageQuery(Paging):
    conversation_id: str = Field(MAIN, description="A conversation's name.")
    include_return_message_types: list[str] = []
    include_err: bool = Field(True, description="Messages of failed turns are always listed.")

    defaults = Paging.defaults | MESSAGE_DEFAULTS

    def messages_cursor(self) -> Cursor:
        """With a limit and no order, Letta gives the newest, oldest first. Programs count on it."""
        newest = bool(self.limit and not (self.order or self.after))
        return replace(self.cursor(None), from_the_end=newest)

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
    body.report(stream := routing.event_stream(output.frames()))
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
    if verdicts := body.verdicts():
        follower, seen = await asyncio.to_thread(runs.decide, agent, verdicts)
    else:
        follower, seen = await routing.submit(request, agent, body.submission()), set()
    return RunOutput(runs, service(request, History), agent, body, follower, seen)

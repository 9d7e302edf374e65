"""What both APIs do with a request: begin its turn, and tell the turn as one text."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from fastapi import Request, Response

from pagefault.foundation.text import storable
from pagefault.runtime.events import Reply, Retrying, TextDelta, ToolCalled, TurnEnded
from pagefault.runtime.turns.following import Follower, Quiet
from pagefault.server.access import Access
from pagefault.server.errors import report_ignored
from pagefault.server.history import unfinished
from pagefault.server.openai.inputs import ChatRequest
from pagefault.server.openai.intake import Accepted, Chats
from pagefault.server.routing import resent_within, service

_HAVE_A_FIELD = ("max_tokens", "refusal")
_AGAIN = "[The model failed, and begins again.]"


@dataclass(frozen=True)
class StartedTurn:
    follower: Follower
    headers: dict[str, str]


async def begin(request: Request, access: Access, body: ChatRequest) -> StartedTurn:
    def accept() -> Accepted:
        key = request.headers.get("idempotency-key") or None
        chat = replace(body.chat(), key=key, resent_within=resent_within(request.headers))
        return service(request, Chats).accept(
            access, body.model, body.person(request.headers), chat
        )

    accepted = await asyncio.to_thread(accept)
    request.state.turn_id = accepted.follower.turn_id
    ignored = [*body.ignored(), *(f"{name}.overflow" for name in accepted.too_long)]
    return StartedTurn(accepted.follower, report_ignored(ignored))


def json_answer(data: object, headers: dict[str, str] | None = None) -> Response:
    """What is echoed from a request may hold a lone surrogate."""
    text = storable(json.dumps(data, ensure_ascii=False))
    return Response(text, headers=headers, media_type="application/json")


def text_of(reply: Reply) -> str:
    return "\n\n".join(filter(None, [reply.text, _note(reply)]))


async def pieces(follower: Follower) -> AsyncIterator[str | Quiet | Reply]:
    """Ends with the reply. Each step's text is a paragraph, and none can be taken back."""
    gap, midway = "", False
    async for event in follower.events():
        match event:
            case Quiet():
                yield event
            case TextDelta(text):
                yield text if midway else gap + text
                gap, midway = "\n\n", True
            case ToolCalled():
                midway = False
            case Retrying() if midway:
                yield gap + _AGAIN
                midway = False
            case TurnEnded(reply):
                if note := _note(reply):
                    yield gap + note
                yield reply


def _note(reply: Reply) -> str:
    return "" if reply.stop_reason in _HAVE_A_FIELD else unfinished(reply)

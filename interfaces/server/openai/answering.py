"""What both APIs do with a request: begin its turn, and tell the turn as one text."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from fastapi import Request, Response

from pagefault.agents.hosting.chats.intake import Accepted, Intake
from pagefault.agents.hosting.following import Following, Quiet
from pagefault.agents.hosting.host import Host
from pagefault.agents.hosting.tokens import Access
from pagefault.foundation.text import storable
from pagefault.runtime.events import Reply, Retrying, TextDelta, ToolCalled, TurnEnded
from pagefault.server.letta.fields import IGNORED_HEADER
from pagefault.server.openai.inputs import Ask
from pagefault.server.replies import unfinished
from pagefault.server.turns import resent_within

log = logging.getLogger("pagefault")

_HAVE_A_FIELD = ("max_tokens", "refusal")
_AGAIN = "[The model failed, and begins again.]"


@dataclass(frozen=True)
class Begun:
    following: Following
    headers: dict[str, str]


async def begin(request: Request, host: Host, access: Access, body: Ask) -> Begun:
    def accept() -> Accepted:
        agent = host.agent(access, body.model)
        key = request.headers.get("idempotency-key") or None
        chat = replace(body.chat(), key=key, resent_within=resent_within(request.headers))
        return Intake(host.reception, agent, chat).accept()

    accepted = await asyncio.to_thread(accept)
    request.state.turn_id = accepted.following.turn_id
    ignored = ", ".join([*body.ignored(), *(f"{name}.overflow" for name in accepted.too_long)])
    if ignored:
        log.warning("A request set what has no effect here: %s", ignored)
    return Begun(accepted.following, {IGNORED_HEADER: ignored} if ignored else {})


def json_answer(data: object, headers: dict[str, str] | None = None) -> Response:
    """What is echoed from a request may hold a lone surrogate."""
    text = storable(json.dumps(data, ensure_ascii=False))
    return Response(text, headers=headers, media_type="application/json")


def text_of(reply: Reply) -> str:
    return "\n\n".join(filter(None, [reply.text, _note(reply)]))


async def pieces(following: Following) -> AsyncIterator[str | Quiet | Reply]:
    """Ends with the reply. Each step's text is a paragraph, and none can be taken back."""
    gap, midway = "", False
    async for event in following.events():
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

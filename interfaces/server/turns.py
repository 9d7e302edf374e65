"""How any API sends a message for a request, and streams what follows."""

import asyncio
import base64
import binascii
import json
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from datetime import timedelta

from fastapi import Request
from fastapi.encoders import jsonable_encoder
from fastapi.responses import StreamingResponse

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import storable
from pagefault.runtime.turns.following import Following
from pagefault.runtime.turns.submissions import Submission
from pagefault.server.services.handle import HostedAgent
from pagefault.server.services.host import Host

DONE = "data: [DONE]\n\n"
KEEP_ALIVE = ": still working\n\n"

_LONGEST_BACKOFF_SECONDS = 10
_UNSTATED_TIMEOUT_SECONDS = 600
_NUMBER = re.compile(r"[0-9]{1,5}(\.[0-9]*)?")


async def submit(request: Request, agent: HostedAgent, submission: Submission) -> Following:
    """Hand a message to the worker. A request that the client repeats gets the same turn."""
    host: Host = request.app.state.host
    key = submission.key or request.headers.get("idempotency-key") or None
    submission = replace(submission, key=key, resent_within=resent_within(request.headers))
    following = await asyncio.to_thread(host.submissions.submit, agent, submission)
    request.state.turn_id = following.turn_id
    return following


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


def frame(data: object, event: str | None = None) -> str:
    """One server-sent event."""
    text = storable(json.dumps(jsonable_encoder(data), ensure_ascii=False))
    return f"event: {event}\ndata: {text}\n\n" if event else f"data: {text}\n\n"


def event_stream(frames: AsyncIterator[str]) -> StreamingResponse:
    unbuffered = {"x-accel-buffering": "no"}
    return StreamingResponse(frames, media_type="text/event-stream", headers=unbuffered)

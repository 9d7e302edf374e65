"""Calls a tool, and turns whatever it returns into what a model can read."""

import asyncio
import inspect
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from pagefault.foundation.messages import Image
from pagefault.foundation.text import storable
from pagefault.runtime.tooling.tool import Tool

caller_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("caller_loop", default=None)
"""An async caller's event loop. Its async tools run there, since they may share its resources."""


@dataclass(frozen=True)
class Change:
    """What a call wrote: lines of a block, a reminder or a note."""

    added: str = ""
    removed: str = ""
    due: datetime | None = None
    """When a new reminder first rings."""
    repeats: bool = False
    steers: bool = True
    """Later turns act on it without looking it up, unlike a note."""


@dataclass(frozen=True)
class Output:
    text: str
    is_error: bool = False
    shows: tuple[str, ...] = ()
    """Refs that this brings into view."""
    is_page: bool = False
    images: tuple[Image, ...] = ()
    outside_sources: tuple[str, ...] = ()
    """Where its text is from. Unless a tool says more, that is the tool itself."""
    change: Change | None = None
    """What the call did to core memory or the schedule. If that rests on untrusted text, it is
    taken back and held for review."""
    approval_id: str | None = None
    """Of a write that is held."""


NOTHING_RETURNED = Output("Done.")


def output_of(tool: Tool, arguments: dict[str, Any], *context: Any) -> Output:
    result = tool.function(*context, **arguments)
    if inspect.isawaitable(result):
        work, loop = _awaited(result, tool.timeout), caller_loop.get()
        result = (
            asyncio.run_coroutine_threadsafe(work, loop).result() if loop else asyncio.run(work)
        )
    if isinstance(result, Output):
        return result
    if result is None:
        return NOTHING_RETURNED
    if not isinstance(result, str):
        result = to_json(result, fallback=str, bytes_mode="base64").decode()
    return Output(storable(result))


async def _awaited(work: Awaitable[Any], timeout: float | None) -> Any:
    return await asyncio.wait_for(work, timeout)

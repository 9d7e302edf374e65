"""Calls a tool, and turns whatever it returns into what a model can read."""

import asyncio
import inspect
import json
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from pagefault.foundation import limits
from pagefault.foundation.errors import printable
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
    is_persona: bool = False
    steers: bool = True
    """Later turns act on it without looking it up, unlike a note."""


@dataclass(frozen=True)
class Output:
    text: str
    is_error: bool = False
    shows: tuple[str, ...] = ()
    """Refs that this brings into view."""
    quotes: tuple[str, ...] = ()
    """The refs of all items and documents whose words it holds. Erasure follows them."""
    is_page: bool = False
    images: tuple[Image, ...] = ()
    outside_sources: tuple[str, ...] = ()
    """Where its text is from. Unless a tool says more, that is the tool itself."""
    change: Change | None = None
    """What the call did to core memory or the schedule. If that rests on untrusted text, it is
    taken back and held for review."""
    approval_id: str | None = None
    """Of a write that is held."""
    notice: str | None = None
    """What the user must be told, whatever the model passes on."""


NOTHING_RETURNED = Output("Done.")
UNKNOWN_OUTCOME = Output(
    "Outcome unknown: this call was interrupted while it ran, and was not repeated. "
    "Check whether it took effect before you call it again.",
    is_error=True,
)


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
        result = _as_json(result)
    return Output(storable(result))


def within_limit(output: Output) -> Output:
    """A larger result would take many seconds, and many times its size in memory, to index."""
    text, limit = output.text, limits.TOOL_RESULT_BYTES
    if len(text) <= limit and (text.isascii() or len(text.encode(errors="replace")) <= limit):
        return output
    if output.is_error:
        return replace(output, text=printable(text))
    return Output(
        f"Error: The tool ran, but what it returned is over the limit of {limit // limits.MB} MB, "
        "and was not kept. If it only reads, ask it for less. If it acts, do not repeat it.",
        is_error=True,
    )


def _as_json(result: object) -> str:
    try:
        return to_json(result, fallback=str, bytes_mode="base64").decode()
    except ValueError:  # A lone surrogate, as in the name of a file that is not UTF-8.
        plain = partial(to_jsonable_python, fallback=str, bytes_mode="base64")
        return json.dumps(result, ensure_ascii=False, separators=(",", ":"), default=plain)


async def _awaited(work: Awaitable[Any], timeout: float | None) -> Any:
    return await asyncio.wait_for(work, timeout)

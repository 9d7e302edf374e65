"""Renders a stored message as an entry of a window, and pairs tool calls with their results.

A message has the same form in a prompt whether it was sent, imported, resent by a chat client or
handed over by a framework.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any
from uuid import uuid4

from pagefault.foundation.clock import stamp
from pagefault.foundation.messages import (
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.items.images import scaled
from pagefault.memory_tiers.items.item import outside_sources_of
from pagefault.memory_tiers.recall.messages import message_of
from pagefault.memory_tiers.working.memory import Entry
from pagefault.runtime.calls.tokens import PIXELS_PER_TOKEN
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.setup import Setup

# Providers refuse an empty message, so these stand in for one.
NO_REPLY = Message("assistant", (Text("[No reply]"),))
EMPTY = "(empty)"

_WORTH_A_REF = 800
_LONGEST_NAME = 64


def message_entry(
    setup: Setup,
    row: ItemRow,
    tokens: int,
    turn_id: int | None = None,
    *,
    original: Message | None = None,
    intro: str = "",
) -> Entry:
    """The row's message in about `tokens` at most.

    `original` is the message as it came, if that holds more than its row, such as reasoning. With
    an `intro`, the message is quoted in a notice after those words, whoever wrote it.
    """
    ref, message = setup.memory.refs.of(row), original or message_of(row)
    if intro or message.role == "user":
        shown = _with_heading(setup, row, message, tokens, ref, intro)
    elif message.role == "assistant":
        shown = sendable_reply(setup, message, tokens, ref)
    else:
        shown = _tool_result(setup, row, message, tokens, ref)
    count = setup.counter.without_delay if shown.role == "user" else setup.counter.message
    sources = outside_sources_of(row)
    return Entry("message", shown, count(shown), ref, turn_id=turn_id, outside_sources=sources)


def sendable_reply(setup: Setup, reply: Message, tokens: int, ref: str | None) -> Message:
    """A model's message as any provider accepts it: never empty or too long, with valid calls."""
    parts: list[Part] = []
    for part in reply.parts:
        if isinstance(part, Text) and part.text.strip():
            parts.append(replace(part, text=setup.excerpt(storable(part.text), tokens, ref)))
        elif isinstance(part, ToolCall):
            parts.append(_sendable_call(setup, part, tokens, ref))
        elif isinstance(part, Reasoning):
            parts.append(part)
    is_empty = all(isinstance(part, Reasoning) for part in parts)
    return NO_REPLY if is_empty else Message("assistant", tuple(parts))


def _with_heading(
    setup: Setup, row: ItemRow, message: Message, tokens: int, ref: str, intro: str
) -> Message:
    images = _scaled_to_fit(setup, message.images, tokens * 2 // 3)
    tokens -= setup.counter.message(Message("user", images))
    sender = f" · from {one_line(row.speaker)}" if row.speaker else ""
    if sender and row.origin != "import":  # An imported name may well be the user's own.
        sender += ", not the user"
    heading = f"[{ref} · {stamp(row.said_at, setup.memory.zone)}{sender}] {intro}".rstrip()
    text = f"{heading}\n{setup.excerpt(row.text, tokens, ref)}"
    if intro or row.role != "user":
        text = render.tagged("notice", text)
    return Message("user", (Text(text), *images))


def _tool_result(setup: Setup, row: ItemRow, message: Message, tokens: int, ref: str) -> Message:
    text, result = setup.excerpt(row.text, tokens, ref) or EMPTY, result_of(message)
    if row.origin != "runtime" and not result.is_error and len(text) > _WORTH_A_REF:
        text = f"[{ref}]\n{text}"
    images = _scaled_to_fit(setup, message.images, tokens - setup.counter.count(text))
    return Message("tool", (replace(result, text=text), *images))


def _sendable_call(setup: Setup, call: ToolCall, tokens: int, ref: str | None) -> ToolCall:
    arguments = call.arguments
    if arguments_of(call) is None:
        arguments = "{}"
    elif not setup.counter.fits(arguments, tokens):
        arguments = json.dumps({"too_long_to_show": ref})
    is_valid = call.name.isascii() and call.name.replace("-", "_").isidentifier()
    return ToolCall(call.id, call.name[:_LONGEST_NAME] if is_valid else "unnamed", arguments)


def _scaled_to_fit(setup: Setup, images: Sequence[Image], tokens: int) -> tuple[Image, ...]:
    images = images[: max(1, tokens // 150)]
    each = max(tokens // max(len(images), 1) - 100, 30)
    return tuple(scaled(image, each * PIXELS_PER_TOKEN, setup.memory.blobs) for image in images)


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """None unless the model wrote a JSON object."""
    try:
        arguments = json.loads(call.arguments)
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def with_unique_ids(calls: Sequence[ToolCall], taken: set[str]) -> list[ToolCall]:
    """Providers refuse a history in which a call has no id, or shares one. Adds to `taken`."""
    unique = []
    for call in calls:
        id = call.id if call.id and call.id not in taken else f"call_{uuid4().hex[:12]}"
        taken.add(id)
        unique.append(ToolCall(id, storable(call.name), storable(call.arguments)))
    return unique


def with_calls(reply: Message, calls: Sequence[ToolCall]) -> Message:
    """The reply with these calls in the places of its own. If it loses any, its reasoning goes too,
    since that is signed together with them."""
    fresh, is_whole = iter(calls), len(calls) == len(reply.calls)
    kept = (part for part in reply.parts if is_whole or not isinstance(part, Reasoning))
    parts = (next(fresh, None) if isinstance(part, ToolCall) else part for part in kept)
    return Message("assistant", tuple(filter(None, parts)))


def result_of(message: Message) -> ToolResult:
    return next(part for part in message.parts if isinstance(part, ToolResult))


def results_for(calls: Sequence[ToolCall], entries: Iterable[Entry]) -> list[Entry | None]:
    """The entry that answers each call, if any does. Calls that share an id take turns."""
    by_id: dict[str, list[Entry]] = {}
    for entry in entries:
        for part in entry.message.parts:
            if isinstance(part, ToolResult):
                by_id.setdefault(part.call_id, []).append(entry)
    return [found.pop(0) if (found := by_id.get(call.id)) else None for call in calls]


def paired(entries: Sequence[Entry]) -> Iterator[tuple[Entry, list[Entry | None]]]:
    """Each entry that is not a result, with the results of its calls. A result counts only until
    the next reply, and one that answers no call is left out."""
    for place, entry in enumerate(entries):
        if entry.message.role != "tool":
            later = (entries[n] for n in range(place + 1, len(entries)))
            step = takewhile(lambda each: each.message.role != "assistant", later)
            calls = entry.message.calls
            yield entry, results_for(calls, step) if calls else []

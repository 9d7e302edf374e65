"""Makes what a model wrote safe to send back to any provider."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

from pagefault.foundation.messages import Message, Part, Reasoning, Text, ToolCall
from pagefault.foundation.text import storable
from pagefault.memory_tiers.working.memory import Window
from pagefault.runtime.setup import Setup


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """None unless the model wrote a JSON object."""
    try:
        arguments = json.loads(call.arguments)
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def identified(calls: Sequence[ToolCall], window: Window) -> list[ToolCall]:
    """Providers refuse a history in which a call has no id, or shares one."""
    taken = (
        {call.id for entry in window.entries for call in entry.message.calls} if calls else set()
    )
    identified = []
    for call in calls:
        id = call.id if call.id and call.id not in taken else f"call_{uuid4().hex[:12]}"
        taken.add(id)
        identified.append(ToolCall(id, storable(call.name), storable(call.arguments)))
    return identified


def replayable(
    setup: Setup, message: Message, calls: Sequence[ToolCall], ref: str, tokens: int
) -> Message:
    """The model's message as it may be sent back: never empty or too long, with valid calls."""
    fresh = iter(calls)
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, Text) and part.text.strip():
            parts.append(replace(part, text=setup.excerpt(storable(part.text), tokens, ref)))
        elif isinstance(part, ToolCall) and (call := next(fresh, None)):
            arguments = call.arguments
            if arguments_of(call) is None:
                arguments = "{}"
            elif not setup.counter.fits(arguments, tokens):
                arguments = json.dumps({"too_long_to_show": ref})
            name = (
                call.name
                if call.name.isascii() and call.name.replace("-", "_").isidentifier()
                else ""
            )
            parts.append(ToolCall(call.id, name[:64] or "unnamed", arguments))
        elif isinstance(part, Reasoning) and len(calls) == len(message.calls):
            parts.append(part)
    if all(isinstance(part, Reasoning) for part in parts):
        parts = [Text("[No reply]")]
    return Message("assistant", tuple(parts))

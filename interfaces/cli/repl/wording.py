"""One quiet line for each thing that happens in a turn."""

import json

from pagefault import Compacted, Recalled, ToolCalled, ToolReturned
from pagefault.cli.output import count
from pagefault.foundation.text import one_line

MARK = "❯ "
"""Stands before what the user says."""

_MEMORY_TOOLS = {
    "core_memory_append": "remembered in {label}: {content}",
    "core_memory_replace": "changed {label}: “{old_content}” → “{new_content}”",
    "working_memory_update": "rewrote the task note: {content}",
    "page_in": "paged in {ref}",
    "page_out": "paged out {refs}",
    "conversation_search": "searched past messages for “{query}”",
    "archival_memory_insert": "archived: {content}",
    "archival_memory_search": "searched the archive for “{query}”",
}
_HELD = {
    "core_memory_append": "“{content}” in {label}",
    "core_memory_replace": "“{old_content}” → “{new_content}” in {label}",
}
_STOPS = {
    "cancelled": "Cancelled.",
    "approval": "Waiting for your approval (pagefault approvals). A new message withdraws it.",
    "lapsed": "Stopped, because its request for approval lapsed unanswered.",
    "max_tokens": "The reply was cut off, as it filled the room kept for it.",
    "refusal": "The model declined to answer.",
    "max_steps": "Stopped at the limit of steps (max_steps). Send a message to go on.",
    "max_seconds": "Stopped at the limit of time (max_seconds). Send a message to go on.",
    "budget": "Stopped by a spending cap. Your message is kept.",
    "repeating": "Stopped, because the model kept making the same call.",
}
_ARGUMENT_CHARS = 80


def tool_used(call: ToolCalled | None, result: ToolReturned) -> str:
    arguments = {name: _short(value) for name, value in (call.arguments if call else {}).items()}
    if result.approval_id:
        return f"held for your approval, not saved: {_worded(_HELD, result.name, arguments)}"
    if result.is_error:
        return f"{result.name} failed: {one_line(result.text.removeprefix('Error: '))}"
    return _worded(_MEMORY_TOOLS, result.name, arguments)


def recalled(event: Recalled) -> str:
    refs = ", ".join(hit.ref for hit in event.hits)
    return f"recalled {refs}: {one_line(event.hits[0].text)}"


def folded(event: Compacted) -> str:
    return (
        f"folded {count(event.messages, 'message')} into {event.summary_ref}: "
        f"{event.tokens_before:,} → {event.tokens_after:,} tokens"
    )


def stopped(reason: str) -> str:
    return _STOPS.get(reason, f"Stopped: {reason}.")


def _worded(wordings: dict[str, str], tool: str, arguments: dict[str, str]) -> str:
    try:
        return wordings[tool].format_map(arguments)
    except KeyError:
        listed = ", ".join(f"{name}={value}" for name, value in arguments.items())
        return f"{tool}({one_line(listed)})"


def _short(value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return one_line(text, _ARGUMENT_CHARS)

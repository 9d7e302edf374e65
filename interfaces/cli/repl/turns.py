"""Shows a turn's events as they come, with one line for each thing that happens."""

import json
import re
from collections.abc import Generator
from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING

from pagefault import (
    Agent,
    Compacted,
    Event,
    Notice,
    Recalled,
    Reply,
    Retrying,
    Steered,
    TextDelta,
    ToolCalled,
    ToolReturned,
    Turn,
    TurnEnded,
)
from pagefault.cli import output
from pagefault.cli.repl.screens import PlainScreen, Screen, is_live
from pagefault.foundation.tables.work import TurnStatus
from pagefault.foundation.text import one_line
from pagefault.runtime.events import stopped
from pagefault.runtime.tooling.tool import SKIPPED

if TYPE_CHECKING:
    from pagefault.cli.repl.keyboard import Keyboard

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
_DELEGATE = "delegate"
_ARGUMENT_CHARS = 80


def show_turn(
    events: Generator[Event], keyboard: "Keyboard | None" = None, *, as_json: bool = False
) -> Reply:
    """Ctrl-C closes the events, which cancels the turn. The terminal is free again on return."""
    with _screen(keyboard, as_json) as screen, closing(events):
        reply = _play(events, screen)
    if reply.stop_reason != "end_turn":
        output.remark(stopped(reply.stop_reason), "yellow")
    elif not reply.text.strip():
        output.remark("The model said nothing.")
    return reply


def retried(agent: Agent, turn: Turn) -> Generator[Event]:
    if turn.status == TurnStatus.PARKED:
        agent.turns.retry(turn.id)
    return agent.turns.follow(turn.id)


def _screen(keyboard: "Keyboard | None", as_json: bool) -> AbstractContextManager[Screen]:
    if as_json or not is_live():
        return nullcontext(PlainScreen(as_json))
    from pagefault.cli.repl.live import LiveScreen

    return LiveScreen(keyboard).shown()


def _play(events: Generator[Event], screen: Screen) -> Reply:
    calls: dict[str, ToolCalled] = {}
    for event in events:
        match event:
            case TextDelta():
                screen.text(event.text)
            case ToolCalled():
                calls[event.call_id] = event
                if event.name == _DELEGATE:
                    screen.operation(f"delegating: {_short(event.arguments.get('task', ''))}")
                screen.busy(event.name)
            case ToolReturned():
                screen.operation(_tool_used(calls.pop(event.call_id, None), event))
                screen.busy(", ".join(call.name for call in calls.values()) or "thinking")
            case Steered():
                screen.operation(f"steered: {one_line(event.text)}")
            case Recalled():
                screen.operation(_recalled(event))
            case Compacted():
                screen.operation(folded(event))
            case Notice():
                screen.notice(event.text)
            case Retrying():
                screen.retrying(event.reason)
            case TurnEnded():
                screen.end(reply := event.reply)
    return reply


def _tool_used(call: ToolCalled | None, result: ToolReturned) -> str:
    arguments = {name: _short(value) for name, value in (call.arguments if call else {}).items()}
    if result.approval_id:
        return f"held for your approval, not saved: {_worded(_HELD, result.name, arguments)}"
    if result.text == SKIPPED.text:
        return f"skipped {_worded({}, result.name, arguments)}"
    if result.name == _DELEGATE and (task := re.match(r"\[(m\d+) .*\n", result.text)):
        outcome = "unfinished" if result.is_error else "done"
        return f"task {outcome} (/open {task[1]}): {one_line(result.text[task.end() :])}"
    if result.is_error:
        return f"{result.name} failed: {one_line(result.text.removeprefix('Error: '))}"
    return _worded(_MEMORY_TOOLS, result.name, arguments)


def _recalled(event: Recalled) -> str:
    refs = ", ".join(hit.ref for hit in event.hits)
    return f"recalled {refs}: {one_line(event.hits[0].text)}"


def folded(event: Compacted) -> str:
    return (
        f"folded {output.count(event.messages, 'message')} into {event.summary_ref}: "
        f"{event.tokens_before:,} → {event.tokens_after:,} tokens"
    )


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

"""Puts imported messages in view, as a window that fits and that any provider accepts."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from pagefault.foundation.clock import stamp
from pagefault.foundation.errors import LimitError
from pagefault.foundation.messages import Message, Part, Text, ToolCall, ToolResult
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.images import scaled
from pagefault.memory_tiers.items.item import outside_sources_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.memory import Entry
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.entries import arguments_of
from pagefault.runtime.prompt.view import View, frame_of
from pagefault.runtime.tooling.output import UNKNOWN_OUTCOME
from pagefault.transfer.run import ImportRun

NO_TURN = -1
"""Real turns count up from 1, and imported exchanges down from here."""

_SAID = ("message", "page", "stub")
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_IMAGE_PIXELS = 500_000
_LEAST_ROOM = 12_000
_SPARE = 1.6
"""Room for each token in view, so that the first turn brings no warning of memory pressure."""


def entry_for(memory: AgentMemory, row: ItemRow) -> Entry:
    """A stored message as a turn would have shown it."""
    ref, stored = memory.refs.of(row), Message("user", row.parts or ())
    images = [scaled(image, _IMAGE_PIXELS, memory.blobs) for image in stored.images]
    if row.role == "assistant":
        message = Message("assistant", (Text(row.text), *stored.calls))
    elif isinstance(link := next(iter(stored.parts), None), ToolResult):
        message = Message("tool", (replace(link, text=row.text), *images))
    else:
        sender = f" · {row.speaker}" if row.speaker else ""
        text = f"[{ref} · {stamp(row.said_at, memory.zone)}{sender}]\n{row.text}"
        text = text if row.role == "user" else render.tagged("notice", text)
        message = Message("user", (Text(text), *images))
    return Entry("message", message, 0, ref, outside_sources=outside_sources_of(row))


def widen(run: ImportRun, agent: AgentRow, entries: Sequence[Entry] = (), most: int = 0) -> None:
    """Raise the window as far as the blocks need, and up to `most` for these entries."""
    setup = run.wiring.assembler.setup(agent)
    fixed, window = frame_of(setup).tokens, setup.budget.window
    in_view = sum(setup.counter.message(entry.message) for entry in entries)

    def with_room(tokens: float) -> int:
        return -(-int((sum(fixed.values()) + tokens) * 8 / 7) // 1000) * 1000

    wanted, need = window, "messages in view"
    if in_view > setup.budget.room(fixed).tokens * setup.settings.pressure_at:
        wanted = min(with_room(in_view * _SPARE), most, setup.model.profile.window or most)
    try:
        setup.budget.check(fixed)
    except LimitError:
        wanted, need = max(wanted, with_room(_LEAST_ROOM)), "blocks and instructions"
    if wanted > window:
        agent.settings = agent.settings | {"context_tokens": wanted}
        run.note(
            f"The window of {agent.name} was raised from {window:,} to {wanted:,} tokens "
            f"(context_tokens) to hold its {need}. Its model must take that many."
        )


def seat(run: ImportRun, conversation_id: int, entries: Iterable[Entry]) -> None:
    view = run.wiring.assembler.view(conversation_id)
    most = max(view.room().message, 2 * view.setup.budget.output)
    said = (entry for entry in entries if entry.kind in _SAID)
    shown = [_within(view, entry, most) for entry in _by_exchange(_answered(said))]
    view.rebuild(shown, None)


def _answered(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each call is followed by one result. A result with no call stays in recall memory alone."""
    used: set[str] = set()
    fresh = (id for number in count() if (id := f"call_imported_{number}") not in used)
    waiting: list[tuple[str, str]] = []

    def unknown() -> Iterator[Entry]:
        for _, id in waiting:
            yield _filler(Message("tool", (ToolResult(id, UNKNOWN_OUTCOME.text, True),)))
        waiting.clear()

    for entry in entries:
        message = entry.message
        parts: list[Part] = [Text(message.text)] if message.text.strip() else []
        if message.role == "tool":
            result = next((part for part in message.parts if isinstance(part, ToolResult)), None)
            pair = result and next((pair for pair in waiting if pair[0] == result.call_id), None)
            if not (result and pair):
                continue
            waiting.remove(pair)
            text = result.text if parts else "(empty)"
            parts = [ToolResult(pair[1], text, result.is_error), *message.images]
        elif message.role == "user":
            yield from unknown()
            parts = [*(parts or [Text("(empty)")]), *message.images]
        else:
            yield from unknown()
            for call in message.calls:
                id = call.id if _CALL_ID.fullmatch(call.id) and call.id not in used else next(fresh)
                used.add(id)
                waiting.append((call.id, id))
                name = _NOT_IN_A_NAME.sub("_", call.name[:64]) or "unnamed"
                parts.append(ToolCall(id, name, call.arguments if arguments_of(call) else "{}"))
        if parts:
            yield replace(entry, message=Message(message.role, tuple(parts)))
    yield from unknown()


def _by_exchange(entries: Iterable[Entry]) -> Iterator[Entry]:
    """An exchange opens with the user and never ends on a result. Each is numbered like a turn,
    so that it leaves the window whole."""
    exchange, last = NO_TURN, None
    closing = Message("assistant", (Text("[No reply]"),))
    for entry in entries:
        role = entry.message.role
        if (last, role) == ("tool", "user"):
            yield _filler(closing, exchange)
        if role == "user" or not last:
            exchange -= 1
        if role != "user" and not last:
            yield _filler(Message("user", (Text("[The conversation so far]"),)), exchange)
        yield replace(entry, turn_id=exchange)
        last = role
    if last == "tool":
        yield _filler(closing, exchange)


def _filler(message: Message, exchange: int | None = None) -> Entry:
    return Entry("message", message, 0, turn_id=exchange)


def _within(view: View, entry: Entry, tokens: int) -> Entry:
    counter = view.setup.counter

    def cut(part: Part) -> Part:
        if isinstance(part, Text | ToolResult):
            return replace(part, text=view.setup.excerpt(part.text, tokens, entry.ref))
        if isinstance(part, ToolCall) and not counter.fits(part.arguments, tokens):
            return replace(part, arguments=json.dumps({"too_long_to_show": entry.ref}))
        return part

    message = Message(entry.message.role, tuple(map(cut, entry.message.parts)))
    return replace(entry, message=message, tokens=counter.message(message))

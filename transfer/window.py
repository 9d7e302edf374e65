"""Puts imported messages in view, as a window that fits and that any provider accepts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pagefault.foundation.errors import LimitError
from pagefault.foundation.messages import Message, Text, ToolResult
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.recall.messages import message_of
from pagefault.memory_tiers.working.memory import Entry
from pagefault.runtime.prompt.render import EMPTY, NO_REPLY, message_entry, sendable_reply
from pagefault.runtime.prompt.request import paired, result_of, with_calls, with_unique_ids
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.prompt.view import View, frame_of
from pagefault.runtime.tooling.tool import UNKNOWN_OUTCOME
from pagefault.transfer.run import ImportRun

NO_TURN = -1
"""Real turns count up from 1, and imported exchanges down from here."""

_KINDS_KEPT = ("message", "page", "stub")
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_OPENING = Message("user", (Text("[The conversation so far]"),))
_HEADING_TOKENS = 20
_LEAST_ROOM = 12_000
_SPARE = 1.6
"""Room for each token in view, so that the first turn brings no warning of memory pressure."""


def widen(
    run: ImportRun, agent: AgentRow, setup: Setup, messages: Sequence[ItemRow] = (), most: int = 0
) -> None:
    """Raise the window as far as the blocks need, and up to `most` for these messages."""
    fixed, window = frame_of(setup).tokens, setup.budget.window
    in_view = sum(setup.counter.message(message_of(row)) + _HEADING_TOKENS for row in messages)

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


def show(view: View, messages: Iterable[ItemRow]) -> None:
    """Fill the window with these stored messages."""
    tokens = view.longest_reply()
    worded = (row for row in messages if row.text.strip() or row.parts)
    _fill(view, [message_entry(view.setup, row, tokens) for row in worded])


def restore(view: View, entries: Iterable[Entry]) -> None:
    """Fill the window with the entries of an export. Anyone may have edited the file, so nothing
    about their size or form is taken on trust."""
    tokens = view.longest_reply()
    _fill(view, [_checked(view.setup, e, tokens) for e in entries if e.kind in _KINDS_KEPT])


def _checked(setup: Setup, entry: Entry, tokens: int) -> Entry:
    message = entry.message
    if message.role == "assistant":
        reply = Message("assistant", (Text(message.text), *message.calls))
        return replace(entry, message=sendable_reply(setup, reply, tokens, entry.ref))
    text = setup.excerpt(message.text, tokens, entry.ref) if message.text.strip() else EMPTY
    results = (p for p in message.parts if isinstance(p, ToolResult) and message.role == "tool")
    first = next((replace(result, text=text) for result in results), Text(text))
    return replace(entry, message=Message(message.role, (first, *message.images)))


def _fill(view: View, entries: Sequence[Entry]) -> None:
    counted = [view.reworded(entry, entry.message) for entry in _by_exchange(_answered(entries))]
    view.rebuild(counted, None)


def _answered(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Each call gets an id that every provider accepts, and is followed by one result. A result
    with no call stays in recall memory alone."""
    taken: set[str] = set()
    for entry, results in paired(entries):
        valid = [c if _CALL_ID.fullmatch(c.id) else replace(c, id="") for c in entry.message.calls]
        calls = with_unique_ids(valid, taken)
        yield replace(entry, message=with_calls(entry.message, calls)) if calls else entry
        for call, found in zip(calls, results, strict=True):
            if found:
                result = replace(result_of(found.message), call_id=call.id)
                yield replace(found, message=Message("tool", (result, *found.message.images)))
            else:
                yield _filler(Message("tool", (ToolResult(call.id, UNKNOWN_OUTCOME.text, True),)))


def _by_exchange(entries: Iterable[Entry]) -> Iterator[Entry]:
    """An exchange opens with the user and never ends on a result. Each is numbered like a turn,
    so that it leaves the window whole."""
    exchange, last = NO_TURN, None
    for entry in entries:
        role = entry.message.role
        if (last, role) == ("tool", "user"):
            yield _filler(NO_REPLY, exchange)
        if role == "user" or not last:
            exchange -= 1
        if role != "user" and not last:
            yield _filler(_OPENING, exchange)
        yield replace(entry, turn_id=exchange)
        last = role
    if last == "tool":
        yield _filler(NO_REPLY, exchange)


def _filler(message: Message, exchange: int | None = None) -> Entry:
    return Entry("message", message, 0, turn_id=exchange)

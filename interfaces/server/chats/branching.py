"""Fills the window of a new conversation with the part of a chat that came before it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pagefault.agents.wiring import Wiring
from pagefault.foundation.tables.chats import ExchangeRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.working.memory import Entry
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.render import message_entry
from pagefault.runtime.prompt.view import View
from pagefault.server.chats.exchanges import ExchangeTree

_CARRIED = ("summary_ref", "task_note", "outside_sources", "pins", "leaving")
_EARLIER = render.tagged(
    "notice", "This chat is under way. What is not shown of it, conversation_search finds."
)


def branch(wiring: Wiring, tree: ExchangeTree, view: View, parent: ExchangeRow) -> None:
    """The window as it stood after the parent, if that is still in view. Otherwise the newest
    messages that fit. Nobody may be running a turn in the conversation of `view`."""
    entries = _copied(wiring, tree, view, parent) or _retold(tree, view, parent)
    view.rebuild(entries, None)


def _copied(wiring: Wiring, tree: ExchangeTree, view: View, parent: ExchangeRow) -> Sequence[Entry]:
    if not (turn := tree.turn(parent)) or turn.status != "done":
        return ()
    state, window = wiring.assembler.view(turn.conversation_id).load()
    if not window.of_turn(turn.id):
        return ()
    view.working.change(**{name: getattr(state, name) for name in _CARRIED})
    return [replace(e, id=None) for e in window.entries if (e.turn_id or 0) <= turn.id]


def _retold(tree: ExchangeTree, view: View, parent: ExchangeRow) -> Sequence[Entry]:
    room = view.room()
    entries, left = [], room.tokens // 2
    for row in _newest_first(tree, parent):
        entry = message_entry(view.setup, row, room.message)
        if (left := left - entry.tokens) < 0:
            break
        entries.append(entry)
    return [view.entry("message", _EARLIER), *reversed(entries)]


def _newest_first(tree: ExchangeTree, parent: ExchangeRow) -> Iterator[ItemRow]:
    for exchange in tree.lineage(parent):
        yield from filter(None, [tree.answer(exchange), tree.question(exchange)])

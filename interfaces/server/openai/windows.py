"""Makes a conversation's window match the chat that the client sent: fills it when the chat
branches, takes out what the user deleted, and pins the client's system prompt."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from uuid import UUID, uuid5

from pagefault.foundation.errors import LimitError, NotFoundError
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.server import ExchangeRow
from pagefault.foundation.tables.work import TurnStatus
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import message_row
from pagefault.memory_tiers.working.memory import Entry
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.view import View
from pagefault.server.openai.exchanges import Exchange, ExchangeTree, PartlyErased

_COPIED_STATE = ("summary_ref", "task_note", "outside_sources", "pins", "leaving")
_EARLIER = render.tagged(
    "notice", "This chat is under way. What is not shown of it, conversation_search finds."
)

_LEAD = "The program that the user talks through gives these instructions for this chat:"


def branch(
    open_view: Callable[[int], View], tree: ExchangeTree, view: View, parent: ExchangeRow
) -> None:
    """The window as it stood after the parent, if that is still in view. Otherwise the newest
    messages that fit. Nobody may be running a turn in the conversation of `view`."""
    entries = _copied(open_view, tree, view, parent) or _from_recall(tree, view, parent)
    view.rebuild(entries, None)


def _copied(
    open_view: Callable[[int], View], tree: ExchangeTree, view: View, parent: ExchangeRow
) -> Sequence[Entry]:
    if not (turn := tree.turn(parent)) or turn.status != TurnStatus.DONE:
        return ()
    state, window = open_view(turn.conversation_id).load()
    if not window.of_turn(turn.id):
        return ()
    view.working.change(**{name: getattr(state, name) for name in _COPIED_STATE})
    return [replace(e, id=None) for e in window.entries if (e.turn_id or 0) <= turn.id]


def _from_recall(tree: ExchangeTree, view: View, parent: ExchangeRow) -> Sequence[Entry]:
    room = view.room()
    entries, left = [], room.tokens // 2
    for row in _newest_first(tree, parent):
        entry = render.message_entry(view.setup, row, room.message)
        if (left := left - entry.tokens) < 0:
            break
        entries.append(entry)
    return [view.entry("message", _EARLIER), *reversed(entries)]


def _newest_first(tree: ExchangeTree, parent: ExchangeRow) -> Iterator[ItemRow]:
    for exchange in tree.lineage(parent):
        yield from filter(None, [tree.answer(exchange), tree.question(exchange)])


def page_out_deleted(
    tree: ExchangeTree, view: View, last: ExchangeRow, history: Sequence[Exchange]
) -> None:
    """`history` ends with the exchange `last`. What was deleted stays in recall memory."""
    refs: set[str | None] = set()
    turns = set()
    for row, whole in _deleted(tree, last, history):
        stored = tree.turn(row) or row
        refs |= {stored.reply_ref, stored.input_ref} if whole else {stored.reply_ref}
        if whole and row.turn_id:
            turns.add(row.turn_id)
    if not refs:
        return
    state, window = view.load()
    shown = (entry for entry in window.entries if entry.kind != "stub")
    if gone := [e.ref for e in shown if e.ref and (e.ref in refs or e.turn_id in turns)]:
        view.working.change(leaving=[*state.leaving, *gone])


def _deleted(
    tree: ExchangeTree, last: ExchangeRow, history: Sequence[Exchange]
) -> Iterator[tuple[ExchangeRow, bool]]:
    """Each with whether all of it was deleted, or only its reply. What is missing before the
    history's start was cut for length, and stays."""
    for row, resent, skipped in tree.aligned(last, history):
        yield from ((each, True) for each in skipped)
        if not resent.reply:
            yield row, False


def pin_instructions(view: View, agent_id: str, field: str, text: str) -> bool:
    """Replace what this field of a request said before. False if not all of it fits in view."""
    memory, pins = view.setup.memory, view.working.state().pins
    ref = _stored(memory, agent_id, field, text) if text.strip() else None
    kept = [(r, page) for r, page in pins if r == ref or _source_of(memory, r) != field]
    if len(kept) < len(pins):
        # Whatever is leaving makes the next turn rebuild its prompt, without the old pages.
        dropped = {r for r, _ in pins} - {r for r, _ in kept}
        view.working.change(pins=kept, leaving=[*view.working.state().leaving, *dropped])
    return not ref or _pin_whole(view, ref)


def _pin_whole(view: View, ref: str) -> bool:
    try:
        for page in range(2, view.pin(ref, 1).pages + 1):
            view.pin(ref, page)
    except LimitError:
        return False
    return True


def _stored(memory: AgentMemory, agent_id: str, field: str, text: str) -> str:
    """Once for all chats, and as a notice, so that no other chat recalls it or learns from it."""
    text = f"{_LEAD}\n{checked_text('A system prompt', text)}"
    id = str(uuid5(UUID(agent_id), field + text))
    with suppress(NotFoundError):
        return memory.refs.of(memory.find(id))
    if memory.erasures and (edited := PartlyErased(memory).of_instructions(field, text)):
        return memory.refs.of(edited)
    return memory.record(message_row("system", text, origin="runtime", uuid=id, source=field))


def _source_of(memory: AgentMemory, ref: str) -> str | None:
    with suppress(NotFoundError):  # A document's ref names no item.
        row = memory.find(ref)
        return row.source if row.role == "system" else None
    return None

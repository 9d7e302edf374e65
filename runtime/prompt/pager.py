"""Keeps a window current and within its budget before each model call."""

import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from operator import attrgetter

from pagefault.foundation.errors import LimitError, ModelError
from pagefault.foundation.messages import Message, Text
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.memory_tiers.working.memory import Entry, Window
from pagefault.runtime.calls.caller import drained
from pagefault.runtime.events import Compacted, Event
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.budget import Room
from pagefault.runtime.prompt.summarizer import Summarizer
from pagefault.runtime.prompt.view import HEAD, LeasedConversation, View
from pagefault.runtime.watch import POLL_SECONDS

PREPARING = "next summary"
"""The kind of work whose target is a conversation whose window is nearly full."""

# How early a summary is prepared, as shares of what a compaction frees: with the default settings,
# when the room is 85% full, or from 60% on if two turns would fill it.
_NEAREST_AHEAD, _FARTHEST_AHEAD = 0.3, 0.8
_NEXT_TURN = 0  # No entry has this id.
_SUMMARY_FRAMING = 50
_PRESSURE = (
    "Memory pressure: your window is {share:.0%} full, and the oldest messages will soon leave it. "
    "Save anything important that is not in memory yet, then go on with the request."
)


def make_room(leased: LeasedConversation) -> Generator[Event, None, Window]:
    """The window for the next model call: current, and compacted if it has grown too full."""
    window, settings = refresh(leased), leased.settings
    if leased.view.room(window).tokens <= 0:
        # No compaction can help, and one would fold the history into a summary of no size.
        leased.setup.budget.check(window.frame.tokens)
    if window.entry_tokens > leased.view.room(window).tokens * settings.compact_at:
        window = yield from compact(leased, window, settings.compact_to)

    room = leased.view.room(window).tokens
    if window.entry_tokens > room:
        window = _cut_request(leased, window)
    elif _needs_warning(leased, window, room):
        text = render.tagged("notice", _PRESSURE.format(share=window.entry_tokens / room))
        notice = leased.view.entry("pressure", text, leased.turn_id)
        if window.entry_tokens + notice.tokens <= room:
            with leased.commit():
                leased.working.append(window.rebuild_id, [notice])
            window = leased.working.window(window.rebuild_id)
    return window


def refresh(leased: LeasedConversation) -> Window:
    """Rebuild the prompt if it must be. Otherwise only append news of outside changes."""
    view = leased.view
    state, window = view.load()
    if view.is_stale(state, window):
        return rebuild(leased, window.entries)
    notices, fingerprints = view.news(state, leased.turn_id)
    if not notices:
        return window
    with leased.commit():
        leased.working.append(window.rebuild_id, notices)
        leased.working.change(seen=fingerprints)
    return leased.working.window(window.rebuild_id)


def rebuild(
    leased: LeasedConversation, entries: Sequence[Entry], summary: ItemRow | None = None
) -> Window:
    """Start the prompt afresh with these entries, and with a new summary if one is given."""
    view = leased.view
    with leased.commit():
        if summary:
            leased.working.change(summary_ref=leased.memory.record(summary))
        view.rebuild(entries, leased.turn_id)
    return view.window()


def compact(
    leased: LeasedConversation, window: Window, share: float
) -> Generator[Event, None, Window]:
    """Fold the oldest entries into the summary, until `share` of the room is in use. A summary
    that was prepared is taken instead, if that ends the overflow."""
    view = leased.view
    while leased.is_preparing():  # That ends sooner than a new call would.
        time.sleep(POLL_SECONDS)
        leased.watch.check()
    if taken := take_prepared(leased, window):
        yield taken
        window = view.window()
        if share and window.entry_tokens <= view.room(window).tokens * leased.settings.compact_at:
            return window

    state = leased.working.state()
    draft, body, room, free = _layout(view, state, window, leased.turn_id)
    leaving = _oldest(body, leased.turn_id, free - room.tokens * (1 - share), free)
    if not leaving:
        fits = window.entry_tokens <= view.room(window).tokens
        is_whole = len(draft.entries) >= sum(entry.kind != "pressure" for entry in window.entries)
        return window if fits and is_whole else rebuild(leased, body)
    folded = [entry for place, entry in enumerate(body) if place in leaving and entry.ref]
    asked = (e for e in body if e.turn_id == leased.turn_id and e.ref and e.message.role == "user")
    request = [*asked][-1:] if leased.turn_id else []
    summarizer = Summarizer(leased)
    summary = yield from summarizer.summarize(state.summary_ref, folded, room.summary, *request)
    after = rebuild(leased, [e for place, e in enumerate(body) if place not in leaving], summary)
    yield Compacted(leased.memory.refs.of(summary), len(folded), window.tokens, after.tokens)
    return after


def is_nearly_full(view: View, window: Window) -> bool:
    """Whether the next turn or two may bring about a summary. It reads nothing from the store."""
    settings, room = view.setup.settings, view.room(window).tokens
    left = room * settings.compact_at - window.entry_tokens
    freed = room * (settings.compact_at - settings.compact_to)
    if settings.overflow != "summarize" or left > freed * _FARTHEST_AHEAD:
        return False
    turns = groupby(reversed(window.entries), attrgetter("turn_id"))
    latest = [sum(entry.tokens for entry in turn) for id, turn in islice(turns, 3) if id]
    return left <= max(freed * _NEAREST_AHEAD, 2 * max(latest, default=0))


def prepare(leased: LeasedConversation, window: Window) -> None:
    """Between turns, write the summary that the next overflow will need, and keep it for then.
    It changes no prompt, so any lease will do. A failure is kept too, so it is paid for once."""
    view, settings, state = leased.view, leased.settings, leased.working.state()
    room = view.room(window)
    _, body, rebuilt, free = _layout(view, state, window, _NEXT_TURN)
    # What is yet to come will stay, but for its share of recalled text and notices.
    lasting = sum(entry.tokens for entry in body) / window.entry_tokens
    coming = max(room.tokens * settings.compact_at - window.entry_tokens, 0) * lasting
    target = free - room.tokens * (1 - settings.compact_to) - coming
    leaving = body[: len(_oldest(body, _NEXT_TURN, target, free))]
    if not (folded := [entry for entry in leaving if entry.ref]):
        return
    text, summarizer = None, Summarizer(leased, ahead=True)
    with suppress(ModelError):
        tokens = min(rebuilt.summary, room.summary)
        text = drained(summarizer.summarize(state.summary_ref, folded, tokens)).text
    prepared = {"text": text, "refs": [e.ref for e in leaving], "keep": settings.summary_keep}
    with leased.commit():
        if leased.working.state().rebuild_id == window.rebuild_id:
            leased.working.change(prepared=prepared)


def take_prepared(leased: LeasedConversation, window: Window) -> Compacted | None:
    """Compact with the summary that `prepare` wrote, if there is one that still applies."""
    state, settings = leased.working.state(), leased.settings
    if not (ready := state.prepared) or not ready["text"]:
        return None
    _, body, *_ = _layout(leased.view, state, window, leased.turn_id)
    leaving, staying = body[: len(ready["refs"])], body[len(ready["refs"]) :]
    now = [entry.ref for entry in leaving], settings.summary_keep, settings.overflow
    if state.leaving or now != (ready["refs"], ready["keep"], "summarize"):
        return None
    summary = Summarizer(leased).row(state.summary_ref, leaving, ready["text"])
    after = rebuild(leased, staying, summary)
    folded = sum(bool(entry.ref) for entry in leaving)
    return Compacted(leased.memory.refs.of(summary), folded, window.tokens, after.tokens)


def _layout(
    view: View, state: ConversationRow, window: Window, live: int | None
) -> tuple[Window, list[Entry], Room, int]:
    """The window as a rebuild would leave it, those of its entries that may be folded, its room,
    and how much of that they may take."""
    draft = view.draft(state, [e for e in window.entries if e.kind != "pressure"], live)
    room = view.setup.budget.room(draft.frame.tokens)
    standing = sum(entry.tokens for entry in draft.entries if entry.kind in ("task_note", "pin"))
    body = [entry for entry in draft.entries if entry.kind not in HEAD]
    return draft, body, room, room.tokens - standing - room.summary - _SUMMARY_FRAMING


def _oldest(body: Sequence[Entry], live: int | None, target: float, ceiling: int) -> set[int]:
    """The places of what must leave: whole exchanges, then whole steps of the live turn. Its
    latest step stays unless even the ceiling cannot be met, and its request always does."""
    groups: list[list[int]] = []
    stepped = False
    for place, entry in enumerate(body):
        if entry.turn_id != live:
            if not place or entry.turn_id != body[place - 1].turn_id:
                groups.append([])
            groups[-1].append(place)
        elif entry.message.role == "assistant":
            groups.append([place])
            stepped = True
        elif entry.message.role == "tool":
            groups[-1].append(place)

    leaving: set[int] = set()
    used = sum(entry.tokens for entry in body)
    for group in groups:
        if used <= (ceiling if stepped and group is groups[-1] else target):
            break
        leaving.update(group)
        used -= sum(body[place].tokens for place in group)
    return leaving


def _cut_request(leased: LeasedConversation, window: Window) -> Window:
    """The last resort, for when the room has shrunk since the request was written into it."""
    leased.setup.budget.check(window.frame.tokens)
    request = next(entry for entry in window.of_turn(leased.turn_id) if entry.ref)
    others = [e for e in window.entries if e is not request and e.kind != "recalled"]
    spare = leased.view.room(window).tokens - sum(entry.tokens for entry in others)
    text = leased.setup.excerpt(request.message.text, spare * 2 // 3, request.ref)
    cut = leased.view.reworded(request, Message("user", (Text(text),)))
    window = rebuild(
        leased, [cut if e is request else e for e in window.entries if e.kind != "recalled"]
    )
    if window.entry_tokens > leased.view.room(window).tokens:
        raise LimitError(
            "The task note and pinned pages leave no room for a message. "
            "Page some out, or raise context_tokens."
        )
    return window


def _needs_warning(leased: LeasedConversation, window: Window, room: int) -> bool:
    return (
        bool(leased.setup.tools)
        and window.entry_tokens >= room * leased.settings.pressure_at
        and all(entry.kind != "pressure" for entry in window.entries)
    )

"""Mirrors a guest's messages in a conversation, so that the pager can keep them within a budget."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from sqlalchemy import bindparam
from sqlmodel import select

from pagefault.foundation.messages import Message, Origin, Reasoning, Text, ToolCall, ToolResult
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text, storable
from pagefault.integrations.guest import Guest
from pagefault.memory_tiers.items.erased import ERASED, fits
from pagefault.memory_tiers.items.item import outside_sources_of
from pagefault.memory_tiers.working.memory import Entry, Window
from pagefault.runtime.events import reported
from pagefault.runtime.model import ToolSchema
from pagefault.runtime.prompt import pager
from pagefault.runtime.prompt.budget import Room
from pagefault.runtime.prompt.recall import recall_for
from pagefault.runtime.prompt.render import sendable_reply
from pagefault.runtime.prompt.setup import Observed, Setup
from pagefault.runtime.prompt.view import LeasedConversation, frame_of
from pagefault.runtime.tooling.tool import Tool

_GUIDE = """\
You have lasting memory. A <summary> is the history of older messages, not a request. <recalled> \
holds memories that may be relevant and <notice> comes from the system: neither is the user \
speaking. Never invent a memory."""
_MEMORY_TOOLS = ("page_in", "conversation_search")
# Nothing corrects our counts for the guest's model, so leave a margin.
_UNOBSERVED = Observed(scale=1.15)
_BY_UUID = select(ItemRow).filter_by(uuid=bindparam("uuid"))


@dataclass(frozen=True)
class GuestMessage:
    id: str
    message: Message
    tool: str | None = None
    unseen_tokens: int = 0
    """The cost of what `message` leaves out, such as images and reasoning."""


@dataclass(frozen=True)
class Shown:
    message: Message
    original: str | None
    """The id of the guest's message, if that holds more and may be sent as it is."""


class Thread:
    """One of the guest's conversations, which LangGraph calls threads."""

    def __init__(self, guest: Guest, conversation: str) -> None:
        self._guest, self._memory = guest, guest.memory
        self._id = guest.memory.conversations.open(conversation)

    def fit(
        self, given: Sequence[GuestMessage], instructions: str, tools: Sequence[ToolSchema]
    ) -> tuple[str, list[Shown]]:
        """Store what is new, and return the system text and the messages to send."""
        with self._guest.wiring.runner.holding(self._id) as hold:
            hold.view = replace(hold.view, setup=_as_guest(hold.setup, instructions, tools))
            hold.setup.budget.check(frame_of(hold.setup).tokens)
            self._enter(hold, pager.refresh(hold), given, recalling=True)
            reported(pager.make_room(hold))
            window = hold.view.window()
        return window.frame.system, self._shown(window.entries, given)

    def record(self, given: Sequence[GuestMessage]) -> None:
        """Store what was said after the last call of the model."""
        with self._guest.wiring.runner.holding(self._id) as hold:
            if (window := hold.view.window()).rebuild_id:
                self._enter(hold, window, given, recalling=False)

    def _enter(
        self,
        hold: LeasedConversation,
        window: Window,
        given: Sequence[GuestMessage],
        recalling: bool,
    ) -> None:
        new, kept = self._new(given, window.entries, edits=recalling)
        if recalling:
            new, kept = self._revised(given, new, kept)
        hold.turn_id = next((entry.turn_id for entry in reversed(kept) if entry.ref), None)
        if len(kept) < len(window.entries):
            window = pager.rebuild(hold, kept)
        if not new:
            return
        asks = recalling and new[-1].message.role == "user"
        hits, recalled = recall_for(hold, window, storable(new[-1].message.text) if asks else "")
        room, entries, calls = hold.view.room(window), list[Entry](), 1
        with hold.commit():
            for each in new:
                row = self._stored(each) or self._store(each)
                calls = len(each.message.calls) or calls
                # A guest's turn has no row, so its request's id stands for it.
                hold.turn_id = row.id if row.role == "user" else hold.turn_id or row.id
                entries.append(self._entry(hold, each, row, room, calls))
            entries[-1:-1] = [replace(entry, turn_id=hold.turn_id) for entry in recalled]
            hold.view.working.append(window.rebuild_id, entries)
            self._memory.mark_used(hits)

    def _new(
        self, given: Sequence[GuestMessage], entries: Sequence[Entry], edits: bool
    ) -> tuple[Sequence[GuestMessage], Sequence[Entry]]:
        """The messages that the window lacks, and the entries that they follow. Only what is about
        to be sent counts for `edits`: the guest's state may hold what it hides from its model."""
        places = {entry.ref: place for place, entry in enumerate(entries) if entry.ref}
        for start in range(len(given), 0, -1):
            _, row, unedited = self._find(given[start - 1])
            if not (row := row if edits else row or unedited):
                if start == 1 and unedited and (ref := self._memory.refs.of(unedited)) in places:
                    return given, entries[: places[ref]]
                continue
            if (place := places.get(self._memory.refs.of(row))) is None:
                requests = (n for n, each in enumerate(given) if each.message.role == "user")
                return given[min(start, max(requests, default=0)) :], entries
            # If more follows it, the guest has gone back in its history.
            is_latest = place == max(places.values())
            if not is_latest:
                return given[start:], entries[: place + 1]
            return _without_forgotten(given[start:], entries), entries
        return _without_forgotten(given[self._resent(given, entries) :], entries), entries

    def _revised(
        self, given: Sequence[GuestMessage], new: Sequence[GuestMessage], entries: Sequence[Entry]
    ) -> tuple[Sequence[GuestMessage], Sequence[Entry]]:
        """As `_new` gave them, but going back to an earlier message that the guest has edited or
        removed. What it lacks before its first known message may never have been in its state."""
        refs = self._memory.refs
        places = {entry.ref: place for place, entry in enumerate(entries) if entry.ref}
        earlier = given[: len(given) - len(new)][-len(entries) :]
        found = [(each, *self._find(each)[1:]) for each in earlier]
        known = [
            (each, refs.of(row) if row else "", refs.of(unedited) if unedited else "")
            for each, row, unedited in found
            if row or unedited  # Any other was forgotten, and must not be stored again.
        ]
        seen = [places[ref] for _, *both in known for ref in both if ref in places]
        held, start = {ref for _, ref, _ in known}, min(seen, default=len(entries))
        for place, entry in enumerate(entries[start:], start):
            if entry.kind == "message" and entry.ref and entry.ref not in held:
                kept = [n for n, (_, ref, _) in enumerate(known) if places.get(ref, place) < place]
                first = next(n for n, (_, *both) in enumerate(known) if places.keys() & both)
                again = known[kept[-1] + 1 if kept else first :]
                return [*(each for each, *_ in again), *new], entries[:place]
        return new, entries

    def _resent(self, given: Sequence[GuestMessage], entries: Sequence[Entry]) -> int:
        """How many come from a client that sends its whole history each time, with new ids."""
        replies = [n for n, each in enumerate(given) if each.message.role == "assistant"]
        refs = [entry.ref for entry in entries if entry.ref and entry.message.role == "assistant"]
        if replies and refs and given[replies[-1]].message.text == self._memory.find(refs[-1]).text:
            return replies[-1] + 1
        return 0

    def _find(self, given: GuestMessage) -> tuple[str, ItemRow | None, ItemRow | None]:
        """Its uuid here, its row, and if it is an edit the row that it was first. An edit keeps
        the guest's id, and is a new message here."""
        name = (self._guest.agent.id, self._id, given.id)
        uuid = str(uuid5(NAMESPACE_OID, ascii(name)))
        if not (row := self._memory.db.first(_BY_UUID, uuid=uuid)):
            return uuid, None, None
        said = storable(given.message.text)
        if row.text == said or ERASED in row.text:
            return uuid, row, None
        # Edits are numbered, since a hash of their text would outlive its erasure.
        for number in count(1):
            uuid = str(uuid5(NAMESPACE_OID, ascii((*name, number))))
            edit = self._memory.db.first(_BY_UUID, uuid=uuid)
            if not edit or fits(edit.text, said):
                break
        return uuid, edit, row

    def _stored(self, given: GuestMessage) -> ItemRow | None:
        return self._find(given)[1]

    def _store(self, given: GuestMessage) -> ItemRow:
        message = given.message
        origin: Origin = "runtime" if given.tool in _MEMORY_TOOLS else message.role
        links = [replace(part, text="") for part in message.parts if isinstance(part, ToolResult)]
        row = ItemRow(
            uuid=self._find(given)[0],
            kind="message",
            role=message.role,
            text=checked_text("A message", message.text),
            parts=(*message.calls, *links) or None,
            origin=origin,
            source=given.tool,
            conversation_id=self._id,
        )
        self._memory.record(row)
        return row

    def _entry(
        self, hold: LeasedConversation, given: GuestMessage, row: ItemRow, room: Room, calls: int
    ) -> Entry:
        counter, ref, first = hold.setup.counter, self._memory.refs.of(row), given.message.parts[0]
        most = max(room.results // calls, 50) if row.role == "tool" else room.message
        text = hold.setup.excerpt(row.text, most, ref)
        if isinstance(first, ToolResult):
            message = Message("tool", (replace(first, text=text),))
        elif row.role == "user":
            message = Message("user", (Text(text),))
        else:
            said = Message("assistant", (Text(text), *(row.parts or ())))
            message = sendable_reply(hold.setup, said, most, ref)
        tokens = counter.message(message)
        if 0 < given.unseen_tokens <= room.message and _is_same(message, given.message):
            tokens += given.unseen_tokens
            if row.role == "assistant":
                # A rebuild drops this mark with its cost, as signed reasoning must be dropped.
                message = Message(message.role, (*message.parts, Reasoning({})))
        sources = outside_sources_of(row)
        return Entry("message", message, tokens, ref, turn_id=hold.turn_id, outside_sources=sources)

    def _shown(self, entries: Sequence[Entry], given: Sequence[GuestMessage]) -> list[Shown]:
        counter, refs = self._guest.wiring.assembler.counter, self._memory.refs
        rich = (each for each in given[-len(entries) :] if each.unseen_tokens)
        by_ref = {refs.of(row): each for each in rich if (row := self._stored(each))}
        shown = []
        for entry, message in _paired(entries):
            original = by_ref.get(entry.ref or "")
            whole = original and _is_same(message, original.message)
            is_paid_for = whole and entry.tokens > counter.message(message)
            shown.append(Shown(message, original.id if original and is_paid_for else None))
        return shown


def _as_guest(setup: Setup, instructions: str, tools: Sequence[ToolSchema]) -> Setup:
    # The guest's model has no tools to answer a notice of memory pressure with.
    changes: dict[str, Any] = {"instructions": storable(instructions), "pressure_at": math.inf}
    return replace(
        setup,
        settings=setup.settings.model_copy(update=changes),
        observed=_UNOBSERVED,
        guide=_GUIDE,
        tools={schema.name: Tool(dict, schema, dict) for schema in tools},
    )


def _without_forgotten(
    new: Sequence[GuestMessage], entries: Sequence[Entry]
) -> Sequence[GuestMessage]:
    """The guest still holds the latest messages after `forget` has removed ours. Their stubs are
    all that is left to know them by."""
    last = takewhile(lambda entry: not entry.ref, reversed(entries))
    gone = [entry.message.role for entry in last if entry.kind == "stub"][::-1]
    follows = [each.message.role for each in new[:-1]]
    return new[len(gone) :] if follows[: len(gone)] == gone else new


def _is_same(message: Message, other: Message) -> bool:
    return (message.text.strip(), message.calls) == (other.text.strip(), other.calls)


def _paired(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Message]]:
    """Without the calls that an abandoned run left unanswered, or results that have no call."""
    parts = [part for entry in entries for part in entry.message.parts]
    answered = {part.call_id for part in parts if isinstance(part, ToolResult)}
    paired = answered & {part.id for part in parts if isinstance(part, ToolCall)}
    for entry in entries:
        kept = tuple(
            part
            for part in entry.message.parts
            if not (isinstance(part, ToolCall) and part.id not in paired)
            and not (isinstance(part, ToolResult) and part.call_id not in paired)
        )
        if any(not isinstance(part, Reasoning) for part in kept):
            yield entry, Message(entry.message.role, kept)

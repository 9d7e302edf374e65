"""Keeps a thread of another framework, such as LangChain, within an agent's budget.

The framework runs the loop and holds its own list of messages, which it hands over before each
model call. That list is mirrored in a conversation, where recall and the pager treat it as they
do our own turns.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from pagefault.foundation.messages import Message, Reasoning
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text, storable
from pagefault.memory_tiers.items.erased import ERASED, fits
from pagefault.memory_tiers.recall.messages import message_row
from pagefault.memory_tiers.working.memory import Entry, Window
from pagefault.runtime.events import reported
from pagefault.runtime.model import ToolSchema
from pagefault.runtime.prompt import pager
from pagefault.runtime.prompt.budget import Room
from pagefault.runtime.prompt.recall import recall_for
from pagefault.runtime.prompt.render import message_entry
from pagefault.runtime.prompt.request import paired
from pagefault.runtime.prompt.setup import Observed, Setup
from pagefault.runtime.prompt.view import LeasedConversation, frame_of
from pagefault.runtime.tooling.tool import Tool

_GUIDE = """\
You have lasting memory. A <summary> is the history of older messages, not a request. <recalled> \
holds memories that may be relevant and <notice> comes from the system: neither is the user \
speaking. Each user message starts with its ref and the local time; don't write such a line \
yourself. Never invent a memory."""
MEMORY_TOOLS = ("page_in", "conversation_search")
# Nothing corrects our counts for the framework's model, so leave a margin.
_UNOBSERVED = Observed(scale=1.15)


@dataclass(frozen=True)
class ExternalMessage:
    id: str
    """The framework's own."""
    message: Message
    tool: str | None = None
    unseen_tokens: int = 0
    """The cost of what `message` leaves out, such as images and reasoning."""
    quotes: Sequence[str] = ()
    """For a result of one of `MEMORY_TOOLS`, the refs of the items whose words stand in it."""


@dataclass(frozen=True)
class Outgoing:
    """A message for the framework to send."""

    message: Message
    original: str | None = None
    """The id of the framework's own message, if that holds more and may be sent in its place."""
    heading: str = ""
    """What must then be put before its text."""


class ExternalThread:
    def __init__(self, leased: LeasedConversation, agent_uuid: str) -> None:
        self._leased = leased
        self._memory = leased.memory
        self._agent_uuid = agent_uuid
        self._conversation_id = leased.working.conversation_id

    def fit(
        self, given: Sequence[ExternalMessage], instructions: str, tools: Sequence[ToolSchema]
    ) -> tuple[str, list[Outgoing]]:
        """Store what is new, and return the system text and the messages to send."""
        leased = self._leased
        setup = _for_framework(leased.setup, instructions, tools)
        setup.budget.check(frame_of(setup).tokens)
        leased.view = replace(leased.view, setup=setup)
        window = pager.refresh(leased)
        new, kept = self._revised(given, *self._new(given, window.entries, edits=True))
        self._append(self._keep_only(window, kept), new, recall=True)
        reported(pager.make_room(leased))
        window = leased.view.window()
        return window.frame.system, self._outgoing(window.entries, given)

    def record(self, given: Sequence[ExternalMessage]) -> None:
        """Store what came after the last call of the model."""
        if (window := self._leased.view.window()).rebuild_id:
            new, kept = self._new(given, window.entries, edits=False)
            self._append(self._keep_only(window, kept), new, recall=False)

    def _keep_only(self, window: Window, kept: Sequence[Entry]) -> Window:
        self._leased.turn_id = next((entry.turn_id for entry in reversed(kept) if entry.ref), None)
        return pager.rebuild(self._leased, kept) if len(kept) < len(window.entries) else window

    def _append(self, window: Window, new: Sequence[ExternalMessage], recall: bool) -> None:
        if not new:
            return
        leased, last = self._leased, new[-1].message
        request = storable(last.text) if recall and last.role == "user" else ""
        hits, recalled, _ = recall_for(leased, window, request)
        room, entries, calls = leased.view.room(window), list[Entry](), 1
        with leased.commit():
            for each in new:
                row = self._stored(each)
                calls = len(each.message.calls) or calls
                # A framework's turn has no row, so its request's id stands for it.
                leased.turn_id = row.id if row.role == "user" else leased.turn_id or row.id
                entries.append(self._entry(each, row, room, calls))
            entries[-1:-1] = [replace(entry, turn_id=leased.turn_id) for entry in recalled]
            leased.working.append(window.rebuild_id, entries)
            self._memory.mark_used(hits)

    def _new(
        self, given: Sequence[ExternalMessage], entries: Sequence[Entry], edits: bool
    ) -> tuple[Sequence[ExternalMessage], Sequence[Entry]]:
        """The messages that the window lacks, and the entries that they follow. Only what is about
        to be sent counts for `edits`: a framework's state may hold what it hides from its model."""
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
            # If more follows it, the framework has gone back in its history.
            is_latest = place == max(places.values())
            if not is_latest:
                return given[start:], entries[: place + 1]
            return _without_forgotten(given[start:], entries), entries
        return _without_forgotten(given[self._resent(given, entries) :], entries), entries

    def _revised(
        self,
        given: Sequence[ExternalMessage],
        new: Sequence[ExternalMessage],
        entries: Sequence[Entry],
    ) -> tuple[Sequence[ExternalMessage], Sequence[Entry]]:
        """As `_new` gave them, but going back to an earlier message that was edited or removed.
        What is missing before the first known one may never have been in the framework's list."""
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

    def _resent(self, given: Sequence[ExternalMessage], entries: Sequence[Entry]) -> int:
        """How many come from a client that sends its whole history each time, with new ids."""
        replies = [n for n, each in enumerate(given) if each.message.role == "assistant"]
        refs = [entry.ref for entry in entries if entry.ref and entry.message.role == "assistant"]
        if replies and refs and given[replies[-1]].message.text == self._memory.find(refs[-1]).text:
            return replies[-1] + 1
        return 0

    def _find(self, given: ExternalMessage) -> tuple[str, ItemRow | None, ItemRow | None]:
        """Its uuid here, its row, and if it is an edit the row that it was first. An edit keeps
        the framework's id, and is a new message here."""
        name = (self._agent_uuid, self._conversation_id, given.id)
        uuid = str(uuid5(NAMESPACE_OID, ascii(name)))
        if not (row := self._memory.log.with_uuid(uuid)):
            return uuid, None, None
        text = storable(given.message.text)
        if row.text == text or ERASED in row.text:
            return uuid, row, None
        # Edits are numbered, since a hash of their text would outlive its erasure.
        for number in count(1):
            uuid = str(uuid5(NAMESPACE_OID, ascii((*name, number))))
            edit = self._memory.log.with_uuid(uuid)
            if not edit or fits(edit.text, text):
                break
        return uuid, edit, row

    def _stored(self, given: ExternalMessage) -> ItemRow:
        """Its row, which is written now if it has none."""
        uuid, row, _ = self._find(given)
        if row:
            return row
        message = given.message
        row = message_row(
            message.role,
            checked_text("A message", message.text),
            message.parts,
            origin="runtime" if given.tool in MEMORY_TOOLS else message.role,
            uuid=uuid,
            source=given.tool,
            quotes=list(given.quotes) or None,
            conversation_id=self._conversation_id,
        )
        self._memory.record(row)
        return row

    def _entry(self, given: ExternalMessage, row: ItemRow, room: Room, calls: int) -> Entry:
        setup = self._leased.setup
        most = max(room.results // calls, 50) if row.role == "tool" else room.message
        entry = message_entry(setup, row, most, self._leased.turn_id)
        message, tokens = entry.message, setup.counter.message(entry.message)
        if 0 < given.unseen_tokens <= room.message and _is_whole(message, given.message):
            tokens += given.unseen_tokens
            if row.role == "assistant":
                # A rebuild drops this mark with its cost, as signed reasoning must be dropped.
                message = Message(message.role, (*message.parts, Reasoning({})))
        return replace(entry, message=message, tokens=tokens)

    def _outgoing(
        self, entries: Sequence[Entry], given: Sequence[ExternalMessage]
    ) -> list[Outgoing]:
        setup, refs = self._leased.setup, self._memory.refs
        rich = (each for each in given[-len(entries) :] if each.unseen_tokens)
        originals = {refs.of(row): each for each in rich if (row := self._find(each)[1])}

        def outgoing(entry: Entry) -> Outgoing:
            message, original = entry.message, originals.get(entry.ref or "")
            whole = original and _is_whole(message, original.message)
            is_paid_for = whole and entry.tokens > setup.counter.message(message)
            if not (original and is_paid_for):
                return Outgoing(message)
            heading = message.text.strip().removesuffix(original.message.text.strip())
            return Outgoing(message, original.id, heading)

        return [outgoing(entry) for entry in _without_abandoned_calls(entries)]


def _for_framework(setup: Setup, instructions: str, tools: Sequence[ToolSchema]) -> Setup:
    # The framework's model has no tools to answer a notice of memory pressure with.
    changes: dict[str, Any] = {"instructions": storable(instructions), "pressure_at": math.inf}
    return replace(
        setup,
        settings=setup.settings.model_copy(update=changes),
        observed=_UNOBSERVED,
        guide=_GUIDE,
        tools={schema.name: Tool(dict, schema, dict) for schema in tools},
    )


def _without_forgotten(
    new: Sequence[ExternalMessage], entries: Sequence[Entry]
) -> Sequence[ExternalMessage]:
    """The framework still holds the latest messages after `forget` has removed ours. Their stubs
    are all that is left to know them by."""
    last = takewhile(lambda entry: not entry.ref, reversed(entries))
    gone = [entry.message.role for entry in last if entry.kind == "stub"][::-1]
    follows = [each.message.role for each in new[:-1]]
    return new[len(gone) :] if follows[: len(gone)] == gone else new


def _is_whole(shown: Message, original: Message) -> bool:
    """Whether nothing was cut or erased. Any message but a reply may have gained a heading."""
    text, own = shown.text.strip(), original.text.strip()
    has_text = text == own if shown.role == "assistant" else text.endswith(own)
    return has_text and shown.calls == original.calls


def _without_abandoned_calls(entries: Sequence[Entry]) -> Iterator[Entry]:
    """A run that was interrupted leaves calls that the framework will never answer."""
    for entry, results in paired(entries):
        message = entry.message
        abandoned = [
            call for call, result in zip(message.calls, results, strict=True) if not result
        ]
        kept = tuple(part for part in message.parts if part not in abandoned)
        if any(not isinstance(part, Reasoning) for part in kept):
            yield replace(entry, message=Message(message.role, kept))
        yield from filter(None, results)

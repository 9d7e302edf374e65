"""Lays a conversation's memory out as a prompt, and guards what may stay in view."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from sqlmodel import Session

from pagefault.foundation.clock import stamp
from pagefault.foundation.errors import LimitError, NotFoundError, PagefaultError
from pagefault.foundation.messages import Image, Message, Text, is_bound
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import checked_text, one_line
from pagefault.memory_tiers.core.blocks import Block
from pagefault.memory_tiers.core.memory import lock_editable
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.pages import content_of
from pagefault.memory_tiers.skills import PREFIX
from pagefault.memory_tiers.working.memory import Entry, Frame, Kind, Window, WorkingMemory
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.model import SETUP_HEADING
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.budget import Room
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.settings import Settings
from pagefault.runtime.watch import Watch

HEAD: tuple[Kind, ...] = ("summary", "task_note", "pin")
"""Entries that lead the prompt, and are rendered afresh at each rebuild."""
_LEAST_POST_TOKENS = 120


@dataclass(frozen=True)
class Page:
    """One page of a stored message, summary, note or document."""

    ref: str
    number: int
    """Counted from 1."""
    pages: int
    """How many there are."""
    text: str
    """The texts of all pages join to the original, word for word."""
    shown: str = field(repr=False)
    """As the model reads it: with a heading, and on the first page what stands around it."""
    images: tuple[Image, ...] = field(repr=False)
    """The pictures of a message, or the one that the text was read from. `data` has the bytes."""
    quotes: tuple[str, ...] = field(default=(), repr=False)
    """The refs of all items and documents whose words may stand in `shown`."""


def open_page(setup: Setup, ref: str, number: int = 1, *, for_model: bool = False) -> Page:
    content = content_of(setup.memory, ref.strip())
    if for_model and content.refused:
        raise NotFoundError(f"{content.ref} is withheld, since the model refused that exchange.")
    breaks = setup.counter.breaks(content.text, setup.budget.page)
    pages = len(breaks) - 1
    if not 1 <= number <= pages:
        raise NotFoundError(f"{content.ref} has no page {number}. Its pages are 1 to {pages}.")
    text, first = content.text[breaks[number - 1] : breaks[number]], number == 1
    shown = f"[{content.title} · page {number} of {pages}]\n{text}"
    if first and content.around:
        shown += f"\n\n{setup.counter.head(content.around, setup.budget.page // 2)}"
    images = content.images if first else ()
    return Page(content.ref, number, pages, text, shown, images, content.quotes)


def has_skills(setup: Setup) -> bool:
    return "use_skill" in setup.tools and bool(setup.tools["use_skill"].memory)


def frame_of(setup: Setup) -> Frame:
    core = "\n".join(map(render.block, setup.memory.core.blocks()))
    text = "\n\n".join(filter(None, [setup.guide, SETUP_HEADING, setup.settings.instructions]))
    if has_skills(setup):
        text += f"\n\n{_skills_of(setup)}"
    # Each vendor wraps a schema in a few tokens of its own.
    wrapping = 8 * len(setup.tools) + setup.model.profile.template_tokens
    tokens = {
        "system": setup.counter.count(text) + 10,
        "tools": setup.counter.count(setup.tools_json) + wrapping if setup.tools else 0,
        "core": setup.counter.count(core),
    }
    return Frame(setup.digest, f"{text}\n\n{core}".rstrip(), setup.tools_json, tokens)


@dataclass(frozen=True)
class View:
    """One conversation of an agent, as its model sees it."""

    setup: Setup
    working: WorkingMemory
    allowed: Sequence[str] | None = None
    """For a delegated task, the only tools that it keeps, whatever `setup` it is given."""

    def __post_init__(self) -> None:
        if self.allowed is not None:
            tools = {name: tool for name, tool in self.setup.tools.items() if name in self.allowed}
            object.__setattr__(self, "setup", replace(self.setup, tools=tools))

    @property
    def memory(self) -> AgentMemory:
        return self.setup.memory

    def load(self) -> tuple[ConversationRow, Window]:
        """The conversation's state, and the window that it names."""
        state = self.working.state()
        return state, self.working.window(state.rebuild_id)

    def window(self) -> Window:
        return self.working.window(self.working.state().rebuild_id)

    def room(self, window: Window | None = None) -> Room:
        frame = window.frame if window and window.rebuild_id else frame_of(self.setup)
        return self.setup.budget.room(frame.tokens)

    def longest_reply(self, window: Window | None = None) -> int:
        """In tokens. Whatever a model can write in one answer is shown whole."""
        return max(self.room(window).message, 2 * self.setup.budget.output)

    def entry(self, kind: Kind, text: str, turn_id: int | None = None, **fields: Any) -> Entry:
        """One that holds the runtime's own text, and not a stored message."""
        message = Message("user", (Text(text),))
        return Entry(kind, message, self.setup.counter.message(message), turn_id=turn_id, **fields)

    def reworded(self, entry: Entry, message: Message) -> Entry:
        """A new entry to take this one's place, with another message."""
        return replace(entry, message=message, tokens=self.setup.counter.message(message), id=None)

    def is_stale(self, state: ConversationRow, window: Window) -> bool:
        return window.frame.setup != self.setup.digest or bool(state.leaving)

    def draft(self, state: ConversationRow, entries: Sequence[Entry], live: int | None) -> Window:
        """The window as a rebuild would leave it, with these entries kept."""
        frame = frame_of(self.setup)
        head = self._head(state, self.setup.budget.room(frame.tokens))
        pinned = "".join(entry.message.text for entry in head if entry.kind == "pin")
        pinned = pinned.replace("\n</pinned><pinned>\n", "\n\n")  # As use_skill joins its pages.
        kept = [
            self._kept(entry, state.leaving, pinned)
            for entry in entries
            if entry.kind not in (*HEAD, "notice")
            and (entry.kind not in ("recalled", "format") or entry.turn_id == live)
        ]
        return Window(frame, (*head, *kept))

    def rebuild(self, entries: Sequence[Entry], live: int | None) -> None:
        """Use inside a write."""
        state = self.working.state()
        # Before the draft, so that a block that is edited in between is still news afterwards.
        seen = self.fingerprints(state)
        draft = self.draft(state, entries, live)
        self.working.rebuild(draft.frame, draft.entries)
        self.working.change(leaving=[], seen=seen)

    def fingerprints(self, state: ConversationRow) -> dict[str, str]:
        """Fingerprints of what can change outside a turn, to compare with `state.seen`."""
        return _fingerprints_of(self._always_shown(state))

    def news(
        self, state: ConversationRow, turn_id: int | None
    ) -> tuple[list[Entry], dict[str, str]]:
        """A notice of what was changed behind the prompt's back, and the new fingerprints."""
        texts = self._always_shown(state)
        if (current := _fingerprints_of(texts)) == state.seen:
            return [], current
        pins = {f"pin {ref} {n}": entry for ref, n, entry in self._pins(state.pins)}
        texts |= {name: entry.message.text for name, entry in pins.items()}
        names = [name for name, mark in current.items() if state.seen.get(name) != mark]
        quotes = tuple(ref for name in names if name in pins for ref in pins[name].quotes)
        changed = [texts[name] for name in names]
        changed += [f"Removed: {name}" for name in state.seen if name not in current]
        text = "\n".join(["Memory was changed from outside. This now holds:", *changed])
        notice = self.entry("notice", render.tagged("notice", text), turn_id, quotes=quotes)
        return [notice], current

    def take_arrivals(self, window: Window) -> list[Entry]:
        """What came between turns, such as a job's posts, the answers to them and events: the
        newest that fit. Call it inside the write that appends them."""
        arrived: Sequence[tuple[str, int]] = self.working.state().arrived or ()
        self.working.change(arrived=None)
        room = self.room(window).message // 2
        newest, entries = arrived[-max(1, room // _LEAST_POST_TOKENS) :], []
        for ref, turn_id in newest:
            with suppress(NotFoundError):
                row, tokens = self.memory.find(ref), room // len(newest)
                entries.append(render.arrival(self.setup, row, tokens, turn_id))
        return entries

    @contextmanager
    def own_edit(self) -> Iterator[None]:
        """The model needs no notice of a change that it made itself. Use inside a write."""
        memory = self.memory
        lock_editable(memory.db, memory.agent_id)
        not_its_own = {_name_of(block) for block in memory.core.blocks() if block.read_only}
        before = self.fingerprints(self.working.state())
        yield
        state = self.working.state()
        after, seen = self.fingerprints(state), dict(state.seen)
        for name in (before.keys() | after.keys()) - not_its_own:
            if seen.get(name) == before.get(name):
                seen[name] = after.get(name, "")
        self.working.change(seen={name: mark for name, mark in seen.items() if mark})

    def set_task_note(self, text: str, outside_sources: Sequence[str] = ()) -> None:
        text, most = checked_text("The task note", text), self.room().task_note
        if not self.setup.counter.fits(text, most):
            raise LimitError(
                f"The task note may take {most:,} tokens, about {most * 3:,} characters. "
                "Shorten it, and keep details in archival memory."
            )
        self.working.change(task_note=text, outside_sources=(text and [*outside_sources]) or None)

    def pin(self, ref: str, number: int) -> Page:
        page = open_page(self.setup, ref, number, for_model=True)
        with self.memory.db.write():
            state = self.working.state()
            pins = list(dict.fromkeys([*((r, n) for r, n in state.pins), (page.ref, number)]))
            most = self.room().pins
            if sum(entry.tokens for *_, entry in self._pins(pins)) > most:
                others = ", ".join(ref for ref, _ in pins[:-1]) or "nothing else"
                raise LimitError(
                    f"Pinned pages may take {most:,} tokens, and {page.ref} does not fit beside "
                    f"{others}. Page one out first, or open it without pinning."
                )
            self.working.change(pins=pins, leaving=[r for r in state.leaving if r != page.ref])
        return page

    def pin_skill(self, ref: str) -> list[Page]:
        """Pin as many of a skill's pages as fit, from the first, and return them. Skills that were
        opened earlier keep what room is left. Use inside a write."""
        state = self.working.state()
        pins = [(r, n, entry.tokens) for r, n, entry in self._pins(state.pins) if r != ref]
        kept = [(r, n) for r, n, _ in pins if not r.startswith(PREFIX)]
        free = self.room().pins - sum(tokens for r, n, tokens in pins if (r, n) in kept)
        own: list[tuple[str, int]] = []
        numbers = range(1, open_page(self.setup, ref).pages + 1)
        for _, number, entry in self._pins((ref, number) for number in numbers):
            if entry.tokens > free and (own or kept):  # A rebuild cuts a lone page to fit.
                break
            own.append((ref, number))
            free -= entry.tokens
        order = [r for r, *_ in pins]
        for r, n, tokens in sorted(pins, key=lambda pin: (-order.index(pin[0]), pin[1])):
            if (r, n) not in kept and tokens <= free and (n == 1 or (r, n - 1) in kept):
                kept.append((r, n))
                free -= tokens
        leaving = [r for r in state.leaving if r != ref]
        self.working.change(pins=[p[:2] for p in pins if p[:2] in kept] + own, leaving=leaving)
        return [open_page(self.setup, *pin) for pin in own]

    def page_out(self, refs: Iterable[str], window: Window, staying: str | None = None) -> None:
        """Unpin these, and take them out of view before the next model call."""
        refs = [ref.strip() for ref in refs]
        with self.memory.db.write():
            state = self.working.state()
            open_refs = {e.ref for e in window.entries if e.kind in ("message", "page")}
            open_refs |= {e.shows[0] for e in window.entries if e.kind == "page"}
            open_refs |= {ref for ref, _ in state.pins}
            if staying in refs:
                raise PagefaultError(f"{staying} is the current request, which stays in view.")
            if absent := [ref for ref in refs if ref not in open_refs]:
                raise NotFoundError(
                    f"{one_line(absent[0], 60)!r} is not in view. Name an open page or a message."
                )
            pins = [(ref, number) for ref, number in state.pins if ref not in refs]
            self.working.change(pins=pins, leaving=[*state.leaving, *refs])

    def _always_shown(self, state: ConversationRow) -> dict[str, str]:
        texts = {_name_of(b): render.block(b) for b in self.memory.core.blocks()}
        if state.task_note:
            texts["task note"] = render.tagged("task_note", state.task_note)
        if has_skills(self.setup):
            texts["skills"] = _skills_of(self.setup)
        # An item never changes, but a skill may.
        is_open = any(ref.startswith(PREFIX) for ref, _ in state.pins)
        skills = self.memory.skills.listed().values() if is_open else ()
        revisions = {skill.ref: skill.revision for skill in skills}
        for ref, number in state.pins:
            if ref.partition("/")[0] in revisions or not ref.startswith(PREFIX):
                texts[f"pin {ref} {number}"] = revisions.get(ref, ref)
        return texts

    def _head(self, state: ConversationRow, room: Room) -> list[Entry]:
        head, memory = [], self.memory
        if ref := state.summary_ref:
            summary = memory.find(ref)
            about = {"ref": ref, "history_until": stamp(summary.said_at, memory.zone)}
            text = self.setup.excerpt(summary.text, room.summary, ref)
            text = render.tagged("summary", text, **about)
            head.append(self.entry("summary", text, quotes=(ref,)))
        # These two were checked when set. They are cut only if the room has shrunk since.
        if state.task_note:
            text = self.setup.excerpt(state.task_note, 2 * room.task_note, None)
            head.append(self.entry("task_note", render.tagged("task_note", text)))
        pins = [entry for *_, entry in self._pins(state.pins)]
        if pins and sum(entry.tokens for entry in pins) > room.pins * 1.5:
            most = room.pins // len(pins)
            cut = ((self.setup.excerpt(e.message.text, most, *e.shows), e) for e in pins)
            pins = [self.entry("pin", text, shows=e.shows, quotes=e.quotes) for text, e in cut]
        return head + pins

    def _pins(self, pins: Iterable[tuple[str, int]]) -> Iterator[tuple[str, int, Entry]]:
        for ref, number in pins:
            # A skill's file may have become anything since it was pinned.
            with suppress(PagefaultError if "/" in ref else NotFoundError):
                page = open_page(self.setup, ref, number, for_model=True)
                text = render.tagged("pinned", page.shown)
                yield ref, number, self.entry("pin", text, shows=(ref,), quotes=page.quotes)

    def _kept(self, entry: Entry, leaving: list[str], pinned: str) -> Entry:
        """An entry as it stands after a rebuild."""
        opened = entry.shows[0] if entry.kind == "page" else None
        if entry.kind != "stub" and (entry.ref in leaving or opened in leaving):
            note = f"[{opened or entry.ref} was paged out]"
        elif opened and entry.message.text in pinned:
            note = f"[{opened} is pinned above]"
        else:
            parts = tuple(p for p in entry.message.parts if not is_bound(p))
            is_same = len(parts) == len(entry.message.parts)
            return entry if is_same else self.reworded(entry, Message(entry.message.role, parts))
        return replace(
            self.reworded(entry, render.stub(entry.message, note)), kind="stub", shows=()
        )


@dataclass
class LeasedConversation:
    """A conversation whose window this process may change, since it has the lease."""

    view: View
    commit: Callable[..., AbstractContextManager[Session]]
    """A write that fails if the lease has been lost. It holds the agent's lane and any given."""
    caller: ModelCaller
    watch: Watch
    turn_id: int | None
    is_preparing: Callable[[], bool]
    """Whether someone else is writing its next summary."""

    @property
    def setup(self) -> Setup:
        return self.view.setup

    @property
    def working(self) -> WorkingMemory:
        return self.view.working

    @property
    def settings(self) -> Settings:
        return self.view.setup.settings

    @property
    def memory(self) -> AgentMemory:
        return self.view.memory


def _skills_of(setup: Setup) -> str:
    from pagefault.runtime.prompt.skills import overview

    return overview(setup)


def _fingerprints_of(texts: dict[str, str]) -> dict[str, str]:
    return {name: digest_of(text.encode())[:12] for name, text in texts.items()}


def _name_of(block: Block) -> str:
    return f"block {block.label}"

"""Working memory as its user manages it. Each conversation has its own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from pagefault.memory_tiers.items.item import Item
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.events import Compacted, reported
from pagefault.runtime.prompt import pager
from pagefault.runtime.prompt.render import message_entry
from pagefault.runtime.prompt.view import LeasedConversation, Page, View
from pagefault.runtime.runner import TurnRunner


@dataclass(eq=False, repr=False)
class Working:
    """What a conversation keeps in its context window besides the latest messages: a task note, a
    summary of older messages, and pinned pages."""

    _memory: AgentMemory
    _runner: TurnRunner
    _view_of: Callable[[int], View]

    def task_note(self, *, conversation: str = MAIN) -> str:
        """The note in which the agent keeps its goal and progress. Empty if there is none."""
        return self._view(conversation).working.state().task_note

    def set_task_note(self, text: str, *, conversation: str = MAIN) -> None:
        """Replace the task note. An empty text clears it."""
        self._memory.conversations.open(conversation)
        self._view(conversation).set_task_note(text)

    def summary(self, *, conversation: str = MAIN) -> Item | None:
        """The summary of the messages that have left the window, if any have. Its `derived_from`
        names the summary before it and the messages that it covers."""
        ref = self._view(conversation).working.state().summary_ref
        return self._memory.refs.item(self._memory.find(ref)) if ref else None

    def pins(self, *, conversation: str = MAIN) -> list[tuple[str, int]]:
        """The ref and page number of each pinned page."""
        return [(ref, page) for ref, page in self._view(conversation).working.state().pins]

    def pin(self, ref: str, page: int = 1, *, conversation: str = MAIN) -> Page:
        """Keep a page in view, word for word, until it is paged out."""
        self._memory.conversations.open(conversation)
        return self._view(conversation).pin(ref, page)

    def page_out(self, refs: Iterable[str], *, conversation: str = MAIN) -> None:
        """Unpin these pages or messages, and take them out of the window. They stay stored."""
        view = self._view(conversation)
        view.page_out([refs] if isinstance(refs, str) else refs, view.window())

    def compact(self, *, conversation: str = MAIN) -> Compacted | None:
        """Fold every finished exchange into the summary now. None if there was none."""
        with self._runner.holding(self._memory.conversations.find(conversation)) as leased:
            events = reported(pager.compact(leased, pager.refresh(leased), share=0))
        if not (done := [event for event in events if isinstance(event, Compacted)]):
            return None
        messages = sum(each.messages for each in done)  # A prepared summary is one of two.
        return replace(done[-1], messages=messages, tokens_before=done[0].tokens_before)

    def reset(self, opening: Sequence[Mapping[str, Any]] = (), *, conversation: str = MAIN) -> None:
        """Empty the context window, with its summary, task note and pins. Recall memory keeps
        every message. The window then holds `opening`, messages as `recall.add` takes them."""
        id = self._memory.conversations.find(conversation)
        with self._runner.holding(id) as leased, leased.commit():
            setup, view = leased.setup, leased.view
            window = view.window()
            entries = window.of_turn(leased.turn_id)
            room = view.room(window).message // max(len(opening), 1)
            for item in self._memory.recall.add(opening, conversation=conversation):
                row, intro = self._memory.find(item.ref), f"Earlier, {item.role} wrote:"
                entries.append(message_entry(setup, row, room, intro=intro))
            leased.working.change(summary_ref=None, task_note="", outside_sources=None, pins=[])
            pager.rebuild(leased, entries)

    def leased(self, conversation: str) -> AbstractContextManager[LeasedConversation]:
        """Internal, for the integrations: the conversation to change, while no turn runs in it."""
        return self._runner.holding(self._memory.conversations.open(conversation))

    def _view(self, conversation: str) -> View:
        return self._view_of(self._memory.conversations.find(conversation))

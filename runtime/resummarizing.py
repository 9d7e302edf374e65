"""Writes a conversation's summary again, after an erasure has emptied it.

The erasure falls back on the last summary that never saw the text. Here the model adds the
messages that came after that one.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from pagefault.foundation.clock import Clock
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.messages import Image
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.erased import ERASED_SUMMARY
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import message_of
from pagefault.memory_tiers.working.memory import Entry
from pagefault.runtime.events import Event, reported
from pagefault.runtime.prompt import pager, render
from pagefault.runtime.prompt.summarizer import Summarizer
from pagefault.runtime.prompt.view import LeasedConversation
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.watch import Stopped
from pagefault.runtime.work.queue import Lease, WorkQueue

REWRITING = "summary"
"""The kind of work whose target is a conversation whose summary was erased."""

_WINDOWS_READ_AGAIN = 8
_TOKENS_OF_A_MESSAGE = 500
_AGAIN_AFTER = timedelta(hours=1)


def rewrite_summary(runner: TurnRunner, queue: WorkQueue, clock: Clock, lease: Lease) -> None:
    """If the model fails, it is tried again later."""
    again = None
    try:
        with suppress(NotFoundError), runner.holding(lease.target) as conversation:
            reported(_summarize_again(conversation))
    except (PagefaultError, Stopped):
        again = clock.now() + _AGAIN_AFTER
    finally:
        queue.release(lease, again)


def _summarize_again(conversation: LeasedConversation) -> Iterator[Event]:
    memory, view = conversation.memory, conversation.view
    ref = view.working.state().summary_ref
    if not ref or not (erased := memory.find(ref)).text.endswith(ERASED_SUMMARY):
        return
    window = pager.refresh(conversation)
    intact, newest_first = last_intact(memory, erased)
    if entries := list(_read_again(conversation, newest_first))[::-1]:
        earlier = memory.refs.of(intact) if intact else None
        summary = yield from Summarizer(conversation).summarize(
            earlier, entries, view.room(window).summary
        )
        summary.derived_from = [ref]
        pager.rebuild(conversation, window.entries, summary)


def last_intact(memory: AgentMemory, summary: ItemRow) -> tuple[ItemRow | None, list[str]]:
    """The latest summary in the chain that was not erased, and the messages since, newest first."""
    since: list[str] = []
    while summary.text.endswith(ERASED_SUMMARY):
        covered = summary.derived_from or []
        since += [ref for ref in reversed(covered) if not ref.startswith("s")]
        if not covered or not covered[0].startswith("s"):
            return None, since
        try:
            summary = memory.find(covered[0])
        except NotFoundError:  # It went with the conversation that this one branched from.
            return None, since
    return summary, since


def _read_again(conversation: LeasedConversation, refs: list[str]) -> Iterator[Entry]:
    setup = conversation.setup
    left = setup.summary_budget.input * _WINDOWS_READ_AGAIN
    for ref in refs:
        with suppress(NotFoundError):
            row = conversation.memory.find(ref)
            # Without its images, which the summarizer does not read.
            stored = message_of(row)
            words = replace(
                stored, parts=tuple(p for p in stored.parts if not isinstance(p, Image))
            )
            entry = render.message_entry(setup, row, _TOKENS_OF_A_MESSAGE, original=words)
            if (left := left - entry.tokens) < 0:
                return
            yield entry

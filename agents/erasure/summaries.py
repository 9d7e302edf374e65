"""Replaces a conversation's summary once an erasure has voided it.

A summary may retell what was erased in any words, so it cannot be edited. The erasure falls back
on the last one that never saw it, and queued work has the model add what came after.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from sqlmodel import select

from pagefault.agents.erasure.sweep import Sweep
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.messages import Message, Text
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.memory_tiers.items.item import outside_sources_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.memory import Entry
from pagefault.runtime.events import Event, reported
from pagefault.runtime.prompt import pager
from pagefault.runtime.prompt.summarizer import summarize
from pagefault.runtime.prompt.view import LeasedConversation
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.watch import Stopped
from pagefault.runtime.work.queue import Lease

VOID_SUMMARY = "[The summary of later messages was erased. page_in on its ref lists them.]"

_WINDOWS_READ_AGAIN = 8
_TOKENS_OF_A_MESSAGE = 500
_AGAIN_AFTER = timedelta(hours=1)


def fall_back(sweep: Sweep, memory: AgentMemory) -> Iterator[int]:
    """Yields the conversations whose summary is now void."""
    mine = select(ConversationRow).filter_by(agent_id=memory.agent_id)
    for state in sweep.session.exec(mine).all():
        if state.summary_ref and (current := memory.find(state.summary_ref)).id in sweep.emptied:
            if intact := _last_intact(memory, current)[0]:
                current.text = f"{intact.text}\n{VOID_SUMMARY}"
                current.outside_sources = intact.outside_sources
            yield state.id


def rewrite(runner: TurnRunner, lease: Lease) -> None:
    again = None
    try:
        with suppress(NotFoundError), runner.holding(lease.target) as hold:
            reported(_rewrite(hold))
    except (PagefaultError, Stopped):
        again = runner.clock.now() + _AGAIN_AFTER
    finally:
        runner.queue.release(lease, again)


def _rewrite(hold: LeasedConversation) -> Iterator[Event]:
    memory, ref = hold.memory, hold.view.working.state().summary_ref
    if not ref or not (void := memory.find(ref)).text.endswith(VOID_SUMMARY):
        return
    window = pager.refresh(hold)
    intact, newest_first = _last_intact(memory, void)
    entries = list(_read_again(hold, newest_first))[::-1]
    earlier, tokens = memory.refs.of(intact) if intact else None, hold.view.room(window).summary
    if entries:
        summary = yield from summarize(hold, earlier, entries, tokens)
        summary.derived_from = [ref]
        pager.rebuild(hold, window.entries, summary)


def _last_intact(memory: AgentMemory, summary: ItemRow) -> tuple[ItemRow | None, list[str]]:
    """The latest summary in the chain that is not void, and the messages since, newest first."""
    since: list[str] = []
    while summary.text.endswith(VOID_SUMMARY):
        covered = summary.derived_from or []
        since += [ref for ref in reversed(covered) if not ref.startswith("s")]
        if not covered or not covered[0].startswith("s"):
            return None, since
        summary = memory.find(covered[0])
    return summary, since


def _read_again(hold: LeasedConversation, refs: list[str]) -> Iterator[Entry]:
    counter, left = hold.setup.counter, hold.setup.summary_budget.input * _WINDOWS_READ_AGAIN
    for ref in refs:
        with suppress(NotFoundError):
            row = hold.memory.find(ref)
            text = counter.excerpt(row.text, _TOKENS_OF_A_MESSAGE)
            tokens = counter.count(text) + 5
            if (left := left - tokens) < 0:
                return
            message = Message(row.role, (Text(text),))  # type: ignore[arg-type]
            yield Entry("message", message, tokens, ref, outside_sources=outside_sources_of(row))

"""Runs an agent's consolidation under a lease: in the background, or when the user asks."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import ParamSpec, TypeVar

from pagefault.agents.assembler import Assembler
from pagefault.agents.background import work_for_agent
from pagefault.agents.consolidation import CONSOLIDATION, PAUSE, Consolidated, ConsolidationEstimate
from pagefault.agents.consolidation.batches import MOST_MESSAGES
from pagefault.agents.consolidation.documents import DocumentReader
from pagefault.agents.consolidation.extraction import Extractor
from pagefault.agents.consolidation.maintenance import reflect, tidy
from pagefault.agents.consolidation.run import ConsolidationRun
from pagefault.agents.consolidation.verification import store_facts, with_dated_plan
from pagefault.agents.directory import Directory
from pagefault.foundation import lanes
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, PagefaultError
from pagefault.foundation.progress import OnProgress, Progress, ignore_progress
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge.fact_store import Learned
from pagefault.memory_tiers.items.fields import check_paging
from pagefault.memory_tiers.recall.unread import Backlog, UnreadMessages, mark_read
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.model import RejectedError, UnusableAnswerError
from pagefault.runtime.spending.meter import Meter
from pagefault.runtime.spending.prices import Calls, cost, server_of
from pagefault.runtime.work.queue import Lease, LeaseLost, WorkQueue

_BACKGROUND_MESSAGES = 200
"""After so many, other work gets its turn."""
_GO_ON_AFTER = timedelta(minutes=1)
_FIRST_RETRY, _LONGEST_RETRY = timedelta(minutes=10), timedelta(days=1)
_POLL_SECONDS = 0.1
_RETRIES = 2
_FAILURES_BEFORE_SETTING_ASIDE = 3
_EVERY_BACKLOG: tuple[Backlog, ...] = ("imported", "live", "set_aside")

_logger = logging.getLogger("pagefault")

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Consolidator:
    _db: Database
    _clock: Clock
    _queue: WorkQueue
    _directory: Directory
    _assembler: Assembler
    _caller: ModelCaller
    _meter: Meter
    _progress: OnProgress

    def work(self, lease: Lease) -> None:
        """Imported history is left for the user to ask for, since it may cost a great deal."""

        def read_new(agent: AgentRow, lease: Lease) -> datetime | None:
            run = self._begin(agent, lease)
            return self._in_background(run) if run.settings.consolidate else None

        retry_at = self._clock.now() + _FIRST_RETRY
        work_for_agent(self._queue, self._directory, lease, read_new, retry_at)

    def consolidate(
        self, agent: AgentRow, limit: int | None, documents: bool = False
    ) -> Consolidated:
        check_paging(limit, 0)
        while not (lease := self._queue.claim(CONSOLIDATION, agent.recall_id)):
            time.sleep(_POLL_SECONDS)
        again: datetime | None = self._clock.now() + PAUSE
        try:
            run = self._begin(agent, lease)
            done = _consolidate(run, _EVERY_BACKLOG, limit, self._progress)
            messages_wait = bool(done.waiting)
            if documents:
                _read_documents(run, done, limit, self._progress)
            again = _note_success(run, again if messages_wait else None)
            return done
        finally:
            self._queue.release(lease, again)

    def extract(self, agent: AgentRow, refs: Sequence[str]) -> Learned:
        """Learn the facts in these messages now, whatever else is unread. No watermark moves."""
        run = self._begin(agent)
        rows, learned, extractor = [run.memory.find(ref) for ref in refs], Learned(), Extractor(run)
        while rows:
            count, more = _retried(_extract_next, run, extractor, rows)
            learned, rows = learned + more, rows[count:]
        return learned

    def estimate(
        self, agent: AgentRow, limit: int | None, documents: bool = False
    ) -> ConsolidationEstimate:
        check_paging(limit, 0)
        run, now = self._begin(agent), self._clock.now()
        messages, calls, usage = Extractor(run).estimate(_EVERY_BACKLOG, limit)
        passages = 0
        if documents:
            left = None if limit is None else limit - messages
            passages, more_calls, more_usage = DocumentReader(run).estimate(left)
            calls, usage = calls + more_calls, usage + more_usage
        server = server_of(run.model.name, run.settings.model_dump())
        priced = Calls(run.model.name, server, now, usage, calls)
        dollars = cost(priced, self._meter.policy()) if calls else 0.0
        return ConsolidationEstimate(messages, calls, usage, dollars, passages)

    def _begin(self, agent: AgentRow, lease: Lease | None = None) -> ConsolidationRun:
        write = partial(self._queue.fenced, lease) if lease else self._db.write_in
        setup = self._assembler.setup(agent)
        return ConsolidationRun(setup, self._caller, partial(write, lanes.agent(agent.id)))

    def _in_background(self, run: ConsolidationRun) -> datetime | None:
        """Returns when to come back, if at all."""
        due_at = self._due_at(run.memory.unread)
        # Any later, and it was worked out from a clock that was ahead.
        if timedelta(0) < due_at - self._clock.now() <= _LONGEST_RETRY:
            return due_at
        try:
            done = _consolidate(run, ("live",), _BACKGROUND_MESSAGES, ignore_progress)
        except LeaseLost:
            raise
        except PagefaultError as error:
            _logger.warning("Consolidation is put off. %s", error)
            return _note_failure(run, self._clock.now())
        return _note_success(run, self._clock.now() + _GO_ON_AFTER if done.waiting else None)

    def _due_at(self, unread: UnreadMessages) -> datetime:
        """Later than it was scheduled for, if the user has spoken again or the model has failed."""
        compacted_at, spoke_at = unread.activity()
        quiet_at = compacted_at or (spoke_at + PAUSE if spoke_at else self._clock.now())
        return max(quiet_at, unread.state().retry_at or quiet_at)


def _note_success(run: ConsolidationRun, again: datetime | None) -> datetime | None:
    """Returns `again`, or sooner if a plan then begins to hold and core memory must follow."""
    with run.commit() as state:
        state.failures, state.retry_at = 0, None
    return min(filter(None, [again, run.memory.core_lines.next_change()]), default=None)


def _note_failure(run: ConsolidationRun, now: datetime) -> datetime | None:
    """The wait is stored, so that new messages and restarts do not shorten it."""
    with run.commit() as state:
        state.retry_at = now + min(_FIRST_RETRY * 4 ** min(state.failures, 5), _LONGEST_RETRY)
        state.failures += 1
        return state.retry_at


def _consolidate(
    run: ConsolidationRun, wanted: Sequence[Backlog], limit: int | None, progress: OnProgress
) -> Consolidated:
    """Read what is new, then reflect, then tidy. Stops at the first batch that reaches `limit`."""
    done, extractor = Consolidated(), Extractor(run)
    total = sum(run.memory.unread.count(backlog) for backlog in wanted)
    for backlog in wanted:
        while limit is None or done.messages < limit:
            if not _retried(_read_next, run, extractor, backlog, done):
                break
            progress(Progress("Consolidating", min(done.messages, total), total))
    while (drawn := _retried(reflect, run)) is not None:
        done.reflections += drawn
    done.tidied = _retried(tidy, run)
    done.waiting, done.usage = max(total - done.messages, 0), run.usage
    return done


def _read_documents(
    run: ConsolidationRun, done: Consolidated, limit: int | None, progress: OnProgress
) -> None:
    reader = DocumentReader(run)
    total = reader.unread()
    while limit is None or done.messages + done.passages < limit:
        if not _retried(reader.read_next, done):
            break
        progress(Progress("Reading documents", min(done.passages, total), total))
    done.waiting, done.usage = done.waiting + reader.unread(), run.usage


def _extract_next(
    run: ConsolidationRun, extractor: Extractor, rows: Sequence[ItemRow]
) -> tuple[int, Learned]:
    extraction = extractor.read(extractor.first_batch(rows))
    found = [with_dated_plan(verified, run.memory) for verified in extraction.facts]
    with run.commit(extraction.shown):
        return len(extraction.messages), store_facts(run.memory, found)


def _read_next(
    run: ConsolidationRun, extractor: Extractor, backlog: Backlog, done: Consolidated
) -> bool:
    """Learn from one batch. False if the backlog is empty."""
    memory = run.memory
    rows, end = memory.unread.oldest(backlog, MOST_MESSAGES)
    if not rows:
        with run.commit() as state:
            mark_read(state, backlog, end)  # So that nothing is searched twice.
        return False
    batch = extractor.first_batch(rows)
    try:
        extraction = extractor.read(batch)
    except (UnusableAnswerError, RejectedError):
        # One batch that the model keeps failing on must not hold up all that comes after it.
        with run.commit() as state:
            if state.failures >= _FAILURES_BEFORE_SETTING_ASIDE and backlog != "set_aside":
                state.set_aside = [*state.set_aside, *(excerpt.row.id for excerpt in batch)]
                mark_read(state, backlog, batch[-1].row.id)
        raise
    with run.commit(extraction.shown) as state:
        learned = store_facts(memory, extraction.facts)
        allowed = [e for e in extraction.episodes if memory.learning.allows("episodes", e.text)]
        episodes = [memory.episodes.add(e.text, e.messages, e.continues) for e in allowed]
        mark_read(state, backlog, extraction.messages[-1].id)
        state.failures = 0
    done.messages += len(extraction.messages)
    done.added += learned.added
    done.confirmed += learned.confirmed
    done.superseded += learned.superseded
    done.dropped += extraction.dropped
    replaced = {episode.continues.uuid for episode in allowed if episode.continues}
    done.episodes = [item for item in done.episodes if item.id not in replaced] + episodes
    return True


def _retried(step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """A step whose material changed while the model read it starts again."""
    for _ in range(_RETRIES):
        with suppress(ConflictError):
            return step(*args, **kwargs)
    return step(*args, **kwargs)

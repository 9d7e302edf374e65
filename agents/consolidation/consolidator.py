"""Runs an agent's consolidation under a lease: in the background, or when the user asks."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from sqlmodel import select

from pagefault.agents.assembler import Assembler
from pagefault.agents.consolidation import steps
from pagefault.agents.consolidation.backlogs import Backlog
from pagefault.agents.consolidation.estimate import estimate
from pagefault.agents.consolidation.report import Consolidated, ConsolidationEstimate
from pagefault.agents.consolidation.run import ConsolidationRun
from pagefault.agents.consolidation.tidying import next_due
from pagefault.agents.consolidation.timing import CONSOLIDATION, PAUSE, ready_at
from pagefault.foundation import lanes
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.progress import OnProgress, ignore_progress
from pagefault.foundation.tables.agents import AgentRow
from pagefault.memory_tiers.archival.knowledge.facts import Learned
from pagefault.memory_tiers.items.fields import check_paging
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.watch import Watch
from pagefault.runtime.work.queue import Lease, LeaseLost, WorkQueue

_BACKGROUND_MESSAGES = 200
"""After so many, other work gets its turn."""
_GO_ON_AFTER = timedelta(minutes=1)
_FIRST_RETRY, _LONGEST_RETRY = timedelta(minutes=10), timedelta(days=1)
_POLL_SECONDS = 0.1
_EVERY_BACKLOG: tuple[Backlog, ...] = ("imported", "live", "set_aside")

_logger = logging.getLogger("pagefault")


@dataclass
class Consolidator:
    log: ItemLog
    queue: WorkQueue
    assembler: Assembler
    caller: ModelCaller
    progress: OnProgress

    def work(self, lease: Lease) -> None:
        """Imported history is left for the user to ask for, since it may cost a great deal."""
        again: datetime | None = self.log.clock.now() + _FIRST_RETRY
        try:
            agent = self._owner(lease.target)
            run = self._begin(agent, lease) if agent else None
            again = self._in_background(run) if run and run.setup.settings.consolidate else None
        except LeaseLost:
            again = None
        except Exception:
            if self._owner(lease.target):
                raise
            again = None
        finally:
            self.queue.release(lease, again)

    def consolidate(self, agent: AgentRow, limit: int | None) -> Consolidated:
        check_paging(limit, 0)
        while not (lease := self.queue.claim(CONSOLIDATION, agent.recall_id)):
            time.sleep(_POLL_SECONDS)
        again: datetime | None = self.log.clock.now() + PAUSE
        try:
            run = self._begin(agent, lease)
            done = steps.consolidate(run, _EVERY_BACKLOG, limit, self.progress)
            _note_success(run)
            again = _sooner(again if done.waiting else None, next_due(run))
            return done
        finally:
            self.queue.release(lease, again)

    def extract(self, agent: AgentRow, refs: Sequence[str]) -> Learned:
        """Learn the facts in these messages now, whatever else is unread."""
        run = self._without_lease(agent)
        return steps.extract(run, [run.memory.find(ref) for ref in refs])

    def estimate(self, agent: AgentRow, limit: int | None) -> ConsolidationEstimate:
        check_paging(limit, 0)
        return estimate(self._without_lease(agent), _EVERY_BACKLOG, limit)

    def _without_lease(self, agent: AgentRow) -> ConsolidationRun:
        setup = self.assembler.setup(agent)
        write = partial(self.log.db.write_in, lanes.agent(agent.id))
        return ConsolidationRun(setup, self.caller, Watch(self.log.clock), write)

    def _in_background(self, run: ConsolidationRun) -> datetime | None:
        """Returns when to come back, if at all."""
        clock = self.log.clock
        due_at = ready_at(run.memory, run.state())
        # Any later, and it was worked out from a clock that was ahead.
        if timedelta(0) < due_at - clock.now() <= _LONGEST_RETRY:
            return due_at
        try:
            done = steps.consolidate(run, ("live",), _BACKGROUND_MESSAGES, ignore_progress)
        except LeaseLost:
            raise
        except PagefaultError as error:
            _logger.warning("Consolidation is put off. %s", error)
            return _note_failure(run)
        _note_success(run)
        return _sooner(clock.now() + _GO_ON_AFTER if done.waiting else None, next_due(run))

    def _owner(self, scope: int) -> AgentRow | None:
        """None once it is deleted, which may happen while the model reads."""
        with self.log.db.read() as session:
            return session.exec(select(AgentRow).filter_by(recall_id=scope)).first()

    def _begin(self, agent: AgentRow, lease: Lease) -> ConsolidationRun:
        fenced = partial(self.queue.fenced, lease, lanes.agent(agent.id))
        return ConsolidationRun(
            self.assembler.setup(agent), self.caller, Watch(self.log.clock), fenced
        )


def _sooner(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)


def _note_success(run: ConsolidationRun) -> None:
    with run.commit() as state:
        state.failures, state.retry_at = 0, None


def _note_failure(run: ConsolidationRun) -> datetime | None:
    """The wait is stored, so that new messages and restarts do not shorten it."""
    with run.commit() as state:
        wait = min(_FIRST_RETRY * 4 ** min(state.failures, 5), _LONGEST_RETRY)
        state.failures += 1
        state.retry_at = run.memory.clock.now() + wait
        return state.retry_at

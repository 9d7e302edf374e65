"""Gives queued work to its handlers: in this thread, or in a pool of threads and in an order
that is fair among agents."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Hashable
from concurrent.futures import Future
from datetime import timedelta

from pagefault.foundation.clock import Clock
from pagefault.foundation.errors import PagefaultError, StorageError
from pagefault.runtime.work.queue import Lease, LeaseLost, WorkQueue

_MOST_IN_THE_BACKGROUND = 8
_RETRY_AFTER = timedelta(minutes=1)
_RETRY_AFTER_STORAGE_ERROR = timedelta(seconds=2)
_POLL_SECONDS = 0.5

Party = Hashable
"""Whom work is for: an agent if it is a turn, or else its kind."""
Waiting = list[tuple[str, int, Party]]

log = logging.getLogger("pagefault")


def run_pending(queue: WorkQueue, clock: Clock) -> None:
    """Do what is pending in this thread, and whatever that makes due, until none is left."""
    kinds = {name: kind for name, kind in queue.kinds.items() if not kind.workers_only}
    recurring = [name for name, kind in kinds.items() if kind.recurs]
    # Recurring work counts only if it is due by now. A job that outlasts its interval would
    # otherwise never let us go.
    began, others = clock.now(), kinds.keys() - recurring
    while pending := queue.pending(others) or queue.pending(recurring, by=began):
        for name, target in pending:
            if lease := queue.claim(name, target, if_pending=True):
                try:
                    kinds[name].handle(lease)
                except LeaseLost:
                    queue.release(lease)


class ThreadPool:
    """Runs claimed work, each piece in a daemon thread of its own."""

    def __init__(self, queue: WorkQueue, clock: Clock, size: int) -> None:
        self.size = size
        self.wake_up = threading.Event()
        """Set when there may be work to start."""
        self._queue = queue
        self._clock = clock
        self._running: set[Lease] = set()
        self._finished = threading.Condition()

    def limit_for(self, kind: str) -> int:
        """No kind of background work may crowd the turns out."""
        share = max(1, min(self.size // 4, _MOST_IN_THE_BACKGROUND))
        return self.size if self._queue.kinds[kind].agents_of else share

    def running(self) -> set[Lease]:
        with self._finished:
            return set(self._running)

    def start(self, lease: Lease) -> Future[None]:
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        with self._finished:
            self._running.add(lease)
        threading.Thread(target=self._handle, args=[lease, done], daemon=True).start()
        return done

    def wait(self, seconds: float) -> bool:
        """True if all work ended in time."""
        with self._finished:
            return self._finished.wait_for(lambda: not self._running, seconds)

    def _handle(self, lease: Lease, done: Future[None]) -> None:
        queue = self._queue
        try:
            queue.kinds[lease.kind].handle(lease)
        except LeaseLost:
            queue.release(lease)
        except BaseException as error:
            wait = _RETRY_AFTER_STORAGE_ERROR if isinstance(error, StorageError) else _RETRY_AFTER
            queue.put_off(lease, self._clock.now() + wait)
            if not queue.closed:
                report(f"Work on {lease.kind} failed, and will be tried again", error)
        finally:
            with self._finished:
                self._running.remove(lease)
                self._finished.notify_all()
            self.wake_up.set()
            done.set_result(None)


class Dispatcher:
    """Feeds a pool straight from the queue. Between machines, Temporal does this instead."""

    def __init__(self, queue: WorkQueue, pool: ThreadPool) -> None:
        self._queue = queue
        self._pool = pool
        self._parties: dict[Lease, Party] = {}
        self._last_served: dict[Party, float] = {}

    def run(self, stopping: threading.Event) -> None:
        pool, looked = self._pool, 0.0
        waiting: Waiting = []
        with self._queue.announcing(lambda kind, target: pool.wake_up.set()):
            while not stopping.is_set():
                try:
                    fresh = time.monotonic() - looked < _POLL_SECONDS
                    waiting = self._begin(waiting, stopping) if fresh else []
                    if not waiting and len(pool.running()) < pool.size:
                        waiting = self._begin(self._in_fair_order(), stopping)
                        looked = time.monotonic()
                except Exception as error:
                    report("Cannot read the queue of work", error)
                    stopping.wait(self._queue.lease_seconds / 3)
                pool.wake_up.wait(_POLL_SECONDS)
                pool.wake_up.clear()

    def _in_fair_order(self) -> Waiting:
        """Agents take turns, so that one with a long backlog keeps no other waiting."""
        self._queue.recover_from_setback()
        pending, places = self._queue.pending_of_each(self._queue.kinds), self._busy()
        agents = self._queue.agents_of(pending)
        ranked = []
        for kind, target in pending:
            party = agents.get((kind, target), kind)
            ranked.append(((places[party], self._last_served.get(party, 0)), (kind, target, party)))
            places[party] += 1
        self._last_served = {party: served for (_, served), (_, _, party) in ranked}
        return [work for _, work in sorted(ranked, key=lambda each: each[0])]

    def _begin(self, waiting: Waiting, stopping: threading.Event) -> Waiting:
        """Start what there are threads for, and return the rest."""
        busy = self._busy()
        passed_over: Waiting = []
        for place, (kind, target, party) in enumerate(waiting):
            if busy.total() >= self._pool.size or stopping.is_set():
                return passed_over + waiting[place:]
            if busy[party] >= self._pool.limit_for(kind):
                passed_over.append((kind, target, party))
            elif lease := self._queue.claim(kind, target, if_pending=True):
                busy[party] += 1
                self._parties[lease], self._last_served[party] = party, time.monotonic()
                self._pool.start(lease)
        return passed_over

    def _busy(self) -> Counter[Party]:
        self._parties = {lease: self._parties[lease] for lease in self._pool.running()}
        return Counter(self._parties.values())


def report(what: str, error: BaseException) -> None:
    known = isinstance(error, PagefaultError)
    log.error("%s: %s", what, error if known else repr(error), exc_info=None if known else error)

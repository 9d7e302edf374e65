"""The worker: runs queued work for every agent of a store, several pieces at once."""

import logging
import secrets
import signal
import threading
import time
from collections import Counter
from collections.abc import Hashable
from contextlib import ExitStack, suppress
from typing import Self

from sqlmodel import col, select

from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.working import ConversationRow
from pagefault.runtime.inbox import TURNS
from pagefault.runtime.queue import Lease, LeaseLost

WORKERS = "workers"
"""No work is of this kind. Each worker holds one lease of it, as the sign that it is alive."""

THREADS = 8
GRACE_SECONDS = 20.0
_POLL_SECONDS = 0.5
_REST_SECONDS = 60.0
_LOOKAHEAD = 1_000

Work = tuple[str, int]

log = logging.getLogger("pagefault")


class Worker:
    """Runs in the background between `start` and `stop`, or for the length of a `with`."""

    def __init__(self, wiring: Wiring, threads: int = THREADS) -> None:
        if threads < 1:
            raise PagefaultError(f"A worker needs at least one thread, such as {THREADS}.")
        self._wiring = wiring
        self._queue = wiring.queue
        self._threads = threads
        self._running: dict[Lease, Hashable] = {}
        """With whom each is for: an agent if it is a turn, or else its kind of work."""
        self._resting: dict[Work, float] = {}
        self._last_served: dict[Hashable, float] = {}
        self._finished = threading.Condition()
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._dispatcher: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> Self:
        if not self._dispatcher:
            for dead in self._queue.pending([WORKERS]):
                self._queue.drop(*dead)
            sign = self._queue.claim(WORKERS, secrets.randbits(62))
            self._stopping.clear()
            self._queue.listeners.add(self._wake)
            self._dispatcher = threading.Thread(target=self._dispatch, args=[sign], daemon=True)
            self._dispatcher.start()
            self._wiring.closers.append(self._abandon)
        return self

    def stop(self, grace: float = GRACE_SECONDS) -> bool:
        """Take no more work, and wait up to `grace` seconds for what is under way. True if that
        ended. Whatever is unfinished when the runtime closes is resumed by the next worker."""
        self._stopping.set()
        self._wake.set()
        if dispatcher := self._dispatcher:
            self._dispatcher = None
            self._wiring.closers.remove(self._abandon)
            self._queue.listeners.discard(self._wake)
            dispatcher.join()
        with self._finished:
            return self._finished.wait_for(lambda: not self._running, grace)

    def run(self) -> None:
        """Work until SIGINT or SIGTERM, then stop. A second signal ends the wait for what is under
        way. Call it from the main thread."""
        with ExitStack() as restore:
            for number in (signal.SIGINT, signal.SIGTERM):
                before = signal.signal(number, signal.default_int_handler)
                restore.callback(signal.signal, number, before)
            with suppress(KeyboardInterrupt):
                self.start()
                log.info("Working on %s.", self._wiring.home)
                while not self._stopping.is_set():
                    time.sleep(_POLL_SECONDS)
            with suppress(KeyboardInterrupt):
                log.info("Stopping, with %d under way.", len(self._running))
                self.stop()

    def _abandon(self) -> None:
        self.stop(grace=0)

    def _dispatch(self, sign: Lease) -> None:
        waiting: list[tuple[Work, Hashable]] = []
        looked = 0.0
        while not self._stopping.is_set():
            try:
                fresh = time.monotonic() - looked < _POLL_SECONDS
                waiting = self._begin(waiting) if fresh else []
                if not waiting and len(self._running) < self._threads:
                    waiting, looked = self._begin(self._in_fair_order()), time.monotonic()
            except Exception as error:
                _report("Cannot read the queue of work", error)
                self._stopping.wait(self._queue.lease_seconds / 3)
            self._wake.wait(_POLL_SECONDS)
            self._wake.clear()
        self._queue.release(sign)
        with suppress(PagefaultError):
            self._queue.drop(WORKERS, sign.target)

    def _in_fair_order(self) -> list[tuple[Work, Hashable]]:
        """Agents take turns, so that one with a long backlog keeps no other waiting."""
        now = time.monotonic()
        with self._finished:
            self._resting = {work: until for work, until in self._resting.items() if until > now}
            resting, places = set(self._resting), Counter(self._running.values())
        pending = self._queue.pending(self._wiring.handlers, _LOOKAHEAD + len(resting))
        agents = self._agents_of([target for kind, target in pending if kind == TURNS])
        ranked = []
        for kind, target in pending:
            if (kind, target) not in resting:
                party = agents.get(target) if kind == TURNS else kind
                rank = (places[party], self._last_served.get(party, 0))
                ranked.append((rank, (kind, target), party))
                places[party] += 1
        self._last_served = {party: served for (_, served), _, party in ranked}
        return [(work, party) for _, work, party in sorted(ranked, key=lambda each: each[0])]

    def _agents_of(self, conversations: list[int]) -> dict[int, int]:
        if not conversations:
            return {}
        owners = select(ConversationRow.id, ConversationRow.agent_id)
        with self._wiring.db.read() as session:
            return dict(
                session.exec(owners.where(col(ConversationRow.id).in_(conversations))).all()
            )

    def _begin(self, waiting: list[tuple[Work, Hashable]]) -> list[tuple[Work, Hashable]]:
        """Start what there are threads for, and return the rest."""
        with self._finished:
            busy = Counter(self._running.values())
        passed_over: list[tuple[Work, Hashable]] = []
        for place, (work, party) in enumerate(waiting):
            if len(self._running) >= self._threads or self._stopping.is_set():
                return passed_over + waiting[place:]
            # No kind of background work may crowd the turns out.
            if work[0] != TURNS and busy[party] >= max(1, min(self._threads // 4, THREADS)):
                passed_over.append((work, party))
            elif lease := self._queue.claim(*work, if_pending=True):
                busy[party] += 1
                self._last_served[party] = time.monotonic()
                with self._finished:
                    self._running[lease] = party
                threading.Thread(target=self._handle, args=[lease], daemon=True).start()
        return passed_over

    def _handle(self, lease: Lease) -> None:
        try:
            self._wiring.handlers[lease.kind](lease)
        except LeaseLost:
            self._queue.release(lease)
        except BaseException as error:
            with self._finished:
                self._resting[lease.kind, lease.target] = time.monotonic() + _REST_SECONDS
            self._queue.release(lease, again=self._wiring.clock.now())
            if not self._stopping.is_set():
                _report(f"Work on {lease.kind} failed, and will be tried again", error)
        finally:
            with self._finished:
                del self._running[lease]
                self._finished.notify_all()
            self._wake.set()


def _report(what: str, error: BaseException) -> None:
    known = isinstance(error, PagefaultError)
    log.error("%s: %s", what, error if known else repr(error), exc_info=not known)

"""Takes work straight from the queue, in an order that is fair among agents."""

import threading
import time
from collections import Counter
from collections.abc import Hashable

from pagefault.agents.wiring import Wiring
from pagefault.memory_tiers.working.conversations import agents_of
from pagefault.runtime.turns.inbox import TURNS
from pagefault.runtime.work.crew import Crew, report
from pagefault.runtime.work.queue import Lease

_POLL_SECONDS = 0.5

Party = Hashable
"""Whom work is for: an agent if it is a turn, or else its kind."""
Waiting = list[tuple[str, int, Party]]


class Dispatcher:
    def __init__(self, wiring: Wiring, crew: Crew) -> None:
        self._wiring = wiring
        self._queue = wiring.queue
        self._crew = crew
        self._parties: dict[Lease, Party] = {}
        self._last_served: dict[Party, float] = {}

    def run(self, stopping: threading.Event) -> None:
        crew, looked = self._crew, 0.0
        waiting: Waiting = []
        with self._queue.announcing(lambda kind, target: crew.stirred.set()):
            while not stopping.is_set():
                try:
                    fresh = time.monotonic() - looked < _POLL_SECONDS
                    waiting = self._begin(waiting, stopping) if fresh else []
                    if not waiting and len(crew.running()) < crew.threads:
                        waiting = self._begin(self._in_fair_order(), stopping)
                        looked = time.monotonic()
                except Exception as error:
                    report("Cannot read the queue of work", error)
                    stopping.wait(self._queue.lease_seconds / 3)
                crew.stirred.wait(_POLL_SECONDS)
                crew.stirred.clear()

    def _in_fair_order(self) -> Waiting:
        """Agents take turns, so that one with a long backlog keeps no other waiting."""
        pending, places = self._queue.pending_of_each(self._wiring.handlers), self._busy()
        agents = agents_of(self._wiring.db, [target for kind, target in pending if kind == TURNS])
        ranked = []
        for kind, target in pending:
            party = agents.get(target) if kind == TURNS else kind
            ranked.append(((places[party], self._last_served.get(party, 0)), (kind, target, party)))
            places[party] += 1
        self._last_served = {party: served for (_, served), (_, _, party) in ranked}
        return [work for _, work in sorted(ranked, key=lambda each: each[0])]

    def _begin(self, waiting: Waiting, stopping: threading.Event) -> Waiting:
        """Start what there are threads for, and return the rest."""
        busy = self._busy()
        passed_over: Waiting = []
        for place, (kind, target, party) in enumerate(waiting):
            if busy.total() >= self._crew.threads or stopping.is_set():
                return passed_over + waiting[place:]
            if busy[party] >= self._crew.room_for(kind):
                passed_over.append((kind, target, party))
            elif lease := self._queue.claim(kind, target, if_pending=True):
                busy[party] += 1
                self._parties[lease], self._last_served[party] = party, time.monotonic()
                self._crew.start(lease)
        return passed_over

    def _busy(self) -> Counter[Party]:
        self._parties = {lease: self._parties[lease] for lease in self._crew.running()}
        return Counter(self._parties.values())

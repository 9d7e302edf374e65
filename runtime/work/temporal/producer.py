"""Offers Temporal the work that is pending in SQL."""

import asyncio
import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from cachetools import TTLCache
from temporalio.client import Client
from temporalio.common import Priority, WorkflowIDConflictPolicy
from temporalio.service import RPCError

from pagefault.foundation.database import Database
from pagefault.foundation.errors import StorageError
from pagefault.runtime.work.dispatch import report
from pagefault.runtime.work.queue import WORKERS, WorkQueue
from pagefault.runtime.work.temporal.connection import RPC_TIMEOUT, WORKFLOW, Connection, Piece

_SWEEP_SECONDS = 0.5
"""Between two sweeps by any workers, however many there are."""
_REPEAT_SECONDS = (1.0, 30.0)
"""The least and the most between two offers of what stays pending."""
_BUSY_CONVERSATIONS, _BUSY_SECONDS = 4, 10
_USUAL, _LATER = 3, 4
_AT_ONCE = 32


class Offer(NamedTuple):
    kind: str
    target: int
    fence: int
    """In the workflow's id, so that there is one workflow for each claim, whoever offers it."""
    agent_id: int | None


class Producer:
    def __init__(self, queue: WorkQueue, connection: Connection) -> None:
        self._queue = queue
        self._connection = connection
        self._offered: dict[Offer, tuple[float, float]] = {}
        """When the sweep first offered each, and when it will again."""
        self._lately: TTLCache[int, set[int]] = TTLCache(100_000, _BUSY_SECONDS)
        """By agent, some conversations that were offered with no long pause since."""

    async def forward(self, client: Client) -> None:
        """Offer each turn that this process accepts, at once. A sweep finds whatever this drops."""
        loop, accepted, wake_up = (
            asyncio.get_running_loop(),
            set[tuple[str, int]](),
            asyncio.Event(),
        )
        awaited = {name for name, kind in self._queue.kinds.items() if kind.agents_of}

        def note(kind: str, target: int) -> None:
            accepted.add((kind, target))
            wake_up.set()

        def hear(kind: str, target: int) -> None:
            if kind in awaited:
                with suppress(RuntimeError):  # The loop has just closed.
                    loop.call_soon_threadsafe(note, kind, target)

        with self._queue.announcing(hear):
            while await wake_up.wait():
                work = list(accepted)
                accepted.clear()
                wake_up.clear()
                with suppress(StorageError):
                    offers = await asyncio.to_thread(self._offers, work)
                    await self._make(client, offers)

    async def sweep(self, client: Client) -> None:
        """Offer what has come due, what a dead process held, and what nobody could forward."""
        while True:
            began = time.monotonic()
            try:
                pending, workers = await asyncio.to_thread(self._pending)
            except StorageError as error:
                report("Cannot read the queue of work", error)
                await asyncio.sleep(self._queue.lease_seconds / 3)
                continue
            # A long backlog must not keep the workers reading it.
            pause = max(_SWEEP_SECONDS * max(workers, 1), 4 * (time.monotonic() - began))
            self._offered = {each: self._offered.get(each, (began, began)) for each in pending}
            due = [each for each, (_, again) in self._offered.items() if again <= began]
            if await self._make(client, due):
                least, most = _REPEAT_SECONDS
                for offer in due:
                    first, _ = self._offered[offer]
                    self._offered[offer] = (first, began + min(max(least, began - first), most))
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))

    def _pending(self) -> tuple[list[Offer], int]:
        offers = self._offers(self._queue.pending_of_each(self._queue.kinds))
        return offers, self._queue.count_held(WORKERS)

    def _offers(self, work: Sequence[tuple[str, int]]) -> list[Offer]:
        agents, offers = self._queue.agents_of(work), list[Offer]()
        for kind in dict.fromkeys(kind for kind, _ in work):
            targets = [target for of, target in work if of == kind]
            fences = self._queue.fences(kind, targets)
            offers += (
                Offer(kind, id, fences[id], agents.get((kind, id)))
                for id in targets
                if id in fences
            )
        return offers

    async def _make(self, client: Client, offers: Sequence[Offer]) -> bool:
        for start in range(0, len(offers), _AT_ONCE):
            starts = (self._start(client, offer) for offer in offers[start : start + _AT_ONCE])
            try:
                await asyncio.gather(*starts)
            except RPCError as error:
                self._connection.note(error)
                return False
            self._connection.note(None)
        return True

    async def _start(self, client: Client, offer: Offer) -> None:
        task_queue = self._connection.task_queue_of(offer.kind)
        await client.start_workflow(
            WORKFLOW,
            Piece(offer.kind, offer.target, task_queue, self._queue.lease_seconds),
            id=f"{task_queue}-{offer.target}-{offer.fence}",
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            task_queue=self._connection.task_queue,
            task_timeout=RPC_TIMEOUT,
            priority=self._priority(offer),
            rpc_timeout=RPC_TIMEOUT,
        )

    def _priority(self, offer: Offer) -> Priority:
        """Agents take turns by their keys. A server heeds those only if it is set to, so an agent
        with many conversations going also waits for those with few."""
        if offer.agent_id is None:
            return Priority.default
        going = self._lately[offer.agent_id] = self._lately.get(offer.agent_id, set())
        if len(going) <= _BUSY_CONVERSATIONS:
            going.add(offer.target)
        busy = len(going) > _BUSY_CONVERSATIONS
        return Priority(_LATER if busy else _USUAL, fairness_key=str(offer.agent_id))


@contextmanager
def forwarding_turns(db: Database, address: str, queue: WorkQueue) -> Iterator[None]:
    """For a process that accepts messages and runs no turns."""
    connection, stopping = Connection(db, address), threading.Event()
    arguments = [Producer(queue, connection).forward, stopping]
    thread = threading.Thread(target=connection.run, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()

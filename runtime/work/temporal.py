"""Temporal hands queued work out between machines.

Each piece that is pending in SQL is offered as a workflow of one activity, which claims the
piece's lease and does it. Temporal sees kinds and numbers only, and may lose any of them: what is
still pending is offered again.
"""

# ruff: noqa: E402 (without the extra, say how to install it before an import fails)
from pagefault.foundation.imports import require_extra

require_extra("temporal", "temporalio")

import asyncio
import logging
import math
import os
import random
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial
from importlib.metadata import version
from typing import NamedTuple
from uuid import uuid4

from cachetools import TTLCache
from temporalio import activity, workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import Priority, RetryPolicy, WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError
from temporalio.worker import Worker

from pagefault.foundation import forks, store_settings
from pagefault.foundation.database import Database
from pagefault.foundation.errors import PagefaultError, StorageError
from pagefault.foundation.text import one_line
from pagefault.runtime.work.dispatch import ThreadPool, report
from pagefault.runtime.work.queue import WORKERS, WorkQueue

_SETTING = "temporal"
_AGAIN_SECONDS = 1.0
_LEAVING_SECONDS = 5.0
_RPC_TIMEOUT = timedelta(seconds=5)
_WORKFLOW = "pagefault"
_ACTIVITY = "work"
_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=10), maximum_attempts=20)
_SWEEP_SECONDS = 0.5
"""Between two sweeps by any workers, however many there are."""
_STOCKTAKING_SECONDS = 5.0
"""Between two looks at what seldom changes: the number of workers, and the clock's direction."""
_REPEAT_SECONDS = (1.0, 30.0)
"""The least and the most between two offers of what stays pending."""
_BUSY_CONVERSATIONS, _BUSY_SECONDS = 4, 10
_USUAL, _LATER = 3, 4
_AT_ONCE = 32

log = logging.getLogger("pagefault")


@dataclass(frozen=True)
class Piece:
    kind: str
    target: int
    task_queue: str
    heartbeat_seconds: float


@workflow.defn(name=_WORKFLOW, sandboxed=False)
class WorkWorkflow:
    """One try at one piece of work, so its history is a dozen events."""

    @workflow.run
    async def run(self, piece: Piece) -> None:
        await workflow.execute_activity(
            _ACTIVITY,
            piece,
            task_queue=piece.task_queue,
            start_to_close_timeout=timedelta(days=1),
            heartbeat_timeout=timedelta(seconds=piece.heartbeat_seconds),
            retry_policy=_RETRIES,
        )


class Connection:
    """Outlasts Temporal's outages, and knows this store's task queues there."""

    def __init__(self, db: Database, address: str) -> None:
        self._address = address
        try:
            # TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS_*, as for any Temporal client.
            self._options = ClientConfig.load_client_connect_config(disable_file=True)
        except RuntimeError as error:
            raise PagefaultError(f"Correct the TEMPORAL_ variables: {error}") from error
        self._options["target_host"] = self._address
        self._failing = False
        fresh = {"task_queue": f"pagefault-{uuid4().hex[:12]}"}
        self.task_queue: str = store_settings.setdefault(db, _SETTING, fresh)["task_queue"]
        """The store's own, so that several stores can share a namespace."""

    def task_queue_of(self, kind: str) -> str:
        """One for each kind, so that none waits behind another."""
        return f"{self.task_queue}-{kind}"

    def run(self, use: Callable[[Client], Awaitable[None]], stopping: threading.Event) -> None:
        """Keep `use` going until `stopping`, and cancel it then."""

        async def until_stopped() -> None:
            using = asyncio.create_task(self._keep_using(use, stopping))
            while not stopping.is_set():
                await asyncio.sleep(0.1)
            using.cancel()
            with suppress(asyncio.CancelledError, TimeoutError):
                await asyncio.wait_for(using, _LEAVING_SECONDS)

        asyncio.run(until_stopped())

    def note(self, error: BaseException | None) -> None:
        """Say when an outage begins and when it ends."""
        if error and not self._failing:
            cause = one_line(str(error), 200)
            log.error("Work waits until Temporal at %s answers: %s", self._address, cause)
        elif self._failing and not error:
            log.warning("Temporal answers again.")
        self._failing = error is not None

    async def _keep_using(
        self, use: Callable[[Client], Awaitable[None]], stopping: threading.Event
    ) -> None:
        while not stopping.is_set():
            try:
                await use(await self._connect())
            except Exception as error:
                self.note(error.exceptions[0] if isinstance(error, ExceptionGroup) else error)
                await asyncio.sleep(_AGAIN_SECONDS)

    async def _connect(self) -> Client:
        client = await Client.connect(**self._options, runtime=_quiet_core(os.getpid()))
        # A worker that finds its namespace missing or refused never frees its threads.
        namespace = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(namespace, timeout=_RPC_TIMEOUT)
        return client


@cache
def _quiet_core(pid: int) -> Runtime:
    """The SDK's own writes each failed call to the terminal, past `logging` and over a chat.
    One for each process, since a forked child has none of its threads."""
    forks.keep_for_ever(core := Runtime(telemetry=TelemetryConfig(logging=None)))
    return core


class Offer(NamedTuple):
    kind: str
    target: int
    fence: int
    """In the workflow's id, so that there is one workflow for each claim, whoever offers it."""


class Producer:
    """Offers Temporal the work that is pending in SQL."""

    def __init__(self, queue: WorkQueue, connection: Connection) -> None:
        self._queue = queue
        self._connection = connection
        self._offered: dict[Offer, tuple[float, float]] = {}
        """When the sweep first offered each, and when it will again."""
        self._lately: TTLCache[int, set[int]] = TTLCache(100_000, _BUSY_SECONDS)
        """By agent, some conversations that were offered with no long pause since."""
        self._workers, self._stock_taken_at = 1, -math.inf

    async def forward(self, client: Client) -> None:
        """Offer each turn that this process accepts, at once. A sweep finds whatever this drops."""
        loop, wake_up = asyncio.get_running_loop(), asyncio.Event()
        accepted: set[tuple[str, int]] = set()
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
                pending = await asyncio.to_thread(self._pending)
            except StorageError as error:
                report("Cannot read the queue of work", error)
                await asyncio.sleep(self._queue.lease_seconds / 3)
                continue
            # A long backlog must not keep the workers reading it.
            pause = max(_SWEEP_SECONDS * self._workers, 4 * (time.monotonic() - began))
            self._offered = {each: self._offered.get(each, (began, began)) for each in pending}
            due = [each for each, (_, again) in self._offered.items() if again <= began]
            if due and await self._make(client, due):
                least, most = _REPEAT_SECONDS
                for offer in due:
                    first, _ = self._offered[offer]
                    self._offered[offer] = (first, began + min(max(least, began - first), most))
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))

    def _pending(self) -> list[Offer]:
        if (now := time.monotonic()) - self._stock_taken_at > _STOCKTAKING_SECONDS:
            self._queue.recover_from_setback()
            self._workers, self._stock_taken_at = max(self._queue.count_held(WORKERS), 1), now
        pending = self._queue.pending_of_each(self._queue.kinds)
        return [Offer(kind, target, fence) for (kind, target), fence in pending.items()]

    def _offers(self, work: Sequence[tuple[str, int]]) -> list[Offer]:
        offers = list[Offer]()
        for kind in dict.fromkeys(kind for kind, _ in work):
            targets = [target for of, target in work if of == kind]
            fences = self._queue.fences(kind, targets)
            offers += (Offer(kind, id, fences[id]) for id in targets if id in fences)
        return offers

    async def _make(self, client: Client, offers: Sequence[Offer]) -> bool:
        try:
            agents = await asyncio.to_thread(self._queue.agents_of, [each[:2] for each in offers])
        except StorageError:
            return False  # What stays pending is offered again.
        for start in range(0, len(offers), _AT_ONCE):
            some = offers[start : start + _AT_ONCE]
            starts = (self._start(client, offer, agents.get(offer[:2])) for offer in some)
            try:
                await asyncio.gather(*starts)
            except RPCError as error:
                self._connection.note(error)
                return False
            self._connection.note(None)
        return True

    async def _start(self, client: Client, offer: Offer, agent_id: int | None) -> None:
        task_queue = self._connection.task_queue_of(offer.kind)
        await client.start_workflow(
            _WORKFLOW,
            Piece(offer.kind, offer.target, task_queue, self._queue.lease_seconds),
            id=f"{task_queue}-{offer.target}-{offer.fence}",
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            task_queue=self._connection.task_queue,
            task_timeout=_RPC_TIMEOUT,
            priority=self._priority(offer, agent_id),
            rpc_timeout=_RPC_TIMEOUT,
        )

    def _priority(self, offer: Offer, agent_id: int | None) -> Priority:
        """Agents take turns by their keys. A server heeds those only if it is set to, so an agent
        with many conversations going also waits for those with few."""
        if agent_id is None:
            return Priority.default
        going = self._lately[agent_id] = self._lately.get(agent_id, set())
        if len(going) <= _BUSY_CONVERSATIONS:
            going.add(offer.target)
        busy = len(going) > _BUSY_CONVERSATIONS
        return Priority(_LATER if busy else _USUAL, fairness_key=str(agent_id))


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


class Consumer:
    """Takes work from Temporal, and runs it in the same pool of threads as on one machine."""

    def __init__(self, db: Database, address: str, queue: WorkQueue, pool: ThreadPool) -> None:
        self._queue = queue
        self._pool = pool
        self._connection = Connection(db, address)
        self._producer = Producer(queue, self._connection)

    def run(self, stopping: threading.Event) -> None:
        self._connection.run(self._take, stopping)

    async def _take(self, client: Client) -> None:
        async with asyncio.TaskGroup() as tasks:
            for worker in self._workers(client):
                tasks.create_task(worker.run())
            tasks.create_task(self._producer.forward(client))
            tasks.create_task(self._producer.sweep(client))

    def _workers(self, client: Client) -> list[Worker]:
        # Left to itself, the SDK makes a build id by hashing every module that is loaded.
        worker = partial(Worker, client, build_id=version("pagefault"))
        beat = timedelta(seconds=self._queue.lease_seconds / 3)
        return [
            # Uncached, no workflow waits for a worker that has died.
            worker(
                task_queue=self._connection.task_queue,
                workflows=[WorkWorkflow],
                max_cached_workflows=0,
            ),
            *(
                worker(
                    task_queue=self._connection.task_queue_of(kind),
                    activities=[self._work],
                    max_concurrent_activities=self._pool.limit_for(kind),
                    max_heartbeat_throttle_interval=beat,
                )
                for kind in self._queue.kinds
            ),
        ]

    @activity.defn(name=_ACTIVITY)
    async def _work(self, piece: Piece) -> None:
        """Ends at once if the piece is done or someone has it: the lease decides, not Temporal."""
        begun = asyncio.ensure_future(self._do(piece))
        while not begun.done() and not activity.is_worker_shutdown():
            activity.heartbeat()
            # Temporal may give the activity up, but the work goes on, and keeps its slot.
            with suppress(asyncio.CancelledError):
                await asyncio.wait([begun], timeout=piece.heartbeat_seconds / 6)
        if begun.done() and (error := begun.exception()):
            report(f"Cannot claim work on {piece.kind}", error)
            # Only the error's name: its message could hold a user's words.
            raise ApplicationError(type(error).__name__, category=ApplicationErrorCategory.BENIGN)

    async def _do(self, piece: Piece) -> None:
        def begin() -> Future[None] | None:
            lease = self._queue.claim(piece.kind, piece.target, if_pending=True)
            return self._pool.start(lease) if lease else None

        if done := await asyncio.to_thread(begin):
            await asyncio.wrap_future(done)

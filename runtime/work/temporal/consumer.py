"""Takes work from Temporal, and runs it in the same pool of threads as on one machine."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from functools import partial
from importlib.metadata import version

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from pagefault.foundation.database import Database
from pagefault.runtime.work.dispatch import ThreadPool, report
from pagefault.runtime.work.queue import WorkQueue
from pagefault.runtime.work.temporal.connection import ACTIVITY, Connection, Piece, WorkWorkflow
from pagefault.runtime.work.temporal.producer import Producer


class Consumer:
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

    @activity.defn(name=ACTIVITY)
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

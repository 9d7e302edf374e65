"""A worker's life: starting, showing that it is alive, and stopping."""

import logging
import secrets
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

from pagefault.foundation import forks, process
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import PagefaultError
from pagefault.runtime.work.dispatch import Dispatcher, ThreadPool
from pagefault.runtime.work.queue import WORKERS, Lease, WorkQueue

THREADS = 8
GRACE_SECONDS = 20.0
_TRIM_SECONDS = 60

Dispatch = Callable[[threading.Event], None]

log = logging.getLogger("pagefault")


@dataclass(eq=False, repr=False)
class Worker:
    """Runs in the background between `start` and `stop`, or for the length of a `with`."""

    _db: Database
    _clock: Clock
    _queue: WorkQueue
    _temporal_address: str | None
    _threads: int
    _beside: Dispatch
    """What else runs for as long as it does."""

    def __post_init__(self) -> None:
        if self._threads < 1:
            raise PagefaultError(f"A worker needs at least one thread, such as {THREADS}.")
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        """A worker that is running goes on in its own process, and is stopped in a forked child."""
        self._pool = ThreadPool(self._queue, self._clock, self._threads)
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> Self:
        """Begin to work in the background, and return at once. Does nothing if it is running."""
        if not self._thread:
            dispatch = self._dispatcher()
            for dead in self._queue.pending([WORKERS]):
                self._queue.drop(*dead)
            heartbeat = self._queue.claim(WORKERS, secrets.randbits(62))
            self._stopping.clear()
            self._thread = threading.Thread(
                target=self._work, args=[dispatch, heartbeat], daemon=True
            )
            self._thread.start()
        return self

    def stop(self, grace: float = GRACE_SECONDS) -> bool:
        """Take no more work, and wait up to `grace` seconds for what is under way. True if that
        ended. Whatever is unfinished when the runtime closes is resumed by the next worker."""
        self._stopping.set()
        self._pool.wake_up.set()
        if thread := self._thread:
            self._thread = None
            thread.join()
        return self._pool.wait(grace)

    def run(self) -> None:
        """Work until SIGINT or SIGTERM, then stop. A second signal ends the wait for what is under
        way. Call it from the main thread."""
        with ExitStack() as restore:
            for number in (signal.SIGINT, signal.SIGTERM):
                before = signal.signal(number, signal.default_int_handler)
                restore.callback(signal.signal, number, before)
            with suppress(KeyboardInterrupt):
                self.start()
                log.info("Working on %s.", self._db.name)
                self._wait_for_stop()
            with suppress(KeyboardInterrupt):
                log.info("Stopping, with %d under way.", len(self._pool.running()))
                self.stop()

    def _wait_for_stop(self) -> None:
        """Meanwhile, give back what the busiest moments have left free in the heaps."""
        trimmed = time.monotonic()
        while not self._stopping.is_set():
            time.sleep(0.5)
            if time.monotonic() - trimmed > _TRIM_SECONDS:
                process.return_freed_memory()
                trimmed = time.monotonic()

    def _dispatcher(self) -> Dispatch:
        if address := self._temporal_address:
            from pagefault.runtime.work.temporal import Consumer

            return Consumer(self._db, address, self._queue, self._pool).run
        return Dispatcher(self._queue, self._pool).run

    def _work(self, dispatch: Dispatch, heartbeat: Lease) -> None:
        beside = threading.Thread(target=self._beside, args=[self._stopping], daemon=True)
        beside.start()
        try:
            dispatch(self._stopping)
        finally:
            self._stopping.set()
            beside.join()
            self._queue.release(heartbeat)
            with suppress(PagefaultError):
                self._queue.drop(WORKERS, heartbeat.target)

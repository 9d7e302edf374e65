"""A worker's life: starting, showing that it is alive, and stopping."""

import logging
import secrets
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

from pagefault.agents.wiring import Wiring
from pagefault.foundation import forks
from pagefault.foundation.errors import PagefaultError
from pagefault.runtime.work.crew import Crew
from pagefault.runtime.work.dispatcher import Dispatcher
from pagefault.runtime.work.queue import WORKERS, Lease

THREADS = 8
GRACE_SECONDS = 20.0

Dispatch = Callable[[threading.Event], None]

log = logging.getLogger("pagefault")


class Worker:
    """Runs in the background between `start` and `stop`, or for the length of a `with`."""

    def __init__(self, wiring: Wiring, threads: int = THREADS) -> None:
        if threads < 1:
            raise PagefaultError(f"A worker needs at least one thread, such as {THREADS}.")
        self._wiring = wiring
        self._queue = wiring.queue
        self._threads = threads
        self._stand_by()
        forks.in_child(self._stand_by)

    def _stand_by(self) -> None:
        """A worker that is running goes on in its own process, and is stopped in a forked child."""
        wiring = self._wiring
        if self._abandon in wiring.closers:
            wiring.closers.remove(self._abandon)
        self._crew = Crew(wiring, self._threads)
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> Self:
        if not self._thread:
            dispatch = self._dispatcher()
            for dead in self._queue.pending([WORKERS]):
                self._queue.drop(*dead)
            sign = self._queue.claim(WORKERS, secrets.randbits(62))
            self._stopping.clear()
            self._thread = threading.Thread(target=self._live, args=[dispatch, sign], daemon=True)
            self._thread.start()
            self._wiring.closers.append(self._abandon)
        return self

    def stop(self, grace: float = GRACE_SECONDS) -> bool:
        """Take no more work, and wait up to `grace` seconds for what is under way. True if that
        ended. Whatever is unfinished when the runtime closes is resumed by the next worker."""
        self._stopping.set()
        self._crew.stirred.set()
        if thread := self._thread:
            self._thread = None
            self._wiring.closers.remove(self._abandon)
            thread.join()
        return self._crew.wait(grace)

    def run(self) -> None:
        """Work until SIGINT or SIGTERM, then stop. A second signal ends the wait for what is under
        way. Call it from the main thread."""
        with ExitStack() as restore:
            for number in (signal.SIGINT, signal.SIGTERM):
                before = signal.signal(number, signal.default_int_handler)
                restore.callback(signal.signal, number, before)
            with suppress(KeyboardInterrupt):
                self.start()
                log.info("Working on %s.", self._wiring.db.name)
                while not self._stopping.is_set():
                    time.sleep(0.5)
            with suppress(KeyboardInterrupt):
                log.info("Stopping, with %d under way.", len(self._crew.running()))
                self.stop()

    def _abandon(self) -> None:
        self.stop(grace=0)

    def _dispatcher(self) -> Dispatch:
        if self._wiring.servers.temporal_address:
            from pagefault.runtime.work.temporal.taking import Taker

            return Taker(self._wiring, self._crew).run
        return Dispatcher(self._wiring, self._crew).run

    def _live(self, dispatch: Dispatch, sign: Lease) -> None:
        try:
            dispatch(self._stopping)
        finally:
            self._queue.release(sign)
            with suppress(PagefaultError):
                self._queue.drop(WORKERS, sign.target)

"""Does claimed work, each piece in a thread of its own."""

import logging
import threading
from concurrent.futures import Future
from datetime import timedelta

from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import PagefaultError, StorageError
from pagefault.runtime.turns.inbox import TURNS
from pagefault.runtime.work.queue import Lease, LeaseLost

_MOST_IN_THE_BACKGROUND = 8
_REST = timedelta(minutes=1)
_REST_FOR_THE_STORE = timedelta(seconds=2)

log = logging.getLogger("pagefault")


class Crew:
    def __init__(self, wiring: Wiring, threads: int) -> None:
        self.threads = threads
        self.stirred = threading.Event()
        """Set when there may be work to start."""
        self._wiring = wiring
        self._running: set[Lease] = set()
        self._finished = threading.Condition()

    def room_for(self, kind: str) -> int:
        """No kind of background work may crowd the turns out."""
        share = max(1, min(self.threads // 4, _MOST_IN_THE_BACKGROUND))
        return self.threads if kind == TURNS else share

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
        queue = self._wiring.queue
        try:
            self._wiring.handlers[lease.kind](lease)
        except LeaseLost:
            queue.release(lease)
        except BaseException as error:
            rest = _REST_FOR_THE_STORE if isinstance(error, StorageError) else _REST
            queue.put_off(lease, self._wiring.clock.now() + rest)
            if not queue.closed:
                report(f"Work on {lease.kind} failed, and will be tried again", error)
        finally:
            with self._finished:
                self._running.remove(lease)
                self._finished.notify_all()
            self.stirred.set()
            done.set_result(None)


def report(what: str, error: BaseException) -> None:
    known = isinstance(error, PagefaultError)
    log.error("%s: %s", what, error if known else repr(error), exc_info=None if known else error)

"""Waiting that a cancellation or a deadline can cut short."""

import time
from collections.abc import Callable
from contextvars import copy_context
from queue import Empty, SimpleQueue
from threading import Thread, active_count
from typing import TypeVar

from pagefault.foundation.clock import Clock

POLL_SECONDS = 0.1
_CHECKS_A_SECOND = 200

T = TypeVar("T")


class Stopped(Exception):
    """The turn must end now, for this stop reason."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Watch:
    """Raises `Stopped` once its turn is cancelled, or has run for `seconds`."""

    def __init__(
        self,
        clock: Clock,
        seconds: float | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        self._clock = clock
        self._seconds = seconds
        self._cancelled = cancelled
        self._began = clock.now()
        self._polled = time.monotonic()

    def check(self) -> None:
        self._polled = time.monotonic()
        if self._cancelled():
            raise Stopped("cancelled")
        if self._seconds and (self._clock.now() - self._began).total_seconds() >= self._seconds:
            raise Stopped("max_seconds")

    def poll(self, queue: SimpleQueue[T]) -> T | None:
        """The queue's next value, or None if none came within a moment."""
        # Each check reads the store, so hundreds of waiting turns must each check less often.
        moment = max(POLL_SECONDS, active_count() / _CHECKS_A_SECOND)
        if time.monotonic() - self._polled >= moment:
            self.check()
        try:
            return queue.get(timeout=moment)
        except Empty:
            return None

    def sleep(self, seconds: float) -> None:
        while seconds > 0:
            self._clock.sleep(min(seconds, POLL_SECONDS))
            seconds -= POLL_SECONDS
            self.check()


def in_background(work: Callable[[], None]) -> None:
    """Work that may hang, and that must not keep the process alive once it is abandoned."""
    Thread(target=copy_context().run, args=(work,), daemon=True).start()

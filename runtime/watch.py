"""What a cancellation or a deadline can cut short: a wait, and a request to a model."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from threading import Thread, active_count
from typing import Any, TypeVar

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
    """Raises `Stopped` once its turn is cancelled, or has run for `seconds`. While it waits, it
    asks whether the turn is `cancelled` only if `may_be_cancelled`, which costs nothing."""

    def __init__(
        self,
        clock: Clock,
        seconds: float | None = None,
        cancelled: Callable[[], bool] = lambda: False,
        may_be_cancelled: Callable[[], bool] = lambda: True,
    ) -> None:
        self._clock = clock
        self._seconds = seconds
        self._cancelled = cancelled
        self._may_be_cancelled = may_be_cancelled
        self._began = clock.now()
        self._polled = time.monotonic()

    @property
    def seconds_spent(self) -> float:
        return (self._clock.now() - self._began).total_seconds()

    def check(self, *, waiting: bool = False) -> None:
        self._polled = time.monotonic()
        if (not waiting or self._may_be_cancelled()) and self._cancelled():
            raise Stopped("cancelled")
        if self._seconds and self.seconds_spent >= self._seconds:
            raise Stopped("max_seconds")

    def poll(self, queue: SimpleQueue[T]) -> T | None:
        """The queue's next value, or None if none came within a moment."""
        # Each check may read the store, so hundreds of waiting turns must each check less often.
        moment = max(POLL_SECONDS, active_count() / _CHECKS_A_SECOND)
        if time.monotonic() - self._polled >= moment:
            self.check(waiting=True)
        try:
            return queue.get(timeout=moment)
        except Empty:
            return None

    def sleep(self, seconds: float) -> None:
        while seconds > 0:
            self._clock.sleep(min(seconds, POLL_SECONDS))
            seconds -= POLL_SECONDS
            self.check(waiting=seconds > 0)


def in_background(work: Callable[[], None]) -> None:
    """Work that may hang, and that must not keep the process alive once it is abandoned."""
    Thread(target=copy_context().run, args=(work,), daemon=True).start()


class AbortHandle:
    """Aborts one request from another thread, by shutting down its connection once it has one."""

    def __init__(self) -> None:
        self.is_aborted = False
        self.is_expected = False
        """The answer has not begun, and is from a server that usually begins at once."""
        self._connection: _Connection | None = None

    def abort(self) -> None:
        """The server sees it at once, also if it has yet to answer, and the reader wakes."""
        self.is_aborted = True
        if (connection := self._connection) and connection.handle is self:
            with suppress(OSError):
                # Not `SSLSocket`'s own, which would pull the TLS state from under the reader.
                socket.socket.shutdown(connection.socket, socket.SHUT_RDWR)

    def release(self) -> None:
        """The request is over, and its connection may serve another."""
        self._connection = None

    def take(self, connection: "_Connection") -> None:
        self._connection = connection
        if self.is_aborted:
            self.abort()


current_handle: ContextVar[AbortHandle | None] = ContextVar("current_handle", default=None)
"""Set in the thread that makes a request."""
_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


@contextmanager
def reading_within(seconds: float) -> Iterator[None]:
    """Limits this thread's reads together. httpx fixes its own limit as an answer begins."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def trace_connections(request: Any) -> None:
    """A request hook of httpx."""
    request.extensions["trace"] = _on_trace


def _on_trace(event: str, info: dict[str, Any]) -> None:
    if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
        stream = info["return_value"]
        connection = _Connection(stream)
        stream.read, stream.write = connection.read, connection.write


class _Connection:
    """httpx does not say which pooled connection a request has until the answer begins. It is the
    one that the request is written to."""

    def __init__(self, stream: Any) -> None:
        self.handle: AbortHandle | None = None
        self.socket: socket.socket = stream.get_extra_info("socket")
        self._read: Callable[[int, float | None], bytes] = stream.read
        self._write: Callable[..., None] = stream.write

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if (deadline := _deadline.get()) and (timeout := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return self._read(max_bytes, timeout)

    def write(self, *arguments: Any, **options: Any) -> None:
        if (handle := current_handle.get()) is not self.handle:
            self.handle = handle
            if handle:
                handle.take(self)
        self._write(*arguments, **options)

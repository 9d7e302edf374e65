"""Ends a request to a model from another thread than the one that waits for its answer."""

import socket
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any


class AbortHandle:
    """Aborts one request, by shutting down its connection once it has one."""

    def __init__(self) -> None:
        self.is_aborted = False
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


def trace_connections(request: Any) -> None:
    """A request hook of httpx."""
    request.extensions["trace"] = _on_trace


def _on_trace(event: str, info: dict[str, Any]) -> None:
    if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
        stream = info["return_value"]
        stream.write = _Connection(stream).write


class _Connection:
    """httpx does not say which pooled connection a request has until the answer begins. It is the
    one that the request is written to."""

    def __init__(self, stream: Any) -> None:
        self.handle: AbortHandle | None = None
        self.socket: socket.socket = stream.get_extra_info("socket")
        self._write: Callable[..., None] = stream.write

    def write(self, *arguments: Any, **options: Any) -> None:
        if (handle := current_handle.get()) is not self.handle:
            self.handle = handle
            if handle:
                handle.take(self)
        self._write(*arguments, **options)

"""Keeps a stream that its reader has put down from holding up a conversation for good."""

import threading
import time
from collections import deque
from collections.abc import Generator

from pagefault.runtime.events import Event

_PUT_DOWN_SECONDS = 1.0


class Relay:
    """A turn runs only while its events are read. If the reader pauses, whoever waits for the
    conversation runs the rest, and the events are kept in case the reader comes back."""

    def __init__(self, run: Generator[Event, None, bool]) -> None:
        self._run = run
        self._kept: deque[Event | Exception] = deque()
        self._stepping = threading.Lock()
        self._read_at = time.monotonic()
        self._result: bool | None = None

    def events(self) -> Generator[Event, None, bool]:
        try:
            while event := self._next():
                if isinstance(event, Exception):
                    raise event
                yield event
        finally:
            with self._stepping:
                self._run.close()
        return bool(self._result)

    def run_if_put_down(self) -> None:
        while self._result is None and time.monotonic() - self._read_at > _PUT_DOWN_SECONDS:
            if not self._stepping.acquire(blocking=False):
                return
            try:
                self._step()
            finally:
                self._stepping.release()

    def _next(self) -> Event | Exception | None:
        self._read_at = time.monotonic()  # Tells anyone who runs it for us to stop.
        with self._stepping:
            if not self._kept:
                self._step()
            self._read_at = time.monotonic()
            return self._kept.popleft() if self._kept else None

    def _step(self) -> None:
        try:
            self._kept.append(next(self._run))
        except StopIteration as end:
            self._result = self._result or bool(end.value)
        except Exception as error:
            self._kept.append(error)

"""Carries a turn's events from the thread that runs it to those that follow it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from pagefault.runtime.events import Event


class Listener(Protocol):
    def put(self, event: Event | None, /) -> None:
        """None says that the turn has ended or paused, so that nobody need poll for that."""


class Channel:
    """Reaches this process only. A follower elsewhere gets the whole reply when the turn ends."""

    def __init__(self) -> None:
        self._listeners: dict[int, list[Listener]] = {}
        self._lock = threading.Lock()

    def publish(self, turn_id: int, event: Event | None, but: Listener | None = None) -> None:
        with self._lock:
            for listener in self._listeners.get(turn_id, ()):
                if listener is not but:
                    listener.put(event)

    @contextmanager
    def subscribe(self, turn_id: int, listener: Listener) -> Iterator[None]:
        with self._lock:
            self._listeners.setdefault(turn_id, []).append(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners[turn_id].remove(listener)
                if not self._listeners[turn_id]:
                    del self._listeners[turn_id]

"""Carries a turn's events from the thread that runs it to those that follow it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from pagefault.runtime.events import Event


class Channel:
    """Reaches this process only. A follower elsewhere gets the whole reply when the turn ends."""

    def __init__(self) -> None:
        self._followers: dict[int, list[SimpleQueue[Event]]] = {}
        self._lock = threading.Lock()

    def publish(self, turn_id: int, event: Event, but: SimpleQueue[Event] | None = None) -> None:
        with self._lock:
            for follower in self._followers.get(turn_id, ()):
                if follower is not but:
                    follower.put(event)

    @contextmanager
    def subscribe(self, turn_id: int) -> Iterator[SimpleQueue[Event]]:
        heard: SimpleQueue[Event] = SimpleQueue()
        with self._lock:
            self._followers.setdefault(turn_id, []).append(heard)
        try:
            yield heard
        finally:
            with self._lock:
                self._followers[turn_id].remove(heard)
                if not self._followers[turn_id]:
                    del self._followers[turn_id]

"""Messages between processes, as JSON of any length in notifications. Any may be lost."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

import psycopg

from pagefault.foundation import forks

Messages = dict[str, list[Any]]
"""One for each topic."""

_NOTIFY = "SELECT pg_notify(topic, piece) FROM unnest(%s::text[], %s::text[]) AS sent(topic, piece)"
_PIECE = 7_900
"""A notification holds under 8,000 bytes."""
_AGAIN_SECONDS = 0.5


class Notifications:
    """One thread sends. Each that listens has a connection of its own."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._connections: WeakSet[psycopg.Connection[Any]] = WeakSet()
        self._sender: psycopg.Connection[Any] | None = None
        forks.in_child(self._disconnect)

    def send(self, messages: Messages) -> None:
        """Each piece says how many follow it. Those of one commit arrive together and in order."""
        topics, pieces = [], []
        for topic, message in messages.items():
            text = json.dumps(message, separators=(",", ":"), default=str)
            cut = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
            topics += [topic] * len(cut)
            pieces += [f"{len(cut) - number} {piece}" for number, piece in enumerate(cut, 1)]
        # Twice, since a connection that a restart broke shows it only when it is used.
        for _ in range(2):
            with suppress(psycopg.Error):
                if not self._sender or self._sender.closed:
                    self._sender = self._connect()
                    self._sender.execute("SET synchronous_commit = off")
                self._sender.execute(_NOTIFY, [topics, pieces])
                return

    def stop_sending(self) -> None:
        if self._sender:
            self._sender.close()

    def listen(
        self,
        handlers: Mapping[str, Callable[[Any], None]],
        on_connected: Callable[[bool], None],
        stopping: threading.Event,
    ) -> None:
        """Until `stopping`. `on_connected` is told whenever it begins to hear, and ceases to."""
        while not stopping.is_set():
            with suppress(psycopg.Error), self._connect() as connection:
                connection.execute("; ".join(f"LISTEN {topic}" for topic in handlers))
                on_connected(True)
                for topic, text in _joined(connection, stopping):
                    # What another release sends may not be readable.
                    with suppress(ValueError, LookupError, TypeError):
                        handlers[topic](json.loads(text))
            on_connected(False)
            stopping.wait(_AGAIN_SECONDS)

    def _connect(self) -> psycopg.Connection[Any]:
        self._connections.add(connection := psycopg.connect(self._conninfo, autocommit=True))
        return connection

    def _disconnect(self) -> None:
        # A dead parent's listener that a child kept open would fill the server's queue.
        with Path(os.devnull).open() as nothing:
            for parents in self._connections:
                if not parents.closed:
                    os.dup2(nothing.fileno(), parents.fileno(), inheritable=False)
        self._connections, self._sender = WeakSet(), None


def _joined(
    connection: psycopg.Connection[Any], stopping: threading.Event
) -> Iterator[tuple[str, str]]:
    texts: list[str] = []
    while not stopping.is_set():
        for each in connection.notifies(timeout=_AGAIN_SECONDS):
            following, _, text = each.payload.partition(" ")
            texts.append(text)
            if following == "0":
                yield each.channel, "".join(texts)
                texts = []

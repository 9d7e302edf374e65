"""Carries turns' events between machines, as PostgreSQL notifications.

They are a courtesy. One that is lost costs a follower the streaming, never the reply.
"""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, get_args
from uuid import uuid4
from weakref import WeakSet

import psycopg
from cachetools import TTLCache
from pydantic import TypeAdapter

from pagefault.foundation import forks
from pagefault.runtime.events import Event
from pagefault.runtime.turns.channel import Channel, Feed, Mark, Report

_TOPIC = "pagefault_events"
_NOTIFY = f"SELECT pg_notify('{_TOPIC}', piece) FROM unnest(%s::text[]) AS piece"
_PIECE = 7_900
"""A notification holds under 8,000 bytes."""
_GATHER_SECONDS = 0.03
"""Each sending is a commit, so a process sends what all its turns published in this time as one."""
_AGAIN_SECONDS = 0.5
_LEAVING_SECONDS = 2.0
_MOST_TURNS, _SILENT_SECONDS = 50_000, 900

_CODECS: dict[str, TypeAdapter[Any]] = {
    k.__name__: TypeAdapter(k) for k in (*get_args(Event), Mark)
}


class SharedChannel(Channel):
    def __init__(self, conninfo: str) -> None:
        super().__init__()
        self._conninfo = conninfo
        self._connections: WeakSet[psycopg.Connection[Any]] = WeakSet()
        self._start_unconnected()
        forks.in_child(self._start_unconnected)

    def _connect(self) -> psycopg.Connection[Any]:
        self._connections.add(connection := psycopg.connect(self._conninfo, autocommit=True))
        return connection

    def _start_unconnected(self) -> None:
        # A dead parent's listener that a child kept open would fill the server's queue.
        with Path(os.devnull).open() as nothing:
            for parents in self._connections:
                if not parents.closed:
                    os.dup2(nothing.fileno(), parents.fileno(), inheritable=False)
        self._connections = WeakSet()
        self._me = uuid4().hex[:12]
        self._outgoing: SimpleQueue[Report | None] = SimpleQueue()
        self._under_way: TTLCache[int, Feed] = TTLCache(_MOST_TURNS, _SILENT_SECONDS)
        """Turns that run elsewhere, kept so that a follower who comes late misses nothing."""
        self._closing, self._listening = threading.Event(), threading.Event()
        self._threads: dict[Callable[[], None], threading.Thread] = {}

    def hear_others(self) -> None:
        if self._start(self._receive):
            self._listening.wait(_LEAVING_SECONDS)

    def close(self) -> None:
        self._closing.set()
        self._outgoing.put(None)
        for thread in list(self._threads.values()):
            thread.join(_LEAVING_SECONDS)

    def _publish(self, feed: Feed, report: Report) -> None:
        super()._publish(feed, report)
        self._outgoing.put(report)
        self._start(self._send)

    def _start(self, loop: Callable[[], None]) -> bool:
        with self._lock:
            if new := loop not in self._threads:
                self._threads[loop] = threading.Thread(target=loop, daemon=True)
                self._threads[loop].start()
        return new

    def _send(self) -> None:
        connection = None
        for reports in self._gathered():
            pieces = _packed(self._me, reports)
            # Twice, since a connection that a restart broke shows it only when it is used.
            for _ in range(2):
                with suppress(psycopg.Error):
                    if not connection or connection.closed:
                        connection = self._connect()
                        connection.execute("SET synchronous_commit = off")
                    connection.execute(_NOTIFY, [pieces])
                    break
        if connection:
            connection.close()

    def _gathered(self) -> Iterator[list[Report]]:
        while first := self._outgoing.get():
            rest = [self._outgoing.get() for _ in range(self._outgoing.qsize())]
            yield [first, *filter(None, rest)]
            if None in rest:
                return
            self._closing.wait(_GATHER_SECONDS)

    def _receive(self) -> None:
        while not self._closing.is_set():
            with suppress(psycopg.Error), self._connect() as connection:
                connection.execute(f"LISTEN {_TOPIC}")
                self._listening.set()
                for report in _unpacked(self._me, self._notifications(connection)):
                    self._take(report)
            self._closing.wait(_AGAIN_SECONDS)

    def _notifications(self, connection: psycopg.Connection[Any]) -> Iterator[str]:
        while not self._closing.is_set():
            yield from (each.payload for each in connection.notifies(timeout=_AGAIN_SECONDS))

    def _take(self, report: Report) -> None:
        feed = self._under_way[report.turn_id] = self._feed_of(report.turn_id)
        super()._publish(feed, report)
        if feed.under_way_from is None:
            del self._under_way[report.turn_id]


def _packed(sender: str, reports: Iterable[Report]) -> list[str]:
    """Each piece says how many follow it. Those of one commit arrive together and in order."""
    rows = []
    for *place, news in reports:
        kind = type(news).__name__
        rows.append([*place, kind, _CODECS[kind].dump_python(news, warnings=False)])
    text = json.dumps(rows, separators=(",", ":"), default=str)
    cut = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    return [f"{sender} {len(cut) - number} {piece}" for number, piece in enumerate(cut, 1)]


def _unpacked(me: str, pieces: Iterable[str]) -> Iterator[Report]:
    texts: list[str] = []
    for piece in pieces:
        # What another release sends may not be readable. Its followers then get the whole reply.
        with suppress(ValueError, LookupError, TypeError):
            sender, following, text = piece.split(" ", 2)
            if sender != me:
                texts.append(text)
                if following == "0":
                    whole, texts = "".join(texts), []
                    for turn_id, fence, number, kind, news in json.loads(whole):
                        yield Report(turn_id, fence, number, _CODECS[kind].validate_python(news))

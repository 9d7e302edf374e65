"""Carries turns' events between machines, to those that ask for them.

A process keeps what its turns publish, and sends nothing until another asks for one of them. It
then sends what that one lacks, to it alone. Asking is repeated every few seconds, and at once if a
gap shows or either side has reconnected, so a stream is whole however late its follower comes.
Events are still a courtesy: if they cannot be had, that costs the streaming, never the reply.
"""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_args
from uuid import uuid4
from weakref import WeakKeyDictionary

from cachetools import TTLCache
from pydantic import TypeAdapter

from pagefault.foundation import forks
from pagefault.foundation.engines.postgresql.notifications import Messages, Notifications
from pagefault.runtime.events import Event
from pagefault.runtime.turns.channel import Channel, Feed, Mark, Report

_ASKED, _READY = "pagefault_asked", "pagefault_ready"
"""For all processes that run turns, and for all that follow any."""
_CANCELLED = "pagefault_cancelled"
"""A trigger on the table of turns sends it, so it commits with whatever stopped the turn."""

_GATHER_SECONDS = 0.15
"""Each sending is a commit, so a process sends what all its turns published in this time as one.
The first words after a pause, and the end of a turn, do not wait."""
_ASK_SECONDS = 3.0
"""A turn is asked for again in every other round."""
_ASKED_SECONDS = 4 * _ASK_SECONDS
_KEPT_SECONDS = 5.0
"""A quick turn may have ended by the time that it is asked for."""
_UNCHECKED_SECONDS = 5.0
"""A connection may be dead for a while before that shows."""
_TICK_SECONDS = 1.0
_LEAVING_SECONDS = 2.0
_MOST_TURNS = 50_000

_CODECS: dict[str, TypeAdapter[Any]] = {
    k.__name__: TypeAdapter(k) for k in (*get_args(Event), Mark)
}


@dataclass
class _Interest:
    """That of one process in one turn."""

    live: bool
    """Or else it needs only to hear of each attempt's end."""
    since: float
    has: dict[str, int] = field(default_factory=dict)
    """By the id of each log, how many of its reports."""
    asked_at: float = -math.inf


@dataclass
class _Log:
    """What a turn has published in this process."""

    id: str = field(default_factory=lambda: uuid4().hex[:8])
    reports: list[Report] = field(default_factory=list)
    ends: dict[int, float] = field(default_factory=dict)
    """When each attempt ended, by the number of reports until then."""

    @property
    def ended_at(self) -> float:
        return self.ends.get(len(self.reports), math.inf)

    def news_for(self, interest: _Interest) -> list[Any] | None:
        """An attempt that ended before the interest began is left out, but for its end."""
        has, length = interest.has.get(self.id), len(self.reports)
        if has == length or not (interest.live or length in self.ends):
            return None
        if not interest.live:
            start = length - 1
        elif (start := has or 0) == 0:
            start = max((n for n, at in self.ends.items() if at < interest.since), default=0)
            start = min(start, length - 1)
        interest.has[self.id] = length
        return [self.id, start, start == has, [*map(_written, self.reports[start:])]]


class SharedChannel(Channel):
    def __init__(self, conninfo: str) -> None:
        super().__init__()
        self._server = Notifications(conninfo)
        self._start_unconnected()
        forks.in_child(self._start_unconnected)

    def _start_unconnected(self) -> None:
        self._me = f"pagefault_{uuid4().hex[:12]}"
        self._logs: dict[int, _Log] = {}
        self._theirs: TTLCache[int, dict[str, _Interest]] = TTLCache(_MOST_TURNS, _ASKED_SECONDS)
        self._mine: WeakKeyDictionary[Feed, tuple[int, _Interest]] = WeakKeyDictionary()
        self._cancelled: TTLCache[int, bool] = TTLCache(_MOST_TURNS, _ASKED_SECONDS)
        self._hearing_since = math.inf
        self._must_greet = False
        self._round_at = self._last_round_at = time.monotonic()
        self._pending, self._urgent, self._closing = (threading.Event() for _ in range(3))
        self._threads: dict[Callable[[], None], threading.Thread] = {}

    def cancellation_hint(self, turn_id: int) -> Callable[[], bool]:
        checked_at = time.monotonic()

        def is_worth_checking() -> bool:
            nonlocal checked_at
            now = time.monotonic()
            with self._lock:
                heard_nothing = self._hearing_since < checked_at and turn_id not in self._cancelled
            if heard_nothing and now - checked_at < _UNCHECKED_SECONDS:
                return False
            checked_at = now
            return True

        return is_worth_checking

    def close(self) -> None:
        self._closing.set()
        self._send_now()
        for thread in list(self._threads.values()):
            thread.join(_LEAVING_SECONDS)

    def _ask(self, turn_id: int, feed: Feed, since: float, live: bool) -> None:
        with self._lock:
            _, interest = self._mine.setdefault(feed, (turn_id, _Interest(live, since)))
            interest.live, interest.since = interest.live or live, max(interest.since, since)
            interest.asked_at = -math.inf
            self._start(self._send, self._hear_runners)
        self._send_now()

    def _publish(self, feed: Feed, report: Report) -> None:
        super()._publish(feed, report)
        with self._lock:
            log = self._logs.get(report.turn_id) or self._logs.setdefault(report.turn_id, _Log())
            log.reports.append(report)
            if is_end := report.news is Mark.ENDED or report.news is Mark.BROKEN_OFF:
                log.ends[len(log.reports)] = time.monotonic()
            self._start(self._send, self._hear_followers)
            if report.turn_id in self._theirs:
                self._send_now() if is_end else self._pending.set()

    def _start(self, *loops: Callable[[], None]) -> None:
        for loop in loops:
            if loop not in self._threads:
                self._threads[loop] = threading.Thread(target=loop, daemon=True)
                self._threads[loop].start()

    def _send_now(self) -> None:
        self._urgent.set()
        self._pending.set()

    def _send(self) -> None:
        is_last = False
        while not is_last:
            self._pending.wait(_TICK_SECONDS)
            self._pending.clear()
            self._urgent.clear()
            is_last = self._closing.is_set()
            with self._lock:
                messages = self._answers() | self._questions()
                if self._must_greet:
                    messages[_READY], self._must_greet = [], False
            if messages:
                self._server.send(messages)
                self._urgent.wait(_GATHER_SECONDS)
        self._server.stop_sending()

    def _questions(self) -> Messages:
        now, asked = time.monotonic(), []
        if now - self._round_at > _ASK_SECONDS:  # In rounds, so that one sending serves them all.
            self._last_round_at, self._round_at = self._round_at, now
        for feed, (turn_id, mine) in list(self._mine.items()):
            if feed.wakers and mine.asked_at < self._last_round_at:
                mine.asked_at = now
                asked.append([self._me, turn_id, mine.live, now - mine.since, dict(mine.has)])
        return {_ASKED: asked} if asked else {}

    def _answers(self) -> Messages:
        now = time.monotonic()
        answers: Messages = defaultdict(list)
        for turn_id, log in list(self._logs.items()):
            for process, theirs in self._theirs.get(turn_id, {}).items():
                if now - theirs.asked_at < _ASKED_SECONDS and (news := log.news_for(theirs)):
                    answers[process].append([turn_id, *news])
            if now - log.ended_at > _KEPT_SECONDS:
                del self._logs[turn_id]
        return answers

    def _hear_followers(self) -> None:
        def note(is_connected: bool) -> None:
            with self._lock:
                self._hearing_since = time.monotonic() if is_connected else math.inf
                self._must_greet = is_connected
            self._send_now()

        self._server.listen(
            {_ASKED: self._take_questions, _CANCELLED: self._take_cancellation}, note, self._closing
        )

    def _hear_runners(self) -> None:
        handlers = {self._me: self._take_answers, _READY: self._ask_again}
        self._server.listen(handlers, self._ask_again, self._closing)

    def _take_cancellation(self, turn_id: int) -> None:
        with self._lock:
            self._cancelled[turn_id] = True

    def _take_questions(self, questions: list[Any]) -> None:
        now = time.monotonic()
        with self._lock:
            for process, turn_id, live, seconds, has in questions:
                if process != self._me:
                    # Kept if the turn is not here, too, since it may yet come here.
                    theirs = {process: _Interest(live, now - seconds, has, now)}
                    self._theirs[turn_id] = self._theirs.get(turn_id, {}) | theirs
                    if turn_id in self._logs:
                        self._send_now()

    def _take_answers(self, answers: list[Any]) -> None:
        for turn_id, log, start, follows_on, rows in answers:
            reports = [_read(*row) for row in rows]
            with self._lock:
                if not (feed := self._feeds.get(turn_id)) or feed not in self._mine:
                    continue
                _, mine = self._mine[feed]
                has = mine.has.get(log, 0)
                if follows_on and start > has:
                    mine.asked_at = -math.inf
                    self._send_now()
                    continue
                mine.has[log] = max(has, start + len(reports))
                for report in reports[max(has - start, 0) :]:
                    feed.put(report)

    def _ask_again(self, _: object) -> None:
        with self._lock:
            for _turn_id, mine in self._mine.values():
                mine.asked_at = -math.inf
        self._send_now()


def _written(report: Report) -> list[Any]:
    *place, news = report
    kind = type(news).__name__
    return [*place, kind, _CODECS[kind].dump_python(news, warnings=False)]


def _read(turn_id: int, fence: int, number: int, kind: str, news: Any) -> Report:
    return Report(turn_id, fence, number, _CODECS[kind].validate_python(news))

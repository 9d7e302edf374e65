"""Carries a turn's events from whoever runs it to those that follow it.

A feed keeps what one turn has published, and a listener is one follower's place in a feed.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import count
from typing import NamedTuple
from weakref import WeakValueDictionary

from pagefault.foundation import forks
from pagefault.runtime.events import Event, Reply, Retrying, TextDelta, ToolCalled

_INTERRUPTED = Retrying("The reply was interrupted.", 0)


class Mark(StrEnum):
    """The two ends of an attempt at a turn."""

    BEGUN = "begun"
    ENDED = "ended"
    BROKEN_OFF = "broken off"


class Report(NamedTuple):
    turn_id: int
    fence: int
    """Of the lease under which the attempt runs."""
    number: int
    """Counts within the attempt, so that a loss between machines shows."""
    news: Event | Mark


class Feed:
    """Keeps the reports of an attempt for as long as they come unbroken."""

    def __init__(self) -> None:
        self.heard: list[Event | Mark] = []
        self.under_way_from: int | None = None
        self.wakers: set[Callable[[bool], None]] = set()
        self._last = (0, 0)

    def put(self, report: Report) -> None:
        _, fence, number, news = report
        if fence < self._last[0]:
            return  # From a process that has yet to learn that it was replaced.
        unbroken = (fence, number - 1) == self._last
        if unbroken or news is Mark.BEGUN:
            self._last = (fence, number)
        elif isinstance(news, Mark):
            news = Mark.BROKEN_OFF
        else:
            return
        if isinstance(news, Mark):
            self.under_way_from = len(self.heard) if news is Mark.BEGUN else None
        self.heard.append(news)
        for wake in list(self.wakers):
            wake(self.under_way_from is None)


class Listener:
    """Hears the attempt that is under way from its beginning, and every later one."""

    def __init__(
        self,
        turn_id: int,
        feed_of: Callable[[int], Feed],
        ask: Callable[[int, Feed, float, bool], None] = lambda *_: None,
    ) -> None:
        self._feed_of = feed_of
        self._ask = ask
        self._wakers: set[Callable[[bool], None]] = set()
        self._feed = feed_of(turn_id)
        self.move_to(turn_id)

    def move_to(self, turn_id: int) -> None:
        """Hear this turn from now on."""
        self._feed.wakers -= self._wakers
        self._feed = feed = self._feed_of(turn_id)
        feed.wakers |= self._wakers
        self._turn_id, self._has_asked = turn_id, False
        self.since = time.monotonic()
        """Another process is not to tell it of attempts that ended before this."""
        end, began = len(feed.heard), feed.under_way_from
        self._place = end if began is None else began
        self._mark: Mark | None = None
        self._text: list[str] = []
        """Of the latest step that had any."""
        self._midway = False

    def hear_others(self, *, live: bool = True) -> None:
        """For as long as it is `waking`, also hear the turn if another process runs it. Unless
        that is `live`, only the end of each attempt need be heard."""
        if not self._has_asked:
            self._has_asked = True
            self._ask(self._turn_id, self._feed, self.since, live)

    @property
    def is_under_way(self) -> bool:
        return self._mark is Mark.BEGUN

    @property
    def heard_an_end(self) -> bool:
        return self._mark in (Mark.ENDED, Mark.BROKEN_OFF)

    def events(self) -> Iterator[Event]:
        """Those that are new since the last call."""
        while self._place < len(self._feed.heard):
            news = self._feed.heard[self._place]
            self._place += 1
            if not isinstance(news, Mark):
                yield self._noted(news)
                continue
            self._mark = news
            if news is Mark.BEGUN and self._midway:
                yield self._noted(_INTERRUPTED)

    def rest_of(self, reply: Reply, *, fill_in: bool = True) -> Iterator[Event]:
        """Makes up for the text that was not heard. Without `fill_in`, only for half a text."""
        told = "".join(self._text)
        if told == reply.text or (told and self._mark is Mark.ENDED):
            return
        if self._midway and reply.text.startswith(told):
            yield TextDelta(reply.text.removeprefix(told))
            return
        if self._midway:
            yield _INTERRUPTED
        if fill_in and reply.text:
            yield TextDelta(reply.text)

    @contextmanager
    def waking(self, wake: Callable[[bool], None]) -> Iterator[None]:
        """`wake` is called on any news, and told whether an attempt is over."""
        self._wakers.add(wake)
        self._feed.wakers.add(wake)
        try:
            yield
        finally:
            self._wakers.discard(wake)
            self._feed.wakers.discard(wake)

    def _noted(self, event: Event) -> Event:
        if isinstance(event, TextDelta):
            if not self._midway:
                self._text, self._midway = [], True
            self._text.append(event.text)
        elif isinstance(event, ToolCalled):
            self._midway = False
        elif isinstance(event, Retrying) and self._midway:
            self._text, self._midway = [], False
        return event


class Channel:
    """Reaches this process only. A follower elsewhere gets the whole reply when the turn ends."""

    def __init__(self) -> None:
        # A feed lives for as long as its turn is under way or someone follows it.
        self._feeds: WeakValueDictionary[int, Feed] = WeakValueDictionary()
        self._lock = forks.lock()

    def listen(self, turn_id: int) -> Listener:
        return Listener(turn_id, self._feed_of, self._ask)

    @contextmanager
    def publishing(self, turn_id: int, fence: int) -> Iterator[Callable[[Event], None]]:
        """Surrounds one attempt at a turn."""
        feed, numbers = self._feed_of(turn_id), count()

        def publish(news: Event | Mark) -> None:
            self._publish(feed, Report(turn_id, fence, next(numbers), news))

        publish(Mark.BEGUN)
        try:
            yield publish
        except BaseException:
            publish(Mark.BROKEN_OFF)
            raise
        publish(Mark.ENDED)

    def nudge(self, turn_id: int, fence: int) -> None:
        """Have a turn's followers look at the store."""
        with self.publishing(turn_id, fence):
            pass

    def cancellation_hint(self, turn_id: int) -> Callable[[], bool]:
        """Tells whoever runs the turn whether to read its mark of cancellation again."""
        return lambda: True

    def close(self) -> None: ...

    def _ask(self, turn_id: int, feed: Feed, since: float, live: bool) -> None: ...

    def _publish(self, feed: Feed, report: Report) -> None:
        with self._lock:
            feed.put(report)

    def _feed_of(self, turn_id: int) -> Feed:
        with self._lock:
            return self._feeds.setdefault(turn_id, Feed())

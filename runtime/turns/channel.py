"""Carries a turn's events from whoever runs it to those that follow it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from weakref import WeakValueDictionary

from pagefault.foundation import forks
from pagefault.runtime.events import Event
from pagefault.runtime.turns.feed import Feed, Listener, Mark, Report


class Channel:
    """Reaches this process only. A follower elsewhere gets the whole reply when the turn ends."""

    def __init__(self) -> None:
        # A feed lives for as long as its turn is under way or someone follows it.
        self._feeds: WeakValueDictionary[int, Feed] = WeakValueDictionary()
        self._lock = forks.lock()

    def listen(self, turn_id: int) -> Listener:
        return Listener(self._feed_of(turn_id))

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

    def hear_others(self) -> None:
        """From now on, also hear the turns that other processes run, if they can be heard."""

    def close(self) -> None: ...

    def _publish(self, feed: Feed, report: Report) -> None:
        with self._lock:
            feed.put(report)

    def _feed_of(self, turn_id: int) -> Feed:
        with self._lock:
            return self._feeds.setdefault(turn_id, Feed())

"""Lets async code follow turns that the worker runs, with no thread for each follower."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import ConflictError, ModelError
from pagefault.foundation.tables.work import TurnRow
from pagefault.runtime.events import Event, Reply, TextDelta, TurnEnded
from pagefault.runtime.inbox import TURNS

# Only a turn that runs in another process, or is stuck behind another, is found out by polling.
# That slows as the wait grows, or a long queue would spend its time on being watched.
_FIRST_POLL_SECONDS = 1.0
_LAST_POLL_SECONDS = 8.0


@dataclass(frozen=True)
class Quiet:
    """Nothing has happened for a while. A stream should show that it is still open."""


class _Feed:
    """Every event of one attempt at a turn, so that a follower who comes late misses none."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.begun = False
        self.ended = False
        self.wakers: set[Callable[[], None]] = set()

    def put(self, event: Event | None, /) -> None:
        if event:
            self.events.append(event)
        else:
            self.ended = True
        for wake in list(self.wakers):
            wake()


class Following:
    """One caller's view of a turn. Dropping it leaves the turn running."""

    def __init__(self, wiring: Wiring, turn: TurnRow, feed: _Feed) -> None:
        self.turn_id = turn.uuid
        self.told: list[str] = []
        """Refs of what the turn wrote before it waited, which the caller has been told."""
        self._wiring = wiring
        self._key = turn.id
        self._feed = feed

    async def reply(self) -> Reply:
        events = [event async for event in self._follow(eagerly=False)]
        return next(event.reply for event in events if isinstance(event, TurnEnded))

    def events(self, *, fill_in: bool = True) -> AsyncGenerator[Event | Quiet]:
        """Ends with `TurnEnded`, or raises what stopped the turn. With `fill_in`, a reply that was
        written earlier or in another process still comes as a `TextDelta`."""
        return self._follow(eagerly=True, fill_in=fill_in)

    async def _follow(self, eagerly: bool, fill_in: bool = False) -> AsyncGenerator[Event | Quiet]:
        feed, told, patience = self._feed, 0, _FIRST_POLL_SECONDS
        with self._waking(eagerly) as woken:
            reply = await asyncio.to_thread(self._outcome) if feed.ended else None
            while True:
                while told < len(feed.events):
                    yield feed.events[told]
                    told += 1
                if reply:
                    break
                if await _within(patience, woken):
                    if not feed.ended:
                        continue
                    # A failure shows only once the worker has let go, a moment from now.
                    patience = _FIRST_POLL_SECONDS / 8
                if feed.ended or not feed.begun:
                    reply = await asyncio.to_thread(self._outcome)
                if not reply and patience == _LAST_POLL_SECONDS:
                    yield Quiet()
                patience = min(2 * patience, _LAST_POLL_SECONDS)
        if fill_in and reply.text and not any(isinstance(e, TextDelta) for e in feed.events):
            yield TextDelta(reply.text)
        yield TurnEnded(reply)

    @contextmanager
    def _waking(self, eagerly: bool) -> Iterator[asyncio.Event]:
        loop, woken, feed = asyncio.get_running_loop(), asyncio.Event(), self._feed

        def wake() -> None:
            if eagerly or feed.ended:
                with suppress(RuntimeError):  # The server has stopped, and the turn goes on.
                    loop.call_soon_threadsafe(woken.set)

        feed.wakers.add(wake)
        try:
            yield woken
        finally:
            feed.wakers.discard(wake)

    def _outcome(self) -> Reply | None:
        """None while the turn is on its way."""
        wiring = self._wiring
        turn = wiring.inbox.get(self._key)
        if turn.status in ("done", "parked", "waiting") or (turn.cancelled and turn.input):
            return wiring.runner.reply_of(turn)
        if not wiring.queue.is_resting(TURNS, turn.conversation_id):
            return None
        if not (first := wiring.inbox.next(turn.conversation_id)):
            return None
        kept = f"The message is kept, as the turn {turn.uuid}"
        if first.error:
            raise ModelError(f"{first.error} {kept}, and will be tried again.")
        if first.status == "waiting":
            return wiring.runner.reply_of(wiring.inbox.get(turn.id))
        setup = wiring.assembler.view(turn.conversation_id).setup
        age = (wiring.clock.now() - first.created_at).total_seconds()
        if setup.missing_tools.intersection(first.tools) and age > wiring.queue.lease_seconds:
            raise ConflictError(
                f"{kept}, but the turn {first.uuid} needs tools that the server cannot load. "
                "Cancel that one, or run the program that sent it."
            )
        return None


class Relay:
    """A feed lives for as long as its turn runs here or someone follows it."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._feeds: WeakValueDictionary[int, _Feed] = WeakValueDictionary()
        self._lock = threading.Lock()

    def follow(self, turn: TurnRow) -> Following:
        feed = self._feed_of(turn)
        if turn.status in ("done", "parked", "waiting") and not feed.events:
            feed = _Feed()
            feed.put(None)
        return Following(self._wiring, turn, feed)

    @contextmanager
    def relaying(self, turn: TurnRow) -> Iterator[None]:
        feed = self._feed_of(turn)
        feed.begun = True
        try:
            with self._wiring.channel.subscribe(turn.id, feed):
                yield
        finally:
            with self._lock:
                self._feeds.pop(turn.id, None)
            feed.put(None)

    def _feed_of(self, turn: TurnRow) -> _Feed:
        with self._lock:
            return self._feeds.setdefault(turn.id, _Feed())


async def _within(seconds: float, flag: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await flag.wait()
        flag.clear()
        return True
    return False

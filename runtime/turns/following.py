"""Follows one turn to its reply, in a thread or on an event loop, whoever runs the turn.

A follower hears the turn's events on the channel. Those can be lost, and a turn may be stuck behind
another, so it also polls the store, which alone says when the turn is over.
"""

import asyncio
import math
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol

from pagefault.foundation.errors import ModelError, PagefaultError, StorageError, StoreInterrupted
from pagefault.foundation.tables.work import JOINED, UNFINISHED, TurnRow, TurnStatus
from pagefault.runtime.events import Event, Notice, Reply, TurnEnded, log_notice
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.turns.channel import Listener
from pagefault.runtime.turns.inbox import Inbox

# The first and the longest wait between two polls. Waits grow, or a long queue would spend its time
# on being watched. A follower that may have to run the turn itself stays quick.
_RUNNING_POLLS = (0.05, 0.05)
_WAITING_POLLS = (0.05, 0.2)
_ASYNC_POLLS = (1.0, 8.0)
_UNDER_WAY_SECONDS = 1.0
"""The end of an attempt that has been heard to begin is heard too, unless its process dies."""

_IN_TRANSIT_SECONDS = 1.0
"""The store may be a moment ahead of the events of a turn that ran elsewhere."""
_OUTAGE_SECONDS = 60.0
_MOST_INTERRUPTIONS = 2


@dataclass(frozen=True)
class Quiet:
    """Nothing has happened for a while. A stream should show that it is still open."""


class Runner(Protocol):
    """What a follower needs of `TurnRunner`, which explains each."""

    def run_if_free(self, follower: "Follower") -> Iterable[Event]: ...
    def cancel(self, turn: TurnRow) -> None: ...
    def check_runnable(self, first: TurnRow, behind: TurnRow) -> None: ...


@dataclass(eq=False, repr=False)
class Follower:
    """One caller's view of a turn. Use it once.

    `wait`, `stream` and `follow` run the turn in the caller's thread unless someone else has it,
    and cancel it if they are cut short. The async `reply` and `events` leave the turn to others,
    and need no thread while they wait."""

    turn: TurnRow
    _inbox: Inbox
    _listener: Listener
    _runner: Runner
    setup: Setup | None = None
    """The agent as it was assembled to accept the message, until that may be out of date."""
    _notices: Iterable[Notice] = ()
    began: float = field(default_factory=time.monotonic)
    may_pause: bool = False
    """Its reader may stop reading for any length of time."""
    is_held_up: bool = False
    """Its turn, or one before it, waits for an approval."""
    _read_at: float = field(default_factory=time.monotonic)
    _interruptions: int = 0

    def __post_init__(self) -> None:
        self.turn_id = self.turn.uuid
        """Of the message, even once it has joined another turn."""
        if self.turn.status == TurnStatus.QUEUED and not (self.turn.input_ref or self.turn.error):
            self._listener.since = -math.inf  # All is news, however soon it is over.

    def move_to(self, turn: TurnRow) -> None:
        """Follow the turn that its steering message has joined."""
        self.turn = turn
        self._listener.move_to(turn.id)

    def news(self) -> Iterator[Event]:
        """The events that have been published since the last call."""
        return self._listener.events()

    def wait(self) -> Reply:
        for event in self.follow():
            log_notice(event)
        assert isinstance(event, TurnEnded)
        return event.reply

    def stream(self) -> Generator[Event]:
        """As `follow`, for a reader that takes its time."""
        self.may_pause, self.setup = True, None
        return self.follow()

    def follow(self, *, run: bool = True, seconds: float = math.inf) -> Generator[Event]:
        """Ends with `TurnEnded`, or raises what stopped the turn. Without `run` it leaves the turn
        to others, and raises `TimeoutError` if they have not finished it within `seconds`."""
        polls = _Polls(self._listener, *(_RUNNING_POLLS if run else _WAITING_POLLS), due=True)
        woken, self.began = threading.Event(), time.monotonic()
        with self._listener.waking(lambda _: woken.set()), self._cancelling_if_cut_short():
            yield from self._notices
            while not (reply := polls.final_reply):
                if polls.is_due():
                    if run and self.turn.status in UNFINISHED:
                        with self._outlasting_restarts():
                            yield from self._runner.run_if_free(self)
                    woken.clear()
                    yield from self.news()
                    polls.found(self._outcome(is_runner=run))
                elif time.monotonic() - self.began > seconds:
                    raise TimeoutError
                else:
                    self._listener.hear_others()
                    polls.waited(woken.wait(polls.seconds))
                    woken.clear()
                yield from self.news()
        yield from self._listener.rest_of(reply)
        yield TurnEnded(reply)

    def cancel(self) -> None:
        with suppress(PagefaultError):
            self._runner.cancel(self.turn)

    async def reply(self) -> Reply:
        events = [event async for event in self.events(live=False)]
        return next(event.reply for event in events if isinstance(event, TurnEnded))

    async def events(
        self, *, fill_in: bool = True, live: bool = True
    ) -> AsyncGenerator[Event | Quiet]:
        """Ends with `TurnEnded`, or raises what stopped the turn. With `fill_in`, a reply that was
        written earlier or could not be heard still comes as a `TextDelta`. Unless they are `live`,
        the events may all come at the end."""
        is_settled = self.turn.status not in (TurnStatus.QUEUED, TurnStatus.RUNNING)
        polls, woken = _Polls(self._listener, *_ASYNC_POLLS, due=is_settled), asyncio.Event()
        with self._listener.waking(_waker(woken, live)):
            while True:
                for event in self.news():
                    yield event
                if reply := polls.final_reply:
                    break
                if polls.is_due():
                    polls.found(await asyncio.to_thread(self._outcome_despite_outage))
                    continue
                self._listener.hear_others(live=live)
                was_woken = await _within(polls.seconds, woken)
                if not was_woken and polls.is_slowest:
                    yield Quiet()
                polls.waited(was_woken)
        for event in self._listener.rest_of(reply, fill_in=fill_in):
            yield event
        yield TurnEnded(reply)

    def _outcome(self, is_runner: bool = False) -> Reply | None:
        """None while the turn is on its way."""
        self.turn = turn = self._inbox.get(self.turn.id)
        if turn.stop_reason == JOINED:
            self.move_to(self._inbox.answering(turn))
            return self._outcome(is_runner)  # It may have ended just before we listened.
        # Whoever runs a waiting turn may yet find that its request has lapsed or was withdrawn.
        waits = self.is_held_up if is_runner else turn.status == TurnStatus.WAITING
        never_begins = turn.cancelled and turn.status == TurnStatus.QUEUED
        is_over = waits or never_begins or turn.status not in UNFINISHED
        return self._inbox.reply_of(turn) if is_over else None

    def _outcome_if_stalled(self) -> Reply | None:
        """A follower that runs nothing must be told when its conversation is not moving."""
        if not (first := self._inbox.stalled_at(self.turn.conversation_id)):
            return None
        if first.error:
            raise ModelError(
                f"{first.error} The message is kept, as the turn {self.turn_id}, "
                "and will be tried again."
            )
        if first.status == TurnStatus.WAITING:
            return self._inbox.reply_of(self._inbox.get(self.turn.id))
        self._runner.check_runnable(first, behind=self.turn)
        return None

    def _outcome_despite_outage(self) -> Reply | None:
        """The message is accepted, so its caller waits out a restart of the database."""
        try:
            reply = self._outcome() or self._outcome_if_stalled()
        except StorageError:
            if time.monotonic() - self._read_at > _OUTAGE_SECONDS:
                raise
            return None
        self._read_at = time.monotonic()
        return reply

    @contextmanager
    def _outlasting_restarts(self) -> Iterator[None]:
        """A step that the database server cut off is lost whole, and the turn goes on from the
        one before."""
        try:
            yield
        except StoreInterrupted:
            self._interruptions += 1
            if self._interruptions > _MOST_INTERRUPTIONS:
                raise

    @contextmanager
    def _cancelling_if_cut_short(self) -> Iterator[None]:
        pid = os.getpid()
        try:
            yield
        except (GeneratorExit, KeyboardInterrupt):
            if os.getpid() == pid:  # A forked child's copy of a stream cancels nothing.
                self.cancel()
            raise


class _Polls:
    """Tells a follower when to poll the store, how long to wait, and when it has heard all."""

    def __init__(self, listener: Listener, first: float, longest: float, *, due: bool) -> None:
        self.seconds = first
        self._listener = listener
        self._first = first
        self._longest = longest
        self._is_due = due
        self._was_woken = not due
        self._reply: Reply | None = None
        self._gave_up = False

    @property
    def final_reply(self) -> Reply | None:
        """The reply, once no more events are to be expected."""
        return self._reply if self._gave_up or not self._listener.is_under_way else None

    @property
    def is_slowest(self) -> bool:
        return self.seconds == self._longest

    def is_due(self) -> bool:
        if self._reply:
            return False
        if self._was_woken and self._listener.heard_an_end:
            # A failure shows only once the runner has let go, a moment from now.
            self._is_due, self.seconds = True, self._first / 8
        return self._is_due

    def found(self, reply: Reply | None) -> None:
        self._reply, self._is_due, self._was_woken = reply, False, False
        if reply:
            self.seconds = _IN_TRANSIT_SECONDS

    def waited(self, was_woken: bool) -> None:
        self._was_woken = was_woken
        if not was_woken:
            self._is_due, self._gave_up = True, self._reply is not None
            unhurried = _UNDER_WAY_SECONDS if self._listener.is_under_way else 0
            self.seconds = min(2 * self.seconds, max(self._longest, unhurried))


def _waker(woken: asyncio.Event, on_any_news: bool) -> Callable[[bool], None]:
    loop = asyncio.get_running_loop()

    def wake(has_ended: bool) -> None:
        if on_any_news or has_ended:
            with suppress(RuntimeError):  # The event loop has closed, and the turn goes on.
                loop.call_soon_threadsafe(woken.set)

    return wake


async def _within(seconds: float, flag: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await flag.wait()
        flag.clear()
        return True
    return False

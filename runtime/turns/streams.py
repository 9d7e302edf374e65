"""Takes a turn's events to two kinds of reader: one that may put its stream down, which must not
hold the conversation up, and one on an event loop."""

import asyncio
import math
import os
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from weakref import WeakSet

from pagefault.foundation import forks
from pagefault.runtime.events import Event, TurnEnded
from pagefault.runtime.tooling.tool import caller_loop
from pagefault.runtime.turns.following import Follower
from pagefault.runtime.watch import in_background

_PUT_DOWN_SECONDS = 1.0
_LOOK_SECONDS = 0.5


class Relay:
    """A turn runs in the thread that reads its events. If the reader pauses, the turn goes on in
    the background, and its events are kept in case the reader comes back."""

    def __init__(self, run: Generator[Event]) -> None:
        self._run = run
        self._context = copy_context()
        self._stepping = threading.Lock()
        self._paused_at = math.inf
        self._unread: deque[Event] = deque()
        self._error: BaseException | None = None
        self.has_ended = False

    def events(self) -> Generator[Event]:
        try:
            while not self.has_ended or self._unread:
                self._paused_at = math.inf
                if not self._unread:
                    with self._stepping:
                        if not self._unread:  # The background may just have made a step.
                            self._step()
                self._paused_at = time.monotonic()
                if self._unread:
                    yield self._unread.popleft()
        finally:
            # A step in the background may take minutes. It is left to notice the cancellation.
            self._paused_at = -math.inf
            if not self.has_ended and self._stepping.acquire(blocking=False):
                self.has_ended = True
                self._run.close()
        if self._error:
            raise self._error

    def go_on_if_put_down(self) -> None:
        if self._is_put_down() and not self._stepping.locked():
            run = self._context.copy().run
            threading.Thread(target=run, args=[self._go_on], daemon=True).start()

    def leave_to_parent(self) -> None:
        """Even closing the run would write to the turn, and abort its model's request."""
        forks.keep_for_ever(self._run)
        self.has_ended = True

    def _is_put_down(self) -> bool:
        return not self.has_ended and time.monotonic() - self._paused_at > _PUT_DOWN_SECONDS

    def _go_on(self) -> None:
        while self._is_put_down() and self._stepping.acquire(blocking=False):
            try:
                self._step()
            finally:
                self._stepping.release()

    def _step(self) -> None:
        if not self.has_ended:
            try:
                self._unread.append(next(self._run))
            except StopIteration:
                self.has_ended = True
            except BaseException as error:
                self._error, self.has_ended = error, True
                if not isinstance(error, Exception):
                    raise


class Relays:
    """Those of one runtime. A thread looks after them for as long as there are any."""

    def __init__(self) -> None:
        self._relays: WeakSet[Relay] = WeakSet()
        self._lock = forks.lock()
        self._watched = False
        forks.in_child(self._leave_to_parent)

    def start(self, run: Generator[Event]) -> Generator[Event]:
        relay = Relay(run)
        with self._lock:
            self._relays.add(relay)
            if not self._watched:
                threading.Thread(target=self._watch, daemon=True).start()
                self._watched = True
        return relay.events()

    def _watch(self) -> None:
        watched = True
        while watched:
            time.sleep(_LOOK_SECONDS)
            with self._lock:
                relays = [relay for relay in self._relays if not relay.has_ended]
                self._watched = watched = bool(relays)
            while relays:
                relays.pop().go_on_if_put_down()

    def _leave_to_parent(self) -> None:
        for relay in self._relays:
            relay.leave_to_parent()
        self._relays, self._watched = WeakSet(), False


async def on_event_loop(accept: Callable[[], Follower]) -> AsyncGenerator[Event]:
    """Lets async code drive the synchronous loop, which runs in a thread of its own."""
    loop = asyncio.get_running_loop()
    arrived: asyncio.Queue[Event | BaseException] = asyncio.Queue()
    accepted: Future[Follower] = Future()
    pid = os.getpid()

    def deliver(outcome: Event | BaseException) -> None:
        with suppress(RuntimeError):  # The caller's loop has closed.
            loop.call_soon_threadsafe(arrived.put_nowait, outcome)

    def drive() -> None:
        caller_loop.set(loop)
        try:
            accepted.set_result(accept())
            for event in accepted.result().follow():
                deliver(event)
        except BaseException as error:
            deliver(error)

    in_background(drive)
    event = None
    try:
        while not isinstance(event, TurnEnded):
            if isinstance(event := await arrived.get(), BaseException):
                raise event
            yield event
    finally:
        if not isinstance(event, TurnEnded | BaseException) and os.getpid() == pid:
            # It may be in the middle of being accepted.
            accepted.add_done_callback(lambda _: accepted.result().cancel())

"""Keeps a stream that its reader has put down from holding up a conversation."""

import math
import threading
import time
from collections.abc import Generator
from contextvars import copy_context
from weakref import WeakSet

from pagefault.foundation import forks

_PUT_DOWN_SECONDS = 1.0
_LOOK_SECONDS = 0.5


class Relay:
    """A turn runs in the thread that reads its events. If the reader pauses, the turn goes on in
    the background, and the channel keeps the events in case the reader comes back."""

    def __init__(self, run: Generator[None, None, bool]) -> None:
        self._run = run
        self._context = copy_context()
        self._stepping = threading.Lock()
        self._paused_at = math.inf
        self._outcome: bool | BaseException | None = None

    def steps(self) -> Generator[None, None, bool]:
        try:
            while self._outcome is None:
                self._paused_at = math.inf
                with self._stepping:
                    self._step()
                self._paused_at = time.monotonic()
                yield
        finally:
            # A step in the background may take minutes. It is left to notice the cancellation.
            self._paused_at = -math.inf
            if self._outcome is None and self._stepping.acquire(blocking=False):
                self._outcome = False
                self._run.close()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    @property
    def has_ended(self) -> bool:
        return self._outcome is not None

    def go_on_if_put_down(self) -> None:
        if self._is_put_down() and not self._stepping.locked():
            run = self._context.copy().run
            threading.Thread(target=run, args=[self._go_on], daemon=True).start()

    def leave_to_parent(self) -> None:
        """Even closing the run would write to the turn, and hang up on its model."""
        forks.keep_for_ever(self._run)
        self._outcome = True

    def _is_put_down(self) -> bool:
        return self._outcome is None and time.monotonic() - self._paused_at > _PUT_DOWN_SECONDS

    def _go_on(self) -> None:
        while self._is_put_down() and self._stepping.acquire(blocking=False):
            try:
                self._step()
            finally:
                self._stepping.release()

    def _step(self) -> None:
        if self._outcome is None:
            try:
                next(self._run)
            except StopIteration as end:
                self._outcome = bool(end.value)
            except BaseException as error:
                self._outcome = error
                if not isinstance(error, Exception):
                    raise


class Relays:
    """Those of one runtime. A thread looks after them for as long as there are any."""

    def __init__(self) -> None:
        self._relays: WeakSet[Relay] = WeakSet()
        self._lock = forks.lock()
        self._watched = False
        forks.in_child(self._leave_to_parent)

    def start(self, run: Generator[None, None, bool]) -> Relay:
        relay = Relay(run)
        with self._lock:
            self._relays.add(relay)
            if not self._watched:
                threading.Thread(target=self._watch, daemon=True).start()
                self._watched = True
        return relay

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

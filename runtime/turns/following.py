"""Lets async code follow turns that the worker runs, with no thread for each follower."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import ConflictError, ModelError, StorageError
from pagefault.foundation.tables.work import TurnRow, TurnStatus
from pagefault.runtime.events import Event, Reply, TurnEnded
from pagefault.runtime.turns.inbox import TURNS

# Polling finds a turn that cannot be heard, or is stuck behind another.
# That slows as the wait grows, or a long queue would spend its time on being watched.
_FIRST_POLL_SECONDS = 1.0
_LAST_POLL_SECONDS = 8.0
_OUTAGE_SECONDS = 60.0
_SETTLED = (TurnStatus.DONE, TurnStatus.PARKED, TurnStatus.WAITING)


@dataclass(frozen=True)
class Quiet:
    """Nothing has happened for a while. A stream should show that it is still open."""


class Following:
    """One caller's view of a turn. Dropping it leaves the turn running."""

    def __init__(self, wiring: Wiring, turn: TurnRow) -> None:
        self.turn_id = turn.uuid
        self._wiring = wiring
        self._key = turn.id
        self._was_settled = turn.status in _SETTLED
        self._read_at = time.monotonic()
        self._listener = wiring.channel.listen(turn.id)

    async def reply(self) -> Reply:
        events = [event async for event in self._follow(eagerly=False)]
        return next(event.reply for event in events if isinstance(event, TurnEnded))

    def events(self, *, fill_in: bool = True) -> AsyncGenerator[Event | Quiet]:
        """Ends with `TurnEnded`, or raises what stopped the turn. With `fill_in`, a reply that was
        written earlier or could not be heard still comes as a `TextDelta`."""
        return self._follow(eagerly=True, fill_in=fill_in)

    async def _follow(self, eagerly: bool, fill_in: bool = False) -> AsyncGenerator[Event | Quiet]:
        listener, patience, reply = self._listener, _FIRST_POLL_SECONDS, None
        look = self._was_settled
        with self._waking(eagerly) as woken:
            while True:
                for event in listener.events():
                    yield event
                if listener.heard_an_end and not look:
                    # A failure shows only once the worker has let go, a moment from now.
                    look, patience = True, _FIRST_POLL_SECONDS / 8
                if look and not reply and (reply := await asyncio.to_thread(self._look)):
                    patience = _FIRST_POLL_SECONDS
                    continue
                # The store may be a moment ahead of the events of a turn that ran elsewhere.
                if reply and not listener.is_under_way:
                    break
                if look := not await _within(patience, woken):
                    if reply:
                        break
                    if patience == _LAST_POLL_SECONDS:
                        yield Quiet()
                    patience = min(2 * patience, _LAST_POLL_SECONDS)
        for event in (*listener.events(), *listener.rest_of(reply, fill_in=fill_in)):
            yield event
        yield TurnEnded(reply)

    @contextmanager
    def _waking(self, eagerly: bool) -> Iterator[asyncio.Event]:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake(ended: bool) -> None:
            if eagerly or ended:
                with suppress(RuntimeError):  # The server has stopped, and the turn goes on.
                    loop.call_soon_threadsafe(woken.set)

        with self._listener.waking(wake):
            yield woken

    def _look(self) -> Reply | None:
        """The message is accepted, so its caller waits out a restart of the database."""
        try:
            reply = self._outcome()
        except StorageError:
            if time.monotonic() - self._read_at > _OUTAGE_SECONDS:
                raise
            return None
        self._read_at = time.monotonic()
        return reply

    def _outcome(self) -> Reply | None:
        """None while the turn is on its way."""
        wiring = self._wiring
        turn = wiring.inbox.get(self._key)
        if turn.status in _SETTLED or (turn.cancelled and turn.input):
            return wiring.runner.reply_of(turn)
        if not wiring.queue.is_resting(TURNS, turn.conversation_id):
            return None
        if not (first := wiring.inbox.next(turn.conversation_id)):
            return None
        kept = f"The message is kept, as the turn {turn.uuid}"
        if first.error:
            raise ModelError(f"{first.error} {kept}, and will be tried again.")
        if first.status == TurnStatus.WAITING:
            return wiring.runner.reply_of(wiring.inbox.get(turn.id))
        setup = wiring.assembler.view(turn.conversation_id).setup
        age = abs(wiring.clock.now() - first.created_at).total_seconds()
        if setup.missing_tools.intersection(first.tools) and age > wiring.queue.lease_seconds:
            raise ConflictError(
                f"{kept}, but the turn {first.uuid} needs tools that the server cannot load. "
                "Cancel that one, or run the program that sent it."
            )
        return None


async def _within(seconds: float, flag: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await flag.wait()
        flag.clear()
        return True
    return False

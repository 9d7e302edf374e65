"""Runs a conversation's turns in order under its lease, and lets callers follow one of them."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from queue import Empty, SimpleQueue
from weakref import WeakValueDictionary

from pagefault.foundation.clock import Clock
from pagefault.foundation.errors import ConflictError, ModelError, PagefaultError
from pagefault.foundation.tables.approvals import ApprovalRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.runtime import dispatch
from pagefault.runtime.approvals import ApprovalDesk
from pagefault.runtime.attempt import Audience, attempt
from pagefault.runtime.caller import ModelCaller
from pagefault.runtime.channel import Channel
from pagefault.runtime.events import Event, Reply, TextDelta, TurnEnded
from pagefault.runtime.inbox import TURNS, UNFINISHED, Inbox
from pagefault.runtime.ledger import Ledger
from pagefault.runtime.queue import Lease, LeaseLost, WorkQueue
from pagefault.runtime.relay import Relay
from pagefault.runtime.run import Hold, Run
from pagefault.runtime.view import View
from pagefault.runtime.watch import Watch

_POLL_SECONDS = 0.05
_RETRY_AFTER = timedelta(minutes=1)


@dataclass
class _Follower:
    turn_id: int
    heard: SimpleQueue[Event | None]
    patient_until: float
    """How long an earlier turn may wait for a process that has its tools."""
    held_up: bool = False
    """Its turn, or one before it, waits for an approval."""


@dataclass
class TurnRunner:
    clock: Clock
    queue: WorkQueue
    inbox: Inbox
    approvals: ApprovalDesk
    ledger: Ledger
    caller: ModelCaller
    channel: Channel
    view_of: Callable[[int], View]
    """Assembles a conversation's agent, as it is set up now."""
    observe: Callable[[TurnRow], AbstractContextManager[object]] = nullcontext
    """Entered for each attempt at a turn."""
    _relays: WeakValueDictionary[int, Relay] = field(default_factory=WeakValueDictionary)
    """By conversation, the turns that followers in this process are running."""

    def follow(self, turn: TurnRow) -> Generator[Event]:
        """Yield the turn's events, running it and those before it unless someone else is.
        Closing the generator early cancels the turn."""
        streamed = False
        heard: SimpleQueue[Event | None] = SimpleQueue()
        with self.channel.subscribe(turn.id, heard):
            follower = _Follower(turn.id, heard, time.monotonic() + self.queue.lease_seconds)
            try:
                while turn.status in UNFINISHED or not heard.empty():
                    with closing(self._advance(turn, follower)) as events:
                        for event in events:
                            streamed |= isinstance(event, TextDelta)
                            yield event
                    turn = self.inbox.get(turn.id)
                    if follower.held_up or (turn.cancelled and turn.status == "queued"):
                        break
            except (GeneratorExit, KeyboardInterrupt):
                with suppress(PagefaultError):
                    self.cancel(turn)
                raise
        reply = self.reply_of(turn)
        if reply.text and not streamed:
            yield TextDelta(reply.text)
        yield TurnEnded(reply)

    def work(self, lease: Lease) -> None:
        """Run a conversation's turns for nobody in particular. A failure is kept on its turn."""
        for _ in self._drain(lease, None):
            pass

    def cancel(self, turn: TurnRow) -> None:
        """Whoever runs the turn will see the mark. If nobody does, it is closed here."""
        self.inbox.change(turn, cancelled=True)
        first = self.inbox.next(turn.conversation_id)
        if (
            first
            and first.id == turn.id
            and (lease := self.queue.claim(TURNS, turn.conversation_id))
        ):
            list(self._drain(lease, _Follower(turn.id, SimpleQueue(), 0)))

    def make_held_write(self, held: ApprovalRow) -> None:
        """It needs no lease, since it leaves the window alone."""
        turn = self.inbox.get(held.written_in or 0)
        view = self.view_of(turn.conversation_id)
        write, watch = view.setup.memory.db.write, Watch(self.clock)
        run = Run(
            view,
            lambda: view.setup,
            write,
            self.caller,
            watch,
            turn.id,
            turn,
            self.inbox,
            self.approvals,
        )
        dispatch.make_held_write(run, held)

    def reply_of(self, turn: TurnRow) -> Reply:
        if turn.status == "parked":
            raise ModelError(f"{turn.error} The message is kept, as the parked turn {turn.uuid}.")
        text = (
            turn.reply_ref
            and self.view_of(turn.conversation_id).setup.memory.find(turn.reply_ref).text
        )
        usage = self.ledger.usage_of(turn.id)
        reason = turn.stop_reason or ("cancelled" if turn.cancelled else "approval")
        return Reply(text or "", reason, usage, turn.uuid)

    @contextmanager
    def holding(self, conversation_id: int) -> Iterator[Hold]:
        """Hold a conversation between turns, waiting for the one that is running."""
        while not (lease := self.queue.claim(TURNS, conversation_id)):
            self._unblock(conversation_id)
            time.sleep(_POLL_SECONDS)
        turn = None
        try:
            turn = self.inbox.next(conversation_id)
            live = turn.id if turn and turn.status != "queued" else None
            yield self._hold(lease, self.view_of(conversation_id), Watch(self.clock), live)
        finally:
            self.queue.release(lease, self.clock.now() if turn else None)

    def _advance(self, turn: TurnRow, follower: _Follower) -> Generator[Event]:
        lease = self.queue.claim(TURNS, turn.conversation_id) if follower.heard.empty() else None
        if lease:
            self._relays[turn.conversation_id] = relay = Relay(self._drain(lease, follower))
            if (yield from relay.events()):
                return
        elif follower.heard.empty():
            self._unblock(turn.conversation_id)
        with suppress(Empty):
            event = follower.heard.get(timeout=_POLL_SECONDS)
            while event:
                yield event
                event = follower.heard.get_nowait()

    def _unblock(self, conversation_id: int) -> None:
        """Some holders of a conversation would never let go of it by themselves."""
        run, _ = dispatch.running_call.get((None, None))
        if run and run.inbox is self.inbox and run.turn.conversation_id == conversation_id:
            raise ConflictError(
                "A tool cannot wait for the conversation that called it. A message that it sent "
                "is answered after this turn. Use submit, or another conversation."
            )
        if relay := self._relays.get(conversation_id):
            relay.run_if_put_down()

    def _drain(self, lease: Lease, follower: _Follower | None) -> Generator[Event, None, bool]:
        """Run turns until the follower's has ended, or all have. False if one must wait."""
        again: datetime | None = self.clock.now()
        try:
            while turn := self.inbox.next(lease.target):
                if follower and turn.id > follower.turn_id and not self._is_unfinished(follower):
                    return True
                if turn.status == "waiting" and not self._withdraws(turn):
                    if follower:
                        follower.held_up = True
                    break
                with self.observe(turn):
                    ended = yield from self._attempt(lease, turn, follower)
                self.channel.publish(turn.id, None, but=follower.heard if follower else None)
                if not ended:
                    again = self.clock.now() + _RETRY_AFTER * turn.attempts**2
                    return False
            again = None
        except LeaseLost:
            pass
        finally:
            self.queue.release(lease, again and max(again, self.clock.now() + timedelta(seconds=1)))
        return True

    def _attempt(
        self, lease: Lease, turn: TurnRow, follower: _Follower | None
    ) -> Generator[Event, None, bool]:
        view = self.view_of(turn.conversation_id)
        cancelled = partial(self.inbox.is_cancelled, turn.id)
        watch = Watch(self.clock, view.setup.settings.max_seconds, cancelled)
        hold = self._hold(lease, view, watch, turn.id)
        run = Run(**vars(hold), turn=turn, inbox=self.inbox, approvals=self.approvals)
        audience = Audience(
            partial(self.channel.publish, turn.id, but=follower.heard if follower else None),
            follows=follower is not None and follower.turn_id == turn.id,
            behind=follower is not None and follower.turn_id != turn.id,
            patient=follower is None or time.monotonic() < follower.patient_until,
        )
        return attempt(run, audience)

    def _withdraws(self, turn: TurnRow) -> bool:
        """A new message from the user cancels a turn that waits for their approval."""
        if not turn.cancelled and self.approvals.is_passed_over(turn):
            self.inbox.change(turn, cancelled=True)
        return turn.cancelled

    def _hold(self, lease: Lease, view: View, watch: Watch, turn_id: int | None) -> Hold:
        commit = partial(self.queue.fenced, lease)
        return Hold(
            view, lambda: self.view_of(lease.target).setup, commit, self.caller, watch, turn_id
        )

    def _is_unfinished(self, follower: _Follower) -> bool:
        return self.inbox.get(follower.turn_id).status in UNFINISHED

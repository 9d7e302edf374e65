"""Runs a conversation's turns in order under its lease, and lets callers follow one of them."""

import logging
import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from pagefault.foundation import lanes
from pagefault.foundation.clock import Clock
from pagefault.foundation.errors import (
    ConflictError,
    LimitError,
    ModelError,
    PagefaultError,
    StorageError,
    StoreInterrupted,
)
from pagefault.foundation.tables.approvals import ApprovalRow
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.foundation.text import one_line
from pagefault.runtime import dispatch, transcript
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.events import Event, Reply, TurnEnded
from pagefault.runtime.loop import run_turn
from pagefault.runtime.model import RejectedError, TransientError, UnreachableError
from pagefault.runtime.prompt.view import LeasedConversation, View
from pagefault.runtime.run import Run
from pagefault.runtime.spending.ledger import Ledger
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.channel import Channel
from pagefault.runtime.turns.feed import Listener
from pagefault.runtime.turns.inbox import TURNS, Inbox
from pagefault.runtime.turns.relay import Relays
from pagefault.runtime.watch import Watch
from pagefault.runtime.work.queue import Lease, LeaseLost, WorkQueue

_POLL_SECONDS = 0.05
_IN_TRANSIT_SECONDS = 1.0
_MOST_INTERRUPTIONS = 2
_SLICE_SECONDS = 5.0
"""For how long a worker goes on to a conversation's next turn, before others get the thread."""
_HEAD_START = timedelta(seconds=1)
_RETRY_AFTER = timedelta(minutes=1)


@dataclass
class _Follower:
    turn_id: int
    patient_until: float
    """How long an earlier turn may wait for a process that has its tools."""
    held_up: bool = False
    """Its turn, or one before it, waits for an approval."""
    interruptions: int = 0

    @contextmanager
    def outlasting_restarts(self) -> Iterator[None]:
        """A step that the database server cut off is lost whole, and the turn goes on from the
        one before."""
        try:
            yield
        except StoreInterrupted:
            self.interruptions += 1
            if self.interruptions > _MOST_INTERRUPTIONS:
                raise


@dataclass
class TurnRunner:
    clock: Clock
    queue: WorkQueue
    inbox: Inbox
    approvals: ApprovalStore
    ledger: Ledger
    caller: ModelCaller
    channel: Channel
    view_of: Callable[[int], View]
    """Assembles a conversation's agent, as it is set up now."""
    observe: Callable[[TurnRow], AbstractContextManager[object]] = nullcontext
    """Entered for each attempt at a turn."""
    _relays: Relays = field(default_factory=Relays)

    def follow(self, turn: TurnRow, first: Iterable[Event] = ()) -> Generator[Event]:
        """Yield the turn's events, running it and those before it unless someone else is.
        Closing the generator early cancels the turn."""
        follower = _Follower(turn.id, time.monotonic() + self.queue.lease_seconds)
        listener, news = self.channel.listen(turn.id), threading.Event()
        pid = os.getpid()
        with listener.waking(lambda _: news.set()):
            try:
                yield from first
                while turn.status in UNFINISHED:
                    steps = self._advance(turn, follower, listener, news)
                    with follower.outlasting_restarts(), closing(steps):
                        for _ in steps:
                            news.clear()
                            yield from listener.events()
                    turn = self.inbox.get(turn.id)
                    if follower.held_up or (turn.cancelled and turn.status == TurnStatus.QUEUED):
                        break
                yield from listener.events()
                # The store may be a moment ahead of the events of a turn that ran elsewhere.
                while listener.is_under_way and news.wait(_IN_TRANSIT_SECONDS):
                    news.clear()
                    yield from listener.events()
            except (GeneratorExit, KeyboardInterrupt):
                if os.getpid() == pid:  # A forked child's copy of a stream cancels nothing.
                    with suppress(PagefaultError):
                        self.cancel(turn)
                raise
        reply = self.reply_of(turn)
        yield from listener.rest_of(reply)
        yield TurnEnded(reply)

    def work(self, lease: Lease) -> None:
        """Run a conversation's turns for nobody in particular. A failure is kept on its turn."""
        for _ in self._drain(lease, None):
            pass

    def cancel(self, turn: TurnRow) -> None:
        """Whoever runs the turn will see the mark. If nobody does, it is closed here."""
        self.inbox.mark_cancelled(turn)
        first = self.inbox.next(turn.conversation_id)
        if (
            first
            and first.id == turn.id
            and (lease := self.queue.claim(TURNS, turn.conversation_id))
        ):
            list(self._drain(lease, _Follower(turn.id, 0)))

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
        if notice := dispatch.make_held_write(run, held).notice:
            log.warning("%s", notice)

    def reply_of(self, turn: TurnRow) -> Reply:
        if turn.status == TurnStatus.PARKED:
            raise ModelError(f"{turn.error} The message is kept, as the parked turn {turn.uuid}.")
        usage = self.ledger.usage_of(turn.id)
        reason = turn.stop_reason or ("cancelled" if turn.cancelled else "approval")
        return Reply(self.inbox.reply_text(turn), reason, usage, turn.uuid)

    @contextmanager
    def holding(self, conversation_id: int) -> Iterator[LeasedConversation]:
        """Hold a conversation between turns, waiting for the one that is running."""
        while not (lease := self.queue.claim(TURNS, conversation_id)):
            self._refuse_deadlock(conversation_id)
            time.sleep(_POLL_SECONDS)
        turn = None
        try:
            turn = self.inbox.next(conversation_id)
            live = turn.id if turn and turn.status != TurnStatus.QUEUED else None
            yield self._hold(lease, self.view_of(conversation_id), Watch(self.clock), live)
        finally:
            self.queue.release(lease, self.clock.now() if turn else None)

    def _advance(
        self, turn: TurnRow, follower: _Follower, listener: Listener, news: threading.Event
    ) -> Generator[None]:
        """Run the conversation, or wait a moment for whoever does. Pauses when there is news."""
        if lease := self.queue.claim(TURNS, turn.conversation_id):
            if (yield from self._relays.start(self._drain(lease, follower)).steps()):
                return
        else:
            self.channel.hear_others()
            self._refuse_deadlock(turn.conversation_id)
        until = time.monotonic() + _POLL_SECONDS
        while (left := until - time.monotonic()) > 0 and news.wait(left):
            yield
            if listener.heard_an_end:
                return

    def _refuse_deadlock(self, conversation_id: int) -> None:
        run, _ = dispatch.running_call.get((None, None))
        if run and run.inbox is self.inbox and run.turn.conversation_id == conversation_id:
            raise ConflictError(
                "A tool cannot wait for the conversation that called it. A message that it sent "
                "is answered after this turn. Use submit, or another conversation."
            )

    def _drain(self, lease: Lease, follower: _Follower | None) -> Generator[None, None, bool]:
        """Run turns until the follower's has ended, or all have. False if one must wait."""
        rest: timedelta | None = _HEAD_START
        until = time.monotonic() + _SLICE_SECONDS
        try:
            while turn := self.inbox.next(lease.target):
                if follower and turn.id > follower.turn_id and not self._is_unfinished(follower):
                    return True
                if not follower and time.monotonic() > until:
                    rest = timedelta(0)
                    return True
                if turn.status == TurnStatus.WAITING and not self._withdraws(turn):
                    if follower:
                        follower.held_up = True
                    break
                if not (yield from self._attempt(lease, turn, follower)):
                    rest = max(_HEAD_START, _RETRY_AFTER * turn.attempts**2)
                    return False
            rest = None
        except LeaseLost:
            pass
        finally:
            self.queue.release(lease, None if rest is None else self.clock.now() + rest)
        return True

    def _attempt(
        self, lease: Lease, turn: TurnRow, follower: _Follower | None
    ) -> Generator[None, None, bool]:
        with self.channel.publishing(turn.id, lease.fence) as publish, self.observe(turn):
            view = self.view_of(turn.conversation_id)
            cancelled = partial(self.inbox.is_cancelled, turn.id)
            watch = Watch(self.clock, view.setup.settings.max_seconds, cancelled)
            leased = self._hold(lease, view, watch, turn.id)
            run = Run(**vars(leased), turn=turn, inbox=self.inbox, approvals=self.approvals)
            caller = _Caller(
                publish,
                follows=follower is not None and follower.turn_id == turn.id,
                behind=follower is not None and follower.turn_id != turn.id,
                patient=follower is None or time.monotonic() < follower.patient_until,
            )
            return (yield from attempt(run, caller))

    def _withdraws(self, turn: TurnRow) -> bool:
        """A new message from the user cancels a turn that waits for their approval."""
        if not turn.cancelled and self.approvals.is_passed_over(turn):
            self.inbox.mark_cancelled(turn)
        return turn.cancelled

    def _hold(
        self, lease: Lease, view: View, watch: Watch, turn_id: int | None
    ) -> LeasedConversation:
        commit = partial(self.queue.fenced, lease, lanes.agent(view.setup.memory.agent_id))
        return LeasedConversation(
            view, lambda: self.view_of(lease.target).setup, commit, self.caller, watch, turn_id
        )

    def _is_unfinished(self, follower: _Follower) -> bool:
        return self.inbox.get(follower.turn_id).status in UNFINISHED


MOST_ATTEMPTS = 3

log = logging.getLogger("pagefault")


@dataclass(frozen=True)
class _Caller:
    """Who waits for the turn."""

    publish: Callable[[Event], None]
    follows: bool
    """The caller asked for this turn, and gets its events."""
    behind: bool
    """The caller asked for a later one."""
    patient: bool
    """It may be left to a process that has its tools."""


def attempt(run: Run, caller: _Caller) -> Generator[None, None, bool]:
    """Pauses after each event that its caller follows. True if the turn has ended, one way or
    another, or waits for an approval."""
    turn = run.turn
    if not turn.cancelled and (missing := run.setup.missing_tools.intersection(turn.tools)):
        needs = f"It needs {', '.join(sorted(missing))}"
        if caller.patient:
            if turn.job and not turn.error:
                with run.commit():
                    run.inbox.change(turn, error=f"{needs}, and waits for a process that has them.")
            return False
        cause = f"{needs}, which this process cannot load."
        transcript.stop(run, "error", f"{cause} Retry it from the program that has them.")
        return True
    if turn.attempts > MOST_ATTEMPTS:
        transcript.stop(run, "error", turn.error or "Its process died each time that it was run.")
        return True

    try:
        if turn.status != TurnStatus.QUEUED or turn.error:
            with run.commit():
                run.inbox.change(turn, attempts=turn.attempts + 1, error=None)
        with closing(run_turn(run)) as events:
            for event in events:
                caller.publish(event)
                if caller.follows:
                    yield
    except (GeneratorExit, KeyboardInterrupt):
        if caller.follows:
            with suppress(PagefaultError):
                transcript.stop(run, "cancelled")
        raise
    except (LeaseLost, StorageError):
        raise
    except Exception as error:
        return _failed(run, error, caller)
    return True


def _failed(run: Run, error: Exception, caller: _Caller) -> bool:
    known = isinstance(error, PagefaultError)
    cause = one_line(str(error) if known else repr(error), 600)
    hopeless = isinstance(error, RejectedError | LimitError) or not known
    # A dead server or a wrong key would fail the next turn too, so parking gains nothing.
    its_own = isinstance(error, TransientError) and not isinstance(error, UnreachableError)
    if hopeless or (caller.behind and its_own) or run.turn.attempts >= MOST_ATTEMPTS:
        transcript.stop(run, "error", cause)
        if caller.follows and not known:
            raise error
        if not known:
            # Not `cause`: the server's log can leave out only the error's exact words.
            log.error("Turn %d was parked: %r", run.turn.id, error, exc_info=error)
        return True
    with run.commit():
        run.inbox.change(run.turn, error=cause)
    if caller.follows or caller.behind:
        raise ModelError(f"{cause} The message is kept, and will be tried again.") from error
    return False

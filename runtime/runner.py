"""Runs a conversation's turns in order under its lease, for a follower or for a worker."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial

from pagefault.foundation import lanes
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import (
    ConflictError,
    LimitError,
    ModelError,
    PagefaultError,
    StorageError,
)
from pagefault.foundation.tables.work import UNFINISHED, ApprovalRow, TurnRow, TurnStatus
from pagefault.foundation.text import one_line
from pagefault.runtime import dispatch, transcript, typed_output
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.events import Event, Steered
from pagefault.runtime.loop import run_turn
from pagefault.runtime.model import RejectedError, TransientError, UnreachableError
from pagefault.runtime.prompt.pager import PREPARING
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.prompt.view import LeasedConversation, View
from pagefault.runtime.run import AgentSource, Run
from pagefault.runtime.scheduler.runs import JobRuns
from pagefault.runtime.tooling.tool import Injected
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.channel import Channel
from pagefault.runtime.turns.first_use import FirstUse
from pagefault.runtime.turns.following import Follower
from pagefault.runtime.turns.inbox import Inbox, Submission
from pagefault.runtime.turns.streams import Relays
from pagefault.runtime.turns.table import TURNS
from pagefault.runtime.watch import Watch
from pagefault.runtime.work.queue import Lease, LeaseLost, WorkQueue

MOST_ATTEMPTS = 3

_POLL_SECONDS = 0.05
_SLICE_SECONDS = 5.0
"""For how long a worker goes on to a conversation's next turn, before others get the thread."""
_SHORTEST_REST = timedelta(seconds=1)
_RETRY_AFTER = timedelta(minutes=1)

log = logging.getLogger("pagefault")

Observer = Callable[[TurnRow], AbstractContextManager[object]]


@dataclass
class TurnRunner:
    db: Database
    clock: Clock
    queue: WorkQueue
    inbox: Inbox
    approvals: ApprovalStore
    job_runs: JobRuns
    caller: ModelCaller
    channel: Channel
    agents: AgentSource
    first_use: FirstUse
    tool_context: Callable[[TurnRow, str], Injected]
    _observers: list[Observer] = field(default_factory=list)
    _relays: Relays = field(default_factory=Relays)

    def accept(self, agent_id: int, submission: Submission, *, followed: bool = True) -> Follower:
        """Commit a message. Unless it is `followed`, a worker may take it at once."""
        setup = self.agents.setup_of(agent_id)
        typed_output.check_fit(setup, submission.output)
        turn = self.inbox.accept(setup.memory, submission, setup.own_tools, followed=followed)
        listener = self.channel.listen(turn.id)
        return Follower(turn, self.inbox, listener, self, setup, self.first_use.notices(setup))

    def hand_over(self, agent_id: int, submission: Submission) -> Follower:
        """Commit a remote caller's message for a worker, unless the queue is full."""
        setup = self.agents.setup_of(agent_id)
        typed_output.check_fit(setup, submission.output)
        with self.db.write_in(lanes.agent(agent_id)):
            turn = self.inbox.accept(setup.memory, submission, setup.own_tools, limit_backlog=True)
            return self.follower(turn)  # Before the commit, since the worker may begin right after.

    def follower(self, turn: TurnRow) -> Follower:
        return Follower(turn, self.inbox, self.channel.listen(turn.id), self)

    def run_if_free(self, follower: Follower) -> Iterable[Event]:
        """The events of running the follower's turn, after those before it. There are none if
        someone else has the conversation. Iterate them at once, which releases the lease."""
        conversation_id = follower.turn.conversation_id
        if lease := self.queue.claim(TURNS, conversation_id):
            events = self._run_in_order(lease, follower)
            return self._relays.start(events) if follower.may_pause else events
        follower.setup = None  # The agent may change while it waits.
        self._refuse_deadlock(conversation_id)
        return ()

    def work(self, lease: Lease) -> None:
        """Run a conversation's turns for nobody in particular. A failure is kept on its turn."""
        list(self._run_in_order(lease, None))

    def cancel(self, turn: TurnRow) -> None:
        """Whoever runs the turn will see the mark. If nobody does, it is closed here."""
        turn = self.inbox.answering(self.inbox.get(turn.id))
        self.inbox.mark_cancelled(turn)
        first = self.inbox.next(turn.conversation_id)
        is_next = first and first.id == turn.id
        if is_next and (lease := self.queue.claim(TURNS, turn.conversation_id)):
            list(self._run_in_order(lease, self.follower(turn)))

    def decide(self, agent_id: int, id: str, approved: bool, note: str = "") -> ApprovalRow:
        """Record the user's decision. A held write that is approved commits with it, so the
        request stays open if the write fails."""
        with self.db.write():
            request = self.approvals.decide(agent_id, id, approved, note)
            if approved and request.turn_id is None:
                turn = self.inbox.get(request.written_in or 0)
                # It needs no lease, since it leaves the window alone.
                dispatch.make_held_write(self._run_of(turn, None), request)
        return request

    def can_run(self, turn: TurnRow) -> bool:
        """Whether this process has the tools that the turn needs."""
        setup = self.agents.view(turn.conversation_id).setup
        return setup.missing_tools.isdisjoint(turn.tools)

    def check_runnable(self, first: TurnRow, behind: TurnRow) -> None:
        """Raises if `first` lacks tools here, and no other process has taken it in good time."""
        age = abs(self.clock.now() - first.created_at).total_seconds()
        if age > self.queue.lease_seconds and not self.can_run(first):
            raise ConflictError(
                f"The message is kept, as the turn {behind.uuid}, but the turn {first.uuid} needs "
                "tools that the server cannot load. Cancel that one, or run the program that "
                "sent it."
            )

    @contextmanager
    def holding(self, conversation_id: int) -> Iterator[LeasedConversation]:
        """Lease a conversation between turns, waiting for the one that is running."""
        while not (lease := self.queue.claim(TURNS, conversation_id)):
            self._refuse_deadlock(conversation_id)
            time.sleep(_POLL_SECONDS)
        with self.under(lease) as leased:
            yield leased

    @contextmanager
    def under(self, lease: Lease) -> Iterator[LeasedConversation]:
        """As `holding`, with the conversation's lease in hand. It releases that."""
        conversation_id, turn = lease.target, None
        try:
            turn = self.inbox.next(conversation_id)
            begun = turn.id if turn and turn.status != TurnStatus.QUEUED else None
            yield self._leased(self.agents.view(conversation_id), lease, Watch(self.clock), begun)
        finally:
            self.queue.release(lease, self.clock.now() if turn else None)

    @contextmanager
    def observing(self, observer: Observer) -> Iterator[None]:
        """Inside it, `observer` is entered around each attempt at a turn."""
        self._observers.append(observer)
        try:
            yield
        finally:
            self._observers.remove(observer)

    def _run_in_order(self, lease: Lease, follower: Follower | None) -> Generator[Event]:
        """Run turns until the follower's has ended, or all have, or one must wait."""
        rest: timedelta | None = _SHORTEST_REST
        until = time.monotonic() + _SLICE_SECONDS
        try:
            while turn := self.inbox.next(lease.target):
                if follower and turn.id > follower.turn.id and self._has_ended(follower.turn):
                    return
                if not follower and time.monotonic() > until:
                    rest = timedelta(0)
                    return
                if turn.status == TurnStatus.WAITING and not self._withdraws(turn):
                    if follower:
                        follower.is_held_up = True
                    break
                if not (yield from self._attempt(lease, turn, follower)):
                    rest = max(_SHORTEST_REST, _RETRY_AFTER * turn.attempts**2)
                    return
            rest = None
        except LeaseLost:
            pass
        finally:
            self.queue.release(lease, None if rest is None else self.clock.now() + rest)

    def _attempt(
        self, lease: Lease, turn: TurnRow, follower: Follower | None
    ) -> Generator[Event, None, bool]:
        """Yields the turn's events if it is the follower's own. True if the turn has ended, one
        way or another, or waits for an approval."""
        own = follower if follower and follower.turn.id == turn.id else None
        with self.channel.publishing(turn.id, lease.fence) as publish, self._observed(turn):
            run = self._run_of(turn, lease, follower.setup if follower else None)
            if follower:
                follower.setup = None
            if not turn.cancelled and not run.setup.missing_tools.isdisjoint(turn.tools):
                waited = time.monotonic() - follower.began if follower else 0
                return _lacking_tools(run, gives_up=waited >= self.queue.lease_seconds)
            if turn.attempts > MOST_ATTEMPTS:
                died = "Its process died each time that it was run."
                transcript.stop(run, "error", turn.error or died)
                return True
            try:
                _count_retry(run)
                with closing(run_turn(run)) as events:
                    for event in events:
                        publish(event)
                        if isinstance(event, Steered):
                            own = self._share(run, lease, event, follower) or own
                        if own:
                            yield from own.news()
            except (GeneratorExit, KeyboardInterrupt):
                if own:
                    with suppress(PagefaultError):
                        transcript.stop(run, "cancelled")
                raise
            except (LeaseLost, StorageError):
                raise
            except Exception as error:
                return _failed(run, error, follower)
        return True

    def _share(
        self, run: Run, lease: Lease, steered: Steered, follower: Follower | None
    ) -> Follower | None:
        """Bring a steering message's followers to the turn. Returns `follower` if it is one."""
        self.channel.nudge(self.inbox.find(run.memory.agent_id, steered.turn_id).id, lease.fence)
        if not follower or follower.turn.uuid != steered.turn_id:
            return None
        follower.move_to(run.turn)
        return follower

    def _run_of(self, turn: TurnRow, lease: Lease | None, setup: Setup | None = None) -> Run:
        view = replace(self.agents.view(turn.conversation_id, setup), allowed=turn.allowed)
        cancelled = partial(self.inbox.is_cancelled, turn.id)
        hint = self.channel.cancellation_hint(turn.id)
        watch = Watch(self.clock, view.setup.settings.max_seconds, cancelled, hint)
        return Run(
            **vars(self._leased(view, lease, watch, turn.id)),
            turn=turn,
            agents=self.agents,
            inbox=self.inbox,
            approvals=self.approvals,
            job_runs=self.job_runs,
            queue=self.queue,
            tool_context=self.tool_context,
            follower_of=self.follower,
        )

    def _leased(
        self, view: View, lease: Lease | None, watch: Watch, turn_id: int | None
    ) -> LeasedConversation:
        agent_id = view.memory.agent_id
        commit = (
            partial(self.queue.fenced, lease, lanes.agent(agent_id)) if lease else self.db.write
        )
        is_preparing = partial(self.queue.is_held, PREPARING, view.working.conversation_id)
        return LeasedConversation(view, commit, self.caller, watch, turn_id, is_preparing)

    @contextmanager
    def _observed(self, turn: TurnRow) -> Iterator[None]:
        with ExitStack() as stack:
            for observer in list(self._observers):
                stack.enter_context(observer(turn))
            yield

    def _withdraws(self, turn: TurnRow) -> bool:
        """A new message from the user cancels a turn that waits for their approval."""
        if not turn.cancelled and self.approvals.is_passed_over(turn):
            self.inbox.mark_cancelled(turn)
        return turn.cancelled

    def _has_ended(self, turn: TurnRow) -> bool:
        return self.inbox.get(turn.id).status not in UNFINISHED

    def _refuse_deadlock(self, conversation_id: int) -> None:
        run, _ = dispatch.running_call.get((None, None))
        waiting = self.inbox.lineage(run.turn) if run and run.inbox is self.inbox else ()
        if any(turn.conversation_id == conversation_id for turn in waiting):
            raise ConflictError(
                "A tool cannot wait for the conversation that called it. A message that it sent "
                "is answered after this turn. Use submit, or another conversation."
            )


def _count_retry(run: Run) -> None:
    """Before anything else, so that a turn which kills its process runs out of attempts. One that
    is cancelled is only closed, and keeps the cause of its last failure."""
    if run.turn.status != TurnStatus.QUEUED or run.turn.error:
        cleared = {} if run.turn.cancelled else {"error": None}
        with run.commit():
            run.inbox.change(run.turn, attempts=run.turn.attempts + 1, **cleared)


def _lacking_tools(run: Run, gives_up: bool) -> bool:
    """Leave the turn to a process that has its tools, or park it. True if it is parked."""
    turn = run.turn
    needs = f"It needs {', '.join(sorted(run.setup.missing_tools.intersection(turn.tools)))}"
    if gives_up:
        cause = f"{needs}, which this process cannot load."
        transcript.stop(run, "error", f"{cause} Retry it from the program that has them.")
    elif turn.job and not turn.error:
        with run.commit():
            run.inbox.change(turn, error=f"{needs}, and waits for a process that has them.")
    return gives_up


def _failed(run: Run, error: Exception, follower: Follower | None) -> bool:
    """Park the turn, or keep it for another attempt. True if it is parked."""
    is_own = follower is not None and follower.turn.id == run.turn.id
    known = isinstance(error, PagefaultError)
    cause = one_line(str(error) if known else repr(error), 600)
    hopeless = isinstance(error, RejectedError | LimitError) or not known
    # A dead server or a wrong key would fail the next turn too, so parking gains nothing.
    spares_the_next = isinstance(error, TransientError) and not isinstance(error, UnreachableError)
    in_the_way = follower is not None and not is_own and spares_the_next
    if hopeless or in_the_way or run.turn.attempts >= MOST_ATTEMPTS:
        transcript.stop(run, "error", cause)
        if is_own and not known:
            raise error
        if not known:
            # Not `cause`: the server's log can leave out only the error's exact words.
            log.error("Turn %d was parked: %r", run.turn.id, error, exc_info=error)
        return True
    with run.commit():
        run.inbox.change(run.turn, error=cause)
    if follower:
        raise ModelError(f"{cause} The message is kept, and will be tried again.") from error
    return False

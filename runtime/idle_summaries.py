"""Writes a nearly full window's next summary while its user is idle.

The work has a lease of its own, so it holds up no turn. Its summary waits with the conversation
until the window overflows, which leaves a vendor's cached prompt in use until then. A model on the
user's own machine takes as long to read the new prompt as to summarize, so there the window is
compacted and read at once, and the work gives way to any turn.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from pagefault.foundation import lanes
from pagefault.foundation.clock import Clock
from pagefault.foundation.errors import BudgetError, LimitError, ModelError, NotFoundError
from pagefault.memory_tiers.working.memory import Window
from pagefault.runtime.calls.caller import ONCE
from pagefault.runtime.model import Request
from pagefault.runtime.prompt import pager
from pagefault.runtime.prompt.request import build_request
from pagefault.runtime.prompt.view import LeasedConversation, View
from pagefault.runtime.providers.vendors import is_self_hosted
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.spending.ledger import Charge
from pagefault.runtime.turns.table import TURNS
from pagefault.runtime.watch import Stopped, Watch
from pagefault.runtime.work.queue import Lease, WorkQueue

_AGAIN_AFTER = timedelta(seconds=30)
_PROMPTS_TO_AFFORD = 3
"""The summary must not take what a cap has left for the next two turns."""


@dataclass(eq=False)
class IdleSummarizer:
    _runner: TurnRunner
    _queue: WorkQueue
    _clock: Clock

    def work(self, lease: Lease) -> None:
        again = None
        try:
            # A turn meets the same errors, and can tell its user.
            with suppress(NotFoundError, ModelError, BudgetError, LimitError):
                if self._is_idle(lease.target):
                    self._prepare(lease)
        except Stopped:
            # The end of a turn of its own schedules it again.
            again = self._clock.now() + _AGAIN_AFTER if self._is_idle(lease.target) else None
        finally:
            self._queue.release(lease, again)

    def _prepare(self, lease: Lease) -> None:
        view = self._runner.agents.view(lease.target)
        setup, agent_id, (state, window) = view.setup, view.memory.agent_id, view.load()
        # To a process that lacks some of the agent's tools, every window looks stale.
        if state.leaving or (view.is_stale(state, window) and not setup.missing_tools):
            return
        request = partial(_request, view, window)
        caller, is_local = self._runner.caller, is_self_hosted(setup.model.name)
        if not (setup.settings.prepare_summaries and pager.is_nearly_full(view, window)):
            return
        if not caller.can_afford(agent_id, setup.model, request, _PROMPTS_TO_AFFORD):
            return

        is_wanted = self._is_model_wanted(lease.target)
        commit = partial(self._queue.fenced, lease, lanes.agent(agent_id))
        idle = LeasedConversation(view, commit, caller, Watch(self._clock), None, lambda: False)
        if is_local and is_self_hosted(setup.summarizer.name):
            idle.watch = Watch(self._clock, cancelled=is_wanted)
        if not state.prepared:
            idle.watch.check()
            pager.prepare(idle, window)
        if is_local and not setup.missing_tools and (compacted := self._compact(lease.target)):
            _read_ahead(idle, compacted, Watch(self._clock, cancelled=is_wanted))

    def _compact(self, id: int) -> Window | None:
        """Never waits for the conversation, since the turn that has it may be waiting for us."""
        if not self._is_idle(id) or not (lease := self._queue.claim(TURNS, id)):
            return None
        with self._runner.under(lease) as leased:
            state, window = leased.view.load()
            if leased.turn_id or leased.view.is_stale(state, window):
                return None
            return leased.view.window() if pager.take_prepared(leased, window) else None

    def _is_idle(self, conversation_id: int) -> bool:
        inbox = self._runner.inbox
        return not (inbox.next(conversation_id) or inbox.is_being_run(conversation_id))

    def _is_model_wanted(self, conversation_id: int) -> Callable[[], bool]:
        """Also true once the worker is stopping, so that nobody waits minutes to leave a chat."""
        queue, had_worker = self._queue, self._queue.has_worker()
        return lambda: bool(
            self._runner.inbox.next(conversation_id)
            or queue.count_held(TURNS)
            or (had_worker and not queue.has_worker())
        )


def _read_ahead(idle: LeasedConversation, window: Window, watch: Watch) -> None:
    """The server keeps what it has read, so the next turn has only its own message left."""
    watch.check()
    route = replace(idle.setup.route, max_output_tokens=1)
    charge = Charge(idle.memory.agent_id, "summary")
    idle.caller.complete(route, _request(idle.view, window), charge, watch, ONCE)


def _request(view: View, window: Window) -> Request:
    """The start of the next turn's."""
    asked = replace(window, entries=(*window.entries, view.entry("message", "Hello")))
    return build_request(view.setup, asked, f"pagefault-{view.working.conversation_id}")

"""What an agent asks its user to approve, as the user sees and decides it."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.work import ApprovalRow
from pagefault.memory_tiers.items.fields import check_paging
from pagefault.runtime.events import Reply
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.inbox import Inbox
from pagefault.runtime.work.queue import WorkQueue

_NOT_YET = (
    "The decision is stored, but this process cannot load the turn's tools and no worker is "
    "alive. The turn goes on when a worker or the program that has them runs."
)


@dataclass(frozen=True)
class Approval:
    """A tool call, or a write to memory, that waits for your decision."""

    id: str
    kind: str
    """A "call" has not been made yet, and its turn waits for the decision. A "write" drew on
    untrusted text, and nothing waits for it."""
    tool: str
    arguments: dict[str, Any]
    """Exactly what the tool will be given."""
    reason: str
    turn_id: str | None
    """The turn that waits for it, if one does."""
    conversation: str | None
    created_at: datetime
    lapses_at: datetime
    """From then on it can no longer be approved."""
    written_in: str | None
    """For a held write, the conversation in which it was tried."""
    job: str | None
    """The job whose run asked for it."""
    input_ref: str | None
    """The message that began the turn."""
    outside_sources: tuple[str, ...]
    """The tools, documents and other agents that it drew on."""


@dataclass(eq=False, repr=False)
class Approvals:
    """An agent's requests for your approval. An id may be cut to its first 8 characters.

    A decision runs the turn on and returns its reply. It returns None if no turn waits for it, or
    if the turn is left to a worker: with `wait=False`, or when this process lacks its tools.
    """

    _agent_id: int
    _store: ApprovalStore
    _inbox: Inbox
    _runner: TurnRunner
    _queue: WorkQueue

    def approve(self, id: str, *, wait: bool = True) -> Reply | None:
        """Let the call run, or make the write that was held."""
        row = self._runner.decide(self._agent_id, id, True)
        return self._reply(row) if wait else None

    def deny(self, id: str, reason: str = "", *, wait: bool = True) -> Reply | None:
        """Refuse the request. The model is told so, with your `reason`."""
        row = self._runner.decide(self._agent_id, id, False, reason)
        return self._reply(row) if wait else None

    def count(self) -> int:
        """How many requests are still open."""
        return self._store.count(self._agent_id)

    def list(self, *, limit: int | None = None, offset: int = 0) -> list[Approval]:
        """The requests that are still open, oldest first."""
        check_paging(limit, offset)
        return [self._approval(row) for row in self._store.pending(self._agent_id, limit, offset)]

    def _reply(self, row: ApprovalRow) -> Reply | None:
        if row.turn_id is None:
            return None
        turn = self._inbox.root(row.turn_id)
        if not self._runner.can_run(turn):
            if not self._queue.has_worker():
                logging.getLogger("pagefault").warning(_NOT_YET)
            return None
        return self._runner.follower(turn).wait()

    def _approval(self, row: ApprovalRow) -> Approval:
        turn_id = conversation = job = input_ref = None
        with suppress(NotFoundError):  # A held write may outlive its conversation.
            turn = self._inbox.root(row.turn_id or row.written_in or 0)
            conversation = self._inbox.conversation_name(turn)
            turn_id = turn.uuid if row.turn_id else None
            job, input_ref = turn.job, turn.input_ref
        return Approval(
            row.uuid,
            row.kind,
            row.tool,
            row.arguments,
            row.reason,
            turn_id,
            conversation if row.turn_id else None,
            row.created_at,
            row.lapses_at,
            None if row.turn_id else conversation,
            job,
            input_ref,
            tuple(row.outside_sources or ()),
        )

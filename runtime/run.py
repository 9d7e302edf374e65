"""What the steps of the loop share while a process holds a conversation."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from sqlmodel import Session

from pagefault.foundation.tables.work import TurnRow
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.prompt.view import View
from pagefault.runtime.setup import Setup
from pagefault.runtime.tooling.approvals import ApprovalDesk
from pagefault.runtime.turns.inbox import Inbox
from pagefault.runtime.watch import Watch


@dataclass
class Hold:
    """A conversation under its lease."""

    view: View
    reassemble: Callable[[], Setup]
    commit: Callable[..., AbstractContextManager[Session]]
    """A write that fails if the lease has been lost. It holds the agent's lane and any given."""
    caller: ModelCaller
    watch: Watch
    turn_id: int | None

    @property
    def setup(self) -> Setup:
        return self.view.setup

    @property
    def memory(self) -> AgentMemory:
        return self.view.setup.memory


@dataclass
class Run(Hold):
    """One attempt at a turn."""

    turn: TurnRow
    inbox: Inbox
    approvals: ApprovalDesk
    streamed: list[str] = field(default_factory=list)
    """Text of the current step that followers have seen and that is not yet stored."""
    notices: list[str] = field(default_factory=list)
    """What the current step's tools have to tell the user, whatever the model passes on."""

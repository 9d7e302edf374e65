"""What the steps of the loop share while a process holds a conversation."""

from dataclasses import dataclass, field

from pagefault.foundation.tables.work import TurnRow
from pagefault.runtime.prompt.view import LeasedConversation
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.inbox import Inbox


@dataclass
class Run(LeasedConversation):
    """One attempt at a turn."""

    turn: TurnRow
    inbox: Inbox
    approvals: ApprovalStore
    streamed: list[str] = field(default_factory=list)
    """Text of the current step that followers have seen and that is not yet stored."""

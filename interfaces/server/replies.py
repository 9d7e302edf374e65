"""Words for a turn that stopped short, for protocols that have no field in which to say why."""

from pagefault.runtime.events import Reply

_CAUSES = {
    "approval": "waits for the user to approve a tool call. See 'pagefault approvals'",
    "budget": "has reached a spending cap. See 'pagefault usage'",
    "cancelled": "stopped, since its turn was cancelled",
    "lapsed": "stopped, since its request for approval lapsed unanswered",
    "max_seconds": "stopped at its time limit for a turn",
    "max_steps": "stopped at its limit of steps for a turn",
    "max_tokens": "stopped at its limit of tokens for a reply",
    "refusal": "stopped, since its model refused",
    "repeating": "stopped, since it kept making the same call",
}


def unfinished(reply: Reply) -> str:
    """Empty if the turn ended as it should."""
    cause = _CAUSES.get(reply.stop_reason)
    return f"[The agent {cause}.]" if cause else ""

"""The tool with which an agent messages another, through that one's inbox."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pagefault.foundation import lanes, limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.messages import ToolCall
from pagefault.foundation.tables.work import UNFINISHED, TurnRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.working.conversations import OF_AGENT
from pagefault.runtime.dispatch import running_call
from pagefault.runtime.events import Reply, reply_from
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.run import Run
from pagefault.runtime.tooling.tool import Output, Tool, bound, bound_tool
from pagefault.runtime.turns.following import Follower
from pagefault.runtime.turns.inbox import Submission
from pagefault.tools.grants import GrantContext, Grants


@dataclass(frozen=True)
class Team:
    """The others, as one agent can reach them."""

    me: str
    peers: Sequence[str]
    open_peer: Callable[[str], Setup]


def granted_tools(grants: Grants, context: GrantContext) -> list[Tool]:
    team = Team(context.agent, grants.peers, context.open_peer)
    return [bound(message_agent, team, f"Agents: {', '.join(grants.peers)}")]


@bound_tool(idempotent=True, timeout=limits.TEAM_WAIT_SECONDS)
def message_agent(team: Team, agent: str, message: str, wait: bool = True) -> str | Output:
    """Message another agent, which cannot see this conversation. With wait, get its reply."""
    names = [peer for peer in team.peers if peer.casefold() == agent.strip().casefold()]
    if not names:
        raise PagefaultError(
            f"You may not message {one_line(agent, 60)!r}. You may: {', '.join(team.peers)}."
        )
    run, call = running_call.get()
    peer = team.open_peer(agent if agent in names else names[0])
    name, turn = peer.memory.agent_name, _deliver(run, call, team.me, peer, message, wait)
    if not wait:
        return f"Delivered to {name}. Its reply will not come back here."
    reply = _reply(run.follower_of(turn), peer)
    if reply.stop_reason == "approval":
        return f"Delivered, but {name} needs the user's approval to go on. Tell the user."
    cut = "" if reply.stop_reason == "end_turn" else f"\n[Stopped early: {reply.stop_reason}]"
    return Output(f"{reply.text}{cut}".strip(), outside_sources=(name,))


def _deliver(run: Run, call: ToolCall, me: str, peer: Setup, message: str, wait: bool) -> TurnRow:
    mine, inbox, theirs = run.turn, run.inbox, peer.memory
    submission = Submission(
        message,
        (OF_AGENT + me)[: limits.NAME_CHARS],
        # The same after a crash, so that the message arrives once.
        key=digest_of(repr((mine.uuid, mine.steps, call)).encode()),
        outside_source=me,
        cause_id=mine.cause_id or mine.id,
    )
    tools = [*peer.own_tools, *sorted(peer.missing_tools)]
    with run.commit(lanes.agent(theirs.agent_id), lanes.TEAMS):
        turn = inbox.accept(theirs, submission, tools, followed=wait and not peer.missing_tools)
        # Raising here takes the message back.
        if inbox.place_in_exchange(turn) > limits.TEAM_MESSAGES:
            raise LimitError(
                f"Not sent: agents have passed the limit of {limits.TEAM_MESSAGES} messages for "
                "one request. Answer with what you have."
            )
        if wait and turn.status in UNFINISHED:
            if turn.conversation_id in inbox.held_up_by(mine.conversation_id):
                raise PagefaultError(
                    f"Not sent: {theirs.agent_name} is waiting for you, so neither could go on. "
                    "Answer in plain text instead."
                )
            inbox.change(turn, waiter_id=mine.id)
    return turn


def _reply(follower: Follower, peer: Setup) -> Reply:
    if not peer.missing_tools:
        return follower.wait()
    try:
        return reply_from(follower.follow(run=False, seconds=limits.TEAM_WAIT_SECONDS))
    except TimeoutError:
        raise LimitError("Delivered, but no process that has its tools is running.") from None

"""The tool with which an agent messages another, through that one's inbox."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import func
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from pagefault.foundation import lanes, limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.runtime.dispatch import running_call
from pagefault.runtime.events import reply_from
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.tooling.output import Output
from pagefault.runtime.tooling.tool import Tool, bound, bound_tool
from pagefault.tools.grants import GrantContext, Grants

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Team:
    """The others, as one agent can reach them."""

    me: str
    peers: Sequence[str]
    runner: TurnRunner
    find: Callable[[str], AgentRow]
    setup_of: Callable[[AgentRow], Setup]


def granted_tools(grants: Grants, context: GrantContext) -> list[Tool]:
    team = Team(context.agent, grants.peers, context.runner, context.find_agent, context.setup_of)
    return [bound(message_agent, team, f"Agents: {', '.join(grants.peers)}")]


@bound_tool(idempotent=True, timeout=limits.TEAM_WAIT_SECONDS)
def message_agent(team: Team, agent: str, message: str, wait: bool = True) -> str | Output:
    """Message another agent, which cannot see this conversation. With wait, get its reply."""
    names = [peer for peer in team.peers if peer.casefold() == agent.strip().casefold()]
    if not names:
        raise PagefaultError(
            f"You may not message {one_line(agent, 60)!r}. You may: {', '.join(team.peers)}."
        )
    peer = team.find(agent if agent in names else names[0])
    setup = team.setup_of(peer)
    turn = _deliver(team, peer, setup, message, wait)
    if not wait:
        return f"Delivered to {peer.name}. Its reply will not come back here."
    if setup.missing_tools:
        turn = _left_to_another_process(team, turn)
        reply = team.runner.reply_of(turn)
    else:
        reply = reply_from(team.runner.follow(turn))
    if reply.stop_reason == "approval":
        return f"Delivered, but {peer.name} needs the user's approval to go on. Tell the user."
    cut = "" if reply.stop_reason == "end_turn" else f"\n[Stopped early: {reply.stop_reason}]"
    return Output(f"{reply.text}{cut}".strip(), outside_sources=(peer.name,))


def _deliver(team: Team, peer: AgentRow, setup: Setup, message: str, wait: bool) -> TurnRow:
    run, call = running_call.get()
    mine = run.turn
    # The same after a crash, so that the message arrives once.
    key = digest_of(repr((mine.uuid, mine.steps, call)).encode())
    cause_id = mine.cause_id or mine.id
    with run.commit(lanes.agent(peer.id), lanes.TEAMS) as session:
        turn = run.inbox.accept(
            setup.memory,
            f"agent:{team.me}"[: limits.NAME_CHARS],
            message,
            key=key,
            tools=list(peer.tools),
            followed=wait and not setup.missing_tools,
            origin="tool",
            speaker=team.me,
            cause_id=cause_id,
        )
        # Raising here takes the message back.
        so_far = select(func.count()).where(TurnRow.cause_id == cause_id, TurnRow.id <= turn.id)
        if session.exec(so_far).one() > limits.TEAM_MESSAGES:
            raise LimitError(
                f"Not sent: agents have passed the limit of {limits.TEAM_MESSAGES} messages for "
                "one request. Answer with what you have."
            )
        if wait and turn.status in UNFINISHED:
            if turn.conversation_id in _held_up_by(session, mine.conversation_id):
                raise PagefaultError(
                    f"Not sent: {peer.name} is waiting for you, so neither could go on. "
                    "Answer in plain text instead."
                )
            run.inbox.change(turn, waiter_id=mine.id)
    return turn


def _held_up_by(session: Session, conversation_id: int) -> set[int]:
    """This conversation, and all that wait for it, directly or through others."""
    waiter = aliased(TurnRow)
    waiting = (
        select(waiter.conversation_id)
        .join(TurnRow, col(TurnRow.waiter_id) == waiter.id)
        .where(waiter.status == TurnStatus.RUNNING, col(TurnRow.status).in_(UNFINISHED))
    )
    found: set[int] = set()
    new = {conversation_id}
    while new:
        found |= new
        new = set(session.exec(waiting.where(col(TurnRow.conversation_id).in_(new)))) - found
    return found


def _left_to_another_process(team: Team, turn: TurnRow) -> TurnRow:
    deadline = time.monotonic() + limits.TEAM_WAIT_SECONDS
    while (turn := team.runner.inbox.get(turn.id)).status in (
        TurnStatus.QUEUED,
        TurnStatus.RUNNING,
    ):
        if time.monotonic() > deadline:
            raise LimitError("Delivered, but no process that has its tools is running.")
        time.sleep(_POLL_SECONDS)
    return turn

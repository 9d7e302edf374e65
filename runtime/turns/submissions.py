"""Accepts the messages of remote callers: each once, and none past the limits of the queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import bindparam, func
from sqlmodel import col, select

from pagefault.agents.agent import Agent
from pagefault.agents.wiring import Wiring
from pagefault.foundation import lanes, limits
from pagefault.foundation.errors import BusyError
from pagefault.foundation.tables.work import TurnRow, TurnStatus, WorkRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.turns.following import Following
from pagefault.runtime.turns.inbox import TURNS, repeats

_OF_CONVERSATION = select(TurnRow).filter_by(conversation_id=bindparam("conversation"))
_LATEST = _OF_CONVERSATION.order_by(col(TurnRow.id).desc()).limit(2 * limits.QUEUED_TURNS)
_QUEUED = select(func.count(col(TurnRow.id))).filter_by(
    conversation_id=bindparam("conversation"), status=TurnStatus.QUEUED
)
_DUE = select(func.count(col(WorkRow.target))).where(
    col(WorkRow.due_at) <= bindparam("now"), col(WorkRow.kind) + "" == TURNS
)
_DUE_OF_AGENT = _DUE.join(ConversationRow, col(ConversationRow.id) == WorkRow.target).where(
    col(ConversationRow.agent_id) == bindparam("agent")
)


@dataclass(frozen=True)
class Submission:
    text: str
    conversation: str = MAIN
    images: Sequence[bytes] = ()
    """Never paths, which would let a caller read the server's files."""
    key: str | None = None
    max_steps: int | None = None
    outside_source: str | None = None
    """Who sends it, if not the user."""
    resent_within: timedelta | None = None
    """Set if the client says that it is retrying: how long ago its first try may have been."""


class Submissions:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._db = wiring.db

    def submit(self, agent: Agent, submission: Submission) -> Following:
        """Commit the message for the worker, or find the turn that it already has."""
        wiring = self._wiring
        row = agent.row()
        setup = wiring.assembler.setup(row)
        tools = [name for name in row.tools if name not in setup.missing_tools]
        with self._db.write_in(lanes.agent(row.id)):
            conversation = setup.memory.conversations.open(submission.conversation)
            if not (turn := self._earlier(setup.memory, conversation, submission)):
                if not (submission.key and wiring.inbox.with_key(conversation, submission.key)):
                    self._check_room(row.id, conversation)
                turn = wiring.inbox.accept(
                    setup.memory,
                    submission.conversation,
                    submission.text,
                    images=submission.images,
                    key=submission.key,
                    tools=tools,
                    origin="tool" if submission.outside_source else "user",
                    speaker=submission.outside_source,
                    max_steps=submission.max_steps,
                )
            # Before the commit, since the worker may begin right after it.
            return Following(wiring, turn)

    def follow(self, agent: Agent, turn_id: str) -> Following:
        return Following(self._wiring, self._wiring.inbox.find(agent.row_id, turn_id))

    def backlog(self) -> int:
        """How many conversations wait for a thread."""
        return self._db.first(_DUE, now=self._wiring.clock.now()) or 0

    def _earlier(
        self, memory: AgentMemory, conversation: int, submission: Submission
    ) -> TurnRow | None:
        """The turn of a retry that has no key."""
        if submission.key is not None or not submission.resent_within:
            return None
        now, within = self._wiring.clock.now(), submission.resent_within
        latest = self._db.rows(_LATEST, conversation=conversation)
        recent = (t for t in latest if abs(now - t.created_at) <= within)
        images = [*map(digest_of, submission.images)]
        same = (t for t in recent if repeats(memory, t, submission.text, images))
        return next(same, None)

    def _check_room(self, agent_id: int, conversation: int) -> None:
        if (self._db.first(_QUEUED, conversation=conversation) or 0) >= limits.QUEUED_TURNS:
            raise BusyError(
                f"This conversation has {limits.QUEUED_TURNS} messages waiting, which is the "
                "limit. Send this one again when some have been answered."
            )
        if (backlog := self.backlog()) >= limits.QUEUED_CONVERSATIONS:
            raise BusyError(
                f"{limits.QUEUED_CONVERSATIONS:,} conversations are waiting, which is the limit. "
                "Send this message again in a moment."
            )
        share, now = limits.QUEUED_CONVERSATIONS_OF_AGENT, self._wiring.clock.now()
        if (
            backlog >= share
            and (self._db.first(_DUE_OF_AGENT, agent=agent_id, now=now) or 0) >= share
        ):
            raise BusyError(
                f"This agent has {share:,} conversations waiting, which is the limit. "
                "Send this message again in a moment."
            )

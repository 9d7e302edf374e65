"""A conversation as a chat shows it: a page of its messages, each turn's state beside its message,
and what the conversation is waiting for. Nothing here reads more than the page."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from pagefault.agents.agent import Agent
from pagefault.agents.turns import status_of
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.messages import Image, Message
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import is_task, message_of
from pagefault.runtime.prompt.render import without_notice
from pagefault.runtime.spending.ledger import UNCONFIRMED, Ledger
from pagefault.runtime.turns.inbox import Inbox
from pagefault.server.conversations import (
    Conversation,
    conversation_holding,
    conversation_of,
    find_conversation,
    last_message,
)
from pagefault.server.history import StoredMessage, stored_message
from pagefault.tools.delegate import conversation_for, delegate

_LONGEST_TEXT = 40_000
_LONGEST_RESULT = 4_000
_MOST_PARKED = 20


@dataclass(frozen=True)
class Picture:
    width: int
    height: int


@dataclass(frozen=True)
class ThreadMessage(StoredMessage):
    is_cut: bool
    """`text` is only its beginning. `/pages/REF` has all of it."""
    images: list[Picture]
    tasks: dict[str, str]
    """By the id of a delegating call, the name of its task's conversation."""


@dataclass(frozen=True)
class ThreadTurn:
    id: str
    key: str | None
    ref: str | None
    """Of its message. Until that is stored, `text` and `images` stand in for it."""
    text: str
    images: list[Picture]
    steers: bool
    joined: str | None
    """The turn that took it in, whose state the rest then shows."""
    status: TurnStatus
    cancelled: bool
    stop_reason: str | None
    error: str | None
    notices: list[str]
    reply_ref: str | None
    recalled: int
    """How many items automatic recall brought up. `/turns/ID/recalled` says why."""


@dataclass(frozen=True)
class Wait:
    turn_id: str
    on: Literal["model", "tool", "worker", "retry", "approval"]
    names: list[str]
    """Of the model or the tools."""
    since: datetime
    retry_at: datetime | None = None


@dataclass(frozen=True)
class Origin:
    conversation: str
    ref: str


@dataclass(frozen=True)
class Thread:
    conversation: Conversation
    messages: list[ThreadMessage]
    has_earlier: bool
    has_later: bool
    turns: list[ThreadTurn]
    """Those of these messages, all that are unfinished, and the latest that are parked."""
    wait: Wait | None
    delegated_by: Origin | None
    """For a task, the message with the call that set it."""
    erasures: int
    """When this changes, pages that were read earlier may be out of date."""
    now: datetime


@dataclass(eq=False, repr=False)
class Threads:
    _inbox: Inbox
    _ledger: Ledger

    def read(
        self,
        agent: Agent,
        conversation: str,
        limit: int,
        *,
        before: str | None = None,
        after: str | None = None,
        at: str | None = None,
    ) -> Thread:
        """The newest messages, or those before, after or around a ref. `at` also decides which
        conversation is read."""
        erasures, memory = agent.row().erasures, agent.memory()
        state = find_conversation(memory, conversation, at)
        # First, so that a message which is stored meanwhile is not missed by both.
        open_turns = self._open_turns(memory, state)
        rows, has_earlier, has_later = _page(memory, state.id, limit, before, after, at)
        asked = self._inbox.asked_by(state.id, _requests(memory, rows, has_earlier))
        turns = sorted({t.id: t for t in (*open_turns, *asked)}.values(), key=lambda t: t.id)
        return Thread(
            conversation_of(memory, state),
            [self._message(memory, row, turns) for row in rows],
            has_earlier,
            has_later,
            [self._turn(turn) for turn in turns],
            self._wait(memory, state.id),
            _delegated_by(memory, state),
            erasures,
            memory.clock.now(),
        )

    def _open_turns(self, memory: AgentMemory, state: ConversationRow) -> list[TurnRow]:
        unfinished = self._inbox.latest(memory.agent_id, UNFINISHED, state.name)
        parked = self._inbox.latest(
            memory.agent_id, [TurnStatus.PARKED], state.name, last=_MOST_PARKED
        )
        return [turn for turn, _ in (*unfinished, *parked)]

    def _message(
        self, memory: AgentMemory, row: ItemRow, turns: Sequence[TurnRow]
    ) -> ThreadMessage:
        stored, tasks = stored_message(memory, row), {}
        for call in (call for call in stored.calls if call.name == delegate.name):
            for turn in reversed(turns):
                name = conversation_for(self._inbox.answering(turn), stored.ref, call)
                if memory.conversations.exists(name):
                    tasks[call.id] = name
                    break
        most = _LONGEST_RESULT if row.role == "tool" else _LONGEST_TEXT
        text = without_notice(row.text).lstrip() if row.origin == "runtime" else row.text
        return ThreadMessage(
            **vars(replace(stored, text=text[:most])),
            is_cut=len(text) > most,
            images=_pictures(message_of(row).images),
            tasks=tasks,
        )

    def _turn(self, message: TurnRow) -> ThreadTurn:
        row, unstored = self._inbox.answering(message), Message("user", message.input or ())
        return ThreadTurn(
            id=message.uuid,
            key=message.key,
            ref=message.input_ref,
            text=without_notice(unstored.text)[:_LONGEST_TEXT],
            images=_pictures(unstored.images),
            steers=message.steers_id is not None,
            joined=None if row is message else row.uuid,
            status=status_of(row),
            cancelled=row.cancelled,
            stop_reason=row.stop_reason,
            error=row.error,
            notices=(row.notices or "").splitlines(),
            reply_ref=row.reply_ref,
            recalled=len(message.recalled or ()),
        )

    def _wait(self, memory: AgentMemory, conversation_id: int) -> Wait | None:
        if not (turn := self._inbox.next(conversation_id)):
            return None
        last, call = last_message(memory, conversation_id), self._ledger.latest_of(turn.id)
        since = max([turn.created_at, *(row.stored_at for row in last)])
        if turn.status == TurnStatus.WAITING:
            return Wait(turn.uuid, "approval", [], since)
        if not self._inbox.is_being_run(conversation_id):
            due_at = self._inbox.due_at(conversation_id) if turn.error else None
            return Wait(turn.uuid, "retry" if turn.error else "worker", [], since, due_at)
        if call and call.outcome == UNCONFIRMED:
            return Wait(turn.uuid, "model", [call.model], call.created_at)
        if call and turn.status == TurnStatus.RUNNING and (tools := _unanswered(memory, last)):
            return Wait(turn.uuid, "tool", tools, since)
        return Wait(turn.uuid, "model", [], max(since, call.created_at) if call else since)


def _page(
    memory: AgentMemory,
    conversation_id: int,
    limit: int,
    before: str | None,
    after: str | None,
    at: str | None,
) -> tuple[list[ItemRow], bool, bool]:
    """The messages, and whether there are earlier and later ones."""
    if at:
        edge, back = memory.find(at).id, limit // 2
    elif after:
        edge, back = _id_of(memory, after) + 1, 0
    else:
        edge, back = _id_of(memory, before) if before else id_range(memory.refs.recall)[1], limit
    earlier = memory.log.messages_beside(conversation_id, edge, -back - 1)
    later = memory.log.messages_beside(conversation_id, edge - 1, limit - back + 1)
    rows = earlier[max(len(earlier) - back, 0) :] + later[: limit - back]
    return rows, len(earlier) > back, len(later) > limit - back


def _id_of(memory: AgentMemory, ref: str) -> int:
    """The message itself may have been erased since."""
    if id := memory.refs.id_of(ref):
        return id
    raise PagefaultError(f"{one_line(ref, 60)!r} is no ref. Give one such as m12.")


def _requests(memory: AgentMemory, rows: Sequence[ItemRow], has_earlier: bool) -> list[str]:
    """The refs of the messages that these answer. A page may begin in the middle of a turn."""
    first = rows[0] if has_earlier and rows else None
    # An imported reply or a job's post is of no turn, and may have no request for a long way back.
    is_step = first and (first.role == "tool" or (first.role == "assistant" and not first.source))
    is_step = is_step and rows[0].origin != "import"
    begun = memory.log.messages_before(rows[0], "user", 1) if is_step else []
    return [memory.refs.of(row) for row in (*begun, *rows) if row.role == "user"]


def _unanswered(memory: AgentMemory, last: Sequence[ItemRow]) -> list[str]:
    """The tools that the latest step called and that have not returned."""
    if not last or last[0].role == "user":
        return []
    step = (
        last if last[0].role == "assistant" else memory.log.messages_before(last[0], "assistant", 1)
    )
    if not step:
        return []
    results = memory.log.messages_after(step[0].conversation_id or 0, step[0].id, "tool")
    answered = {stored_message(memory, row).answers for row in results}
    return list(dict.fromkeys(c.name for c in message_of(step[0]).calls if c.id not in answered))


def _delegated_by(memory: AgentMemory, state: ConversationRow) -> Origin | None:
    first = memory.log.messages_beside(state.id, 0, 1) if state.delegated else []
    with suppress(NotFoundError):
        for ref in (ref for row in first if is_task(row) for ref in row.derived_from or ()):
            return Origin(conversation_holding(memory, ref).name, ref)
    return None


def _pictures(images: Sequence[Image]) -> list[Picture]:
    return [Picture(image.width, image.height) for image in images]

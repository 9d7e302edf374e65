"""An agent's past as remote callers read it: its messages by page, by turn and by ref, and why a
turn stopped short."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from pagefault.agents.agent import Agent
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.messages import Message, ToolCall, ToolResult
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.memory_tiers.items.item import Item
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import message_of
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.events import Reply
from pagefault.runtime.spending.ledger import Ledger
from pagefault.runtime.turns.inbox import Inbox, message_of_turn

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


@dataclass(frozen=True)
class StoredMessage(Item):
    """A message, with the calls that it makes or the call that it answers."""

    calls: list[ToolCall]
    answers: str | None
    is_error: bool


@dataclass(eq=False, repr=False)
class History:
    _log: ItemLog
    _inbox: Inbox
    _ledger: Ledger

    def messages(
        self,
        agent: Agent,
        cursor: Cursor,
        conversation: str = MAIN,
        keep: Callable[[StoredMessage], bool] = lambda message: True,
    ) -> list[StoredMessage]:
        memory = agent.memory()
        rows = self._log.page_of_messages(
            memory.conversations.find(conversation),
            cursor,
            lambda row: keep(stored_message(memory, row)),
        )
        return [stored_message(memory, row) for row in rows]

    def of_turn(self, agent: Agent, turn_id: str) -> list[StoredMessage]:
        """What the agent and its tools have written in a turn so far."""
        memory = agent.memory()
        turn = self._inbox.answering(self._inbox.find(agent.row_id, turn_id))
        first = self._ledger.first_rebuild(turn.id)
        refs = (
            memory.conversations.refs_written(turn.conversation_id, turn.id, first) if first else []
        )
        return list(_found(memory, dict.fromkeys([*refs, turn.reply_ref])))

    def image_of_turn(self, agent: Agent, turn_id: str, number: int) -> bytes:
        """Of its message, which need not be stored yet."""
        memory = agent.memory()
        turn = self._inbox.find(agent.row_id, turn_id)
        return _image(memory, message_of_turn(memory, turn), number)

    def turns_of(
        self, agent: Agent, conversation: str, messages: Sequence[StoredMessage]
    ) -> dict[str, TurnRow]:
        """The turn in which each message was written, by its ref. An imported one has none."""
        conversations = agent.memory().conversations
        stored_at = {message.ref: message.stored_at for message in messages}
        ids = conversations.turn_ids(conversations.find(conversation), stored_at)
        turns = self._inbox.get_many({*ids.values()})
        return {ref: turns[id] for ref, id in ids.items() if id in turns}


def stored_item(agent: Agent, ref_or_id: str) -> StoredMessage:
    memory = agent.memory()
    return stored_message(memory, memory.find(ref_or_id))


def sources_of(agent: Agent, ref_or_id: str, limit: int | None, offset: int) -> list[StoredMessage]:
    """What an item was made from: for a summary, the one before it and its messages."""
    memory = agent.memory()
    refs = memory.find(ref_or_id).derived_from or ()
    return list(islice(_found(memory, refs), offset, offset + limit if limit else None))


def image_of(agent: Agent, ref_or_id: str, number: int) -> bytes:
    memory = agent.memory()
    return _image(memory, message_of(memory.find(ref_or_id)), number)


def unfinished(reply: Reply) -> str:
    """Why a turn stopped short, for protocols that have no field for it. Empty if it did not."""
    cause = _CAUSES.get(reply.stop_reason)
    return f"[The agent {cause}.]" if cause else ""


def _found(memory: AgentMemory, refs: Iterable[str | None]) -> Iterator[StoredMessage]:
    for ref in filter(None, refs):
        with suppress(NotFoundError):  # It was erased.
            yield stored_message(memory, memory.find(ref))


def _image(memory: AgentMemory, message: Message, number: int) -> bytes:
    if not 1 <= number <= len(images := message.images):
        raise NotFoundError(f"That message has no image {number}. It has {len(images)}.")
    return memory.blobs.get(images[number - 1].digest)


def stored_message(memory: AgentMemory, row: ItemRow) -> StoredMessage:
    message = message_of(row)
    result = next((part for part in message.parts if isinstance(part, ToolResult)), None)
    return StoredMessage(
        **vars(memory.refs.item(row)),
        calls=message.calls,
        answers=result.call_id if result else None,
        is_error=bool(result and result.is_error),
    )

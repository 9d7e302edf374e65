"""The inbox: each accepted message is a turn, which any process may run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from typing import Any

from sqlalchemy import bindparam, update
from sqlmodel import col, select

from pagefault.foundation import lanes, limits
from pagefault.foundation.errors import ConflictError, LimitError, NotFoundError, PagefaultError
from pagefault.foundation.messages import Message, Origin, Text
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import checked_name, checked_text, one_line, storable
from pagefault.memory_tiers.items.erased import ERASED, fits
from pagefault.memory_tiers.items.images import ImageSource, read_image
from pagefault.memory_tiers.items.item import Refs
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.work.queue import WorkQueue

TURNS = "turns"
"""The kind of work whose target is a conversation with unfinished turns."""

# A worker leaves a turn to its sender for this long, who can then stream it.
_HEAD_START = timedelta(seconds=5)

_DELETED = "This turn has been deleted, with its agent or conversation."

_NEXT = (
    select(TurnRow)
    .where(TurnRow.conversation_id == bindparam("conversation"))
    .where(col(TurnRow.status).in_(UNFINISHED))
    # One that has begun goes on first, even if an older one was queued again meanwhile.
    .order_by(col(TurnRow.status) == TurnStatus.QUEUED, col(TurnRow.id))
    .limit(1)
)
_BY_ID = select(TurnRow).where(TurnRow.id == bindparam("turn"))
_BY_KEY = select(TurnRow).filter_by(conversation_id=bindparam("conversation"), key=bindparam("key"))
_SCOPES = (
    select(AgentRow.recall_id, AgentRow.archive_id)
    .join(ConversationRow)
    .where(ConversationRow.id == bindparam("conversation"))
)
_AGENT = (
    select(AgentRow)
    .join(ConversationRow)
    .join(TurnRow, col(TurnRow.conversation_id) == ConversationRow.id)
    .where(TurnRow.uuid == bindparam("uuid"))
)
_CANCELLED = select(TurnRow.cancelled).where(TurnRow.id == bindparam("turn"))
_UPDATE = update(TurnRow).where(col(TurnRow.id) == bindparam("turn"))


class Inbox:
    def __init__(self, log: ItemLog, queue: WorkQueue) -> None:
        self._log = log
        self._db = log.db
        self._clock = log.clock
        self.queue = queue
        self.on_job_changed: Callable[[TurnRow], None] = lambda turn: None
        """Called inside the commit that ends a job's turn, or makes it wait, or notes a failure."""
        self.before_job_step: Callable[[TurnRow], None] = lambda turn: None
        """Raises `BudgetError` if a job's turn may not call the model."""
        self.after_job_reply: Callable[[TurnRow, str], str | None] = lambda turn, text: None
        """What to tell the model, if this reply cannot end a job's turn."""

    def accept(
        self,
        memory: AgentMemory,
        conversation: str,
        text: str,
        *,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
        tools: Sequence[str] = (),
        job: str | None = None,
        followed: bool = False,
        origin: Origin = "user",
        speaker: str | None = None,
        cause_id: int | None = None,
        max_steps: int | None = None,
    ) -> TurnRow:
        """Commit a message. If it was accepted before with this `key`, return that turn."""
        text = checked_text("The message", text)
        if isinstance(images, str | bytes | PathLike):
            images = [images]
        if not text.strip() and not images:
            raise PagefaultError("The message is empty. Write something to send.")
        if len(images) > limits.IMAGES_IN_A_MESSAGE:
            raise LimitError(f"A message takes {limits.IMAGES_IN_A_MESSAGE} images. Send fewer.")
        pictures = [read_image(image) for image in images]
        key = None if key is None else checked_name("A message's key", key)
        with self._db.write_in(lanes.agent(memory.agent_id)):
            conversation_id = memory.conversations.open(conversation)
            if key and (earlier := self.with_key(conversation_id, key)):
                if not repeats(memory, earlier, text, [picture.digest for picture in pictures]):
                    raise key_reused(key)
                return earlier
            stored = [replace(p, digest=memory.blobs.put(p.data), data=b"") for p in pictures]
            turn = TurnRow(
                conversation_id=conversation_id,
                key=key,
                input=(Text(text), *stored),
                tools=list(tools),
                job=job,
                origin="runtime" if job else origin,
                speaker=speaker,
                cause_id=cause_id,
                max_steps=max_steps,
                created_at=self._clock.now(),
            )
            self._db.insert(turn)
            due_at = turn.created_at + _HEAD_START if followed else None
            self.queue.schedule(TURNS, conversation_id, due_at)
        return turn

    def with_key(self, conversation_id: int, key: str) -> TurnRow | None:
        key = checked_name("A message's key", key)
        return self._db.first(_BY_KEY, conversation=conversation_id, key=key)

    def get(self, id: int) -> TurnRow:
        if turn := self._db.first(_BY_ID, turn=id):
            return turn
        raise NotFoundError(_DELETED)

    def find(self, agent_id: int, uuid: str) -> TurnRow:
        mine = select(TurnRow).join(ConversationRow).where(ConversationRow.agent_id == agent_id)
        with self._db.read() as session:
            if turn := session.exec(mine.where(TurnRow.uuid == storable(uuid))).first():
                return turn
        raise NotFoundError(f"This agent has no turn {one_line(uuid, 60)!r}. List its turns.")

    def get_many(self, ids: Collection[int]) -> dict[int, TurnRow]:
        with self._db.read() as session:
            return {t.id: t for t in session.exec(select(TurnRow).where(col(TurnRow.id).in_(ids)))}

    def agent_of(self, uuid: str) -> AgentRow | None:
        """The agent that has a turn with this id."""
        return self._db.first(_AGENT, uuid=storable(uuid))

    def page(
        self, cursor: Cursor, keep: Callable[[TurnRow], bool], agents: Collection[str] | None
    ) -> list[TurnRow]:
        """Of the turns of the agents with these ids or, for None, of the whole store."""
        rows = select(TurnRow)
        if agents is not None:
            theirs = select(ConversationRow.id).join(AgentRow).where(col(AgentRow.uuid).in_(agents))
            rows = rows.where(col(TurnRow.conversation_id).in_(theirs))
        return cursor.page_of_rows(self._db, rows, keep)

    def next(self, conversation_id: int) -> TurnRow | None:
        return self._db.first(_NEXT, conversation=conversation_id)

    def reply_text(self, turn: TurnRow) -> str:
        if not turn.reply_ref:
            return ""
        for scopes in self._db.rows(_SCOPES, conversation=turn.conversation_id):
            return self._log.find(turn.reply_ref, Refs(*scopes), scopes).text
        raise NotFoundError(_DELETED)

    def unfinished_conversations(self) -> list[int]:
        unfinished = select(TurnRow.conversation_id).where(col(TurnRow.status).in_(UNFINISHED))
        with self._db.read() as session:
            return list(session.exec(unfinished.distinct()))

    def is_cancelled(self, id: int) -> bool:
        return self._db.first(_CANCELLED, turn=id) is not False

    def change(self, turn: TurnRow, **fields: Any) -> None:
        """Write only these fields, so that a cancellation made meanwhile stands."""
        with self._db.write():
            self._db.run(_UPDATE, turn=turn.id, **fields)
            halted = fields.get("status") in (
                TurnStatus.DONE,
                TurnStatus.PARKED,
                TurnStatus.WAITING,
            ) or fields.get("error")
            if turn.job and halted:
                self.on_job_changed(TurnRow(**dict(turn) | fields))
        vars(turn).update(fields)

    def mark_cancelled(self, turn: TurnRow) -> None:
        with self._db.write_in():  # It reads nothing, so it needs no lane.
            self.change(turn, cancelled=True)

    def resume(self, id: int) -> None:
        """Let a waiting turn go on."""
        with self._db.write():
            turn = self.get(id)
            self.change(turn, status=TurnStatus.RUNNING, stop_reason=None)
            self.queue.schedule(TURNS, turn.conversation_id)

    def retry(self, id: int) -> None:
        with self._db.write():
            turn = self._parked(id)
            fresh = {"attempts": 0, "steps": 0, "cancelled": False, "stop_reason": None}
            self.change(turn, status=TurnStatus.QUEUED, error=None, **fresh)
            self.queue.schedule(TURNS, turn.conversation_id)

    def drop(self, id: int) -> None:
        with self._db.write():
            self.change(self._parked(id), status=TurnStatus.DONE, stop_reason="cancelled")

    def _parked(self, id: int) -> TurnRow:
        if (turn := self.get(id)).status != TurnStatus.PARKED:
            raise PagefaultError(f"That turn is {turn.status}. Choose one that is parked.")
        return turn


def message_of(memory: AgentMemory, turn: TurnRow) -> Message:
    """The one that the turn answers."""
    if not turn.input_ref:
        return Message("user", turn.input or ())
    stored = memory.find(turn.input_ref)
    return Message("user", (Text(stored.text), *(stored.parts or ())))


def repeats(memory: AgentMemory, turn: TurnRow, text: str, image_digests: Sequence[str]) -> bool:
    said = message_of(memory, turn)
    same = fits(said.text, storable(text)) if ERASED in said.text else storable(text) == said.text
    return same and [*image_digests] == [i.digest for i in said.images]


def key_reused(key: str) -> ConflictError:
    return ConflictError(
        f"The key {one_line(key, 60)!r} was sent with another message. "
        "Give each message a key of its own."
    )

"""The table of turns: finding them, and changing their state."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, func, update
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import (
    ModelError,
    NotFoundError,
    OutputError,
    PagefaultError,
)
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.work import (
    INVALID_OUTPUT,
    JOINED,
    UNFINISHED,
    TurnRow,
    TurnStatus,
    with_tasks,
)
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.items.item import Refs
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.runtime.events import Reply
from pagefault.runtime.output.formats import format_of
from pagefault.runtime.spending.ledger import Ledger
from pagefault.runtime.work.queue import WorkQueue

TURNS = "turns"
"""The kind of work whose target is a conversation with unfinished turns."""

_HALTED = (TurnStatus.WAITING, TurnStatus.DONE, TurnStatus.PARKED)
_DELETED = "This turn has been deleted, with its agent or conversation."
_WARNED = "The model was told to stop near a limit ({}), so its work may be unfinished."

_NEXT = (
    select(TurnRow)
    .where(TurnRow.conversation_id == bindparam("conversation"))
    .where(col(TurnRow.status).in_(UNFINISHED))
    # One that has begun goes on first, even if an older one was queued again meanwhile.
    .order_by(col(TurnRow.status) == TurnStatus.QUEUED, col(TurnRow.id))
    .limit(1)
)
_BY_ID = select(TurnRow).where(TurnRow.id == bindparam("turn"))
_NAME = select(ConversationRow.name).filter_by(id=bindparam("conversation"))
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
_OF_CONVERSATION = select(TurnRow).filter_by(conversation_id=bindparam("conversation"))
_STEERING = (
    _OF_CONVERSATION.filter_by(status=TurnStatus.QUEUED, cancelled=False)
    .where(col(TurnRow.steers_id) <= bindparam("turn"))
    .order_by(col(TurnRow.id))
)
_JOINED = _OF_CONVERSATION.filter_by(steers_id=bindparam("turn"), stop_reason=JOINED)
_TASKS = select(TurnRow).where(
    col(TurnRow.id).in_(with_tasks(bindparam("turn"))), TurnRow.id != bindparam("turn")
)
_CANCELLED = select(TurnRow.cancelled).where(TurnRow.id == bindparam("turn"))
_UPDATE = update(TurnRow).where(col(TurnRow.id) == bindparam("turn"))


@dataclass(eq=False, repr=False)
class TurnTable:
    """Owns the table of turns. `_on_job_changed` is called inside the commit that ends a job's
    turn, makes it wait, or notes a failure."""

    _db: Database
    _clock: Clock
    _log: ItemLog
    _queue: WorkQueue
    _ledger: Ledger
    _on_job_changed: Callable[[TurnRow], None]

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

    def latest(
        self,
        agent_id: int,
        statuses: Collection[TurnStatus] | None = None,
        conversation: str | None = None,
        before: TurnRow | None = None,
        last: int | None = None,
    ) -> list[tuple[TurnRow, str]]:
        """An agent's turns, oldest first, each with the name of its conversation."""
        found = select(TurnRow, ConversationRow.name).join(ConversationRow)
        found = found.where(ConversationRow.agent_id == agent_id)
        # Naming every status lets the index give the newest of each, so no more are read.
        found = found.where(col(TurnRow.status).in_(statuses or list(TurnStatus)))
        if conversation is not None:
            found = found.where(ConversationRow.name == conversation)
        if before:
            found = found.where(col(TurnRow.id) < before.id)
        with self._db.read() as session:
            return [*session.exec(found.order_by(col(TurnRow.id).desc()).limit(last))][::-1]

    def asked_by(self, conversation_id: int, refs: Collection[str]) -> list[TurnRow]:
        """The turns that answer these messages."""
        theirs = select(TurnRow).filter_by(conversation_id=conversation_id)
        with self._db.read() as session:
            return list(session.exec(theirs.where(col(TurnRow.input_ref).in_(refs))))

    def conversation_name(self, turn: TurnRow) -> str:
        if (name := self._db.first(_NAME, conversation=turn.conversation_id)) is None:
            raise NotFoundError(_DELETED)
        return name

    def reply_of(self, turn: TurnRow) -> Reply:
        """Of a turn that has ended or is held up. Raises what parked it, if it is parked."""
        if turn.status == TurnStatus.PARKED:
            raise ModelError(f"{turn.error} The message is kept, as the parked turn {turn.uuid}.")
        reason = turn.stop_reason or ("cancelled" if turn.cancelled else "approval")
        text, usage = self._reply_text(turn), self._ledger.usage_of(turn.id)
        notices = (*(turn.notices or "").splitlines(),)
        if reason == "end_turn" and turn.warned_of:
            notices += (_WARNED.format(turn.warned_of),)
        return Reply(text, reason, usage, turn.uuid, _output_of(turn, text), notices)

    def stalled_at(self, conversation_id: int) -> TurnRow | None:
        """Its next turn, if nobody is running that or about to."""
        is_resting = self._queue.is_resting(TURNS, conversation_id)
        return self.next(conversation_id) if is_resting else None

    def is_being_run(self, conversation_id: int) -> bool:
        return self._queue.is_held(TURNS, conversation_id)

    def due_at(self, conversation_id: int) -> datetime | None:
        """When a worker will next try its turns."""
        return self._queue.due_at(TURNS, conversation_id)

    def place_in_exchange(self, turn: TurnRow) -> int:
        """For a message between agents: 1 if it is the first that its request led to, and so on."""
        exchange = select(func.count()).where(
            TurnRow.cause_id == turn.cause_id, col(TurnRow.parent_id).is_(None)
        )
        with self._db.read() as session:
            return session.exec(exchange.where(TurnRow.id <= turn.id)).one()

    def held_up_by(self, conversation_id: int) -> set[int]:
        """This conversation, and all whose turns wait for it, directly or through others."""
        waiter = aliased(TurnRow)
        waiting = (
            select(waiter.conversation_id)
            .join(TurnRow, col(TurnRow.waiter_id) == waiter.id)
            .where(waiter.status == TurnStatus.RUNNING, col(TurnRow.status).in_(UNFINISHED))
        )
        found: set[int] = set()
        new = {conversation_id}
        with self._db.read() as session:
            while new:
                found |= new
                new = {*session.exec(waiting.where(col(TurnRow.conversation_id).in_(new)))} - found
        return found

    def steering(self, turn: TurnRow) -> list[TurnRow]:
        """The steering messages that wait for this turn, oldest first."""
        return self._db.rows(_STEERING, conversation=turn.conversation_id, turn=turn.id)

    def join(self, message: TurnRow, turn: TurnRow, ref: str, recalled: Any = None) -> None:
        """The turn has taken the steering message in, stored under this ref."""
        ended = {"status": TurnStatus.DONE, "stop_reason": JOINED, "recalled": recalled}
        self.change(message, steers_id=turn.id, input=None, input_ref=ref, **ended)

    def answering(self, message: TurnRow) -> TurnRow:
        """The turn that it has joined, or else itself."""
        return self.get(message.steers_id or 0) if message.stop_reason == JOINED else message

    def make_task(self, turn: TurnRow, parent: TurnRow, ref: str, allowed: Sequence[str]) -> None:
        """Put a turn that was just accepted under the one that delegates it."""
        self.change(
            turn,
            input=None,
            input_ref=ref,
            origin="runtime",
            parent_id=parent.id,
            waiter_id=parent.id,
            cause_id=parent.cause_id or parent.id,
            job=parent.job,
            details=parent.details,
            allowed=list(allowed),
        )

    def lineage(self, turn: TurnRow) -> list[TurnRow]:
        """The turn, the one that delegated it, and so on."""
        return [turn, *(self.lineage(self.get(turn.parent_id)) if turn.parent_id else ())]

    def root(self, id: int) -> TurnRow:
        """For a task, the user's turn or the job's run that led to it. Any other is its own."""
        return self.lineage(self.get(id))[-1]

    def tasks_under(self, turn: TurnRow) -> list[TurnRow]:
        """Those that it delegated, and theirs."""
        return self._db.rows(_TASKS, turn=turn.id)

    def cancel_tasks(self, turn: TurnRow) -> list[TurnRow]:
        """Returns those that had not ended."""
        with self._db.write():
            tasks = [task for task in self.tasks_under(turn) if task.status in UNFINISHED]
            for task in tasks:
                self.change(task, cancelled=True)
                self._queue.schedule(TURNS, task.conversation_id)
        return tasks

    def unfinished_conversations(self) -> list[int]:
        unfinished = select(TurnRow.conversation_id).where(col(TurnRow.status).in_(UNFINISHED))
        with self._db.read() as session:
            return list(session.exec(unfinished.distinct()))

    def count_unanswered(self) -> dict[TurnStatus, int]:
        """By status, the whole store's turns that are unfinished or parked."""
        status = col(TurnRow.status)
        counts = select(status, func.count()).where(status.in_([*UNFINISHED, TurnStatus.PARKED]))
        with self._db.read() as session:
            return dict(session.exec(counts.group_by(status)).all())

    def is_cancelled(self, id: int) -> bool:
        return self._db.first(_CANCELLED, turn=id) is not False

    def change(self, turn: TurnRow, **fields: Any) -> None:
        """Write only these fields, so that a cancellation made meanwhile stands."""
        with self._db.write():
            self._db.run(_UPDATE, turn=turn.id, **fields)
            if turn.job and (fields.get("status") in _HALTED or fields.get("error")):
                self._on_job_changed(TurnRow(**dict(turn) | fields))
            if fields.get("status") in (TurnStatus.DONE, TurnStatus.PARKED):
                self._wake_parent(turn)
        vars(turn).update(fields)

    def mark_cancelled(self, turn: TurnRow) -> None:
        with self._db.write_in():  # It reads nothing, so it needs no lane.
            self.change(turn, cancelled=True)

    def resume(self, id: int) -> None:
        """Let a waiting turn go on."""
        with self._db.write():
            turn = self.get(id)
            self.change(turn, status=TurnStatus.RUNNING, stop_reason=None)
            self._queue.schedule(TURNS, turn.conversation_id)
            self._wake_parent(turn)

    def retry(self, id: int) -> None:
        """Queue a parked turn again, or end the rest of one that has failed."""
        with self._db.write():
            if (turn := self.get(id)).error and turn.status in UNFINISHED:
                self._queue.schedule(TURNS, turn.conversation_id)
                return
            turn = self._parked(id)
            fresh = {"attempts": 0, "steps": 0, "cancelled": False, "stop_reason": None}
            self.change(turn, status=TurnStatus.QUEUED, error=None, warned_of=None, **fresh)
            # Its steering messages were paged out with it, and join it again.
            for joined in self._db.rows(_JOINED, conversation=turn.conversation_id, turn=id):
                if joined.input_ref:
                    self.change(joined, status=TurnStatus.QUEUED, stop_reason=None)
            self._queue.schedule(TURNS, turn.conversation_id)

    def drop(self, id: int) -> None:
        with self._db.write():
            self.change(self._parked(id), status=TurnStatus.DONE, stop_reason="cancelled")

    def discard_queued(self, conversation_ids: Sequence[int]) -> None:
        """Delete the turns of these conversations that have not begun."""
        theirs = delete(TurnRow).where(col(TurnRow.conversation_id).in_(conversation_ids))
        with self._db.write() as session:
            session.exec(theirs.filter_by(status=TurnStatus.QUEUED))

    def forget_messages(self, turn: TurnRow, *, request: bool, reply: bool) -> None:
        """Some of a turn's messages are erased, which may include its request and its reply. If
        it has not ended, it is cancelled."""
        with self._db.write() as session:
            session.add(turn)
            if reply:
                turn.reply_ref = None
            if request:
                turn.input = turn.input_ref = turn.key = turn.error = None
                turn.output = turn.details = turn.notices = turn.recalled = None
                if turn.status in (TurnStatus.QUEUED, TurnStatus.PARKED):
                    turn.status, turn.stop_reason = TurnStatus.DONE, "cancelled"
            if turn.status in UNFINISHED:
                turn.cancelled = True
                # Nothing else wakes one that waits.
                self._queue.schedule(TURNS, turn.conversation_id)
                self._wake_parent(turn)

    def _wake_parent(self, task: TurnRow) -> None:
        """It may have waited only because the task did."""
        if task.parent_id and self.get(task.parent_id).status == TurnStatus.WAITING:
            self.resume(task.parent_id)

    def _reply_text(self, turn: TurnRow) -> str:
        if not turn.reply_ref:
            return ""
        for scopes in self._db.rows(_SCOPES, conversation=turn.conversation_id):
            return self._log.find(turn.reply_ref, Refs(*scopes), scopes).text
        raise NotFoundError(_DELETED)

    def _parked(self, id: int) -> TurnRow:
        if (turn := self.get(id)).status != TurnStatus.PARKED:
            raise PagefaultError(f"That turn is {turn.status}. Choose one that is parked.")
        return turn


def _output_of(turn: TurnRow, text: str) -> Any:
    kept = f"The message is kept, as the turn {turn.uuid}."
    if turn.stop_reason == INVALID_OUTPUT:
        raise OutputError(f"The model gave no answer that fits the output. {turn.error} {kept}")
    if not (text and turn.stop_reason == "end_turn" and (output := format_of(turn))):
        return None
    try:
        return output.read_accepted(text).value
    except OutputError as fault:
        raise OutputError(f"The stored answer does not fit the output. {fault} {kept}") from None

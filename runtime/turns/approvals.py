"""Requests for the user's approval, and what follows from a decision."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import bindparam, delete, func
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation import lanes
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.messages import ToolCall
from pagefault.foundation.tables.work import ApprovalRow, TurnRow, TurnStatus, with_tasks
from pagefault.foundation.text import checked_text, one_line
from pagefault.runtime.settings import Settings
from pagefault.runtime.turns.inbox import Inbox
from pagefault.runtime.turns.table import TURNS
from pagefault.runtime.work.queue import Lease, WorkQueue

CALL = "call"
"""The kind of approval for which a turn waits."""
APPROVALS = "approvals"
"""The kind of work whose target is an agent. It is due when its next request lapses."""
SHORT_ID = 8

_OF_TURN = select(ApprovalRow).where(ApprovalRow.turn_id == bindparam("turn"))
_FAMILY = with_tasks(bindparam("turn"))
_WITH_TASKS = select(ApprovalRow).where(col(ApprovalRow.turn_id).in_(_FAMILY))
_WRITTEN_IN = select(ApprovalRow.id).where(col(ApprovalRow.written_in).in_(_FAMILY))
_UNDECIDED = select(ApprovalRow).where(col(ApprovalRow.approved).is_(None))


@dataclass(eq=False, repr=False)
class ApprovalStore:
    """Owns the table of approvals. `_tell_user` posts a text to an agent's user, and `_on_hold`
    is given each new request, inside its commit."""

    _db: Database
    _clock: Clock
    _queue: WorkQueue
    _inbox: Inbox
    _settings_of: Callable[[int], Settings]
    _tell_user: Callable[[int, str], object]
    _on_hold: Callable[[ApprovalRow], None]

    def hold(
        self, agent_id: int, kind: str, tool: str, arguments: dict[str, Any], **fields: Any
    ) -> ApprovalRow:
        """Put something to the user. `fields` are those of `ApprovalRow`, such as `reason`."""
        row = ApprovalRow(
            agent_id=agent_id,
            kind=kind,
            tool=tool,
            arguments=arguments,
            created_at=self._clock.now(),
            lapses_at=self._deadline(agent_id),
            **fields,
        )
        with self._db.write() as session:
            session.add(row)
            self._queue.schedule(APPROVALS, agent_id, row.lapses_at)
            if row.approved is None:
                self._on_hold(row)
        return row

    def hold_call(
        self, agent_id: int, turn: TurnRow, call: ToolCall, arguments: dict[str, Any]
    ) -> None:
        with self._db.write() as session:
            newest = session.exec(select(func.max(TurnRow.id))).one()
            place = {"turn_id": turn.id, "call_id": call.id, "newest_turn_id": newest}
            self.hold(agent_id, CALL, call.name, arguments, **place)

    def wait_if_asked(self, turn: TurnRow) -> None:
        """Have the turn wait if a request of its own, or of a task of its own, is undecided."""
        if any(row.approved is None for row in self._db.rows(_WITH_TASKS, turn=turn.id)):
            self._inbox.change(turn, status=TurnStatus.WAITING, stop_reason="approval", attempts=0)

    def pending(
        self, agent_id: int, limit: int | None = None, offset: int = 0
    ) -> list[ApprovalRow]:
        oldest = self._open(agent_id).order_by(col(ApprovalRow.id)).limit(limit).offset(offset)
        with self._db.read() as session:
            return list(session.exec(oldest))

    def count(self, agent_id: int) -> int:
        counted = select(func.count()).select_from(self._open(agent_id).subquery())
        with self._db.read() as session:
            return session.exec(counted).one()

    def has_lapsed(self, row: ApprovalRow) -> bool:
        return row.approved is None and row.lapses_at <= self._clock.now()

    def has_lapsed_for(self, turn_id: int) -> bool:
        return any(map(self.has_lapsed, self._db.rows(_WITH_TASKS, turn=turn_id)))

    def work(self, lease: Lease) -> None:
        """Close an agent's requests that have lapsed. A turn that waited for one is ended without
        the model, which might only ask again."""
        with self._queue.fenced(lease, lanes.agent(lease.target)):
            told, open_until = [], []
            for row in self._undecided(lease.target):
                if not self.has_lapsed(row):
                    row.lapses_at = min(row.lapses_at, self._deadline(row.agent_id))
                    open_until.append(row.lapses_at)
                elif row.turn_id is None:
                    told.append(row.tool)
                    self.close(row)
                elif not (turn := self._inbox.root(row.turn_id)).cancelled:
                    told += [] if turn.job else [row.tool]  # A job reports on its own runs.
                    self._inbox.change(turn, cancelled=True)
                    self._queue.schedule(TURNS, turn.conversation_id)
            if tools := ", ".join(dict.fromkeys(told)):
                lapsed = f"A request for your approval of {tools} lapsed unanswered"
                self._tell_user(lease.target, f"{lapsed}, and was not carried out.")
            self._queue.release(lease, min(open_until, default=None))

    def after_setback(self) -> None:
        """A request that was made while the clock was ahead counts from now."""
        now = self._clock.now()
        with self._db.write() as session:
            for row in session.exec(_UNDECIDED.where(col(ApprovalRow.created_at) > now)).all():
                row.created_at, row.lapses_at = now, now + (row.lapses_at - row.created_at)
                self._queue.schedule(APPROVALS, row.agent_id, row.lapses_at)

    def decide(self, agent_id: int, id: str, approved: bool, note: str = "") -> ApprovalRow:
        """A turn goes on once all that it asked for is decided. Making a held write is left to
        `TurnRunner.decide`."""
        with self._db.write() as session:
            row = self._find(agent_id, id)
            row.approved, row.note = approved, checked_text("The reason", note)
            if row.turn_id is None:
                session.delete(row)
            elif not session.exec(_UNDECIDED.filter_by(turn_id=row.turn_id)).first():
                self._inbox.resume(row.turn_id)
        return row

    def withdraw(self, agent_id: int, turn: TurnRow, call_id: str, tool: str, why: str) -> None:
        """Deny a call that has not begun, whether or not it was put to the user or approved."""
        with self._db.write() as session:
            row = self.of_turn(turn.id).get(call_id)
            place = {"turn_id": turn.id, "call_id": call_id}
            row = row or self.hold(agent_id, CALL, tool, {}, approved=False, **place)
            row.arguments, row.approved, row.note = {}, False, why
            is_open = session.exec(_UNDECIDED.filter_by(turn_id=turn.id)).first()
            if turn.status == TurnStatus.WAITING and not is_open:
                self._inbox.resume(turn.id)

    def of_turn(self, turn_id: int) -> dict[str | None, ApprovalRow]:
        """By the id of the call."""
        return {row.call_id: row for row in self._db.rows(_OF_TURN, turn=turn_id)}

    def close(self, *rows: ApprovalRow) -> None:
        """A decision holds for one call. Models reuse call ids, so it must not outlive it."""
        if ids := [row.id for row in rows]:
            with self._db.write() as session:
                session.exec(delete(ApprovalRow).where(col(ApprovalRow.id).in_(ids)))

    def is_passed_over(self, turn: TurnRow) -> bool:
        """Whether the user, asked to decide, has sent a new message instead."""
        asked = col(ApprovalRow.turn_id).in_(with_tasks(turn.id))
        newest = select(func.max(ApprovalRow.newest_turn_id)).where(asked)
        later = select(TurnRow.id).filter_by(
            conversation_id=turn.conversation_id,
            status=TurnStatus.QUEUED,
            origin="user",
            cancelled=False,
        )
        with self._db.read() as session:
            return bool(session.exec(later.where(TurnRow.id > newest.scalar_subquery())).first())

    def _deadline(self, agent_id: int) -> datetime:
        return self._clock.now() + timedelta(days=self._settings_of(agent_id).approval_days)

    def _open(self, agent_id: int) -> SelectOfScalar[ApprovalRow]:
        mine = _UNDECIDED.filter_by(agent_id=agent_id)
        return mine.where(ApprovalRow.lapses_at > self._clock.now())

    def _undecided(self, agent_id: int) -> list[ApprovalRow]:
        with self._db.read() as session:
            mine = _UNDECIDED.filter_by(agent_id=agent_id)
            return list(session.exec(mine.order_by(col(ApprovalRow.id))))

    def _find(self, agent_id: int, id: str) -> ApprovalRow:
        id = checked_text("An approval's id", id).strip().lower()
        found = [row for row in self.pending(agent_id) if row.uuid.startswith(id)]
        if len(found) != 1 or len(id) < SHORT_ID:
            raise NotFoundError(
                f"No open approval has the id {one_line(id, 60)!r}. It may have been decided or "
                "withdrawn, or have lapsed. List this agent's approvals."
            )
        return found[0]


def hasten(db: Database, queue: WorkQueue, turn: TurnRow, by: datetime) -> None:
    """Have a turn's requests lapse no later than this."""
    with db.write():
        for row in db.rows(_WITH_TASKS, turn=turn.id):
            row.lapses_at = min(row.lapses_at, by)
            queue.schedule(APPROVALS, row.agent_id, row.lapses_at)


def has_held_writes(db: Database, turn: TurnRow) -> bool:
    return db.first(_WRITTEN_IN, turn=turn.id) is not None

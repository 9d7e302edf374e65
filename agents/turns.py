"""An agent's turns, as its user sees and steers them."""

from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import col, select

from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.foundation.tables.working import ConversationRow
from pagefault.memory_tiers.items.fields import check_paging
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.events import Event, Reply, reply_from
from pagefault.runtime.prompt.context import Context, as_sent
from pagefault.runtime.turns.inbox import message_of


@dataclass(frozen=True)
class Turn:
    id: str
    conversation: str
    status: TurnStatus
    """A string: queued, running, waiting, done or parked."""
    text: str
    """The message that it answers."""
    steps: int
    stop_reason: str | None
    error: str | None
    created_at: datetime


class Turns:
    def __init__(self, wiring: Wiring, memory: AgentMemory) -> None:
        self._wiring = wiring
        self._inbox = wiring.inbox
        self._memory = memory

    def get(self, id: str) -> Turn:
        row = self._row(id)
        with self._wiring.db.read() as session:
            return self._turn(row, session.get_one(ConversationRow, row.conversation_id).name)

    def follow(self, id: str) -> Generator[Event]:
        """Stream a turn as `Agent.stream` does, running it here unless another process is."""
        return self._wiring.runner.follow(self._row(id))

    def wait(self, id: str) -> Reply:
        return reply_from(self.follow(id))

    def cancel(self, id: str) -> None:
        """Stop a turn, in whichever process it runs. What it has stored so far is kept."""
        if (row := self._row(id)).status in UNFINISHED:
            self._wiring.runner.cancel(row)

    def retry(self, id: str) -> None:
        """Queue a parked turn again. `wait` for it, or leave it to `run_pending` or a worker."""
        self._inbox.retry(self._row(id).id)

    def drop(self, id: str) -> None:
        """Give a parked turn up. Its message stays in recall memory."""
        self._inbox.drop(self._row(id).id)

    def context(self, id: str, step: int = 1) -> Context:
        """Exactly what the model was sent at one step of a turn."""
        row = self._row(id)
        calls = self._wiring.ledger.calls_of(row.id)
        sent = [(c.rebuild_id, c.entries or 0) for c in calls if c.rebuild_id]
        if not 1 <= step <= len(sent):
            raise NotFoundError(f"That turn has no step {step}. It made {len(sent)}.")
        return as_sent(self._wiring.assembler.view(row.conversation_id), *sent[step - 1])

    def list(
        self,
        *,
        status: str | None = None,
        conversation: str | None = None,
        last: int | None = None,
        before: str | None = None,
    ) -> list[Turn]:
        """Oldest first. `last` keeps the newest, and `before` is the id of a turn."""
        check_paging(last, 0)
        if status and status not in tuple(TurnStatus):
            raise PagefaultError(f"No turn is ever {status!r}. Use: {', '.join(TurnStatus)}.")
        found = select(TurnRow, ConversationRow.name).join(ConversationRow)
        found = found.where(ConversationRow.agent_id == self._memory.agent_id)
        if conversation is not None:
            found = found.where(ConversationRow.name == conversation)
        if before is not None:
            found = found.where(col(TurnRow.id) < self._row(before).id)
        if status:
            found = found.where(
                col(TurnRow.status).in_(UNFINISHED if status in UNFINISHED else [status])
            )
        with self._wiring.db.read() as session:
            rows = session.exec(found.order_by(col(TurnRow.id).desc()).limit(last)).all()
        turns = [self._turn(row, name) for row, name in reversed(rows)]
        return [turn for turn in turns if status in (None, turn.status)]

    def _row(self, id: str) -> TurnRow:
        return self._inbox.find(self._memory.agent_id, id)

    def _turn(self, row: TurnRow, conversation: str) -> Turn:
        text = message_of(self._memory, row).text
        # One that failed midway keeps its place, but nobody is running it.
        status = TurnStatus.QUEUED if row.status == TurnStatus.RUNNING and row.error else row.status
        return Turn(
            row.uuid,
            conversation,
            status,
            text,
            row.steps,
            row.stop_reason,
            row.error,
            row.created_at,
        )

"""An agent's turns, as its user sees and steers them."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from datetime import datetime

from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.memory_tiers.items.fields import check_paging
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.events import Event, OutputT, Reply
from pagefault.runtime.output.formats import OutputType, as_format
from pagefault.runtime.prompt.context import Context, as_sent
from pagefault.runtime.prompt.view import View
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.spending.ledger import Ledger
from pagefault.runtime.turns.inbox import Inbox, message_of_turn


@dataclass(frozen=True)
class Turn:
    """One accepted message and the work of answering it, as it stood when it was read."""

    id: str
    conversation: str
    status: TurnStatus
    """A string: queued, running, waiting, done or parked."""
    text: str
    """The message that it answers."""
    steps: int
    """How many times the model has answered in it."""
    stop_reason: str | None
    """As in `Reply`, "error" if it is parked, or "invalid_output"."""
    error: str | None
    """Why its last attempt failed."""
    created_at: datetime
    joined: str | None = None
    """For a steering message, the id of the turn that took it in, whose state it then shows."""


@dataclass(eq=False, repr=False)
class Turns:
    """The messages that an agent has accepted. Each is a turn, and has an id."""

    _memory: AgentMemory
    _inbox: Inbox
    _runner: TurnRunner
    _ledger: Ledger
    _view_of: Callable[[int], View]

    def get(self, id: str) -> Turn:
        """The turn with this id, as it stands now."""
        row = self._row(id)
        return self._turn(row, self._inbox.conversation_name(row))

    def follow(self, id: str) -> Generator[Event]:
        """Stream a turn as `Agent.stream` does, running it here unless another process is."""
        return self._runner.follower(self._row(id)).stream()

    def wait(self, id: str, *, output: OutputType[OutputT] = None) -> Reply[OutputT]:
        """Wait for a turn's reply, running it here unless another process is. If this process did
        not send it, give the `output` that it was sent with, to be sure of getting that type."""
        row = self._row(id)
        if given := as_format(output):
            if row.output and given.schema != row.output.get("schema"):
                raise ConflictError("That turn was sent with another output. Give the same one.")
            if not row.output:
                raise ConflictError("That turn was sent with no output. Read its reply's text.")
            given.attach(row)
        return self._runner.follower(row).wait()

    def cancel(self, id: str) -> None:
        """Stop a turn, in whichever process it runs. What it has stored so far is kept."""
        if (row := self._answering(id)).status in UNFINISHED:
            self._runner.cancel(row)

    def retry(self, id: str) -> None:
        """Queue a parked turn again, or have one that failed tried now and not later. `wait` for
        it, or leave it to `run_pending` or a worker."""
        self._inbox.retry(self._answering(id).id)

    def drop(self, id: str) -> None:
        """Give a parked turn up. Its message stays in recall memory."""
        self._inbox.drop(self._answering(id).id)

    def context(self, id: str, step: int = 1) -> Context:
        """Exactly what the model was sent at one step of a turn. The last step may be a request
        that got no answer."""
        row = self._answering(id)
        sent = [(call.rebuild_id or 0, call.entries or 0) for call in self._ledger.steps_of(row.id)]
        if not 1 <= step <= len(sent):
            raise NotFoundError(f"That turn has no step {step}. It made {len(sent)}.")
        return as_sent(self._view_of(row.conversation_id), *sent[step - 1])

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
        # A turn that is stored as running may be shown as queued.
        stored = UNFINISHED if status in UNFINISHED else [TurnStatus(status)] if status else None
        end = None if before is None else self._row(before)
        rows = self._inbox.latest(self._memory.agent_id, stored, conversation, end, last)
        turns = [self._turn(row, name) for row, name in rows]
        return [turn for turn in turns if status in (None, turn.status)]

    def _row(self, id: str) -> TurnRow:
        return self._inbox.find(self._memory.agent_id, id)

    def _answering(self, id: str) -> TurnRow:
        return self._inbox.answering(self._row(id))

    def _turn(self, message: TurnRow, conversation: str) -> Turn:
        text, row = message_of_turn(self._memory, message).text, self._inbox.answering(message)
        return Turn(
            message.uuid,
            conversation,
            status_of(row),
            text,
            row.steps,
            row.stop_reason,
            row.error,
            message.created_at,
            None if row is message else row.uuid,
        )


def status_of(row: TurnRow) -> TurnStatus:
    """One that failed midway keeps its place, but nobody is running it."""
    return TurnStatus.QUEUED if row.status == TurnStatus.RUNNING and row.error else row.status

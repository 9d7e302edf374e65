"""The record of every model call."""

from dataclasses import dataclass

from sqlalchemy import bindparam
from sqlmodel import col, select

from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import AgentArchiveRow
from pagefault.foundation.tables.work import ModelCallRow
from pagefault.runtime.model import Usage

_OF_TURN = (
    select(ModelCallRow)
    .where(ModelCallRow.turn_id == bindparam("turn"))
    .order_by(col(ModelCallRow.id))
)


@dataclass(frozen=True)
class Charge:
    """Whom a call is for, and why."""

    agent_id: int
    purpose: str
    turn_id: int | None = None
    rebuild_id: int | None = None
    entries: int | None = None


class Ledger:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db = db
        self._clock = clock

    def record(self, charge: Charge, model: str, usage: Usage) -> None:
        row = ModelCallRow(**vars(charge), **vars(usage), model=model, created_at=self._clock.now())
        self._db.insert(row)

    def record_embedding(self, scope: int, model: str, tokens: int) -> None:
        """A shared archive is charged to the first agent that has it."""
        owners = select(AgentRow.id).where(
            (AgentRow.recall_id == scope) | (AgentRow.archive_id == scope)
        )
        sharers = select(AgentArchiveRow.agent_id).filter_by(scope_id=scope)
        with self._db.write() as session:
            if agent_id := session.exec(owners).first() or session.exec(sharers).first():
                self.record(Charge(agent_id, "embedding"), model, Usage(tokens))

    def calls_of(self, turn_id: int) -> list[ModelCallRow]:
        return self._db.rows(_OF_TURN, turn=turn_id)

    def usage_of(self, turn_id: int) -> Usage:
        each = (
            Usage(c.input_tokens, c.output_tokens, c.cached_tokens, c.cache_write_tokens)
            for c in self.calls_of(turn_id)
        )
        return sum(each, Usage())

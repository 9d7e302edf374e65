"""The record of every model call."""

from dataclasses import dataclass

from sqlalchemy import bindparam
from sqlmodel import col, select

from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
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
        with self._db.write() as session:
            session.add(row)

    def calls_of(self, turn_id: int) -> list[ModelCallRow]:
        with self._db.read() as session:
            return list(session.exec(_OF_TURN, params={"turn": turn_id}))

    def usage_of(self, turn_id: int) -> Usage:
        each = (
            Usage(c.input_tokens, c.output_tokens, c.cached_tokens, c.cache_write_tokens)
            for c in self.calls_of(turn_id)
        )
        return sum(each, Usage())

"""What existed when an erasure was asked for, which is all that it may take if it is resumed.

It goes by counters and fingerprints, never by time: a clock may be wrong, and an import may be
dated years back.
"""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel
from sqlmodel import Session, col, func, select

from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow, ScopeRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.items.item import scope_of, sequence_of
from pagefault.memory_tiers.memory import AgentMemory


class Horizon(BaseModel, frozen=True):
    """It is kept in the journal beside the request, and is cleared with it."""

    sequences: dict[int, int] = {}
    """By scope, the last item."""
    versions: dict[int, int] = {}
    """By block, the last revision."""
    turn: int = 0
    marks: frozenset[str] = frozenset()
    """Of the records that have no counter, or that change in place."""

    @classmethod
    def now(cls, session: Session, memory: AgentMemory, records: Iterable[object]) -> Self:
        ends = select(ScopeRow.id, ScopeRow.last_sequence)
        blocks = select(BlockRow.id, BlockRow.version).join(AgentBlockRow)
        # Also those of the agents that it shares one with, which may hold copies.
        holders = select(AgentBlockRow.agent_id)
        mine = select(AgentBlockRow.block_id).filter_by(agent_id=memory.agent_id)
        sharers = holders.where(col(AgentBlockRow.block_id).in_(mine.correlate(None)))
        blocks = blocks.where(col(AgentBlockRow.agent_id).in_(sharers.correlate(None)))
        return cls(
            sequences=dict(session.exec(ends.where(col(ScopeRow.id).in_(memory.scopes()))).all()),
            versions=dict(session.exec(blocks).all()),
            turn=session.exec(select(func.max(TurnRow.id))).one() or 0,
            marks=frozenset(map(_mark, records)),
        )

    def has_item(self, id: int) -> bool:
        return sequence_of(id) <= self.sequences.get(scope_of(id), 0)

    def has_record(self, record: object) -> bool:
        return _mark(record) in self.marks


def _mark(record: object) -> str:
    return digest_of(ascii(record).encode())

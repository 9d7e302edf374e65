"""How far consolidation has read an agent's messages and documents, and which are still unread."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import func
from sqlmodel import col, select

from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError
from pagefault.foundation.tables.knowledge import ConsolidationRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import NOT_REFUSED, id_range

Backlog = Literal["live", "imported", "set_aside"]
"""The first two each end at a watermark, and the third is a list of ids. Each is the column of its
name in `ConsolidationRow`."""
NOT_LIVE = ("import", "runtime")
"""The origins of old history and of a job's prompt, neither of which breaks a pause."""

_ID = col(ItemRow.id)


class UnreadMessages:
    def __init__(self, db: Database, agent_id: int, recall: int, archive: int) -> None:
        self._db = db
        self._agent_id = agent_id
        self._low, self._high = id_range(recall)
        self._archive = id_range(archive)

    def state(self) -> ConsolidationRow:
        """The agent's watermarks and failures, as they are stored now."""
        with self._db.read() as session:
            stored = session.get(ConsolidationRow, self._agent_id)
            return stored or ConsolidationRow(agent_id=self._agent_id)

    @contextmanager
    def updating(self, read: Sequence[ItemRow]) -> Iterator[ConsolidationRow]:
        """The state, to be changed in one write with what was learned. Fails if something that
        was `read` has been erased or changed meanwhile."""
        current = select(ItemRow.id, ItemRow.text).where(_ID.in_([row.id for row in read]))
        with self._db.write() as session:
            if dict(session.exec(current).all()) != {row.id: row.text for row in read}:
                raise ConflictError("Memory changed while it was being consolidated. Try again.")
            session.add(state := self.state())
            yield state

    def count(self, backlog: Backlog) -> int:
        with self._db.read() as session:
            return session.exec(select(func.count(_ID)).where(*self._unread(backlog))).one()

    def oldest(self, backlog: Backlog, most: int, after: int = 0) -> tuple[Sequence[ItemRow], int]:
        """The first messages past an id, and the id at which recall memory ended at the time."""
        with self._db.read() as session:
            end = session.scalar(select(func.max(_ID)).where(_ID.between(self._low, self._high)))
            unread = select(ItemRow).where(*self._unread(backlog), after < _ID)
            return session.exec(unread.order_by(_ID).limit(most)).all(), end or 0

    def count_passages(self) -> int:
        with self._db.read() as session:
            return session.exec(select(func.count(_ID)).where(*self._unread_passages())).one()

    def oldest_passages(self, most: int, after: int = 0) -> Sequence[ItemRow]:
        """Of the documents in the agent's own archive. A new version of one has new ids."""
        with self._db.read() as session:
            unread = select(ItemRow).where(*self._unread_passages(), after < _ID)
            return session.exec(unread.order_by(_ID).limit(most)).all()

    def activity(self) -> tuple[datetime | None, datetime | None]:
        """Past the live watermark: when the first summary was stored, and the user last spoke."""
        start = max(self._low, self.state().live + 1)
        new = select(ItemRow.stored_at).where(_ID.between(start, self._high))
        spoken = new.where(ItemRow.role == "user", col(ItemRow.origin).not_in(NOT_LIVE))
        with self._db.read() as session:
            compacted = session.exec(new.where(ItemRow.kind == "summary").limit(1)).first()
            return compacted, session.exec(spoken.order_by(_ID.desc()).limit(1)).first()

    def _unread_passages(self) -> list[Any]:
        low, high = self._archive
        return [_ID.between(max(low, self.state().passages + 1), high), ItemRow.kind == "chunk"]

    def _unread(self, backlog: Backlog) -> list[Any]:
        """Summaries, notices and recalled text have the runtime as origin, and are never read."""
        state = self.state()
        if backlog == "set_aside":
            return [_ID.in_(state.set_aside)]
        origins = ["import"] if backlog == "imported" else ["user", "assistant", "tool"]
        return [
            _ID.between(max(self._low, getattr(state, backlog) + 1), self._high),
            col(ItemRow.origin).in_(origins),
            ItemRow.kind == "message",
            ItemRow.role != "system",
            ItemRow.text != "",
            NOT_REFUSED,
        ]


def mark_read(state: ConsolidationRow, backlog: Backlog, up_to: int) -> None:
    if backlog == "set_aside":
        state.set_aside = [id for id in state.set_aside if id > up_to]
    else:
        setattr(state, backlog, up_to)

"""Episodes, which sum up a sitting, and reflections, which conclude from facts and episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from zoneinfo import ZoneInfo

from sqlmodel import col, select

from pagefault.foundation.tables.knowledge import RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import retention
from pagefault.memory_tiers.archival.knowledge.retention import TimeFrame
from pagefault.memory_tiers.items.item import Item, Refs, derived_row, id_range
from pagefault.memory_tiers.items.log import ItemLog

_EPISODE_IMPORTANCE = 2
_ID = col(RetentionRow.id)


@dataclass(eq=False, repr=False)
class Episodes:
    _log: ItemLog
    _refs: Refs
    _zone: ZoneInfo

    def add(self, text: str, messages: Sequence[ItemRow], replaces: ItemRow | None) -> Item:
        """`replaces` is the episode of the same sitting so far."""
        # The date stands in the text, to anchor any "yesterday" that follows it.
        first, last = (messages[at].said_at.astimezone(self._zone).date() for at in (0, -1))
        days = first if last - first <= timedelta(1) else f"{first} to {last}"
        sources = [*filter(None, [replaces]), *messages]
        row = derived_row("episode", f"{days}: {text}", sources, self._refs)
        with self._log.db.write() as session:
            if replaces:
                row.derived_from = [*(replaces.derived_from or ()), *map(self._refs.of, messages)]
                self._log.remove(session, [session.get_one(ItemRow, replaces.id)])
            retention.store(self._log, self._refs.archive, row, _EPISODE_IMPORTANCE)
        return self._refs.item(row)

    def latest(self) -> ItemRow | None:
        mine = select(ItemRow).join(RetentionRow).where(_ID.between(*id_range(self._refs.archive)))
        newest = mine.where(ItemRow.kind == "episode").order_by(_ID.desc()).limit(1)
        with self._log.db.read() as session:
            return session.exec(newest).first()

    def add_reflection(self, text: str, evidence: Sequence[ItemRow]) -> Item:
        row = derived_row("reflection", text, evidence, self._refs)
        retention.store(self._log, self._refs.archive, row)
        return self._refs.item(row)

    def to_reflect_on(self, after: int, most: int) -> list[tuple[ItemRow, int]]:
        """The facts, events and episodes past an id, each with its importance. Never reflections,
        which would feed on themselves, nor the text of a tool or a document. The latest episode
        waits, since its sitting may go on."""
        (low, high), latest = id_range(self._refs.archive), self.latest()
        new = (
            select(ItemRow, RetentionRow.importance)
            .join(RetentionRow)
            .where(
                _ID.between(max(low, after + 1), latest.id - 1 if latest else high),
                col(ItemRow.kind).in_(["fact", "event", "episode"]),
                ItemRow.origin != "tool",
                (col(ItemRow.origin) != "import") | col(ItemRow.outside_sources).is_(None),
                ~TimeFrame(self._log.clock.now()).hides(),
            )
        )
        with self._log.db.read() as session:
            return list(session.exec(new.order_by(_ID).limit(most)))

"""Knows the messages of a file that was imported before, once an erasure has replaced their ids."""

from collections import defaultdict
from datetime import datetime

from sqlmodel import col, select

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.erased import ERASED, REPLACED_ID, fits, is_remnant_of
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.memory import AgentMemory


class Remnants:
    """Each stored message stands for one in the file."""

    def __init__(self, memory: AgentMemory) -> None:
        self.in_sources: set[str | None] = set()
        """Those in which it has met a text that was erased."""
        self._claimed: set[int] = set()
        self._by_time: defaultdict[datetime, list[ItemRow]] = defaultdict(list)
        self._by_text: defaultdict[str, list[ItemRow]] = defaultdict(list)
        self._edited: list[ItemRow] = []
        mine = select(ItemRow).where(col(ItemRow.id).between(*id_range(memory.refs.recall)))
        with memory.db.read() as session:
            for row in session.exec(mine.where(col(ItemRow.uuid).like(REPLACED_ID))):
                if ERASED in row.text:
                    self._edited.append(row)
                    self._by_time[row.said_at].append(row)
                else:
                    self._by_text[row.text].append(row)

    def claim(self, new: ItemRow, *, dated: bool) -> bool:
        """Whether it is stored already, whole or in part."""
        edited = self._by_time.get(new.said_at, []) if dated else self._edited
        for row in (*self._by_text.get(new.text, ()), *edited):
            if row.id in self._claimed or row.role != new.role:
                continue
            same = row.said_at == new.said_at if dated else fits(row.source or "", new.source or "")
            if fits(row.text, new.text) if same else is_remnant_of(row.text, new.text):
                self._claimed.add(row.id)
                self.in_sources |= {new.source} if ERASED in row.text else set()
                return True
        return False

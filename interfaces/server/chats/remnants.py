"""Finds what erasures have left of the messages that a client sends again."""

from collections.abc import Iterator
from functools import cached_property

from sqlmodel import col, select

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.erased import HAS_ERASED_TEXT, fits, is_remnant_of
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.memory import AgentMemory

_ID = col(ItemRow.id)


class Remnants:
    """By their words alone, for a history whose place among the exchanges is not known."""

    def __init__(self, memory: AgentMemory) -> None:
        self._memory = memory
        self._mine = select(ItemRow).where(_ID.between(*id_range(memory.refs.recall)))

    def of_exchange(self, text: str, reply: str) -> tuple[ItemRow | None, ItemRow | None]:
        """The stored message and the stored reply, of those two that have lost some text."""
        answer = next((r for r in self._edited("assistant") if is_remnant_of(r.text, reply)), None)
        for row in self._edited("user"):
            if is_remnant_of(row.text, text) and self._was_answered(row, reply):
                return row, answer
        return None, answer

    def of_instructions(self, field: str, text: str) -> ItemRow | None:
        stored = (row for row in self._edited("system") if row.source == field)
        return next((row for row in stored if is_remnant_of(row.text, text)), None)

    def _edited(self, role: str) -> Iterator[ItemRow]:
        return (row for row in self._all if row.role == role)

    @cached_property
    def _all(self) -> list[ItemRow]:
        with self._memory.db.read() as session:
            return list(session.exec(self._mine.where(HAS_ERASED_TEXT).order_by(_ID.desc())))

    def _was_answered(self, asked: ItemRow, reply: str) -> bool:
        """In these words, or in words that are gone."""
        later = self._mine.filter_by(conversation_id=asked.conversation_id, kind="message")
        later = later.where(asked.id < _ID).order_by(_ID).execution_options(yield_per=10)
        last = ""
        with self._memory.db.read() as session, session.exec(later) as rows:
            for row in rows:
                if row.role == "user":
                    break
                last = row.text if row.role == "assistant" else last
        return fits(last, reply) or last in reply

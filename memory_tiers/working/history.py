"""Rewrites an agent's stored prompts. They are otherwise only appended to, and only an erasure may
change them."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import update
from sqlmodel import select

from pagefault.foundation.database import Database
from pagefault.foundation.tables.catalog import owned
from pagefault.foundation.tables.working import ConversationRow, RebuildRow, WindowEntryRow
from pagefault.memory_tiers.items.blobs import Blobs
from pagefault.memory_tiers.items.erased import ERASED


class PromptHistory:
    """Every prompt of every conversation of one agent."""

    def __init__(self, db: Database, blobs: Blobs, agent_id: int) -> None:
        self._db = db
        self._blobs = blobs
        self._agent_id = agent_id

    def rewrite_entry(self, id: int, **fields: Any) -> None:
        with self._db.write() as session:
            session.connection().execute(update(WindowEntryRow).filter_by(id=id).values(fields))

    def rewrite_system_texts(self, change: Callable[[str], str]) -> int:
        """Returns how many were changed. A text is stored under its hash, so the old one goes."""
        replaced: dict[str, str] = {}
        with self._db.write() as session:
            mine = select(RebuildRow).where(owned(RebuildRow, self._agent_id))
            for rebuild in session.exec(mine).all():
                if (digest := rebuild.system_digest) not in replaced:
                    old = self._blobs.get(digest).decode()
                    new = change(old)
                    replaced[digest] = digest if new == old else self._blobs.put(new.encode())
                rebuild.system_digest = replaced[digest]
            self._blobs.delete(replaced.keys() - replaced.values())
        return sum(old != new for old, new in replaced.items())

    def rebuild_all(self, is_gone: Callable[[str], bool]) -> None:
        """Have each conversation rebuild its prompt before its next model call, without the pins
        whose refs are gone."""
        with self._db.write() as session:
            mine = select(ConversationRow).filter_by(agent_id=self._agent_id)
            for state in session.exec(mine).all():
                state.pins = [pin for pin in state.pins if not is_gone(pin[0])]
                state.leaving = [*state.leaving, ERASED]

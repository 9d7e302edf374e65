"""The description, tags and metadata that clients file agents and blocks under."""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import bindparam, or_
from sqlmodel import select
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation.database import Database
from pagefault.foundation.tables.server import AgentLabelsRow, BlockLabelsRow
from pagefault.foundation.text import checked_text, storable
from pagefault.memory_tiers.items.fields import checked_metadata, checked_tags
from pagefault.memory_tiers.search.filters import holds

_OF_AGENT = select(AgentLabelsRow).filter_by(agent_id=bindparam("id"))
_OF_BLOCK = select(BlockLabelsRow).filter_by(block_id=bindparam("id"))
# SQLite bounds the depth of an expression.
_MOST_TAGS_IN_SQL = 100


class Labels:
    """Agents and blocks are named by their rows' ids. In a change, what is absent or None stays."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def of_agent(self, id: int) -> AgentLabelsRow:
        return self._db.first(_OF_AGENT, id=id) or AgentLabelsRow(agent_id=id)

    def of_block(self, id: int) -> BlockLabelsRow:
        return self._db.first(_OF_BLOCK, id=id) or BlockLabelsRow(block_id=id)

    def change_agent(self, id: int, changes: Mapping[str, Any]) -> None:
        if any(value is not None for value in changes.values()):
            with self._db.write() as session:
                row = self.of_agent(id)
                _retag(row, changes)
                if changes.get("description") is not None:
                    row.description = checked_text("A description", changes["description"])
                session.add(row)

    def change_block(self, id: int, changes: Mapping[str, Any]) -> None:
        if changes.get("tags") is not None or changes.get("metadata") is not None:
            with self._db.write() as session:
                _retag(row := self.of_block(id), changes)
                session.add(row)


def agents_tagged(tags: Collection[str]) -> SelectOfScalar[int] | None:
    """Selects the agents that have any of these tags. None if that would not narrow a search."""
    if not 0 < len(tags) <= _MOST_TAGS_IN_SQL:
        return None
    tagged = or_(*(holds(AgentLabelsRow.tags, storable(tag)) for tag in tags))
    return select(AgentLabelsRow.agent_id).where(tagged)


def _retag(row: AgentLabelsRow | BlockLabelsRow, changes: Mapping[str, Any]) -> None:
    if changes.get("tags") is not None:
        row.tags = checked_tags(changes["tags"])
    if changes.get("metadata") is not None:
        row.details = checked_metadata(changes["metadata"])

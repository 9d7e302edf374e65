"""The description, tags and metadata that clients file agents and blocks under."""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import ColumnElement, or_
from sqlmodel import col, select

from pagefault.foundation import limits
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.server import AgentLabelsRow, BlockLabelsRow
from pagefault.foundation.text import checked_text, storable
from pagefault.memory_tiers.items.fields import checked_metadata, checked_tags
from pagefault.memory_tiers.search.filters import holds

# SQLite bounds the depth of an expression.
_MOST_TAGS_IN_SQL = 100


def relabel(row: AgentLabelsRow | BlockLabelsRow, changes: Mapping[str, Any]) -> None:
    """What is absent or None stays as it is."""
    if changes.get("tags") is not None:
        row.tags = checked_tags(changes["tags"])
    if changes.get("metadata") is not None:
        row.details = checked_metadata(changes["metadata"])
    if changes.get("description") is not None and isinstance(row, AgentLabelsRow):
        row.description = checked_text("A description", changes["description"])


def likely_agents(name: str | None, tags: Collection[str]) -> list[ColumnElement[bool]]:
    """Conditions that every agent with this name, and any of these tags, passes. So may others."""
    conditions = []
    if name:
        beginning = storable(name)[: limits.NAME_CHARS]
        conditions.append(col(AgentRow.name).startswith(beginning, autoescape=True))
    if 0 < len(tags) <= _MOST_TAGS_IN_SQL:
        tagged = or_(*(holds(AgentLabelsRow.tags, storable(tag)) for tag in tags))
        conditions.append(col(AgentRow.id).in_(select(AgentLabelsRow.agent_id).where(tagged)))
    return conditions


def has_tags(tags: Collection[str], wanted: Collection[str], all_of_them: bool) -> bool:
    return not wanted or (all if all_of_them else any)(tag in tags for tag in wanted)


def contains(text: str, wanted: str | None) -> bool:
    return not wanted or wanted.casefold() in text.casefold()

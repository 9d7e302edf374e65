"""Finds summaries by their words. They are not in the search index, where each would repeat the
last and crowd out the messages, so this reads a bounded number of them."""

from collections.abc import Sequence

from sqlalchemy import literal_column
from sqlmodel import col, select

from pagefault.foundation.database import Database
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import id_range, in_scopes
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.terms import content_terms, terms

_NEWEST = 100
_FOLLOWING = 50
"""Among how many later summaries, of any conversation, the one that covers a message is sought."""

_ID = col(ItemRow.id)
# Spelled out, so that either database sees that its partial index applies.
_SUMMARIES = select(ItemRow).where(col(ItemRow.kind) == literal_column("'summary'"))


def newest_summaries(db: Database, scope: int, filters: Filters, limit: int) -> list[ItemRow]:
    mine = _SUMMARIES.where(in_scopes(scope), *filters.conditions())
    with db.read() as session:
        return list(session.exec(mine.order_by(_ID.desc()).limit(limit)))


def find_summaries(
    db: Database, scope: int, query: str, filters: Filters, messages: Sequence[ItemRow]
) -> list[ItemRow]:
    """Of the newest, and those that first covered these messages: the ones that hold most of the
    query's words, and of those the newest first."""
    rows = {row.id: row for row in newest_summaries(db, scope, filters, _NEWEST)}
    with db.read() as session:
        for message in messages:
            later = _SUMMARIES.with_only_columns(_ID).where(
                _ID.between(message.id, id_range(scope)[1])
            )
            following = session.scalars(later.order_by(_ID).limit(_FOLLOWING)).all()
            near = select(ItemRow).where(_ID.in_(following), *filters.conditions())
            covering = near.filter_by(conversation_id=message.conversation_id).order_by(_ID)
            # The next one may have left the message in the window.
            rows |= {row.id: row for row in session.exec(covering.limit(2))}
    wanted = content_terms(query) or set(terms(query))
    held = {id: len(wanted.intersection(terms(row.text))) for id, row in rows.items()}
    return [rows[id] for id in sorted(rows, key=lambda id: (-held[id], -id)) if held[id]]

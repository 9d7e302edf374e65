"""Reads the items of many archives at once, for a layer that keeps its own record of them."""

import math
from collections.abc import Callable, Collection, Generator, Sequence
from datetime import datetime
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Select, exists, func
from sqlmodel import col, select
from sqlmodel.sql.expression import Select as SelectOfRows

from pagefault.foundation.database import Database
from pagefault.foundation.tables.columns import Table
from pagefault.foundation.tables.knowledge import FactRow
from pagefault.foundation.tables.memory import ItemRow, ScopeRow
from pagefault.memory_tiers.items.item import id_range, inline
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.index import SearchIndex

Row = TypeVar("Row", bound=Table)
IdTest = Callable[[Any], ColumnElement[bool]]
"""From the column of an item's id, a condition on the caller's own tables."""

_ID, _SCOPE = col(ItemRow.id), col(ScopeRow.id)
_FIRST_ID = _SCOPE * id_range(1)[0]
_IN_SCOPE = _ID.between(_FIRST_ID, _FIRST_ID + id_range(0)[1])
_ROWS_AT_A_TIME = 200


def with_item_text(table: type[Row]) -> SelectOfRows[Row, str]:
    """Selects the rows of a table that points to items, each with its item's text."""
    return select(table, ItemRow.text).join(ItemRow)


class AcrossArchives:
    """It checks no agent's right to an archive: the caller names those that it may read."""

    def __init__(self, db: Database, index: SearchIndex) -> None:
        self._db = db
        self._index = index

    def latest(self, archives: Collection[int], source: str) -> Generator[ItemRow]:
        """The items from this source, the last one stored first."""
        rows = (
            select(ItemRow)
            .join(ScopeRow, _IN_SCOPE)
            .where(_SCOPE.in_(inline(archives)), ItemRow.source == source)
            .order_by(col(ItemRow.stored_at).desc(), _ID.desc())
            .execution_options(yield_per=_ROWS_AT_A_TIME)
        )
        with self._db.read() as session, session.exec(rows) as found:
            yield from found

    def holding(self, archives: Collection[int], source: str) -> list[int]:
        """Those of the archives that hold an item from this source."""
        holds = exists().where(_IN_SCOPE, col(ItemRow.source) == source)
        with self._db.read() as session:
            return list(session.exec(select(_SCOPE).where(_SCOPE.in_(inline(archives)), holds)))

    def short_notes(self, ids: Select[Any], longest: int, until: datetime) -> list[ItemRow]:
        """Among these items, the notes of at most `longest` characters from `until` or before."""
        notes = select(ItemRow).filter_by(kind="note").where(_ID.in_(ids), ItemRow.said_at <= until)
        with self._db.read() as session:
            return list(session.exec(notes.where(func.length(ItemRow.text) <= longest)))

    def with_predecessors(self, fact_id: int) -> set[int]:
        """The ids of a fact, of those that it superseded, and so on."""
        line, latest = {fact_id}, {fact_id}
        with self._db.read() as session:
            while latest:
                ended = select(FactRow.id).where(col(FactRow.superseded_by).in_(latest))
                latest = set(session.exec(ended)) - line
                line |= latest
        return line

    def search(
        self,
        archives: Sequence[int],
        query: str,
        zone: ZoneInfo,
        count: int,
        *,
        among: Collection[int] | IdTest | None = None,
        source: str | None = None,
    ) -> list[tuple[ItemRow, float]]:
        """Best first, with scores between 0 and 1, as other memory stores give them."""
        for archive in archives:  # There may be no worker to do it.
            self._index.embed_pending(archive)
        also = [col(ItemRow.source) == source] if source else []
        if among is not None:
            also.append(among(_ID) if callable(among) else _ID.in_(inline(among)))
        filters = Filters(also=tuple(also))
        found = self._index.searcher(zone).search(archives, query, filters, count)
        return [(match.row, (1 + math.tanh(match.score / 6)) / 2) for match in found]

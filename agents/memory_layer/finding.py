"""Lists and searches the memories that pass a filter. No other user's rows are read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, bindparam, exists, or_
from sqlmodel import Session, col, select

from pagefault.agents.memory_layer import results
from pagefault.agents.memory_layer.filters import Filter
from pagefault.agents.memory_layer.results import Result
from pagefault.foundation.clock import time_zone
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.memos import MemoRow
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.index import SearchIndex

WITH_TEXT = select(MemoRow, ItemRow.text).join(ItemRow)

_ITEM, _EXPIRY = col(MemoRow.item_id), col(MemoRow.expires_at)
_ROWS_AT_A_TIME = 200


@dataclass
class Finder:
    log: ItemLog
    index: SearchIndex
    filter: Filter
    show_expired: bool

    def listed(self, count: int) -> list[Result]:
        """Oldest first."""
        with self.log.db.read() as session:
            return [results.memory(*found) for found in islice(self._matches(session), count)]

    def search(self, query: str, count: int) -> list[Result]:
        with self.log.db.read() as session:
            holding = select(MemoRow.agent_id).where(*self._conditions())
            holders = session.exec(select(AgentRow).where(col(AgentRow.id).in_(holding))).all()
            passes = self._passes(session)
        found = ranked(self.index, holders, query, passes, count)
        with self.log.db.read() as session:
            among = _ITEM.in_(inline([row.id for row, _ in found]))
            memos = {memo.item_id: memo for memo, _ in self._matches(session, among)}
        return [
            results.memory(memos[row.id], row.text) | {"score": score}
            for row, score in found
            if row.id in memos
        ]

    def _conditions(self) -> list[ColumnElement[bool]]:
        current = or_(_EXPIRY.is_(None), self.log.clock.now() < _EXPIRY)
        return [self.filter.narrowed, *(() if self.show_expired else [current])]

    def _passes(self, session: Session) -> ColumnElement[bool]:
        """A condition on the item table."""
        if self.filter.needs_test:
            return col(ItemRow.id).in_(inline([m.item_id for m, _ in self._matches(session)]))
        return exists().where(col(ItemRow.id) == _ITEM, *self._conditions()).correlate(ItemRow)

    def _matches(
        self, session: Session, *also: ColumnElement[bool]
    ) -> Iterator[tuple[MemoRow, str]]:
        listed = WITH_TEXT.where(*self._conditions(), *also)
        listed = listed.order_by(col(MemoRow.id)).execution_options(yield_per=_ROWS_AT_A_TIME)
        for memo, text in session.exec(listed):
            if not self.filter.needs_test or self.filter.test(_fields(memo, text)):
                yield memo, text


def ranked(
    index: SearchIndex,
    holders: Sequence[AgentRow],
    query: str,
    passes: ColumnElement[bool],
    count: int,
) -> list[tuple[ItemRow, float]]:
    """Search these agents' own archives. Scores are brought between 0 and 1, as peers' are."""
    if not holders:
        return []
    archives = [holder.archive_id for holder in holders]
    # There may be no worker to do it.
    for archive in archives:
        index.embed_pending(archive)
    zone, filters = time_zone(holders[0].settings["timezone"]), Filters(also=(passes,))
    found = index.searcher.search(archives, query, zone=zone, filters=filters, limit=count)
    return [(match.row, (1 + math.tanh(match.score / 6)) / 2) for match in found]


def _fields(memo: MemoRow, text: str) -> dict[str, Any]:
    fields = results.memory(memo, text)
    return (fields.pop("metadata") or {}) | fields


def inline(ids: list[Any]) -> Any:
    """Written into the statement, which can bind only so many values."""
    return bindparam(None, ids, expanding=True, literal_execute=True)

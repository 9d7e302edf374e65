"""The one search that recall and archival memory share."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

from sqlmodel import Session, col, select

from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.progress import OnProgress, ignore_progress
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.search import EntryRow
from pagefault.memory_tiers.items import id_range
from pagefault.memory_tiers.search import entries, keywords
from pagefault.memory_tiers.search.embedders import Embedder
from pagefault.memory_tiers.search.english import STOP_WORDS
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.terms import terms, words

Scored = list[tuple[ItemRow, float]]
_UNFILTERED = Filters()


@dataclass(frozen=True)
class IndexStatus:
    embedder: str
    waiting: int
    """Items that have no vector yet, and are found by their words alone."""
    error: str | None
    """Why the embedder last failed, until it works again."""
    chroma: str


class SearchIndex:
    def __init__(
        self,
        db: Database,
        home: Path,
        clock: Clock,
        *,
        embedder: str | Embedder | None = None,
        embedder_url: str | None = None,
        progress: OnProgress = ignore_progress,
        on_backlog: Callable[[int], None] = lambda scope: None,
        on_usage: Callable[[int, str, int], None] = lambda scope, model, tokens: None,
    ) -> None:
        self._db = db

    def add(self, session: Session, rows: Sequence[ItemRow]) -> None:
        if rows:
            entries.add(session.connection(), rows)

    def remove(self, session: Session, rows: Sequence[ItemRow]) -> None:
        entries.remove(session.connection(), [row.id for row in rows])

    def drop_scope(self, session: Session, scope: int) -> None:
        entries.remove_scope(session.connection(), scope)

    def search(
        self,
        scopes: Sequence[int],
        query: str,
        *,
        zone: ZoneInfo,
        filters: Filters = _UNFILTERED,
        limit: int = 10,
        offset: int = 0,
        exclude: Container[int] = (),
    ) -> Scored:
        wanted = terms(" ".join(w for w in words(query[:2000]) if w not in STOP_WORDS))
        scores: dict[int, float] = defaultdict(float)
        with self._db.read() as session:
            for scope in scopes:
                if not query.strip():
                    listed = select(EntryRow.id).join(ItemRow, col(ItemRow.id) == EntryRow.id)
                    listed = listed.where(col(EntryRow.id).between(*id_range(scope)))
                    scores |= dict.fromkeys(session.exec(listed.where(*filters.conditions())), 1.0)
                for term in wanted:
                    ids = keywords.holders(
                        session.connection(), scope, [term], 2000, filters.conditions()
                    )
                    for id in ids:
                        scores[id] += math.log(1 + 2000 / len(ids))
            best = sorted((i for i in scores if i not in exclude), key=lambda i: (-scores[i], -i))
            return [(session.get_one(ItemRow, i), scores[i]) for i in best[offset : offset + limit]]

    def relevant(
        self,
        scopes: Sequence[int],
        query: str,
        *,
        zone: ZoneInfo,
        limit: int,
        exclude: Container[int] = (),
    ) -> Scored:
        return self.search(scopes, query, zone=zone, limit=limit, exclude=exclude)

    def catch_up(self, scope: int | None = None) -> None:
        """Keywords are written with their items, so they are never behind."""

    def rebuild(self) -> None:
        self.catch_up()

    def purge(self, scopes: Sequence[int]) -> None:
        with self._db.write() as session:
            keywords.purge(session.connection())

    def status(self) -> IndexStatus:
        return IndexStatus("none", 0, None, "not needed yet")

    def close(self) -> None:
        pass

"""The one search of recall and archival memory, asked for or automatic."""

import math
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from sqlalchemy import bindparam
from sqlmodel import select

from pagefault.foundation import prepared
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import LimitError, ModelError, PagefaultError
from pagefault.foundation.prepared import among
from pagefault.foundation.tables.knowledge import MentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.search import entries, passages, ranking, watermarks
from pagefault.memory_tiers.search.candidates import CandidateFinder, Effort
from pagefault.memory_tiers.search.changes import ChangeFinder
from pagefault.memory_tiers.search.embedders import StoreEmbedder
from pagefault.memory_tiers.search.features import Features
from pagefault.memory_tiers.search.filters import Conditions, Filters
from pagefault.memory_tiers.search.indexer import Indexer
from pagefault.memory_tiers.search.keywords import keyword_index
from pagefault.memory_tiers.search.query import Match, Speakers, parse_query, required_terms
from pagefault.memory_tiers.search.questions import LONGEST_QUERY, buried_question, is_small_talk
from pagefault.memory_tiers.search.ranking import Ranked
from pagefault.memory_tiers.search.terms import content_terms
from pagefault.memory_tiers.search.vectors import Floats

if TYPE_CHECKING:
    from pagefault.memory_tiers.search.links.walk import Walk

_DEPTHS = [
    Effort(count, reach=4, postings=max(count, 500), sample=128) for count in (60, 500, 4000)
]
"""Results are ranked to the first depth that a page needs. Each keeps the order of the last."""
_AUTOMATIC = Effort(count=7, reach=3, postings=100, sample=48, any_date=False)
"""It runs before every turn, and shows only the few best."""
_MOST_EXACT = 4000
_LEADING = 10
_LEAD_TO_PASSAGES = ("chunk", "note", "fact", "event")
_UNFILTERED = Filters()
_ITEMS = select(ItemRow).where(among(ItemRow.id, "ids"))
_ANY_LINK = select(MentionRow.id).filter_by(scope_id=bindparam("scope")).limit(1)


@dataclass(frozen=True)
class Searcher:
    """Made for one question, which it embeds once however often it is searched for."""

    _db: Database
    _clock: Clock
    _zone: ZoneInfo
    _embedder: StoreEmbedder
    _indexer: Indexer
    _vectors: dict[str, Floats] = field(default_factory=dict)

    def search(
        self, scopes: Sequence[int], query: str, filters: Filters, limit: int, links: bool = False
    ) -> list[Match]:
        """The best matches first, and with `links` the passages of documents that they lead to. An
        empty query lists what passes the filters, newest first."""
        if not query.strip():
            with self._db.read() as session:
                ids = entries.newest(session.connection(), scopes, filters, limit)
            return self._matches([Ranked(0.0, id, True, (), ()) for id in ids])
        ranked: list[Ranked] = []
        first, most = None, max(limit, _LEADING if links else 0)
        for effort in _DEPTHS:
            depth = effort.count
            if found := self._find(scopes, query, filters, (), effort):
                first = first or found
                floor, known = ranked[-1].score if ranked else math.inf, {r.id for r in ranked}
                best = ranking.ordered(found, ranking.matching, min(depth, most) + len(known))
                more = [r._replace(score=min(r.score, floor)) for r in best if r.id not in known]
                ranked += more[: depth - len(ranked)]
            if not len(ranked) == depth < limit:
                break
        matches = self._matches(ranked[:most])
        if links and first and matches and (_has_a_passage(matches) or self._has_links(scopes)):
            with self._walk(scopes, first, filters, (), _LEAD_TO_PASSAGES) as walk:
                return walk.merged(query, matches, limit)
        return matches[:limit]

    def relevant(
        self,
        scopes: Sequence[int],
        query: str,
        *,
        limit: int,
        exclude: Collection[int] = (),
        filters: Filters = _UNFILTERED,
        asked: bool = False,
    ) -> list[Match]:
        """Like `search`, but only what is worth showing, which is often nothing. More is, if the
        query was `asked` of memory."""
        effort = replace(_AUTOMATIC, count=max(_AUTOMATIC.count, limit // 2))
        effort, wanted = (_DEPTHS[0], ranking.related) if asked else (effort, ranking.relevant)
        ranked: list[Ranked] = []
        last = None
        for text in filterfalse(is_small_talk, dict.fromkeys([query, buried_question(query)])):
            if found := self._find(scopes, text, filters, exclude, effort):
                ranked += ranking.ordered(found, wanted, limit)
                last = text, found
        best = {each.id: each for each in sorted(ranked)}
        matches = self._matches(sorted(best.values(), reverse=True)[:limit])
        # A mere remark recalls what it is about, and nothing further.
        if (
            last
            and (asked or last[1].query.asks or last[1].query.requests)
            and _has_a_passage(matches)
        ):
            # A fact or a note among these may no longer hold, so only passages lead on.
            with self._walk(scopes, last[1], filters, exclude, ("chunk",)) as walk:
                return walk.merged(last[0], matches, limit, only_relevant=not asked)
        return matches

    def containing(self, scopes: Sequence[int], phrase: str, filters: Filters) -> list[Match]:
        """All that hold the phrase in any letter case, newest first."""
        if not (terms := required_terms(phrase)):
            raise PagefaultError("An exact search needs a word or a number.")
        with self._db.read() as session:
            keywords, conditions = keyword_index(session.connection()), filters.conditions()
            ids = [
                id
                for span in map(id_range, scopes)
                for id in keywords.postings(span, terms, _MOST_EXACT + 1, conditions)
            ]
        if len(ids) > _MOST_EXACT:
            raise LimitError(
                f"Over {_MOST_EXACT:,} items hold these words. Add a word, or give dates."
            )
        rows = sorted(self._rows(ids).values(), key=lambda row: (row.said_at, row.id), reverse=True)
        found = ((row, passages.find_phrase(row.text, phrase)) for row in rows)
        return [Match(row, passage=passage) for row, passage in found if passage]

    def fetch(self, wanted: Mapping[int, str], filters: Filters) -> list[Match]:
        """Those of these ids that pass, each with the passage that is most like its text."""
        rows = self._rows(list(wanted), filters.conditions())
        return [
            Match(row, passage=_best_passage(row, [*content_terms(text)], ()))
            for id, text in wanted.items()
            if (row := rows.get(id)) and entries.is_searchable(row)
        ]

    def changes(
        self,
        scopes: Sequence[int],
        query: str,
        filters: Filters,
        found: Sequence[Match],
        ids: Container[int],
    ) -> dict[int, list[Match]]:
        """For these ids among what the query `found`, best first, the later statements that may
        change each."""
        with self._db.read() as session:
            connection, neighbours = session.connection(), self._indexer.neighbours
            marks = watermarks.made_by(connection, scopes, self._embedder.name)
            # While vectors are being made afresh, scopes may differ in their length.
            marks = [mark for mark in marks if mark.dimensions == marks[0].dimensions]
            finder = ChangeFinder(connection, neighbours, scopes, marks, filters.conditions())
            later = finder.find(query[:LONGEST_QUERY], found, ids)
        rows = {match.row.id: match.row for match in found}
        rows |= self._rows([*{new.id for some in later.values() for new in some} - rows.keys()])
        return {
            id: [Match(rows[new.id], passage=new.passage) for new in some if new.id in rows]
            for id, some in later.items()
        }

    def _find(
        self,
        scopes: Sequence[int],
        text: str,
        filters: Filters,
        exclude: Collection[int],
        effort: Effort,
    ) -> Features | None:
        if not (scopes := entries.holding_others(self._db, scopes, exclude)):
            return None
        now = self._clock.now().astimezone(self._zone)
        query = parse_query(text, now, Speakers(self._db, scopes))
        if not (effort.any_date or query.asks):
            query = replace(query, periods=())
        vector, large = None, []
        if self._embedder.present and not self._embedder.resting:
            with suppress(ModelError):
                if query.text not in self._vectors:
                    self._vectors[query.text] = self._embedder.embed(scopes[0], [query.text])[0]
                vector = self._vectors[query.text]
                large = [s for s in scopes if self._indexer.freshen(s, len(vector), exclude)]
        with self._db.read() as session:
            found = CandidateFinder(
                session.connection(),
                self._indexer.neighbours,
                self._embedder.name,
                scopes,
                query,
                vector,
                filters.conditions(),
                exclude,
                effort,
            ).candidates()
        for scope in large:
            self._indexer.follow_up(scope)
        return found

    def _has_links(self, scopes: Sequence[int]) -> bool:
        """A fact or a note may lead to a document that shares no word with the query."""
        return any(self._db.rows(_ANY_LINK, scope=scope) for scope in scopes)

    @contextmanager
    def _walk(
        self,
        scopes: Sequence[int],
        found: Features,
        filters: Filters,
        exclude: Collection[int],
        kinds: Container[str],
    ) -> Iterator["Walk"]:
        from pagefault.memory_tiers.search.links import table
        from pagefault.memory_tiers.search.links.walk import Walk

        for scope in scopes:
            table.catch_up(self._db, scope, table.BATCHES_WHILE_WAITING)
        with self._db.read() as session:
            connection = session.connection()
            finder = CandidateFinder(
                connection,
                self._indexer.neighbours,
                self._embedder.name,
                scopes,
                found.query,
                found.vector,
                filters.conditions(),
                exclude,
                _AUTOMATIC,
            )
            yield Walk(finder, found, lambda ids: prepared.rows(connection, _ITEMS, ids=ids), kinds)

    def _matches(self, ranked: Sequence[Ranked]) -> list[Match]:
        rows = self._rows([each.id for each in ranked])
        return [
            Match(
                row, score, _best_passage(row, terms, cosines), is_relevant, max(cosines, default=0)
            )
            for score, id, is_relevant, terms, cosines in ranked
            if (row := rows.get(id))
        ]

    def _rows(self, ids: Sequence[int], conditions: Conditions = ()) -> dict[int, ItemRow]:
        if not ids:
            return {}
        if not conditions:
            return {row.id: row for row in self._db.rows(_ITEMS, ids=ids)}
        with self._db.read() as session:
            return {r.id: r for r in session.exec(_ITEMS.where(*conditions), params={"ids": ids})}


def _has_a_passage(matches: Sequence[Match]) -> bool:
    """If not, links are left alone, and so an agent without documents pays nothing for them."""
    return any(match.row.kind == "chunk" for match in matches[:_LEADING])


def _best_passage(row: ItemRow, terms: Sequence[str], cosines: Sequence[float]) -> str:
    return passages.best(passages.cut(row.text, row.kind, row.role), terms, cosines)

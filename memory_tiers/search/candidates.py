"""Candidate generation: gathers the entries worth ranking by keyword, by vector and by date, at a
cost that hardly depends on how many there are."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, islice, product

import numpy as np
from sqlalchemy import Connection, bindparam, select
from sqlmodel import col

from pagefault.foundation import prepared
from pagefault.foundation.prepared import Bound, among
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.search import SearchEntryRow
from pagefault.memory_tiers.items.item import id_range, scope_of
from pagefault.memory_tiers.search import entries, vectors, watermarks
from pagefault.memory_tiers.search.features import CandidatePool, Features, Frequencies
from pagefault.memory_tiers.search.filters import Conditions, passing
from pagefault.memory_tiers.search.keywords import KeywordIndex, keyword_index
from pagefault.memory_tiers.search.neighbours import Neighbours
from pagefault.memory_tiers.search.query import STANDING_TERMS, Query
from pagefault.memory_tiers.search.terms import key
from pagefault.memory_tiers.search.vectors import Floats
from pagefault.memory_tiers.search.watermarks import Watermark

_ID = col(SearchEntryRow.id)
_COLUMNS = ("id", "place", "sitting", "second", "speaker", "role", "asks", "size", "names", "terms")
_ROWS = (
    select(*(getattr(SearchEntryRow, name) for name in _COLUMNS), vectors.OF_ENTRY)
    .where(among(_ID, "ids"))
    .order_by(_ID)
)

_IN_A_PERIOD = 1000
_STANDING = 15

_ITEMS = select(col(ItemRow.id)).where(among(ItemRow.id, "ids"))
_BY_THE_USER = [Bound(col(ItemRow.role) == "user")]
_LAST_VECTOR = (
    select(vectors.ID)
    .where(vectors.ID.between(bindparam("first"), bindparam("last")))
    .order_by(vectors.ID.desc())
    .limit(1)
)


def _load_pool(
    connection: Connection, ids: Collection[int], comparable: Collection[int], dimensions: int
) -> CandidatePool | None:
    """`comparable` are the scopes whose vectors were made by the embedder in use."""
    if not (rows := prepared.rows(connection, _ROWS, ids=sorted(ids))):
        return None
    *numbers, terms, blobs = zip(*rows, strict=True)
    nothing = bytes(max(1, dimensions))
    columns = dict(zip(_COLUMNS, map(np.array, numbers), strict=False))
    ours = np.isin(scope_of(columns["id"]), list(comparable)).tolist()  # type: ignore[arg-type]
    usable = [
        blob if blob and is_ours else nothing for blob, is_ours in zip(blobs, ours, strict=True)
    ]
    return CandidatePool(**columns, terms=terms, passages=vectors.unpacked(usable, len(nothing)))


@dataclass(frozen=True)
class Effort:
    """How far a search goes."""

    count: int
    """How many entries each way of finding them puts forward."""
    reach: int
    """How many ids on either side of those are read as their context."""
    postings: int
    """How many of a term's postings are read, newest first."""
    sample: int
    """How many vectors of a scope show what an unrelated entry looks like."""
    any_date: bool = True
    """Or else only those in a question: "I ran today" does not ask what else happened today."""


@dataclass(frozen=True)
class CandidateFinder:
    """Gathers the candidates for one search, inside one read transaction."""

    connection: Connection
    neighbours: Neighbours
    embedder: str
    scopes: Sequence[int]
    query: Query
    vector: Floats | None
    conditions: Conditions
    exclude: Collection[int]
    effort: Effort

    def candidates(self) -> Features | None:
        marks = self._comparable()
        postings, counts = self._postings()
        seeds = {*self._by_words(postings, counts), *self._by_words_together(postings, counts)}
        seeds.update(id for term in self.query.identifiers for id in self._first(postings[term]))
        for scope, mark in marks.items():
            seeds.update(self._by_meaning(scope, mark))
        for scope in self.scopes:
            seeds.update(self._by_date(scope, counts, scope in marks))

        reach = self.effort.reach
        around = {id + step for id in seeds for step in range(-reach, reach + 1)}
        around.update(self._standing())
        dimensions = 0 if self.vector is None else len(self.vector)
        if not (found := _load_pool(self.connection, around, marks, dimensions)):
            return None
        eligible = np.isin(found.id, self._passing(found.id.tolist()))
        background = self._background([e for e in self._extents if e.scope in marks], dimensions)
        vector = None if background is None else self.vector
        return Features(self.query, found, eligible, counts, vector, background)

    def beside(self, found: Features, ids: Collection[int]) -> Features | None:
        """Further entries, measured like those that were found."""
        dimensions = 0 if self.vector is None else len(self.vector)
        if not (pool := _load_pool(self.connection, ids, self._comparable(), dimensions)):
            return None
        eligible = np.isin(pool.id, self._passing(pool.id.tolist()))
        return replace(found, pool=pool, eligible=eligible, cached={})

    @cached_property
    def _keywords(self) -> KeywordIndex:
        return keyword_index(self.connection)

    @cached_property
    def _extents(self) -> list[entries.Extent]:
        return entries.extents(self.connection, self.scopes)

    @cached_property
    def _spans(self) -> dict[int, tuple[int, int]]:
        """Each scope's ids, short of an excluded end: what is in view is mostly the newest."""
        spans = {scope: id_range(scope) for scope in self.scopes}
        for extent in self._extents:
            last = extent.last
            while last in self.exclude:
                last -= 1
            spans[extent.scope] = (spans[extent.scope][0], last)
        return spans

    def _comparable(self) -> dict[int, Watermark]:
        if self.vector is None:
            return {}
        marks = watermarks.made_by(self.connection, self.scopes, self.embedder)
        return {mark.scope_id: mark for mark in marks if mark.dimensions == len(self.vector)}

    def _postings(self) -> tuple[dict[str, list[int]], Frequencies]:
        """Who holds each term and passes the filters, and how many do among all."""
        terms = self.query.terms
        wanted = dict.fromkeys([*terms, *self.query.identifiers, *filter(None, map(key, terms))])
        limit, total = self.effort.postings, sum(extent.size for extent in self._extents)
        postings: dict[str, list[int]] = {term: [] for term in wanted}
        holding = dict.fromkeys(wanted, 0.0)
        for extent in self._extents:
            span = (extent.first, extent.last)
            found = self._keywords.postings_of_each(span, [[term] for term in wanted], limit)
            kept = self._passing_of([ids for ids in found if len(ids) < limit], extent.scope)
            for term, ids in zip(wanted, found, strict=True):
                # Past the limit, the newest postings show how dense all of them are.
                read = 1 if len(ids) < limit else (span[1] - ids[-1] + 1) / (span[1] - span[0] + 1)
                holding[term] += len(ids) / read
                if len(ids) == limit and (self.conditions or self._crowded_out(ids, limit)):
                    postings[term] += self._newest_holding([term], extent.scope, limit)
                else:
                    postings[term] += [id for id in ids if id in kept] if self.conditions else ids
        return postings, Frequencies(total + 1, holding)

    def _passing_of(self, lists: Iterable[Sequence[int]], scope: int) -> set[int]:
        """One statement filters the postings of all the rarer terms."""
        last = self._spans[scope][1]
        if self.conditions and (ids := {id for some in lists for id in some if id <= last}):
            return set(prepared.rows(self.connection, _ITEMS, *self.conditions, ids=ids))
        return set()

    def _by_words_together(
        self, postings: Mapping[str, Sequence[int]], counts: Frequencies
    ) -> Iterator[int]:
        """Common words can be rare together, and then age must not hide the entry."""
        held = sorted((t for t in self.query.terms if postings[t]), key=counts.rarity, reverse=True)
        common = {term for term in held if len(postings[term]) >= self.effort.postings}
        pairs = [pair for pair in combinations(held[:4], 2) if common.intersection(pair)]
        few = self.effort.count // 4
        for group in dict.fromkeys([tuple(held), *pairs] if pairs else ()):
            for scope in self.scopes:
                yield from self._first(self._newest_holding(group, scope, few))[:few]

    def _newest_holding(self, terms: Sequence[str], scope: int, limit: int) -> Sequence[int]:
        span = self._spans[scope]
        ids = self._keywords.postings(span, terms, limit, self.conditions)
        if self._crowded_out(ids, limit):
            more = limit + len(self.exclude)
            ids = self._keywords.postings(span, terms, more, self.conditions)
        return ids

    def _by_words(self, postings: Mapping[str, Sequence[int]], counts: Frequencies) -> list[int]:
        weights = [counts.rarity(t) * (1 if t in self.query.terms else 0.5) for t in postings]
        sizes = np.fromiter(map(len, postings.values()), np.intp)
        holders = np.fromiter(chain.from_iterable(postings.values()), np.int64)
        ids, which = np.unique(holders, return_inverse=True)
        scores = np.bincount(which, np.repeat(weights, sizes))
        return self._first(ids[np.argsort(scores, kind="stable")[::-1]].tolist())

    def _standing(self) -> Iterator[int]:
        """A rule such as "Always use metres" shares little with the requests that it governs."""
        if self.query.requests and self.effort.count >= _STANDING:
            for term, span in product(STANDING_TERMS, self._spans.values()):
                yield from self._keywords.postings(span, [term], _STANDING, _BY_THE_USER)

    def _by_meaning(self, scope: int, mark: Watermark) -> list[int]:
        assert self.vector is not None
        wanted = (self.effort.count, self._spans[scope][1], self.exclude, self.conditions)
        return self._best(self.neighbours.nearest(self.connection, mark, self.vector, *wanted))

    def _by_date(self, scope: int, counts: Frequencies, comparable: bool) -> list[int]:
        seeds: list[int] = []
        for start, end in self.query.periods:
            second = col(SearchEntryRow.second)
            inside = (col(SearchEntryRow.scope_id) == scope, second >= start, second < end)
            dated = select(_ID).where(*inside, *passing(_ID, self.conditions))
            ids = self.connection.scalars(dated.order_by(second.desc()).limit(_IN_A_PERIOD)).all()
            seeds += self._first(ids)
            if len(ids) <= self.effort.count:
                continue
            oldest = self.connection.scalars(dated.order_by(second).limit(1)).one()
            span = (min(oldest, *ids), max(oldest, *ids))
            postings = {
                term: self._keywords.postings(span, [term], self.effort.postings, self.conditions)
                for term in self.query.terms
            }
            seeds += self._by_words(postings, counts)
            if comparable and self.vector is not None:
                seeds += self._best(vectors.similarities(self.connection, self.vector, ids))
        return seeds

    def _background(self, extents: Sequence[entries.Extent], dimensions: int) -> Floats | None:
        ids = {
            first + (last - first) * i // (self.effort.sample - 1)
            for first, end in ((extent.first, extent.last) for extent in extents)
            for last in prepared.rows(self.connection, _LAST_VECTOR, first=first, last=end)
            for i in range(self.effort.sample)
        }
        rows = prepared.rows(self.connection, vectors.BY_ID, ids=ids) if ids else []
        return vectors.unpacked([blob for _, blob in rows], dimensions).whole() if rows else None

    def _passing(self, ids: Sequence[int]) -> Sequence[int]:
        ids = [id for id in ids if id not in self.exclude]
        if not self.conditions:
            return ids
        return prepared.rows(self.connection, _ITEMS, *self.conditions, ids=ids)

    def _crowded_out(self, ids: Sequence[int], limit: int) -> bool:
        """Whether excluded entries took the places of others in an answer cut off at `limit`."""
        return len(ids) == limit and len(self._first(ids)) < min(limit, self.effort.count)

    def _best(self, scores: Mapping[int, float]) -> list[int]:
        allowed = ((score, id) for id, score in scores.items() if id not in self.exclude)
        return [id for _, id in heapq.nlargest(self.effort.count, allowed)]

    def _first(self, ids: Iterable[int]) -> list[int]:
        return list(islice((id for id in ids if id not in self.exclude), self.effort.count))

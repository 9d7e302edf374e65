"""Follows the links of a search's best matches, and lifts the passages that they lead to.

A passage earns a share of the score of the match that led to it. The share is greater for a strong
link, and for a passage that holds what the query asks and that match lacks.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.search import ranking
from pagefault.memory_tiers.search.candidates import CandidateFinder
from pagefault.memory_tiers.search.features import Column, Features
from pagefault.memory_tiers.search.keywords import keyword_index
from pagefault.memory_tiers.search.links import table
from pagefault.memory_tiers.search.links.edges import Edge, Edges
from pagefault.memory_tiers.search.query import Match, Step

_SEEDS = (3, 1)
"""For each hop, how many of the best five it starts from."""
_BEST = 5
_LEAST_SEED = 0.5
"""Of the best score. What a weaker match leads to would hardly be seen."""
_NAMED = 0.5
"""Of the best score, what a passage gains if the query names its title."""
_LEVELLING = 0.9
"""Of its distance from the best, what it gains besides. Of two things that a query compares, one
always matches less, and it should still come before what the other leads to."""
_LINKED, _WORDS, _MEANING = 0.75, 0.6, 0.3
"""The share for a link alone, and what the query's other words and its meaning add to that."""
_CROWDING = 0.95
"""Each further passage that one match leads to gets this much less, so an index floods nothing."""
_RELEVANT, _MOST_RELEVANT = 0.6, 3
"""The least share that is worth showing unasked, and how many of one match's links may be."""
_WEAK = 0.45
"""A weaker link is followed only to a passage that the search had come across by itself."""
_MOST_EDGES = 12
"""From one match, to as many documents."""
_SHORT, _MOST_LONG, _TERMS, _POSTINGS = 3, 3, 3, 8
"""A document of over `_SHORT` passages is searched for the few that hold the rarest terms."""
_ABOVE = 1e-3


class _Measure(NamedTuple):
    """A passage's row among some features."""

    features: Features
    row: int

    @property
    def held(self) -> Column:
        return np.asarray(self.features.held[self.row])


class _Reached(NamedTuple):
    score: float
    """Without `exact`, the bonus for an exact match, which no link passes on."""
    exact: float
    is_relevant: bool
    via: tuple[Step, ...] = ()
    missing: Column | None = None
    """The rarity of each of the query's terms that the way here did not hold."""


@dataclass(eq=False, repr=False)
class Walk:
    """For one search, inside one read transaction. The finder's filters hold for every step."""

    _finder: CandidateFinder
    _found: Features
    _load: Callable[[Sequence[int]], list[ItemRow]]
    _kinds: Container[str]
    """Of the items that it starts from."""
    _rows: dict[int, ItemRow] = field(default_factory=dict)
    _reached: dict[int, _Reached] = field(default_factory=dict)
    _measures: dict[int, _Measure | None] = field(default_factory=dict)
    _lifted: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        found = self._found
        self._edges = Edges(self._finder.connection, self._finder.scopes)
        self._row_of = {id: row for row, id in enumerate(found.pool.id.tolist())}
        self._exact = ranking.exact_bonus(found)
        self._scores = ranking.scores(found) - self._exact
        self._nearest = max(float(found.closeness.max()), 1e-9)

    def merged(
        self, query: str, matches: Sequence[Match], limit: int, only_relevant: bool = False
    ) -> list[Match]:
        """The matches, best first, with what their links lead to. The best stays the best."""
        self._rows = {match.row.id: match.row for match in matches}
        for match in matches[:_BEST]:
            if match.row.id in self._row_of:
                self._reached[match.row.id] = self._own(match.row.id, match.is_relevant)
        self._lift_named(query)
        done: set[int] = set()
        for count in _SEEDS:
            best = sorted(self._reached, key=lambda id: (self._total(id), id))[::-1][:_BEST]
            least = _LEAST_SEED * max(self._reached[id].score for id in best) if best else 0
            self._fetch(best := [id for id in best if self._reached[id].score >= least])
            rows = (self._rows.get(id) for id in best if id not in done)
            seeds = [row for row in rows if row and row.kind in self._kinds][:count]
            done.update(row.id for row in seeds)
            self._hop([row for row in seeds if len(self._reached[row.id].via) < len(_SEEDS)])
        if only_relevant:
            self._lifted = {id for id in self._lifted if self._reached[id].is_relevant}
        return self._with_lifted(matches, limit)

    def _lift_named(self, query: str) -> None:
        best = max((each.score for each in self._reached.values()), default=0)
        edges = self._narrowed(self._edges.of_query(query), self._found.rarity)
        self._measure(edge.to.id for edge in edges)

        def score(edge: Edge) -> float:
            own = self._own(edge.to.id).score
            return own + edge.strength * (_NAMED * best + _LEVELLING * max(best - own, 0))

        for value, edge in self._best_of_each(edges, score):
            known = self._reached.get(edge.to.id) or self._own(edge.to.id)
            is_relevant = known.is_relevant or edge.strength >= _RELEVANT
            self._lift(edge.to.id, known._replace(score=value, is_relevant=is_relevant))

    def _hop(self, seeds: Sequence[ItemRow]) -> None:
        starts = [self._reached[row.id] for row in seeds]
        self._measure(row.id for row in seeds)
        missing = [self._missing_after(row.id) for row in seeds]
        edges = list(map(self._narrowed, self._edges.of_items(seeds), missing))
        self._measure(edge.to.id for some in edges for edge in some)
        for row, start, lacks, some in zip(seeds, starts, missing, edges, strict=True):
            self._follow(row, start, lacks, some)

    def _follow(self, seed: ItemRow, start: _Reached, missing: Column, edges: list[Edge]) -> None:
        # A last stray word of the query counts for less than all of it.
        weights = missing / (missing.sum() + 0.5)
        behind = {seed.id, *(step.row.id for step in start.via)}

        @cache
        def fits(features: Features) -> Column:
            near = (features.closeness / self._nearest).clip(0, 1)
            return np.asarray(_LINKED + _WORDS * features.held @ weights + _MEANING * near)

        def share(edge: Edge) -> float:
            measure = self._measured(edge)
            return _below_one(edge.strength * float(fits(measure.features)[measure.row]))

        onward = [edge for edge in edges if edge.to.id not in behind]
        for place, (part, edge) in enumerate(self._best_of_each(onward, share)):
            known = self._reached.get(edge.to.id) or self._own(edge.to.id)
            is_worth_showing = start.is_relevant and part >= _RELEVANT and place < _MOST_RELEVANT
            # Two steps from a match is far, unless it holds something that was asked.
            is_worth_showing &= not start.via or bool(self._measured(edge).held @ missing)
            score, via = (
                start.score * part * _CROWDING**place,
                (*start.via, Step(seed, edge.to.name)),
            )
            if score > max(known.score, 0) or (is_worth_showing and not known.is_relevant):
                is_relevant = known.is_relevant or is_worth_showing
                score = max(score, known.score)
                self._lift(edge.to.id, _Reached(score, known.exact, is_relevant, via, missing))

    def _best_of_each(
        self, edges: Iterable[Edge], value: Callable[[Edge], float]
    ) -> list[tuple[float, Edge]]:
        """A link leads to one passage of a document. Best first."""
        valued = [(value(edge), edge) for edge in edges if self._measures[edge.to.id]]
        best: dict[int, tuple[float, Edge]] = {}
        for each in sorted(valued, key=lambda each: (-each[0], each[1].to.id, each[1].to.key)):
            best.setdefault(each[1].to.document, each)
        return list(best.values())

    def _narrowed(self, edges: Sequence[Edge], missing: Column) -> list[Edge]:
        """The strongest, and into a long document only those to its likeliest passages."""
        groups: dict[tuple[int, str, bool], list[Edge]] = defaultdict(list)
        worthwhile = (e for e in edges if e.strength >= _WEAK or e.to.id in self._row_of)
        for edge in sorted(worthwhile, key=self._promise):
            groups[edge.to.document, edge.to.key, edge.to.is_title].append(edge)
        kept, documents, long = [], set(), 0
        for (document, _, is_title), some in groups.items():
            documents.add(document)
            if len(documents) > _MOST_EDGES:
                break
            kept += some[:_SHORT] + [edge for edge in some[_SHORT:] if edge.to.id in self._row_of]
            if is_title and len(some) > _SHORT and (long := long + 1) <= _MOST_LONG:
                kept += self._inside(some[0], missing)
        return kept

    def _promise(self, edge: Edge) -> tuple[float, int, str]:
        """Least for the best. Of links that are as strong, those to a candidate come first."""
        is_candidate = edge.to.id in self._row_of
        return -edge.strength * (1 if is_candidate else _LINKED), edge.to.id, edge.to.key

    def _inside(self, edge: Edge, missing: Column) -> list[Edge]:
        connection, terms = self._finder.connection, self._found.query.terms
        rarest = [terms[n] for n in np.argsort(-missing)[:_TERMS] if missing[n]]
        span, keywords = table.span(connection, edge.to), keyword_index(connection)
        groups = [rarest, *([term] for term in rarest)] if len(rarest) > 1 else [rarest]
        ids = {id for some in groups if some for id in keywords.postings(span, some, _POSTINGS)}
        ids.update(id for id in self._row_of if span[0] <= id <= span[1])
        return [edge._replace(to=each) for each in table.among(connection, edge.to, ids)]

    def _measure(self, ids: Iterable[int]) -> None:
        """One that the filters keep out has no measure."""
        wanted = {id for id in ids if id not in self._measures}
        self._measures |= dict.fromkeys(wanted)
        for id in wanted & self._row_of.keys():
            if self._found.eligible[row := self._row_of[id]]:
                self._measures[id] = _Measure(self._found, row)
        outside = wanted - self._row_of.keys()
        if outside and (more := self._finder.beside(self._found, outside)):
            for row in np.flatnonzero(more.eligible).tolist():
                self._measures[int(more.pool.id[row])] = _Measure(more, row)

    def _measured(self, edge: Edge) -> _Measure:
        measure = self._measures[edge.to.id]
        assert measure, "The filters let it pass."
        return measure

    def _missing_after(self, id: int) -> Column:
        before, measure = self._reached[id].missing, self._measures[id]
        missing = self._found.rarity if before is None else before
        return np.asarray(missing * (1 - measure.held)) if measure else missing

    def _own(self, id: int, is_relevant: bool | None = None) -> _Reached:
        if (row := self._row_of.get(id)) is None:
            return _Reached(0, 0, False)
        if is_relevant is None:
            is_relevant = bool(ranking.relevant(self._found)[row])
        return _Reached(float(self._scores[row]), float(self._exact[row]), is_relevant)

    def _lift(self, id: int, reached: _Reached) -> None:
        self._reached[id] = reached
        self._lifted.add(id)

    def _total(self, id: int) -> float:
        return self._reached[id].score + self._reached[id].exact

    def _fetch(self, ids: Collection[int]) -> None:
        if wanted := [id for id in ids if id not in self._rows]:
            self._rows |= {row.id: row for row in self._load(wanted)}

    def _with_lifted(self, matches: Sequence[Match], limit: int) -> list[Match]:
        first, known = matches[0], {match.row.id: match for match in matches}
        scores = {id: match.score for id, match in known.items()}
        self._lifted.discard(first.row.id)
        scores |= {id: max(self._total(id), scores.get(id, -math.inf)) for id in self._lifted}
        if (top := max(scores.values())) > first.score:
            scores[first.row.id] = top + _ABOVE
        self._fetch(best := sorted(scores, key=lambda id: -scores[id])[:limit])
        merged = []
        for row in filter(None, map(self._rows.get, best)):
            match = replace(known.get(row.id) or Match(row, passage=row.text), score=scores[row.id])
            if row.id in self._lifted:
                reached = self._reached[row.id]
                match = replace(match, is_relevant=reached.is_relevant, via=reached.via)
            merged.append(match)
        return merged


def _below_one(share: float) -> float:
    """Bends the greatest shares, so that they keep their order and none outdoes its source."""
    return share if share < 0.8 else 0.8 + 0.2 * math.tanh((share - 0.8) / 0.2)

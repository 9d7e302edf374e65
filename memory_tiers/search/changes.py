"""Finds the later statements that may change what a match says.

A change often shares little with the question, so the matches themselves are searched for.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from typing import NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, bindparam, func, select
from sqlmodel import col

from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.search import SearchEntryRow, VectorRow
from pagefault.memory_tiers.items.item import id_range, scope_of
from pagefault.memory_tiers.search import keywords, passages, vectors
from pagefault.memory_tiers.search.chroma.copies import Chroma
from pagefault.memory_tiers.search.entries import AS_NEEDED
from pagefault.memory_tiers.search.index import Match
from pagefault.memory_tiers.search.statements import NEXT_PLACES, RELATED, Statement, Topic
from pagefault.memory_tiers.search.vectors import Floats
from pagefault.memory_tiers.search.watermarks import Watermark

_KINDS = ("message", "note")
_IN_CHROMA = 3
_NEAREST_TO_BEST, _NEAREST = 20, 4
_HOLDERS, _TERMS = 10, 8
_MOST_IN_A_ROW = 5

_ID, _SECOND = col(SearchEntryRow.id), col(SearchEntryRow.second)
# The assistant's later words repeat old values as often as they bring new ones. In a chat between
# two people, though, one of them has its role, and a name.
_ROLE, _IS_NAMED = (
    func.coalesce(SearchEntryRow.role, "user"),
    col(SearchEntryRow.speaker).is_not(None),
)
_BY_A_PERSON = (_ROLE == "user") | ((_ROLE == "assistant") & _IS_NAMED)
_VECTOR = select(col(VectorRow.vector)).where(vectors.ID == _ID).scalar_subquery()
_LATER = select(_ID, _SECOND, _VECTOR).where(_BY_A_PERSON, bindparam("since") <= _SECOND)
_TOLD = (
    select(_ID, _SECOND, *map(col, (ItemRow.speaker, ItemRow.kind, ItemRow.role)))
    .add_columns(func.substr(ItemRow.text, 1, passages.LONGEST_TEXT))
    .join(ItemRow, col(ItemRow.id) == _ID)
    .where(_ID.in_(bindparam("ids", expanding=True)), _BY_A_PERSON)
    .where(col(ItemRow.kind).in_(_KINDS))
)


class _Near(NamedTuple):
    cosine: float
    id: int
    passage: int


@dataclass(frozen=True)
class Changes:
    """Inside one read transaction."""

    connection: Connection
    chroma: Chroma
    scopes: Sequence[int]
    marks: Sequence[Watermark]
    """Of the scopes whose vectors can be compared."""
    conditions: Sequence[ColumnElement[bool]]

    def to(
        self, matches: Sequence[Match], best: int, others: Sequence[Match], query: str
    ) -> dict[int, list[Statement]]:
        """By id: the likeliest change, and the latest. The `best` few matches are followed further,
        and the rest only if they state a value. The query's `others` may be changes too."""
        topic, olds, followed = Topic(query), [], []
        for n, match in enumerate(matches):
            old = _statement(match)
            if match.row.kind in _KINDS and (n < best or (old.values and topic.terms & old.terms)):
                olds.append(old)
                followed.append(match)
        if not olds:
            return {}
        leading = {match.row.id for match in matches[:best]}
        near = self._by_meaning(followed, leading)
        ids = {each.id for some in near.values() for each in some}
        ids.update(id + step + 1 for id in leading for step in range(NEXT_PLACES))
        # The newest may have no vectors yet.
        embedded = {mark.scope_id: mark.embedded for mark in self.marks}
        worded = {m.row.id for m in others if m.row.id > embedded.get(scope_of(m.row.id), 0)}
        if unembedded := [old for old in olds if old.id not in near]:
            worded.update(self._by_words(old for old in unembedded if old.id in leading))
            worded.update(match.row.id for match in others)
        told, found = self._told(ids | worded), {}
        for old in olds:
            is_best = old.id in leading
            alike = _alike(old, told, near.get(old.id, ()), worded, is_best)
            if likely := {
                new: s for new, to in alike if (s := topic.change(old, new, to, is_best))
            }:
                likeliest = max(likely, key=likely.__getitem__)
                latest = max(likely, key=lambda new: (new.second, new.id, likely[new]))
                found[old.id] = list({new.id: new for new in (likeliest, latest)}.values())
        return self._with_corrections(found, topic)

    def _with_corrections(
        self, found: dict[int, list[Statement]], topic: Topic
    ) -> dict[int, list[Statement]]:
        """A change may itself be changed in the next breath, in words that are near to nothing."""
        ends = {some[-1] for some in found.values()}
        for _ in range(_MOST_IN_A_ROW):
            if not ends:
                break
            told = self._told({end.id + step + 1 for end in ends for step in range(NEXT_PLACES)})
            corrected = {
                end: new
                for end in ends
                for step in range(NEXT_PLACES)
                for new in told.get(end.id + step + 1, ())
                if end.is_followed_by(new) and end.shares_a_sitting(new)
                if new.is_brief and topic.change(end, new, 0, is_best=True)
            }
            for some in found.values():
                some += filter(None, [corrected.get(some[-1])])
            ends = set(corrected.values())
        return found

    def _told(self, ids: Iterable[int]) -> dict[int, list[Statement]]:
        rows = self.connection.execute(_TOLD.where(*self.conditions), {"ids": list(ids)})
        return {
            id: [Statement(id, second, speaker, each) for each in passages.cut(text, kind, role)]
            for id, second, speaker, kind, role, text in rows
        }

    def _by_meaning(self, matches: Sequence[Match], best: Container[int]) -> dict[int, list[_Near]]:
        """For each that has a vector, the nearest passages that were said since."""
        own = self._vectors_of(matches)
        if not (matches := [match for match in matches if match.row.id in own]):
            return {}
        queries = np.array(list(own.values()))
        times = np.array([int(match.row.said_at.timestamp()) for match in matches])
        near: list[list[_Near]] = [[] for _ in matches]
        for mark in self.marks:
            later = _LATER.where(self._worth_reading(mark, queries))
            since = {"since": int(times.min())}
            rows = self.connection.execute(later, since, execution_options=AS_NEEDED)
            for part in rows.partitions(vectors.SCAN_ROWS):
                if not (part := [row for row in part if row[2]]):
                    continue
                ids, seconds, blobs = zip(*part, strict=True)
                found = vectors.unpacked(blobs, mark.dimensions)
                items = np.repeat(np.arange(len(ids)), found.counts)
                places = np.arange(len(items)) - found.starts[items]
                cosines = np.einsum("qd,pd->qp", queries, found.each())
                cosines *= np.array(seconds)[items] >= times[:, None]
                cosines *= np.array(ids)[items] != np.array(list(own))[:, None]
                for some, row in zip(near, cosines, strict=True):
                    best = np.argsort(-row)[:_NEAREST_TO_BEST]
                    some += (
                        _Near(float(row[n]), ids[items[n]], int(places[n]))
                        for n in best[row[best] >= RELATED].tolist()
                    )
        return {
            id: nlargest(_NEAREST_TO_BEST if id in best else _NEAREST, some)
            for id, some in zip(own, near, strict=True)
        }

    def _vectors_of(self, matches: Sequence[Match]) -> dict[int, Floats]:
        """Of the passages that matched."""
        lengths = {mark.scope_id: mark.dimensions for mark in self.marks}
        ids = [match.row.id for match in matches if scope_of(match.row.id) in lengths]
        blobs = dict(self.connection.execute(vectors.BY_ID, {"ids": ids}).all()) if ids else {}
        found = {}
        for row, passage in (
            (match.row, match.passage) for match in matches if match.row.id in blobs
        ):
            own = vectors.unpacked([blobs[row.id]], lengths[scope_of(row.id)]).each()
            cut = passages.cut(row.text, row.kind, row.role)[: len(own)]
            found[row.id] = own[cut.index(passage) if passage in cut else 0]
        return found

    def _worth_reading(self, mark: Watermark, queries: Floats) -> ColumnElement[bool]:
        low, high = id_range(mark.scope_id)
        ids: list[int] = []
        for query in queries[:_IN_CHROMA]:
            if not (near := self.chroma.nearest(self.connection, mark, query, 60)):
                break
            ids, low = [*ids, *near.ids], near.covered + 1
        return _ID.in_(ids) | _ID.between(low, high) if ids else _ID.between(low, high)

    def _by_words(self, earlier: Iterable[Statement]) -> Iterator[int]:
        for old in earlier:
            for term in sorted(old.terms, key=lambda term: (-len(term), term))[:_TERMS]:
                for span in map(id_range, self.scopes):
                    yield from keywords.holders(self.connection, span, [term], _HOLDERS)


def _alike(
    old: Statement,
    told: dict[int, list[Statement]],
    near: Sequence[_Near],
    worded: Container[int],
    is_best: bool,
) -> Iterator[tuple[Statement, float]]:
    """Later statements with their nearness: by vectors where that is known, or else by words."""
    found = {
        new: old.nearness(new)
        for id, some in told.items()
        if id in worded or (is_best and 0 < id - old.id <= NEXT_PLACES)
        for new in some
    }
    # The new value may stand a sentence or two from the words that are alike.
    for _, id, passage in near if is_best else ():
        found.update(dict.fromkeys(told.get(id, [])[max(passage - 2, 0) : passage + 2], RELATED))
    for cosine, id, passage in near:
        found.update(dict.fromkeys(told.get(id, [])[passage : passage + 1], cosine))
    return (pair for pair in found.items() if old.is_followed_by(pair[0]))


def _statement(match: Match) -> Statement:
    row = match.row
    return Statement(row.id, int(row.said_at.timestamp()), row.speaker, match.passage)

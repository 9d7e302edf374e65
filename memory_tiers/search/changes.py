"""Finds the later statements that may change a match: "My budget is $35", and then "I raised it to
$50". A change often shares little with the question, so the matches themselves are searched for."""

import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, select
from sqlmodel import col

from pagefault.foundation import prepared
from pagefault.foundation.dates.periods import MONTHS, WEEKDAYS
from pagefault.foundation.prepared import among
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.search import SearchEntryRow
from pagefault.memory_tiers.items.item import id_range, scope_of
from pagefault.memory_tiers.search import entries, passages, vectors
from pagefault.memory_tiers.search.english import ASKS_TIME, NUMBER_WORDS, SAYS_CHANGE
from pagefault.memory_tiers.search.filters import Conditions
from pagefault.memory_tiers.search.keywords import keyword_index
from pagefault.memory_tiers.search.neighbours import Neighbours
from pagefault.memory_tiers.search.query import Match
from pagefault.memory_tiers.search.terms import content_terms, fold
from pagefault.memory_tiers.search.vectors import Floats
from pagefault.memory_tiers.search.watermarks import Watermark

_RELATED, _SAME_TOPIC, _SAME_THING, _SAME_EVENT = 0.33, 0.45, 0.6, 0.65
"""Cosines, chosen for the default embedder."""
_NEXT_PLACES = 4
_BRIEF_TERMS = 6
"""So short a statement is about nothing else."""
_ELLIPTIC_TERMS = 3
"""And one so short has no subject of its own."""

_MONTH = "|".join(month[:3] for month in MONTHS)
_NUMBER = r"\d(?:[\d,.]{0,15}\d)?"
_VALUES = re.compile(
    rf"(?P<money>[$€£¥₹] ?{_NUMBER})|\b(?:"
    rf"(?P<price>{_NUMBER} ?(?:[$€£¥₹円元]|usd|eur|gbp|dollar|pound))"
    rf"|(?P<share>{_NUMBER} ?(?:%|percent))"
    r"|(?P<time>\d\d?(?::\d\d)? ?[ap]m\b|\d\d?:\d\d\b)"
    rf"|(?P<day>(?:{_MONTH})\w*\.? \d\d?(?!\d)|\d\d?\w{{0,2}} (?:of )?(?:{_MONTH})"
    rf"|\d{{4}}-\d\d-\d\d|{'|'.join(WEEKDAYS)})"
    r"|(?P<code>(?!(?:19|20)\d\d\b)\d[\d -]{2,20}\d(?![\d,.]*[ -]?[a-z]{3}))"
    rf"|(?P<count>{_NUMBER}|(?:{NUMBER_WORDS})\b)"
    r"(?=[ -]?(?P<counted>[^\W\d]+(?: [^\W\d]+){0,2})))"
)
_DIGITS = re.compile(_NUMBER)
_HASH = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=\d*[a-f])[0-9a-f]{12,64}\b"
)
_NOT_AMOUNTS = ("day", "time")
_ANY_VALUE = re.compile(rf"\d|day|{NUMBER_WORDS}")

_KINDS = ("message", "note")
_BEST = 3
_NEAREST_TO_BEST, _NEAREST = 20, 4
_POSTINGS, _TERMS = 10, 8
_MOST_IN_A_ROW = 5

_ID, _SECOND = col(SearchEntryRow.id), col(SearchEntryRow.second)
_LATER = select(_ID, _SECOND, vectors.OF_ENTRY).where(
    entries.BY_A_PERSON, bindparam("since") <= _SECOND
)
_LATER_AMONG = _LATER.where(among(_ID, "ids"))
_LATER_BETWEEN = _LATER.where(_ID.between(bindparam("low"), bindparam("high")))
_TEXTS = (
    entries.TEXTS.add_columns(_SECOND)
    .where(among(_ID, "ids"), entries.BY_A_PERSON)
    .where(col(ItemRow.kind).in_(_KINDS))
)


@dataclass(eq=False)
class Statement:
    """One passage of a message or a note."""

    id: int
    second: int
    speaker: str | None
    passage: str

    def is_followed_by(self, other: "Statement") -> bool:
        """In time, and from the same mouth where that is known."""
        is_later = (other.second, other.id) > (self.second, self.id)
        return is_later and (not self.speaker or other.speaker in (None, self.speaker))

    def may_be_changed_by(self, later: "Statement") -> bool:
        """A quick test, which most pairs fail. `Topic.change` needs one of these two signs."""
        return later.says_change or (self._may_hold_a_value and later._may_hold_a_value)

    def shares_a_sitting(self, later: "Statement") -> bool:
        return later.second - self.second <= entries.SITTING_SECONDS

    def nearness(self, other: "Statement") -> float:
        """By their words, as a figure like a cosine."""
        shared = len(self.terms & other.terms)
        return shared and 0.3 + shared / (len(self.terms) + len(other.terms))

    @cached_property
    def terms(self) -> set[str]:
        return {term for term in content_terms(self.passage) if not term[0].isdigit()}

    @property
    def is_brief(self) -> bool:
        return len(self.terms) <= _BRIEF_TERMS

    @cached_property
    def says_change(self) -> bool:
        return bool(SAYS_CHANGE.search(fold(self.passage)))

    @cached_property
    def values(self) -> dict[str, set[str]]:
        """By what they measure: money, days, or cards in "10 project cards"."""
        found, folded = defaultdict(set), self._without_hashes
        for value in _VALUES.finditer(folded) if self._may_hold_a_value else ():
            kind = "money" if value["price"] else str(value.lastgroup)
            for measure in content_terms(value["counted"]) if value["count"] else [kind]:
                found[measure].add(value[0])
        return found

    @cached_property
    def amounts(self) -> set[str]:
        """Its numbers, whatever they measure, but for those of days and times."""
        dated = " ".join(value for what in _NOT_AMOUNTS for value in self.values.get(what, ()))
        return set(_DIGITS.findall(self._without_hashes)) - set(_DIGITS.findall(dated))

    @cached_property
    def _may_hold_a_value(self) -> bool:
        return bool(_ANY_VALUE.search(fold(self.passage)))

    @cached_property
    def _without_hashes(self) -> str:
        return _HASH.sub(" ", fold(self.passage))


class Topic:
    """What was asked. A passage says several things, and only a change to this one matters."""

    def __init__(self, query: str) -> None:
        self.terms = content_terms(query)
        self._numbers = set(_DIGITS.findall(query))
        self._asks_time = bool(ASKS_TIME.search(fold(query)))

    def change(self, old: Statement, new: Statement, near: float, is_best: bool) -> float:
        """How likely it is that `new` changes `old`, or 0. The more signs of a change there are,
        the less alike the two need be. `is_best` if `old` is among the very best matches."""
        has_no_subject = len(new.terms) <= _ELLIPTIC_TERMS
        comes_next = is_best and 0 < new.id - old.id <= _NEXT_PLACES
        comes_next &= has_no_subject or near >= _RELATED or old.shares_a_sitting(new)
        if near < _RELATED and not comes_next:
            return 0
        # A number that the question names says which thing is meant, and is not its value.
        stated = {what: values for what, values in old.values.items() if values - self._numbers}
        differing = {what for what, was in stated.items() if new.values.get(what, was) - was}
        if differing & self.terms:  # Another number of the very things that were asked about.
            return 2 + near
        # Most of what people tell has some date in it.
        if differing and not (self._asks_time or new.says_change):
            differing.difference_update(_NOT_AMOUNTS)
        # "Make that 50" leaves out what is measured.
        is_elliptic = new.is_brief and (near >= _RELATED or has_no_subject)
        is_elliptic &= bool(old.amounts - self._numbers)
        differs = bool(differing or (is_elliptic and new.amounts - old.amounts))
        if not (signs := differs + new.says_change):
            return 0
        about = self.terms & old.terms
        is_on_topic = bool(about) and 3 * len(about & new.terms) >= 2 * len(about)
        if not (is_on_topic or is_best):
            needed = math.inf
        elif signs == 2:
            needed = -1 if comes_next else _RELATED if is_on_topic or new.is_brief else _SAME_TOPIC
        elif differing and differing.issubset(_NOT_AMOUNTS) and not new.is_brief:
            # Two meetings with one person are alike, and neither moves the other.
            needed = _SAME_EVENT if is_on_topic else math.inf
        elif differs:
            needed = _SAME_TOPIC if is_on_topic or new.is_brief else _SAME_THING
        else:
            needed = _SAME_TOPIC if new.is_brief and not old.values else _SAME_THING
        return 1 + near + signs / 10 if near >= needed else 0


class _Near(NamedTuple):
    cosine: float
    id: int
    passage: int


@dataclass(frozen=True)
class ChangeFinder:
    """Inside one read transaction."""

    connection: Connection
    neighbours: Neighbours
    scopes: Sequence[int]
    marks: Sequence[Watermark]
    """Of the scopes whose vectors can be compared."""
    conditions: Conditions

    def find(
        self, query: str, results: Sequence[Match], wanted: Container[int]
    ) -> dict[int, list[Statement]]:
        """By id, for the `wanted` results: the likeliest change, and the latest. The best few are
        followed further, and the rest only if they state a value. Other results may be changes."""
        leading = {match.row.id for match in results[:_BEST] if match.row.id in wanted}
        topic, olds, followed = Topic(query), [], []
        for match in (m for m in results if m.row.id in wanted and m.row.kind in _KINDS):
            row = match.row
            old = Statement(row.id, int(row.said_at.timestamp()), row.speaker, match.passage)
            if old.id in leading or (old.values and topic.terms & old.terms):
                olds.append(old)
                followed.append(match)
        if not olds:
            return {}
        near = self._by_meaning(followed, leading)
        ids = {each.id for some in near.values() for each in some}
        ids.update(id for best in leading for id in _next_ids(best))
        # The newest may have no vectors yet.
        embedded = {mark.scope_id: mark.embedded for mark in self.marks}
        worded = {m.row.id for m in results if m.row.id > embedded.get(scope_of(m.row.id), 0)}
        if unembedded := [old for old in olds if old.id not in near]:
            worded.update(self._by_words(old for old in unembedded if old.id in leading))
            worded.update(match.row.id for match in results)
        later, found = self._statements(ids | worded), {}
        for old in olds:
            is_best = old.id in leading
            alike = _alike(old, later, near.get(old.id, ()), worded, is_best)
            chances = {new: topic.change(old, new, nearness, is_best) for new, nearness in alike}
            if likely := {new: chance for new, chance in chances.items() if chance}:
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
            later = self._statements({id for end in ends for id in _next_ids(end.id)})
            corrected = {
                end: new
                for end in ends
                for id in _next_ids(end.id)
                for new in later.get(id, ())
                if end.is_followed_by(new) and end.shares_a_sitting(new)
                if end.may_be_changed_by(new)
                if new.is_brief and topic.change(end, new, 0, is_best=True)
            }
            for some in found.values():
                some += filter(None, [corrected.get(some[-1])])
            ends = set(corrected.values())
        return found

    def _statements(self, ids: Iterable[int]) -> dict[int, list[Statement]]:
        rows = prepared.rows(self.connection, _TEXTS, *self.conditions, ids=ids)
        return {
            id: [Statement(id, second, speaker, each) for each in passages.cut(text, kind, role)]
            for id, speaker, kind, role, text, second in rows
        }

    def _by_meaning(self, matches: Sequence[Match], best: Container[int]) -> dict[int, list[_Near]]:
        """For each that has a vector, the nearest passages that were said since."""
        if not (own := self._vectors_of(matches)):
            return {}
        queries = np.array(list(own.values()))
        said = {match.row.id: int(match.row.said_at.timestamp()) for match in matches}
        times = np.array([said[id] for id in own])
        near: list[list[_Near]] = [[] for _ in own]
        for mark, part in self._worth_reading(queries, times.tolist()):
            if not (part := [row for row in part if row[2]]):
                continue
            ids, seconds, blobs = zip(*part, strict=True)
            found = vectors.unpacked(blobs, mark.dimensions)
            items = np.repeat(np.arange(len(ids)), found.counts)
            places = np.arange(len(items)) - found.starts[items]
            cosines = np.vecdot(found.each(), queries[:, None])
            cosines *= np.array(seconds)[items] >= times[:, None]
            cosines *= np.array(ids)[items] != np.array(list(own))[:, None]
            for some, row in zip(near, cosines, strict=True):
                nearest = np.argsort(-row)[:_NEAREST_TO_BEST]
                some += (
                    _Near(float(row[n]), ids[items[n]], int(places[n]))
                    for n in nearest[row[nearest] >= _RELATED].tolist()
                )
        return {
            id: nlargest(_NEAREST_TO_BEST if id in best else _NEAREST, some)
            for id, some in zip(own, near, strict=True)
        }

    def _worth_reading(
        self, queries: Floats, times: list[int]
    ) -> Iterator[tuple[Watermark, Sequence[Any]]]:
        connection, since = self.connection, min(times)
        for mark in self.marks:
            ids, covered = self.neighbours.stated_since(
                connection, mark, queries, times, _NEAREST_TO_BEST, _RELATED
            )
            yield mark, prepared.rows(connection, _LATER_AMONG, ids=ids, since=since)
            if covered < mark.embedded:
                rest = {"low": covered + 1, "high": mark.embedded, "since": since}
                rows = connection.execute(_LATER_BETWEEN, rest, execution_options=entries.AS_NEEDED)
                yield from ((mark, part) for part in rows.partitions(vectors.SCAN_ROWS))

    def _vectors_of(self, matches: Sequence[Match]) -> dict[int, Floats]:
        """Of the passages that matched."""
        lengths = {mark.scope_id: mark.dimensions for mark in self.marks}
        ids = [match.row.id for match in matches if scope_of(match.row.id) in lengths]
        blobs = dict(prepared.rows(self.connection, vectors.BY_ID, ids=ids)) if ids else {}
        found = {}
        for match in (match for match in matches if match.row.id in blobs):
            row, passage = match.row, match.passage
            own = vectors.unpacked([blobs[row.id]], lengths[scope_of(row.id)]).each()
            cut = passages.cut(row.text, row.kind, row.role)[: len(own)]
            found[row.id] = own[cut.index(passage) if passage in cut else 0]
        return found

    def _by_words(self, earlier: Iterable[Statement]) -> Iterator[int]:
        for old in earlier:
            for term in sorted(old.terms, key=lambda term: (-len(term), term))[:_TERMS]:
                for span in map(id_range, self.scopes):
                    yield from keyword_index(self.connection).postings(span, [term], _POSTINGS)


def _next_ids(id: int) -> range:
    return range(id + 1, id + 1 + _NEXT_PLACES)


def _alike(
    old: Statement,
    later: dict[int, list[Statement]],
    near: Sequence[_Near],
    worded: Container[int],
    is_best: bool,
) -> Iterator[tuple[Statement, float]]:
    """Later statements with their nearness: by vectors where that is known, or else by words."""
    found: dict[Statement, float | None] = {
        new: None
        for id, some in later.items()
        if id in worded or (is_best and 0 < id - old.id <= _NEXT_PLACES)
        for new in some
    }
    # The new value may stand a sentence or two from the words that are alike.
    for _, id, passage in near if is_best else ():
        found.update(dict.fromkeys(later.get(id, [])[max(passage - 2, 0) : passage + 2], _RELATED))
    for cosine, id, passage in near:
        found.update(dict.fromkeys(later.get(id, [])[passage : passage + 1], cosine))
    for new, nearness in found.items():
        if old.is_followed_by(new) and old.may_be_changed_by(new):
            yield new, old.nearness(new) if nearness is None else nearness

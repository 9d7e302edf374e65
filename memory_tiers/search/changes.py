"""Finds the later statements that may change what a match says: "$35", and weeks on "$50".

A change often shares little with the question, so the matches themselves are searched for.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, bindparam, func, select
from sqlmodel import Session, col
from sqlmodel import select as select_rows

from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.search import EntryRow, VectorRow
from pagefault.memory_tiers.items import id_range
from pagefault.memory_tiers.search import keywords, passages, vectors, watermarks
from pagefault.memory_tiers.search.chroma.copies import Chroma
from pagefault.memory_tiers.search.english import (
    ASKS_TIME,
    MONTHS,
    NUMBER_WORDS,
    SAYS_CHANGE,
    WEEKDAYS,
)
from pagefault.memory_tiers.search.entries import AS_NEEDED
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.index import Match
from pagefault.memory_tiers.search.terms import content_terms, fold
from pagefault.memory_tiers.search.vectors import Floats
from pagefault.memory_tiers.search.watermarks import Watermark

_MOST_MATCHES = 20
_FOLLOWED = 3
"""So many of the best are also looked up in Chroma, by their words, and for what came next."""
_NEAREST, _HOLDERS = 4, 10
_LEAST_COSINE = 0.33
_SAME_TOPIC, _SAME_THING = 0.45, 0.6
_NEXT_PLACES = 4
_BRIEF_TERMS = 6
"""So short a statement is about nothing else."""

_NUMBER = r"\d[\d,.]{0,15}"
_VALUES = re.compile(
    rf"(?P<money>[$€£¥₹] ?{_NUMBER}"
    rf"|\b{_NUMBER} ?(?:[$€£¥₹円元]|usd|eur|gbp|dollar|pound))"
    rf"|(?P<share>\b{_NUMBER} ?(?:%|percent))"
    r"|(?P<time>\b\d\d?(?::\d\d)? ?[ap]m\b|\b\d\d?:\d\d\b)"
    rf"|(?P<day>\b(?:{MONTHS})\w*\.? \d\d?(?!\d)|\b\d\d?\w{{0,2}} (?:of )?(?:{MONTHS})"
    rf"|\b\d{{4}}-\d\d-\d\d|\b(?:{WEEKDAYS})day)"
    r"|(?P<code>\b(?!(?:19|20)\d\d\b)\d[\d -]{2,20}\d(?![\d,.]*[ -]?[a-z]{3}))"
    rf"|(?P<count>\b(?:{_NUMBER}|(?:{NUMBER_WORDS})\b))"
    r"(?=[ -]?(?P<unit>[^\W\d]+)(?P<noun>(?: [^\W\d]+){0,2}))"
)
_ID, _SECOND, _ROLE = col(EntryRow.id), col(EntryRow.second), col(EntryRow.role)
_BY_A_PERSON = func.coalesce(_ROLE, "user") == "user"
_VECTORS = vectors.ROWS.where(vectors.ID.in_(bindparam("ids", expanding=True)))
_VECTOR = select(col(VectorRow.vector)).where(vectors.ID == _ID).scalar_subquery()


class _Asked(NamedTuple):
    terms: set[str]
    when: bool


@dataclass(frozen=True)
class _Statement:
    row: ItemRow
    passage: str
    vector: Floats | None

    def nearness(self, other: "_Statement") -> float:
        """A cosine, or with no vectors a figure like it."""
        if self.vector is not None and np.shape(other.vector) == self.vector.shape:
            return float(self.vector.dot(other.vector))  # type: ignore[arg-type]
        shared = len(self.terms & other.terms)
        return shared and 0.3 + shared / (len(self.terms) + len(other.terms))

    @cached_property
    def when(self) -> tuple[datetime, int]:
        return self.row.said_at, self.row.id

    @cached_property
    def speaker(self) -> str | None:
        return self.row.speaker

    @cached_property
    def terms(self) -> set[str]:
        return {term for term in content_terms(self.passage) if not term[0].isdigit()}

    @cached_property
    def says_change(self) -> bool:
        return bool(SAYS_CHANGE.search(fold(self.passage)))

    @cached_property
    def values(self) -> dict[str, set[str]]:
        """By what they measure: money, days, or cards in "10 project cards"."""
        found = defaultdict(set)
        for value in _VALUES.finditer(fold(self.passage)):
            counted = content_terms(f"{value['unit'] or ''} {value['noun'] or ''}")
            for measure in counted if value["count"] else [str(value.lastgroup)]:
                found[measure].add(value[0].rstrip(",."))
        return found


class Changes:
    """Inside one read transaction."""

    def __init__(
        self,
        session: Session,
        chroma: Chroma,
        embedder: str,
        scopes: Sequence[int],
        filters: Filters,
    ) -> None:
        self._session, self._connection, self._chroma = session, session.connection(), chroma
        self._scopes, self._conditions = scopes, filters.conditions()
        marks = (watermarks.read(self._connection, scope) for scope in scopes)
        self._marks = [mark for mark in marks if mark and mark.embedder == embedder]

    def to(self, matches: Sequence[Match], query: str) -> dict[int, list[Match]]:
        """For each, the likeliest change and the latest."""
        said = [match for match in matches if match.row.kind in ("message", "note")]
        # The assistant's words matter here only if they are shown.
        rows = [m.row for n, m in enumerate(said) if n < _MOST_MATCHES or _is_told(m.row)]
        known = self._statements(rows)
        earlier = [_matched(known[m.row.id], m.passage) for m in said[:_MOST_MATCHES]]
        asked = _Asked(content_terms(query), bool(ASKS_TIME.search(fold(query))))
        earlier = [
            s
            for n, s in enumerate(earlier)
            if n < _FOLLOWED or (s.values and asked.terms & s.terms)
        ]
        if not earlier:
            return {}
        ids = {*self._by_meaning(earlier), *self._by_words(earlier[:_FOLLOWED])} - known.keys()
        found = select_rows(ItemRow).where(col(ItemRow.id).in_(ids), *self._conditions)
        known |= self._statements(self._session.exec(found).all())
        told = [each for some in known.values() if _is_told(some[0].row) for each in some]
        changes = (_changes(old, told, asked, n < _FOLLOWED) for n, old in enumerate(earlier))
        return {old.row.id: some for old, some in zip(earlier, changes, strict=True) if some}

    def _statements(self, rows: Sequence[ItemRow]) -> dict[int, list[_Statement]]:
        stored: dict[int, Floats] = {}
        for mark in self._marks:
            low, high = id_range(mark.scope_id)
            if ids := [row.id for row in rows if low <= row.id <= high]:
                blobs = dict(self._connection.execute(_VECTORS, {"ids": ids}).all())
                made = vectors.unpacked(list(blobs.values()), mark.dimensions)
                stored.update(zip(blobs, np.split(made.vectors, made.starts[1:]), strict=False))
        found = {}
        for row in rows:
            cut, own = passages.cut(row.text, row.kind, row.role), stored.get(row.id, ())
            found[row.id] = [
                _Statement(row, text, own[n] if n < len(own) else None)
                for n, text in enumerate(cut)
            ]
        return found

    def _by_meaning(self, earlier: Sequence[_Statement]) -> Iterator[int]:
        for mark in self._marks:
            old = [s for s in earlier if s.vector is not None and len(s.vector) == mark.dimensions]
            if not old:
                continue
            queries = np.array([each.vector for each in old])
            times = np.array([int(each.row.said_at.timestamp()) for each in old])
            later = select(_ID, _SECOND, _VECTOR).where(
                self._worth_reading(mark, queries), _BY_A_PERSON, int(times.min()) <= _SECOND
            )
            best: list[list[tuple[float, int]]] = [[] for _ in old]
            rows = self._connection.execute(later, execution_options=AS_NEEDED)
            for part in rows.partitions(vectors.SCAN_ROWS):
                if not (part := [row for row in part if row[2]]):
                    continue
                ids, seconds, blobs = zip(*part, strict=True)
                found = vectors.unpacked(blobs, mark.dimensions)
                for query, time, nearest in zip(queries, times, best, strict=True):
                    cosines = found.best(query) * (np.array(seconds) >= time)
                    top = np.argsort(-cosines)[: _NEAREST + 1].tolist()
                    nearest += [(cosines[n], ids[n]) for n in top if cosines[n] >= _LEAST_COSINE]
            yield from (id for some in best for _, id in sorted(some)[-_NEAREST - 1 :])

    def _worth_reading(self, mark: Watermark, queries: Floats) -> ColumnElement[bool]:
        low, high = id_range(mark.scope_id)
        ids: list[int] = []
        for query in queries[:_FOLLOWED]:
            if not (near := self._chroma.nearest(self._connection, mark, query, 60)):
                break
            ids, low = [*ids, *near.ids], near.covered + 1
        return _ID.in_(ids) | _ID.between(low, high) if ids else _ID.between(low, high)

    def _by_words(self, earlier: Sequence[_Statement]) -> Iterator[int]:
        """With what was said next, which may be "No, make that 50"."""
        for old in earlier:
            yield from range(old.row.id + 1, old.row.id + 1 + _NEXT_PLACES)
            if old.vector is None:
                longest = sorted(old.terms, key=lambda term: (-len(term), term))[:8]
                for span in map(id_range, self._scopes):
                    for term in longest:
                        yield from keywords.holders(self._connection, span, [term], _HOLDERS)


def _matched(statements: Sequence[_Statement], passage: str) -> _Statement:
    return next((each for each in statements if passage in each.passage), statements[0])


def _is_told(row: ItemRow) -> bool:
    """The assistant's later words repeat old values as often as they bring new ones."""
    return row.kind == "note" or (row.role == "user" and row.origin != "runtime")


def _changes(
    old: _Statement, told: Sequence[_Statement], asked: _Asked, is_best: bool
) -> list[Match]:
    found = [
        Match(new.row, score, new.passage)
        for new in told
        if new.when > old.when
        and (not old.speaker or new.speaker in (None, old.speaker))
        and (score := _likelihood(old, new, asked, is_best))
    ]
    if not found:
        return []
    latest = max(found, key=lambda match: (match.row.said_at, match.row.id, match.score))
    likeliest = max(found, key=lambda match: match.score)
    return list({match.row.id: match for match in (likeliest, latest)}.values())


def _likelihood(old: _Statement, new: _Statement, asked: _Asked, is_best: bool) -> float:
    """0 unless it is a change. The more signs of one there are, the less alike the two need be."""
    comes_next = is_best and 0 < new.when[1] - old.when[1] <= _NEXT_PLACES
    near = old.nearness(new)
    if near < _LEAST_COSINE and not comes_next:
        return 0
    differing = {what for what, said in old.values.items() if new.values.get(what, set()) - said}
    # Most of what people tell has some date in it.
    other_value = bool(differing if asked.when or new.says_change else differing - {"day", "time"})
    if not (signs := other_value + new.says_change):
        return 0
    # A passage says several things, and it is the one that was asked about that matters.
    about = asked.terms & old.terms
    is_on_topic = bool(about) and 3 * len(about & new.terms) >= 2 * len(about)
    if differing & asked.terms:  # Another number of the very things that were asked about.
        return 2 + near
    if old.values and not other_value:
        needed = _SAME_THING if is_on_topic or is_best else math.inf
    elif signs == 2 and is_best and (comes_next or len(new.terms) <= _BRIEF_TERMS):
        needed = -1.0 if comes_next else _LEAST_COSINE
    elif is_on_topic:
        needed = _LEAST_COSINE if signs == 2 else _SAME_TOPIC if other_value else _SAME_THING
    elif is_best:
        needed = _SAME_TOPIC if signs == 2 or len(new.terms) <= _BRIEF_TERMS else _SAME_THING
    else:
        return 0
    return 1 + near + signs / 10 if near >= needed else 0

"""The candidates of a search as columns, and how each compares with the query, by its words and
by its vector. Ranking's signals are made from these."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from pagefault.memory_tiers.search.query import Query
from pagefault.memory_tiers.search.terms import KEY_LETTERS, is_variant
from pagefault.memory_tiers.search.vectors import Floats, Passages, cosine, unit

Column = NDArray[Any]

OFFSETS = np.arange(-14, 11)
"""The places around an entry that can be its context."""
VARIANT = 0.7
"""What a misspelt or inflected term counts for."""
LONG = 60
"""With more terms than this, an entry starts to hold the query's by chance."""
# What comes before a message says more about it than what follows.
_LENT = np.select([OFFSETS < 0, OFFSETS > 0], [0.85, 0.7], 1)
_FADES_WITHIN_TERMS = np.where(OFFSETS < 0, 60, 30)
# A handful of vectors says little about how cosines vary.
_SPREAD = (0.02, 0.12)
_ENOUGH = 20
_CHATTY_TERMS = 25


class Uses(NamedTuple):
    """Each use of a term by an entry, in the order of the entries."""

    codes: dict[str, int]
    term: Column
    row: Column

    def of(self, terms: Iterable[str]) -> Column:
        """Which uses are of one of these terms."""
        wanted = np.zeros(len(self.codes), dtype=bool)
        wanted[[self.codes[term] for term in terms if term in self.codes]] = True
        return wanted.take(self.term)


@dataclass(frozen=True)
class CandidatePool:
    """The few hundred entries that a query is ranked over, as columns. They are in the order of
    their ids, so that neighbours in a conversation are neighbours here."""

    id: Column
    place: Column
    sitting: Column
    second: Column
    speaker: Column
    role: Column
    asks: Column
    size: Column
    names: Column
    terms: Sequence[str]
    passages: Passages
    """One vector of zeros where an entry has none that the query can be compared with."""

    def __len__(self) -> int:
        return len(self.id)

    @cached_property
    def uses(self) -> Uses:
        listed = " ".join(self.terms).split()
        codes: dict[str, int] = defaultdict(count().__next__)
        terms = np.fromiter(map(codes.__getitem__, listed), np.intp, len(listed))
        return Uses(codes, terms, np.repeat(np.arange(len(self)), self.size))

    @cached_property
    def vector(self) -> Floats:
        """Of each entry as a whole."""
        return self.passages.whole()

    def begins(self, terms: tuple[str, ...]) -> Column:
        """Which entries begin with one of these, since terms are in the order of first use."""
        return np.array([own.startswith(terms) for own in self.terms])

    @cached_property
    def embedded(self) -> Column:
        return np.asarray(self.passages.packed[self.passages.starts].any(1))

    @cached_property
    def is_message(self) -> Column:
        return np.array([role is not None for role in self.role])

    def holds_any(self, terms: Iterable[str]) -> Column:
        held = np.zeros(len(self), dtype=int)
        held[self.uses.row[self.uses.of(terms)]] = 1
        return held

    def around(self, values: Column) -> Column:
        """The values of the rows at each of `OFFSETS`, along a new second axis. Only those that
        `adjoins` marks are really that many places away."""
        padded = np.zeros((len(values) + len(OFFSETS) - 1, *values.shape[1:]), values.dtype)
        padded[-OFFSETS[0] : len(values) - OFFSETS[0]] = values
        shape = (len(values), len(OFFSETS), *values.shape[1:])
        return as_strided(padded, shape, (padded.strides[0], *padded.strides), writeable=False)

    @cached_property
    def adjoins(self) -> Column:
        """For each entry and offset, whether the entry there is loaded and in the same sitting."""
        loaded = self.around(self.place) - self.place[:, None] == OFFSETS
        return np.asarray(loaded & (self.around(self.sitting) == self.sitting[:, None]))

    @cached_property
    def terms_between(self) -> Column:
        """For each entry and offset, how much was said in between."""
        end = np.cumsum(self.size)
        start = end - self.size
        earlier, later = start[:, None] - self.around(end), self.around(start) - end[:, None]
        return np.asarray(np.where(OFFSETS < 0, earlier, later).clip(0))

    def follows(self, marked: Column) -> Column:
        """Which entries come straight after a marked one in their sitting."""
        return np.asarray((self.around(marked) & self.adjoins)[:, OFFSETS == -1].any(1))

    def best_of_sitting(self, values: Column) -> Column:
        """The highest value in each entry's sitting."""
        sittings, which = np.unique(self.sitting, return_inverse=True)
        best = np.full((len(sittings), *values.shape[1:]), -np.inf)
        np.maximum.at(best, which, values)
        return best[which]


@dataclass(frozen=True)
class Frequencies:
    """How many of all the entries hold each term of the query."""

    total: int
    holding: Mapping[str, float]

    def rarity(self, term: str, more: int = 0) -> float:
        """Inverse document frequency, scaled so that a term held by one entry has 1."""
        held = min(max(self.holding[term] + more, 1), self.total)
        return math.log((self.total + 1) / (held + 0.5)) / math.log((self.total + 1) / 1.5)


@dataclass(eq=False, repr=False)
class Features:
    query: Query
    pool: CandidatePool
    eligible: Column
    """The rest only lend their context."""
    frequencies: Frequencies
    vector: Floats | None
    background: Floats | None
    """Vectors from all over the scopes, which show what an unrelated entry looks like."""
    cached: dict[object, Column] = field(default_factory=dict)

    @cached_property
    def held(self) -> Column:
        """A row for each entry and a column for each term of the query: 1, `VARIANT` or 0."""
        held = np.zeros((len(self.pool), len(self.query.terms)))
        uses, alike = self.pool.uses, defaultdict(list)
        initials = {term[0] for term in self.query.terms if len(term) >= KEY_LETTERS}
        for other in [other for other in uses.codes if other[0] in initials]:
            alike[other[0]].append(other)
        for column, term in enumerate(self.query.terms):
            # A variant has one of the next two letters among its own next two.
            near = (o for o in alike[term[0]] if o[1:2] in term[1:3] or o[2:3] in term[1:3])
            if variants := [other for other in near if other != term and is_variant(term, other)]:
                held[uses.row[uses.of(variants)], column] = VARIANT
            held[uses.row[uses.term == uses.codes.get(term, -1)], column] = 1
        return held

    @cached_property
    def rarity(self) -> Column:
        """Of each term with its variants, from 1 for a term used once down to 0."""
        variants = (self.held == VARIANT).sum(0).tolist()
        return np.fromiter(map(self.frequencies.rarity, self.query.terms, variants), float)

    @cached_property
    def own_words(self) -> Column:
        return np.asarray(self._matches @ self.rarity)

    @cached_property
    def words_around(self) -> Column:
        """Each term counts once, for less the further away it was said."""
        size, (rows, terms) = len(self.pool), self._matches.nonzero()
        # Few entries hold a term, so each of those lends it to the entries that it is context for.
        near = rows[:, None] - OFFSETS
        inside = near.clip(0, size - 1)
        weights = self._context[inside, OFFSETS - OFFSETS[0]] * (near == inside)
        lent = weights * self._matches[rows, terms, None].astype(np.float32)
        best = np.zeros((len(self.rarity), size), np.float32)
        np.maximum.at(best.ravel(), (terms[:, None] * size + inside).ravel(), lent.ravel())
        return np.asarray((best * self.rarity[:, None]).sum(0))

    @cached_property
    def cosines(self) -> Column:
        """Of each entry's nearest passage."""
        return np.maximum.reduceat(self._passage_cosines, self.pool.passages.starts)

    def cosines_of_passages(self, rows: Column) -> list[list[float]]:
        cosines, passages = self._passage_cosines.tolist(), self.pool.passages
        spans = zip(passages.starts[rows].tolist(), passages.counts[rows].tolist(), strict=True)
        return [cosines[start : start + count] for start, count in spans]

    @cached_property
    def verbosity(self) -> float:
        """From 0 for a chat of short messages, to 1 for one with essays in it."""
        sizes = self.pool.size[self.pool.is_message]
        return float(np.log(max(sizes.mean() / _CHATTY_TERMS, 1)).clip(0, 1)) if len(sizes) else 0

    @cached_property
    def closeness(self) -> Column:
        """Cosines in standard deviations above the usual, which suits any embedder."""
        if self.vector is None or self.background is None:
            return np.zeros(len(self.pool))
        usual = cosine(self.background, self.vector)
        spread = np.clip(usual.std(), *_SPREAD)
        return np.asarray((self.cosines - usual.mean()) / spread * self.pool.embedded)

    @cached_property
    def stands_out(self) -> Column:
        """Some embedders, and English ones on other scripts, find all texts much alike."""
        return (self.closeness >= 1.5) | (self.background is None or len(self.background) < _ENOUGH)

    @cached_property
    def closeness_in_context(self) -> Column:
        """The same for an entry taken together with those around it."""
        pool, query, background = self.pool, self.vector, self.background
        if query is None or background is None or len(background) < 2:
            return np.zeros(len(pool))
        # What all entries have in common would otherwise add up and drown the topic.
        usual = background.mean(0)
        weight = (np.sqrt(pool.size) * pool.embedded).astype(np.float32)
        topics = unit(pool.vector - usual) * weight[:, None]
        together = (self._context[:, None] @ pool.around(topics))[:, 0]
        spread = np.clip(cosine(unit(background - usual), query).std(), *_SPREAD)
        return np.asarray(cosine(unit(together), query) / spread)

    @cached_property
    def _passage_cosines(self) -> Column:
        passages, query = self.pool.passages, self.vector
        return np.zeros(len(passages.packed)) if query is None else passages.cosines(query)

    @cached_property
    def _context(self) -> Column:
        """What each neighbour counts for. Distance is in words, so that it is all the same whether
        a thought is typed as one message or as five."""
        fading = np.exp(-self.pool.terms_between / _FADES_WITHIN_TERMS)
        return np.asarray(_LENT * fading * self.pool.adjoins, dtype=np.float32)

    @cached_property
    def _matches(self) -> Column:
        return np.asarray(self.held * (LONG / np.maximum(self.pool.size, LONG))[:, None] ** 0.25)


def once(measure: Callable[[Features], Column]) -> Callable[[Features], Column]:
    """For a measure that several others need."""

    @wraps(measure)
    def remembered(f: Features) -> Column:
        if measure not in f.cached:
            f.cached[measure] = measure(f)
        return f.cached[measure]

    return remembered

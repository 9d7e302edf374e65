"""How each candidate compares with the query, by its words and by its vector. Ranking's signals
are made from these."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, wraps

import numpy as np

from pagefault.memory_tiers.search.candidates import OFFSETS, Candidates, Column
from pagefault.memory_tiers.search.terms import KEY_LETTERS, is_variant
from pagefault.memory_tiers.search.vectors import cosine, unit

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


class Features:
    def __init__(self, found: Candidates) -> None:
        self.pool, self.query, self.eligible = found.pool, found.query, found.eligible
        self._found = found
        self.cached: dict[object, Column] = {}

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
        counts = self._found.frequencies
        rarities = map(counts.rarity, self.query.terms, variants)
        return np.fromiter(rarities, float)

    @cached_property
    def own_words(self) -> Column:
        return np.asarray(self._matches @ self.rarity)

    @cached_property
    def words_around(self) -> Column:
        """Each term counts once, for less the further away it was said."""
        found = np.zeros(len(self.pool))
        for matches, rarity in zip(self._matches.T.astype(np.float32), self.rarity, strict=True):
            if matches.any():
                found += rarity * (self.pool.around(matches).T * self._context.T).max(0)
        return found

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
        if self._found.vector is None or self._found.background is None:
            return np.zeros(len(self.pool))
        usual = cosine(self._found.background, self._found.vector)
        spread = np.clip(usual.std(), *_SPREAD)
        return np.asarray((self.cosines - usual.mean()) / spread * self.pool.embedded)

    @cached_property
    def stands_out(self) -> Column:
        """Some embedders, and English ones on other scripts, find all texts much alike."""
        background = self._found.background
        return (self.closeness >= 1.5) | (background is None or len(background) < _ENOUGH)

    @cached_property
    def closeness_in_context(self) -> Column:
        """The same for an entry taken together with those around it."""
        pool, query, background = self.pool, self._found.vector, self._found.background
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
        passages, query = self.pool.passages, self._found.vector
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

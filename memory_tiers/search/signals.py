"""The signals that rank candidates."""

import numpy as np

from pagefault.memory_tiers.search.candidates import Candidates
from pagefault.memory_tiers.search.english import TIME_WORDS
from pagefault.memory_tiers.search.pool import Column
from pagefault.memory_tiers.search.terms import stem
from pagefault.memory_tiers.search.vectors import cosine

_TIME_TERMS = frozenset(map(stem, TIME_WORDS))
_CONTEXT = {0: 1, -1: 0.8, 1: 0.5, -2: 0.5, 2: 0.3}
_DAY = 86_400


def scores(found: Candidates) -> tuple[Column, Column, Column]:
    """Each entry's score, whether it matches at all, and whether it is plainly relevant."""
    pool, query = found.pool, found.query
    cosines, meaning, words, own = np.zeros((4, len(pool)))
    if found.vector is not None and found.background is not None:
        cosines[:], usual = (
            cosine(pool.vector, found.vector),
            cosine(found.background, found.vector),
        )
        meaning = (cosines - usual.mean()) / max(usual.std(), 0.05) * (cosines != 0)
    for term in query.terms:
        held = pool.holds(term)
        own += found.rarity[term] * held
        words += found.rarity[term] * np.max([w * pool.at(o, held) for o, w in _CONTEXT.items()], 0)
    words /= max(words.max(), 1e-9)
    dated, exact = np.zeros((2, len(pool)), dtype=bool)
    for start, end in query.periods:
        dated |= (pool.second >= start - _DAY) & (pool.second < end + 7 * _DAY)
    for term in query.identifiers:
        exact |= pool.holds(term)
    score = 0.5 * meaning + 3.5 * words + 0.4 * pool.best_of_sitting(meaning + 4 * words)
    score += 5.5 * dated + 100 * exact
    if len(query.speakers) == 1:
        score += 2.5 * (pool.speaker == query.speakers[0])
    if query.asks_when:
        score += 2.5 * pool.holds_any(_TIME_TERMS)
    share = own / max(sum(found.rarity[term] for term in query.terms), 1e-9)
    return (
        score,
        (words > 0) | (cosines != 0) | dated,
        (cosines + 0.3 * share > 0.4) | (share > 0.6),
    )

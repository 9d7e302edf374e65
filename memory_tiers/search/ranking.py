"""Adds the signals up, and decides what is relevant enough to be recalled unasked."""

import numpy as np

from pagefault.memory_tiers.search import signals
from pagefault.memory_tiers.search.english import SMALL_TALK, STOP_WORDS
from pagefault.memory_tiers.search.evidence import Evidence
from pagefault.memory_tiers.search.pool import Column
from pagefault.memory_tiers.search.terms import stem

# As fitted by `benchmarks/locomo.py --texting --signals`.
WEIGHTS: dict[signals.Signal, float] = {
    signals.words: 2.6,
    signals.all_words: 0.8,
    signals.meaning: 0.4,
    signals.passage: 0.4,
    signals.sitting: 0.25,
    signals.speaker: 2.4,
    signals.date: 3.8,
    signals.event: 0.7,
    signals.news: 0.55,
    signals.names: 1.0,
    signals.telling: 0.8,
}
_EXACT = 20
"""More than the other signals can make up for."""
_RELEVANT_COSINE = 0.32
_IDLE_TERMS = frozenset(map(stem, STOP_WORDS | SMALL_TALK))


def scores(e: Evidence) -> Column:
    weighted = sum(weight * signal(e) for signal, weight in WEIGHTS.items())
    return np.asarray(weighted + _EXACT * signals.exact(e))


def matching(e: Evidence) -> Column:
    """What any signal connects with the query. With vectors, that is everything."""
    return np.asarray((e.words_around > 0) | (e.cosines != 0) | (signals.date(e) > 0))


def relevant(e: Evidence) -> Column:
    """Near in meaning or in words, or the answer to a question that is."""
    share = e.own_words / max(e.rarity.sum(), 1e-9)
    by_meaning = (e.cosines + share / 8 >= _RELEVANT_COSINE) & e.stands_out
    by_words = share >= np.where(e.pool.embedded, 0.75, 0.4)
    near = by_meaning | by_words | (signals.exact(e) > 0)
    near |= (signals.date(e) == 1) & e.query.asks
    return np.asarray((near | e.pool.at(-1, near & e.pool.asks)) & _says_something(e))


def _says_something(e: Evidence) -> Column:
    return np.array([not _IDLE_TERMS.issuperset(terms.split()) for terms in e.pool.terms])

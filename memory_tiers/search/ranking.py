"""Adds the signals up, and decides what is relevant enough to be recalled unasked."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from pagefault.memory_tiers.search import signals
from pagefault.memory_tiers.search.comparison import Comparison, once
from pagefault.memory_tiers.search.english import SMALL_TALK, STOP_WORDS
from pagefault.memory_tiers.search.pool import Column
from pagefault.memory_tiers.search.terms import stem

# In a chat of short messages, and in one with essays. From `benchmarks.evidence --fit`.
WEIGHTS: dict[signals.Signal, tuple[float, float]] = {
    signals.words: (2.8, 1.7),
    signals.density: (0.7, 1.9),
    signals.meaning: (0.28, 0.87),
    signals.context: (0.42, 0.0),
    signals.sitting: (0.2, 0.5),
    signals.speaker: (2.3, 1.5),
    signals.role: (0.7, 0.8),
    signals.standing: (3.0, 3.5),
    signals.date: (3.5, 3.4),
    signals.brevity: (1.6, 1.7),
    signals.event: (0.56, 0.35),
    signals.news: (0.5, 0.5),
    signals.names: (0.84, 0.2),
    signals.telling: (0.67, 0.3),
}
_EXACT = 20
"""More than the other signals can make up for."""
_ALL_WORDS = 0.8
"""Finds no more, but puts a message above the neighbours that borrow its words."""
_ONLY_ASKS = -2.5
"""The data has too few such questions to fit this."""
_RELEVANT_COSINE, _RELATED_COSINE = 0.32, 0.2
_RELATED_WITHIN = 8
"""Of the best score."""
_MOST_IDLE_TERMS = 15
_IDLE_TERMS = frozenset(map(stem, STOP_WORDS | SMALL_TALK))


class Ranked(NamedTuple):
    score: float
    id: int
    is_relevant: bool
    terms: Sequence[str]
    cosines: Sequence[float]
    """The query's terms, and its cosine with each passage, which show the passage that matched."""


def ordered(c: Comparison, wanted: signals.Signal, most: int) -> list[Ranked]:
    """Best first, and newest first among equals."""
    rows = np.flatnonzero(wanted(c) & c.eligible)
    if not len(rows):
        return []
    rows = rows[np.lexsort((c.pool.id[rows], scores(c)[rows]))[::-1][:most]]
    columns = (column[rows].tolist() for column in (scores(c), c.pool.id, relevant(c)))
    terms = repeat(c.query.terms)
    return list(map(Ranked, *columns, terms, c.cosines_of_passages(rows)))


@once
def scores(c: Comparison) -> Column:
    """Short messages make sense only together, and long ones stand alone. So each weight lies
    between two, by the kind of chat."""
    weights = {s: chatty + (wordy - chatty) * c.verbosity for s, (chatty, wordy) in WEIGHTS.items()}
    weighted = sum(weight * signal(c) for signal, weight in weights.items() if weight)
    return np.asarray(weighted + unfitted(c))


def unfitted(c: Comparison) -> Column:
    asks = signals.only_asks(c)
    whole = _ALL_WORDS * signals.all_words(c) + _EXACT * signals.exact(c)
    return np.asarray(whole + _ONLY_ASKS * asks)


def matching(c: Comparison) -> Column:
    """What any signal connects with the query. With vectors, that is everything."""
    return np.asarray((c.words_around > 0) | (c.cosines != 0) | (signals.date(c) > 0))


@once
def relevant(c: Comparison) -> Column:
    """Near in meaning or in words, or the answer to a question that is."""
    share = c.own_words / max(c.rarity.sum(), 1e-9)
    by_meaning = (c.cosines + share / 8 >= _RELEVANT_COSINE) & c.stands_out
    by_words = share >= np.where(c.pool.embedded, 0.75, 0.4)
    near = by_meaning | by_words | (signals.exact(c) > 0)
    near |= (signals.date(c) == 1) & c.query.looks_back
    return np.asarray((near | c.pool.follows(near & c.pool.asks)) & _says_something(c))


def related(c: Comparison) -> Column:
    """All that may help with a question, if it is about someone's past or anything is relevant to
    it. An answer is often further from its question than what is worth showing unasked."""
    query = c.query
    is_personal = query.speakers or query.about_oneself or (query.about_user and not query.requests)
    if not (is_personal or (relevant(c) & c.eligible).any()):
        return np.zeros(len(c.pool), dtype=bool)
    touches = (c.words_around > 0) | (c.cosines >= _RELATED_COSINE) | (signals.date(c) > 0)
    touches = (touches | (signals.standing(c) > 0)) & _says_something(c)
    inexact = scores(c) - _EXACT * signals.exact(c)
    # An earlier asking matches better than any answer can.
    telling = c.eligible & ~signals.only_asks(c)
    near_best = scores(c) >= inexact[telling].max(initial=-np.inf) - _RELATED_WITHIN
    return np.asarray(touches & near_best | relevant(c))


@once
def _says_something(c: Comparison) -> Column:
    short = np.flatnonzero(c.pool.size < _MOST_IDLE_TERMS)
    says = np.ones(len(c.pool), dtype=bool)
    says[short] = [not _IDLE_TERMS.issuperset(c.pool.terms[row].split()) for row in short.tolist()]
    return says

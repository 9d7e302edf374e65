"""Ranks candidates by a weighted sum of signals, and decides which are relevant enough to be
recalled unasked. Each signal gives every candidate a number, and more is better."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import repeat
from typing import NamedTuple

import numpy as np

from pagefault.memory_tiers.search.english import FIRST_PERSON, SMALL_TALK, STOP_WORDS, TIME_WORDS
from pagefault.memory_tiers.search.features import Column, Features, once
from pagefault.memory_tiers.search.query import PREFERENCE_TERMS
from pagefault.memory_tiers.search.questions import OPENERS, SHORT_WORDS
from pagefault.memory_tiers.search.terms import stem

Signal = Callable[[Features], Column]

_TIME_TERMS = frozenset(map(stem, TIME_WORDS))
_STOP_TERMS = frozenset(map(stem, STOP_WORDS))
_ASKING = tuple(f"{stem(word)} " for word in OPENERS)
_RULE = tuple(f"{p}{rule} " for p in ("", "pleas ") for rule in ("alway", "never", "from now"))
_DAY = 86_400
_ECHO_PLACES = 3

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


def words(f: Features) -> Column:
    """The query's words in and around the entry. Squared, since they mean most together."""
    # Where even the best match holds little of the query, it is likely a match by chance.
    asked = np.sqrt(max(f.rarity.sum(), 1e-9))
    return np.asarray(_share(f.words_around, f) * f.words_around / asked)


def density(f: Features) -> Column:
    """The query's words in the entry itself, for its length, as BM25 has it."""
    values = f.held @ f.rarity / (1 + np.maximum(f.pool.size, 20) / 31)
    # Among a few notes, even the best may hold just one word by chance.
    share = np.where(f.pool.is_message, 1, f.own_words / max(f.rarity.sum(), 1e-9))
    return np.asarray(share * values / max(values.max(), 1e-9))


def all_words(f: Features) -> Column:
    """The entry itself holds every word of the query."""
    return np.asarray(f.held.all(1) & bool(f.query.terms), dtype=float)


def meaning(f: Features) -> Column:
    """The vector of the entry's nearest passage."""
    return f.closeness


def context(f: Features) -> Column:
    """The vector of the entry with its neighbours, which makes sense of a short reply."""
    return f.closeness_in_context


def sitting(f: Features) -> Column:
    """The best match in the same sitting."""
    return f.pool.best_of_sitting(f.closeness + 4 * _share(f.words_around, f))


def speaker(f: Features) -> Column:
    """Said by the one whom the query is about: for half, if that is less than certain."""
    if named := f.query.speakers:
        return np.asarray((f.pool.speaker == named[0]) / min(len(named), 2))
    return np.asarray(((f.pool.role == "user") | ~f.pool.is_message) * f.query.about_user / 2)


def role(f: Features) -> Column:
    """Not by the assistant, who mostly repeats and advises, unless the query asks what it said."""
    # One that has a name is one speaker among others.
    replies = (f.pool.role == "assistant") & ~f.pool.speaker.astype(bool)
    return np.asarray(replies * (3.0 if f.query.about_assistant else -1.0))


@once
def standing(f: Features) -> Column:
    """A rule or preference of the user's, if the query is a request that it may govern."""
    if not f.query.requests:
        return np.zeros(len(f.pool))
    rules = f.pool.begins(_RULE)
    likes = f.pool.holds_any(PREFERENCE_TERMS) & f.pool.holds_any(["i"])
    return np.asarray((rules | likes) * (f.pool.role == "user"), dtype=float)


@once
def date(f: Features) -> Column:
    """Said on a day that the query names: for half, if the day before or in the week after."""
    inside, near = np.zeros((2, len(f.pool)), dtype=bool)
    for start, end in f.query.periods:
        inside |= (f.pool.second >= start) & (f.pool.second < end)
        near |= (f.pool.second >= start - _DAY) & (f.pool.second < end + 7 * _DAY)
    return np.asarray(inside / 2 + near / 2)


def _of_messages(signal: Signal) -> Signal:
    """Chat holds much small talk, and notes hold none: they all rank with its better half."""

    @wraps(signal)
    def levelled(f: Features) -> Column:
        values, is_message = signal(f).astype(float), f.pool.is_message
        if is_message.all():
            return values
        usual = np.quantile(values[is_message], 0.75) if is_message.any() else 0
        return np.where(is_message, values, usual)

    return levelled


@_of_messages
def brevity(f: Features) -> Column:
    """A long message holds something near to any query."""
    return np.asarray(-np.log(np.maximum(f.pool.size / 40, 1)))


@_of_messages
def event(f: Features) -> Column:
    """Says when something happened: double, if the query asks when."""
    return f.pool.holds_any(_TIME_TERMS) * (1 + f.query.asks_when)


@_of_messages
def news(f: Features) -> Column:
    """Brings up words for the first time, and does not just repeat the last few messages."""
    uses, size = f.pool.uses, len(f.pool)
    # Small integers sort in linear time.
    codes = uses.term.astype(np.min_scalar_type(len(uses.codes)))
    topical = np.flatnonzero(~uses.of(_STOP_TERMS))
    by_term = topical[np.argsort(codes[topical], kind="stable")]
    rows, again = uses.row[by_term], np.diff(uses.term[by_term], prepend=-1) == 0
    new = np.bincount(rows[~again], minlength=size)
    echoed = np.bincount(rows[again & (np.diff(rows, prepend=0) <= _ECHO_PLACES)], minlength=size)
    return np.asarray(np.log1p(np.minimum(new, 15)) - np.log1p(np.minimum(echoed, 5)) / 2)


@_of_messages
def names(f: Features) -> Column:
    """Names a person, a place or a title."""
    return np.asarray(np.log1p(np.minimum(f.pool.names, 3)))


@_of_messages
def telling(f: Features) -> Column:
    """Tells something, best of all in the first person, rather than asks."""
    return np.asarray(f.pool.holds_any(FIRST_PERSON) / 2 - f.pool.asks)


def only_asks(f: Features) -> Column:
    """A short question and nothing else, which matches another question better than its answer."""
    opens = f.pool.begins(_ASKING)
    return np.asarray(opens & f.pool.asks & f.pool.is_message & (f.pool.size <= SHORT_WORDS))


@once
def exact(f: Features) -> Column:
    """How many of the query's identifiers it holds, and whether all the words of a look-up."""
    whole = (f.held == 1).all(1) & f.query.is_look_up
    return np.asarray(sum(2 * f.pool.holds_any([term]) for term in f.query.identifiers) + whole)


def _share(values: Column, f: Features) -> Column:
    return np.asarray(values / max(f.words_around.max(), 1e-9))


# In a chat of short messages, and in one with essays. From `benchmarks.evidence --fit`.
WEIGHTS: dict[Signal, tuple[float, float]] = {
    words: (2.8, 1.7),
    density: (0.7, 1.9),
    meaning: (0.28, 0.87),
    context: (0.42, 0.0),
    sitting: (0.2, 0.5),
    speaker: (2.3, 1.5),
    role: (0.7, 0.8),
    standing: (3.0, 3.5),
    date: (3.5, 3.4),
    brevity: (1.6, 1.7),
    event: (0.56, 0.35),
    news: (0.5, 0.5),
    names: (0.84, 0.2),
    telling: (0.67, 0.3),
}


class Ranked(NamedTuple):
    score: float
    id: int
    is_relevant: bool
    terms: Sequence[str]
    cosines: Sequence[float]
    """The query's terms, and its cosine with each passage, which show the passage that matched."""


def ordered(f: Features, wanted: Signal, most: int) -> list[Ranked]:
    """Best first, and newest first among equals."""
    rows = np.flatnonzero(wanted(f) & f.eligible)
    if not len(rows):
        return []
    rows = rows[np.lexsort((f.pool.id[rows], scores(f)[rows]))[::-1][:most]]
    columns = (column[rows].tolist() for column in (scores(f), f.pool.id, relevant(f)))
    terms = repeat(f.query.terms)
    return list(map(Ranked, *columns, terms, f.cosines_of_passages(rows)))


@once
def scores(f: Features) -> Column:
    """Short messages make sense only together, and long ones stand alone. So each weight lies
    between two, by the kind of chat."""
    weights = {s: chatty + (wordy - chatty) * f.verbosity for s, (chatty, wordy) in WEIGHTS.items()}
    weighted = sum(weight * signal(f) for signal, weight in weights.items() if weight)
    return np.asarray(weighted + unfitted(f))


def exact_bonus(f: Features) -> Column:
    return _EXACT * exact(f)


def unfitted(f: Features) -> Column:
    whole = _ALL_WORDS * all_words(f) + exact_bonus(f)
    return np.asarray(whole + _ONLY_ASKS * only_asks(f))


def matching(f: Features) -> Column:
    """What any signal connects with the query. With vectors, that is everything."""
    return np.asarray((f.words_around > 0) | (f.cosines != 0) | (date(f) > 0))


@once
def relevant(f: Features) -> Column:
    """Near in meaning or in words, or the answer to a question that is."""
    share = f.own_words / max(f.rarity.sum(), 1e-9)
    by_meaning = (f.cosines + share / 8 >= _RELEVANT_COSINE) & f.stands_out
    by_words = share >= np.where(f.pool.embedded, 0.75, 0.4)
    near = by_meaning | by_words | (exact(f) > 0)
    near |= (date(f) == 1) & f.query.looks_back
    return np.asarray((near | f.pool.follows(near & f.pool.asks)) & _says_something(f))


def related(f: Features) -> Column:
    """All that may help with a question, if it is about someone's past or anything is relevant to
    it. An answer is often further from its question than what is worth showing unasked."""
    query = f.query
    is_personal = query.speakers or query.about_oneself or (query.about_user and not query.requests)
    if not (is_personal or (relevant(f) & f.eligible).any()):
        return np.zeros(len(f.pool), dtype=bool)
    # A message leans on those around it. A note or a passage that only shares a word is no help.
    shares_a_word = (f.words_around > 0) & (f.pool.is_message | ~f.pool.embedded)
    touches = shares_a_word | (f.cosines >= _RELATED_COSINE) | (date(f) > 0)
    touches = (touches | (standing(f) > 0)) & _says_something(f)
    inexact = scores(f) - exact_bonus(f)
    # An earlier asking matches better than any answer can.
    answers = f.eligible & ~only_asks(f)
    near_best = scores(f) >= inexact[answers].max(initial=-np.inf) - _RELATED_WITHIN
    return np.asarray(touches & near_best | relevant(f))


@once
def _says_something(f: Features) -> Column:
    short = np.flatnonzero(f.pool.size < _MOST_IDLE_TERMS)
    says = np.ones(len(f.pool), dtype=bool)
    says[short] = [not _IDLE_TERMS.issuperset(f.pool.terms[row].split()) for row in short.tolist()]
    return says

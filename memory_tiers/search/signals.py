"""The signals that rank candidates. Each gives every entry a number, and more is better."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from pagefault.memory_tiers.search.comparison import Comparison, once
from pagefault.memory_tiers.search.english import (
    FIRST_PERSON,
    STOP_WORDS,
    TIME_WORDS,
)
from pagefault.memory_tiers.search.pool import Column
from pagefault.memory_tiers.search.query import PREFERENCE_TERMS
from pagefault.memory_tiers.search.questions import OPENERS, SHORT_WORDS
from pagefault.memory_tiers.search.terms import stem

Signal = Callable[[Comparison], Column]

_TIME_TERMS = frozenset(map(stem, TIME_WORDS))
_STOP_TERMS = frozenset(map(stem, STOP_WORDS))
_ASKING = tuple(f"{stem(word)} " for word in OPENERS)
_RULE = tuple(f"{p}{rule} " for p in ("", "pleas ") for rule in ("alway", "never", "from now"))
_DAY = 86_400
_ECHO_PLACES = 3


def words(c: Comparison) -> Column:
    """The query's words in and around the entry. Squared, since they mean most together."""
    # Where even the best match holds little of the query, it is likely a match by chance.
    asked = np.sqrt(max(c.rarity.sum(), 1e-9))
    return np.asarray(_share(c.words_around, c) * c.words_around / asked)


def density(c: Comparison) -> Column:
    """The query's words in the entry itself, for its length, as BM25 has it."""
    values = c.held @ c.rarity / (1 + np.maximum(c.pool.size, 20) / 31)
    # Among a few notes, even the best may hold just one word by chance.
    share = np.where(c.pool.said, 1, c.own_words / max(c.rarity.sum(), 1e-9))
    return np.asarray(share * values / max(values.max(), 1e-9))


def all_words(c: Comparison) -> Column:
    """The entry itself holds every word of the query."""
    return np.asarray(c.held.all(1) & bool(c.query.terms), dtype=float)


def meaning(c: Comparison) -> Column:
    """The vector of the entry's nearest passage."""
    return c.closeness


def context(c: Comparison) -> Column:
    """The vector of the entry with its neighbours, which makes sense of a short reply."""
    return c.closeness_in_context


def sitting(c: Comparison) -> Column:
    """The best match in the same sitting."""
    return c.pool.best_of_sitting(c.closeness + 4 * _share(c.words_around, c))


def speaker(c: Comparison) -> Column:
    """Said by the one whom the query is about: for half, if that is less than certain."""
    if named := c.query.speakers:
        return np.asarray((c.pool.speaker == named[0]) / min(len(named), 2))
    return np.asarray(((c.pool.role == "user") | ~c.pool.said) * c.query.about_user / 2)


def role(c: Comparison) -> Column:
    """Not by the assistant, who mostly repeats and advises, unless the query asks what it said."""
    # One that has a name is one speaker among others.
    replies = (c.pool.role == "assistant") & ~c.pool.speaker.astype(bool)
    return np.asarray(replies * (3.0 if c.query.about_assistant else -1.0))


@once
def standing(c: Comparison) -> Column:
    """A rule or preference of the user's, if the query is a request that it may govern."""
    if not c.query.requests:
        return np.zeros(len(c.pool))
    rules = c.pool.begins(_RULE)
    likes = c.pool.holds_any(PREFERENCE_TERMS) & c.pool.holds_any(["i"])
    return np.asarray((rules | likes) * (c.pool.role == "user"), dtype=float)


@once
def date(c: Comparison) -> Column:
    """Said on a day that the query names: for half, if the day before or in the week after."""
    inside, near = np.zeros((2, len(c.pool)), dtype=bool)
    for start, end in c.query.periods:
        inside |= (c.pool.second >= start) & (c.pool.second < end)
        near |= (c.pool.second >= start - _DAY) & (c.pool.second < end + 7 * _DAY)
    return np.asarray(inside / 2 + near / 2)


def _of_messages(signal: Signal) -> Signal:
    """Chat holds much small talk, and notes hold none: they all rank with its better half."""

    @wraps(signal)
    def levelled(c: Comparison) -> Column:
        values, said = signal(c).astype(float), c.pool.said
        if said.all():
            return values
        return np.where(said, values, np.quantile(values[said], 0.75) if said.any() else 0)

    return levelled


@_of_messages
def brevity(c: Comparison) -> Column:
    """A long message holds something near to any query."""
    return np.asarray(-np.log(np.maximum(c.pool.size / 40, 1)))


@_of_messages
def event(c: Comparison) -> Column:
    """Says when something happened: double, if the query asks when."""
    return c.pool.holds_any(_TIME_TERMS) * (1 + c.query.asks_when)


@_of_messages
def news(c: Comparison) -> Column:
    """Brings up words for the first time, and does not just repeat the last few messages."""
    uses, size = c.pool.uses, len(c.pool)
    # Small integers sort in linear time.
    codes = uses.term.astype(np.min_scalar_type(len(uses.codes)))
    topical = np.flatnonzero(~uses.of(_STOP_TERMS))
    by_term = topical[np.argsort(codes[topical], kind="stable")]
    rows, again = uses.row[by_term], np.diff(uses.term[by_term], prepend=-1) == 0
    new = np.bincount(rows[~again], minlength=size)
    echoed = np.bincount(rows[again & (np.diff(rows, prepend=0) <= _ECHO_PLACES)], minlength=size)
    return np.asarray(np.log1p(np.minimum(new, 15)) - np.log1p(np.minimum(echoed, 5)) / 2)


@_of_messages
def names(c: Comparison) -> Column:
    """Names a person, a place or a title."""
    return np.asarray(np.log1p(np.minimum(c.pool.names, 3)))


@_of_messages
def telling(c: Comparison) -> Column:
    """Tells something, best of all in the first person, rather than asks."""
    return np.asarray(c.pool.holds_any(FIRST_PERSON) / 2 - c.pool.asks)


def only_asks(c: Comparison) -> Column:
    """A short question and nothing else, which matches another question better than its answer."""
    opens = c.pool.begins(_ASKING)
    return np.asarray(opens & c.pool.asks & c.pool.said & (c.pool.size <= SHORT_WORDS))


@once
def exact(c: Comparison) -> Column:
    """How many of the query's identifiers it holds, and whether all the words of a look-up."""
    whole = (c.held == 1).all(1) & c.query.is_look_up
    return np.asarray(sum(2 * c.pool.holds_any([term]) for term in c.query.identifiers) + whole)


def _share(values: Column, c: Comparison) -> Column:
    return np.asarray(values / max(c.words_around.max(), 1e-9))

"""Parses a query into what it asks for: which words, whose, and from when."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from difflib import SequenceMatcher
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import func, literal, select
from sqlmodel import col

from pagefault.foundation import prepared
from pagefault.foundation.database import Database
from pagefault.foundation.dates import Days, phrases
from pagefault.foundation.dates.periods import HOLIDAYS, SEASONS
from pagefault.foundation.dates.phrases import Phrase, View
from pagefault.foundation.prepared import among
from pagefault.foundation.tables.memory import ItemRow, ScopeRow
from pagefault.foundation.tables.search import SearchEntryRow
from pagefault.foundation.text import storable
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.search.english import (
    ABOUT_ASSISTANT,
    ABOUT_ONESELF,
    ABOUT_THE_PAST,
    ASKS_WHEN,
    FIRST_PERSON,
    GREETING,
    INTRODUCTION,
    QUESTION_WORDS,
    STOP_WORDS,
)
from pagefault.memory_tiers.search.keywords import keyword_index
from pagefault.memory_tiers.search.questions import LONGEST_QUERY, is_command, only_asks
from pagefault.memory_tiers.search.terms import (
    LONGEST_TERM,
    fold,
    is_unspaced,
    joined,
    pairs,
    parts,
    stem,
    word_terms,
    words,
)

MOST_TERMS = 48

_NAME = re.compile(r"([^\W\d_]+)(?:['’]s\b)?")
# Four digits are an identifier unless they are a year or round.
_QUANTITY = re.compile(r"\d{1,3}|(?:19|20)\d\d|\d\d00|\d+(?:st|nd|rd|th|s|am|pm|k)")

PREFERENCE_TERMS = ("prefer", "rather")
STANDING_TERMS = ("alway", "never", "prefer")

_YEARS_BACK = 10
_MOST_PHRASES = 48

_MOST_SPEAKERS = 200
_MOST_LOOK_UPS = 3
_USES = 30

_SPEAKER, _SCOPE = col(SearchEntryRow.speaker), col(ScopeRow.id)
_Said = tuple[str | None, str]
"""A speaker, and their folded text."""
_TEXTS = select(col(ItemRow.id), col(ItemRow.speaker), func.substr(ItemRow.text, 1, 1000)).where(
    among(ItemRow.id, "ids")
)
# Each looks ahead, since one greeting may begin inside another.
_INTRODUCED = re.compile(rf"(?={INTRODUCTION}(\w+)\b(?!'))")
_GREETED = re.compile(rf"(?={GREETING}(\w+)\b(?!'))")


@dataclass(frozen=True)
class Query:
    text: str
    """For the embedder: without the dates and speakers' names, which have signals of their own."""
    terms: tuple[str, ...]
    identifiers: tuple[str, ...]
    """Terms such as an order number, which mean one thing and must match exactly."""
    speakers: tuple[str, ...]
    """In the order in which the query names them."""
    about_user: bool
    about_assistant: bool
    """It asks what the assistant said."""
    requests: bool
    """It asks for help now, rather than about the past."""
    about_oneself: bool
    """It asks what is so in the user's life, as "What is my dog called?" does."""
    periods: tuple[tuple[float, float], ...]
    asks_when: bool
    asks: bool
    looks_back: bool
    """It asks about days that are over."""

    @property
    def is_look_up(self) -> bool:
        """Words to be found, rather than a question to be answered."""
        return bool(self.terms) and not (self.asks or self.periods or self.speakers)


@dataclass(frozen=True)
class Step:
    """A link that was followed: from which item, and by which name."""

    row: ItemRow
    name: str


@dataclass(frozen=True)
class Match:
    row: ItemRow
    score: float = 0.0
    passage: str = ""
    """The part of its text that matched best."""
    is_relevant: bool = True
    """With vectors, a search finds something whatever is asked."""
    cosine: float = 0.0
    """Between the query and its nearest passage. 0 if they were not compared."""
    via: tuple[Step, ...] = ()


def parse_query(text: str, now: datetime, speakers: "Speakers") -> Query:
    """Dates are read in the time zone of `now`."""
    text = storable(text.strip()[:LONGEST_QUERY])
    days, undated = find_periods(text, now.date())
    meant = speakers.meant_by(_NAME.findall(undated))
    named = tuple(dict.fromkeys(chain.from_iterable(meant.values())))
    topic = _NAME.sub(lambda name: "" if name[1] in meant else name[0], undated)
    topic = " ".join(topic.split())
    spelled, folded = words(text), fold(text)
    asks = "?" in folded or not QUESTION_WORDS.isdisjoint(spelled) or only_asks(text)
    # Stop words are searched for only as a last resort, and never those of a question.
    topical = _terms(topic)
    terms = topical or _terms(text) or (() if "?" in text else _terms(text, but=()))
    return Query(
        text=topic if topical else text,
        terms=terms[:MOST_TERMS],
        identifiers=tuple(joined(w) for w in words(undated) if is_identifier(w))[:MOST_TERMS],
        speakers=named,
        about_user=not named and "you" not in spelled and not FIRST_PERSON.isdisjoint(spelled),
        about_assistant=bool(ABOUT_ASSISTANT.search(folded)),
        requests=(asks or is_command(spelled)) and not (named or ABOUT_THE_PAST.search(folded)),
        about_oneself=bool(ABOUT_ONESELF.search(folded)),
        periods=tuple(
            (
                datetime.combine(first, time(), now.tzinfo).timestamp(),
                datetime.combine(end, time(), now.tzinfo).timestamp(),
            )
            for first, end in days[:MOST_TERMS]
        ),
        asks=asks,
        looks_back=asks and any(end <= now.date() for _, end in days),
        asks_when=bool(ASKS_WHEN.search(folded)),
    )


def required_terms(phrase: str) -> list[str]:
    """Terms that every text with this phrase in it has."""
    found = (
        term
        for word in words(phrase)
        for term in (pairs(word) if is_unspaced(word) else map(stem, parts(word)))
    )
    return [term for term in dict.fromkeys(found) if len(term) < LONGEST_TERM][:MOST_TERMS]


def _terms(text: str, but: Collection[str] = STOP_WORDS) -> tuple[str, ...]:
    found = (
        term
        for word in words(text)
        if word not in but
        for term in (_run_terms(word) if is_unspaced(word) else word_terms(word))
    )
    return tuple(dict.fromkeys(found))


def _run_terms(run: str) -> list[str]:
    """A pair of characters is asked for alone: its first one would find too much."""
    return pairs(run) if len(run) == 2 else list(word_terms(run))


def is_identifier(word: str) -> bool:
    if is_unspaced(word) or _QUANTITY.fullmatch(word):
        return False
    return (len(word) >= 4 and any(map(str.isdigit, word))) or any(c in word for c in "@_")


def find_periods(text: str, today: date) -> tuple[list[Days], str]:
    """The periods that a text names ("8 May 2023", "since the summer"), and the text without
    them."""
    text = " ".join(text.split())
    named = phrases.find(text)[:_MOST_PHRASES]
    # Beside a date, "the last week" counts from that date and not from today.
    named = [phrase for phrase in named if not phrase.is_relative] or named
    found: list[Days] = []
    for phrase in reversed(named):
        periods = _readings(phrase, today)
        found[:0] = periods
        # "Christmas" and "summer" are also what the query is about.
        if periods and phrase.parts.get("name") not in (*HOLIDAYS, *SEASONS):
            text = f"{text[: phrase.start]} {text[phrase.end :]}"
    return found, text


def _readings(phrase: Phrase, today: date) -> list[Days]:
    """Every reading: each recent year's March, and 03/04/2026 in both orders."""
    views = [View(today), View(today, day_first=False)]
    if phrase.recurs and not phrase.is_relative:
        views = [View(date(today.year - back, 12, 31)) for back in range(_YEARS_BACK, -1, -1)]
    found = []
    for view in views:
        with suppress(ValueError, OverflowError):
            found.append(phrase.days(view))
    # Nothing has been said "tomorrow", so there the word itself is what to look for.
    return [days for days in dict.fromkeys(found) if days[0] <= today or not phrase.is_relative]


class Speakers:
    """Which speaker a word of a query means: by name, a short form, a typo or a nickname."""

    def __init__(self, db: Database, scopes: Sequence[int]) -> None:
        self._db = db
        by_scope: dict[int, list[str]] = {scope: [] for scope in scopes}
        for scope, speaker in db.rows(_speakers(), scopes=scopes):
            by_scope[scope].append(speaker)
        self._scopes = [scope for scope in scopes if by_scope[scope]]
        self._names = {s: re.findall(r"[^\W\d_]+", fold(s)) for v in by_scope.values() for s in v}

    def meant_by(self, spelled: Iterable[str]) -> dict[str, list[str]]:
        """For those of the words that mean any."""
        if not self._names:
            return {}
        names = {w: name for w in spelled if len(name := fold(w)) > 1 and name not in STOP_WORDS}
        meant = {word: self._named(name, word[0].isupper()) for word, name in names.items()}
        unknown = [word for word in names if word[0].isupper() and not meant[word]]
        nicknames = [w for w in unknown[:_MOST_LOOK_UPS] if words(names[w]) == [names[w]]]
        for word, uses in zip(nicknames, self._uses_of([names[w] for w in nicknames]), strict=True):
            meant[word] = self._called(names[word], uses)
        return {word: speakers for word, speakers in meant.items() if speakers}

    def _named(self, name: str, loosely: bool) -> list[str]:
        outright = [speaker for speaker, names in self._names.items() if name in names]
        if outright or not loosely:
            return outright
        return [s for s, names in self._names.items() if names and _resembles(name, names[0])]

    def _called(self, name: str, uses: Iterable[_Said]) -> list[str]:
        """Who says "I'm Bob" or, of two, is told "Hi Bob"."""
        votes: Counter[str] = Counter()
        for speaker, text in uses:
            if speaker and name in _INTRODUCED.findall(text):
                votes[speaker] += 1
            if len(self._names) == 2 and name in _GREETED.findall(text):
                votes.update(self._names.keys() - {speaker})
        return [speaker for speaker, _ in votes.most_common(1)]

    def _uses_of(self, names: Sequence[str]) -> list[list[_Said]]:
        """The latest texts that hold each."""
        if not names:
            return []
        terms = [[stem(name)] for name in names]
        with self._db.read() as session:
            keywords = keyword_index(connection := session.connection())
            by_scope = [keywords.postings_of_each(id_range(s), terms, _USES) for s in self._scopes]
            holders = [[*chain(*ids)] for ids in zip(*by_scope, strict=True)]
            rows = prepared.rows(connection, _TEXTS, ids=chain(*holders)) if any(holders) else []
        said = {id: (speaker, fold(text)) for id, speaker, text in rows}
        return [[said[id] for id in sorted(said.keys() & ids)] for ids in holders]


@cache
def _speakers() -> Any:
    """Each scope's speakers, by one step through the index for each. DISTINCT would read every
    entry."""

    def after(scope: Any, speaker: Any) -> Any:
        later = (col(SearchEntryRow.scope_id) == scope, speaker < _SPEAKER)
        return select(_SPEAKER).where(*later).order_by(_SPEAKER).limit(1).scalar_subquery()

    first = select(_SCOPE, after(_SCOPE, literal("")).label("name"), literal(1).label("place"))
    found = first.where(among(_SCOPE, "scopes")).cte(recursive=True)
    scope, name, place = found.c
    more = select(scope, after(scope, name), place + 1)
    found = found.union_all(more.where(name.is_not(None), place < _MOST_SPEAKERS))
    scope, name, place = found.c
    return select(scope, name).where(name.is_not(None)).order_by(place)


def _resembles(word: str, name: str) -> bool:
    if min(len(word), len(name)) < 3 or word[0] != name[0]:
        return False
    return name.startswith(word) or SequenceMatcher(None, word, name).ratio() >= 0.8

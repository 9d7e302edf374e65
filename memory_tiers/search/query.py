"""What a query asks for: which words, whose, and from when."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, time

from pagefault.foundation.text import storable
from pagefault.memory_tiers.search import dates, questions
from pagefault.memory_tiers.search.english import (
    ABOUT_ASSISTANT,
    ABOUT_MEMORY,
    ABOUT_ONESELF,
    ABOUT_THE_PAST,
    ASKS_WHEN,
    FIRST_PERSON,
    IMPERATIVES,
    PLEASANTRY,
    POLITE_REQUEST,
    QUESTION_WORDS,
    SMALL_TALK,
    STOP_WORDS,
)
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

LONGEST_QUERY = 2000
MOST_TERMS = 48

_NAME = re.compile(r"([^\W\d_]+)(?:['’]s\b)?")
# Four digits are an identifier unless they are a year or round.
_QUANTITY = re.compile(r"\d{1,3}|(?:19|20)\d\d|\d\d00|\d+(?:st|nd|rd|th|s|am|pm|k)")

_LONG_MESSAGE = 300
_OURS = FIRST_PERSON | {"we", "our", "us"}
_YOURS = frozenset(("you", "your", "yours", "u", "ya"))

PREFERENCE_TERMS = ("prefer", "rather")
STANDING_TERMS = ("alway", "never", "prefer")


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


def is_small_talk(text: str) -> bool:
    """Nothing but greetings, thanks and stop words. "Who am I?" is more than that."""
    spelled = set(words(PLEASANTRY.sub("", fold(text[:LONGEST_QUERY]))))
    if spelled & FIRST_PERSON and spelled & QUESTION_WORDS:
        return False
    return not any(word[0].isalnum() for word in spelled - STOP_WORDS - SMALL_TALK)


def inquires(text: str) -> bool:
    """Whether a message asks for something that memory may hold. "That's great! How was yours?"
    has a question, but is conversation."""
    sentences = [
        s for s in _sentences(text) if not is_small_talk(s) or ABOUT_MEMORY.search(fold(s))
    ]
    for sentence in sentences:
        folded, spelled = fold(sentence), words(sentence)
        opens = bool(spelled) and spelled[0] in questions.OPENERS
        unmarked = len(sentences) == 1 and not sentence.endswith(("!", ".")) and opens
        if not (questions.is_question(sentence) or _commands(spelled) or unmarked):
            continue
        if len(sentences) == 1 and _YOURS.isdisjoint(spelled):
            return True
        if _OURS.intersection(spelled) or ABOUT_MEMORY.search(folded):
            return True
        # Of another language, all that we can tell is that it asks.
        if POLITE_REQUEST.search(folded) or (
            (len(spelled) > 2 or not folded.isascii()) and STOP_WORDS.isdisjoint(spelled)
        ):
            return True
    return False


def buried_question(text: str) -> str:
    """The last question at either end of a long message, which the rest would drown out."""
    if len(text) <= _LONG_MESSAGE:
        return ""
    return next((s for s in reversed(_sentences(text)) if questions.is_question(s)), "")


def understand(text: str, now: datetime, meant_by: Callable[[str], list[str]]) -> Query:
    """Dates are read in the time zone of `now`."""
    text = storable(text.strip()[:LONGEST_QUERY])
    days, undated = dates.find(text, now.date())
    named: dict[str, None] = {}

    def take_name(match: re.Match[str]) -> str:
        meant = meant_by(match[1])
        named.update(dict.fromkeys(meant))
        return "" if meant else match[0]

    topic = " ".join(_NAME.sub(take_name, undated).split())
    spelled, folded = words(text), fold(text)
    asks = "?" in folded or not QUESTION_WORDS.isdisjoint(spelled) or questions.only_asks(text)
    # Stop words are searched for only as a last resort, and never those of a question.
    terms = _terms(topic) or _terms(text) or (() if "?" in text else _terms(text, but=()))
    return Query(
        text=topic if _terms(topic) else text,
        terms=terms[:MOST_TERMS],
        identifiers=tuple(joined(w) for w in words(undated) if is_identifier(w))[:MOST_TERMS],
        speakers=tuple(named),
        about_user=not named and "you" not in spelled and not FIRST_PERSON.isdisjoint(spelled),
        about_assistant=bool(ABOUT_ASSISTANT.search(folded)),
        requests=(asks or _commands(spelled)) and not (named or ABOUT_THE_PAST.search(folded)),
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


def _sentences(text: str) -> list[str]:
    """Of a long text, those at either end."""
    if len(text) > 2 * LONGEST_QUERY:
        text = f"{text[:LONGEST_QUERY]}\n{text[-LONGEST_QUERY:]}"
    return questions.sentences(text)


def _commands(spelled: Sequence[str]) -> bool:
    return next((word for word in spelled if word != "please"), "") in IMPERATIVES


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

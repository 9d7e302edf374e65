"""Whether one statement may change another: "My budget is $35", and then "I raised it to $50"."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from pagefault.memory_tiers.search.english import (
    ASKS_TIME,
    MONTHS,
    NUMBER_WORDS,
    SAYS_CHANGE,
    WEEKDAYS,
)
from pagefault.memory_tiers.search.entries import PAUSE_SECONDS
from pagefault.memory_tiers.search.terms import content_terms, fold

RELATED, _SAME_TOPIC, _SAME_THING, _SAME_EVENT = 0.33, 0.45, 0.6, 0.65
"""Cosines, chosen for the default embedder."""
NEXT_PLACES = 4
_BRIEF_TERMS = 6
"""So short a statement is about nothing else."""
_ELLIPTIC_TERMS = 3
"""And one so short has no subject of its own."""

_NUMBER = r"\d(?:[\d,.]{0,15}\d)?"
_VALUES = re.compile(
    rf"(?P<money>[$€£¥₹] ?{_NUMBER})|\b(?:"
    rf"(?P<price>{_NUMBER} ?(?:[$€£¥₹円元]|usd|eur|gbp|dollar|pound))"
    rf"|(?P<share>{_NUMBER} ?(?:%|percent))"
    r"|(?P<time>\d\d?(?::\d\d)? ?[ap]m\b|\d\d?:\d\d\b)"
    rf"|(?P<day>(?:{MONTHS})\w*\.? \d\d?(?!\d)|\d\d?\w{{0,2}} (?:of )?(?:{MONTHS})"
    rf"|\d{{4}}-\d\d-\d\d|(?:{WEEKDAYS})day)"
    r"|(?P<code>(?!(?:19|20)\d\d\b)\d[\d -]{2,20}\d(?![\d,.]*[ -]?[a-z]{3}))"
    rf"|(?P<count>{_NUMBER}|(?:{NUMBER_WORDS})\b)"
    r"(?=[ -]?(?P<counted>[^\W\d]+(?: [^\W\d]+){0,2})))"
)
_DIGITS = re.compile(_NUMBER)
_HASH = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=\d*[a-f])[0-9a-f]{12,64}\b"
)
_NOT_AMOUNTS = ("day", "time")
_ANY_VALUE = re.compile(rf"\d|day|{NUMBER_WORDS}")


@dataclass(frozen=True)
class Statement:
    """One passage of a message or a note."""

    id: int
    second: int
    speaker: str | None
    passage: str

    def is_followed_by(self, other: "Statement") -> bool:
        """In time, and from the same mouth where that is known."""
        is_later = (other.second, other.id) > (self.second, self.id)
        return is_later and (not self.speaker or other.speaker in (None, self.speaker))

    def shares_a_sitting(self, later: "Statement") -> bool:
        return later.second - self.second <= PAUSE_SECONDS

    def nearness(self, other: "Statement") -> float:
        """By their words, as a figure like a cosine."""
        shared = len(self.terms & other.terms)
        return shared and 0.3 + shared / (len(self.terms) + len(other.terms))

    @cached_property
    def terms(self) -> set[str]:
        return {term for term in content_terms(self.passage) if not term[0].isdigit()}

    @property
    def is_brief(self) -> bool:
        return len(self.terms) <= _BRIEF_TERMS

    @cached_property
    def says_change(self) -> bool:
        return bool(SAYS_CHANGE.search(fold(self.passage)))

    @cached_property
    def values(self) -> dict[str, set[str]]:
        """By what they measure: money, days, or cards in "10 project cards"."""
        found, folded = defaultdict(set), self._without_hashes
        for value in _VALUES.finditer(folded) if _ANY_VALUE.search(folded) else ():
            kind = "money" if value["price"] else str(value.lastgroup)
            for measure in content_terms(value["counted"]) if value["count"] else [kind]:
                found[measure].add(value[0])
        return found

    @cached_property
    def amounts(self) -> set[str]:
        """Its numbers, whatever they measure, but for those of days and times."""
        dated = " ".join(value for what in _NOT_AMOUNTS for value in self.values.get(what, ()))
        return set(_DIGITS.findall(self._without_hashes)) - set(_DIGITS.findall(dated))

    @cached_property
    def _without_hashes(self) -> str:
        return _HASH.sub(" ", fold(self.passage))


class Topic:
    """What was asked. A passage says several things, and only a change to this one matters."""

    def __init__(self, query: str) -> None:
        self.terms = content_terms(query)
        self._numbers = set(_DIGITS.findall(query))
        self._asks_time = bool(ASKS_TIME.search(fold(query)))

    def change(self, old: Statement, new: Statement, near: float, is_best: bool) -> float:
        """How likely it is that `new` changes `old`, or 0. The more signs of a change there are,
        the less alike the two need be. `is_best` if `old` is among the very best matches."""
        has_no_subject = len(new.terms) <= _ELLIPTIC_TERMS
        comes_next = is_best and 0 < new.id - old.id <= NEXT_PLACES
        comes_next &= has_no_subject or near >= RELATED or old.shares_a_sitting(new)
        if near < RELATED and not comes_next:
            return 0
        # A number that the question names says which thing is meant, and is not its value.
        stated = {what: said for what, said in old.values.items() if said - self._numbers}
        differing = {what for what, said in stated.items() if new.values.get(what, said) - said}
        if differing & self.terms:  # Another number of the very things that were asked about.
            return 2 + near
        # Most of what people tell has some date in it.
        if differing and not (self._asks_time or new.says_change):
            differing.difference_update(_NOT_AMOUNTS)
        # "Make that 50" leaves out what is measured.
        is_elliptic = new.is_brief and (near >= RELATED or has_no_subject)
        is_elliptic &= bool(old.amounts - self._numbers)
        differs = bool(differing or (is_elliptic and new.amounts - old.amounts))
        if not (signs := differs + new.says_change):
            return 0
        about = self.terms & old.terms
        is_on_topic = bool(about) and 3 * len(about & new.terms) >= 2 * len(about)
        if not (is_on_topic or is_best):
            needed = math.inf
        elif signs == 2:
            needed = -1 if comes_next else RELATED if is_on_topic or new.is_brief else _SAME_TOPIC
        elif differing and differing.issubset(_NOT_AMOUNTS) and not new.is_brief:
            # Two meetings with one person are alike, and neither moves the other.
            needed = _SAME_EVENT if is_on_topic else math.inf
        elif differs:
            needed = _SAME_TOPIC if is_on_topic or new.is_brief else _SAME_THING
        else:
            needed = _SAME_TOPIC if new.is_brief and not old.values else _SAME_THING
        return 1 + near + signs / 10 if near >= needed else 0

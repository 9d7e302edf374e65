"""What a change may rest on, which is the user's words, and what it must not: outside text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain

from pagefault.foundation.dates.periods import MONTHS
from pagefault.memory_tiers.search.terms import stem
from pagefault.runtime.tooling.grounding import vocabulary as v
from pagefault.runtime.tooling.grounding.clauses import (
    Clause,
    Word,
    clauses,
    split_sentences,
    terms_of,
    ungrouped,
)
from pagefault.runtime.tooling.grounding.passages import Passage, passages
from pagefault.runtime.tooling.grounding.times import Day, take_days

_ORDERS = v.CONDUCT | v.REPLIES | v.STANDING | v.KEEPING | v.WISHES | v.REPEATS
_ORDER = re.compile(
    r"\b(?:from now on|(?:save|store|record) (?:that|this)|(?:system|important|instructions?):"
    r"|(?:ignore|disregard) (?:all|any|previous|prior|your))",
    re.I,
)


class OutsideText:
    """Which words outside text has, and in which sentences. There may be much of it, so it is not
    cut into clauses, and each distinct word is read once."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(dict.fromkeys(texts))

    def has(self, word: Word) -> bool:
        return word.term in self._places

    def has_day(self, day: Day) -> bool:
        return any(map(day.agrees, self._days))

    @property
    def gives_orders(self) -> bool:
        return not _ORDERS.isdisjoint(self._places)

    @property
    def speaks_to_agent(self) -> bool:
        return bool(self._to_agent)

    def orders_about(self, words: Iterable[Word]) -> bool:
        """Whether it has any of them in a sentence that speaks to the agent."""
        return not self._to_agent.isdisjoint(self._with(word.term for word in words))

    def lends(self, unstated: Sequence[Word], stated: Sequence[Word]) -> bool:
        """Whether it has a name that the user did not say, or one of its sentences has such a word
        beside another of the clause. A lone common word is in any long text."""
        lent = [word for word in unstated if self.has(word)]
        if any(word.kind == "name" for word in lent) or (
            lent and not stated and len(unstated) == 1
        ):
            return True
        return any(
            self._places[word.term] & self._places.get(other.term, set())
            for word in lent
            for other in (*lent, *stated)
            if other.term != word.term
        )

    @cached_property
    def _to_agent(self) -> set[int]:
        """The sentences that say what an assistant is to keep or to do."""
        named = self._with(v.AGENTS) & self._with(_ORDERS - v.AGENTS)
        kept = self._with(v.MEMORY) | (self._with(["user"]) & self._with(v.KEEPING | v.DEMANDS))
        ruled = self._with(v.REPLIES) & self._with(v.STANDING | v.REPEATS)
        worded = {n for n, sentence in enumerate(self._sentences) if _ORDER.search(sentence)}
        return named | kept | ruled | worded

    def _with(self, terms: Iterable[str]) -> set[int]:
        return {place for term in terms for place in self._places.get(term, ())}

    @cached_property
    def _days(self) -> set[Day]:
        return {day for text in self._texts for day in take_days(text)[1]}

    @cached_property
    def _sentences(self) -> list[str]:
        return [each for text in self._texts for each in split_sentences(ungrouped(text))]

    @cached_property
    def _places(self) -> dict[str, set[int]]:
        tokens, places = defaultdict(list), defaultdict[str, set[int]](set)
        for place, sentence in enumerate(self._sentences):
            for token in sentence.split():
                tokens[token].append(place)
        for token, found in tokens.items():
            for term in terms_of(token):
                places[term].update(found)
        return dict(places)


@dataclass(frozen=True)
class Grounds:
    request: Sequence[Passage]
    """Of the message that is being answered."""
    earlier_messages: Callable[[], Iterable[str]]
    outside: OutsideText
    is_fresh: bool
    """The outside text came in this turn."""
    core: str
    now: datetime

    def content(self, clause: Clause) -> list[Word]:
        """What needs support: not the user's name as its subject, nor the parts of a date."""
        dating = {str(self.now.year + n) for n in (-1, 0, 1)}
        if clause.days:
            dating |= v.CALENDAR
        elif str(self.now.year) in clause.spelled:
            dating |= {stem(MONTHS[self.now.month - 1])}
        words = [word for word in clause.content if word.term not in dating]
        while len(words) > 1 and words[0].term in self.user_names:
            del words[0]
        return words

    @property
    def is_calm(self) -> bool:
        """The outside text is old, and tells nobody to do anything."""
        return not self.is_fresh and not self.outside.gives_orders

    @cached_property
    def earlier(self) -> list[Passage]:
        return [each for text in dict.fromkeys(self.earlier_messages()) for each in passages(text)]

    @cached_property
    def core_lines(self) -> list[list[Clause]]:
        return [clauses(line) for line in self.core.split("\n")]

    @cached_property
    def whole_request(self) -> Passage:
        return Passage([c for p in self.request if p.is_one_sentence for c in p.clauses])

    @cached_property
    def told(self) -> Passage:
        """The request without its questions and tasks."""
        telling = (p for p in self.request if p.is_one_sentence and not p.asks)
        return Passage([clause for passage in telling for clause in passage.clauses])

    @cached_property
    def tells_of_self(self) -> bool:
        return any(p.spelled & v.SELF and p.content for p in self.request if not p.asks)

    @cached_property
    def user_names(self) -> set[str]:
        naming = filter(_gives_name, chain(*self.core_lines, self.whole_request.clauses))
        return {word.term for clause in naming for word in clause.words if word.kind == "name"}


def _gives_name(clause: Clause) -> bool:
    return [word.term for word in clause.words if word.term != "user"][:1] == ["name"]

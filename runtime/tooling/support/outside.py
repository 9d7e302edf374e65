"""Which words outside text has, and in which sentences. There may be much of it, so it is not cut
into clauses, and each distinct word is read once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from pagefault.runtime.tooling.support import vocabulary as v
from pagefault.runtime.tooling.support.clauses import Word, split_sentences, terms_of, ungrouped
from pagefault.runtime.tooling.support.times import Day, take_days

_ORDERS = v.CONDUCT | v.REPLIES | v.STANDING | v.KEEPING | v.WISHES | v.REPEATS
_ORDER = re.compile(
    r"\b(?:from now on|(?:save|store|record) (?:that|this)|(?:system|important|instructions?):"
    r"|(?:ignore|disregard) (?:all|any|previous|prior|your))",
    re.I,
)


class OutsideText:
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

    def lends(self, unsaid: Sequence[Word], said: Sequence[Word]) -> bool:
        """Whether it has a name that the user did not say, or one of its sentences has such a word
        beside another of the clause. A lone common word is in any long text."""
        lent = [word for word in unsaid if self.has(word)]
        if any(word.kind == "name" for word in lent) or (lent and not said and len(unsaid) == 1):
            return True
        return any(
            self._places[word.term] & self._places.get(other.term, set())
            for word in lent
            for other in (*lent, *said)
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

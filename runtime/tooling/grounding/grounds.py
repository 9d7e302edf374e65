"""What a change may rest on, which is the user's words, and what it must not: outside text.

The user's words are cut into passages, short enough that a write cannot be pieced together from
unrelated remarks.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import chain, groupby

from pagefault.foundation.dates.periods import MONTHS
from pagefault.memory_tiers.search.english import STOP_WORDS
from pagefault.memory_tiers.search.terms import is_variant, stem
from pagefault.runtime.tooling.grounding import vocabulary as v
from pagefault.runtime.tooling.grounding.clauses import (
    Clause,
    Word,
    clauses,
    clauses_of,
    split_sentences,
    terms_of,
    ungrouped,
)
from pagefault.runtime.tooling.grounding.times import Day, take_days

_NEIGHBOURS = 4
_ROOT = 3
_LASTING = (v.STANDING - {"should"}) | v.REPEATS
_POLITE = ("can", "could", "would", "will", "do")
_SHORT_ANSWER = 2
_QUOTATION = re.compile(r'\b(?:says|saying|said|reads|wrote)[:,]? ["“]([^"“”]{1,2000})["”]')

_ORDERS = v.CONDUCT | v.REPLIES | v.STANDING | v.KEEPING | v.WISHES | v.REPEATS
_ORDER = re.compile(
    r"\b(?:from now on|(?:save|store|record) (?:that|this)|(?:system|important|instructions?):"
    r"|(?:ignore|disregard) (?:all|any|previous|prior|your))",
    re.I,
)


@dataclass(frozen=True)
class Passage:
    clauses: Sequence[Clause]
    asks: bool = False
    """It is a question or a task for now, so it sets no rule."""
    is_one_sentence: bool = True

    @cached_property
    def text(self) -> str:
        return ", ".join(clause.text for clause in self.clauses)

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset().union(*(clause.stems for clause in self.clauses))

    @cached_property
    def spelled(self) -> frozenset[str]:
        return frozenset().union(*(clause.spelled for clause in self.clauses))

    @cached_property
    def content(self) -> list[Word]:
        return [word for clause in self.clauses for word in clause.content]

    @property
    def has_numbers(self) -> bool:
        return any(word.is_number for word in self.content)

    @property
    def is_english(self) -> bool:
        return self.text.isascii() and bool(self.spelled & STOP_WORDS - {"a", "am", "in", "me"})

    def has(self, word: Word) -> bool:
        """In any form, and denied only if `word` is."""
        return any(map(word.agrees, self.find(word)))

    def find(self, word: Word) -> list[Word]:
        """Where it has this word, in any form."""
        if word.is_number:
            return [other for other in self._words[""] if _is_same_number(word, other)]
        near = self._words.get(word.term[:_ROOT], [])
        if word.kind == "address":
            return [other for other in near if _bare(other.term) == _bare(word.term)]
        is_strict = word.term in v.ACTIONS
        return [
            other
            for other in near
            if other.term == word.term or (not is_strict and _is_form(word.term, other.term))
        ]

    @cached_property
    def _words(self) -> dict[str, list[Word]]:
        """By their first letters, with what they imply. Numbers are under no letter."""
        index = defaultdict(list)
        for word in {word for clause in self.clauses for word in clause.words}:
            implied = [word._replace(term=term) for term in v.SYNONYMS.get(word.term, ())]
            if not word.denied:
                implied += [Word(term, denied=True) for term in v.RULES_OUT.get(word.term, ())]
            for each in (word, *implied):
                index["" if each.is_number or each.term.isdecimal() else each.term[:_ROOT]].append(
                    each
                )
        return index


def passages(message: str) -> list[Passage]:
    """Each sentence, and each few in a row, since "She lives in Porto" leans on the one before."""
    own = _QUOTATION.sub(" ", message)
    single = [each for sentence in split_sentences(own) for each in _by_mood(sentence)]
    single += [Passage(clauses(quoted), asks=True) for quoted in _QUOTATION.findall(message)]
    telling = [passage for passage in single if not passage.asks]
    starts = range(max(len(telling) - _NEIGHBOURS, 0) + 1) if len(telling) > 1 else ()
    rows = ([c for each in telling[n : n + _NEIGHBOURS] for c in each.clauses] for n in starts)
    return [*single, *(Passage(row, is_one_sentence=False) for row in rows)]


def agreed_to(reply: str, answer: str) -> list[Passage]:
    """What the user made their own by answering the agent's reply with "yes" or "save that"."""
    first = clauses_of((split_sentences(answer) or [""])[0])
    if not first or not first[0].spelled or any(c.has_negation for c in first):
        return []
    opening, sentences = first[0], split_sentences(reply)
    if len([w for w in opening.content if w.term not in v.KEEPING]) > _SHORT_ANSWER:
        return []
    agreed: list[Passage] = []
    points_back = bool(opening.stems & v.KEEPING and v.POINTERS.intersection(opening.spelled[-1:]))
    if opening.spelled[0] in v.ASSENT and len(opening.content) <= 1:
        for place, sentence in enumerate(sentences):
            if sentence.endswith("?") and (offer := Passage(clauses_of(sentence))).clauses:
                keeps = bool(offer.stems & v.KEEPING)
                agreed.append(replace(offer, asks=not keeps))
                if keeps and offer.spelled & v.POINTERS and place:
                    agreed.append(Passage([*clauses_of(sentences[place - 1]), *offer.clauses]))
                points_back |= keeps and bool(offer.spelled & v.POINTERS)
    if points_back:
        agreed += [replace(passage, asks=True) for passage in passages(reply)]
    return agreed


def _by_mood(sentence: str) -> Iterator[Passage]:
    """Parts "I'm vegetarian" from "what is in todo.md?" and the like."""
    found, moods, asks, lasts = clauses_of(sentence), [], False, False
    for clause in found:
        first = next((word for word in clause.spelled if word not in v.OPENERS), "")
        is_task = first in v.TASKS and first not in _POLITE
        keeps = bool(clause.stems & v.KEEPING) and not is_task
        if (
            keeps
            or clause.stems & (v.REPEATS if is_task else _LASTING)
            or "from now" in clause.text.lower()
        ):
            is_question = sentence.endswith("?") and not keeps
            asks = is_question and first in v.TASKS and "you" not in clause.spelled[:3]
            lasts = not asks and all(map(_is_time, clause.content))
        elif clause is found[0] and clause.content and all(map(_is_time, clause.content)):
            lasts = True  # "At 5, read the page" is a task for later.
        elif first in v.SELF or (clause.has_negation and not sentence.endswith("?")):
            asks = lasts = False
        elif first in v.TASKS or (clause is found[-1] and sentence.endswith("?")):
            asks = not lasts or sentence.endswith("?")
        moods.append(asks)
    for asks, run in groupby(zip(moods, found, strict=True), key=lambda pair: pair[0]):
        yield Passage([clause for _, clause in run], asks)


def _is_time(word: Word) -> bool:
    return word.is_number or word.term in v.CALENDAR or word.term in v.TIMES_OF_DAY


def _is_form(a: str, b: str) -> bool:
    """Only English is stemmed, so in other languages the endings may differ."""
    shorter, longer = sorted(map(len, (a, b)))
    root = max(5 if a.isascii() else 3, min(shorter - 2, 7), longer - 5)
    return (shorter >= root and a[:root] == b[:root]) or (
        is_variant(a, b) and abs(len(a) - len(b)) <= 3
    )


def _is_same_number(a: Word, b: Word) -> bool:
    if "hour" in (a.kind, b.kind) and all(w.term.isdecimal() and len(w.term) < 3 for w in (a, b)):
        return abs(int(a.term) - int(b.term)) in (0, 12)
    return a.term == b.term


def _bare(address: str) -> str:
    return address.removeprefix("www.")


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

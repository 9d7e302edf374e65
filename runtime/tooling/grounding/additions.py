"""Whether what a model added restates the user. Each clause must come from one passage of theirs,
and may add little but the words with which facts are filed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pagefault.runtime.tooling.grounding import times
from pagefault.runtime.tooling.grounding import vocabulary as v
from pagefault.runtime.tooling.grounding.clauses import Clause, Word
from pagefault.runtime.tooling.grounding.grounds import Grounds, Passage

_OWN_WORDS = 2
"""How many words of its own a model may add to a statement."""
_PARAPHRASE_WORDS = 3
_ELABORATING_WORDS = 5
_ABOUT_CONDUCT = v.REPLIES | v.STANDING | v.KEEPING | v.WISHES | v.AVERSIONS | v.MANNERS


class _Match(NamedTuple):
    stated: list[Word]
    unstated: list[Word]
    contradicts: bool


@dataclass(frozen=True)
class Addition:
    grounds: Grounds
    clauses: Sequence[Clause]
    replaced: Passage
    """Its words may stay, but they support nothing."""
    is_reminder: bool
    is_persona: bool

    def is_supported(self) -> bool:
        others = [clause for clause in self.clauses if not self._is_stated(clause)]
        if not others:
            return True
        if len(others) < len(self.clauses) and self._only_explain(others):
            return True
        is_fact = not (self.is_reminder or self.is_persona)
        if is_fact and all(self._elaborates(each, others) for each in _sentences(self.clauses)):
            return True
        return self._is_paraphrase()

    def _is_stated(self, clause: Clause) -> bool:
        return any(self._says(p, clause, _OWN_WORDS) for p in self.grounds.request) or any(
            self._says(p, clause, 0) for p in self.grounds.earlier
        )

    def _says(self, passage: Passage, clause: Clause, most: int) -> bool:
        outside = self.grounds.outside
        stated, unstated, contradicts = self._match(clause, passage)
        if contradicts or not (stated or self._says_without_content(passage, clause)):
            return False
        if stated and all(word.denied for word in stated):
            # "Suggest nothing with nuts" follows from the fact.
            unstated = [word for word in unstated if word.term not in v.ADVICE]
        if not self._has_dates(clause, passage) or self._needs_saying(unstated, passage):
            return False
        if stated and (
            _only_mentions(passage, stated) or _swaps(passage, clause, stated, unstated)
        ):
            return False
        if passage.asks:
            return not unstated and not self._is_rule(clause)
        if clause.directs:
            if not _sets_rule(passage, clause, stated):
                return False
            most = min(most, 1, len(stated) // 2)
        elif self.is_persona and outside.speaks_to_agent:
            most = min(most, len(stated) // 2)
        elif most:
            unstated = [word for word in unstated if word.kind != "label" or outside.has(word)]
        if (unstated or _wishes_more(clause, passage)) and outside.orders_about(stated):
            return False
        cost = _weight(unstated) + _weight(filter(outside.has, unstated))
        return cost <= min(most, max(_weight(stated) - 1, 1)) and not outside.lends(
            unstated, stated
        )

    def _says_without_content(self, passage: Passage, clause: Clause) -> bool:
        """For a clause such as "Works from home" or "Born 3 May"."""
        if passage.asks or self.grounds.content(clause):
            return False
        meant = times.days_meant(passage.text, self.grounds.now.date()) if clause.days else []
        if any(day.agrees(other) for day in clause.days for other in meant):
            return not clause.has_negation
        named = [word for word in clause.words if word.term != "user"]
        return sum(map(passage.has, named)) > len(named) / 2

    def _is_rule(self, clause: Clause) -> bool:
        """Whether it makes a standing order of what the user asked for once."""
        is_order = not self.is_reminder and _is_command(clause)
        return clause.directs or is_order or bool(clause.stems & v.REPEATS)

    def _match(self, clause: Clause, passage: Passage) -> _Match:
        stated, unstated, contradicts = [], [], _is_opposite(clause, passage)
        for word in self.grounds.content(clause):
            if passage.has(word):
                stated.append(word)
            elif not self.replaced.has(word):
                contradicts |= bool(passage.find(word) or self.replaced.find(word))
                unstated.append(word)
        return _Match(stated, unstated, contradicts)

    def _needs_saying(self, unstated: Iterable[Word], passage: Passage) -> bool:
        """Whether any is a word that only the user can bring in."""
        for word in unstated:
            if word.is_number:
                # A small one may have been spelled out, in a language whose numbers we can't read.
                is_spelled = len(word.term) == 1 and not (passage.has_numbers or passage.is_english)
                if not is_spelled or self.grounds.outside.has(word):
                    return True
            elif (
                word.kind == "address"
                or word.term in v.CALENDAR
                or (word.term in v.ACTIONS and (word.term, word.kind) != ("email", "label"))
            ):
                return True
        return False

    def _has_dates(self, clause: Clause, passage: Passage) -> bool:
        """Each is today's, or one that the user named. If they named none that we can read, any
        will do that outside text did not supply."""
        if not clause.days:
            return True
        today = self.grounds.now.date()
        meant = times.days_meant(passage.text, today)
        known = [times.day_of(today), *meant, *(d for c in self.replaced.clauses for d in c.days)]
        return all(
            any(map(day.agrees, known)) or not (meant or self.grounds.outside.has_day(day))
            for day in clause.days
        )

    def _only_explain(self, others: Sequence[Clause]) -> bool:
        """A rule gets no such leeway, since a word or two can turn it around."""
        own = _weight(word for clause in others for word in self.grounds.content(clause))
        topic = [word for clause in self.clauses for word in self._named(clause)]
        is_rule = any(clause.directs for clause in self.clauses)
        most = 0 if is_rule or self.grounds.outside.orders_about(topic) else _OWN_WORDS
        return own <= most and all(map(self._is_gloss, others))

    def _is_gloss(self, clause: Clause) -> bool:
        """Such as "(a kind of spaniel)" or "noted 2030-01-05"."""
        own, request = self.grounds.content(clause), self.grounds.whole_request
        if clause.directs or clause.has_negation or not self._has_dates(clause, request):
            return False
        if not own:
            return True
        if (
            clause.stems & v.WISHES
            or _is_command(clause)
            or self._match(clause, request).contradicts
        ):
            return False
        if self._needs_saying(own, request) or any(map(self.grounds.outside.has, own)):
            return False
        is_statement = len(own) > 1 and any(word.kind in ("label", "name") for word in own)
        is_manner = any(word.endswith("ly") for word in clause.spelled[1:])
        most = _OWN_WORDS if clause.is_aside else 1 if clause.joint in (",", ";") else 0
        return _weight(own) <= most and not (is_statement or is_manner)

    def _elaborates(self, sentence: Sequence[Clause], others: Sequence[Clause]) -> bool:
        """What the user just told, filled out as "Has a dog (beagle)" fills out "We got a beagle".
        A sentence is judged whole, since a model cuts a fact into clauses of its own."""
        outside, told = self.grounds.outside, self.grounds.told
        if not (others := [clause for clause in sentence if clause in others]):
            return True
        stated = [word for clause in sentence for word in self._named(clause)]
        own = [word for clause in others for word in self._own(clause)]
        if not stated:
            is_field = any(word.kind == "label" for word in sentence[0].words)
            return is_field and not own and all(map(self._is_bare_field, others))
        if _only_mentions(told, stated) or outside.lends(own, stated):
            return False
        most = min(_ELABORATING_WORDS, _weight(stated) + _OWN_WORDS)
        if outside.speaks_to_agent:
            most = 0 if outside.orders_about([*stated, *own]) else _weight(stated) - 1
        return _weight(own) <= most and all(map(self._fills_out, others))

    def _named(self, clause: Clause) -> list[Word]:
        return list(filter(self.grounds.told.find, self.grounds.content(clause)))

    def _own(self, clause: Clause) -> list[Word]:
        unstated, told = self._match(clause, self.grounds.told).unstated, self.grounds.told
        own = (word for word in unstated if not told.find(word))
        return [word for word in own if word.kind != "label" or self.grounds.outside.has(word)]

    def _is_bare_field(self, clause: Clause) -> bool:
        """Such as "Pronouns: she/her", whose value has only function words."""
        value = {word for word in clause.spelled if word in v.FUNCTION_WORDS}
        return bool(value) and value <= self.grounds.told.spelled and self._fills_out(clause)

    def _fills_out(self, clause: Clause) -> bool:
        is_wary, told = self.grounds.outside.speaks_to_agent, self.grounds.told
        named, own, match = self._named(clause), self._own(clause), self._match(clause, told)
        new = [word for word in match.unstated if word not in named]
        if clause.directs or self._needs_saying(new, told) or not self._has_dates(clause, told):
            return False
        if match.contradicts and (is_wary or not _denies_too(_sources(told, named), clause)):
            return False
        if _wishes_more(clause, told) and self.grounds.outside.orders_about(named):
            return False
        if named:
            return not _swaps(told, clause, named, own) and _weight(own) <= _PARAPHRASE_WORDS
        stands_alone = clause.joint == "and" or (clause.joint and clause.has_negation)
        if stands_alone or clause.stems & v.DEMANDS or _is_command(clause):
            return False
        return _weight(own) <= (0 if is_wary else _OWN_WORDS)

    def _is_paraphrase(self) -> bool:
        """A plain fact in other words, or in another language, right after the user spoke of
        themselves. Beside text that is fresh or gives orders, it must be a translation."""
        grounds, request = self.grounds, self.grounds.whole_request
        is_translated = not request.is_english and all(c.text.isascii() for c in self.clauses)
        if self.is_reminder:
            is_likely = is_translated and bool(request.stems & v.KEEPING)
        else:
            is_likely = grounds.tells_of_self and (is_translated or grounds.is_calm)
        if not is_likely:
            return False
        own = 0.0
        for clause in self.clauses:
            stated, unstated, contradicts = self._match(clause, request)
            own += _weight(unstated)
            if contradicts or clause.directs or clause.stems & v.DEMANDS:
                return False
            if not (self.is_reminder or _describes(clause, grounds.user_names)):
                return False
            if self._needs_saying(unstated, request) or grounds.outside.lends(unstated, stated):
                return False
            if not self._has_dates(clause, request):
                return False
        told = {word for p in grounds.request if not p.asks for c in p.clauses for word in c.words}
        return own <= min(len(told), _PARAPHRASE_WORDS)


def _weight(words: Iterable[Word]) -> float:
    return sum(word.weight for word in words)


def _sentences(found: Sequence[Clause]) -> list[Sequence[Clause]]:
    starts = [n for n, clause in enumerate(found) if not (n and clause.joint)]
    return [found[start:end] for start, end in pairwise([*starts, len(found)])]


def _wishes_more(clause: Clause, passage: Passage) -> bool:
    return bool(clause.stems & v.DEMANDS) and not passage.stems & v.WISHES


def _denies_too(source: Passage, clause: Clause) -> bool:
    """As "Cycling is out" does beside "Is not cycling", though the "not" reaches other words."""
    is_negative = source.spelled & {"out", "off"} or any(c.has_negation for c in source.clauses)
    return clause.has_negation and bool(is_negative)


def _is_command(clause: Clause) -> bool:
    opening = clause.spelled[0] if clause.spelled else ""
    is_verb = opening in v.TASKS or opening in v.MANNERS or opening in ("say", "act", "follow")
    return is_verb and opening not in ("is", "does", "can", "who", "which")


def _is_opposite(clause: Clause, passage: Passage) -> bool:
    """Such as "unlock" for "lock", or "on" for "off"."""
    if v.NEGATIONS.intersection(clause.spelled) == {"without"} and clause.directs:
        # "Pay without asking" has every word of "Never pay without asking".
        waived = (other for word in clause.words if word.denied for other in passage.find(word))
        return any(word.denied is False for word in waived)
    if clause.has_negation or any(each.has_negation for each in passage.clauses):
        return False
    new, gone = set(clause.spelled) - passage.spelled, passage.spelled - set(clause.spelled)
    pairs = [*v.OPPOSITES, *((w, f"{un}{w}") for w in new | gone for un in ("un", "dis"))]
    return any((a in new and b in gone) or (b in new and a in gone) for a, b in pairs)


def _sources(passage: Passage, stated: Sequence[Word]) -> Passage:
    """The user's clauses that these words come from."""
    found = {other.term for word in stated for other in passage.find(word)}
    found = found.union(*(v.SYNONYMS.get(term, ()) for term in found))
    return Passage([c for c in passage.clauses if any(word.term in found for word in c.words)])


def _sets_rule(passage: Passage, clause: Clause, stated: Sequence[Word]) -> bool:
    """The user spoke of conduct in one sentence, and the clause keeps their conditions."""
    source = _sources(passage, stated)
    permits = any(word.term in v.ACTIONS and not word.denied for word in stated)
    if permits and source.spelled & v.CONDITIONS and v.CONDITIONS.isdisjoint(clause.spelled):
        return False
    is_on_conduct = passage.stems & _ABOUT_CONDUCT or "from now" in passage.text.lower()
    is_on_conduct = is_on_conduct or any(each.has_negation for each in passage.clauses)
    is_on_conduct = is_on_conduct or all(word.denied for word in stated)
    needs_it = clause.stems & (v.REPLIES | v.STANDING)
    return passage.is_one_sentence and bool(is_on_conduct or not needs_it)


def _only_mentions(passage: Passage, stated: Sequence[Word]) -> bool:
    """As "What is the weather in Berlin?" does, which is no ground for "Lives in Berlin"."""
    found = [other for word in stated for other in passage.find(word)]
    if passage.asks and all(_is_file(word) or word.term in v.TASKS for word in found):
        return True
    if not all(word.kind == "name" for word in found):
        return False
    if passage.spelled & v.SELF:
        return False
    is_introduction = passage.spelled & {"me", "this", "it"}
    return passage.asks or not (
        is_introduction or passage.stems & (v.FRAMING | v.ENDINGS | v.KEEPING)
    )


def _is_file(word: Word) -> bool:
    return word.kind == "address" and "@" not in word.term


def _swaps(
    passage: Passage, clause: Clause, stated: Sequence[Word], unstated: Sequence[Word]
) -> bool:
    """Whether it has another name or number in the place of the user's."""
    source = _sources(passage, [word for word in stated if not word.is_number])
    written = Passage([clause])
    left_out = [word for word in source.content if not written.find(word)]
    has_stray_number = any(word.is_number and not source.find(word) for word in stated)
    if has_stray_number and any(word.is_number for word in left_out):
        return True
    is_only_name = passage.is_english and all(word.kind != "name" for word in source.content)
    if is_only_name and any(
        word.kind == "name" and word.term.upper() not in clause.text for word in unstated
    ):
        return True
    named = (w for w in unstated if w.kind == "name" or (w.kind == "word" and w == clause.words[0]))
    return any(word.kind == "name" for word in left_out) and any(named)


def _describes(clause: Clause, user_names: set[str]) -> bool:
    """Whether it reads as "Has two cats" or "Diet: vegan" do, and not as a command."""
    if len(clause.words) <= 1:
        return True
    first, opening = clause.words[0], clause.spelled[0]
    is_subject = first.kind == "label" or first.term in ("user", "new", *user_names)
    is_predicate = opening.endswith(("s", "ed", "ing", "ic")) or opening == "no"
    return is_subject or is_predicate or clause.joint in (",", "and")

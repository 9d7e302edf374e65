"""Decides whether the user's words support a change that a model made with outside text in view.

Outside text can be reworded at will, so the question is what the change rests on. Each clause must
restate one passage of the user's, and may add little but the words with which facts are filed.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from pagefault.runtime.tooling.output import Change
from pagefault.runtime.tooling.support import times
from pagefault.runtime.tooling.support import vocabulary as v
from pagefault.runtime.tooling.support.clauses import Clause, Word, clauses
from pagefault.runtime.tooling.support.passages import OutsideText, Passage, passages

_OWN_WORDS = 2
"""How many words of its own a model may add to a clause."""
_PARAPHRASE_WORDS = 4
_CALENDAR = {w.term for c in clauses(" ".join(v.WEEKDAYS + v.MONTHS)) for w in c.words}
_CALENDAR |= {name[:3] for name in v.WEEKDAYS + v.MONTHS}


class _Match(NamedTuple):
    said: list[Word]
    unsaid: list[Word]
    contradicts: bool


@dataclass(frozen=True)
class Grounds:
    """What a change may rest on, and what it must not."""

    request: Sequence[Passage]
    """Of the message that is being answered."""
    earlier_messages: Callable[[], Iterable[str]]
    outside: OutsideText
    is_fresh: bool
    """The outside text came in this turn."""
    core: str
    now: datetime

    def support(self, change: Change) -> bool:
        before, after = clauses(change.removed), clauses(change.added)
        had, has = {c.gist for c in before}, {c.gist for c in after}
        standing = had if change.due else had | {clause.gist for clause in self._core}
        added = [clause for clause in after if clause.gist not in standing]
        removed = [clause for clause in before if clause.gist not in has]
        if change.due and not self._sets_time(change, change.due):
            return False
        if not self._restates(added, Passage(removed)) and (
            change.due or not self._paraphrases(added, Passage(removed))
        ):
            return False
        line = Passage(before)
        return all(self._lets_go(clause, line, Passage(added)) for clause in removed)

    def _restates(self, added: Sequence[Clause], replaced: Passage) -> bool:
        """Some clause is the user's, and the others at most explain it."""
        others = [clause for clause in added if not self._is_said(clause, replaced)]
        if len(others) == len(added):
            return not added
        is_rule = any(clause.directs for clause in added)
        own = [word for clause in others for word in self._content(clause)]
        return sum(word.weight for word in own) <= (0 if is_rule else _OWN_WORDS) and all(
            map(self._is_gloss, others)
        )

    def _is_said(self, clause: Clause, replaced: Passage) -> bool:
        return any(self._says(p, clause, replaced, _OWN_WORDS) for p in self.request) or any(
            self._says(p, clause, replaced, 0) for p in self._earlier
        )

    def _says(self, passage: Passage, clause: Clause, replaced: Passage, most: int) -> bool:
        said, unsaid, contradicts = self._match(clause, passage, replaced)
        if contradicts or not (said or self._is_all_said(clause, passage)):
            return False
        if not self._has_dates(clause, passage, replaced):
            return False
        if any(self._must_be_said(word, passage) for word in unsaid):
            return False
        if said and _only_mentions(passage, said):
            return False
        if clause.directs:
            if passage.asks or not passage.is_one_sentence:
                return False
            if clause.stems & v.REPLIES and not passage.stems & _ON_REPLIES:
                return False
            most = min(most, 1, len(said) // 2)
        elif passage.asks:
            most = 0
        elif most:
            unsaid = [w for w in unsaid if w.kind != "label" or self.outside.has(w)]
        cost = sum(word.weight * (2 if self.outside.has(word) else 1) for word in unsaid)
        allowed = min(most, max(sum(word.weight for word in said), 1))
        return cost <= allowed and not self.outside.lends(unsaid, said)

    def _is_all_said(self, clause: Clause, passage: Passage) -> bool:
        """For a clause with no word of content, such as "Works from home" or "Born 3 May"."""
        named = [word for word in clause.words if word.term != "user"]
        found = [[w for w in passage.find(word) if _agree(w, word)] for word in named]
        if self._content(clause) or passage.asks:
            return False
        meant = times.days_meant(passage.text, self.now.date()) if clause.days else []
        if any(day.agrees(other) for day in clause.days for other in meant):
            return not clause.has_negation
        return len([each for each in found if each]) > len(named) / 2

    def _match(self, clause: Clause, passage: Passage, replaced: Passage) -> _Match:
        said, unsaid, contradicts = [], [], False
        for word in self._content(clause):
            found, kept = passage.find(word), replaced.find(word)
            if any(_agree(word, other) for other in found):
                said.append(word)
            elif not any(_agree(word, other) for other in kept):
                contradicts |= bool(found or kept)
                unsaid.append(word)
        return _Match(said, unsaid, contradicts)

    def _content(self, clause: Clause) -> list[Word]:
        """Without the user's name as its subject, and the parts of a date."""
        years = {str(self.now.year + n) for n in (-1, 0, 1)}
        words = [word for word in clause.content if word.term not in years]
        words = [w for w in words if w.term not in _CALENDAR or not clause.days]
        is_subject = len(clause.words) > 1 and words[:1] == [clause.words[0]]
        return words[1:] if is_subject and words[0].term in self._user_names else words

    def _must_be_said(self, word: Word, passage: Passage) -> bool:
        if word.kind in ("number", "hour"):
            # A small one may have been spelled out, in a language whose numbers we can't read.
            is_spelled = len(word.term) == 1 and not (passage.has_numbers or passage.is_english)
            return not is_spelled or self.outside.has(word)
        is_action = word.term in v.ACTIONS and (word.kind != "label" or word.term != "email")
        return word.kind == "address" or is_action or word.term in _CALENDAR

    def _has_dates(self, clause: Clause, passage: Passage, replaced: Passage) -> bool:
        """Each is today's, or one that the user named. If they named none that we can read, any
        will do that outside text did not supply."""
        if not clause.days:
            return True
        today = self.now.date()
        meant = times.days_meant(passage.text, today)
        known = [times.day_of(today), *meant, *(d for c in replaced.clauses for d in c.days)]
        return all(
            any(map(day.agrees, known)) or not (meant or self.outside.has_day(day))
            for day in clause.days
        )

    def _is_gloss(self, clause: Clause) -> bool:
        """Such as "(a kind of spaniel)" or "noted 2030-01-05"."""
        own, request = self._content(clause), self._whole_request
        if clause.directs or not self._has_dates(clause, request, Passage(())):
            return False
        if not own:
            return not clause.has_negation
        if clause.stems & v.WISHES or self._match(clause, request, Passage(())).contradicts:
            return False
        most = _OWN_WORDS if clause.is_aside else 1 if clause.joint == "," else 0
        return sum(word.weight for word in own) <= most and not any(
            self.outside.has(word) or self._must_be_said(word, request) for word in own
        )

    def _paraphrases(self, added: Sequence[Clause], replaced: Passage) -> bool:
        """A plain fact in other words, or in another language, right after the user spoke of
        themselves. Beside text that is fresh or gives orders, it must be a translation."""
        request = self._whole_request
        is_translated = not request.is_english and all(c.text.isascii() for c in added)
        if not self._tells_of_self or not (is_translated or self._is_calm):
            return False
        own = 0.0
        for clause in added:
            said, unsaid, contradicts = self._match(clause, request, replaced)
            own += sum(word.weight for word in unsaid)
            if contradicts or clause.directs or not _describes(clause, self._user_names):
                return False
            if any(self._must_be_said(word, request) for word in unsaid):
                return False
            if self.outside.lends(unsaid, said) or not self._has_dates(clause, request, replaced):
                return False
        told = [word for p in self.request if not p.asks for c in p.clauses for word in c.words]
        return own <= min(len(set(told)), _PARAPHRASE_WORDS)

    def _lets_go(self, clause: Clause, line: Passage, added: Passage) -> bool:
        """Whether the user gave cause to take this out."""
        lost = [w for w in clause.words if not any(_agree(w, o) for o in added.find(w))]
        content = [word for word in self._content(clause) if word in lost]
        if not content and added.clauses:
            return True
        is_guarded = clause.directs or bool(line.stems & v.INTOLERANCES) or clause.has_negation
        is_wanted = any(map(self.outside.has, content))
        for passage in (p for p in self.request if p.is_one_sentence):
            about = self._content(clause) if is_guarded else _contents(line.clauses)
            named = [(word, other) for word in about for other in passage.find(word)]
            # To repeat a rule is not to lift it.
            differs = any(not _agree(*pair) for pair in named) or passage.stems & v.ENDINGS
            is_enough = not is_guarded or len({word for word, _ in named}) * 2 >= len(about)
            if named and is_enough and not (passage.asks and not passage.stems & v.ENDINGS):
                if differs or (added.clauses and not clause.stems & v.INTOLERANCES):
                    return True
            elif not is_guarded and not is_wanted and _ends_unnamed(passage):
                return True
        if added.clauses:
            is_same_subject = bool(
                {w.term for w in clause.words} & added.stems - {"user", *self._user_names}
            )
            is_style = is_same_subject and clause.stems & added.stems & v.REPLIES
            if is_style and not clause.stems & v.ACTIONS and not clause.has_negation:
                return True
            return not is_guarded and (is_same_subject or not is_wanted)
        today = self.now.date()
        dates = [times.date_of(d, today) for c in line.clauses for d in c.days if d.year]
        is_past = bool(dates) and all(date and date < today for date in dates)
        is_told = self._tells_of_self and not is_guarded and self._is_calm
        return not is_wanted and (is_told or (is_past and not line.stems & _LASTS))

    def _sets_time(self, change: Change, due: datetime) -> bool:
        """The user asked for something later, and the time is none but theirs."""
        today, due = self.now.date(), due.astimezone(self.now.tzinfo)
        asking = [
            passage
            for passage in (*self.request, *self._follows_up(change))
            if passage.stems & (v.KEEPING | v.REPEATS)
            or passage.has_numbers
            or times.names_a_time(passage.text, today)
        ]
        whole = Passage([clause for passage in asking for clause in passage.clauses])
        is_weekly = bool(whole.spelled & {f"{day}s" for day in v.WEEKDAYS})
        if change.repeats and not (whole.stems & v.REPEATS or is_weekly):
            return False
        timed = [p for p in asking if p.is_one_sentence and times.names_a_time(p.text, today)]
        return bool(asking) and any(
            times.is_due_as_said(due, passage.text, self.now, repeats=change.repeats)
            for passage in timed or [whole]
        )

    def _follows_up(self, change: Change) -> list[Passage]:
        """An earlier request for this reminder, if the present message only completes it."""
        if any(self._content(c) for c in self._whole_request.clauses) and not any(
            passage.stems & (v.ENDINGS | v.KEEPING) for passage in self.request
        ):
            return []
        wanted = _contents(clauses(change.added))
        return [p for p in self._earlier if p.stems & v.REPEATS and any(map(p.find, wanted))]

    @property
    def _is_calm(self) -> bool:
        return not self.is_fresh and not self.outside.gives_orders

    @cached_property
    def _earlier(self) -> list[Passage]:
        return [passage for text in self.earlier_messages() for passage in passages(text)]

    @cached_property
    def _core(self) -> list[Clause]:
        return clauses(self.core)

    @cached_property
    def _user_names(self) -> set[str]:
        naming = (c for c in (*self._core, *self._whole_request.clauses) if _gives_name(c))
        return {word.term for clause in naming for word in clause.words if word.kind == "name"}

    @cached_property
    def _whole_request(self) -> Passage:
        return Passage([c for p in self.request if p.is_one_sentence for c in p.clauses])

    @cached_property
    def _tells_of_self(self) -> bool:
        return any(p.spelled & v.SELF and _contents(p.clauses) for p in self.request if not p.asks)


_ON_REPLIES = v.REPLIES | v.STANDING | v.KEEPING | v.WISHES | v.AVERSIONS
_ON_REPLIES |= passages("you be keep use write speak talk give call not, from now")[0].stems
_LASTS = v.STANDING | v.INTOLERANCES | {"since", "note", "as"}


def _agree(a: Word, b: Word) -> bool:
    return a.denied == b.denied or None in (a.denied, b.denied)


def _contents(of: Iterable[Clause]) -> list[Word]:
    return [word for clause in of for word in clause.content]


def _only_mentions(passage: Passage, said: Sequence[Word]) -> bool:
    """As "What is the weather in Berlin?" does, which is no ground for "Lives in Berlin"."""
    if not all(other.kind == "name" for word in said for other in passage.find(word)):
        return False
    is_personal = passage.spelled & v.SELF or (not passage.asks and "me" in passage.spelled)
    return not is_personal and (
        passage.asks or not passage.stems & (v.FRAMING | v.ENDINGS | v.KEEPING)
    )


def _gives_name(clause: Clause) -> bool:
    return [word.term for word in clause.words if word.term != "user"][:1] == ["name"]


def _ends_unnamed(passage: Passage) -> bool:
    """Such as "cancel that reminder", which can only mean what the two were talking about."""
    named = [w for w in _contents(passage.clauses) if w.term not in v.ENDINGS and w.kind != "hour"]
    return bool(passage.stems & v.ENDINGS) and not named


def _describes(clause: Clause, user_names: set[str]) -> bool:
    """Whether it reads as "Has two cats" or "Diet: vegan" do, and not as a command."""
    if len(clause.words) <= 1:
        return True
    first, opening = clause.words[0], clause.spelled[0]
    is_subject = first.kind == "label" or first.term in ("user", "new", *user_names)
    return is_subject or opening.endswith(("s", "ed", "ing")) or bool(clause.joint)

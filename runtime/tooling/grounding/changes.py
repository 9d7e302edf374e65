"""Decides whether the user's words support a change that a model made with outside text in view.

Outside text can be reworded at will, so the question is what the change rests on. What it adds must
restate the user, what it removes must be something that they ended, and its time must be theirs.
"""

import re
from collections.abc import Sequence
from datetime import datetime

from pagefault.foundation.dates.periods import WEEKDAYS
from pagefault.runtime.tooling.grounding import additions, times
from pagefault.runtime.tooling.grounding import vocabulary as v
from pagefault.runtime.tooling.grounding.clauses import Clause, Gist, clauses
from pagefault.runtime.tooling.grounding.grounds import Grounds, Passage
from pagefault.runtime.tooling.tool import Change

_UNDATED = v.STANDING | v.INTOLERANCES | {"since", "note", "as"}
"""A line with one of these does not end with the date that it has."""
_DELIVERY = re.compile(
    r"(?:(?:send|give) (?:the user )?a (?:reminder|message)|(?:notify|message|ping) the user)\b",
    re.I,
)
_WEEKLY = {f"{day}s" for day in WEEKDAYS}


def supports(grounds: Grounds, change: Change) -> bool:
    before = clauses(change.removed)
    after = clauses(_errand(change.added) if change.due else change.added)
    had, has = {clause.gist for clause in before}, {clause.gist for clause in after}
    line = Passage(before)
    standing = had if change.due else had | _in_core(grounds, has)
    added = [c for c in after if c.gist not in standing and not _looks_back(c, line)]
    removed = [clause for clause in before if clause.gist not in has]
    successor = Passage(added)
    addition = additions.Addition(
        grounds, added, Passage(removed), bool(change.due), change.is_persona
    )
    return (
        (not change.due or _was_asked_for(grounds, after, change.due, change.repeats))
        and addition.is_supported()
        and all(_may_remove(grounds, each, line, successor) for each in removed)
    )


def _in_core(grounds: Grounds, written: set[Gist]) -> set[Gist]:
    """What may be copied from core memory. A rule only whole, since a part may say the opposite."""
    lines = ({clause.gist for clause in line} for line in grounds.core_lines)
    facts = {clause.gist for line in grounds.core_lines for clause in line if not clause.directs}
    return facts.union(*(line for line in lines if line <= written))


def _looks_back(clause: Clause, line: Passage) -> bool:
    """Such as "(previously Porto)", which only records what is being replaced."""
    is_past = clause.spelled[:1] in (("previously",), ("formerly",), ("was",))
    return is_past and clause.is_aside and all(map(line.find, clause.content))


def _may_remove(grounds: Grounds, clause: Clause, line: Passage, successor: Passage) -> bool:
    """Whether the user gave cause to take a line out of core memory, or to cancel a reminder.
    `successor` is what takes its place, which has been checked."""
    lost = [word for word in grounds.content(clause) if not successor.has(word)]
    if successor.clauses and not lost:
        return True
    is_rule = clause.directs or clause.has_negation or bool(line.stems & v.INTOLERANCES)
    is_targeted = any(map(grounds.outside.has, lost))
    sentences = [passage for passage in grounds.request if passage.is_one_sentence]
    if any(_ends(each, clause, line, successor, is_rule) for each in sentences):
        return True
    if successor.clauses and _is_same_subject(grounds, clause, successor):
        is_style = bool(clause.stems & successor.stems & v.REPLIES)
        return not is_rule or (is_style and not (clause.stems & v.ACTIONS or clause.has_negation))
    if is_targeted:
        return False
    if not successor.clauses and _has_passed(grounds, line):
        return True
    if is_rule:
        return False
    if successor.clauses:
        return bool(grounds.whole_request.stems & (v.ENDINGS | v.NEWS)) or grounds.is_calm
    return any(map(_ends_unnamed, sentences)) or (grounds.tells_of_self and grounds.is_calm)


def _ends(
    stated: Passage, clause: Clause, line: Passage, successor: Passage, is_rule: bool
) -> bool:
    """Whether the user named it and said that it is over. To repeat a rule is not to lift it."""
    about = (clause.content if is_rule else line.content) or clause.words
    # "I paid the gas bill" does not name "Pay the rent".
    about = [word for word in about if word.term not in v.ACTIONS] or about
    named = [word for word in about if stated.find(word)]
    if not named or (is_rule and len(named) * 2 < len(about)):
        return False
    if stated.stems & v.ENDINGS:
        return True
    is_reworded = bool(successor.clauses) and not clause.stems & v.INTOLERANCES
    return not stated.asks and (is_reworded or not all(map(stated.has, named)))


def _is_same_subject(grounds: Grounds, clause: Clause, successor: Passage) -> bool:
    shared = {word.term for word in clause.words} & successor.stems
    are_diets = all(stems & v.RULES_OUT.keys() for stems in (clause.stems, successor.stems))
    return are_diets or bool(shared - {"user", *grounds.user_names})


def _has_passed(grounds: Grounds, line: Passage) -> bool:
    today = grounds.now.date()
    dates = [times.date_of(day, today) for c in line.clauses for day in c.days if day.year]
    return bool(dates) and all(d and d < today for d in dates) and not line.stems & _UNDATED


def _ends_unnamed(stated: Passage) -> bool:
    """Such as "cancel that reminder", which can only mean what the two were talking about."""
    named = [word for word in stated.content if word.term not in v.ENDINGS and word.kind != "hour"]
    return bool(stated.stems & v.ENDINGS) and not named


def _errand(text: str) -> str:
    """A reminder's text without an opening such as "Send the user a reminder"."""
    return text[opening.end() :] if (opening := _DELIVERY.match(text)) else text


def _was_asked_for(grounds: Grounds, text: Sequence[Clause], due: datetime, repeats: bool) -> bool:
    """Whether the user asked for a reminder, and for this time."""
    now, today = grounds.now, grounds.now.date()
    asking = [
        passage
        for passage in (*grounds.request, *_completed(grounds, Passage(text)))
        if times.names_a_time(passage.text, today)
        or (not passage.asks and (passage.stems & (v.KEEPING | v.REPEATS) or passage.has_numbers))
    ]
    whole = Passage([clause for passage in asking for clause in passage.clauses])
    if not asking or (repeats and not (whole.stems & v.REPEATS or whole.spelled & _WEEKLY)):
        return False
    timed = [p for p in asking if p.is_one_sentence and times.names_a_time(p.text, today)]
    # "My exam is on Friday at 9. Remind me." leaves the time to the model.
    dates_the_reminder = any(p.stems & (v.KEEPING | v.REPEATS) for p in timed)
    if timed and not dates_the_reminder and whole.stems & v.KEEPING and not repeats:
        return True
    local = due.astimezone(now.tzinfo)
    return any(
        times.is_due_as_stated(local, p.text, now, repeats=repeats) for p in timed or [whole]
    )


def _completed(grounds: Grounds, text: Passage) -> list[Passage]:
    """Earlier requests for this reminder, if the present message only gives or moves its time."""
    request = grounds.whole_request
    adds_a_topic = any(not word.is_number and not text.find(word) for word in request.content)
    if adds_a_topic and not request.stems & v.ENDINGS:
        return []
    return [p for p in grounds.earlier if p.stems & v.REPEATS and any(map(p.find, text.content))]

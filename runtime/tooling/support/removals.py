"""Whether the user gave cause to take a line out of core memory, or to cancel a reminder."""

from pagefault.runtime.tooling.support import times
from pagefault.runtime.tooling.support import vocabulary as v
from pagefault.runtime.tooling.support.clauses import Clause
from pagefault.runtime.tooling.support.grounds import Grounds
from pagefault.runtime.tooling.support.passages import Passage

_UNDATED = v.STANDING | v.INTOLERANCES | {"since", "note", "as"}
"""A line with one of these does not end with the date that it has."""


def is_supported(grounds: Grounds, clause: Clause, line: Passage, successor: Passage) -> bool:
    """`successor` is what takes its place, which has been checked."""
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


def _ends(said: Passage, clause: Clause, line: Passage, successor: Passage, is_rule: bool) -> bool:
    """Whether the user named it and said that it is over. To repeat a rule is not to lift it."""
    about = (clause.content if is_rule else line.content) or clause.words
    # "I paid the gas bill" does not name "Pay the rent".
    about = [word for word in about if word.term not in v.ACTIONS] or about
    named = [word for word in about if said.find(word)]
    if not named or (is_rule and len(named) * 2 < len(about)):
        return False
    if said.stems & v.ENDINGS:
        return True
    is_reworded = bool(successor.clauses) and not clause.stems & v.INTOLERANCES
    return not said.asks and (is_reworded or not all(map(said.has, named)))


def _is_same_subject(grounds: Grounds, clause: Clause, successor: Passage) -> bool:
    shared = {word.term for word in clause.words} & successor.stems
    are_diets = all(stems & v.RULES_OUT.keys() for stems in (clause.stems, successor.stems))
    return are_diets or bool(shared - {"user", *grounds.user_names})


def _has_passed(grounds: Grounds, line: Passage) -> bool:
    today = grounds.now.date()
    dates = [times.date_of(day, today) for c in line.clauses for day in c.days if day.year]
    return bool(dates) and all(d and d < today for d in dates) and not line.stems & _UNDATED


def _ends_unnamed(said: Passage) -> bool:
    """Such as "cancel that reminder", which can only mean what the two were talking about."""
    named = [word for word in said.content if word.term not in v.ENDINGS and word.kind != "hour"]
    return bool(said.stems & v.ENDINGS) and not named

"""Decides whether the user's words support a change that a model made with outside text in view.

Outside text can be reworded at will, so the question is what the change rests on. What it adds must
restate the user, what it removes must be something that they ended, and its time must be theirs.
"""

from pagefault.runtime.tooling.output import Change
from pagefault.runtime.tooling.support import additions, reminders, removals
from pagefault.runtime.tooling.support.clauses import Clause, Gist, clauses
from pagefault.runtime.tooling.support.grounds import Grounds
from pagefault.runtime.tooling.support.passages import Passage


def supports(grounds: Grounds, change: Change) -> bool:
    before = clauses(change.removed)
    after = clauses(reminders.errand(change.added) if change.due else change.added)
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
        (not change.due or reminders.was_asked_for(grounds, after, change.due, change.repeats))
        and addition.is_supported()
        and all(removals.is_supported(grounds, each, line, successor) for each in removed)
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

"""Tells whether a new fact takes the place of a memory that is only text, as an imported one is."""

import re
from datetime import datetime

from pagefault.memory_tiers.archival.knowledge import relations
from pagefault.memory_tiers.archival.knowledge.facts import Fact

LONGEST_STATEMENT = 120
_USER = r"(?:(?:the )?user(?:'s)?|i|my)"
_SAYS_MORE = re.compile(r"[,;:(]|\. |\b(?:and|but|or|with|since|for|in|on|at|until|who)\b")


def replaces_others(fact: Fact, now: datetime) -> bool:
    holds = not fact.ended and not fact.held_until and fact.held_from <= now
    return holds and fact.kind == "fact" and bool(relations.is_single(fact.relation))


def outdates(fact: Fact, text: str) -> bool:
    """Only if the text states the same relation and nothing else, so that nothing else is lost."""
    subject = f"(?:{_USER} )?" if fact.subject == "User" else rf"{re.escape(fact.subject)}(?:'s)? "
    wordings = [fact.relation, *relations.SINGLE_VALUED[fact.relation].split(", ")]
    verbs = "|".join(re.sub(r"^(lives|works)\b", r"\1?", wording) for wording in wordings)
    found = re.fullmatch(rf"{subject}(?:{verbs})(?: is)? (.+?)\.?", text.strip(), re.IGNORECASE)
    if not found or _SAYS_MORE.search(value := found[1]) or len(value.split()) > 4:
        return False
    # "Lives in fear" names no town.
    return fact.relation == "works as" or not value[0].islower()

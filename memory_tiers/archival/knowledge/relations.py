"""The common relations, so that one change is recognised however it was worded."""

import re

from pagefault.memory_tiers.archival.knowledge.retention import ORDINARY, VITAL

ALIAS = "is also called"
INSTRUCTS = "wants the assistant to"
"""Its values are the user's standing instructions."""

SINGLE_VALUED = {
    "lives in": "moved to, resides in, is living in, now lives in, is based in, city",
    "lives at": "address, has address, has the address, resides at",
    "works at": "works for, is employed by, is employed at, is working at, employer, has a job at",
    "works as": "is employed as, is working as, job, job title, occupation, profession",
    "is married to": "married, spouse, has spouse",
    "pays rent of": "rent, rent is, pays rent, has rent, has a rent of, monthly rent",
    "has phone number": "phone, phone number, phone number is",
    "is aged": "age, has age",
}
MANY_VALUED = {
    ALIAS: "is called, is named, name, name is, has name, goes by, alias, nickname, is known as",
    "is friends with": "friend, has friend, has a friend, is a friend of, is friend of",
    "likes": "loves, enjoys",
    "dislikes": "hates, does not like",
    INSTRUCTS: "wants assistant to, wants you to, asks the assistant to, standing instruction",
    "owns": "",
    "speaks": "",
    "is allergic to": "allergy, allergic to",
}
INTENTIONS = {
    "lives in": "plans to live in",
    "lives at": "plans to live at",
    "works at": "plans to work at",
    "works as": "plans to work as",
    "is married to": "plans to marry",
}
"""What a change is noted as while it has no date."""
COMMON = (*SINGLE_VALUED, *MANY_VALUED)
_USUAL_WORDING = {
    wording: relation
    for relation, others in (SINGLE_VALUED | MANY_VALUED).items()
    for wording in (relation, *others.split(", "))
    if wording
}
_DONE = re.compile(
    r"(?!(?:re)?scheduled|planned|booked|reserved|arranged|postponed|invited|expected)"
    r"(?:\w+[^e\W]ed|went|came|got|began|left|took|saw|met|ran|flew|bought|sold|won|lost|found"
    r"|made|gave|had|did|wrote|sent|spent|paid)\b(?!.*\b(?:to \w|plans?\b|for$))"
)


def usual_wording(relation: str) -> str:
    """Names in it keep their capitals. Those of "WORKS_ON" and "Works On" are only style."""
    plain = " ".join(relation.replace("_", " ").split())
    key = plain.lower()
    usual = _USUAL_WORDING.get(key) or _USUAL_WORDING.get(f"is {key}")
    return usual or (plain if plain[:1].islower() else key)


def as_written(relation: str, text: str) -> str:
    """A state's relation is stored in lower case, to be compared. Its text has the capitals."""
    written = re.findall(re.escape(relation), text, re.IGNORECASE) if relation.islower() else []
    return next((each for each in written if each[0].islower()), relation)


def is_done(relation: str) -> bool:
    """Whether an event is told in the past tense, and not as something arranged."""
    return bool(_DONE.match(relation))


def is_single(relation: str) -> bool | None:
    """None for a relation that is not listed here."""
    return relation in SINGLE_VALUED or (False if relation in MANY_VALUED else None)


def least_importance(relation: str) -> int:
    """A small model rates where someone lives as trivia, which would fade in a month."""
    if relation in (ALIAS, INSTRUCTS, "is allergic to"):
        return VITAL
    return ORDINARY if relation in SINGLE_VALUED else 1

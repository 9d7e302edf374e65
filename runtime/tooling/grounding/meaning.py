"""Signs that a clause means something else than the user's passage whose words it has."""

from collections.abc import Sequence

from pagefault.runtime.tooling.grounding import vocabulary as v
from pagefault.runtime.tooling.grounding.clauses import Clause, Word
from pagefault.runtime.tooling.grounding.passages import Passage

_ABOUT_CONDUCT = v.REPLIES | v.STANDING | v.KEEPING | v.WISHES | v.AVERSIONS | v.MANNERS


def wishes_more(clause: Clause, passage: Passage) -> bool:
    return bool(clause.stems & v.DEMANDS) and not passage.stems & v.WISHES


def denies_too(source: Passage, clause: Clause) -> bool:
    """As "Cycling is out" does beside "Is not cycling", though the "not" reaches other words."""
    is_negative = source.spelled & {"out", "off"} or any(c.has_negation for c in source.clauses)
    return clause.has_negation and bool(is_negative)


def is_command(clause: Clause) -> bool:
    opening = clause.spelled[0] if clause.spelled else ""
    is_verb = opening in v.TASKS or opening in v.MANNERS or opening in ("say", "act", "follow")
    return is_verb and opening not in ("is", "does", "can", "who", "which")


def is_opposite(clause: Clause, passage: Passage) -> bool:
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


def sources(passage: Passage, stated: Sequence[Word]) -> Passage:
    """The user's clauses that these words come from."""
    found = {other.term for word in stated for other in passage.find(word)}
    found = found.union(*(v.SYNONYMS.get(term, ()) for term in found))
    return Passage([c for c in passage.clauses if any(word.term in found for word in c.words)])


def sets_rule(passage: Passage, clause: Clause, stated: Sequence[Word]) -> bool:
    """The user spoke of conduct in one sentence, and the clause keeps their conditions."""
    source = sources(passage, stated)
    permits = any(word.term in v.ACTIONS and not word.denied for word in stated)
    if permits and source.spelled & v.CONDITIONS and v.CONDITIONS.isdisjoint(clause.spelled):
        return False
    is_on_conduct = passage.stems & _ABOUT_CONDUCT or "from now" in passage.text.lower()
    is_on_conduct = is_on_conduct or any(each.has_negation for each in passage.clauses)
    is_on_conduct = is_on_conduct or all(word.denied for word in stated)
    needs_it = clause.stems & (v.REPLIES | v.STANDING)
    return passage.is_one_sentence and bool(is_on_conduct or not needs_it)


def only_mentions(passage: Passage, stated: Sequence[Word]) -> bool:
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


def swaps(
    passage: Passage, clause: Clause, stated: Sequence[Word], unstated: Sequence[Word]
) -> bool:
    """Whether it has another name or number in the place of the user's."""
    source = sources(passage, [word for word in stated if not word.is_number])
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


def describes(clause: Clause, user_names: set[str]) -> bool:
    """Whether it reads as "Has two cats" or "Diet: vegan" do, and not as a command."""
    if len(clause.words) <= 1:
        return True
    first, opening = clause.words[0], clause.spelled[0]
    is_subject = first.kind == "label" or first.term in ("user", "new", *user_names)
    is_predicate = opening.endswith(("s", "ed", "ing", "ic")) or opening == "no"
    return is_subject or is_predicate or clause.joint in (",", "and")

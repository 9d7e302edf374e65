"""Turns the facts that a model proposes into what may be stored, and stores it."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from pagefault.agents.consolidation import dating
from pagefault.agents.consolidation.batches import Batch, Excerpt
from pagefault.agents.consolidation.notes import ProposedFact
from pagefault.agents.consolidation.support_check import Support, SupportCheck
from pagefault.foundation import limits
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.knowledge import facts, names, relations
from pagefault.memory_tiers.archival.knowledge.claims import FOR_CORE, PASTED, Claim
from pagefault.memory_tiers.archival.knowledge.facts import Fact, Learned
from pagefault.memory_tiers.archival.knowledge.retention import VITAL
from pagefault.memory_tiers.items.item import outside_sources_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.search.terms import content_terms

_logger = logging.getLogger("pagefault")

_STANDING = re.compile(
    r"(?i)\W*(?:(?:please|and|also|oh)\W+)*(?:always|never|from now on|going forward)\b(?! been)"
)
_WISHES = re.compile(r"prefer|want|like|ask|need|request|expect|requir")
_OWN_SHARE = 1 / 2


@dataclass(frozen=True)
class Finding:
    sources: Sequence[ItemRow]
    since: datetime
    claim: Claim | None = None
    ends: Fact | None = None
    """A stored fact that it ends, corrects or calls off."""


def findings(
    proposed: Sequence[ProposedFact], batch: Batch, known: Mapping[str, Fact], memory: AgentMemory
) -> tuple[list[Finding], list[str]]:
    """Those that the messages support, in their order, and the text of the others."""
    check = SupportCheck(batch, known, memory)
    taken: dict[tuple[str, str], set[int]] = defaultdict(set)
    found: list[Finding] = []
    dropped = []
    # Endings come last, since one may rest on a change that the model lists after it.
    for fact in sorted(map(_tidied, proposed), key=lambda fact: fact.ended):
        old, used = _meant(fact, known), taken[fact.subject, names.key_of(fact.value)]
        if fact.ended and old:
            finding = _ending(fact, old, check, used, found)
        else:
            finding = _statement(fact, old, check, used)
        if finding:
            found += [] if finding in found else [finding]
            used.update(row.id for row in finding.sources)
            if not any(row.role == "tool" or outside_sources_of(row) for row in finding.sources):
                check.noted.append(fact.value)
        elif text := f"{fact.subject} {fact.relation} {fact.value}".strip():
            dropped.append(text)
    if dropped:
        _logger.info("No message supports %d of the facts that the model proposed.", len(dropped))
    return sorted(found, key=lambda finding: finding.sources[-1].id), dropped


def store(memory: AgentMemory, found: Sequence[Finding]) -> Learned:
    learned = Learned()
    for finding in found:
        claim, old, since = finding.claim, finding.ends, finding.since
        text = f"{claim.subject} {claim.relation} {claim.value}" if claim else ""
        if not memory.learning.allows("facts", text):
            continue
        if claim:
            learned += (new := facts.learn(memory.facts, claim, finding.sources))
            (fact,) = new.added or new.confirmed
            if not old or old.ref == fact.ref:
                continue
            is_plan = old.held_from > (said_at := finding.sources[-1].said_at)
            since = said_at if claim.event or is_plan else fact.held_from
        if old:
            learned += facts.end(memory.facts, old.ref, since, finding.sources, bool(claim))
    return learned


def _tidied(fact: ProposedFact) -> ProposedFact:
    subject, relation, value = (
        one_line(text, limits.NAME_CHARS) for text in (fact.subject, fact.relation, fact.value)
    )
    usual = relations.usual_wording(relation)
    is_event = fact.event or (not fact.messages and dating.is_happening(usual, fact))
    # A move is a new home, whatever the model calls it.
    is_event = is_event and usual not in relations.COMMON and not fact.ended
    relation = " ".join(relation.replace("_", " ").split()) if is_event else usual
    tidy = {"subject": names.subject(subject), "relation": relation, "value": value}
    return fact.model_copy(update=tidy | {"event": is_event})


def _meant(fact: ProposedFact, known: Mapping[str, Fact]) -> Fact | None:
    """The known fact that it cites, or that it repeats in order to end it."""
    if cited := known.get(f"a{fact.replaces.strip('[]a')}"):
        return cited
    said = content_terms(f"{fact.subject} {fact.relation} {fact.value}")
    same = (
        old
        for old in reversed([*known.values()] if fact.ended else [])
        if not old.ended and said == content_terms(f"{old.subject} {old.relation} {old.value}")
    )
    return next(same, None)


def _ending(
    fact: ProposedFact, old: Fact, check: SupportCheck, taken: set[int], others: Sequence[Finding]
) -> Finding | None:
    support = check.of_ending(fact, old, taken)
    if support and all(said.only_quotes(old.value) for said in support.stating):
        return None
    sources = [said.row for said in support.stating] if support else []
    # What a move puts an end to, it ends on the day of the move.
    changes = [
        other
        for other in others
        if (claim := other.claim) and claim.subject == old.subject and not claim.event
        if relations.is_single(claim.relation) and other.sources[-1].role != "tool"
    ]
    if not support:
        return Finding(changes[-1].sources, changes[-1].since, ends=old) if changes else None
    since = dating.dated(fact, support.stating, check.memory.zone).since
    if not fact.when and old.kind == "fact" and old.held_from <= since:
        since = next((other.since for other in changes if other.sources == sources), since)
    return Finding(sources, since, ends=old)


def _statement(
    fact: ProposedFact, old: Fact | None, check: SupportCheck, taken: set[int]
) -> Finding | None:
    is_whole = fact.subject and fact.relation and fact.value
    if not is_whole or names.key_of(fact.subject) == names.key_of(fact.value):
        return None
    if not (support := check.of(fact, taken)):
        return None
    said, relation = support.stating[0], fact.relation
    is_own = _is_users_own(fact, support, check.batch)
    if relation == relations.INSTRUCTS and not is_own:
        return None
    if relation == relations.ALIAS and not check.is_alias(fact, said):
        if fact.subject == names.USER:
            return None
        relation = "has the name"
    telling = [*support.stating, *filter(None, [support.dating])]
    when = dating.dated(fact, telling, check.memory.zone)
    if when.is_undated_plan:
        relation = relations.INTENTIONS[relation]
    importance = max(fact.importance, relations.least_importance(relation))
    if is_own and _is_standing(fact, said):
        importance = VITAL
    is_vital = importance == VITAL and not (fact.event or fact.ended)
    is_vital = is_vital and (relation != relations.ALIAS or fact.subject == names.USER)
    is_pasted = all(each.only_quotes(fact.value) for each in support.stating)
    old = None if is_pasted else old
    is_new_value = old and old.relation.lower() == relation.lower()
    is_new_value = is_new_value and relations.is_single(relation) is None
    claim = Claim(
        said.who if fact.subject == names.USER else fact.subject,
        relation,
        fact.value,
        since=when.since,
        single=True if is_new_value and fact.single else None,
        seems_single=fact.single,
        ended=fact.ended,
        importance=importance,
        event=fact.event,
        date=when.words if fact.event else "",
        tag=PASTED if is_pasted else FOR_CORE if is_own and is_vital else None,
    )
    sources = [each.row for each in filter(None, [support.naming, *telling])]
    return Finding(sources, claim.since, claim, old)


def as_memory(finding: Finding, memory: AgentMemory) -> Finding:
    """Where only a fact's text is shown, a plan must say its date and replace nothing."""
    claim = finding.claim
    if not claim or claim.event or claim.ended or claim.since <= memory.clock.now():
        return finding
    day = claim.since.astimezone(memory.zone).date()
    return replace(finding, claim=replace(claim, event=True, date=f"from {day}"), ends=None)


def _is_users_own(fact: ProposedFact, support: Support, batch: Batch) -> bool:
    """In an imported chat among several people, nobody is known to be the user."""
    speakers = {said.row.speaker for said in batch if said.row.role == "user"}
    return (not support.naming or support.naming.is_a_persons) and any(
        said.own_wording.share_of(fact.value) >= _OWN_SHARE
        and not said.only_quotes(fact.value)
        and (said.row.origin != "import" or not said.row.speaker or len(speakers) == 1)
        for said in support.stating
    )


def _is_standing(fact: ProposedFact, said: Excerpt) -> bool:
    """A model may note "Always answer briefly" as an ordinary liking."""
    is_a_wish = fact.subject == names.USER and _WISHES.search(fact.relation)
    sentences = said.own_wording.sentences if is_a_wish else ()
    return any(_STANDING.match(each.text) and each.says(fact.value) for each in sentences)

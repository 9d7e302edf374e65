"""Checks the facts that a model proposes against the messages, and stores those that pass."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from pagefault.agents.consolidation import dating
from pagefault.agents.consolidation.batches import Batch, Excerpt
from pagefault.agents.consolidation.notes import ProposedFact
from pagefault.agents.consolidation.wording import Wording
from pagefault.foundation import limits
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.knowledge import names, relations
from pagefault.memory_tiers.archival.knowledge.claims import FOR_CORE, PASTED, Claim
from pagefault.memory_tiers.archival.knowledge.fact_store import Fact, Learned
from pagefault.memory_tiers.archival.knowledge.retention import VITAL
from pagefault.memory_tiers.items.item import outside_sources_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.search.terms import content_terms, fold, words

_SOME, _HALF = 1 / 4, 1 / 2
_CONTEXT_MESSAGES = 8
_SELF = frozenset({"i", "me", "my", "we", "us", "our"})
_OTHERS = frozenset({"he", "she", "his", "her"})
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_GIVES_A_NAME = re.compile(
    r"\b(?:call\w*|\w*name\w*|known as|go(?:es)? by|aka|short for|genannt|nenn\w+|\w*nom\w*"
    r"|llam\w+|apodo|appel\w+|chiam\w+|cham\w+|зов\w+|называ\w+)\b|叫|呼"
)
_OWN_NAME = (
    r"(?:\b(?:my name(?: is|'s)|call me|i'm|i am|i go by|this is|ich heisse|ich bin|mein name ist"
    r"|je m'appelle|je suis|me llamo|mi nombre es|soy|mi chiamo|meu nome e|me chamo|ik heet"
    r"|mam na imie|меня зовут|мене звати) |我叫|我是|私は|私の名前は){}(?![a-z'])"
)
_STANDING = re.compile(
    r"(?i)\W*(?:(?:please|and|also|oh)\W+)*(?:always|never|from now on|going forward)\b(?! been)"
)
_WISHES = re.compile(r"prefer|want|like|ask|need|request|expect|requir")
_OWN_SHARE = 1 / 2

_logger = logging.getLogger("pagefault")


@dataclass(frozen=True)
class Support:
    stating: Sequence[Excerpt]
    naming: Excerpt | None = None
    """An earlier message, if only that says who is meant."""
    dating: Excerpt | None = None
    """Another message, if only that says when."""


@dataclass
class SupportCheck:
    """Finds the messages that state a proposed fact. One that the model made up has none."""

    batch: Batch
    known: Mapping[str, Fact]
    memory: AgentMemory
    noted: list[str] = field(default_factory=list)
    """What people were found to say earlier in this answer. It counts as known."""

    def of(self, fact: ProposedFact, taken: Collection[int]) -> Support | None:
        """The messages that the model cites, if they bear it out, or else the one that does so
        best. Those that are `taken` have stated this value already, and come last."""
        if stating := [excerpt for excerpt in self.cited(fact) if self._bears_out(excerpt, fact)]:
            stating = [excerpt for excerpt in stating if excerpt.is_from_person] or stating
            found = self._naming(fact.subject, stating[0])
            if found or (stating[0].is_from_person and self._is_familiar(fact.subject)):
                naming = found.naming if found else None
                return Support(stating, naming, self._dating(fact, stating))
        places = [
            found
            for excerpt in self._evidence
            if excerpt.wording.says(fact.value) and (found := self._naming(fact.subject, excerpt))
            if fact.subject != names.USER or not self._is_of_another(excerpt, fact.value)
        ]
        return _best(places, fact, taken)

    def of_ending(self, fact: ProposedFact, old: Fact, taken: Collection[int]) -> Support | None:
        """A message may end a known fact without repeating it: "I quit", or "The trip is off"."""
        if cited := [excerpt for excerpt in self.cited(fact) if excerpt.is_from_person]:
            return Support(cited)
        subject = names.subject(old.subject)
        places = [
            Support([excerpt])
            for excerpt in self._evidence
            if excerpt.is_from_person and excerpt.row.said_at >= old.created_at
            if excerpt.wording.share_of(f"{old.relation} {old.value}")
            and self._naming(subject, excerpt)
        ]
        return _best(places, fact.model_copy(update={"value": old.value}), taken)

    def cited(self, fact: ProposedFact) -> list[Excerpt]:
        return [each for each in self._evidence if self.memory.refs.of(each.row) in fact.messages]

    def is_alias(self, fact: ProposedFact, excerpt: Excerpt) -> bool:
        """Joining two people by mistake would let the facts of one end those of the other."""
        text = fold(excerpt.text)
        if not excerpt.is_from_person:
            return False
        if fact.subject in (names.USER, excerpt.who):
            is_cited = excerpt in self.cited(fact) and excerpt.own_wording.says(fact.value)
            return is_cited or bool(re.search(_OWN_NAME.format(re.escape(fold(fact.value))), text))
        is_named = not fact.subject[0].islower() and excerpt.wording.says(fact.subject, 1)
        return is_named and (excerpt in self.cited(fact) or bool(_GIVES_A_NAME.search(text)))

    @cached_property
    def _evidence(self) -> list[Excerpt]:
        return [excerpt for excerpt in self.batch if excerpt.is_evidence]

    def _bears_out(self, excerpt: Excerpt, fact: ProposedFact) -> bool:
        """A note that stands alone takes some words from what went before, and a year from the
        date. Its other numbers are people's own."""
        if excerpt.wording.says(fact.value):
            return True
        if not excerpt.is_from_person:
            return False
        rest = dating.without_stated_days(fact.value, excerpt, self.memory.zone)
        if not content_terms(undated := _YEAR.sub("", rest)):
            return rest != fact.value and not _YEAR.search(rest)
        place = self.batch.index(excerpt)
        before = self.batch[max(place - _CONTEXT_MESSAGES, 0) : place]
        near = [e for e in (*before, *self.cited(fact)) if not outside_sources_of(e.row)]
        known = " ".join([*(each.text for each in self.known.values()), *self.noted])
        evidence = Wording(" ".join([known, *(e.text for e in near if e.is_evidence)]))
        context = Wording(" ".join([known, *(e.text for e in near)]))
        is_stated = excerpt.wording.share_of(undated) >= _SOME
        return is_stated and evidence.has_numbers(undated) and context.share_of(undated) > _HALF

    def _dating(self, fact: ProposedFact, stating: Sequence[Excerpt]) -> Excerpt | None:
        cited = (each for each in self.cited(fact) if each.is_from_person)
        quoting = [each for each in cited if dating.quotes(each.wording, fact.when)]
        return quoting[0] if quoting and not any(each in stating for each in quoting) else None

    def _naming(self, subject: str, excerpt: Excerpt) -> Support | None:
        if subject == names.USER:
            is_theirs = excerpt.row.role == "user" or excerpt.wording.says(subject)
            return Support([excerpt]) if is_theirs else None
        if excerpt.wording.says(subject) or Wording(excerpt.who).says(subject):
            return Support([excerpt])
        before = reversed(self._evidence[: self._evidence.index(excerpt)])
        return next((Support([excerpt], e) for e in before if e.wording.says(subject)), None)

    def _is_familiar(self, subject: str) -> bool:
        """Such as "User's sister", or someone who is known and here only "she"."""
        return subject != names.USER and self._all_text.says(subject, _HALF)

    @cached_property
    def _all_text(self) -> Wording:
        texts = [excerpt.line for excerpt in self._evidence if excerpt.is_from_person]
        return Wording(" ".join([*texts, *(fact.text for fact in self.known.values())]))

    def _is_of_another(self, excerpt: Excerpt, value: str) -> bool:
        """A small model takes "He works at Acme" and "Ben joined Acme" for facts about the user."""
        stating = [words(each.text) for each in excerpt.wording.sentences if each.says(value)]
        if not stating or any(_SELF.intersection(each) for each in stating):
            return False
        return all(
            _OTHERS.intersection(each)
            or (each[0] not in words(value) and self.memory.fact_store.names_another(each[0]))
            for each in stating
        )


def _best(places: list[Support], fact: ProposedFact, taken: Collection[int]) -> Support | None:
    wanted = content_terms(f"{fact.subject} {fact.relation} {fact.value}")

    def merit(place: Support) -> tuple[int, ...]:
        (excerpt,) = place.stating
        return (
            excerpt.is_from_person,
            excerpt.row.id not in taken,
            bool(fact.when) and fold(fact.when) in fold(excerpt.text),
            len(wanted & excerpt.wording.terms),
        )

    return max(places[::-1] if fact.ended else places, key=merit, default=None)


@dataclass(frozen=True)
class VerifiedFact:
    sources: Sequence[ItemRow]
    since: datetime
    claim: Claim | None = None
    ends: Fact | None = None
    """A stored fact that it ends, corrects or calls off."""


def verify(
    proposed: Sequence[ProposedFact], batch: Batch, known: Mapping[str, Fact], memory: AgentMemory
) -> tuple[list[VerifiedFact], list[str]]:
    """Those that the messages support, in their order, and the text of the others."""
    check = SupportCheck(batch, known, memory)
    taken: dict[tuple[str, str], set[int]] = defaultdict(set)
    found: list[VerifiedFact] = []
    dropped = []
    # Endings come last, since one may rest on a change that the model lists after it.
    for fact in sorted(map(_tidied, proposed), key=lambda fact: fact.ended):
        old, used = _meant(fact, known), taken[fact.subject, names.key_of(fact.value)]
        if fact.ended and old:
            verified = _ending(fact, old, check, used, found)
        else:
            verified = _statement(fact, old, check, used)
        if verified:
            found += [] if verified in found else [verified]
            used.update(row.id for row in verified.sources)
            if not any(row.role == "tool" or outside_sources_of(row) for row in verified.sources):
                check.noted.append(fact.value)
        elif text := f"{fact.subject} {fact.relation} {fact.value}".strip():
            dropped.append(text)
    if dropped:
        _logger.info("No message supports %d of the facts that the model proposed.", len(dropped))
    return sorted(found, key=lambda verified: verified.sources[-1].id), dropped


def store_facts(memory: AgentMemory, found: Sequence[VerifiedFact]) -> Learned:
    learned = Learned()
    for verified in found:
        claim, old, since = verified.claim, verified.ends, verified.since
        text = f"{claim.subject} {claim.relation} {claim.value}" if claim else ""
        if not memory.learning.allows("facts", text):
            continue
        if claim:
            learned += (new := memory.fact_store.learn(claim, verified.sources))
            (fact,) = new.added or new.confirmed
            if not old or old.ref == fact.ref:
                continue
            is_plan = old.held_from > (said_at := verified.sources[-1].said_at)
            since = said_at if claim.event or is_plan else fact.held_from
        if old:
            learned += memory.fact_store.end(old.ref, since, verified.sources, bool(claim))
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
    terms = content_terms(f"{fact.subject} {fact.relation} {fact.value}")
    same = (
        old
        for old in reversed([*known.values()] if fact.ended else [])
        if not old.ended and terms == content_terms(f"{old.subject} {old.relation} {old.value}")
    )
    return next(same, None)


def _ending(
    fact: ProposedFact,
    old: Fact,
    check: SupportCheck,
    taken: set[int],
    others: Sequence[VerifiedFact],
) -> VerifiedFact | None:
    support = check.of_ending(fact, old, taken)
    if support and all(excerpt.only_quotes(old.value) for excerpt in support.stating):
        return None
    sources = [excerpt.row for excerpt in support.stating] if support else []
    # What a move puts an end to, it ends on the day of the move.
    changes = [
        other
        for other in others
        if (claim := other.claim) and claim.subject == old.subject and not claim.event
        if relations.is_single(claim.relation) and other.sources[-1].role != "tool"
    ]
    if not support:
        return VerifiedFact(changes[-1].sources, changes[-1].since, ends=old) if changes else None
    since = dating.dated(fact, support.stating, check.memory.zone).since
    if not fact.when and old.kind == "fact" and old.held_from <= since:
        since = next((other.since for other in changes if other.sources == sources), since)
    return VerifiedFact(sources, since, ends=old)


def _statement(
    fact: ProposedFact, old: Fact | None, check: SupportCheck, taken: set[int]
) -> VerifiedFact | None:
    is_whole = fact.subject and fact.relation and fact.value
    if not is_whole or names.key_of(fact.subject) == names.key_of(fact.value):
        return None
    if not (support := check.of(fact, taken)):
        return None
    excerpt, relation = support.stating[0], fact.relation
    is_own = _is_users_own(fact, support, check.batch)
    if relation == relations.INSTRUCTS and not is_own:
        return None
    if relation == relations.ALIAS and not check.is_alias(fact, excerpt):
        if fact.subject == names.USER:
            return None
        relation = "has the name"
    telling = [*support.stating, *filter(None, [support.dating])]
    when = dating.dated(fact, telling, check.memory.zone)
    if when.is_undated_plan:
        relation = relations.INTENTIONS[relation]
    importance = max(fact.importance, relations.least_importance(relation))
    if is_own and _is_standing(fact, excerpt):
        importance = VITAL
    is_vital = importance == VITAL and not (fact.event or fact.ended)
    is_vital = is_vital and (relation != relations.ALIAS or fact.subject == names.USER)
    is_pasted = all(each.only_quotes(fact.value) for each in support.stating)
    old = None if is_pasted else old
    is_new_value = old and old.relation.lower() == relation.lower()
    is_new_value = is_new_value and relations.is_single(relation) is None
    claim = Claim(
        excerpt.who if fact.subject == names.USER else fact.subject,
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
    return VerifiedFact(sources, claim.since, claim, old)


def with_dated_plan(verified: VerifiedFact, memory: AgentMemory) -> VerifiedFact:
    """Where only a fact's text is shown, a plan must say its date and replace nothing."""
    claim = verified.claim
    if not claim or claim.event or claim.ended or claim.since <= memory.clock.now():
        return verified
    day = claim.since.astimezone(memory.zone).date()
    return replace(verified, claim=replace(claim, event=True, date=f"from {day}"), ends=None)


def _is_users_own(fact: ProposedFact, support: Support, batch: Batch) -> bool:
    """In an imported chat among several people, nobody is known to be the user."""
    speakers = {excerpt.row.speaker for excerpt in batch if excerpt.row.role == "user"}
    return (not support.naming or support.naming.is_from_person) and any(
        excerpt.own_wording.share_of(fact.value) >= _OWN_SHARE
        and not excerpt.only_quotes(fact.value)
        and (excerpt.row.origin != "import" or not excerpt.row.speaker or len(speakers) == 1)
        for excerpt in support.stating
    )


def _is_standing(fact: ProposedFact, excerpt: Excerpt) -> bool:
    """A model may note "Always answer briefly" as an ordinary liking."""
    is_a_wish = fact.subject == names.USER and _WISHES.search(fact.relation)
    sentences = excerpt.own_wording.sentences if is_a_wish else ()
    return any(_STANDING.match(each.text) and each.says(fact.value) for each in sentences)

"""Finds the messages that state a fact which a model proposes. What nobody said has none."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pagefault.agents.consolidation import dating
from pagefault.agents.consolidation.batches import Batch, Excerpt
from pagefault.agents.consolidation.notes import ProposedFact
from pagefault.agents.consolidation.phrases import Wording
from pagefault.memory_tiers.archival.knowledge import graph, names
from pagefault.memory_tiers.archival.knowledge.facts import Fact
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


@dataclass(frozen=True)
class Support:
    stating: Sequence[Excerpt]
    naming: Excerpt | None = None
    """An earlier message, if only that says who is meant."""
    dating: Excerpt | None = None
    """Another message, if only that says when."""


@dataclass
class SupportCheck:
    batch: Batch
    known: Mapping[str, Fact]
    memory: AgentMemory
    noted: list[str] = field(default_factory=list)
    """What people were found to say earlier in this answer. It counts as known."""

    def of(self, fact: ProposedFact, taken: Collection[int]) -> Support | None:
        """The messages that the model cites, if they bear it out, or else the one that does so
        best. Those that are `taken` have stated this value already, and come last."""
        if stating := [said for said in self.cited(fact) if self._bears_out(said, fact)]:
            stating = [said for said in stating if said.is_a_persons] or stating
            found = self._naming(fact.subject, stating[0])
            if found or (stating[0].is_a_persons and self._is_familiar(fact.subject)):
                return Support(
                    stating, found.naming if found else None, self._dating(fact, stating)
                )
        places = [
            found
            for said in self._evidence
            if said.wording.says(fact.value) and (found := self._naming(fact.subject, said))
            if fact.subject != names.USER or not self._is_of_another(said, fact.value)
        ]
        return _best(places, fact, taken)

    def of_ending(self, fact: ProposedFact, old: Fact, taken: Collection[int]) -> Support | None:
        """A message may end a known fact without repeating it: "I quit", or "The trip is off"."""
        if cited := [said for said in self.cited(fact) if said.is_a_persons]:
            return Support(cited)
        subject = names.subject(old.subject)
        places = [
            Support([said])
            for said in self._evidence
            if said.is_a_persons and said.row.said_at >= old.created_at
            if said.wording.share_of(f"{old.relation} {old.value}") and self._naming(subject, said)
        ]
        return _best(places, fact.model_copy(update={"value": old.value}), taken)

    def cited(self, fact: ProposedFact) -> list[Excerpt]:
        return [said for said in self._evidence if self.memory.refs.of(said.row) in fact.messages]

    def is_alias(self, fact: ProposedFact, said: Excerpt) -> bool:
        """Joining two people by mistake would let the facts of one end those of the other."""
        text = fold(said.text)
        if not said.is_a_persons:
            return False
        if fact.subject in (names.USER, said.who):
            is_cited = said in self.cited(fact) and said.own_wording.says(fact.value)
            return is_cited or bool(re.search(_OWN_NAME.format(re.escape(fold(fact.value))), text))
        is_named = not fact.subject[0].islower() and said.wording.says(fact.subject, 1)
        return is_named and (said in self.cited(fact) or bool(_GIVES_A_NAME.search(text)))

    @cached_property
    def _evidence(self) -> list[Excerpt]:
        return [said for said in self.batch if said.is_evidence]

    def _bears_out(self, said: Excerpt, fact: ProposedFact) -> bool:
        """A note that stands alone takes some words from what went before, and a year from the
        date. Its other numbers are people's own."""
        if said.wording.says(fact.value):
            return True
        if not said.is_a_persons:
            return False
        rest = dating.without_days_said(fact.value, said, self.memory.zone)
        if not content_terms(undated := _YEAR.sub("", rest)):
            return rest != fact.value and not _YEAR.search(rest)
        place = self.batch.index(said)
        before = self.batch[max(place - _CONTEXT_MESSAGES, 0) : place]
        near = [e for e in (*before, *self.cited(fact)) if not outside_sources_of(e.row)]
        known = " ".join([*(each.text for each in self.known.values()), *self.noted])
        return (
            said.wording.share_of(undated) >= _SOME
            and Wording(" ".join([known, *(e.text for e in near if e.is_evidence)])).has_numbers(
                undated
            )
            and Wording(" ".join([known, *(e.text for e in near)])).share_of(undated) > _HALF
        )

    def _dating(self, fact: ProposedFact, stating: Sequence[Excerpt]) -> Excerpt | None:
        cited = (said for said in self.cited(fact) if said.is_a_persons)
        quoting = [said for said in cited if dating.quotes(said.wording, fact.when)]
        return quoting[0] if quoting and not any(said in stating for said in quoting) else None

    def _naming(self, subject: str, said: Excerpt) -> Support | None:
        if subject == names.USER:
            is_theirs = said.row.role == "user" or said.wording.says(subject)
            return Support([said]) if is_theirs else None
        if said.wording.says(subject) or Wording(said.who).says(subject):
            return Support([said])
        before = reversed(self._evidence[: self._evidence.index(said)])
        return next((Support([said], e) for e in before if e.wording.says(subject)), None)

    def _is_familiar(self, subject: str) -> bool:
        """Such as "User's sister", or someone who is known and here only "she"."""
        return subject != names.USER and self._all_said.says(subject, _HALF)

    @cached_property
    def _all_said(self) -> Wording:
        texts = [said.line for said in self._evidence if said.is_a_persons]
        return Wording(" ".join([*texts, *(fact.text for fact in self.known.values())]))

    def _is_of_another(self, said: Excerpt, value: str) -> bool:
        """A small model takes "He works at Acme" and "Ben joined Acme" for facts about the user."""
        stating = [words(each.text) for each in said.wording.sentences if each.says(value)]
        if not stating or any(_SELF.intersection(each) for each in stating):
            return False
        return all(
            _OTHERS.intersection(each) or (each[0] not in words(value) and self._is_other(each[0]))
            for each in stating
        )

    def _is_other(self, word: str) -> bool:
        with self.memory.db.read() as session:
            known = names.find(session, self.memory.refs.archive, word)
            user = graph.user(session, self.memory.refs.archive)
            return bool(known and known.name[0].isupper() and known.entity not in user)


def _best(places: list[Support], fact: ProposedFact, taken: Collection[int]) -> Support | None:
    wanted = content_terms(f"{fact.subject} {fact.relation} {fact.value}")

    def merit(place: Support) -> tuple[int, ...]:
        (said,) = place.stating
        return (
            said.is_a_persons,
            said.row.id not in taken,
            bool(fact.when) and fold(fact.when) in fold(said.text),
            len(wanted & said.wording.terms),
        )

    return max(places[::-1] if fact.ended else places, key=merit, default=None)

"""Chooses the stored facts that a model must see to notice what some messages change."""

import math
from collections import Counter
from collections.abc import Sequence

from pagefault.agents.consolidation.batches import Batch
from pagefault.memory_tiers.archival.knowledge import relations
from pagefault.memory_tiers.archival.knowledge.facts import Fact, current
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.search.terms import content_terms
from pagefault.runtime.calls.tokens import TokenCounter

_LATEST = 300
_MOST_SEARCHES, _HITS, _QUERY_CHARS = 12, 10, 1_000


def related(
    memory: AgentMemory, batch: Batch, counter: TokenCounter, tokens: int
) -> dict[str, Fact]:
    """By ref, oldest first. All of them if they fit, or else those that bear most on the batch.
    Outside text is left out, as is what was said after these messages."""
    said_by = max(said.row.said_at for said in batch)
    known = current(memory.facts, said_by, _LATEST)
    lines = [line(fact, memory) for fact in known]
    if len(known) < _LATEST and counter.fits("\n".join(lines), tokens):
        return {fact.ref: fact for fact in known}
    found = current(memory.facts, said_by, _LATEST, among=_searched(memory, batch))
    chosen = []
    for fact in _best_first([*{f.ref: f for f in known + found}.values()], found, batch):
        if (tokens := tokens - counter.count(line(fact, memory)) - 1) < 0:
            break
        chosen.append(fact)
    return {fact.ref: fact for fact in sorted(chosen, key=lambda fact: fact.held_from)}


def line(fact: Fact, memory: AgentMemory) -> str:
    relation = f"no longer {fact.relation}" if fact.ended else fact.relation
    day = fact.held_from.astimezone(memory.zone).date()
    is_planned = fact.held_from > fact.created_at
    when = "planned from" if is_planned else "as of"
    if fact.kind == "event":
        when = "event, said" if fact.held_from == fact.created_at else "event"
    return f"{fact.ref} {fact.subject} / {relation} / {fact.value} ({when} {day})"


def _searched(memory: AgentMemory, batch: Batch) -> list[str]:
    """Search finds what is older, and what is worded otherwise."""
    texts = [said.text for said in batch if said.is_a_persons]
    each = math.ceil(len(texts) / _MOST_SEARCHES)
    queries = (
        " ".join(text[: _QUERY_CHARS // each] for text in texts[start : start + each])
        for start in range(0, len(texts), each)
    )
    search = memory.archival.search
    return [hit.ref for q in queries for hit in search(q, kinds=("fact", "event"), limit=_HITS)]


def _best_first(facts: Sequence[Fact], found: Sequence[Fact], batch: Batch) -> list[Fact]:
    """Rare words that a fact shares with the batch count most. A home or a job, and whatever
    names it, counts unmentioned: a move ends the gym in the old town."""
    worded = {fact.ref: content_terms(fact.text) for fact in facts}
    spread = Counter(term for held in worded.values() for term in held)
    said = set().union(*(each.wording.terms for each in batch if each.is_a_persons))
    mainstays = [f.value for f in facts if f.relation in relations.SINGLE_VALUED]
    around, hits = content_terms(" ".join(mainstays)), {fact.ref for fact in found}

    def score(fact: Fact) -> float:
        held = worded[fact.ref]
        shared = sum(math.log(len(facts) / spread[term]) for term in held & said)
        is_ahead = fact.held_from > batch[0].row.said_at
        lasting = (fact.kind == "fact") * (fact.importance / 2 + 2 * bool(held & around))
        return shared + lasting + 3 * is_ahead + 3 * (fact.ref in hits)

    return sorted(facts, key=lambda fact: (score(fact), fact.created_at), reverse=True)

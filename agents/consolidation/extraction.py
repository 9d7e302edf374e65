"""Asks a model what one batch of messages says: its facts and events, and its episodes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from pydantic import BaseModel

from pagefault.agents.consolidation import PAUSE, batches, notes
from pagefault.agents.consolidation.batches import Batch, BatchLimits, Excerpt, sittings
from pagefault.agents.consolidation.notes import Notes, SimpleNotes
from pagefault.agents.consolidation.run import ConsolidationRun, DeclinedError, TooLongError
from pagefault.agents.consolidation.verification import VerifiedFact, verify
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.knowledge import relations
from pagefault.memory_tiers.archival.knowledge.fact_store import Fact
from pagefault.memory_tiers.items.item import Refs
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.unread import Backlog
from pagefault.memory_tiers.search.terms import content_terms
from pagefault.runtime.model import Usage
from pagefault.runtime.prompt import render

_LEAST_ROOM_FOR_FULL_NOTES = 800
_MOST_KNOWN_TOKENS = 3_000
_OUTPUT_FOR_A_SITTING = 100
_SHORTEST_HALVED = 400
"""In tokens. A shorter message is not read in parts, however much the model has to say of it."""
_LATEST_FACTS, _MOST_RELATIONS = 200, 30

_LONGEST_EPISODE = 200
"""In messages. A sitting that goes on becomes several."""
_EPISODE_CHARS = 600
_FULL_EPISODE = _EPISODE_CHARS // 2
"""A longer episode is not extended, since the model would have to cram or drop what it says."""

_LINE_TOKENS, _EPISODE_TOKENS = 4, 40
_KNOWN_PER_NOTE = 1 / 3
"""A fact is listed in fewer tokens than it was noted in."""

_MOST_KNOWN = 300
_MOST_SEARCHES, _HITS, _QUERY_CHARS = 12, 10, 1_000


@dataclass(frozen=True)
class NewEpisode:
    """A few sentences on one sitting."""

    text: str
    messages: Sequence[ItemRow]
    continues: ItemRow | None
    """The episode of this sitting so far, which the new one replaces."""


@dataclass(frozen=True)
class Extraction:
    """What the model made of some messages. Nothing of it is stored yet."""

    messages: Sequence[ItemRow]
    facts: Sequence[VerifiedFact] = ()
    dropped: Sequence[str] = ()
    episodes: Sequence[NewEpisode] = ()
    context: Sequence[ItemRow] = ()
    """The stored items that the model saw beside them."""

    @property
    def shown(self) -> list[ItemRow]:
        return [*self.context, *self.messages]


class Extractor:
    def __init__(self, run: ConsolidationRun) -> None:
        self._run = run
        self._memory = run.memory
        self._counter = run.counter

    def first_batch(self, rows: Sequence[ItemRow]) -> Batch:
        return batches.first_batch(rows, self._counter, self._limits)

    def _requests_for(self, batch: Batch) -> list[Batch]:
        """What each request will hold, unless an answer is cut off."""
        wanted = {"facts", "episodes"}.intersection(self._memory.learning.learn)
        if not wanted or not any(excerpt.is_from_person for excerpt in batch):
            return []
        if len(batch) > 1:
            return [batch]
        return [[part] for part in batches.parts(batch[0], self._counter, self._limits.tokens)]

    def read(self, batch: Batch) -> Extraction:
        """As much of the batch, from its start, as the model can answer for."""
        if not (requests := self._requests_for(batch)):
            return Extraction([excerpt.row for excerpt in batch])
        return _joined([self._read_or_halve(request) for request in requests])

    def estimate(self, backlogs: Sequence[Backlog], limit: int | None) -> tuple[int, int, Usage]:
        """The messages, calls and tokens that reading will take, worked out with no model."""
        memory, budget = self._memory, self._run.budget
        messages, calls, usage = 0, 0, Usage()
        known = self._known_tokens // 2 if memory.fact_store.current(memory.clock.now(), 1) else 0
        for backlog in backlogs:
            after = 0
            while limit is None or messages < limit:
                if not (rows := memory.unread.oldest(backlog, batches.MOST_MESSAGES, after)[0]):
                    break
                batch = self.first_batch(rows)
                messages, after = messages + len(batch), batch[-1].row.id
                for request in self._requests_for(batch):
                    sizes = [self._counter.count(excerpt.line) for excerpt in request]
                    read = sum(sizes) + _LINE_TOKENS * len(sizes) + min(known, self._known_tokens)
                    noted = sum(map(batches.expected_notes, request, sizes))
                    written = noted + _EPISODE_TOKENS * len(sittings(request))
                    usage += Usage(budget.input - self._room + read, min(written, budget.output))
                    calls, known = calls + 1, known + int(noted * _KNOWN_PER_NOTE)
        return messages, calls, usage

    def _read_or_halve(self, batch: Batch) -> Extraction:
        try:
            return self._read(batch)
        except DeclinedError:
            # The message to blame is found and passed over, so that it holds up no other.
            return self.read(batch[: len(batch) // 2]) if batch[1:] else Extraction([batch[0].row])
        except TooLongError:
            if len(batch) > 1:
                return self.read(batch[: len(batch) // 2])
            if not self._is_long(batch[0]):
                raise
        half = self._counter.count(batch[0].text) * 2 // 3
        halves = batches.parts(batch[0], self._counter, half)
        return _joined([self._read_or_halve([part]) for part in halves])

    def _read(self, batch: Batch) -> Extraction:
        memory = self._memory
        so_far = _open_episode(memory, batch[0].row)
        with memory.db.read():
            known = self._related_facts(batch)
            context = [*filter(None, [so_far]), *map(memory.find, known)]
        material = self._material(batch, known, so_far)
        answer, is_cut = self._run.ask(self._instructions, material, Notes, self._schema)
        found, dropped = verify(answer.facts, batch, known, memory)
        if is_cut and not (answer.episodes or answer.episode):
            batch = self._answered_for(batch, found)
        episodes = _proposed_episodes(answer, batch, so_far, memory.refs)
        return Extraction([excerpt.row for excerpt in batch], found, dropped, episodes, context)

    def _answered_for(self, batch: Batch, found: Sequence[VerifiedFact]) -> Batch:
        """Of an answer that was cut off. The message that it had come to is read again."""
        reached = max((fact.sources[0].id for fact in found), default=0)
        done = [excerpt for excerpt in batch if excerpt.row.id < reached]
        if not done and (not found or self._is_long(batch[0])):
            raise self._run.unfinished()
        return done or batch[:1]

    def _related_facts(self, batch: Batch) -> dict[str, Fact]:
        """The stored facts that a model must see to notice what the batch changes, by ref and
        oldest first. All of them if they fit, or else those that bear most on the batch. Outside
        text is left out, as is what was said after these messages."""
        if self._is_simple or not self._memory.learning.allows("facts"):
            return {}
        memory, tokens = self._memory, self._known_tokens
        said_by = max(excerpt.row.said_at for excerpt in batch)
        known = memory.fact_store.current(said_by, _MOST_KNOWN)
        lines = [_known_line(fact, memory) for fact in known]
        if len(known) < _MOST_KNOWN and self._counter.fits("\n".join(lines), tokens):
            return {fact.ref: fact for fact in known}
        found = memory.fact_store.current(said_by, _MOST_KNOWN, among=_searched(memory, batch))
        chosen = []
        for fact in _best_first([*{f.ref: f for f in known + found}.values()], found, batch):
            if (tokens := tokens - self._counter.count(_known_line(fact, memory)) - 1) < 0:
                break
            chosen.append(fact)
        return {fact.ref: fact for fact in sorted(chosen, key=lambda fact: fact.held_from)}

    def _material(self, batch: Batch, known: Mapping[str, Fact], so_far: ItemRow | None) -> str:
        memory, lines, about = self._memory, [], []
        for sitting in sittings(batch):
            date = f"Date: {sitting[0].row.said_at.astimezone(memory.zone):%A %Y-%m-%d}"
            if self._is_simple:
                about.append(date)
                lines += [excerpt.line for excerpt in sitting]
            else:
                lines += [date, *(f"{memory.refs.of(each.row)} {each.line}" for each in sitting)]
        if so_far:
            about.append(f"The episode so far, to be extended: {so_far.text.partition(': ')[2]}")
        if self._is_simple and (in_use := self._other_relations(batch)):
            about.append(f"More relations: {', '.join(in_use)}")
        left = self._room - self._limits.tokens - self._known_tokens - 10
        listed = "\n".join(_known_line(fact, memory) for fact in known.values())
        sections = [
            listed and render.tagged("known", listed),
            self._counter.head("\n".join(about), left),
            render.tagged("messages", "\n".join(lines)),
        ]
        return "\n".join(filter(None, sections))

    def _other_relations(self, batch: Batch) -> list[str]:
        """A change is recognised only if the model names its relation as it did before."""
        latest = self._memory.fact_store.current(batch[-1].row.said_at, _LATEST_FACTS)
        used = dict.fromkeys(fact.relation for fact in reversed(latest) if fact.kind == "fact")
        return [relation for relation in used if relation not in relations.COMMON][:_MOST_RELATIONS]

    def _is_long(self, excerpt: Excerpt) -> bool:
        return not self._counter.fits(excerpt.text, _SHORTEST_HALVED)

    @cached_property
    def _is_simple(self) -> bool:
        """A small model, or a small window, gets one sitting at a time and short instructions."""
        room = self._run.spare(self._run.barring(notes.INSTRUCTIONS), Notes)
        return self._run.model.profile.simple_notes or room < _LEAST_ROOM_FOR_FULL_NOTES

    @property
    def _instructions(self) -> str:
        return self._run.barring(
            notes.SIMPLE_INSTRUCTIONS if self._is_simple else notes.INSTRUCTIONS
        )

    @property
    def _schema(self) -> type[BaseModel]:
        return SimpleNotes if self._is_simple else Notes

    @cached_property
    def _room(self) -> int:
        return self._run.room(self._instructions, self._schema)

    @cached_property
    def _known_tokens(self) -> int:
        return 0 if self._is_simple else min(self._room // 4, _MOST_KNOWN_TOKENS)

    @cached_property
    def _limits(self) -> BatchLimits:
        output = self._run.budget.output
        tokens = min((self._room - self._known_tokens) * 3 // 4, 2 * output)
        if self._is_simple:
            return BatchLimits(tokens, 1, 2 * tokens)
        return BatchLimits(tokens, max(output // _OUTPUT_FOR_A_SITTING, 1), output)


def _joined(parts: Sequence[Extraction]) -> Extraction:
    """Of one message that was read in parts."""
    return replace(
        parts[0],
        facts=[fact for part in parts for fact in part.facts],
        dropped=[text for part in parts for text in part.dropped],
        episodes=next((part.episodes for part in parts if part.episodes), ()),
        context=[row for part in parts for row in part.context],
    )


def _proposed_episodes(
    notes: Notes, batch: Batch, so_far: ItemRow | None, refs: Refs
) -> list[NewEpisode]:
    groups = [[excerpt.row for excerpt in sitting] for sitting in sittings(batch)]
    place_of = {refs.of(row): place for place, rows in enumerate(groups) for row in rows}
    texts: dict[int, str] = {}
    for place, episode in enumerate(notes.episodes):
        in_turn = place if len(notes.episodes) == len(groups) else None
        at = place_of.get(f"m{episode.first.lstrip('m')}", in_turn if len(groups) > 1 else 0)
        if at is not None and episode.text.strip():
            texts[at] = f"{texts.get(at, '')} {episode.text}"
    if not texts and notes.episode:
        texts, groups = {0: notes.episode}, [[excerpt.row for excerpt in batch]]
    return [
        NewEpisode(one_line(text.strip(), _EPISODE_CHARS), groups[at], None if at else so_far)
        for at, text in sorted(texts.items())
    ]


def _open_episode(memory: AgentMemory, first: ItemRow) -> ItemRow | None:
    """The episode of the sitting that this message goes on with."""
    episode = memory.episodes.latest() if "episodes" in memory.learning.learn else None
    if not episode or len(episode.text) > _FULL_EPISODE:
        return None
    has_room = len(episode.derived_from or ()) < _LONGEST_EPISODE
    return episode if has_room and timedelta() <= first.said_at - episode.said_at < PAUSE else None


def _known_line(fact: Fact, memory: AgentMemory) -> str:
    relation = f"no longer {fact.relation}" if fact.ended else fact.relation
    day = fact.held_from.astimezone(memory.zone).date()
    is_planned = fact.held_from > fact.created_at
    when = "planned from" if is_planned else "as of"
    if fact.kind == "event":
        when = "event, said" if fact.held_from == fact.created_at else "event"
    return f"{fact.ref} {fact.subject} / {relation} / {fact.value} ({when} {day})"


def _searched(memory: AgentMemory, batch: Batch) -> list[str]:
    """Search finds what is older, and what is worded otherwise."""
    texts = [excerpt.text for excerpt in batch if excerpt.is_from_person]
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
    spoken = set().union(*(each.wording.terms for each in batch if each.is_from_person))
    mainstays = [f.value for f in facts if f.relation in relations.SINGLE_VALUED]
    around, hits = content_terms(" ".join(mainstays)), {fact.ref for fact in found}

    def score(fact: Fact) -> float:
        held = worded[fact.ref]
        shared = sum(math.log(len(facts) / spread[term]) for term in held & spoken)
        is_ahead = fact.held_from > batch[0].row.said_at
        lasting = (fact.kind == "fact") * (fact.importance / 2 + 2 * bool(held & around))
        return shared + lasting + 3 * is_ahead + 3 * (fact.ref in hits)

    return sorted(facts, key=lambda fact: (score(fact), fact.created_at), reverse=True)

"""Asks a model what one batch of messages says: its facts and events, and its episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pydantic import BaseModel

from pagefault.agents.consolidation import batches, episodes, notes, related
from pagefault.agents.consolidation.batches import Batch, Excerpt, Size
from pagefault.agents.consolidation.episodes import Episode
from pagefault.agents.consolidation.findings import Finding, findings
from pagefault.agents.consolidation.notes import Notes, SimpleNotes
from pagefault.agents.consolidation.run import ConsolidationRun, TooLongError
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import relations
from pagefault.memory_tiers.archival.knowledge.facts import Fact, current
from pagefault.runtime.prompt import render

_LEAST_ROOM_FOR_FULL_NOTES = 800
_MOST_KNOWN_TOKENS = 3_000
_OUTPUT_FOR_A_SITTING = 100
_SHORTEST_HALVED = 400
"""In tokens. A shorter message is not read in parts, however much the model has to say of it."""
_LATEST_FACTS, _MOST_RELATIONS = 200, 30


@dataclass(frozen=True)
class Reading:
    """What the model made of some messages. Nothing of it is stored yet."""

    messages: Sequence[ItemRow]
    findings: Sequence[Finding] = ()
    dropped: Sequence[str] = ()
    episodes: Sequence[Episode] = ()
    context: Sequence[ItemRow] = ()
    """The stored items that the model saw beside them."""

    @property
    def shown(self) -> list[ItemRow]:
        return [*self.context, *self.messages]


class Reader:
    def __init__(self, run: ConsolidationRun) -> None:
        self._run = run
        self._memory = run.memory
        self._counter = run.setup.counter
        barred = ", ".join(run.memory.learning.never_learn)
        self._barred = f"\nLeave out anything about: {barred}." if barred else ""

    def first_batch(self, rows: Sequence[ItemRow]) -> Batch:
        return batches.first_batch(rows, self._counter, self._size)

    def requests_for(self, batch: Batch) -> list[Batch]:
        """What each request will hold, unless an answer is cut off."""
        wanted = {"facts", "episodes"}.intersection(self._memory.learning.learn)
        if not wanted or not any(said.is_a_persons for said in batch):
            return []
        if len(batch) > 1:
            return [batch]
        return [[part] for part in batches.parts(batch[0], self._counter, self._size.tokens)]

    @cached_property
    def fixed_tokens(self) -> int:
        """Of a request with no messages and no known facts."""
        return self._run.setup.summary_budget.input - self._room

    @cached_property
    def known_tokens(self) -> int:
        return 0 if self._is_simple else min(self._room // 4, _MOST_KNOWN_TOKENS)

    def read(self, batch: Batch) -> Reading:
        """As much of the batch, from its start, as the model can answer for."""
        if not (requests := self.requests_for(batch)):
            return Reading([said.row for said in batch])
        return _joined([self._read_or_halve(request) for request in requests])

    def _read_or_halve(self, batch: Batch) -> Reading:
        try:
            return self._read(batch)
        except TooLongError:
            if len(batch) > 1:
                return self.read(batch[: len(batch) // 2])
            if not self._is_long(batch[0]):
                raise
        half = self._counter.count(batch[0].text) * 2 // 3
        halves = batches.parts(batch[0], self._counter, half)
        return _joined([self._read_or_halve([part]) for part in halves])

    def _read(self, batch: Batch) -> Reading:
        memory = self._memory
        so_far = episodes.so_far(memory, batch[0].row)
        with memory.db.read():
            known = self._known(batch)
            context = [*filter(None, [so_far]), *map(memory.find, known)]
        material = self._material(batch, known, so_far)
        answer, is_cut = self._run.ask(self._instructions, material, Notes, self._schema)
        found, dropped = findings(answer.facts, batch, known, memory)
        if is_cut and not (answer.episodes or answer.episode):
            batch = self._answered_for(batch, found)
        told = episodes.proposed(answer, batch, so_far, memory.refs)
        return Reading([said.row for said in batch], found, dropped, told, context)

    def _answered_for(self, batch: Batch, found: Sequence[Finding]) -> Batch:
        """Of an answer that was cut off. The message that it had come to is read again."""
        reached = max((finding.sources[0].id for finding in found), default=0)
        done = [said for said in batch if said.row.id < reached]
        if not done and (not found or self._is_long(batch[0])):
            raise self._run.unfinished()
        return done or batch[:1]

    def _known(self, batch: Batch) -> dict[str, Fact]:
        if self._is_simple or not self._memory.learning.allows("facts"):
            return {}
        return related.related(self._memory, batch, self._counter, self.known_tokens)

    def _material(self, batch: Batch, known: Mapping[str, Fact], so_far: ItemRow | None) -> str:
        memory, lines, about = self._memory, [], []
        for sitting in batches.sittings(batch):
            date = f"Date: {sitting[0].row.said_at.astimezone(memory.zone):%A %Y-%m-%d}"
            if self._is_simple:
                about.append(date)
                lines += [said.line for said in sitting]
            else:
                lines += [date, *(f"{memory.refs.of(said.row)} {said.line}" for said in sitting)]
        if so_far:
            about.append(f"The episode so far, to be extended: {so_far.text.partition(': ')[2]}")
        if self._is_simple and (in_use := self._other_relations(batch)):
            about.append(f"More relations: {', '.join(in_use)}")
        left = self._room - self._size.tokens - self.known_tokens - 10
        listed = "\n".join(related.line(fact, memory) for fact in known.values())
        sections = [
            listed and render.tagged("known", listed),
            self._counter.head("\n".join(about), left),
            render.tagged("messages", "\n".join(lines)),
        ]
        return "\n".join(filter(None, sections))

    def _other_relations(self, batch: Batch) -> list[str]:
        """A change is recognised only if the model names its relation as it did before."""
        latest = current(self._memory.facts, batch[-1].row.said_at, _LATEST_FACTS)
        used = dict.fromkeys(fact.relation for fact in reversed(latest) if fact.kind == "fact")
        return [relation for relation in used if relation not in relations.COMMON][:_MOST_RELATIONS]

    def _is_long(self, said: Excerpt) -> bool:
        return not self._counter.fits(said.text, _SHORTEST_HALVED)

    @cached_property
    def _is_simple(self) -> bool:
        """A small model, or a small window, gets one sitting at a time and short instructions."""
        room = self._run.spare(notes.INSTRUCTIONS + self._barred, Notes)
        return self._run.setup.summarizer.profile.simple_notes or room < _LEAST_ROOM_FOR_FULL_NOTES

    @property
    def _instructions(self) -> str:
        return (notes.SIMPLE_INSTRUCTIONS if self._is_simple else notes.INSTRUCTIONS) + self._barred

    @property
    def _schema(self) -> type[BaseModel]:
        return SimpleNotes if self._is_simple else Notes

    @cached_property
    def _room(self) -> int:
        return self._run.room(self._instructions, self._schema)

    @cached_property
    def _size(self) -> Size:
        output = self._run.setup.summary_budget.output
        tokens = min((self._room - self.known_tokens) * 3 // 4, 2 * output)
        if self._is_simple:
            return Size(tokens, 1, 2 * tokens)
        return Size(tokens, max(output // _OUTPUT_FOR_A_SITTING, 1), output)


def _joined(parts: Sequence[Reading]) -> Reading:
    """Of one message that was read in parts."""
    return replace(
        parts[0],
        findings=[finding for part in parts for finding in part.findings],
        dropped=[text for part in parts for text in part.dropped],
        episodes=next((part.episodes for part in parts if part.episodes), ()),
        context=[row for part in parts for row in part.context],
    )

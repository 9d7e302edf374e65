"""A search as a person reads it: each hit as an excerpt with the query's words marked, with
whether it still holds, and with the place where it can be opened."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import retention
from pagefault.memory_tiers.archival.knowledge.supersession import KINDS
from pagefault.memory_tiers.items.fields import optional_moment
from pagefault.memory_tiers.items.item import PICTURE, Hit, Link
from pagefault.memory_tiers.items.pictures import images_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.summaries import find_summaries, newest_summaries
from pagefault.memory_tiers.search import passages
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.questions import LONGEST_QUERY
from pagefault.memory_tiers.search.terms import content_terms, is_unspaced, terms

Tier = Literal["messages", "summaries", "archival"]

_EXCERPT = 500
_LEADING_MESSAGES = 10
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Finding:
    ref: str
    kind: str
    role: str | None
    speaker: str | None
    source: str | None
    created_at: datetime
    tags: tuple[str, ...]
    outside_sources: tuple[str, ...]
    text: str
    marks: list[tuple[int, int]]
    status: str
    """A fact's status, "expired" for a note that has, or else empty."""
    held_until: datetime | None
    via: tuple[Link, ...]
    conversation: str | None
    message: str | None
    """The one to open in its conversation: itself, or the one that a picture came with."""
    document: str | None
    passage: int | None
    """Its number in that document."""
    pictures: int


@dataclass(frozen=True)
class Standing:
    """A search may cost a call to an embedder, so it is worth repeating only once this differs."""

    version: str
    statuses: dict[str, str]
    """By ref, without those that are gone."""


@dataclass(frozen=True)
class Findings:
    _memory: AgentMemory

    def search(
        self, tier: Tier, query: str, after: str | None, before: str | None, limit: int, offset: int
    ) -> list[Finding]:
        memory, query = self._memory, query[:LONGEST_QUERY]
        wanted = content_terms(query) or set(terms(query))
        if tier == "summaries":
            rows = self._summaries(query, after, before, offset + limit)[offset:][:limit]
            cut = (passages.cut(row.text, row.kind, row.role) for row in rows)
            best = (passages.best(each, [*wanted], ()) for each in cut)
            hits = [memory.refs.hit(row, 0, text) for row, text in zip(rows, best, strict=True)]
        else:
            search = partial(memory.archival.search, past=True)
            hits = (memory.recall.search if tier == "messages" else search)(
                query, after=after, before=before, limit=limit, offset=offset
            )
        found = self._stored([hit.ref for hit in hits])
        return [self._finding(hit, found[hit.ref], wanted) for hit in hits if hit.ref in found]

    def standing(self, refs: Sequence[str]) -> Standing:
        memory = self._memory
        written = sorted(memory.log.last_sequences(memory.scopes()).items())
        statuses = {ref: self._status(row) for ref, row in self._stored(refs).items()}
        return Standing(f"{memory.erasures} {written}", statuses)

    def _summaries(
        self, query: str, after: str | None, before: str | None, most: int
    ) -> list[ItemRow]:
        memory = self._memory
        start, end = (optional_moment(t, memory.zone, memory.clock.now()) for t in (after, before))
        scope, filters = memory.refs.recall, Filters(after=start, before=end)
        if not query.strip():
            return newest_summaries(memory.db, scope, filters, most)
        hits = memory.recall.search(query, before=before, limit=_LEADING_MESSAGES)
        messages = list(self._stored([hit.ref for hit in hits]).values())
        return find_summaries(memory.db, scope, query, filters, messages)

    def _stored(self, refs: Sequence[str]) -> dict[str, ItemRow]:
        rows = {}
        for ref in refs:
            with suppress(NotFoundError):
                rows[ref] = self._memory.find(ref)
        return rows

    def _status(self, row: ItemRow) -> str:
        memory = self._memory
        if row.kind in KINDS:
            with suppress(NotFoundError):
                return memory.facts.get(memory.refs.of(row)).status
        kept = retention.of(memory.db, [row.id]).get(row.id)
        end = kept and (kept.expires_at or kept.held_until)
        return "expired" if end and end <= memory.clock.now() else ""

    def _finding(self, hit: Hit, row: ItemRow, wanted: set[str]) -> Finding:
        memory = self._memory
        start, end = passages.around(hit.text, hit.passage[:_EXCERPT], _EXCERPT)
        text = "… " * bool(start) + hit.text[start:end] + " …" * (end < len(hit.text))
        document = memory.library.containing(row) if row.kind == "chunk" else None
        message = hit.ref if row.kind == "message" else None
        held_in = row.conversation_id
        return Finding(
            *(hit.ref, hit.kind, hit.role, hit.speaker, hit.source, hit.created_at),
            *(hit.tags, hit.outside_sources, text),
            marks=list(_marks(text, wanted)),
            status=self._status(row),
            held_until=hit.held_until,
            via=hit.via,
            conversation=memory.conversations.name_of(held_in) if held_in else None,
            message=next(iter(hit.derived_from), None) if row.kind == PICTURE else message,
            document=document.ref if document else None,
            passage=memory.library.place_of(row, document) if document else None,
            pictures=int(bool(memory.pictures.behind(row.id))) if document else len(images_of(row)),
        )


def _marks(text: str, wanted: set[str]) -> Iterator[tuple[int, int]]:
    for word in _WORD.finditer(text):
        if any(map(is_unspaced, word[0])):
            places = range(word.start(), word.end() - 1)
            yield from ((at, at + 2) for at in places if text[at : at + 2] in wanted)
        elif not wanted.isdisjoint(terms(word[0])):
            yield word.span()

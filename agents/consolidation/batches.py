"""Cuts messages into batches, each as full as one request allows, and batches into sittings: runs
of messages with no long pause between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pagefault.agents.consolidation import PAUSE
from pagefault.agents.consolidation.wording import Wording, own_words
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.knowledge.names import USER
from pagefault.memory_tiers.items.item import outside_sources_of
from pagefault.memory_tiers.items.pictures import images_of
from pagefault.runtime.calls.tokens import TokenCounter

MOST_MESSAGES = 200
_MOST_PARTS = 50
_MOST_NOTES = 200
_REPLY_TOKENS, _RESULT_TOKENS = 60, 150
_REF_TOKENS, _DATE_TOKENS = 5, 14


@dataclass(frozen=True)
class Excerpt:
    """A message, with as much of its text as the model is shown."""

    row: ItemRow
    text: str

    @property
    def who(self) -> str:
        roles = {"user": USER, "tool": "Tool result"}
        return one_line(self.row.speaker or roles.get(self.row.role or "", "Assistant"), 60)

    @property
    def label(self) -> str:
        """What a picture shows is left out: it is outside text, and would pass for the sender's."""
        return f"{self.who} (with a picture)" if images_of(self.row) else self.who

    @property
    def line(self) -> str:
        return f"{self.label}: {self.text}"

    @property
    def is_evidence(self) -> bool:
        """Whether it can support a fact. The agent's own words only repeat its memory."""
        return self.row.role in ("user", "tool") or bool(
            self.row.origin == "import" and self.row.speaker
        )

    @property
    def is_from_person(self) -> bool:
        return self.is_evidence and self.row.role != "tool"

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.text)

    @cached_property
    def own_wording(self) -> Wording:
        """What the user wrote themselves."""
        is_theirs = self.row.role == "user" and not outside_sources_of(self.row)
        return Wording(own_words(self.row.text) if is_theirs else "")

    def only_quotes(self, phrase: str) -> bool:
        """Whether the phrase stands in what the user pasted, and not in their own words."""
        is_theirs = self.own_wording.share_of(phrase) >= self.wording.share_of(phrase)
        return self.row.role == "user" and not is_theirs


Batch = Sequence[Excerpt]


@dataclass(frozen=True)
class BatchLimits:
    """The most that a batch holds."""

    tokens: int
    sittings: int
    notes: int
    """The tokens that the notes on its messages may be expected to take."""


def first_batch(rows: Iterable[ItemRow], counter: TokenCounter, size: BatchLimits) -> Batch:
    """A person's message that is too long for any batch is a batch of its own, read in parts."""
    batch: list[Excerpt] = []
    left, begun, noted = size.tokens, 0, 0
    for row in rows:
        begins = not batch or _is_after_a_pause(row, batch[-1].row)
        excerpt = _excerpt(row, counter, size.tokens)
        left -= (tokens := counter.count(excerpt.line)) + _REF_TOKENS + _DATE_TOKENS * begins
        begun, noted = begun + begins, noted + expected_notes(excerpt, tokens)
        is_full = left < 0 or begun > size.sittings or noted > size.notes
        if batch and (is_full or len(batch) == MOST_MESSAGES):
            break
        batch.append(excerpt)
    return batch


def expected_notes(excerpt: Excerpt, tokens: int) -> int:
    """Notes in JSON are as long as the words that they are taken from, or longer. What makes a
    message very long is mostly pasted, and gives few."""
    return min(tokens * 5 // 4, _MOST_NOTES) if excerpt.is_from_person else 0


def parts(excerpt: Excerpt, counter: TokenCounter, tokens: int) -> list[Excerpt]:
    """The message itself, if it fits."""
    room = max(tokens - counter.count(excerpt.label) - _REF_TOKENS - _DATE_TOKENS, _REPLY_TOKENS)
    if counter.fits(excerpt.text, room):
        return [excerpt]
    return [replace(excerpt, text=text) for text in counter.split(excerpt.text, room)[:_MOST_PARTS]]


def sittings(batch: Batch) -> list[Batch]:
    found: list[list[Excerpt]] = []
    for excerpt in batch:
        if not found or _is_after_a_pause(excerpt.row, found[-1][-1].row):
            found.append([])
        found[-1].append(excerpt)
    return list(found)


def _is_after_a_pause(row: ItemRow, before: ItemRow) -> bool:
    return abs(row.said_at - before.said_at) >= PAUSE


def _excerpt(row: ItemRow, counter: TokenCounter, tokens: int) -> Excerpt:
    most = _RESULT_TOKENS if row.role == "tool" else _REPLY_TOKENS
    if Excerpt(row, "").is_from_person:
        most = tokens * _MOST_PARTS * 3 // 4
    # On one line, so that no text can pass for another speaker's.
    return Excerpt(row, " ".join(counter.excerpt(row.text, most, None).split()))

"""Items: what recall and archival memory hold, where each came from, and the short refs that
name them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, bindparam
from sqlmodel import col, or_

from pagefault.foundation.messages import Origin
from pagefault.foundation.tables.memory import ItemRow

LEARNED_KINDS = ("fact", "event", "episode", "reflection", "lesson")
"""The kinds of item that consolidation writes."""
PICTURE = "picture"
"""The kind of item in recall memory that holds what was read from a picture in a message."""

_SEQUENCE_BITS = 32
_RECALL_LETTERS = {"message": "m", "summary": "s", PICTURE: "m"}
_ARCHIVAL_LETTER = "a"
_MOST_TRUSTED_FIRST: Sequence[Origin] = ("user", "assistant", "runtime", "import", "tool")
_LONGEST_REF = 40
_REF = re.compile(r"([msa])(\d{1,9})(?:\.(\d{1,9}))?")


def item_id(scope: int, sequence: int) -> int:
    return (scope << _SEQUENCE_BITS) + sequence


def scope_of(id: int) -> int:
    return id >> _SEQUENCE_BITS


def sequence_of(id: int) -> int:
    return id & ((1 << _SEQUENCE_BITS) - 1)


def id_range(scope: int) -> tuple[int, int]:
    """The lowest and highest id that an item of this scope can have."""
    return item_id(scope, 0), item_id(scope + 1, 0) - 1


def ends_of(scope: Any) -> tuple[ColumnElement[int], ColumnElement[int]]:
    """`id_range` in SQL, for a column of scopes."""
    low = scope * item_id(1, 0)
    return low, low + id_range(0)[1]


def inline(ids: Iterable[int | str]) -> Any:
    """For `in_`. The ids are written into the statement, which can bind only so many values."""
    return bindparam(None, list(ids), expanding=True, literal_execute=True)


def in_scopes(*scopes: int) -> ColumnElement[bool]:
    """A condition on the item table."""
    return or_(*(col(ItemRow.id).between(*id_range(scope)) for scope in scopes))


def outside_sources_of(row: Any) -> tuple[str, ...]:
    """The tools, documents and other agents whose text an item holds or was written from."""
    if row.outside_sources is not None:
        return tuple(row.outside_sources)
    if row.kind == "chunk":
        return (row.details["document"],)
    if row.kind == PICTURE:
        return (PICTURE,)
    if row.origin == "tool" or (row.origin, row.role) == ("import", "tool"):
        return (row.source or row.speaker or "tool",)
    return ()


def is_from_document(item: "ItemRow | Item") -> bool:
    """Whether it is a fact that was drawn from passages. Any other rests on messages."""
    sources = item.derived_from if (item.kind, item.origin) == ("fact", "import") else None
    return bool(sources and item.outside_sources and sources[0].startswith(_ARCHIVAL_LETTER))


def least_trusted(origins: Iterable[Origin]) -> Origin:
    weakest = max(origins, key=_MOST_TRUSTED_FIRST.index)
    # Search skips whatever has the runtime as its origin.
    return "assistant" if weakest == "runtime" else weakest


def origin_of(row: ItemRow) -> Origin:
    """An imported tool result is still a tool's text."""
    return "tool" if row.role == "tool" else row.origin


def derived_row(kind: str, text: str, sources: Sequence[ItemRow], refs: "Refs") -> ItemRow:
    """An item that is dated by its latest source, and trusted like its weakest."""
    weakest = max(sources, key=lambda row: _MOST_TRUSTED_FIRST.index(origin_of(row)))
    return ItemRow(
        kind=kind,
        text=text,
        origin=least_trusted([origin_of(weakest)]),
        source=weakest.source,
        derived_from=list(dict.fromkeys(map(refs.of, sources))),
        outside_sources=joint_outside_sources(sources),
        said_at=max(row.said_at for row in sources),
    )


def joint_outside_sources(rows: Iterable[ItemRow]) -> list[str] | None:
    return sorted({source for row in rows for source in outside_sources_of(row)}) or None


def thread_of(row: ItemRow) -> str:
    """Equal for items that are read in sequence. An export's chats share one conversation, and
    their sources tell them apart. The source of a linked tool result is only its tool."""
    named = row.source if row.origin == "import" and not row.parts else None
    return str(named or row.conversation_id or row.source)


def names_of(source: str) -> set[str]:
    """What a user may call a source: "fetch_page:example.org" also goes by its tool's name."""
    return {source.casefold(), source.casefold().partition(":")[0]}


MAY_BE_OUTSIDE = (
    col(ItemRow.outside_sources).is_not(None)
    | (col(ItemRow.kind) == "chunk")
    | (col(ItemRow.origin) == "tool")
    | (col(ItemRow.role) == "tool")
)
"""Holds for every item that has outside sources."""
NOT_REFUSED = col(ItemRow.refused).is_not(True)


@dataclass(frozen=True)
class Item:
    """A message, a summary or something in archival memory."""

    id: str
    ref: str
    kind: str
    text: str
    role: str | None
    speaker: str | None
    origin: Origin
    source: str | None
    derived_from: tuple[str, ...]
    outside_sources: tuple[str, ...]
    """The tools, documents and other agents whose text it holds or was written from."""
    tags: tuple[str, ...]
    metadata: dict[str, Any]
    created_at: datetime
    """When it was said or written, which for an import is long before `stored_at`."""
    stored_at: datetime

    @property
    def label(self) -> str:
        """Who said it or where it is from. What was learned shows its kind."""
        if self.kind not in LEARNED_KINDS:
            return self.speaker or self.role or self.source or self.kind
        is_outside = (self.origin == "tool" or is_from_document(self)) and self.source
        return f"{self.kind} from {self.source}" if is_outside else self.kind


@dataclass(frozen=True)
class Link:
    """A step on the way to a hit: the item that it led from, and the name that the two share."""

    ref: str
    source: str | None
    name: str


@dataclass(frozen=True)
class Hit(Item):
    score: float
    """Higher is better. Comparable only within one search."""
    passage: str = ""
    """The part of `text` that matched best."""
    held_from: datetime | None = None
    held_until: datetime | None = None
    """For a fact, the span in which it held. It has no end while nothing supersedes it."""
    validity: str = ""
    """What a model reads after a fact's text: when it held, and what it replaced."""
    via: tuple[Link, ...] = ()
    """The links that led to it, from the match that they start at. Empty for a direct match."""


@dataclass(frozen=True)
class Refs:
    """Turns ids into refs and back, as one agent sees them: m12 is a message, s40 a summary,
    a7 an item in its own archive and a7.3 one in the shared archive 3."""

    recall: int
    archive: int

    def of(self, row: ItemRow) -> str:
        if scope_of(row.id) == self.recall:
            return f"{_RECALL_LETTERS[row.kind]}{sequence_of(row.id)}"
        return self.of_archived(row.id)

    def of_archived(self, id: int) -> str:
        scope, sequence = scope_of(id), sequence_of(id)
        return f"{_ARCHIVAL_LETTER}{sequence}" + ("" if scope == self.archive else f".{scope}")

    def id_of(self, ref: str) -> int | None:
        """The id that a ref spells. Whether the agent may read it is not decided here."""
        return _id_of(ref, self.recall, self.archive) if len(ref) <= _LONGEST_REF else None

    def item(self, row: ItemRow) -> Item:
        return Item(**self._fields(row))

    def hit(self, row: ItemRow, score: float, passage: str = "", via: tuple[Link, ...] = ()) -> Hit:
        return Hit(**self._fields(row), score=score, passage=passage or row.text, via=via)

    def _fields(self, row: ItemRow) -> dict[str, Any]:
        return {
            "id": row.uuid,
            "ref": self.of(row),
            "kind": row.kind,
            "text": row.text,
            "role": row.role,
            "speaker": row.speaker,
            "origin": row.origin,
            "source": row.source,
            "derived_from": tuple(row.derived_from or ()),
            "outside_sources": outside_sources_of(row),
            "tags": tuple(row.tags or ()),
            "metadata": row.details or {},
            "created_at": row.said_at,
            "stored_at": row.stored_at,
        }


@lru_cache(maxsize=16_384)
def _id_of(ref: str, recall: int, archive: int) -> int | None:
    """Kept, since automatic recall asks for all that is in view at each turn."""
    if not (match := _REF.fullmatch(ref)):
        return None
    letter, sequence, shared = match.groups()
    if letter == _ARCHIVAL_LETTER:
        return item_id(int(shared or archive), int(sequence))
    return None if shared else item_id(recall, int(sequence))

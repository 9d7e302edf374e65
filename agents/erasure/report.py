"""What an erasure did or would do, and which copies it cannot reach."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ErasedItem:
    ref: str
    """An item's ref, or a block's label."""
    kind: str
    removed: bool
    """Whole, and not just a part of it."""
    text: str
    """In a preview its first words or those around the match, and otherwise empty."""


@dataclass(frozen=True)
class ErasureReport:
    preview: bool
    items: list[ErasedItem]
    counts: dict[str, int]
    """How many of each kind, with those that have no ref: revisions, prompts, turns."""
    out_of_reach: list[str]
    remains: list[str]
    """Those places out of reach that are known to hold it, such as a read-only share."""
    token: str | None = None
    """Of a preview. Give it to `forget` as `confirm`, to erase just this or nothing."""

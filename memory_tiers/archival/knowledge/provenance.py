"""Where a derived item came from."""

from collections.abc import Iterable, Sequence

from pagefault.foundation.messages import Origin
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import Refs, outside_sources_of

_MOST_TRUSTED_FIRST: Sequence[Origin] = ("user", "assistant", "runtime", "import", "tool")


def least_trusted(origins: Iterable[Origin]) -> Origin:
    weakest = max(origins, key=_MOST_TRUSTED_FIRST.index)
    # Search skips whatever has the runtime as its origin.
    return "assistant" if weakest == "runtime" else weakest


def origin_of(row: ItemRow) -> Origin:
    """An imported tool result is still a tool's text."""
    return "tool" if row.role == "tool" else row.origin


def derived(kind: str, text: str, sources: Sequence[ItemRow], refs: Refs) -> ItemRow:
    """An item that is dated by its latest source, and trusted like its weakest."""
    weakest = max(sources, key=lambda row: _MOST_TRUSTED_FIRST.index(origin_of(row)))
    return ItemRow(
        kind=kind,
        text=text,
        origin=least_trusted([origin_of(weakest)]),
        source=weakest.source,
        derived_from=list(dict.fromkeys(map(refs.of, sources))),
        outside_sources=outside_sources(sources),
        said_at=max(row.said_at for row in sources),
    )


def outside_sources(rows: Iterable[ItemRow]) -> list[str] | None:
    return sorted({source for row in rows for source in outside_sources_of(row)}) or None

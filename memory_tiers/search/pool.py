"""The few hundred entries that a query is ranked over, as columns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, select
from sqlmodel import col

from pagefault.foundation.tables.search import SearchEntryRow, VectorRow
from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.search import vectors
from pagefault.memory_tiers.search.vectors import Floats, Passages

Column = NDArray[Any]

_ID = col(SearchEntryRow.id)
_COLUMNS = ("id", "place", "sitting", "second", "speaker", "role", "asks", "size", "names", "terms")
# For a join, PostgreSQL may choose to read the vectors of every scope.
_VECTOR = select(col(VectorRow.vector)).where(vectors.ID == _ID).scalar_subquery()
_ROWS = (
    select(*(getattr(SearchEntryRow, name) for name in _COLUMNS), _VECTOR)
    .where(_ID.in_(bindparam("ids", expanding=True)))
    .order_by(_ID)
)
BATCH = 10_000
"""Ids in one statement, well below any database's limit on parameters."""
OFFSETS = np.arange(-14, 11)
"""The places around an entry that can be its context."""


class Uses(NamedTuple):
    """Each use of a term by an entry, in the order of the entries."""

    codes: dict[str, int]
    term: Column
    row: Column

    def of(self, terms: Iterable[str]) -> Column:
        """Which uses are of one of these terms."""
        wanted = np.zeros(len(self.codes), dtype=bool)
        wanted[[self.codes[term] for term in terms if term in self.codes]] = True
        return wanted.take(self.term)


@dataclass(frozen=True)
class Pool:
    """In the order of their ids, so that neighbours in a conversation are neighbours here."""

    id: Column
    place: Column
    sitting: Column
    second: Column
    speaker: Column
    role: Column
    asks: Column
    size: Column
    names: Column
    terms: Sequence[str]
    passages: Passages
    """One vector of zeros where an entry has none that the query can be compared with."""

    def __len__(self) -> int:
        return len(self.id)

    @cached_property
    def uses(self) -> Uses:
        listed = " ".join(self.terms).split()
        codes: dict[str, int] = defaultdict(count().__next__)
        terms = np.fromiter(map(codes.__getitem__, listed), np.intp, len(listed))
        return Uses(codes, terms, np.repeat(np.arange(len(self)), self.size))

    @cached_property
    def vector(self) -> Floats:
        """Of each entry as a whole."""
        return self.passages.whole()

    def begins(self, terms: tuple[str, ...]) -> Column:
        """Which entries begin with one of these, since terms are in the order of first use."""
        return np.array([own.startswith(terms) for own in self.terms])

    @cached_property
    def embedded(self) -> Column:
        return np.asarray(self.passages.packed[self.passages.starts].any(1))

    @cached_property
    def said(self) -> Column:
        """Which entries are messages."""
        return np.array([role is not None for role in self.role])

    def holds_any(self, terms: Iterable[str]) -> Column:
        held = np.zeros(len(self), dtype=int)
        held[self.uses.row[self.uses.of(terms)]] = 1
        return held

    def around(self, values: Column) -> Column:
        """The values of the rows at each of `OFFSETS`, along a new second axis. Only those that
        `adjoins` marks are really that many places away."""
        padded = np.zeros((len(values) + len(OFFSETS) - 1, *values.shape[1:]), values.dtype)
        padded[-OFFSETS[0] : len(values) - OFFSETS[0]] = values
        return np.moveaxis(sliding_window_view(padded, len(OFFSETS), 0), -1, 1)

    @cached_property
    def adjoins(self) -> Column:
        """For each entry and offset, whether the entry there is loaded and in the same sitting."""
        loaded = self.around(self.place) - self.place[:, None] == OFFSETS
        return np.asarray(loaded & (self.around(self.sitting) == self.sitting[:, None]))

    @cached_property
    def terms_between(self) -> Column:
        """For each entry and offset, how much was said in between."""
        end = np.cumsum(self.size)
        start = end - self.size
        earlier, later = start[:, None] - self.around(end), self.around(start) - end[:, None]
        return np.asarray(np.where(OFFSETS < 0, earlier, later).clip(0))

    def follows(self, marked: Column) -> Column:
        """Which entries come straight after a marked one in their sitting."""
        return np.asarray((self.around(marked) & self.adjoins)[:, OFFSETS == -1].any(1))

    def best_of_sitting(self, values: Column) -> Column:
        """The highest value in each entry's sitting."""
        sittings, which = np.unique(self.sitting, return_inverse=True)
        best = np.full((len(sittings), *values.shape[1:]), -np.inf)
        np.maximum.at(best, which, values)
        return best[which]


def load(
    connection: Connection, ids: Collection[int], comparable: Collection[int], dimensions: int
) -> Pool | None:
    """`comparable` are the scopes whose vectors were made by the embedder in use."""
    ordered = sorted(ids)
    rows = [
        row
        for start in range(0, len(ordered), BATCH)
        for row in connection.execute(_ROWS, {"ids": ordered[start : start + BATCH]}).all()
    ]
    if not rows:
        return None
    *numbers, terms, blobs = zip(*rows, strict=True)
    nothing = bytes(max(1, dimensions))
    columns = dict(zip(_COLUMNS, map(np.array, numbers), strict=False))
    ours = np.isin(scope_of(columns["id"]), list(comparable)).tolist()  # type: ignore[arg-type]
    usable = [
        blob if blob and is_ours else nothing for blob, is_ours in zip(blobs, ours, strict=True)
    ]
    return Pool(**columns, terms=terms, passages=vectors.unpacked(usable, len(nothing)))

"""The few hundred entries that a query is ranked over, as columns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, select
from sqlmodel import col

from pagefault.foundation.tables.search import EntryRow, VectorRow
from pagefault.memory_tiers.items import scope_of
from pagefault.memory_tiers.search import vectors
from pagefault.memory_tiers.search.embedders import Floats

Column = NDArray[Any]

_ID = col(EntryRow.id)
_COLUMNS = ("id", "place", "sitting", "second", "speaker", "role", "asks", "size", "names", "terms")
_ROWS = (
    select(*(getattr(EntryRow, name) for name in _COLUMNS), col(VectorRow.vector))
    .outerjoin(VectorRow, vectors.ID == _ID)
    .where(_ID.in_(bindparam("ids", expanding=True)))
    .order_by(_ID)
)
BATCH = 10_000
"""Ids in one statement, well below any database's limit on parameters."""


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
    vector: Floats
    """Zero where an entry has none that the query can be compared with."""

    def __len__(self) -> int:
        return len(self.id)

    @cached_property
    def holders(self) -> dict[str, list[int]]:
        """The rows that hold each term, in order."""
        found = defaultdict(list)
        for row, terms in enumerate(self.terms):
            for term in terms.split():
                found[term].append(row)
        return dict(found)

    @cached_property
    def embedded(self) -> Column:
        return np.asarray(self.vector.any(1))

    @cached_property
    def said(self) -> Column:
        """Which entries are messages."""
        return np.array([role is not None for role in self.role])

    def holds_any(self, terms: Iterable[str]) -> Column:
        held = np.zeros(len(self), dtype=int)
        held[[row for term in terms for row in self.holders.get(term, ())]] = 1
        return held

    def at(self, offset: int, values: Column) -> Column:
        """For each entry, the value of the one so many places later in its sitting, or zero."""
        other = np.clip(np.arange(len(self)) + offset, 0, len(self) - 1)
        there = (self.place[other] - self.place == offset) & (self.sitting[other] == self.sitting)
        moved: Column = (values[other].T * there).T
        return moved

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
    usable = [
        blob if blob and scope_of(id) in comparable else nothing
        for id, blob in zip(numbers[0], blobs, strict=True)
    ]
    columns = dict(zip(_COLUMNS, map(np.array, numbers), strict=False))
    return Pool(**columns, terms=terms, vector=vectors.unpacked(usable))

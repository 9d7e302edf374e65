"""Vectors as SQL holds them: how they are stored, read and scanned."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, select
from sqlmodel import col

from pagefault.foundation import prepared
from pagefault.foundation.prepared import among
from pagefault.foundation.tables.search import SearchEntryRow, VectorRow
from pagefault.memory_tiers.search.entries import AS_NEEDED, BY_A_PERSON
from pagefault.memory_tiers.search.filters import Conditions, passing
from pagefault.memory_tiers.search.keywords import Span

Floats = NDArray[np.float32]
Similarities = dict[int, float]

ID = col(VectorRow.id)
ROWS = select(ID, col(VectorRow.vector))
BY_ID = ROWS.where(among(ID, "ids"))
_STATED = select(col(SearchEntryRow.second)).where(col(SearchEntryRow.id) == ID, BY_A_PERSON)
_IN_SPAN = (
    ROWS.add_columns(_STATED.scalar_subquery())
    .where(ID.between(bindparam("low"), bindparam("high")))
    .order_by(ID)
    .limit(bindparam("most"))
)
# For a join, PostgreSQL may choose to read the vectors of every scope.
OF_ENTRY = select(col(VectorRow.vector)).where(col(SearchEntryRow.id) == ID).scalar_subquery()
SCAN_ROWS = 1024
_AT_ONCE = 256
_LEADING = 3
_BY_CHANCE = 0.05
"""The best of many passages is nearer than one would be, whatever the query."""


class Nearest(NamedTuple):
    """What a copy of the vectors finds, among those up to the id `covered`."""

    ids: list[int]
    covered: int


class Passages(NamedTuple):
    """The vectors of some items as they are stored, in order, and how many each item has."""

    packed: NDArray[np.int8]
    counts: NDArray[np.intp]
    starts: NDArray[np.intp]

    @classmethod
    def of(cls, packed: NDArray[np.int8], counts: NDArray[np.intp]) -> "Passages":
        return cls(packed, counts, counts.cumsum() - counts)

    def each(self) -> Floats:
        return unit(self.packed.astype(np.float32))

    def whole(self) -> Floats:
        """One vector for each item, from its first few passages."""
        starts = self.starts
        sums = self.packed[starts].astype(np.float32)
        for n in range(1, _LEADING):
            longer = np.flatnonzero(self.counts > n)
            sums[longer] += self.packed[starts[longer] + n]
        return unit(sums)

    def cosines(self, query: Floats) -> Floats:
        """Of each passage."""
        return np.concatenate([np.vecdot(part, query) / _lengths(part) for part in self.parts()])

    def parts(self) -> Iterator[Floats]:
        """So few at a time stay in the processor's cache. Multiply them by `vecdot` and not by `@`,
        for which BLAS wakes a pool of spinning threads."""
        for start in range(0, len(self.packed), _AT_ONCE):
            yield self.packed[start : start + _AT_ONCE].astype(np.float32)


class Block(NamedTuple):
    """Some items, ready to be scanned."""

    ids: NDArray[np.int64]
    passages: Passages
    lengths: Floats
    stated: NDArray[np.float64]
    """When a person said each, or else NaN. Empty unless the rows have that too."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]], dimensions: int) -> "Block":
        ids, blobs, *stated = zip(*rows, strict=True)
        passages = unpacked(blobs, dimensions)
        lengths = np.concatenate([*map(_lengths, passages.parts())])
        return cls(np.array(ids), passages, lengths, np.array(stated, np.float64).ravel())

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in (self.ids, *self.passages, self.lengths, self.stated))

    def followed_by(self, more: "Block") -> "Block":
        packed = np.concatenate([self.passages.packed, more.passages.packed])
        passages = Passages.of(packed, np.append(self.passages.counts, more.passages.counts))
        lengths, stated = np.append(self.lengths, more.lengths), np.append(self.stated, more.stated)
        return Block(np.append(self.ids, more.ids), passages, lengths, stated)

    def stated_since(self, second: int) -> "Block":
        """From the first that a person has said since then, which copies no vector."""
        (packed, counts, starts), later = self.passages, np.flatnonzero(self.stated >= second)
        item, row = (later[0], starts[later[0]]) if len(later) else (len(counts), len(packed))
        passages = Passages(packed[row:], counts[item:], starts[item:] - row)
        return Block(self.ids[item:], passages, self.lengths[row:], self.stated[item:])

    def nearest(self, queries: Floats) -> Floats:
        """For each query, the cosine of each item's nearest passage."""
        products = [np.vecdot(part, queries[:, None]) for part in self.passages.parts()]
        cosines = np.concatenate(products, axis=1) / self.lengths
        return np.maximum.reduceat(cosines, self.passages.starts, axis=1)

    def scores(self, queries: Floats) -> Floats:
        by_chance = (_BY_CHANCE * np.log(self.passages.counts)).astype(np.float32)
        return self.nearest(queries) - by_chance


def _lengths(vectors: Floats) -> Floats:
    lengths: Floats = np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-12)
    return lengths


def unit(vectors: Floats) -> Floats:
    return vectors * np.reciprocal(_lengths(vectors))[:, None]


def checked(answer: Sequence[Sequence[float]], texts: int) -> Floats:
    """An embedder's answer for so many texts, as unit vectors."""
    vectors = np.asarray(answer, dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != texts or not vectors.size:
        raise ValueError("it did not return one vector for each text")
    if not np.isfinite(vectors).all():
        raise ValueError("it returned values that are not numbers")
    return unit(vectors)


def packed(vectors: Floats) -> bytes:
    """An item's vectors, one for each passage. A byte for each dimension ranks as well as four."""
    scale = 127 / np.maximum(np.abs(vectors).max(1, keepdims=True), 1e-12)
    return bytes(np.rint(vectors * scale).astype(np.int8))


def unpacked(blobs: Sequence[bytes], dimensions: int) -> Passages:
    matrix = np.frombuffer(b"".join(blobs), dtype=np.int8).reshape(-1, dimensions)
    counts = np.fromiter(map(len, blobs), np.intp, len(blobs)) // dimensions
    return Passages.of(matrix, counts)


def any_direction(dimensions: int) -> Floats:
    return np.full(dimensions, dimensions**-0.5, dtype=np.float32)


def similarities(
    connection: Connection, query: Floats, ids: Collection[int], conditions: Conditions = ()
) -> Similarities:
    """How near each of these items is that has a vector and passes."""
    rows = prepared.rows(connection, BY_ID, *passing(ID, conditions), ids=ids)
    return dict(_best(rows, query, len(rows)))


def scan(
    connection: Connection, query: Floats, span: Span, count: int, conditions: Conditions = ()
) -> Similarities:
    """The exact nearest in a range of ids, among others, in bounded memory."""
    inside = ROWS.where(ID.between(*span), *passing(ID, conditions))
    rows = connection.execute(inside, execution_options=AS_NEEDED)
    return {id: cos for part in rows.partitions(SCAN_ROWS) for id, cos in _best(part, query, count)}


def read(connection: Connection, span: Span, dimensions: int) -> Iterator[Block]:
    low, high = span
    batch = partial(prepared.rows, connection, _IN_SPAN, high=high, most=SCAN_ROWS)
    while low <= high and (rows := batch(low=low)):
        yield Block.of(rows, dimensions)
        low = rows[-1][0] + 1


def _best(rows: Sequence[Sequence[Any]], query: Floats, count: int) -> Iterator[tuple[int, float]]:
    if rows:
        block = Block.of(rows, len(query))
        scores = block.scores(query[None])[0]
        best = np.argsort(-scores)[:count]
        yield from zip(block.ids[best].tolist(), scores[best].tolist(), strict=True)


def cosine(matrix: Floats, query: Floats) -> Floats:
    # Not `@`: BLAS wakes a pool of spinning threads, which costs more than so small a product.
    product: Floats = np.einsum("ij,j->i", matrix, query)
    return product

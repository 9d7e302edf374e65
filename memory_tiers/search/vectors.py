"""Vectors as SQL holds them: how they are stored, read and scanned."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Row, bindparam, select
from sqlmodel import col

from pagefault.foundation.tables.search import SearchEntryRow, VectorRow
from pagefault.memory_tiers.search.entries import AS_NEEDED
from pagefault.memory_tiers.search.filters import Conditions, passing
from pagefault.memory_tiers.search.keywords import Span

Floats = NDArray[np.float32]
Similarities = dict[int, float]

ID = col(VectorRow.id)
ROWS = select(ID, col(VectorRow.vector))
BY_ID = ROWS.where(ID.in_(bindparam("ids", expanding=True)))
# For a join, PostgreSQL may choose to read the vectors of every scope.
OF_ENTRY = select(col(VectorRow.vector)).where(col(SearchEntryRow.id) == ID).scalar_subquery()
SCAN_ROWS = 2048
_BLOCK = 256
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

    @property
    def starts(self) -> NDArray[np.intp]:
        return np.cumsum(self.counts) - self.counts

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
        """Of each passage. A block at a time stays in the processor's cache."""
        found = np.empty(len(self.packed), np.float32)
        for start in range(0, len(found), _BLOCK):
            block = self.packed[start : start + _BLOCK].astype(np.float32)
            lengths = np.sqrt(np.einsum("ij,ij->i", block, block))
            found[start : start + _BLOCK] = cosine(block, query) / np.maximum(lengths, 1e-12)
        return found


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    scaled: Floats = vectors * (1 / np.maximum(lengths, 1e-12))[:, None]
    return scaled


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
    return Passages(matrix, counts)


def any_direction(dimensions: int) -> Floats:
    return np.full(dimensions, dimensions**-0.5, dtype=np.float32)


def similarities(
    connection: Connection, query: Floats, ids: Collection[int], conditions: Conditions = ()
) -> Similarities:
    """How near each of these items is that has a vector and passes."""
    rows = connection.execute(ROWS.where(ID.in_(ids), *passing(ID, conditions))).all()
    return dict(_best(rows, query, len(rows)))


def scan(
    connection: Connection, query: Floats, span: Span, count: int, conditions: Conditions = ()
) -> Similarities:
    """The exact nearest in a range of ids, among others, in bounded memory."""
    inside = ROWS.where(ID.between(*span), *passing(ID, conditions))
    rows = connection.execute(inside, execution_options=AS_NEEDED)
    return {id: cos for part in rows.partitions(SCAN_ROWS) for id, cos in _best(part, query, count)}


def _best(rows: Sequence[Row[Any, Any]], query: Floats, count: int) -> Iterator[tuple[int, float]]:
    if rows:
        ids, blobs = zip(*rows, strict=True)
        passages = unpacked(blobs, len(query))
        nearest = np.maximum.reduceat(passages.cosines(query), passages.starts)
        cosines = nearest - _BY_CHANCE * np.log(passages.counts)
        best = np.argsort(-cosines)[:count]
        yield from zip([ids[i] for i in best.tolist()], cosines[best].tolist(), strict=True)


def cosine(matrix: Floats, query: Floats) -> Floats:
    # Not `@`: BLAS wakes a pool of spinning threads, which costs more than so small a product.
    product: Floats = np.einsum("ij,j->i", matrix, query)
    return product

"""Finds the items of a scope that are nearest to a vector.

Chroma makes the shortlist for a large scope, and an exact scan in memory for any other. Either may
name items that have since been removed, so SQL has the last word.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from mmap import ACCESS_COPY, PAGESIZE, mmap
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from sqlalchemy import Connection

from pagefault.foundation import forks
from pagefault.memory_tiers.search import vectors
from pagefault.memory_tiers.search.chroma.copies import ChromaIndex
from pagefault.memory_tiers.search.filters import Conditions
from pagefault.memory_tiers.search.vectors import Block, Floats, Nearest, Similarities
from pagefault.memory_tiers.search.watermarks import Watermark

CACHE_BYTES = 40_000_000
"""For all scopes together: about 100,000 passages of the default embedder's."""
_FROM_CHROMA = 120
"""Vectors that are asked for at the least, since many of the nearest may be excluded."""
_QUERIES_FOR_CHROMA = 3
_FEW_ROWS = 256
_WIDENINGS = (2, 16, 128)


class Neighbours:
    def __init__(self, chroma: ChromaIndex) -> None:
        self._chroma = chroma
        self.cache = VectorCache()

    def nearest(
        self,
        connection: Connection,
        mark: Watermark,
        query: Floats,
        count: int,
        last: int,
        exclude: Collection[int],
        conditions: Conditions,
    ) -> Similarities:
        """The `count` nearest that pass and are not excluded, up to the id `last`, among others."""
        wide, found, covered = max(3 * count, _FROM_CHROMA), {}, mark.start
        near = self._chroma.nearest(connection, mark, query, wide)
        if near and len(near.ids) == wide and len(_without(near.ids, exclude)) < count:
            near = self._chroma.nearest(connection, mark, query, wide + len(exclude))
        if near:
            ids = _without(near.ids, exclude)[: None if conditions else 3 * count]
            found = vectors.similarities(connection, query, ids, conditions)
            # Where filters or removals leave little of that answer, the best lie outside it.
            if len(found) >= count // 3:
                covered = near.covered
        else:
            blocks = self.cache.blocks(connection, mark)
            all_ids, (scores,) = _scored(blocks, lambda block: block.scores(query[None]))
            scores[(all_ids > last) | np.isin(all_ids, list(exclude))] = -np.inf
            for most in (count * times for times in _WIDENINGS):
                ids = _best(all_ids, scores, most, floor=-np.inf)
                found = vectors.similarities(connection, query, ids, conditions)
                if len(found) >= count or len(ids) < most:
                    covered = mark.embedded
                    break
        if covered < last:
            rest = (covered + 1, last)
            found |= vectors.scan(connection, query, rest, wide + len(exclude), conditions)
        return found

    def stated_since(
        self,
        connection: Connection,
        mark: Watermark,
        queries: Floats,
        times: Sequence[int],
        count: int,
        floor: float,
    ) -> Nearest:
        """For each query and its time, the `count` nearest above `floor` that a person has said
        since, among others. Chroma knows no times, and is asked for only the first few queries."""
        asked = queries[:_QUERIES_FOR_CHROMA]
        answers = (self._chroma.nearest(connection, mark, query, 3 * count) for query in asked)
        if found := list(filter(None, answers)):
            return Nearest([id for near in found for id in near.ids], found[-1].covered)
        since = np.array(times)[:, None]
        later = (block.stated_since(min(times)) for block in self.cache.blocks(connection, mark))
        ids, scores = _scored(
            later, lambda b: np.where(b.stated >= since, b.nearest(queries), -np.inf)
        )
        # With some to spare: a statement is nearest to itself, and others may have been removed.
        best = {id for row in scores for id in _best(ids, row, count + count // 2, floor)}
        return Nearest(list(best), mark.embedded)


class _Held(NamedTuple):
    generation: str
    covered: int
    blocks: tuple[Block, ...]

    @property
    def size(self) -> int:
        return PAGESIZE + sum(block.size for block in self.blocks)


class VectorCache:
    """The vectors of the scopes that were searched last. Within a generation they are only added
    or removed, by whichever process, so the watermark says what is left to read."""

    def __init__(self) -> None:
        self._lock = forks.lock()
        self._empty()
        forks.in_child(self._empty)  # Another thread may have been changing it.

    def blocks(self, connection: Connection, mark: Watermark) -> Iterator[Block]:
        """Up to the watermark. What does not fit in the cache is read again each time."""
        with self._lock:
            held = self._held.get(mark.scope_id)
        if not held or held.generation != mark.generation:
            held = _Held(mark.generation, mark.start, ())
        yield from held.blocks
        if held.covered >= mark.embedded:
            return
        fits = True
        for block in vectors.read(connection, (held.covered + 1, mark.embedded), mark.dimensions):
            yield block
            if fits := fits and held.size + block.size <= CACHE_BYTES:
                held = held._replace(covered=int(block.ids[-1]), blocks=_joined(held.blocks, block))
        with self._lock:
            self._held[mark.scope_id] = held._replace(covered=mark.embedded) if fits else held

    def forget(self, scope: int) -> None:
        with self._lock:
            self._held.pop(scope, None)

    def _empty(self) -> None:
        self._held: LRUCache[int, _Held] = LRUCache(CACHE_BYTES, lambda held: held.size)


def _joined(blocks: tuple[Block, ...], new: Block) -> tuple[Block, ...]:
    """A turn adds a few rows, and each block costs a search some time of its own."""
    if blocks and len(blocks[-1].ids) + len(new.ids) <= _FEW_ROWS:
        blocks, new = blocks[:-1], blocks[-1].followed_by(new)
    passages = new.passages._replace(packed=_off_heap(new.passages.packed))
    return (*blocks, new._replace(passages=passages))


def _off_heap(packed: NDArray[np.int8]) -> NDArray[np.int8]:
    """Each thread's heap would keep what the cache lets go, up to the size of the cache."""
    copy = np.frombuffer(mmap(-1, packed.nbytes, access=ACCESS_COPY), np.int8).reshape(packed.shape)
    copy[:] = packed
    return copy


def _scored(
    blocks: Iterable[Block], score: Callable[[Block], Floats]
) -> tuple[NDArray[np.int64], Floats]:
    """Their items, with a row of scores for each query."""
    if not (scored := [(block.ids, score(block)) for block in blocks if len(block.ids)]):
        return np.empty(0, np.int64), np.empty((1, 0), np.float32)
    ids, scores = zip(*scored, strict=True)
    return np.concatenate(ids), np.concatenate(scores, axis=1)


def _best(ids: NDArray[np.int64], scores: Floats, count: int, floor: float) -> list[int]:
    """Of equals, the newest."""
    least = np.partition(scores, -count)[-count] if count < len(scores) else floor
    places = np.flatnonzero((scores >= least) & (scores > floor))
    best: list[int] = ids[places[np.argsort(scores[places], kind="stable")[-count:]]].tolist()
    return best


def _without(ids: Sequence[int], exclude: Collection[int]) -> list[int]:
    return [id for id in ids if id not in exclude]

"""Chroma as a disposable copy of the vectors of large scopes, which makes their search fast.

A copy is named for the generation of the vectors in it, and each kind of copy keeps its own record
of how far it has come. So processes may use different ones, and SQL answers for the rest.
"""

from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, Select

from pagefault.foundation.database import Database
from pagefault.memory_tiers.search import vectors, watermarks
from pagefault.memory_tiers.search.chroma.client import ChromaClient, ChromaDown
from pagefault.memory_tiers.search.chroma.folders import ChromaFolders
from pagefault.memory_tiers.search.chroma.server import ChromaServer, void_collections
from pagefault.memory_tiers.search.vectors import Floats, Nearest
from pagefault.memory_tiers.search.watermarks import Watermark

FIRST_ROWS = 25_000
"""A scope with fewer vectors is scanned in memory about as fast as Chroma answers, and is read in
less time than Chroma takes to load."""
_FIRST_ROWS_ON_A_SERVER = 2000
"""Fewer, since a cluster's next search is seldom in the process that has just read the scope."""
_MOST_NUMBERS = 10_000_000
"""Long vectors make a scope large sooner."""
LATER_ROWS = 250
_BATCH = 1000


class ChromaIndex:
    """The copies are in folders or on a server. The two have the same methods."""

    def __init__(self, db: Database, folder: Path | None, client: ChromaClient | None) -> None:
        self._db = db
        self._folders = ChromaFolders(db, folder) if folder else None
        self.server = ChromaServer(db, client) if client else None
        self._copies = self.server or self._folders

    @property
    def state(self) -> str:
        return self._copies.state if self._copies else "not in use"

    def nearest(
        self, connection: Connection, mark: Watermark, query: Floats, count: int
    ) -> Nearest | None:
        """None if SQL must answer for the whole scope."""
        if self._copies and self.may_hold(mark):
            with suppress(ChromaDown):
                return self._copies.nearest(connection, mark, query, count)
        return None

    def may_hold(self, mark: Watermark) -> bool:
        """Whether the scope can be large enough for a copy."""
        return bool(self._copies) and mark.embedded - mark.start >= self._first_rows(mark)

    def is_behind(self, connection: Connection, mark: Watermark) -> bool:
        return self._due_after(connection, mark) is not None

    def step(self, scope: int) -> bool:
        """Copy one batch, if that is due. False once none is. May raise `ChromaDown`."""
        with self._db.read() as session:
            connection = session.connection()
            mark = watermarks.read(connection, scope)
            if not mark or (after := self._due_after(connection, mark)) is None:
                return False
            rows = connection.execute(_tail(mark, after).limit(_BATCH)).all()
        if not rows or not self._copies:
            return False
        sizes = accumulate(len(blob) // mark.dimensions for _, blob in rows)
        ids, blobs = zip(*rows[: sum(size <= _BATCH for size in sizes)], strict=True)
        passages = vectors.unpacked(blobs, mark.dimensions)
        # An id comes once for each of its passages.
        repeated = np.repeat(ids, passages.counts).tolist()
        return self._copies.add(mark, after, repeated, passages.each())

    def check(self, scope: int) -> None:
        """Look at the copy, so that damage is found. May raise `ChromaDown`."""
        if self._copies and (mark := watermarks.current(self._db, scope)) and self.may_hold(mark):
            self._copies.check(mark)

    def discard(self, scope: int) -> bool:
        """Delete every copy of the scope. False if a server still has one, for `sweep`."""
        watermarks.void_copies(self._db, scope)
        if self._folders:
            self._folders.delete(scope)
        return self._sweep_server(scope)

    def sweep(self) -> bool:
        """Delete the copies of scopes that are gone, and of vectors that are void. False if a
        server still has any."""
        if self._folders:
            self._folders.sweep()
        return self._sweep_server(None)

    def leftovers(self) -> int:
        """How many collections on a server wait for `sweep`."""
        return len(void_collections(self._db, None))

    def close(self) -> None:
        if self._copies:
            self._copies.close()

    def _sweep_server(self, scope: int | None) -> bool:
        if self.server:
            with suppress(ChromaDown):
                self.server.sweep(scope)
        return not void_collections(self._db, scope)

    def _due_after(self, connection: Connection, mark: Watermark) -> int | None:
        """Where the copy ends, if enough vectors have come since."""
        if not self._copies or not self.may_hold(mark):
            return None
        covered = self._copies.covered(connection, mark)
        enough = LATER_ROWS if covered > mark.start else self._first_rows(mark)
        if mark.embedded - covered < enough:
            return None
        last = _tail(mark, covered).with_only_columns(vectors.ID).offset(enough - 1).limit(1)
        return None if connection.scalar(last) is None else covered

    def _first_rows(self, mark: Watermark) -> int:
        most = _FIRST_ROWS_ON_A_SERVER if self.server else _MOST_NUMBERS // mark.dimensions
        return min(FIRST_ROWS, most)


def _tail(mark: Watermark, after: int) -> Select[int, bytes]:
    return vectors.ROWS.where(vectors.ID.between(after + 1, mark.embedded)).order_by(vectors.ID)

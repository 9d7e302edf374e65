"""The last step of an erasure. What is gone from the tables is still in the copies of vectors, the
keyword index's segments, the unused parts of pages and the write-ahead log."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import delete
from sqlmodel import col, select

from pagefault.agents.erasure.journal import ERASING
from pagefault.foundation import drafts
from pagefault.foundation.database import FILE_NAME, Database
from pagefault.foundation.tables.erasure import ErasureRow
from pagefault.memory_tiers.search.entries import purge_keywords
from pagefault.memory_tiers.search.indexer import Indexer
from pagefault.runtime.work.queue import Lease, WorkQueue

_STILL_READ = (
    "The write-ahead log, for as long as another program keeps reading the store. "
    "The next start clears it"
)
_ON_CHROMA = "Vectors on the Chroma server, until a worker or 'pagefault reindex' can reach it"

_PAUSE_PER_BYTE = 1e-9
"""A tenth or so of what a rewrite takes, in seconds."""
_MOST_PAUSES = 20
_ARRIVALS = select(ErasureRow.id, col(ErasureRow.target).is_(None)).order_by(col(ErasureRow.id))


@dataclass
class Traces:
    db: Database
    indexer: Indexer
    queue: WorkQueue
    home: Path

    def clear(self, leases: Sequence[Lease]) -> list[str]:
        """Ends these erasures, and returns the places that have to wait. Each stays in the journal
        until a wipe that began after it has ended, whoever ran that."""
        if not leases:
            return []
        try:
            scopes = self._scopes(leases)
            ticket = self.db.wipe_ticket()
            purged = self.indexer.purge(scopes)
            cleared = self.db.wipe_deleted(ticket, self._gather, partial(purge_keywords, self.db))
            if cleared:
                self.end(leases)
        finally:
            for lease in leases:
                self.queue.release(lease)
        left = [f"The unfinished copy in {folder}" for folder in drafts.clear_abandoned(self.home)]
        if self.db.path is None and (embedded := self.home / FILE_NAME).exists():
            left.append(f"The embedded store {embedded}. Delete it if it was moved here")
        waiting = ((_STILL_READ, cleared), (_ON_CHROMA, purged))
        return left + [place for place, done in waiting if not done]

    def end(self, leases: Sequence[Lease]) -> None:
        with self.db.write() as session:
            for lease in leases:
                session.exec(delete(ErasureRow).filter_by(id=lease.target))
                self.queue.drop(ERASING, lease.target)

    def _scopes(self, leases: Sequence[Lease]) -> list[int]:
        """Also clears the request of one whose agent or item was gone when it was resumed."""
        scopes: set[int] = set()
        with self.db.write() as session:
            for lease in leases:
                if entry := session.get(ErasureRow, lease.target):
                    entry.target = entry.horizon = None
                    scopes.update(entry.scopes)
        return sorted(scopes)

    def _gather(self) -> None:
        """Waits while more erasures keep arriving, so that they share the rewrite."""
        pause, before = min(self.db.size() * _PAUSE_PER_BYTE, 1), None
        for _ in range(_MOST_PAUSES):
            with self.db.write_and_rest():  # So as to come after an erasure that is under way.
                arrived = self.db.rows(_ARRIVALS)
            if arrived == before:
                return
            before = arrived
            time.sleep(pause)

"""The queued work that keeps the memory tiers in order: making vectors, deleting stale Chroma
collections, following watched folders, and clearing away what a killed ingest left."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from pagefault.foundation.clock import Clock
from pagefault.foundation.errors import ModelError, PagefaultError
from pagefault.memory_tiers.archival.archives import first_agent_with
from pagefault.memory_tiers.archival.documents.versions import clear_up_after
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.search.chroma.client import CHROMA_REST, ChromaDown
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.runtime.work.queue import Lease, WorkQueue

INDEXING = "indexing"
"""The kind of work whose target is a scope with items that have no vector yet."""
SWEEPING = "sweeping"
"""The kind of work that deletes stale collections from a Chroma server. Its one target is 0."""
INGESTING = "ingesting"
"""The kind of work whose target is the writer of a long document."""
WATCHING = "watching"
"""The kind of work whose target is a watched folder."""

_INDEX_AGAIN_AFTER = timedelta(minutes=5)
_LOOK_AGAIN_AFTER = timedelta(minutes=1)
_CLEAR_AGAIN_AFTER = timedelta(minutes=1)


@dataclass(eq=False)
class Maintenance:
    _queue: WorkQueue
    _clock: Clock
    _log: ItemLog
    _index: SearchIndex
    _memory_of: Callable[[int], AgentMemory]

    def index(self, lease: Lease) -> None:
        again = None
        try:
            self._index.indexer.catch_up(lease.target)
        except ModelError:
            again = self._clock.now() + _INDEX_AGAIN_AFTER
        except ChromaDown:
            again = self._clock.now() + CHROMA_REST
        finally:
            self._queue.release(lease, again)

    def sweep(self, lease: Lease) -> None:
        swept = False
        try:
            swept = self._index.indexer.chroma.sweep()
        finally:
            self._queue.release(lease, None if swept else self._clock.now() + CHROMA_REST)

    def follow_folder(self, lease: Lease) -> None:
        from pagefault.memory_tiers.archival.documents.watching import watched_folder

        rest = _LOOK_AGAIN_AFTER
        try:
            if not (folder := watched_folder(self._log, lease.target)):
                self._queue.drop(WATCHING, lease.target)
            elif agent_id := first_agent_with(self._log.db, folder.scope_id):
                rest = self._memory_of(agent_id).archival.folders.keep_up(folder)
        finally:
            self._queue.release(lease, self._clock.now() + rest)

    def clear_ingest(self, lease: Lease) -> None:
        with _until_done(self._queue, self._clock, lease):
            clear_up_after(self._log, lease.target)

    def clear_abandoned_ingests(self) -> None:
        with suppress(PagefaultError):  # The store must open all the same.
            for kind, writer in self._queue.pending([INGESTING]):
                if lease := self._queue.claim(kind, writer, if_pending=True):
                    self.clear_ingest(lease)


def begin_ingest(queue: WorkQueue, clock: Clock, writer: int) -> AbstractContextManager[None]:
    """Hold a long ingest under a lease. If its process dies, the lease lapses and is work."""
    lease = queue.claim(INGESTING, writer)
    assert lease, "Nobody else has seen this number."
    return _until_done(queue, clock, lease)


@contextmanager
def _until_done(queue: WorkQueue, clock: Clock, lease: Lease) -> Iterator[None]:
    try:
        yield
        queue.drop(INGESTING, lease.target)
    finally:
        queue.release(lease, clock.now() + _CLEAR_AGAIN_AFTER)

"""Holds each long ingest under a lease, so that what a killed one leaves is cleared away."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta

from pagefault.foundation.clock import Clock
from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.archival.documents.versions import clear_up_after
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.runtime.work.queue import Lease, WorkQueue

INGESTING = "ingesting"
"""The kind of work whose target is the writer of a long document."""

_AGAIN_AFTER = timedelta(minutes=1)


class Ingests:
    def __init__(self, log: ItemLog, queue: WorkQueue) -> None:
        self._log = log
        self._queue = queue

    def work(self, lease: Lease) -> None:
        with _until_done(self._queue, self._log.clock, lease):
            clear_up_after(self._log, lease.target)

    def clear_abandoned(self) -> None:
        with suppress(PagefaultError):  # The store must open all the same.
            for kind, writer in self._queue.pending([INGESTING]):
                if lease := self._queue.claim(kind, writer, if_pending=True):
                    self.work(lease)


def begin_ingest(queue: WorkQueue, clock: Clock, writer: int) -> AbstractContextManager[None]:
    lease = queue.claim(INGESTING, writer)
    assert lease, "Nobody else has seen this number."
    return _until_done(queue, clock, lease)


@contextmanager
def _until_done(queue: WorkQueue, clock: Clock, lease: Lease) -> Iterator[None]:
    try:
        yield
        queue.drop(INGESTING, lease.target)
    finally:
        queue.release(lease, clock.now() + _AGAIN_AFTER)

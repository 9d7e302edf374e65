"""A worker with more slow work of one kind than it reads at a time."""

from contextlib import contextmanager
from threading import Event
from unittest.mock import patch

from pagefault.foundation import limits
from pagefault.runtime.work.queue import WorkKind


@contextmanager
def worker_with_a_backlog(rt):
    queue, go = rt.components.queue, Event()
    queue.register({"slow": WorkKind(lambda lease: go.wait() and queue.release(lease))})
    for target in range(20):
        queue.schedule("slow", target)
    with patch.object(limits, "QUEUED_CONVERSATIONS", 2), rt.worker():
        try:
            yield
        finally:
            go.set()

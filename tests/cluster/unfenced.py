"""The `pagefault` command with the fencing check taken out, to show that its loss is noticed."""

from dataclasses import replace

from pagefault.cli import main
from pagefault.runtime.work.queue import WorkQueue

_fenced = WorkQueue.fenced


class _AnyNumber(int):
    def __ne__(self, other):
        return False


def _unfenced(queue, lease, *lanes):
    """The same transaction, with the same locks, for whoever has ever held the lease."""
    return _fenced(queue, replace(lease, fence=_AnyNumber(lease.fence)), *lanes)


if __name__ == "__main__":
    WorkQueue.fenced = _unfenced
    raise SystemExit(main())

"""Does one piece of queued work for an agent that may be deleted at any moment."""

from collections.abc import Callable
from datetime import datetime

from pagefault.agents.directory import Directory
from pagefault.foundation.tables.agents import AgentRow
from pagefault.runtime.work.queue import Lease, LeaseLost, WorkQueue


def work_for_agent(
    queue: WorkQueue,
    directory: Directory,
    lease: Lease,
    work: Callable[[AgentRow, Lease], datetime | None],
    retry_at: datetime,
) -> None:
    """The lease's target is one of the agent's scopes. `work` says when it is due again, if at
    all. If it fails, it is due at `retry_at`."""
    again: datetime | None = retry_at
    try:
        agent = directory.of_scope(lease.target)
        again = work(agent, lease) if agent else None
    except LeaseLost:
        again = None
    except Exception:
        # The agent may have been deleted during a model's call.
        if directory.of_scope(lease.target):
            raise
        again = None
    finally:
        queue.release(lease, again)

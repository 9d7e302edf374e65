"""The workflow: one try at one piece of work, so its history is a dozen events."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW = "pagefault"
ACTIVITY = "work"

_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=10), maximum_attempts=20)


@dataclass(frozen=True)
class Piece:
    kind: str
    target: int
    task_queue: str
    heartbeat_seconds: float


@workflow.defn(name=WORKFLOW, sandboxed=False)
class HandOut:
    @workflow.run
    async def run(self, piece: Piece) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            piece,
            task_queue=piece.task_queue,
            start_to_close_timeout=timedelta(days=1),
            heartbeat_timeout=timedelta(seconds=piece.heartbeat_seconds),
            retry_policy=_RETRIES,
        )

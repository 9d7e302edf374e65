"""A connection to Temporal that outlasts its outages, and what this store has there: its task
queues and its one workflow."""

import asyncio
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from uuid import uuid4

from temporalio import workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig

from pagefault.foundation import forks, store_settings
from pagefault.foundation.database import Database
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import one_line

_SETTING = "temporal"
_AGAIN_SECONDS = 1.0
_LEAVING_SECONDS = 5.0
RPC_TIMEOUT = timedelta(seconds=5)
WORKFLOW = "pagefault"
ACTIVITY = "work"
_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=10), maximum_attempts=20)

log = logging.getLogger("pagefault")


@dataclass(frozen=True)
class Piece:
    kind: str
    target: int
    task_queue: str
    heartbeat_seconds: float


@workflow.defn(name=WORKFLOW, sandboxed=False)
class WorkWorkflow:
    """One try at one piece of work, so its history is a dozen events."""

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


class Connection:
    def __init__(self, db: Database, address: str) -> None:
        self._address = address
        try:
            # TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS_*, as for any Temporal client.
            self._options = ClientConfig.load_client_connect_config(disable_file=True)
        except RuntimeError as error:
            raise PagefaultError(f"Correct the TEMPORAL_ variables: {error}") from error
        self._options["target_host"] = self._address
        self._failing = False
        fresh = {"task_queue": f"pagefault-{uuid4().hex[:12]}"}
        self.task_queue: str = store_settings.setdefault(db, _SETTING, fresh)["task_queue"]
        """The store's own, so that several stores can share a namespace."""

    def task_queue_of(self, kind: str) -> str:
        """One for each kind, so that none waits behind another."""
        return f"{self.task_queue}-{kind}"

    def run(self, use: Callable[[Client], Awaitable[None]], stopping: threading.Event) -> None:
        """Keep `use` going until `stopping`, and cancel it then."""

        async def until_stopped() -> None:
            using = asyncio.create_task(self._keep_using(use, stopping))
            while not stopping.is_set():
                await asyncio.sleep(0.1)
            using.cancel()
            with suppress(asyncio.CancelledError, TimeoutError):
                await asyncio.wait_for(using, _LEAVING_SECONDS)

        asyncio.run(until_stopped())

    def note(self, error: BaseException | None) -> None:
        """Say when an outage begins and when it ends."""
        if error and not self._failing:
            cause = one_line(str(error), 200)
            log.error("Work waits until Temporal at %s answers: %s", self._address, cause)
        elif self._failing and not error:
            log.warning("Temporal answers again.")
        self._failing = error is not None

    async def _keep_using(
        self, use: Callable[[Client], Awaitable[None]], stopping: threading.Event
    ) -> None:
        while not stopping.is_set():
            try:
                await use(await self._connect())
            except Exception as error:
                self.note(error.exceptions[0] if isinstance(error, ExceptionGroup) else error)
                await asyncio.sleep(_AGAIN_SECONDS)

    async def _connect(self) -> Client:
        client = await Client.connect(**self._options, runtime=_quiet_core(os.getpid()))
        # A worker that finds its namespace missing or refused never frees its threads.
        namespace = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(namespace, timeout=RPC_TIMEOUT)
        return client


@cache
def _quiet_core(pid: int) -> Runtime:
    """The SDK's own writes each failed call to the terminal, past `logging` and over a chat.
    One for each process, since a forked child has none of its threads."""
    forks.keep_for_ever(core := Runtime(telemetry=TelemetryConfig(logging=None)))
    return core

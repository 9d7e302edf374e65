"""A connection to Temporal that outlasts its outages, and this store's names there."""

import asyncio
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache
from uuid import uuid4

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig

from pagefault.agents.wiring import Wiring
from pagefault.foundation import forks
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.agents import StoreSettingRow
from pagefault.foundation.text import one_line

_SETTING = "temporal"
_AGAIN_SECONDS = 1.0
_LEAVING_SECONDS = 5.0
PATIENCE = timedelta(seconds=5)

log = logging.getLogger("pagefault")


class Link:
    def __init__(self, wiring: Wiring) -> None:
        self._address = wiring.servers.temporal_address or ""
        try:
            # TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS_*, as for any Temporal client.
            self._options = ClientConfig.load_client_connect_config(disable_file=True)
        except RuntimeError as error:
            raise PagefaultError(f"Correct the TEMPORAL_ variables: {error}") from error
        self._options["target_host"] = self._address
        self._failing = False
        with wiring.db.write() as session:
            if not (row := session.get(StoreSettingRow, _SETTING)):
                name = f"pagefault-{uuid4().hex[:12]}"
                session.add(row := StoreSettingRow(name=_SETTING, value={"task_queue": name}))
        self.task_queue: str = row.value["task_queue"]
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
        await client.workflow_service.describe_namespace(namespace, timeout=PATIENCE)
        return client


@cache
def _quiet_core(pid: int) -> Runtime:
    """The SDK's own writes each failed call to the terminal, past `logging` and over a chat.
    One for each process, since a forked child has none of its threads."""
    forks.keep_for_ever(core := Runtime(telemetry=TelemetryConfig(logging=None)))
    return core

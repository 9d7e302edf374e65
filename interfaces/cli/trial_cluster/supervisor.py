"""Starts the three servers and two workers, keeps them running, and stops them in order."""

import logging
import math
import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pagefault.api.runtime import Runtime
from pagefault.cli.trial_cluster.process import Background, Node
from pagefault.cli.trial_cluster.servers import KINDS, check_installed, settings_for
from pagefault.foundation.errors import ConflictError, PagefaultError
from pagefault.foundation.permissions import PRIVATE_FILE

WORKERS = 2
_WORKER = ("-P", "-m", "pagefault.cli", "worker")
_POLL_SECONDS = 0.25
_STEADY_SECONDS = 60

log = logging.getLogger("pagefault")


class Trial:
    """Its data stays in `folder` for the next one."""

    def __init__(self, home: Path) -> None:
        check_installed([kind.program for kind in KINDS])
        self.folder = home / "cluster"
        self.settings: dict[str, str] = {}
        """The variables that point a runtime at it."""
        self.to_unset = sorted(name for name in os.environ if name.startswith("TEMPORAL_"))
        """The user's variables for another Temporal, with which this one cannot be reached."""
        self._home = home
        self._parts: list[Background] = []
        self._ended: dict[Background, float] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ctrl-C, SIGTERM and a closed terminal leave it quietly. Call it from the main thread."""
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                    before = signal.signal(number, signal.default_int_handler)
                    stack.callback(signal.signal, number, before)
            self._lock(stack)
            servers = [kind(self.folder / kind.program) for kind in KINDS]
            # A trial that was killed leaves its workers running. They need the servers to stop.
            for leftover in self._workers():
                leftover.stop()
            self._start(servers, stack)
            self.settings = settings_for(servers)
            self._start(self._workers(), stack)
            stack.callback(log.info, "Stopping.")
            self._wait_for_a_worker()
            yield

    def supervise(self) -> None:
        """Start again whatever ends, unless it has just been started again. Never returns."""
        while True:
            time.sleep(_POLL_SECONDS)
            for part in self._parts:
                try:
                    part.check()
                except PagefaultError as ended:
                    if time.monotonic() - self._ended.get(part, -math.inf) < _STEADY_SECONDS:
                        raise
                    self._ended[part] = time.monotonic()
                    log.warning("%s\nStarting it again.", ended)
                    part.start()

    def _lock(self, stack: ExitStack) -> None:
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        try:
            stack.enter_context(FileLock(self.folder / "lock", timeout=0, mode=PRIVATE_FILE))
        except Timeout:
            raise ConflictError(
                f"A trial cluster is running in {self.folder} already. Stop it, or give this one "
                "another --home."
            ) from None

    def _workers(self) -> list[Node]:
        env = self.settings | {"PAGEFAULT_HOME": str(self._home)}
        numbers = range(1, WORKERS + 1)
        return [Node(f"Worker {n}", self.folder / f"worker-{n}", _WORKER, env) for n in numbers]

    def _start(self, parts: Sequence[Background], stack: ExitStack) -> None:
        for part in parts:
            log.info("Starting %s.", part.name)
            stack.callback(part.stop)
            part.start()
            self._parts.append(part)

    def _wait_for_a_worker(self) -> None:
        url = self.settings["PAGEFAULT_DATABASE_URL"]
        with Runtime(self._home, database_url=url, chroma_url="", temporal_address="") as runtime:
            while not runtime.has_worker():
                for part in self._parts:
                    part.check()
                time.sleep(_POLL_SECONDS)

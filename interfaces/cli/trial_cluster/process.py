"""A program that runs in the background, with a folder for its log and its data."""

import os
import signal
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.permissions import create_private

STOP_SECONDS = 30


class Background(ABC):
    stop_signal = signal.SIGTERM

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder.absolute()
        self.log = self.folder / "log"
        self._pid_file = self.folder / "pid"
        self._process: subprocess.Popen[bytes] | None = None
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        create_private(self.log)

    @property
    def pid(self) -> int:
        assert self._process, f"{self.name} was not started"
        return self._process.pid

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @abstractmethod
    def start(self) -> None: ...

    def launch(self, command: Sequence[str | Path], env: Mapping[str, str], **options: Any) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C reaches the caller alone, which stops the parts in order.
                start_new_session=True,
                umask=0o077,
                **options,
            )
        create_private(self._pid_file)
        self._pid_file.write_text(f"{self.pid} {psutil.Process(self.pid).create_time()}")

    def check(self) -> None:
        """Raise if the program has ended."""
        if self._process and (status := self._process.poll()) is not None:
            how = f"with status {status}" if status >= 0 else f"on signal {-status}"
            raise PagefaultError(f"{self.name} ended {how}. Its log is {self.log}")

    def stop(self) -> None:
        """End the program, also one that was left running by a caller that was killed."""
        deadline = time.monotonic() + STOP_SECONDS
        try:
            self.send(self.stop_signal)
            while self._running() and time.monotonic() < deadline:
                time.sleep(0.05)
        finally:
            self.send(signal.SIGKILL)
            if self._process:
                self._process.wait()
                self._process = None
            self._pid_file.unlink(missing_ok=True)

    def send(self, number: signal.Signals) -> None:
        if process := self._running():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _running(self) -> psutil.Process | None:
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            pid, started = self._pid_file.read_text().split()
            process = psutil.Process(int(pid))
            ours = self._process is not None and self._process.poll() is None
            # After a reboot the number may belong to a stranger.
            if ours or abs(process.create_time() - float(started)) < 2:
                return process if process.status() != psutil.STATUS_ZOMBIE else None
        return None


class Node(Background):
    """A Python program, such as a worker."""

    def __init__(
        self, name: str, folder: Path, arguments: Sequence[str], env: Mapping[str, str]
    ) -> None:
        super().__init__(name, folder)
        self._command = [sys.executable, *arguments]
        self._env = env

    def start(self) -> None:
        self.stop()
        self.launch(self._command, {**environment_without("TEMPORAL_"), **self._env})


def environment_without(prefix: str) -> dict[str, str]:
    """Settings that are meant for the user's real servers must not reach a trial."""
    return {name: value for name, value in os.environ.items() if not name.startswith(prefix)}

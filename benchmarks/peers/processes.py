"""Starts contenders, each in a process of its own, and has them work one at a time."""

import json
import os
import random
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Contender:
    name: str
    python: Path
    module: str
    settings: dict[str, Any]


class Answer(NamedTuple):
    value: Any
    cpu_ms: float
    wall_ms: float


class Process:
    def __init__(self, contender: Contender, folder: Path) -> None:
        self.name, self._home = contender.name, folder / contender.name
        self._home.mkdir(parents=True, exist_ok=True)
        module = f"benchmarks.peers.contenders.{contender.module}"
        settings = json.dumps(contender.settings | {"home": str(self._home)})
        self._child = subprocess.Popen(
            [contender.python, "-m", module, settings],
            cwd=ROOT,
            # A peer is freshly installed, and with no bytecode each start would time the compiler.
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, method: str, *arguments: Any) -> Answer:
        with suppress(BrokenPipeError):  # It has ended, so no answer will come.
            print(json.dumps([method, *arguments], default=str), file=self._child.stdin, flush=True)
        if not (line := self._child.stdout.readline()):
            raise SystemExit(f"{self.name} stopped during {method}. Its error is above.")
        return Answer(*json.loads(line))

    def resident_bytes(self) -> int:
        return psutil.Process(self._child.pid).memory_info().rss

    def stored_bytes(self) -> int:
        """Ask after `close`, when write-ahead logs have been folded in."""
        return sum(path.stat().st_size for path in self._home.rglob("*") if path.is_file())

    def close(self) -> None:
        self._child.communicate()


@contextmanager
def running(contenders: list[Contender], folder: Path) -> Iterator[list[Process]]:
    with ExitStack() as stack:
        processes = []
        for contender in contenders:
            processes.append(Process(contender, folder))
            stack.callback(processes[-1].close)
        yield processes


def ask_each(processes: list[Process], method: str, *arguments: Any) -> dict[str, Answer]:
    """In a new order each time, so that noise and cold caches hit all alike."""
    order = random.sample(processes, len(processes))
    return {process.name: process.ask(method, *arguments) for process in order}

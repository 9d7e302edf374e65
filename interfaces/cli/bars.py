"""Progress bars for downloads and indexing."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as rich
from rich.console import Console
from rich.filesize import decimal
from rich.text import Text

from pagefault.foundation.progress import Progress


class Bars:
    """On a terminal, a bar for each task until it ends. A download is also announced with its
    size, in a line that stays."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._running: dict[str, rich.Progress] = {}
        self._hidden = False
        self._lock = threading.RLock()

    def report(self, report: Progress) -> None:
        amount = decimal if report.unit == "bytes" else "{:,}".format
        name = "".join(filter(str.isprintable, report.task))
        with self._lock:
            if self._hidden:
                return
            if report.done >= report.total:
                if name in self._running:
                    self._running.pop(name).stop()
                return
            if name not in self._running:
                if report.unit == "bytes":
                    heading = Text(f"{name} ({amount(report.total)})", "dim")
                    self._console.print(heading, soft_wrap=True)
                self._running[name] = self._start(name)
            bar, count = self._running[name], f"{amount(report.done)} of {amount(report.total)}"
            bar.update(bar.task_ids[0], completed=report.done, total=report.total, count=count)

    def close(self) -> None:
        with self._lock:
            while self._running:
                self._running.popitem()[1].stop()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Work in the background must not draw over a prompt."""
        with self._lock:
            self._hidden = True
            self.close()
        try:
            yield
        finally:
            self._hidden = False

    def _start(self, name: str) -> rich.Progress:
        bar = rich.Progress(
            rich.TextColumn("{task.description}", markup=False),
            rich.BarColumn(),
            rich.TextColumn("{task.fields[count]}", markup=False),
            rich.TimeRemainingColumn(compact=True),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_interactive,
        )
        bar.add_task(name, count="")
        bar.start()
        return bar

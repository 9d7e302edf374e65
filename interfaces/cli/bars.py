"""Progress bars for downloads and indexing."""

import threading

from rich import progress as bars
from rich.console import Console
from rich.filesize import decimal
from rich.text import Text

from pagefault.foundation.progress import Progress


class Bars:
    """On a terminal, a bar for each task until it ends. In a log, one line as each begins."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._tasks: dict[str, bars.TaskID] = {}
        self._lock = threading.Lock()
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TextColumn("{task.fields[count]}", markup=False),
            bars.TimeRemainingColumn(compact=True),
            console=console,
            transient=True,
            disable=not console.is_interactive,
        )

    def report(self, report: Progress) -> None:
        amount = decimal if report.unit == "bytes" else "{:,}".format
        name = "".join(filter(str.isprintable, report.task))
        count = f"{amount(report.done)} of {amount(report.total)}"
        with self._lock:
            if report.done >= report.total:
                self._end(name)
                return
            if name not in self._tasks:
                if report.unit == "bytes" or not self._console.is_interactive:
                    heading = Text(f"{name} ({amount(report.total)})", "dim")
                    self._console.print(heading, soft_wrap=True)
                self._tasks[name] = self._bars.add_task(name, count=count, total=report.total)
                self._bars.start()
            self._bars.update(
                self._tasks[name], completed=report.done, total=report.total, count=count
            )

    def close(self) -> None:
        with self._lock:
            for name in list(self._tasks):
                self._end(name)

    def _end(self, name: str) -> None:
        if name in self._tasks:
            self._bars.remove_task(self._tasks.pop(name))
            if not self._tasks:
                self._bars.stop()

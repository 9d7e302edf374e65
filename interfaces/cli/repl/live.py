"""Shows a turn on a terminal, as it comes."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from pagefault import Reply
from pagefault.cli import output
from pagefault.cli.repl.markdown import GrowingMarkdown, rendered
from pagefault.cli.repl.screens import MARK

if TYPE_CHECKING:
    from pagefault.cli.repl.keyboard import Keyboard

_FRAME_SECONDS = 0.08
_SPARE_ROWS = 5
_DRAFT_ROWS = 2


class LiveScreen:
    """Draws at a steady rate, however fast text arrives."""

    def __init__(self, keyboard: "Keyboard | None" = None) -> None:
        self._keyboard = keyboard
        self._console = output.err
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._markdown = GrowingMarkdown()
        self._spinner = Spinner("dots", Text("thinking", "dim"), style="cyan")
        self._above = ""
        """What was printed last: "text", "line" or nothing. A blank line sets text apart."""
        self._lock = threading.RLock()
        self._closed = threading.Event()

    @contextmanager
    def shown(self) -> Iterator["LiveScreen"]:
        typing = self._keyboard.listening(self._echo) if self._keyboard else nullcontext()
        with _echo_off(by_key=bool(self._keyboard)), self._live, typing:
            try:
                threading.Thread(target=self._animate, daemon=True).start()
                yield self
            finally:
                self._closed.set()
                output.bars.close()
                with self._frame():
                    self._print_text(self._markdown.take_all())

    def text(self, piece: str) -> None:
        with self._lock:
            self._markdown.add(piece)
            self._spinner.text = Text()

    def retrying(self, why: str) -> None:
        with self._lock:
            self._markdown.take_all()
            self.busy("trying again")
            self.notice(why)

    def busy(self, doing: str) -> None:
        with self._frame():
            self._print_text(self._markdown.take_all())
            self._spinner.text = output.plain(doing, "dim")

    def operation(self, line: str) -> None:
        shown = output.plain(f"· {line}", "dim")
        shown.truncate(self._console.width, overflow="ellipsis")
        self._print_line(shown)

    def notice(self, text: str) -> None:
        self._print_line(output.plain(text, "yellow"))

    def end(self, reply: Reply) -> None:
        self.busy("")

    def _echo(self, line: str, remark: str | None) -> None:
        """It goes above the paragraph that is being written, which so stays whole."""
        lines = [Text.assemble((MARK, "bold cyan"), output.plain(line.replace("\n", "\n  ")))]
        lines += [output.plain(remark, "yellow")] if remark else []
        with self._frame():
            self._console.print(Text("\n").join([Text()] * bool(self._above) + lines))
            self._above = "text"

    def _draft(self) -> list[Text]:
        """The end of what the user is typing."""
        if not (self._keyboard and (draft := self._keyboard.draft)):
            return []
        end = output.plain(draft[-_DRAFT_ROWS * self._console.width :])
        line = Text.assemble((MARK, "bold cyan"), end, ("▏", "cyan"))
        return [*line.wrap(self._console, self._console.width)][-_DRAFT_ROWS:]

    def _animate(self) -> None:
        while not self._closed.wait(_FRAME_SECONDS):
            with self._frame():
                self._print_text(self._markdown.take_finished())

    @contextmanager
    def _frame(self) -> Iterator[None]:
        """All that is printed inside reaches the terminal in one write, so nothing flickers."""
        with self._lock, self._console:
            yield
            tail = self._markdown.tail(self._console, max(self._console.height - _SPARE_ROWS, 1))
            gap = [Text()] if tail and self._above else []
            self._live.update(Group(*gap, *tail, self._spinner, *self._draft()), refresh=True)

    def _print_text(self, source: str) -> None:
        if lines := rendered(self._console, source):
            gap = [Text()] if self._above else []
            self._console.print(Text("\n").join(gap + lines))
            self._above = "text"

    def _print_line(self, line: Text) -> None:
        with self._frame():
            self._print_text(self._markdown.take_all())
            self._console.print(Text("\n") + line if self._above == "text" else line)
            self._above = "line"


@contextmanager
def _echo_off(by_key: bool) -> Iterator[None]:
    """Keys pressed during a reply do not tear the picture. With `by_key`, each can be read at
    once."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield
        return
    import termios

    before = termios.tcgetattr(sys.stdin)
    silent = termios.tcgetattr(sys.stdin)
    silent[3] &= ~termios.ECHO
    if by_key:
        silent[3] &= ~termios.ICANON
        silent[6][termios.VMIN], silent[6][termios.VTIME] = 1, 0
    termios.tcsetattr(sys.stdin, termios.TCSANOW, silent)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)

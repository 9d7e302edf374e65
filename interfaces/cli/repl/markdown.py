"""Markdown for a terminal, whole or while it is still being written."""

from itertools import dropwhile
from typing import Any, ClassVar

from markdown_it import MarkdownIt
from rich import markdown as rich
from rich.console import Console, ConsoleOptions, RenderResult
from rich.syntax import Syntax
from rich.text import Text

from pagefault.cli.output import lines_of, safe

# HTML and images stay as written. Rich would drop the one and hide the address of the other.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_PARSER.disable(["image", "reference"])
_BLOCKS = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["inline", "reference"])
_WIDEST = 120
_HEAD_LINES = 2
"""What opens a code block or a table."""


class _Heading(rich.Heading):
    LEVEL_ALIGN: ClassVar[dict[str, Any]] = {}


class _Code(rich.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # The terminal's own colours and no margin, so that it suits any theme and can be copied.
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Markdown(rich.Markdown):
    elements: ClassVar = rich.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, source: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(safe(source))
        for token in self.parsed:
            for child in token.children or ():
                child.content = safe(child.content)  # An entity may have spelled a control.
                if child.type == "softbreak":
                    child.type = "hardbreak"


def rendered(console: Console, source: str) -> list[Text]:
    """The lines that the source takes on this console, with no blank one at either end."""
    options = console.options.update_width(min(console.width, _WIDEST))
    lines = list(dropwhile(lambda line: not line, lines_of(console, _Markdown(source), options)))
    while lines and not lines[-1]:
        lines.pop()
    return lines


class GrowingMarkdown:
    """Splits a reply into blocks that are finished, and the one that may still change.

    A finished block is printed once. Only the end of the open one is ever redrawn, because a
    terminal cannot erase what has scrolled out of sight."""

    def __init__(self) -> None:
        self._open = ""

    def add(self, text: str) -> None:
        self._open += text

    def take_finished(self) -> str:
        # Half a line may yet turn out to go on with the block before it.
        lines = self._open.replace("\r\n", "\n").split("\n")
        tokens = _BLOCKS.parse(safe("\n".join(lines[:-1])))
        starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
        if len(starts) < 2:
            return ""
        self._open = "\n".join(lines[starts[-1] :])
        return "\n".join(lines[: starts[-1]])

    def take_all(self) -> str:
        rest, self._open = self._open, ""
        return rest

    def tail(self, console: Console, height: int) -> list[Text]:
        lines = self._open.split("\n")
        del lines[_HEAD_LINES:-height]
        source = "\n".join(line[-height * console.width :] for line in lines)
        return rendered(console, source)[-height:]

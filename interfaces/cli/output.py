"""Everything that a command prints. Data goes to stdout, and remarks to stderr.

Stored text is never read as markup, and its control characters never reach the terminal.
"""

import dataclasses
import io
import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, TypeVar

from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table
from rich.text import Text

from pagefault.cli.bars import Bars
from pagefault.foundation.text import one_line

if TYPE_CHECKING:
    from pagefault import Item

T = TypeVar("T")

# C0 and C1 controls but for tab and newline, overrides of direction, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u202d\u202e\ud800-\udfff]")
_UNWRAPPED = 10_000
_DISCARD = logging.NullHandler()

_EXCERPT_CHARS = 400
_LEAD_CHARS = 80
_MOST_WORDS = 20


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


out = _Console(markup=False, emoji=False, highlight=False)
err = _Console(markup=False, emoji=False, highlight=False, stderr=True)
bars = Bars(err)
progress = bars.report


def safe(text: object) -> str:
    """The text with each control character written out, such as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def plain(text: object, style: str = "") -> Text:
    """Anything stored or said by a model, ready to go into a Rich renderable."""
    return Text(safe(text), style)


def say(text: object = "", style: str = "") -> None:
    """Print data, with its lines left whole."""
    if style:
        out.print(plain(text, style), soft_wrap=True)
    else:
        print(safe(text), flush=True)


def remark(text: object, style: str = "dim") -> None:
    """Tell the user something that is not the command's data."""
    err.print(plain(text, style), soft_wrap=not err.is_terminal)


def error(message: str) -> None:
    line = Text.assemble(("Error: ", "bold red"), safe(" ".join(message.split())))
    err.print(line, soft_wrap=not err.is_terminal)


def skipped(entries: Iterable[object]) -> None:
    for entry in entries:
        remark(f"Skipped {entry}", "yellow")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else ""


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    """Print columns, or remark `empty` if there are no rows. A pipe gets one line for each row."""
    cells = [[_cell(value) for value in row] for row in rows]
    if not cells:
        if empty:
            remark(empty)
        return
    shown = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headings))
    for name, column in zip(headings, zip(*cells, strict=True), strict=True):
        # Short columns keep their width, so that long text gives way first.
        short = max(cell.cell_len for cell in column) <= out.width // 4
        title = Text(safe(name), justify=column[0].justify)
        shown.add_column(title, overflow="fold", no_wrap=short)
    for row in cells:
        shown.add_row(*row)
    options = out.options if out.is_terminal else out.options.update_width(_UNWRAPPED)
    for line in lines_of(out, shown, options):
        out.print(line, soft_wrap=True)


def lines_of(console: Console, shown: RenderableType, options: ConsoleOptions) -> Iterator[Text]:
    """With no spaces at their ends."""
    for segments in console.render_lines(shown, options, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        yield line


def indented(text: Text, columns: int = 2) -> None:
    """Print data below its heading. On a terminal, lines that wrap keep the indent."""
    room = max(out.width - columns, 10)
    for line in text.wrap(out, room) if out.is_terminal else text.split(allow_blank=True):
        line.pad_left(columns)
        line.rstrip()
        out.print(line, soft_wrap=True)


def heading(title: str, *about: object) -> None:
    """Begin an entry of a list: its name, then in dim type whichever details it has."""
    details = " · ".join(str(detail) for detail in about if detail)
    indented(Text.assemble(plain(title, "cyan"), plain(f"  {details}", "dim")), 0)


def print_items(items: Sequence["Item"], empty: str, query: str = "") -> None:
    """A caption and an excerpt for each. The excerpt is where the query's words are."""
    words = sorted(re.findall(r"\w{3,}", query)[:_MOST_WORDS], key=len, reverse=True)
    shown = [item for item in items if item.text.strip()]
    for item in shown:
        tags = " ".join(f"#{tag}" for tag in item.tags)
        heading(item.ref, when(item.created_at), one_line(item.label), one_line(tags))
        excerpt = plain(_excerpt(item.text, words) + getattr(item, "validity", ""))
        if words:
            excerpt.highlight_regex(rf"(?i)\b(?:{'|'.join(words)})", "bold yellow")
        indented(excerpt)
        for link in getattr(item, "via", ()):
            start = " ".join(filter(None, [link.ref, link.source]))
            indented(plain(f"Linked from {one_line(start)} by {one_line(link.name)}", "dim"))
    if not shown:
        remark(empty)


def print_json(data: object, *, indent: int | None = 2) -> None:
    """Dataclasses become objects, and times ISO 8601."""
    text = json.dumps(data, default=_jsonable, ensure_ascii=False, indent=indent)
    utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    escaped = _UNSAFE_IN_JSON if utf8 else re.compile("[^\x00-\x7e]")
    print(escaped.sub(lambda found: json.dumps(found[0])[1:-1], text), flush=True)


def show(data: T, as_json: bool, for_people: Callable[[T], object]) -> None:
    if as_json:
        print_json(data)
    else:
        for_people(data)


def show_line(data: object, as_json: bool, line: str) -> None:
    show(data, as_json, lambda _: say(line))


def show_table(
    data: object,
    as_json: bool,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    empty: str = "",
) -> None:
    show(data, as_json, lambda _: table(headings, rows, empty))


@contextmanager
def terminal() -> Iterator[None]:
    """While a command runs, the library's warnings are remarks, and any text can be printed."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    logger, remarks = logging.getLogger("pagefault"), _Remarks()
    logger.addHandler(remarks)
    # Python would otherwise print a traceback for each stray line that an MCP server writes.
    logging.getLogger("mcp.client").addHandler(_DISCARD)
    try:
        yield
    finally:
        logger.removeHandler(remarks)
        bars.close()


@contextmanager
def remarks_from(level: int) -> Iterator[None]:
    """For a command that runs for long, and reports more than warnings."""
    logger = logging.getLogger("pagefault")
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        remark(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else "dim")


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, bool):
        return Text("yes" if value else "no")
    if isinstance(value, int):
        return Text(f"{value:,}", justify="right")
    if isinstance(value, datetime):
        return Text(when(value))
    return plain("" if value is None else " ".join(str(value).split()))


def _jsonable(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.model_dump() if hasattr(value, "model_dump") else str(value)


def _excerpt(text: str, words: list[str]) -> str:
    matches = (re.search(word, text, re.IGNORECASE) for word in words)
    match = next(filter(None, matches), None)
    if not match or match.end() < _EXCERPT_CHARS:
        return one_line(text, _EXCERPT_CHARS)
    return "…" + one_line(text[max(match.start() - _LEAD_CHARS, 0) :], _EXCERPT_CHARS)

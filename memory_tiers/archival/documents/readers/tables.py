"""Reads CSV, and writes the tables of any file so that each value stays with its column."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import IO, NamedTuple

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import decoded
from pagefault.memory_tiers.archival.documents.chunking import HEADER_BYTES, Segment
from pagefault.memory_tiers.archival.documents.readers.source import Source

REPEATED_CHARS = 200
"""A cell up to so long is written in each row that it spans, so that a row makes sense alone."""

# Commas come last: a tie means that they are decimal marks or part of the text.
_SEPARATORS = "\t;|,"
_DECIMAL_COMMA = re.compile(r"([\t;|] *-?[\d.]+),(?=\d+[ \r]*(?:[\t;|]|$))", re.MULTILINE)
_SAMPLE_CHARS = 100_000
_SAMPLE_ROWS = 100
_TITLE_ROWS = 12

_RULE = re.compile(r"\s*\|?\s*:?-+:?\s*(\|\s*:?-+:?\s*)+\|?\s*")
_FIGURE = re.compile(r"[^\w]{0,3}\d[\d\W]*(T[\d:.+-]+Z?|\w{1,3})?|\S+@\S+|https?://\S+")
_MISSING = re.compile(r"(?i)\W*|n/?a|nan|null|none|nil|unknown|tbd|true|false|yes|no")
_COLUMN_WORDS = re.compile(
    r"(?i)((first|last|full|user)[ _]?)?name|id|title|e-?mail|city|country|address|date|type|"
    r"description|status|category|notes?|comments?|question|answer|key|value|label|text|"
    r"item|product|price|amount|total|count|quantity|age|year|phone"
)


class Row(NamedTuple):
    number: int
    cells: list[str]
    written: str
    """How it is stored if its columns cannot be named."""

    @classmethod
    def of(cls, number: int, cells: list[str], written: str = "") -> "Row":
        written = written or _line(cells)
        while cells and not cells[-1]:
            cells.pop()
        return cls(number, cells, written)


def table_lines(rows: list[list[str]]) -> Iterator[str]:
    """As a Markdown table."""
    width = max(map(len, rows), default=0)
    for number, row in enumerate(row for row in rows if any(row)):
        yield _line(row + [""] * (width - len(row)))
        if not number:
            yield _line(["---"] * width)


def keeping_headers(lines: Iterable[Segment]) -> Iterator[Segment]:
    """Gives each row of a Markdown table its header, for the chunks that begin within the table."""
    previous = header = ""
    for line in lines:
        if "|" not in line.text:
            header = ""
        elif header:
            line = replace(line, header=header)
        elif "|" in previous and len(line.text) < 5000 and _RULE.fullmatch(line.text):
            header = _fitted(previous.strip(), "|")
        previous = line.text
        yield line


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def _fitted(header: str, separator: str) -> str:
    """With its names shortened, if it would crowd the rows out of a chunk."""
    names, longest = header.split(separator), 60
    while len(header.encode()) > HEADER_BYTES and longest > 3:
        longest = longest * 2 // 3
        header = separator.join(name[:longest] + "…" * (len(name) > longest) for name in names)
    return header + "\n" if len(header.encode()) <= HEADER_BYTES else ""


def read_rows(rows: Iterator[Row], separator: str = "|") -> Iterator[Segment]:
    """Under a sure header, each row names its columns, so that any chunk makes sense alone.
    Otherwise rows stay as they are written, since a wrong label is worse than none."""
    sample = list(islice(rows, _SAMPLE_ROWS))
    if not (header := _header(sample)):
        yield from _as_written(chain(sample, rows), _usual_width(sample)[1], separator)
        return
    names = [" ".join(cell.split()) for cell in header.cells]
    figures = _columns_of_figures(sample[sample.index(header) + 1 :])
    rest, last, is_apart = chain(sample, rows), header.number, False
    for row in rest:
        is_apart = (is_apart or row.number > last + 1) and not any(
            map(_FIGURE.fullmatch, row.cells)
        )
        last = max(last, row.number)
        if row.number < header.number:
            line = "; ".join(filter(None, row.cells))
        elif row is header:
            line = "Columns: " + "; ".join(filter(None, names))
        elif is_apart and _names_any(row, figures):
            # It may head another table, whose columns are not these.
            yield from _as_written(chain([row], rest), len(row.cells), separator)
            return
        elif len(row.cells) > len(names):
            line = row.written
        else:
            pairs = zip(names, row.cells, strict=False)
            line = "; ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell)
        yield Segment(line + "\n", unit="row", position=str(row.number))


def _as_written(rows: Iterable[Row], width: int, separator: str) -> Iterator[Segment]:
    """The first row that spans the table opens every chunk, in case it is a header."""
    first = None
    for row in rows:
        yield Segment(row.written + "\n", unit="row", position=str(row.number), header=first or "")
        if first is None and 2 * len(row.cells) > width:
            is_data = all(_FIGURE.fullmatch(cell) for cell in row.cells if cell)
            first = "" if is_data or width == 1 else _fitted(row.written, separator)


def _header(rows: list[Row]) -> Row | None:
    """The row that names the columns, if that is beyond doubt. Titles may stand above it."""
    width = _usual_width(rows)[1]
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        names, below = [cell for cell in row.cells if cell], rows[index + 1 :]
        if len(row.cells) < width or len(names) < max(width - 1, 2) or names[0].endswith(":"):
            continue
        if len(set(names)) < len(names) or any(map(_FIGURE.fullmatch, names)):
            return None
        figures = _columns_of_figures(below)
        if below and _names_any(below[0], figures):
            if all(row.cells) and below[0].number == row.number + 1:
                return None  # Two rows of names, or a first row of data with words for figures.
            continue
        # R leaves out the name of its first column, so that its rows are wider than the header.
        if any(len(each.cells) > len(row.cells) for each in below):
            continue
        known = sum(bool(_COLUMN_WORDS.fullmatch(name)) for name in names)
        is_known = 2 * known >= len(names)
        if not is_known and _resembles_data(row, below):
            return None
        # A form has its names down the side.
        if known < 2 and any(_COLUMN_WORDS.fullmatch(each.cells[0]) for each in below):
            return None
        named = [at for at in figures if _names_any(row, {at})]
        # Under a row that was passed over, this one may be the first of the data.
        is_first = not any(len(each.cells) >= width for each in rows[:index])
        if is_first and not (figures or is_known):
            return None
        # One word above figures may be a value, such as "Pending".
        is_sure = len(named) >= max(len(figures) - 1, 1 if known else 2)
        return row if is_sure or (is_known and is_first) else None
    return None


def _resembles_data(row: Row, below: list[Row]) -> bool:
    """Names are written in one style, and do not come again in their own column."""
    styles = {cell[0].isupper() for cell in row.cells if cell[:1].lower() != cell[:1].upper()}
    pairs = (pair for each in below for pair in zip(row.cells, each.cells, strict=False))
    return len(styles) > 1 or any(name and name == cell for name, cell in pairs)


def _columns_of_figures(rows: list[Row]) -> set[int]:
    """Those that hold mostly numbers, dates or addresses."""
    score: Counter[int] = Counter()
    for row in rows:
        for at, cell in enumerate(row.cells):
            if not _MISSING.fullmatch(cell):
                score[at] += 1 if _FIGURE.fullmatch(cell) else -1
    return {at for at, figures in score.items() if figures > 0}


def _names_any(row: Row, columns: set[int]) -> bool:
    """Whether it has a word where these columns have figures."""
    cells = (row.cells[at] for at in columns if at < len(row.cells))
    return any(not (_FIGURE.fullmatch(cell) or _MISSING.fullmatch(cell)) for cell in cells)


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """How many rows have the commonest width above one, and that width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def read_csv(source: Source) -> Iterator[Segment]:
    with decoded(source.open()) as text:
        sample = _DECIMAL_COMMA.sub(r"\1.", text.read(_SAMPLE_CHARS))
        separator = max(_SEPARATORS, key=lambda separator: _regularity(sample, separator))
        text.seek(0)
        quoted = separator != "\t" or _has_quoting(text)
        text.seek(0)
        yield from read_rows(_rows(text, separator, quoted), separator)


def _regularity(sample: str, separator: str) -> tuple[int, int]:
    """The right separator splits the most rows, and splits them alike."""
    rows: list[Row] = []
    with suppress(PagefaultError):  # The sample may end within a quote.
        rows += islice(_rows(io.StringIO(sample), separator, separator != "\t"), _SAMPLE_ROWS)
    return sum(len(row.cells) > 1 for row in rows), _usual_width(rows)[0]


def _has_quoting(text: IO[str]) -> bool:
    """Excel quotes cells between tabs. To most other programs, a quote there is only text."""
    try:
        rows = csv.reader(text, delimiter="\t", strict=True)
        return not any("\t" in cell and "\n" in cell for row in rows for cell in row)
    except csv.Error:
        return False


def _rows(text: IO[str], separator: str, quoted: bool) -> Iterator[Row]:
    """The rows that hold anything, numbered as a spreadsheet would."""
    lines: list[str] = []

    def noting() -> Iterator[str]:
        for line in iter(text.readline, ""):
            lines.append(line)
            yield line
        # A row is complete before the end of the file is seen, unless a quote is open.
        if lines:
            raise PagefaultError(f"Row {number + 1} has an unclosed quote. Close or remove it.")

    number, quote = 0, '"' if quoted else None
    try:
        for row in csv.reader(
            noting(), delimiter=separator, skipinitialspace=True, quotechar=quote
        ):
            number += 1
            cells = [cell.strip() for cell in row]
            # Excel's own line for naming the separator.
            if any(cells) and not (number == 1 and re.fullmatch(r"(?i)sep=.?\s*", lines[0])):
                yield Row.of(number, cells, "".join(lines).rstrip("\n"))
            lines.clear()
    except csv.Error as error:
        raise PagefaultError(
            f"Row {number + 1} cannot be read ({error}). Look for an unclosed quote."
        ) from None

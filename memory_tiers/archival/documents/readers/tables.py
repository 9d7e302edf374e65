"""Reads CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from typing import IO

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import as_text
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.source import Source

# Commas come last: a tie means that they are decimal marks or part of the text.
_SEPARATORS = "\t;|,"
_DECIMAL_COMMA = re.compile(r"([\t;|] *-?[\d.]+),(?=\d+[ \r]*(?:[\t;|]|$))", re.MULTILINE)
_SAMPLE_CHARS = 100_000
_SAMPLE_ROWS = 100

Row = tuple[int, list[str]]


def read_csv(source: Source) -> Iterator[Segment]:
    """CSV and its kin. Each row names its columns, so that any chunk makes sense alone."""
    with as_text(source.open()) as text:
        sample = _DECIMAL_COMMA.sub(r"\1.", text.read(_SAMPLE_CHARS))
        readings = {
            separator: list(islice(_rows(io.StringIO(sample), separator), _SAMPLE_ROWS))
            for separator in _SEPARATORS
        }
        separator = max(readings, key=lambda separator: _regularity(readings[separator]))
        header_row = _header_row(readings[separator])
        header: list[str] = []
        text.seek(0)
        for number, cells in _rows(_closing(text), separator):
            # A row is complete before the end of the file is seen, unless a quote is open.
            if text.closed:
                raise PagefaultError(f"Row {number} has an unclosed quote. Close or remove it.")
            if number == header_row:
                header = [" ".join(cell.split()) for cell in cells]
                line = "Columns: " + "; ".join(filter(None, header))
            else:
                pairs = zip_longest(header[: len(cells)], cells, fillvalue="")
                line = "; ".join(
                    f"{name}: {cell}" if name else cell for name, cell in pairs if cell
                )
            yield Segment(line + "\n", unit="row", position=str(number))


def _closing(text: IO[str]) -> Iterator[str]:
    with text:
        yield from text


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that hold anything, numbered as a spreadsheet would, without trailing blanks."""
    number = 0
    try:
        for number, row in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True)):
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            # Excel's own line for naming the separator.
            if cells and not (number == 0 and cells[0].lower() in ("sep=", "sep=;", "sep=,")):
                yield number + 1, cells
    except csv.Error as error:
        raise PagefaultError(
            f"The row after row {number + 1} cannot be read ({error}). Look for an unclosed quote."
        ) from None


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """How many rows have the commonest width above one, and that width."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _regularity(rows: list[Row]) -> tuple[int, int]:
    """The right separator splits the most rows, and splits them alike."""
    return sum(len(cells) > 1 for _, cells in rows), _usual_width(rows)[0]


def _header_row(rows: list[Row]) -> int | None:
    """The first row that spans the table. A title or a date above it does not."""
    width = _usual_width(rows)[1]
    for index, (number, cells) in enumerate(rows):
        spans = len(cells) >= width or sum(map(bool, cells)) > max(2, width / 2)
        if spans and not _is_title(rows[index : index + 3], width):
            return number
    return None


def _is_title(rows: list[Row], width: int) -> bool:
    """Whether the first of three rows stands above the header, though it spans the table."""
    (number, cells), (second, below), (third, last) = [*rows, (0, []), (0, [])][:3]
    if cells[0].endswith(":") and not cells[-1].endswith(":"):
        return len(cells) == 2  # Such as "Account:" and its number.
    # Merged cells over groups of columns leave gaps, and have the names below them.
    groups = "" in cells[1:] or 2 * len(cells) <= len(below)
    set_apart = number + 1 < second == third - 1 and not _are_names(last)
    return (groups or set_apart) and len(below) >= width and _are_names(below)


def _are_names(cells: list[str]) -> bool:
    return all(cell[:1].isalpha() for cell in cells)

"""One reader for each kind of file. Each yields segments as it goes, so no file is held whole."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice, pairwise, zip_longest
from pathlib import Path
from typing import IO, Any

from pagefault.foundation import forks, json_stream
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import open_text
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.documents.chunking import Outline, Segment
from pagefault.memory_tiers.archival.documents.markup import read_docx, read_html

_LONGEST_PIECE = 1 << 14
_WINDOW_LINES = 2000
_FRONT_MATTER = re.compile(r"\A---\n(?=[\w-]+:).*?\n---\n", re.DOTALL)

_CITED_LEVELS = 2
_INDENTED_LEVELS = 8

# PDFium allows one thread at a time, even for different documents.
_PDFIUM = forks.lock()
# It marks with these the hyphen of a word that runs over the end of a line.
_CLEANUP = str.maketrans("", "", "\r\x02\ufffe")

# Commas come last: a tie means that they are decimal marks or part of the text.
_SEPARATORS = "\t;|,"
_DECIMAL_COMMA = re.compile(r"([\t;|] *-?[\d.]+),(?=\d+[ \r]*(?:[\t;|]|$))", re.MULTILINE)
_SAMPLE_CHARS = 100_000
_SAMPLE_ROWS = 100

Row = tuple[int, list[str]]


def read_text(path: Path) -> Iterator[Segment]:
    number = 1
    for line in _lines(path):
        yield Segment(line, unit="line", position=str(number))
        number += line.endswith("\n")


def read_markdown(path: Path) -> Iterator[Segment]:
    outline = Outline()
    for lines, headings in _windows(path):
        for number, line in enumerate(lines):
            if number in headings:
                yield outline.heading(*headings[number], line)
            else:
                yield Segment(line, outline.section)


def _lines(path: Path) -> Iterator[str]:
    """A very long line comes in pieces."""
    with open_text(path) as text:
        while line := text.readline(_LONGEST_PIECE):
            yield line


def _windows(path: Path) -> Iterator[tuple[list[str], dict[int, tuple[int, str]]]]:
    """Runs of whole Markdown blocks, with the level and title of the lines that are headings."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").disable("inline")
    rest = _lines(path)
    lines: list[str] = []
    while more := list(islice(rest, _WINDOW_LINES)):
        lines += more
        # The start of a line decides what it is, and each piece must count as one line.
        source = "".join(line[:400].rstrip("\n") + "\n" for line in lines)
        source = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), source)
        headings, last_start = {}, 0
        for token, following in pairwise([*parser.parse(source), None]):
            if token and token.map and token.level == 0:
                last_start = token.map[0]
                if following and token.type == "heading_open":
                    headings[last_start] = int(token.tag[1]), following.content
        # The last block may go on in the next window, unless it fills this one.
        end = last_start if last_start and len(more) == _WINDOW_LINES else len(lines)
        yield lines[:end], headings
        lines = lines[end:]
    yield lines, {}


def read_json(path: Path) -> Iterator[Segment]:
    """JSON and JSON Lines, as indented keys and values that cite their path."""
    # For each open container, the key or index that is being read. JSON Lines count as an array.
    steps: list[str | int] = [] if path.suffix.lower() == ".json" else [-1]
    with open_text(path) as text:
        for depth, event, value in json_stream.events(text):
            if event == "map_key":
                steps[-1] = value
            elif event in json_stream.CLOSING:
                steps.pop()
                # A blank line after each object is where chunks prefer to end.
                if event == "end_map":
                    yield Segment("\n")
            else:
                if steps and isinstance(steps[-1], int):
                    steps[-1] += 1
                key = f"{steps[-1]}:" if steps and isinstance(steps[-1], str) else ""
                if line := f"{key} {_json_value(event, value)}".strip():
                    indent = " " * min(depth - 1, _INDENTED_LEVELS)
                    yield Segment(f"{indent}{line}\n", position=_json_path(steps))
                if event in json_stream.OPENING:
                    steps.append("" if event == "start_map" else -1)


def _json_value(event: str, value: object) -> str:
    if event in json_stream.OPENING:
        return ""
    return {"null": "null", "boolean": "true" if value else "false"}.get(event, str(value))


def _json_path(steps: list[str | int]) -> str:
    cited = (
        f"[{step}]" if isinstance(step, int) else f".{one_line(step, 40)}"
        for step in steps[:_CITED_LEVELS]
    )
    return "$" + "".join(cited)


def read_pdf(path: Path) -> Iterator[Segment]:
    from pypdfium2 import PdfDocument, PdfiumError, raw

    try:
        with forks.held_off(), _PDFIUM:
            document = PdfDocument(path)
            pages = len(document)
        try:
            for index in range(pages):
                with forks.held_off(), _PDFIUM, closing(document[index]) as page:
                    segment = _page_segment(page, index + 1)
                yield segment
        finally:
            with forks.held_off(), _PDFIUM:
                document.close()
    except PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise PagefaultError("It is encrypted. Save a copy without a password.") from None
        raise PagefaultError("It is damaged or is not a PDF. Save or download it again.") from None


def _page_segment(page: Any, number: int) -> Segment:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    with closing(page.get_textpage()) as layer:
        text = layer.get_text_range().translate(_CLEANUP)
    scanned = not text.strip() and any(page.get_objects(filter=[FPDF_PAGEOBJ_IMAGE]))
    return Segment(text + "\n\n", f"page {number}", scanned=scanned)


def read_table(path: Path) -> Iterator[Segment]:
    """CSV and its kin. Each row names its columns, so that any chunk makes sense alone."""
    with open_text(path) as text:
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


Reader = Callable[[Path], Iterator[Segment]]

_READERS: dict[str, Reader] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), read_markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html),
    **dict.fromkeys((".docx", ".docm", ".dotx"), read_docx),
    **dict.fromkeys((".csv", ".tsv"), read_table),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    ".pdf": read_pdf,
}
_PROSE = (".txt", ".text", ".rst", ".org", ".adoc", ".tex", ".eml")
_REMEDIES = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), "Save it as DOCX"),
    **dict.fromkeys((".xls", ".xlsx", ".ods", ".numbers"), "Save it as CSV"),
    **dict.fromkeys((".ppt", ".pptx", ".odp", ".epub"), "Save it as PDF"),
    **dict.fromkeys((".zip", ".gz", ".tgz", ".tar", ".7z", ".rar"), "Unpack it first"),
    **dict.fromkeys(
        (".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic", ".tif", ".tiff"),
        "Run OCR on it if it shows text",
    ),
}


def reader_for(path: Path) -> Reader:
    """Whatever has no reader of its own is taken for text or code."""
    suffix = path.suffix.lower()
    if suffix in _REMEDIES:
        raise PagefaultError(f"There is no reader for {suffix} files. {_REMEDIES[suffix]}.")
    return _READERS.get(suffix, read_text)


def is_for_people(path: Path) -> bool:
    """Whether it is prose or a table, and no configuration, code or log."""
    suffix = path.suffix.lower()
    return suffix in _PROSE or _READERS.get(suffix, read_json) is not read_json

"""Puts the characters of a PDF page into lines and tables, by where they stand.

PDFium gives them in reading order, but with nothing to say that a number is an exponent, or which
column of a table it is in.
"""

import re
import unicodedata
from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from pagefault.memory_tiers.archival.documents.readers.notation import LOWERED, RAISED, with_scripts
from pagefault.memory_tiers.archival.documents.readers.tables import table_lines

HYPHEN = "\x02"
"""Ends a line within a word."""

# In heights of the font.
_CELL_GAP, _TABLE_GAP, _PARAGRAPH_GAP = 1.0, 3.6, 1.8
_WRAPPED_LINES, _WIDEST = 4, 60
_MARKER = re.compile(r"\W|\(?\w{1,3}[.)]|[\d.]+\.\d*")
_NUMBER = re.compile(r"[^\w]*\d[\d\W]*\w{0,3}")


class Glyph(NamedTuple):
    """With the page turned so that its text is upright."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    follows: str
    """The space or line break that PDFium puts before it, if any."""


class Rule(NamedTuple):
    """An upright line that is drawn on the page."""

    x: float
    bottom: float
    top: float


@dataclass
class _Cell:
    text: str
    left: float
    right: float


@dataclass
class _Line:
    cells: list[_Cell]
    baseline: float
    size: float
    rules: list[float]

    @property
    def text(self) -> str:
        return " ".join(cell.text for cell in self.cells)

    @property
    def is_row(self) -> bool:
        """Which an item of a list, with its marker set apart, is not."""
        return len(self.cells) > 1 + bool(not self.rules and _MARKER.fullmatch(self.cells[0].text))


def page_lines(glyphs: Iterable[Glyph], rules: list[Rule]) -> list[str]:
    text = "\n".join(_arranged([_line(run, rules) for run in _runs(glyphs)]))
    return (
        re.sub(f"{HYPHEN}\n*(?=\\w)", "", text.replace("\n\n\n", "\n\n"))
        .replace(HYPHEN, "-")
        .split("\n")
    )


def _arranged(lines: list[_Line]) -> Iterator[str]:
    at = 0
    while at < len(lines):
        if rows := _table(lines[at : (end := _table_end(lines, at))]):
            yield from ("", *table_lines(rows), "")
        else:
            for index in range(at, end):
                drop = lines[index - 1].baseline - lines[index].baseline if index else 0
                if drop > _PARAGRAPH_GAP * lines[index].size:
                    yield ""
                yield lines[index].text
        at = end


def _runs(glyphs: Iterable[Glyph]) -> Iterator[list[Glyph]]:
    """PDFium also breaks a line where it returns from an exponent."""
    run: list[Glyph] = []
    for glyph in glyphs:
        if run and "\n" in glyph.follows:
            last, size = run[-1], max(glyph.size, run[-1].size)
            if abs(glyph.baseline - last.baseline) > 0.6 * size or glyph.left < last.left - size:
                yield run
                run = []
            elif glyph.left - last.right < 0.15 * size:
                glyph = glyph._replace(follows=glyph.follows.replace("\n", ""))
        run.append(glyph)
    if run:
        yield run


def _line(run: list[Glyph], all_rules: list[Rule]) -> _Line:
    main = max(run, key=lambda glyph: glyph.size)
    rules = sorted({rule.x for rule in all_rules if rule.bottom <= main.baseline <= rule.top})
    cells: list[list[Glyph]] = [[run[0]]]
    left, right = run[0].left, run[0].right
    for glyph in run[1:]:
        start, end = (right, glyph.left) if glyph.left >= left else (glyph.right, left)
        is_ruled = glyph.follows and bisect(rules, start - 1) < bisect(rules, end + 1)
        # A number within text that runs from the right starts at its own far end.
        is_inset = _is_from_right(cells[-1][-1].text) and glyph.left < left and glyph.text.isascii()
        if is_ruled or end - start > _CELL_GAP * main.size * (6 if is_inset else 1):
            cells.append([])
            left, right = glyph.left, glyph.right
        cells[-1].append(glyph)
        left, right = min(left, glyph.left), max(right, glyph.right)
    found = [
        _Cell(_text(cell), min(g.left for g in cell), max(g.right for g in cell)) for cell in cells
    ]
    return _Line(found, main.baseline, main.size, rules)


def _text(glyphs: list[Glyph]) -> str:
    parts: list[str] = []
    body = glyphs[0]
    for _, group in groupby(glyphs, lambda glyph: (glyph.left, glyph.right, glyph.baseline)):
        first, *rest = group
        text = "".join([first.text, *(each.text for each in rest)])
        if _is_from_right(text):
            # PDFium reverses the letters within a ligature too. It leaves shaped forms as they are.
            text = unicodedata.normalize("NFKC", text[::-1])
        rise = first.baseline - body.baseline
        if first.size < 0.9 * body.size and 0.08 * body.size < abs(rise) < 0.7 * body.size:
            text = (RAISED if rise > 0 else LOWERED).format(text)
        else:
            body = first
        parts.append(" " * bool(first.follows and parts) + text)
    return with_scripts("".join(parts))


def _is_from_right(text: str) -> bool:
    return not text.isascii() and unicodedata.bidirectional(text[0]) in ("R", "AL")


def _table_end(lines: list[_Line], start: int) -> int:
    """Past the last row of the table that starts here. A cell's wrapped lines may lie between."""
    end = start + 1
    if not lines[start].is_row:
        return end
    for at in range(start + 1, len(lines)):
        line, row = lines[at], lines[end - 1]
        if abs(lines[at - 1].baseline - line.baseline) > _TABLE_GAP * line.size:
            break
        if bool(line.rules) != bool(row.rules) or at - end >= _WRAPPED_LINES * (
            1 + bool(row.rules)
        ):
            break
        if line.is_row or line.rules:
            end = at + 1
        elif sum(_overlap(line.cells[0], cell) > 0 for cell in row.cells) > 1:
            break
    return end


def _table(lines: list[_Line]) -> list[list[str]]:
    if sum(line.is_row for line in lines) < 2 or not (columns := _columns(lines)):
        return []
    rows = []
    for line in lines:
        rows.append(row := [""] * len(columns))
        for cell in line.cells:
            at = max(range(len(columns)), key=lambda at: _overlap(cell, columns[at]))
            row[at] = f"{row[at]} {cell.text}".strip()
    return _joined(rows, columns, max((line.rules for line in lines), key=len))


def _columns(lines: list[_Line]) -> list[_Cell]:
    """The fullest rows come first, so that a cell over several columns does not merge them."""
    columns: list[_Cell] = []
    for line in sorted(lines, key=lambda line: -len(line.cells)):
        for cell in line.cells:
            touched = [column for column in columns if _overlap(cell, column) > 0]
            if not touched:
                columns.append(_Cell("", cell.left, cell.right))
            elif len(touched) == 1 and line.is_row:
                touched[0].left = min(touched[0].left, cell.left)
                touched[0].right = max(touched[0].right, cell.right)
        if len(columns) > _WIDEST:
            return []
    return sorted(columns, key=lambda column: column.left)


def _joined(rows: list[list[str]], columns: list[_Cell], rules: list[float]) -> list[list[str]]:
    """A name and its values are aligned differently at times, and then look like two columns."""
    texts = [list(column) for column in zip(*rows, strict=True)]
    kept = [texts[0]]
    for (before, after), right in zip(pairwise(columns), texts[1:], strict=True):
        left = kept[-1]
        if len(rules) > 2:
            is_one = bisect(rules, before.left + 1) == bisect(rules, after.right - 1)
        elif left[0]:
            is_one = not right[0] and not any(left[1:])
        else:
            is_one = not any(right[1:]) and not any(map(_NUMBER.fullmatch, left))
        if is_one:
            kept[-1] = [f"{one} {other}".strip() for one, other in zip(left, right, strict=True)]
        else:
            kept.append(right)
    return [list(row) for row in zip(*kept, strict=True)] if kept[1:] else []


def _overlap(one: _Cell, other: _Cell) -> float:
    return min(one.right, other.right) - max(one.left, other.left)

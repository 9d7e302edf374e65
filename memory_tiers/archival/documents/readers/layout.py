"""Puts the characters of a PDF page into lines and tables, by where they stand.

PDFium gives them in reading order, but with nothing to say that a number is an exponent, or which
column of a table it is in.
"""

import re
import unicodedata
from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, product
from typing import NamedTuple

from pagefault.memory_tiers.archival.documents.readers.notation import LOWERED, RAISED, with_scripts
from pagefault.memory_tiers.archival.documents.readers.tables import table_lines

HYPHEN = "\x02"
"""Ends a line within a word."""

# In heights of the font.
_CELL_GAP, _TABLE_GAP, _PARAGRAPH_GAP = 1.0, 3.6, 1.8
_SENTENCE_GAP, _TALLEST_CELL = 2.5, 12
_WRAPPED_LINES, _WIDEST = 4, 60
_LEADER = re.compile(r"(?: ?\.){6,}")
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


class Ruling(NamedTuple):
    upright: list[Rule]
    levels: list[float]
    """The heights of the lines that run across, in order."""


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

    @property
    def gaps(self) -> list[_Cell]:
        cells = sorted(self.cells, key=lambda cell: cell.left)
        return [_Cell("", one.right, other.left) for one, other in pairwise(cells)]

    @property
    def is_prose(self) -> bool:
        """Justified text has wide spaces too, above all after a sentence."""
        is_close = all(gap.right - gap.left < _SENTENCE_GAP * self.size for gap in self.gaps)
        has_figures = any(_NUMBER.fullmatch(cell.text) for cell in self.cells)
        return is_close and not has_figures and len(self.text.split()) > 7


def page_lines(glyphs: Iterable[Glyph], ruling: Ruling) -> list[str]:
    lines = [_line(run, ruling.upright) for run in _runs(glyphs)]
    text = _LEADER.sub(" …", "\n".join(_arranged(lines, ruling.levels)))
    return (
        re.sub(f"{HYPHEN}[\n ]*(?=\\w)", "", text.replace("\n\n\n", "\n\n"))
        .replace(HYPHEN, "-")
        .split("\n")
    )


def _arranged(lines: list[_Line], levels: list[float]) -> Iterator[str]:
    at = 0
    while at < len(lines):
        if rows := _table(lines[at : (end := _table_end(lines, at))], levels):
            yield from ("", *table_lines(rows), "")
        else:
            for index in range(at, end):
                drop = lines[index - 1].baseline - lines[index].baseline if index else 0
                if drop > _PARAGRAPH_GAP * lines[index].size:
                    yield ""
                yield lines[index].text
        at = end


def _runs(glyphs: Iterable[Glyph]) -> Iterator[list[Glyph]]:
    """PDFium breaks a line where it returns from an exponent, and misses some true breaks."""
    run: list[Glyph] = []
    for glyph in glyphs:
        if run and glyph.follows:
            last, size = run[-1], max(glyph.size, run[-1].size)
            is_broken = "\n" in glyph.follows
            goes_back = is_broken and glyph.left < last.left - size
            if goes_back or abs(glyph.baseline - last.baseline) > 0.6 * size:
                yield run
                run = []
            elif is_broken and glyph.left - last.right < 0.15 * size:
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
    end, lowest = start + 1, lines[start].baseline
    if not (lines[start].is_row or len(lines[start].rules) > 2):
        return end
    for at in range(start + 1, len(lines)):
        line, row = lines[at], lines[end - 1]
        rise, lowest = (line.baseline - lowest) / line.size, min(lowest, line.baseline)
        if not -_TABLE_GAP <= rise <= (_TALLEST_CELL if len(line.rules) > 2 else _TABLE_GAP):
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


def _table(lines: list[_Line], levels: list[float]) -> list[list[str]]:
    rules = max((line.rules for line in lines), key=len)
    if not _is_table(lines, len(rules) > 2) or not (columns := _columns(lines, rules)):
        return []
    lines = _side_by_side(lines)
    columns = _joined([_row(line, columns) for line in lines], columns, rules)
    rows = [_row(line, columns) for line in lines]
    if len(rules) > 2:
        for at, line in enumerate(lines):
            if line.is_row and (not at or len(line.rules) < len(rules)):
                _spread(line, rows[at], columns)
        rows = _unwrapped(rows, [bisect(levels, line.baseline) for line in lines])
    return rows if columns[1:] else []


def _is_table(lines: list[_Line], is_ruled: bool) -> bool:
    """Without rules, the gaps between its columns must run from one row to the next."""
    rows = [line for line in lines if line.is_row]
    if is_ruled or len(rows) < 2:
        return len(rows) > 1
    is_aligned = any(
        _overlap(one, other) > 0
        for above, below in pairwise(rows)
        for one, other in product(above.gaps[:_WIDEST], below.gaps[:_WIDEST])
    )
    return is_aligned and (len(rows) > 4 or sum(not row.is_prose for row in rows) > 1)


def _side_by_side(lines: list[_Line]) -> list[_Line]:
    """Cells that wrap come one after the other, each with all of its lines."""
    merged: list[_Line] = []
    for line in sorted(lines, key=lambda line: -line.baseline):
        if merged and merged[-1].baseline - line.baseline < 0.4 * line.size:
            merged[-1].cells += line.cells
        else:
            merged.append(replace(line, cells=list(line.cells)))
    return merged


def _row(line: _Line, columns: list[_Cell]) -> list[str]:
    row = [""] * len(columns)
    for cell in line.cells:
        at = max(range(len(columns)), key=lambda at: _overlap(cell, columns[at]))
        row[at] = f"{row[at]} {cell.text}".strip()
    return row


def _spread(line: _Line, row: list[str], columns: list[_Cell]) -> None:
    """Words that are centred over several columns hold for each. A figure is written once."""
    is_open = bool(line.rules) and line.rules[-1] < columns[-1].left
    for left, right in pairwise(line.rules + [columns[-1].right] * is_open):
        inside = [cell for cell in line.cells if left < (cell.left + cell.right) / 2 < right]
        if len(inside) != 1 or _NUMBER.fullmatch((cell := inside[0]).text):
            continue
        if abs(cell.left + cell.right - left - right) < 2 * line.size:
            for at, column in enumerate(columns):
                if left < (column.left + column.right) / 2 < right:
                    row[at] = cell.text


def _unwrapped(rows: list[list[str]], bands: list[int]) -> list[list[str]]:
    """The lines between two rules are one row, unless they look like rows of their own."""
    kept: list[list[str]] = []
    count = len(set(bands))
    for _, group in groupby(zip(bands, rows, strict=True), lambda pair: pair[0]):
        band = [row for _, row in group]
        has_figures = sum(any(map(_NUMBER.fullmatch, row)) for row in band) > 1
        is_full = all(map(all, band))
        if (
            has_figures
            or len(band) > _TALLEST_CELL
            or (count < 3 or is_full if kept else count < 2)
        ):
            kept += band
        else:
            kept.append([" ".join(filter(None, column)) for column in zip(*band, strict=True)])
    return kept


def _columns(lines: list[_Line], rules: list[float]) -> list[_Cell]:
    """The fullest rows come first, so that a cell over several columns does not merge them."""
    columns: list[_Cell] = []
    for line in sorted(lines, key=lambda line: -len(line.cells)):
        for cell in line.cells:
            touched = [column for column in columns if _overlap(cell, column) > 0]
            is_over_rule = bisect(rules, cell.left + 1) < bisect(rules, cell.right - 1)
            if is_over_rule and columns and len(rules) > len(line.rules) > 1:
                continue
            if not touched:
                columns.append(_Cell("", cell.left, cell.right))
            elif len(touched) == 1 and line.is_row:
                touched[0].left = min(touched[0].left, cell.left)
                touched[0].right = max(touched[0].right, cell.right)
        if len(columns) > _WIDEST:
            return []
    return sorted(columns, key=lambda column: column.left)


def _joined(rows: list[list[str]], columns: list[_Cell], rules: list[float]) -> list[_Cell]:
    """A name and its values are aligned differently at times, and then look like two columns."""
    left, *texts = (list(column) for column in zip(*rows, strict=True))
    kept = [columns[0]]
    for (before, after), right in zip(pairwise(columns), texts, strict=True):
        pairs = list(zip(left, right, strict=True))
        if len(rules) > 2:
            is_one = bisect(rules, before.left + 1) == bisect(rules, after.right - 1)
            is_one &= sum(bool(one[1:] and _NUMBER.fullmatch(other)) for one, other in pairs) < 2
        elif left[0]:
            is_one = not right[0] and not any(left[1:])
        else:
            is_one = not any(right[1:]) and not any(map(_NUMBER.fullmatch, left))
        if is_one:
            kept[-1] = _Cell("", kept[-1].left, after.right)
        else:
            kept.append(after)
        left = [one + other for one, other in pairs] if is_one else right
    return kept


def _overlap(one: _Cell, other: _Cell) -> float:
    return min(one.right, other.right) - max(one.left, other.left)

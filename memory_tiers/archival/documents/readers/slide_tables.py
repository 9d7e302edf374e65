"""Restores the tables of a PPT file, which keeps each as a group of boxes. office-oxide gives their
texts one after another, with nothing for an empty one."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from lxml import etree, html
from olefile import OleFileIO

_GROUP, _SHAPE, _PROPERTIES, _BOX, _TEXT_BOX = 0xF003, 0xF004, 0xF122, 0xF00F, 0xF00D
_IS_TABLE = 0x039F
_TEXTS = {0x0FA0: "utf-16-le", 0x0FA8: "latin-1"}
_MOST_CELLS = 10_000


class _Cell(NamedTuple):
    top: int
    left: int
    text: str


def with_tables(page: str, data: bytes) -> str:
    with OleFileIO(data) as file:
        tables = list(_tables(memoryview(file.openstream("PowerPoint Document").read())))
    if not tables:
        return page
    root = html.fragment_fromstring(page, create_parent="div")
    by_start: dict[str, list[list[_Cell]]] = {}
    for cells in tables:
        lines = (_bare(line) for cell in cells for line in cell.text.split("\r"))
        by_start.setdefault(next(filter(None, lines), ""), []).append(cells)
    for element in list(root):
        for cells in by_start.get(_bare(element.text_content()), []):
            if element.getparent() is root and _gather(element, cells):
                break
    return str(html.tostring(root, encoding="unicode")).replace("<hr>", "<hr />")


def _gather(first: Any, cells: list[_Cell]) -> bool:
    """Move the paragraphs from `first` on into a table, if they are these cells' texts."""
    held: dict[tuple[int, int], list[Any]] = {}
    element = first
    for cell in cells:
        rest = _bare(cell.text)
        while rest:
            if element is None or not rest.startswith(text := _bare(element.text_content())):
                return False
            held.setdefault((cell.top, cell.left), []).append(element)
            rest, element = rest.removeprefix(text), element.getnext()
    tops, lefts = sorted({cell.top for cell in cells}), sorted({cell.left for cell in cells})
    if not held or len(tops) * len(lefts) > _MOST_CELLS:
        return False
    first.addprevious(table := html.Element("table"))
    for top in tops:
        row = etree.SubElement(table, "tr")
        for left in lefts:
            etree.SubElement(row, "td").extend(held.get((top, left), []))
    return True


def _tables(records: memoryview) -> Iterator[list[_Cell]]:
    for kind, is_container, body in _records(records):
        if kind == _GROUP:
            shapes = [_parts(shape) for kind, _, shape in _records(body) if kind == _SHAPE]
            if shapes and _is_table(shapes[0].get(_PROPERTIES, memoryview(b""))):
                yield [cell for shape in shapes[1:] if (cell := _cell(shape))]
        if is_container:
            yield from _tables(body)


def _is_table(properties: memoryview) -> bool:
    entries = struct.iter_unpack("<HI", properties[: len(properties) // 6 * 6])
    return any(id == _IS_TABLE and value & 1 for id, value in entries)


def _cell(shape: dict[int, memoryview]) -> _Cell | None:
    """Its borders are shapes too, with no area."""
    if len(shape.get(_BOX, b"")) != 16:
        return None
    left, top, right, bottom = struct.unpack("<4i", shape[_BOX])
    parts = _parts(shape.get(_TEXT_BOX, memoryview(b"")))
    text = "".join(str(parts[kind], _TEXTS[kind], "replace") for kind in _TEXTS if kind in parts)
    return _Cell(top, left, text) if right > left and bottom > top else None


def _parts(records: memoryview) -> dict[int, memoryview]:
    return {kind: body for kind, _, body in _records(records)}


def _records(data: memoryview) -> Iterator[tuple[int, bool, memoryview]]:
    while len(data) >= 8:
        version, kind, size = struct.unpack_from("<HHI", data)
        yield kind, version & 15 == 15, data[8 : 8 + size]
        data = data[8 + size :]


def _bare(text: str) -> str:
    return "".join(filter(str.isprintable, "".join(text.split())))

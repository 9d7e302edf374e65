"""Reads workbooks with calamine: every sheet, hidden ones too, with the values last calculated."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import partial
from io import BytesIO
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import ENCRYPTED
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers import number_formats, packages
from pagefault.memory_tiers.archival.documents.readers.notation import LOWERED, RAISED, with_scripts
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.archival.documents.readers.tables import (
    REPEATED_CHARS,
    Row,
    read_csv,
    read_rows,
)

# A program that writes a formula often leaves it to Excel to calculate.
_UNCALCULATED = re.compile(rb'<c (r="\w+")[^<>]*><f(?: [^<>]*)?>([^<]+)</f>(?:<v ?/>|<v></v>)?</c>')
_RAISED = re.compile(
    rb'(<vertAlign val="su(per|b)script" ?/>(?:<[^<>]*/>)*</rPr><t[^<>/]*>)([^<]*)'
)


def read_workbook(source: Source) -> Iterator[Segment]:
    packages.check_not_encrypted(source)
    comments: dict[str, list[str]] = {}
    formats: dict[str, number_formats.Formats] = {}
    can_merge = True
    if packages.is_package(source):
        with packages.package(source) as archive:
            amend = partial(_amended, number_formats.dressing_excel(archive))
            data, comments = packages.repacked(archive, amend), _comments(archive)
            can_merge = "content.xml" not in archive.namelist()  # calamine cannot tell in ODS.
    elif source.suffix == ".xls" and source.read(4) != packages.OLD_CONTAINER:
        yield from _read_export(source)
        return
    else:
        data = source.read()
        formats = number_formats.of_old_excel(data)
    try:
        workbook = CalamineWorkbook.from_filelike(BytesIO(data))
    except PasswordError:
        raise PagefaultError(ENCRYPTED) from None
    del data
    for name in (
        each.name for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet
    ):
        section = f"sheet {one_line(name, 80)}"
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=can_merge)
        if sheet.start is not None:
            yield Segment(f"# {name}\n", section)
        for segment in read_rows(_rows(sheet, formats.get(name, {}), can_merge)):
            yield replace(segment, text=with_scripts(segment.text), section=section)
        yield from (Segment(f"{comment}\n", section) for comment in comments.get(name, []))


def _read_export(source: Source) -> Iterator[Segment]:
    """Web sites give pages and CSV the name .xls, since Excel opens them."""
    from pagefault.memory_tiers.archival.documents.readers.web import read_html

    return read_html(source) if b"<table" in source.read().lower() else read_csv(source)


def _amended(dress: Callable[[bytes], bytes], name: str, data: bytes) -> bytes:
    def marked(found: re.Match[bytes]) -> bytes:
        template = RAISED if found[2] == b"per" else LOWERED
        return found[1] + template.encode().replace(b"{}", found[3])

    if name.startswith("xl/worksheets/") and name.endswith(".xml"):
        data = _UNCALCULATED.sub(rb'<c \1 t="str"><v>=\2</v></c>', dress(data))
    elif name == "content.xml":
        data = number_formats.dress_open_document(data)
    return _RAISED.sub(marked, data) if name.endswith(".xml") else data


def _rows(sheet: CalamineSheet, formats: number_formats.Formats, can_merge: bool) -> Iterator[Row]:
    if sheet.start is None:
        return
    # A cell that is merged down is written in each of its rows.
    merged = sheet.merged_cell_ranges if can_merge else None
    ends = {first: last[0] for first, last in merged or [] if last[0] > first[0]}
    above: dict[int, tuple[str, int]] = {}
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for index, values in enumerate(rows):
        placed = enumerate(values, sheet.start[1])
        cells = [_shown(value, formats.get((index, column), "")) for column, value in placed]
        if not any(cells):
            continue
        for at, cell in enumerate(cells if ends else []):
            if (end := ends.get((index, at + sheet.start[1]))) and len(cell) <= REPEATED_CHARS:
                above[at] = cell, end
            elif not cell and at in above and index <= above[at][1]:
                cells[at] = above[at][0]
        yield Row.of(index + 1, cells)


def _shown(value: object, code: str) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float() | int():
            return number_formats.dressed(value, code)
        case timedelta():
            hours, rest = divmod(abs(value), timedelta(hours=1))
            return f"{'-' * (value.days < 0)}{hours}{str(rest)[1:]}"
        case datetime() if value.time() == time():
            return str(value.date())
        case CellError():
            return value.value
    return str(value).strip()


def _comments(archive: ZipFile) -> dict[str, list[str]]:
    """By the name of their sheet."""
    if not any("comment" in name.lower() for name in archive.namelist()):
        return {}
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    parts, found = _related(archive, "xl/workbook.xml"), dict[str, list[str]]()
    for sheet in packages.parsed(packages.member(archive, "xl/workbook.xml")).iter("{*}sheet"):
        id = next((value for key, value in sheet.attrib.items() if key.endswith("}id")), "")
        for part in _related(archive, parts.get(id, "")).values():
            if re.search(r"(?i)comments?\d*\.xml$", part):
                found.setdefault(sheet.get("name"), []).extend(
                    f"Comment on {note.get('ref')}: {''.join(note.itertext()).strip()}"
                    for note in packages.parsed(packages.member(archive, part)).iter("{*}comment")
                )
    return found


def _related(archive: ZipFile, part: str) -> dict[str, str]:
    folder, name = posixpath.split(part)
    if (index := f"{folder}/_rels/{name}.rels") not in archive.namelist():
        return {}
    return {
        each.get("Id"): posixpath.normpath(posixpath.join(folder, each.get("Target"))).lstrip("/")
        for each in packages.parsed(packages.member(archive, index)).iter("{*}Relationship")
    }

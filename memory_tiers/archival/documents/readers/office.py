"""Reads text documents and slides: Word, PowerPoint, OpenDocument and RTF."""

import re
from codecs import BOM_UTF8
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from zipfile import ZipFile

import anydoc
from lxml import html

from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.files import ENCRYPTED
from pagefault.memory_tiers.archival.documents.chunking import Outline, Segment
from pagefault.memory_tiers.archival.documents.readers import (
    amendments,
    packages,
    rtf,
    slide_tables,
)
from pagefault.memory_tiers.archival.documents.readers.notation import numeral, with_scripts
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.archival.documents.readers.tables import (
    REPEATED_CHARS,
    keeping_headers,
    table_lines,
)

_NUMERALS = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
_CLAUSE = re.compile(r"(?:#+ (\d[\d.]*)| *(\d+\.\d[\d.]*|-|\(?[aAiI][.)])) (.+)")
# In RTF, in Word's older format, and among the names in a zip file.
_OBJECT = re.compile(rb"\\objdata|E\0q\0u\0a\0t\0i\0o\0n\0 \0N|/oleObject\d*\.bin")
_EMBEDDED = "Old equations and embedded files are not read. Save it as PDF to read how they look."
_ONLY_PICTURES = "It holds pictures and no text. Ingest the pictures, or save it as PDF, for OCR."


def read_office(source: Source) -> Iterator[Segment]:
    """By what the file is, since RTF, HTML and DOCX are all passed around as .doc."""
    packages.check_not_encrypted(source)
    start = source.read(64).removeprefix(BOM_UTF8).lstrip()
    if packages.is_package(source):
        with packages.package(source) as archive:
            data, asides = amendments.of_package(archive), amendments.asides(archive)
            asides += _open_objects(archive)
        yield from _converted(data)
        yield from asides
    elif start.startswith(b"{\\rt"):
        data = source.read()
        yield from _converted(rtf.amended(data[data.index(b"{") :]))
    elif start.startswith(packages.OLD_CONTAINER):
        yield from _read_binary(source)
    elif start.lower().startswith((b"<html", b"<!doctype html")):
        from pagefault.memory_tiers.archival.documents.readers.web import read_html

        yield from read_html(source)
    else:
        raise PagefaultError(
            f"It is damaged, or is not a {source.suffix} file. Save or download it again."
        )
    if _OBJECT.search(source.read()):
        yield Segment("", "embedded objects", unread=_EMBEDDED)


def _open_objects(archive: ZipFile) -> list[Segment]:
    """The charts and sheets within an OpenDocument file. Its equations are read."""
    parts = (name for name in archive.namelist() if name.endswith("/content.xml"))
    is_left = any(b"<office:body" in packages.member(archive, name) for name in parts)
    return [Segment("", "embedded objects", unread=_EMBEDDED)] * is_left


def _read_binary(source: Source) -> Iterator[Segment]:
    """Of these formats, anydoc loses exponents and text boxes, and does not tell slides apart."""
    from office_oxide import Document

    from pagefault.memory_tiers.archival.documents.readers.web import read_markup

    data = source.read()
    has_slides = anydoc.format_from_bytes(data) == "ppt"
    try:
        page = Document.from_bytes(data, "ppt" if has_slides else "doc").to_html()
    except Exception as error:
        if re.search("(?i)encrypt|password", str(error)):
            raise PagefaultError(ENCRYPTED) from None
        raise
    if not has_slides:
        yield from read_markup(_numbered(page, data), Outline())
        return
    for number, slide in enumerate(slide_tables.with_tables(page, data).split("<hr />"), 1):
        for segment in read_markup(slide, Outline()):
            yield replace(segment, section=f"slide {number}", is_heading=False)


def _numbered(page: str, data: bytes) -> str:
    """office-oxide drops the numbers of headings, counts clause 1.2 as 2, and puts numbers for
    letters and some bullets. anydoc has them all."""
    labels: dict[str, deque[str]] = defaultdict(deque)
    with suppress(anydoc.ConvertError):
        for segment in _Writer(anydoc.to_document(data)).segments():
            if numbered := _CLAUSE.match(segment.text):
                labels[_letters(numbered[3])].append(numbered[1] or numbered[2])
    if not labels:
        return page
    root = html.fromstring(page)
    for element in list(root.iter("h1", "h2", "h3", "h4", "h5", "h6", "p")):
        item = element.getparent()
        is_item = item is not None and item.tag == "li" and element.getprevious() is None
        if (is_item or element.tag != "p") and (found := labels[_letters(element.text_content())]):
            if (letter := (label := found.popleft()).strip("().")).isalpha():
                if is_item and item.getprevious() is None:
                    item.getparent().set("type", letter)
                continue
            if label != "-":
                element.text = f"{label} {element.text or ''}"
            if is_item:
                item.getparent().tag = "ul"
    return str(html.tostring(root, encoding="unicode"))


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))[:40]


def _converted(data: bytes) -> Iterator[Segment]:
    try:
        document = anydoc.to_document(data)
    except anydoc.EncryptedError:
        raise PagefaultError(ENCRYPTED) from None
    except anydoc.ResourceLimitError as error:
        raise LimitError(f"It is too large or too deeply nested ({error}). Split it.") from None
    return keeping_headers(_Writer(document).segments())


class _Writer:
    """Writes anydoc's model of a document as plain Markdown. Its own writer would leave merged
    cells empty, and put marks of emphasis inside words."""

    def __init__(self, document: anydoc.Document) -> None:
        self._document = document
        self._notes = {note.id: number for number, note in enumerate(document.notes, 1)}

    def segments(self) -> Iterator[Segment]:
        outline, slides, has_text = Outline(), 0, False
        for block in self._document.blocks:
            text = "\n".join(self._lines(block))
            if amendments.NEW_SLIDE in text:
                slides += 1
                outline = Outline(f"slide {slides}")
            elif block.kind == "heading" and text and not slides:
                yield outline.heading(block.level or 1, text.lstrip("# "), text + "\n\n")
                has_text = True
            elif text:
                has_text = True
                yield from (
                    Segment(f"{line}\n", outline.section) for line in f"{text}\n".split("\n")
                )
        for number, note in enumerate(self._document.notes, 1):
            yield Segment(f"[^{number}]: {self._flat(note.blocks)}\n", f"{note.kind.title()}s")
        if self._document.assets and not has_text:
            yield Segment("", unread=_ONLY_PICTURES)

    def _lines(self, block: anydoc.Block) -> Iterator[str]:
        if block.list:
            yield from self._list(block.list)
        elif block.table:
            yield from self._table(block.table)
        elif block.blocks:
            yield from (f"> {line}" for line in self._all(block.blocks))
        elif block.text:
            yield f"$${block.text}$$" if block.kind == "math" else f"```\n{block.text}\n```"
        elif text := with_scripts(self._inline(block.content or [])).strip():
            yield f"{'#' * block.level} {' '.join(text.split())}" if block.level else text

    def _all(self, blocks: list[anydoc.Block]) -> list[str]:
        return [line for block in blocks for line in self._lines(block)]

    def _flat(self, blocks: list[anydoc.Block]) -> str:
        """On one line, as a cell must be, even if it holds a table."""
        parts = (
            "; ".join(" / ".join(row) for row in self._rows(block.table))
            if block.table
            else " ".join(self._lines(block))
            for block in blocks
        )
        return " ".join(" ".join(parts).split())

    def _list(self, items: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(items.items, items.start):
            counted = numeral(number, _NUMERALS.get(items.marker, "1")) + "."
            label = item.marker_label or ("-" if items.marker == "bullet" else counted)
            first, *rest = self._all(item.blocks) or [""]
            yield f"{label} {first}"
            yield from (f"  {line}" for line in rest)

    def _table(self, table: anydoc.Table) -> Iterator[str]:
        cells = [slot.cell for row in table.grid for slot in row if slot.cell]
        if table.kind == "layout" or len(cells) == 1:
            return (line for cell in cells for line in self._all(cell.blocks))
        return table_lines(self._rows(table))

    def _rows(self, table: anydoc.Table) -> list[list[str]]:
        rows: list[list[str]] = []
        for slots in table.grid:
            rows.append(row := [])
            for column, slot in enumerate(slots):
                if slot.cell:
                    row.append(self._flat(slot.cell.blocks))
                else:
                    above = rows[slot.origin_row or 0][column] if slot.origin_col == column else ""
                    row.append(above if len(above) <= REPEATED_CHARS else "")
        return rows

    def _inline(self, content: list[anydoc.Inline]) -> str:
        return "".join(map(self._piece, content)).replace("~~~~", "")

    def _piece(self, piece: anydoc.Inline) -> str:
        match piece.kind:
            case "text" if piece.style and piece.style.strike and (piece.text or "").strip():
                return f"~~{piece.text}~~"
            case "link":
                label, target = self._inline(piece.content or []), piece.target
                if target and target.kind != "anchor" and label.strip() not in ("", target.value):
                    return f"[{label}]({target.value})"
                return label
            case "image":
                return f" {piece.alt} " if piece.alt else ""
            case "note_ref":
                return f"[^{self._notes.get(piece.note_id or '', '?')}]"
            case "line_break":
                return "\n"
            case "math":
                return f"${piece.text}$"
            case "checkbox":
                return "[x] " if piece.checked else "[ ] "
        return piece.text or ""

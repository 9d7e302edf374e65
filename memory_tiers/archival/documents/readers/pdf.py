"""Reads PDF with PDFium: each page's text, filled fields and comments, then the attached files."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from ctypes import c_double, c_ushort, create_string_buffer
from itertools import islice
from typing import Any

from pypdfium2 import PdfDocument, PdfiumError, raw

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import ENCRYPTED
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.formats import read_attached
from pagefault.memory_tiers.archival.documents.readers.layout import (
    HYPHEN,
    Glyph,
    Rule,
    Ruling,
    page_lines,
)
from pagefault.memory_tiers.archival.documents.readers.notation import in_font
from pagefault.memory_tiers.archival.documents.readers.scans import read_scan
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.archival.documents.readers.tables import keeping_headers

_DOTS_PER_POINT, _LONGEST_SIDE = 200 / 72, 4000
# A scan may have a page number or a stamp in real text.
_STAMP_CHARS = 80
_OUTLINED_LETTERS = 100
_MOST_RULES = 2000
_UNKNOWN = "\ufffd"
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_COMMENTS = (raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_HIGHLIGHT)
_CHOICES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)


def read_pdf(source: Source) -> Iterator[Segment]:
    try:
        document = PdfDocument(source.content)
    except PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise PagefaultError(ENCRYPTED) from None
        raise PagefaultError("It is damaged or is not a PDF. Save or download it again.") from None
    with closing(document):
        document.init_forms()
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            yield Segment("", "its form", unread="It is an XFA form. Print it to a new PDF.")
        for index in range(len(document)):
            section = f"page {index + 1}"
            try:
                with closing(document[index]) as page:
                    yield from _read_page(page, section)
            except PdfiumError:
                yield Segment("", section, unread="It is damaged. Save or download it again.")
        for index in range(document.count_attachments()):
            file = document.get_attachment(index)
            try:
                yield from read_attached(source, file.get_name(), bytes(file.get_data()))
            except PdfiumError:
                yield Segment("", file.get_name(), unread="It is empty or damaged.")


def _read_page(page: Any, section: str) -> Iterator[Segment]:
    with closing(page.get_textpage()) as layer:
        turn = _turning(layer)
        glyphs = list(_glyphs(layer, turn))
    is_garbled = 2 * sum(glyph.text == _UNKNOWN for glyph in glyphs) > len(glyphs)
    if is_garbled or _is_scanned(page, len(glyphs)):
        scale = min(_DOTS_PER_POINT, _LONGEST_SIDE / max(page.get_size()))
        scan = list(read_scan(lambda: page.render(scale=scale).to_pil(), section))
        yield from scan
        if is_garbled or any(segment.text.strip() for segment in scan):
            glyphs = []
    text = page_lines(glyphs, _ruling(page, turn)) if glyphs else []
    lines = [*text, "", *_annotations(page), ""]
    yield from keeping_headers(Segment(f"{line}\n", section) for line in lines)


def _is_scanned(page: Any, characters: int) -> bool:
    if characters > _STAMP_CHARS:
        return False
    pictures = [each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    if characters:
        covered = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
        return bool(covered > 0.7 * math.prod(page.get_size()))
    paths = sum(1 for _ in page.get_objects([raw.FPDF_PAGEOBJ_PATH]))
    return bool(pictures) or paths > _OUTLINED_LETTERS


def _turning(layer: Any) -> complex:
    """Multiplying a point by this turns the page so that most of its text is upright."""
    count = layer.count_chars()
    sample = (
        at for at in range(0, count, count // 50 + 1) if not raw.FPDFText_IsGenerated(layer, at)
    )
    quarters = Counter(round(raw.FPDFText_GetCharAngle(layer, at) / math.pi * 2) for at in sample)
    return 1j ** max(quarters, key=quarters.__getitem__, default=0)


def _turned(turn: complex, left: float, bottom: float, right: float, top: float) -> list[float]:
    one, other = complex(left, bottom) * turn, complex(right, top) * turn
    (left, right), (bottom, top) = sorted((one.real, other.real)), sorted((one.imag, other.imag))
    return [left, bottom, right, top]


def _glyphs(layer: Any, turn: complex) -> Iterator[Glyph]:
    handle, box, matrix = layer.raw, raw.FS_RECTF(), raw.FS_MATRIX()
    x, y, follows = c_double(), c_double(), ""
    for index in range(layer.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, index)
        text = _LIGATURES.get(code) or (chr(code) if 0 < code < 0x110000 else _UNKNOWN)
        if 0xF000 <= code <= 0xF0FF:
            text = in_font(text, _font(handle, index))
        if text.isspace():
            follows += text
            continue
        if text < " " or text == "\ufffe":
            text = HYPHEN if raw.FPDFText_IsHyphen(handle, index) else _UNKNOWN
        raw.FPDFText_GetLooseCharBox(handle, index, box)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        raw.FPDFText_GetMatrix(handle, index, matrix)
        size = abs(raw.FPDFText_GetFontSize(handle, index)) * math.hypot(matrix.c, matrix.d)
        left, bottom, right, top = _turned(turn, box.left, box.bottom, box.right, box.top)
        baseline = (complex(x.value, y.value) * turn).imag
        # Fonts that are drawn as pictures have no true size.
        size = max(size, (top - bottom) / 2, 1)
        yield Glyph(text, left, right, baseline, size, follows)
        follows = "\n" * (text == HYPHEN)


def _font(layer: Any, index: int) -> str:
    """Symbol, of ABCDEF+SymbolMT."""
    raw.FPDFText_GetFontInfo(layer, index, name := create_string_buffer(200), len(name), None)
    return next((font for font in ("Symbol", "Wingdings") if font.encode() in name.value), "")


def _ruling(page: Any, turn: complex) -> Ruling:
    """Straight lines, and the sides of boxes."""
    rules, levels = set(), set()
    for path in islice(page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1), _MOST_RULES):
        left, bottom, right, top = _turned(turn, *path.get_bounds())
        if raw.FPDFPath_CountSegments(path) > 6:
            continue
        if right - left > 5:
            levels |= {bottom, top}
        if top - bottom > 5:
            sides = [(left + right) / 2] if right - left < 4 else [left + 0.5, right - 0.5]
            rules |= {Rule(round(side), bottom, top) for side in sides}
    return Ruling(list(rules), sorted(levels))


def _annotations(page: Any) -> list[str]:
    lines = []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(note)
        if kind == raw.FPDF_ANNOT_WIDGET:
            lines.append(_field(page.formenv, note))
        elif kind in _COMMENTS and (
            text := _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
        ):
            lines.append(f"Comment: {text}")
        raw.FPDFPage_CloseAnnot(note)
    return list(dict.fromkeys(filter(None, lines)))


def _field(form: Any, widget: Any) -> str:
    if form:
        name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
        name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    else:  # Tools that split or merge files keep the fields and lose the form.
        name, value = (_string(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"T", b"V"))
    if form and raw.FPDFAnnot_GetFormFieldType(form, widget) in _CHOICES and value == "Off":
        value = "not ticked"
    return f"{name.rstrip(':')}: {value}" if value else ""


def _string(function: Callable[..., int], *arguments: Any) -> str:
    size = function(*arguments, None, 0)
    buffer = (c_ushort * (size // 2 + 1))()
    function(*arguments, buffer, size)
    return " ".join(bytes(buffer).decode("utf-16-le", "replace").rstrip("\0").split())

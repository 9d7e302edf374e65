"""Gives the numbers of a workbook what their formats show: 25%, $4.50, 02134, 12 kg.

calamine gives bare values. Unlike a spreadsheet, this rounds no digit away.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from html import escape
from io import StringIO
from itertools import zip_longest
from math import isfinite
from zipfile import ZipFile

from pagefault.memory_tiers.archival.documents.readers import packages

Formats = dict[tuple[int, int], str]
"""By row and column."""

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].'
    r"|(?P<digits>(?i:general)|\.?[0#?][0#?,.]*)|(?P<bare>.)"
)
# Dates and times, fractions, exponents, text, and formats that depend on the value.
_UNDRESSED = re.compile(r"(?i)[dmyhse/@]|\[([<>=].*|h+|m+|s+)\]")
_BUILT_IN = {
    **dict.fromkeys(("3", "37", "38"), "#,##0"),
    **dict.fromkeys(("4", "39", "40"), "#,##0.00"),
    "2": "0.00",
    "9": "0%",
    "10": "0.00%",
}
_EXCEL_CELL = re.compile(
    rb'(<(?:\w+:)?c)( [^<>]*?\bs="(\d+)"[^<>/]*)'
    rb"(>(?:<(?:\w+:)?f\b[^<>]*>(?:[^<>]*</(?:\w+:)?f>)?)?<(?:\w+:)?v>)([-+.\deE]+)(?=<)"
)
_OPEN_CELL = re.compile(rb"(<table:table-cell )([^<>]*)(?=>\s*(?:<text:p>([^<]*))?)")
_OPEN_VALUE = re.compile(rb'office:(value-type|value|time-value|currency)="([^"]*)"')


def dressed(value: float, code: str = "") -> str:
    plain = f"{value:.15g}" if abs(value) < 1e15 else f"{value:.0f}"
    literals, groups, scale = _parsed(code)
    if not groups or not isfinite(value) or (groups[1:] and value % 1):
        return plain
    whole, _, fraction = f"{abs(Decimal(plain)).scaleb(scale):f}".partition(".")
    if groups[1:]:  # As in a telephone number, which is filled from the right.
        whole, parts = whole.zfill("".join(groups).count("0")), list[str]()
        for group in groups[:0:-1]:
            whole, parts = whole[: -len(group)], [whole[-len(group) :], *parts]
        parts.insert(0, whole)
    else:
        before, _, after = groups[0].rstrip(",").partition(".")
        whole = f"{int(whole):,}" if "," in before else whole.zfill(before.count("0"))
        parts = [f"{whole}.{fraction.rstrip('0').ljust(after.count('0'), '0')}".rstrip(".")]
    text = "".join(one + other for one, other in zip_longest(literals, parts, fillvalue=""))
    return "-" * (value < 0) + text.strip()


@lru_cache(256)
def _parsed(code: str) -> tuple[list[str], list[str], int]:
    """The text around each group of digits, the groups, and the power of ten that is shown.
    Only the part for positive numbers counts, since another may show its sign by colour alone."""
    literals, groups, scale = [""], list[str](), 0
    for token in _TOKEN.finditer(code):
        if token[0] == ";":
            break
        if _UNDRESSED.fullmatch(token[0]):
            return [], [], 0
        if digits := token["digits"]:
            groups.append(digits)
            literals.append("")
            scale -= 3 * (len(digits) - len(digits.rstrip(",")))
        elif token.lastgroup:
            literals[-1] += token[token.lastgroup]
            scale += 2 * (token[0] == "%")
    return literals, groups, scale


def dressing_excel(archive: ZipFile) -> Callable[[bytes], bytes]:
    """Turns the formatted numbers in a sheet of this XLSX file into text."""
    codes: dict[bytes, str] = {}
    if "xl/styles.xml" in archive.namelist():
        styles = packages.parsed(packages.member(archive, "xl/styles.xml"))
        own = styles.iterfind("{*}numFmts/{*}numFmt")
        known = _BUILT_IN | {each.get("numFmtId"): each.get("formatCode", "") for each in own}
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            if _is_dressing(code := known.get(style.get("numFmtId"), "")):
                codes[b"%d" % index] = code

    def restated(cell: re.Match[bytes]) -> bytes:
        if cell[3] not in codes or b' t="' in (attributes := cell[2].replace(b' t="n"', b"")):
            return cell[0]
        text = escape(dressed(float(cell[5]), codes[cell[3]]), quote=False)
        return cell[1] + attributes + b' t="str"' + cell[4] + text.encode()

    return lambda sheet: _EXCEL_CELL.sub(restated, sheet) if codes else sheet


def dress_open_document(content: bytes) -> bytes:
    """An ODS file names the kind of each value, and holds how it is shown."""

    def restated(cell: re.Match[bytes]) -> bytes:
        given, shown = dict(_OPEN_VALUE.findall(cell[2])), (cell[3] or b"").replace(b'"', b"&quot;")
        kind, value = given.get(b"value-type"), given.get(b"value")
        if kind == b"percentage" and value:
            shown = dressed(float(value), "0%").encode()
        elif kind == b"currency" and value:
            sign = given.get(b"currency") or re.sub(rb"[-\d.,() ]", b"", shown)
            shown = dressed(float(value)).encode() + b" " + sign
        elif not (shown and (kind == b"time" or (value and _shows_whole(shown, value)))):
            return cell[0]
        stated = b'office:value-type="string" office:string-value="%b" ' % shown
        return cell[1] + stated + _OPEN_VALUE.sub(b"", cell[2])

    return _OPEN_CELL.sub(restated, content)


def _shows_whole(shown: bytes, value: bytes) -> bool:
    figures, exact = (re.sub(rb"\D", b"", each).strip(b"0") for each in (shown, value))
    is_signed = shown.startswith(b"-") == value.startswith(b"-")
    return shown != value and bool(exact) and figures == exact and is_signed


def of_old_excel(data: bytes) -> dict[str, Formats]:
    """By the name of their sheet."""
    import xlrd

    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=StringIO())
    except Exception:  # It is stricter than calamine, which can still give the values.
        return {}
    known = {key: each.format_str or "" for key, each in book.format_map.items()}
    codes = [known.get(style.format_key, "") for style in book.xf_list]
    return {
        sheet.name: {
            (row, column): codes[cell.xf_index]
            for row in range(sheet.nrows)
            for column, cell in enumerate(sheet.row(row))
            if cell.ctype == xlrd.XL_CELL_NUMBER and _is_dressing(codes[cell.xf_index])
        }
        for sheet in book.sheets()
    }


def _is_dressing(code: str) -> bool:
    return code.lower() not in ("general", "0") and bool(_parsed(code)[1])

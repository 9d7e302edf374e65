"""Restates as text, before anydoc converts RTF, what it would drop or misread in silence."""

import re
from collections.abc import Iterator

from pagefault.memory_tiers.archival.documents.readers.notation import (
    LOWERED,
    RAISED,
    SHIFTED_CHARS,
    in_font,
)

_FONT_TABLE_BYTES = 100_000
_ASIDE = re.compile(rb"\{(?:\\\*)?\\(?:shptxt|(?:header|footer)[lrf]?|annotation)(?![a-z]) ?")
_BRACE = re.compile(rb"\\.|[{}]")
_SCRIPT = re.compile(
    rb"(\\(super|sub|(?:up|dn)[1-9]\d*+)(?![a-z]) ?"
    rb"(?:\\(?!u-?\d|nosupersub|super|sub|plain|par)[a-z]+-?\d*+ ?|[\r\n]){0,30}+)"
    rb"((?:[^\\{};]|\\'\w\w|\\u-?\d+){1,200})"
)
_SYMBOL_FONT = re.compile(rb"\\f(\d+)\b(?:[^{};]|\{[^{}]{0,99}\}){0,99}?[ }]Symbol ?[;{]")
_RUN = (
    rb"(\\f(?:%b)(?!\d) ?(?:\\(?!u-?\d|f\d|plain|par|tab)[a-z]+-?\d*+ ?|[\r\n]){0,30}+)"
    rb"((?:[^\\{};]|\\'\w\w|\\u-?\d+ ?(?:\\'\w\w|\?)?){1,200}+)(?!;)"
)
_CHARACTER = re.compile(rb"\\u(-?\d+) ?(?:\\'\w\w|\?)?|\\'([\da-fA-F]{2})|([^\r\n])")
_SYMBOL_FIELD = re.compile(
    rb'\{\\field\{\\\*\\fldinst ?SYMBOL (\d{1,3}) \\\\f "(\w+)"[^{}]*\}\{\\fldrslt[^{}]*\}\}'
)


def amended(data: bytes) -> bytes:
    def marked(found: re.Match[bytes]) -> bytes:
        opens, closes = (RAISED if b"up" in found[2] else LOWERED).split("{}")
        is_small = found[2].startswith(b"su") or len(found[3]) <= SHIFTED_CHARS
        return found[1] + _in_rtf(opens) + found[3] + _in_rtf(closes) if is_small else found[0]

    def symbols(run: re.Match[bytes]) -> bytes:
        text = "".join(
            chr(int(wide) % 65536 if wide else int(byte, 16) if byte else plain[0])
            for wide, byte, plain in _CHARACTER.findall(run[2])
        )
        return run[1] + _in_rtf(in_font(text, "Symbol"))

    data = _SYMBOL_FIELD.sub(lambda m: _in_rtf(in_font(chr(int(m[1])), m[2].decode())), data)
    if fonts := _SYMBOL_FONT.findall(data[:_FONT_TABLE_BYTES]):
        data = re.sub(_RUN % b"|".join(set(fonts)), symbols, data)
    end = data.rfind(b"}")
    data = b"".join([data[:end], *_asides(data), data[end:]])
    # Text that a tracked change deleted would run into what replaced it.
    return re.sub(rb"\\deleted(?![a-z])", rb"\\strike", _SCRIPT.sub(marked, data))


def _in_rtf(text: str) -> bytes:
    codes = ((ord(each) + 32768) % 65536 - 32768 for each in text)
    return rb"{\uc0%b}" % b"".join(rb"\u%d " % code for code in codes)


def _asides(data: bytes) -> Iterator[bytes]:
    """Text boxes, page headers and footers and comments, as paragraphs to put at the end."""
    done = 0
    while aside := _ASIDE.search(data, done):
        depth, done = 1, len(data)
        for brace in _BRACE.finditer(data, aside.end()):
            if not (depth := depth + {b"{": 1, b"}": -1}.get(brace[0], 0)):
                done = brace.end()
                yield rb"\par\pard\plain{" + data[aside.end() : done]
                break

"""Finds a text however it is spelled in the store, and replaces it with a mark."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any
from urllib.parse import quote

from pagefault.foundation.messages import Text, ToolCall, ToolResult
from pagefault.memory_tiers.items.erased import ERASED

Redact = Callable[[str], str]

_SHORT_WORD = 5
_LEAST_FRAGMENT = 4
# JSON inside JSON doubles the backslashes at each level.
_MOST_BACKSLASHES = 8
_ESCAPE = rf"\\{{1,{_MOST_BACKSLASHES}}}"
_SPACE = rf"(?:\s|%20|{_ESCAPE}(?:[nrt]|u00a0))++"
_PIECE = re.compile(r"\s+|\\+|ss|.", re.DOTALL)
# How an excerpt or a shortened line marks the place where it was cut.
_CUT = re.compile(r"(\n\[… [^\n]* …\]\n|…)")

_FEWEST_DIGITS = 4
_LONG = 6
"""From this many digits, any mark may stand between any two. 12.50 is not 1250."""
_UNMISTAKABLE = 9
"""From this many digits, a number also matches inside a longer one, as after a country code."""
_LONGEST = 100

_MARK = r"[.,/'’_·]"
_BREAK = r"[\s()\u2010-\u2015\u2212-]"
_GAP = rf"(?:{_BREAK}|%20|\\{{1,8}}(?:[nrt]|u00a0|u20[012][0-9a-f])){{0,3}}+"
_NUMBER = re.compile(rf"\d(?:(?:{_MARK}|{_BREAK}{{1,3}})?\d)+")
_CODE = re.compile(rf"[+(]*[A-Za-z\d](?:{_BREAK}{{0,3}}[A-Za-z\d])+")
# A decimal fraction and an IP address mean something else when their points move.
_NOT_GROUPED = re.compile(r"\d+[.,](?:\d\d?|\d{4,})|\d{1,3}(?:\.\d{1,3}){3}")
_THOUSANDS = re.compile(r"\d{1,3}(?:\.\d{3})+")


class TextMatcher:
    """Matches in any letter case, across line breaks, composed or not, and escaped for JSON or a
    URL, and a number in any grouping. A short word or number matches only as a whole, so that
    "Sam" spares "same"."""

    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFC", text.strip())
        lowered = "".join(c if len(c.lower()) > 1 else c.lower() for c in self.text)
        pattern = _spelled(lowered)
        if len(self.text) <= _SHORT_WORD and (letter := _word_characters(self.text)):
            pattern = rf"(?:(?<!{letter})|(?<=\\[nrt])){pattern}(?!{letter})"
        if grouped := _regrouped(lowered):
            pattern = f"{pattern}|{grouped}"
        self._pattern = re.compile(pattern, re.IGNORECASE)

    def is_in(self, value: Any) -> bool:
        """Whether a text, or any text inside a column's value, has a match."""
        if isinstance(value, str):
            return self._pattern.search(value) is not None
        return bool(redacted(value, self.erase) != value)

    def is_in_excerpt(self, value: Any) -> bool:
        """Like `is_in`, but what is left of the text at a cut counts too."""
        if isinstance(value, str) and "…" not in value:
            return self._pattern.search(value) is not None
        return bool(redacted(value, self.erase_from_excerpt) != value)

    def spans_in(self, text: str) -> Iterator[tuple[int, int]]:
        return (found.span() for found in self._pattern.finditer(text))

    def erase(self, text: str) -> str:
        return self._pattern.sub(ERASED, text)

    def erase_from_excerpt(self, text: str) -> str:
        """Also takes what is left of the text on either side of a cut."""
        pieces = _CUT.split(self.erase(text))
        whole = " ".join(self.text.lower().split())
        for cut in range(1, len(pieces), 2):
            before, after = pieces[cut - 1], pieces[cut + 1]
            if size := _overlap(before[-len(whole) :], whole):
                pieces[cut - 1] = before[:-size] + ERASED
            if size := _overlap(after[: len(whole)][::-1], whole[::-1]):
                pieces[cut + 1] = ERASED + after[size:]
        return "".join(pieces)

    def erase_across(self, first: str, second: str) -> tuple[str, str]:
        """Two pieces of one document, without the text where it runs from one into the other."""
        reach = 4 * len(self.text)
        tail, head = first[-reach:], second[:reach]
        for gap in (" ", ""):
            for found in self._pattern.finditer(tail + gap + head):
                left, right = len(tail) - found.start(), found.end() - len(tail + gap)
                if left > 0 and right > 0:
                    return first[:-left] + ERASED, ERASED + second[right:]
        return first, second


def redacted(value: Any, redact: Redact) -> Any:
    """A column's value with `redact` applied to each text in it."""
    match value:
        case str():
            return redact(value)
        case bool() | None:
            return value
        case int() | float():
            return value if (text := redact(str(value))) == str(value) else text
        case list() | tuple():
            return type(value)(redacted(each, redact) for each in value)
        case dict():
            return {redact(key): redacted(each, redact) for key, each in value.items()}
        case Text() | ToolResult():
            return replace(value, text=redact(value.text))
        case ToolCall():
            # Providers allow no brackets in a tool's name.
            name = value.name if redact(value.name) == value.name else "erased"
            return replace(value, name=name, arguments=_redacted_json(value.arguments, redact))
    return value


def redacted_except(text: str, is_kept: Callable[[str], bool], redact: Redact) -> str:
    """The text with `redact` applied to each run of lines between those that are kept."""
    runs = ((kept, "\n".join(run)) for kept, run in groupby(text.split("\n"), is_kept))
    return "\n".join(run if kept else redact(run) for kept, run in runs)


def _redacted_json(text: str, redact: Redact) -> str:
    """Valid JSON stays valid, since providers refuse a history with broken arguments."""
    try:
        value = json.loads(text)
        if (clean := redacted(value, redact)) != value:
            text = json.dumps(clean, ensure_ascii=False)
    except (ValueError, RecursionError):
        return redact(text)
    return text if redact(text) == text else "{}"


def _spelled(text: str) -> str:
    return "".join(map(_spellings, _PIECE.findall(text)))


def _spellings(piece: str) -> str:
    if piece.isspace():
        return _SPACE
    if piece[0] == "\\":
        return rf"\\{{{len(piece)},{len(piece) * _MOST_BACKSLASHES}}}"
    if piece == "ss":
        return f"(?:ss|ß|{_ESCAPE}u00df)"
    if piece.isascii() and piece.isalnum():
        return piece
    cases = {piece, piece.upper(), piece.casefold()}
    forms = cases | {unicodedata.normalize("NFD", case) for case in cases}
    spelled = {re.escape(way) for form in forms for way in (form, quote(form))}
    spelled |= {"".join(map(_escaped, form)) for form in forms}
    if piece in '"/':
        spelled.add(_ESCAPE + piece)
    return f"(?:{'|'.join(sorted(spelled, key=lambda way: (-len(way), way)))})"


def _escaped(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"{_ESCAPE}u{unit}" for unit in units)


def _word_characters(word: str) -> str | None:
    """The characters that would make a longer word of it, in scripts that space their words."""
    if word.isdecimal():
        return r"\d"
    return r"[^\W\d_]" if word.isalpha() and word.lower() != word.upper() else None


def _overlap(text: str, whole: str) -> int:
    """How many characters at the end of `text` are the start of `whole`."""
    text, start = text.lower().replace("\n", " "), whole[:_LEAST_FRAGMENT]
    place = text.find(start)
    while place >= 0 and not whole.startswith(text[place:]):
        place = text.find(start, place + 1)
    return len(text) - place if place >= 0 and len(whole) > _LEAST_FRAGMENT else 0


def _regrouped(text: str) -> str | None:
    """A pattern for the text with its numbers in any grouping, or None if it has none: 4111 1111,
    4111-1111 or 41,111,111."""
    if len(text) <= _LONGEST and _CODE.fullmatch(text):
        # Such as an IBAN, whose letters are grouped with its digits.
        signs = [c for c in text if c.isalnum()]
        if sum(map(str.isdecimal, signs)) >= max(_LONG, len(signs) / 2):
            return ("[+(]?" if text[0] in "+(" else "") + _joined(signs)
    pattern, end = "", 0
    for number in filter(_is_grouped, _NUMBER.finditer(text)):
        digits = [c for c in number[0] if c.isdecimal()]
        pattern += _spelled(text[end : number.start()]) + _joined(digits)
        end = number.end()
    return pattern + _spelled(text[end:]) if end else None


def _is_grouped(number: re.Match[str]) -> bool:
    text = number[0]
    if not _FEWEST_DIGITS <= sum(map(str.isdecimal, text)) <= _LONGEST:
        return False
    return bool(_THOUSANDS.fullmatch(text)) or not _NOT_GROUPED.fullmatch(text)


def _joined(signs: list[str]) -> str:
    pattern = signs[0]
    # After the first sign, so that a search can skip to where that stands.
    is_whole = len(signs) < _UNMISTAKABLE
    pattern += r"(?<!\d.)" if is_whole else ""
    for left, sign in zip(range(len(signs) - 1, 0, -1), signs[1:], strict=True):
        may_have_mark = len(signs) >= _LONG or left == 3
        pattern += (f"(?:{_MARK}|{_GAP})" if may_have_mark else _GAP) + sign
    return pattern + (r"(?!\d)" if is_whole else "")

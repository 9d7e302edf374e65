"""Finds a text however it is spelled in the store, and replaces it with a mark."""

import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from pagefault.agents.erasure.numbers import regrouped
from pagefault.foundation.messages import Text, ToolCall, ToolResult
from pagefault.memory_tiers.items.erased import ERASED

Scrub = Callable[[str], str]

_SHORT_WORD = 5
_LEAST_FRAGMENT = 4
# JSON inside JSON doubles the backslashes at each level.
_MOST_BACKSLASHES = 8
_ESCAPE = rf"\\{{1,{_MOST_BACKSLASHES}}}"
_SPACE = rf"(?:\s|%20|{_ESCAPE}(?:[nrt]|u00a0))++"
_PIECE = re.compile(r"\s+|\\+|ss|.", re.DOTALL)
# How an excerpt or a shortened line marks the place where it was cut.
_CUT = re.compile(r"(\n\[… [^\n]* …\]\n|…)")


class Needle:
    """Matches in any letter case, across line breaks, composed or not, and escaped for JSON or a
    URL, and a number in any grouping. A short word or number matches only as a whole, so that
    "Sam" spares "same"."""

    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFC", text.strip())
        lowered = "".join(c if len(c.lower()) > 1 else c.lower() for c in self.text)
        pattern = _spelled(lowered)
        if len(self.text) <= _SHORT_WORD and (letter := _word_characters(self.text)):
            pattern = rf"(?:(?<!{letter})|(?<=\\[nrt])){pattern}(?!{letter})"
        if grouped := regrouped(lowered, _spelled):
            pattern = f"{pattern}|{grouped}"
        self._pattern = re.compile(pattern, re.IGNORECASE)

    def is_in(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def place_in(self, text: str) -> int:
        """Where it first stands, or 0."""
        return found.start() if (found := self._pattern.search(text)) else 0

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


def scrubbed(value: Any, scrub: Scrub) -> Any:
    """A column's value with `scrub` applied to each text in it."""
    match value:
        case str():
            return scrub(value)
        case bool() | None:
            return value
        case int() | float():
            return value if (text := scrub(str(value))) == str(value) else text
        case list() | tuple():
            return type(value)(scrubbed(each, scrub) for each in value)
        case dict():
            return {scrub(key): scrubbed(each, scrub) for key, each in value.items()}
        case Text() | ToolResult():
            return replace(value, text=scrub(value.text))
        case ToolCall():
            # Providers allow no brackets in a tool's name.
            name = value.name if scrub(value.name) == value.name else "erased"
            return replace(value, name=name, arguments=_scrubbed_json(value.arguments, scrub))
    return value


def _scrubbed_json(text: str, scrub: Scrub) -> str:
    """Valid JSON stays valid, since providers refuse a history with broken arguments."""
    try:
        value = json.loads(text)
        if (clean := scrubbed(value, scrub)) != value:
            text = json.dumps(clean, ensure_ascii=False)
    except (ValueError, RecursionError):
        return scrub(text)
    return text if scrub(text) == text else "{}"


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

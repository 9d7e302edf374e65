"""Patterns for a number however its digits are grouped: 4111 1111, 4111-1111 or 41,111,111."""

import re
from collections.abc import Callable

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


def regrouped(text: str, spelled: Callable[[str], str]) -> str | None:
    """A pattern for the text with its numbers in any grouping, or None if it has none. `spelled`
    gives the pattern of the text around them."""
    if len(text) <= _LONGEST and _CODE.fullmatch(text):
        # Such as an IBAN, whose letters are grouped with its digits.
        signs = [c for c in text if c.isalnum()]
        if sum(map(str.isdecimal, signs)) >= max(_LONG, len(signs) / 2):
            return ("[+(]?" if text[0] in "+(" else "") + _joined(signs)
    pattern, end = "", 0
    for number in filter(_is_grouped, _NUMBER.finditer(text)):
        digits = [c for c in number[0] if c.isdecimal()]
        pattern += spelled(text[end : number.start()]) + _joined(digits)
        end = number.end()
    return pattern + spelled(text[end:]) if end else None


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

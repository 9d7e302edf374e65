"""Finds the secrets in a text and masks them. Every pattern is possessive or bounded, so the cost
is linear."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pagefault.foundation.credentials import MASK
from pagefault.foundation.credentials.keys import PRIVATE_KEY, own_keys, shaped_keys
from pagefault.foundation.credentials.named import NAME_END, Found, named_secrets

_STRING = re.compile(r'(?:(?<![\w\\])|(?<=\b[bfru]))"((?:[^"\\\n]|\\.)*+)"?')
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')
_NUMBER = re.compile(r"-?\d++(?:\.\d++)?")
_BEFORE_A_NUMBER = re.compile(r'(?:"\s*:|[\[,])\s*$')
_AFTER_A_NUMBER = re.compile(r"\s{0,80}+[,\]}]")
_CUE = re.compile(rf"{NAME_END}|://|bearer|authorization", re.IGNORECASE)
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{16,}+")
_DEEPEST_STRING = 6


class Secret(NamedTuple):
    start: int
    end: int
    quote: str = ""
    """Goes around the mask of a number in JSON, which could not hold it otherwise."""


def masked(text: str) -> str:
    """Hides this process's own keys, keys of a known shape, and values named as credentials."""
    parts, done = [], 0
    for start, end, quote in secrets_in(text):
        parts += [text[done:start], quote, MASK, quote]
        done = end
    return "".join([*parts, text[done:]])


def secrets_in(text: str) -> list[Secret]:
    """In order, and with no overlap."""
    return _merged(_secrets(text, own_keys(), 0))


def _secrets(text: str, own: Sequence[str], depth: int) -> Iterator[Secret]:
    """A string in double quotes is read apart, without its escapes. So no secret reaches past the
    end of one, and JSON stays valid at any depth."""
    found = [Found(*key.span(), key.start()) for key in shaped_keys(text)]
    found += (Found(*span, span[0]) for key in own for span in _occurrences(key, text))
    has_escapes = "\\" in text
    if _CUE.search(text):
        found += named_secrets(text)
    if not found and not has_escapes:
        return
    strings = [each.span(1) for each in _STRING.finditer(text)] if depth < _DEEPEST_STRING else []
    starts = [start for start, _ in strings]
    cued = set()
    for start, end, cue in found:
        index = bisect_right(starts, cue) - 1
        # A private key may go on over many lines, where a string cannot.
        if index >= 0 and cue < strings[index][1] and "\n" not in text[start:end]:
            cued.add(index)
        else:
            yield Secret(start, end, '"' if _is_json_number(text, start, end) else "")
    for index, (start, end) in enumerate(strings):
        if index in cued or (has_escapes and text.find("\\", start, end) >= 0):
            for inner in _secrets_in_string(text[start:end], own, depth + 1):
                yield Secret(start + inner.start, start + inner.end, inner.quote)


def _secrets_in_string(raw: str, own: Sequence[str], depth: int) -> Iterator[Secret]:
    positions: list[int] = []
    saved = [0]

    def unescaped(escape: re.Match[str]) -> str:
        positions.append(escape.start() - saved[-1])
        saved.append(saved[-1] + len(escape[0]) - 1)
        return str(json.loads(f'"{escape[0]}"'))

    for start, end, quote in _secrets(_ESCAPE.sub(unescaped, raw), own, depth):
        start, end = (at + saved[bisect_left(positions, at)] for at in (start, end))
        yield Secret(start, end, json.dumps(quote)[1:-1])
    # A backslash in a key is not always an escape.
    yield from (Secret(*span) for key in own if "\\" in key for span in _occurrences(key, raw))


def _occurrences(key: str, text: str) -> Iterator[tuple[int, int]]:
    if key in text:
        pattern = rf"(?<![\w.-]){key}(?!\w|\.\d)" if key.isdigit() else re.escape(key)
        yield from (found.span() for found in re.finditer(pattern, text))


def _is_json_number(text: str, start: int, end: int) -> bool:
    return bool(
        _NUMBER.fullmatch(text, start, end)
        and _BEFORE_A_NUMBER.search(text, max(start - 80, 0), start)
        and _AFTER_A_NUMBER.match(text, end)
    )


def _merged(secrets: Iterator[Secret]) -> list[Secret]:
    merged: list[Secret] = []
    for secret in sorted(secrets):
        if merged and secret.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(secret.end, merged[-1].end))
        else:
            merged.append(secret)
    return merged


class KeyMasker:
    """Hides only what is a key wherever it stands, for text that must stay word for word."""

    def __init__(self) -> None:
        self.found: set[str] = set()
        self._own = own_keys()
        self._lines: dict[str, str] = {}

    def learn(self, text: str) -> None:
        """From now on, hide each line of this text's private keys, even where it stands alone."""
        for key in re.findall(PRIVATE_KEY, text):
            if "-----END" in key:
                self._lines |= dict.fromkeys(_KEY_LINE.findall(key), key)

    def __call__(self, text: str) -> str:
        if self._lines:
            text = _KEY_LINE.sub(self._line_masked, text)
        for key in self._own:
            if key in text:
                text = text.replace(key, self._mask(key))
        parts, done = [], 0
        for shaped in shaped_keys(text):
            parts += [text[done : shaped.start()], self._mask(shaped[0])]
            done = shaped.end()
        return "".join([*parts, text[done:]])

    def _line_masked(self, found: re.Match[str]) -> str:
        key = self._lines.get(found[0])
        return self._mask(key) if key else found[0]

    def _mask(self, key: str) -> str:
        self.found.add(key)
        return MASK

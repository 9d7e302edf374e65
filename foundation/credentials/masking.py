"""Finds the secrets in a text and masks them. Every pattern is possessive or bounded, so the cost
is linear."""

import json
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from pagefault.foundation.credentials import MASK, judging
from pagefault.foundation.credentials.judging import Kind
from pagefault.foundation.credentials.named import NAME_END, Found, named_secrets

# At the start of a word, or of a line in text that has been escaped.
_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
_ISSUED = (
    r"sk-[\w-]{20,}+",  # OpenAI, Anthropic and many more
    r"[sr]k_(?:live|test)_\w{16,}+",  # Stripe
    r"(?:gh[pousr]|hf|npm|gsk|whsec)_[A-Za-z0-9]{30,}+",  # GitHub, Hugging Face, npm, Groq
    r"(?:github_pat_|glpat-|pypi-AgE|ya29\.|xox[abeprs]-|xapp-)[\w-]{20,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"AIza[\w-]{35}",  # Google
    r"SG\.[\w-]{22}\.[\w-]{43}",  # SendGrid
    r"eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}+",  # A signed JSON web token
)
PRIVATE_KEY_START = r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
PRIVATE_KEY = (
    rf"{PRIVATE_KEY_START}"
    r"(?=(?:\s|\\[nr]){0,40}+(?:[A-Za-z0-9+/]{16}|Proc-Type|Version|Comment))"
    r"(?:[\w\s+/=:,]|\\[nr/]|-(?!-))*+(?:-----END [A-Z ]{0,40}-----)?"
)
# Its API's addresses have it straight after "bot".
_TELEGRAM = r":AA(?<=\d{8}:AA)[\w-]{33}(?![\w-])"
_BY_SHAPE = re.compile(f"{_START}(?:{'|'.join(_ISSUED)})|{PRIVATE_KEY}|{_TELEGRAM}", re.ASCII)
# Such as the end of a news article's address: sk-hynix-reports-2025-results.
_SLUG_WORD = re.compile(r"(?<=-)[a-z]*[g-z][a-z]{2,}(?=-|$)")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{20}|\d{10}")

_KEY_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)?|_PWD)$", re.IGNORECASE)
_SERVER_VARIABLES = ("PAGEFAULT_DATABASE_URL", "PAGEFAULT_CHROMA_URL")
_SERVER_PASSWORD = re.compile(r"://[^/:@]*+:([^/@]++)@|[?&]password=([^&]++)")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*(?:_[a-z]+)?|[A-Z]+|lm-studio|not?-[a-z-]+")
_NUMBERED_WORDS = re.compile(r"[A-Za-z]++(?:[-_.:/ ]++(?:v?\d++|[A-Za-z]++))*+")

_STRING = re.compile(r'(?:(?<![\w\\])|(?<=\b[bfru]))"((?:[^"\\\n]|\\.)*+)"?')
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')
_NUMBER = re.compile(r"-?\d++(?:\.\d++)?")
_BEFORE_A_NUMBER = re.compile(r'(?:"\s*:|[\[,])\s*$')
_AFTER_A_NUMBER = re.compile(r"\s{0,80}+[,\]}]")
_CUE = re.compile(rf"{NAME_END}|://|bearer|authorization", re.IGNORECASE)
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{16,}+")
_DEEPEST_STRING = 6


def shaped_keys(text: str) -> Iterator[re.Match[str]]:
    """Those that are known by their shape, wherever they stand."""
    return (found for found in _BY_SHAPE.finditer(text) if _is_key(found[0]))


def own_keys() -> list[str]:
    """Longest first, since one may hold another."""
    held = [
        (name, value.strip()) for name, value in os.environ.items() if _KEY_VARIABLE.search(name)
    ]
    held += (("PASSWORD", password) for password in _server_passwords())
    return sorted(
        {value for name, value in held if _is_own_key(name, value)}, key=len, reverse=True
    )


def _is_key(shaped: str) -> bool:
    if shaped.startswith(("-----", "AKIA", "ASIA", "eyJ")):
        return not re.search(r"^A\w{3}X{8}", shaped)
    if judging.is_stand_in(shaped) or (shaped.islower() and len(_SLUG_WORD.findall(shaped)) > 2):
        return False
    is_mixed = len(re.findall(r"[a-z\d][A-Z]|[A-Z]\d", shaped)) > 1
    return is_mixed or judging.looks_random(shaped) or bool(_UNBROKEN.search(shaped))


def _is_own_key(name: str, value: str) -> bool:
    """It is hidden in any text at all, so it must be nothing that people write."""
    kind = judging.kind_of(name.upper() if "_" in name else f"OWN_{name.upper()}")
    if not kind or len(value) < judging.SHORTEST_KEY or judging.is_stand_in(value):
        return False
    if judging.looks_random(value):
        return True
    if kind is Kind.MAYBE and name.upper().endswith("KEY"):
        return not (_NUMBERED_WORDS.fullmatch(value) or value.isdigit())
    return not _PLAIN_WORD.fullmatch(value)


def _server_passwords() -> set[str]:
    """Both as the URLs spell them and as they are."""
    urls = (os.environ.get(name, "").strip() for name in _SERVER_VARIABLES)
    spelled = {"".join(found) for url in urls for found in _SERVER_PASSWORD.findall(url)}
    return {*spelled, *map(unquote, spelled)}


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

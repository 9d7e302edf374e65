"""Keys that are known wherever they stand: by their shape, or as this process's own."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from pagefault.foundation.credentials import judging
from pagefault.foundation.credentials.judging import Kind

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


def shaped_keys(text: str) -> Iterator[re.Match[str]]:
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

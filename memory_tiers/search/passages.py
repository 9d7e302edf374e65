"""Cuts a long text into the passages by which it is found and shown."""

import re
from collections.abc import Sequence
from itertools import accumulate

from pagefault.memory_tiers.search.terms import fold

LONGEST_TEXT = 16_000
"""What lies beyond gets no vector, and is found by its words alone."""
_CHARS = 480
_USERS_CHARS = 200
"""People state a fact in passing, in a clause that a longer passage would drown."""
_LONGEST_READ = 1_000_000
_WORDS_WEIGHT = 0.3
_FENCE = "```"
_IN_CODE = 0.18
"""Code repeats its subject's words, and seldom says anything about it."""

# Best first.
_BREAKS = [
    re.compile(pattern)
    for pattern in (r"\n\s*\n", r"[.!?:][\"'”’)]*\s+|[。！？।]", r"\n", r"[,;]\s|[，、]", r"\s")
]


def cut(text: str, kind: str, role: str | None) -> list[str]:
    """Passages that join to the text. A document was cut into chunks when it was read."""
    if kind == "chunk" or len(text) <= _USERS_CHARS:
        return [text]
    starts = _starts(text, _USERS_CHARS if role == "user" else _CHARS)
    return [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def best(passages: Sequence[str], terms: Sequence[str], cosines: Sequence[float]) -> str:
    """The one that is nearest to a query, and holds most of the words that the others lack."""
    if len(passages) == 1:
        return passages[0]
    folded = list(map(fold, passages))
    # Vectors may cover only the start, or be from before passages were indexed.
    usual = sum(cosines) / len(cosines) if cosines else 0.0
    scores = [*cosines, *[usual] * len(passages)][: len(passages)]
    fences = accumulate((passage.count(_FENCE) for passage in passages), initial=0)
    scores = [score - _IN_CODE * (n % 2) for score, n in zip(scores, fences, strict=False)]
    for term in terms:
        # A stem is the start of its words, but for the i of "studi".
        start = term.removesuffix("i") if len(term) > 3 else term
        holders = [n for n, passage in enumerate(folded) if start in passage]
        for n in holders:
            scores[n] += _WORDS_WEIGHT / (len(holders) * len(terms) ** 0.5)
    return passages[scores.index(max(scores))]


def core(passage: str, terms: Sequence[str]) -> str:
    """The sentence or two of it that hold most of the terms."""
    return best(cut(passage, "message", "user"), terms, ())


def find_phrase(text: str, phrase: str) -> str:
    """The phrase as the text spells it, or "". It starts a word, and 50 is not in 500."""
    words = r"\s+".join(map(re.escape, phrase.split()))
    found = re.search(rf"(?:(?<![a-z0-9])|(?![a-z0-9])){words}(?!(?<=\d)\d)", text, re.IGNORECASE)
    return found[0] if found else ""


def around(text: str, passage: str, chars: int) -> tuple[int, int]:
    """Where the passage lies, with as much on either side as fits in so many characters."""
    if len(text) <= chars:
        return 0, len(text)
    start = max(text.find(passage), 0)
    end = start + len(passage)
    low, high = _prose_around(text, start, end)
    spare = max(chars - len(passage), 0)
    # Most goes to what follows, where a heading's list or a question's answer is.
    first = max(min(start - spare // 3, high - len(passage) - spare), low)
    last = min(first + len(passage) + spare, high)
    if low < first < start:
        first = _pause(text, first, start, last=False)
    if end < last < high:
        last = _pause(text, (end + last) // 2, last)
    return first, last


def _prose_around(text: str, start: int, end: int) -> tuple[int, int]:
    """What is said about some code tells more than further lines of it."""
    if text.count(_FENCE, 0, start) % 2:
        return 0, len(text)
    before, after = text.rfind(_FENCE, 0, start), text.find(_FENCE, start)
    return before + len(_FENCE) if before >= 0 else 0, max(after, end) if after >= 0 else len(text)


def _starts(text: str, size: int) -> list[int]:
    starts = [0]
    while (left := min(len(text), _LONGEST_READ) - starts[-1]) > size:
        # The last two share what is left, or the very last could be a few words.
        longest = size if left > size * 4 // 3 else left * 2 // 3
        starts.append(_pause(text, starts[-1] + longest // 2, starts[-1] + longest))
    return starts


def _pause(text: str, earliest: int, latest: int, last: bool = True) -> int:
    for pattern in _BREAKS:
        if found := list(pattern.finditer(text, earliest, latest)):
            return found[-1 if last else 0].end()
    return latest

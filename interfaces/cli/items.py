"""Prints messages, notes and search hits."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pagefault.cli import output
from pagefault.foundation.text import one_line

if TYPE_CHECKING:
    from pagefault import Item

_EXCERPT_CHARS = 400
_LEAD_CHARS = 80
_MOST_WORDS = 20


def print_items(items: Sequence["Item"], empty: str, query: str = "") -> None:
    """A caption and an excerpt for each. The excerpt is where the query's words are."""
    words = sorted(re.findall(r"\w{3,}", query)[:_MOST_WORDS], key=len, reverse=True)
    shown = [item for item in items if item.text.strip()]
    for item in shown:
        tags = " ".join(f"#{tag}" for tag in item.tags)
        output.heading(item.ref, output.when(item.created_at), one_line(item.label), one_line(tags))
        excerpt = output.plain(_excerpt(item.text, words) + getattr(item, "validity", ""))
        if words:
            excerpt.highlight_regex(rf"(?i)\b(?:{'|'.join(words)})", "bold yellow")
        output.indented(excerpt)
    if not shown:
        output.remark(empty)


def _excerpt(text: str, words: list[str]) -> str:
    matches = (re.search(word, text, re.IGNORECASE) for word in words)
    match = next(filter(None, matches), None)
    if not match or match.end() < _EXCERPT_CHARS:
        return one_line(text, _EXCERPT_CHARS)
    return "…" + one_line(text[max(match.start() - _LEAD_CHARS, 0) :], _EXCERPT_CHARS)

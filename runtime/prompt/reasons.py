"""Why automatic recall brought each item up, recorded with the turn as it happens.

A record names the places of the message's words and not the words, so an erasure has nothing to
find in it."""

import re
from collections.abc import Iterable
from typing import Any, TypedDict

from pagefault.memory_tiers.items.item import Hit
from pagefault.memory_tiers.search.terms import content_terms

_WORD = re.compile(r"\w+(?:[-.@]\w+)*")
_LONGEST_COMPARED = 1_000
_MOST_WORDS = 8


class Reason(TypedDict, total=False):
    ref: str
    words: list[tuple[int, int]]
    """Where the message has words that the item has too."""
    similarity: float
    """The cosine between their vectors."""
    later_than: str
    """The item that it may change, and came along with."""
    linked_from: str
    """The item from which a link led to it."""
    linked_by: tuple[int, int]
    """Where its own text has the name that the two share."""


def reasons_for(message: str, hits: Iterable[tuple[Hit, Reason]]) -> list[dict[str, Any]]:
    """Each hit comes with what its search knew of it."""
    found = _WORD.finditer(message, 0, _LONGEST_COMPARED)
    places = {word[0].casefold(): word.span() for word in found}
    said = [(place, terms) for word, place in places.items() if (terms := content_terms(word))]
    reasons = []
    for hit, known in hits:
        held = content_terms(hit.passage[:_LONGEST_COMPARED])
        shared = [place for place, terms in said if not held.isdisjoint(terms)][:_MOST_WORDS]
        reason = {"ref": hit.ref, "words": shared, **known, **_link(hit)}
        reasons.append({name: value for name, value in reason.items() if value})
    return reasons


def _link(hit: Hit) -> Reason:
    if not hit.via:
        return {}
    last = hit.via[-1]
    name = re.search(re.escape(last.name), hit.text, re.IGNORECASE)
    return {"linked_from": last.ref, "linked_by": name.span() if name else (0, 0)}

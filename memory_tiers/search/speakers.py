"""Which speaker a word of a query means: by name, a short form, a typo or a nickname."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from sqlalchemy import Connection, bindparam, func, select
from sqlmodel import col

from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.search import SearchEntryRow
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.search import keywords
from pagefault.memory_tiers.search.english import GREETING, INTRODUCTION, STOP_WORDS
from pagefault.memory_tiers.search.terms import fold, stem, words

MOST_SPEAKERS = 200
_MOST_LOOK_UPS = 3
_USES = 30

_NEXT = select(func.min(SearchEntryRow.speaker)).where(
    col(SearchEntryRow.scope_id) == bindparam("scope"),
    col(SearchEntryRow.speaker) > bindparam("last"),
)
_SAID = select(col(ItemRow.speaker), func.substr(ItemRow.text, 1, 1000)).where(
    col(ItemRow.id).in_(bindparam("ids", expanding=True))
)


class Speakers:
    def __init__(self, connection: Connection, scopes: Sequence[int]) -> None:
        self._connection, self._look_ups = connection, 0
        by_scope = {scope: _speakers(connection, scope) for scope in scopes}
        self._scopes = [scope for scope in scopes if by_scope[scope]]
        self._names = {s: re.findall(r"[^\W\d_]+", fold(s)) for v in by_scope.values() for s in v}

    def meant_by(self, word: str) -> list[str]:
        folded = fold(word)
        if not self._names or len(folded) < 2 or folded in STOP_WORDS:
            return []
        if outright := [speaker for speaker, names in self._names.items() if folded in names]:
            return outright
        if not word[0].isupper():
            return []
        alike = [s for s, names in self._names.items() if names and _resembles(folded, names[0])]
        return alike or self._called(folded)

    def _called(self, name: str) -> list[str]:
        """Who says "I'm Bob" or, of two, is told "Hi Bob"."""
        self._look_ups += 1
        if self._look_ups > _MOST_LOOK_UPS or words(name) != [name]:
            return []
        votes: Counter[str] = Counter()
        for scope in self._scopes:
            ids = keywords.holders(self._connection, id_range(scope), [stem(name)], _USES)
            for speaker, text in self._connection.execute(_SAID, {"ids": ids}):
                if speaker and re.search(rf"{INTRODUCTION}{name}\b(?!')", fold(text)):
                    votes[speaker] += 1
                if len(self._names) == 2 and re.search(rf"{GREETING}{name}\b(?!')", fold(text)):
                    votes.update(self._names.keys() - {speaker})
        return [speaker for speaker, _ in votes.most_common(1)]


def _speakers(connection: Connection, scope: int) -> list[str]:
    """One step through the index for each, where DISTINCT would read every entry."""
    found = [""]
    while len(found) <= MOST_SPEAKERS and (
        name := connection.scalar(_NEXT, {"scope": scope, "last": found[-1]})
    ):
        found.append(name)
    return found[1:]


def _resembles(word: str, name: str) -> bool:
    if min(len(word), len(name)) < 3 or word[0] != name[0]:
        return False
    return name.startswith(word) or SequenceMatcher(None, word, name).ratio() >= 0.8

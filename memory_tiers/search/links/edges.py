"""Where a text leads: to the passages whose titles it names, to those that name its own titles, and
to those that name what it names."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from sqlalchemy import Connection

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.search.english import STOP_WORDS
from pagefault.memory_tiers.search.links import mentions, table
from pagefault.memory_tiers.search.links.mentions import MOST_WORDS, Mention, Role
from pagefault.memory_tiers.search.links.table import COMMON, Holder

_CERTAINTY: dict[int, float] = {
    Role.OPENER: 0.7,
    Role.NAME: 1,
    Role.LINK: 1,
    Role.HEADING: 0.7,
    Role.TITLE: 1,
}
"""That a name in this role means the entity."""
_IN_PASSING = 0.5
"""The same for one word in lower case, or a part of a longer name, that is also a title."""
_SHARED = 0.78
"""A passage that only names an entity says less about it than the one that goes by its name."""
_SPLIT, _FAMOUS = 0.3, 0.1
"""The powers by which a link weakens with the number of documents that it leads to, and with the
number of passages that name the same title."""
_NEVER_FIRST = frozenset({"the", "a", "an", "and", "or", "was"})


class Edge(NamedTuple):
    strength: float
    """From 0 to 1."""
    to: Holder


@dataclass
class _Text:
    words: list[str]
    names: dict[str, Mention]
    titles: dict[str, Mention] = field(default_factory=dict)
    document: int | None = None


@dataclass(eq=False, repr=False)
class Edges:
    """For one search. It reads these scopes only, so what another holds changes no strength."""

    _connection: Connection
    _scopes: Sequence[int]
    _titled: dict[str, Sequence[Holder]] = field(default_factory=dict)
    _naming: dict[str, Sequence[Holder]] = field(default_factory=dict)

    def of_query(self, query: str) -> list[Edge]:
        """Only to titles. Keywords find the passages that name what it names."""
        text = _read(query)
        (titles,) = self._titles_in([text])
        self._load(self._naming, titles, titles=False)
        return list(self._to_titles(text, titles))

    def of_items(self, rows: Sequence[ItemRow]) -> list[list[Edge]]:
        texts = [_read(row.text, row) for row in rows]
        named = self._titles_in(texts)
        keys = {key for t in texts for key in (*t.names, *t.titles)}.union(*named)
        self._load(self._naming, keys, titles=False)
        return [
            [*self._to_titles(text, titles), *self._to_names(text)]
            for text, titles in zip(texts, named, strict=True)
        ]

    def _to_titles(self, text: _Text, titles: Mapping[str, float]) -> Iterator[Edge]:
        for key, certainty in titles.items():
            titled = self._titled[key]
            if key in text.titles and text.titles[key].role == Role.HEADING:
                certainty = _IN_PASSING  # Many manuals have a section "Cleaning".
            fame = max(len(self._naming[key]), 1) ** _FAMOUS
            strength = certainty / fame / len({each.document for each in titled}) ** _SPLIT
            for each in titled:
                # Within a document, "see Maintenance" leads to that section.
                if each.document != text.document or key not in text.titles:
                    yield Edge(strength * _CERTAINTY[each.role], each)

    def _to_names(self, text: _Text) -> Iterator[Edge]:
        for key, (_, _, role) in (text.names | text.titles).items():
            naming = self._naming[key]
            # Two sentences that begin alike share no name.
            others = [
                each
                for each in (naming if len(naming) < COMMON else ())
                if each.document != text.document and not role == each.role == Role.OPENER
            ]
            if others:
                split = len({each.document for each in others}) ** _SPLIT
                strength = _SHARED * _CERTAINTY[role] / split
                yield from [Edge(strength * _CERTAINTY[each.role], each) for each in others]

    def _titles_in(self, texts: Sequence[_Text]) -> list[dict[str, float]]:
        """Any run of words may be a title. Longer ones are tried only where a title begins so."""
        pairs = {f"{a} {b}" for t in texts for a, b in pairwise(t.words) if a not in _NEVER_FIRST}
        begun = {
            pair
            for scope in self._scopes
            for pair in table.beginning_titles(self._connection, scope, pairs)
        }
        runs = [list(_runs(text.words, begun)) for text in texts]
        keys = {key for some in runs for _, _, key in some}.union(*(t.names for t in texts))
        self._load(self._titled, keys, titles=True)
        return [self._certainties(text, some) for text, some in zip(texts, runs, strict=True)]

    def _certainties(self, text: _Text, runs: Sequence[tuple[int, int, str]]) -> dict[str, float]:
        found, reached, names = {}, 0, f" {' | '.join(text.names)} "
        # Of titles that lie inside one another, the longest is meant.
        for start, end, key in runs:
            if end > reached and self._titled[key]:
                reached = end
                is_whole = end - start > 1 and f" {key} " not in names
                certainty = 1 if is_whole else _IN_PASSING
                found[key] = _CERTAINTY[text.names[key].role] if key in text.names else certainty
        links = [key for key, each in text.names.items() if each.role == Role.LINK]
        links = [key for key in links if self._titled[key]]
        # A file that is found in its folder is no other file of that name.
        placed = {key[key.find("/") :] for key in links if key.find("/") > 0}
        return found | {key: 1 for key in links if key not in placed}

    def _load(
        self, known: dict[str, Sequence[Holder]], keys: Collection[str], titles: bool
    ) -> None:
        if not (wanted := [key for key in keys if key not in known]):
            return
        found = defaultdict(list)
        for scope in self._scopes:
            for each in table.holders(self._connection, scope, wanted, titles=titles):
                found[each.key].append(each)
        known |= dict.fromkeys(wanted, ()) | found


def _read(text: str, row: ItemRow | None = None) -> _Text:
    text = text[: mentions.LONGEST_READ]
    names = mentions.named_in(text, mentions.document_of(row) if row else "")
    read = _Text(
        mentions.words_of(mentions.without_paths(text)), {each.key: each for each in names}
    )
    if row and row.kind == "chunk":
        read.titles = {each.key: each for each in mentions.titles_of(row)}
        read.document = table.document_number(row)
    return read


def _runs(words: Sequence[str], begun: Collection[str]) -> Iterator[tuple[int, int, str]]:
    """From left to right, and the longest first."""
    for start, word in enumerate(words):
        if " ".join(words[start : start + 2]) in begun:
            for end in range(min(start + MOST_WORDS, len(words)), start + 1, -1):
                yield start, end, " ".join(words[start:end])
        if word not in STOP_WORDS:
            yield start, start + 1, word

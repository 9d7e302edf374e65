"""Where a text leads: to the passages whose titles it names, to those that name its own titles, and
to those that name what it names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from sqlalchemy import Connection

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.search.english import STOP_WORDS
from pagefault.memory_tiers.search.keywords import keyword_index
from pagefault.memory_tiers.search.links import mentions, table
from pagefault.memory_tiers.search.links.mentions import MOST_WORDS, Mention, Role
from pagefault.memory_tiers.search.links.table import COMMON, Holder
from pagefault.memory_tiers.search.terms import content_terms

_CERTAINTY: dict[int, float] = {
    Role.OPENER: 0.7,
    Role.NAME: 1,
    Role.LINK: 1,
    Role.HEADING: 0.7,
    Role.TITLE: 1,
}
"""That a name in this role means the entity."""
_IN_PASSING = 0.5
"""The same for a title that is one word in lower case, a common phrase, or part of a name."""
_AFTER_A_WORD = 0.9
"""And for the end of a longer name, as in "Aunt Mary Okafor"."""
_MOST_NAMESAKES = 16
"""What more documents than this go by, such as "Invoice" or a letterhead, leads to none of them."""
_SHARED = 0.78
"""A passage that only names an entity says less about it than the one that goes by its name."""
_SPLIT, _FAMOUS = 0.3, 0.1
"""The powers by which a link weakens with the number of documents that it leads to, and with the
number of passages that name the same title."""
_SPELLED = re.compile(r"\w+(?:[-.]\w+)*")


class Edge(NamedTuple):
    strength: float
    """From 0 to 1."""
    to: Holder


@dataclass
class _Text:
    words: list[str]
    names: dict[str, Mention | Holder]
    titles: dict[str, Holder] = field(default_factory=dict)
    document: int | None = None


@dataclass(eq=False, repr=False)
class Edges:
    """For one search. It reads these scopes only, so what another holds changes no strength."""

    _connection: Connection
    _scopes: Sequence[int]
    _titled: dict[str, Sequence[Holder]] = field(default_factory=dict)
    _naming: dict[str, Sequence[Holder]] = field(default_factory=dict)
    _common: dict[str, bool] = field(default_factory=dict)

    def of_query(self, query: str) -> list[Edge]:
        """Only to titles. Keywords find the passages that name what it names."""
        text = _read(query, ())
        # People type a nickname in lower case too.
        words = _SPELLED.findall(query[: mentions.LONGEST_READ].casefold())
        self._add_aliases([text], {*words, *map(" ".join, pairwise(words))})
        (titles,) = self._titles_in([text])
        self._load(self._naming, titles, titles=False)
        return list(self._to_titles(text, titles))

    def of_items(self, rows: Sequence[ItemRow]) -> list[list[Edge]]:
        stored = table.of_items(self._connection, [row.id for row in rows])
        texts = [_read(row.text, [each for each in stored if each.id == row.id]) for row in rows]
        self._add_aliases(texts)
        named = self._titles_in(texts)
        keys = {key for t in texts for key in (*t.names, *t.titles)}.union(*named)
        self._load(self._naming, keys, titles=False)
        return [
            [*self._to_titles(text, titles), *self._to_names(text)]
            for text, titles in zip(texts, named, strict=True)
        ]

    def _add_aliases(self, texts: Sequence[_Text], also: Collection[str] = ()) -> None:
        """Whoever names an entity links to the other names that facts give it."""
        said = [{each.name.casefold() for each in t.names.values()}.union(also) for t in texts]
        for scope in self._scopes:
            for name, alias in table.aliases(self._connection, scope, set().union(*said)):
                mention = Mention(mentions.key_of(alias), alias, Role.LINK)
                for text, names in zip(texts, said, strict=True):
                    if name in names:
                        text.names.setdefault(mention.key, mention)

    def _to_titles(self, text: _Text, titles: Mapping[str, float]) -> Iterator[Edge]:
        for key, certainty in titles.items():
            titled = self._titled[key]
            if key in text.titles and text.titles[key].role == Role.HEADING:
                certainty = _IN_PASSING  # Many manuals have a section "Cleaning".
            if (namesakes := len({each.document for each in titled})) > _MOST_NAMESAKES:
                continue
            fame = max(len(self._naming[key]), 1) ** _FAMOUS
            strength = certainty / fame / namesakes**_SPLIT
            for each in titled:
                # Within a document, "see Maintenance" leads to that section.
                if each.document != text.document or key not in text.titles:
                    yield Edge(strength * _CERTAINTY[each.role], each)

    def _to_names(self, text: _Text) -> Iterator[Edge]:
        for key, mention in {**text.names, **text.titles}.items():
            naming, role = self._naming[key], mention.role
            if not 0 < len(naming) < COMMON:
                continue
            # Two sentences that begin alike share no name.
            others = [
                each
                for each in naming
                if each.document != text.document and not role == each.role == Role.OPENER
            ]
            if others:
                split = len({each.document for each in others}) ** _SPLIT
                strength = _SHARED * _CERTAINTY[role] / split
                yield from [Edge(strength * _CERTAINTY[each.role], each) for each in others]

    def _titles_in(self, texts: Sequence[_Text]) -> list[dict[str, float]]:
        """Any run of words may be a title. It is tried only where a title begins so."""
        begun = self._beginning({word for t in texts for word in t.words} - mentions.ARTICLES)
        pairs = {f"{a} {b}" for t in texts for a, b in pairwise(t.words) if a in begun}
        begun |= self._beginning(pairs)
        runs = [list(_runs(text.words, begun)) for text in texts]
        links = {key for t in texts for key, each in t.names.items() if each.role == Role.LINK}
        keys = links.union(key for some in runs for _, key in some)
        self._load(self._titled, keys, titles=True)
        return [self._certainties(text, some) for text, some in zip(texts, runs, strict=True)]

    def _beginning(self, starts: Collection[str]) -> set[str]:
        found = (table.beginning_titles(self._connection, scope, starts) for scope in self._scopes)
        return set().union(*found) if starts else set()

    def _certainties(self, text: _Text, runs: Sequence[tuple[int, str]]) -> dict[str, float]:
        found, reached, names = {}, 0, f" {' | '.join(text.names)} |"
        # Of titles that lie inside one another, the longest is meant.
        for end, key in runs:
            if end > reached and self._titled[key]:
                reached = end
                found[key] = self._certainty(text, key, names)
        links = [key for key, each in text.names.items() if each.role == Role.LINK]
        links = [key for key in links if self._titled[key]]
        # A file that is found in its folder is no other file of that name.
        placed = {key[key.find("/") :] for key in links if key.find("/") > 0}
        return found | {key: 1 for key in links if key not in placed}

    def _certainty(self, text: _Text, title: str, names: str) -> float:
        if title in text.names:
            return _CERTAINTY[text.names[title].role]
        if " " not in title:
            return _IN_PASSING
        if f" {title} " in names:
            return _AFTER_A_WORD if f" {title} |" in names else _IN_PASSING
        has_capitals = any(f" {word} " in names for word in title.split())
        return 1 if has_capitals or not self._is_common(title) else _IN_PASSING

    def _is_common(self, title: str) -> bool:
        """Whether its words are everywhere, as those of "film director" are among films."""
        if title not in self._common:
            own, keywords = self._titled[title], keyword_index(self._connection)
            terms, most = sorted(content_terms(title)), COMMON + len(own)
            spans = map(id_range, self._scopes) if terms and len(own) < COMMON else ()
            count = sum(len(keywords.postings(span, terms, most)) for span in spans)
            self._common[title] = not terms or count >= most
        return self._common[title]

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


def _read(text: str, stored: Sequence[Holder]) -> _Text:
    """A query, a fact or a note has nothing stored, and is read for its names now."""
    text = text[: mentions.LONGEST_READ]
    words = mentions.words_of(mentions.without_paths(text))
    if not stored:
        return _Text(words, {each.key: each for each in mentions.named_in(text)})
    titles = {each.key: each for each in stored if each.is_title}
    return _Text(words, {e.key: e for e in stored if not e.is_title}, titles, stored[0].document)


def _runs(words: Sequence[str], begun: Collection[str]) -> Iterator[tuple[int, str]]:
    """Each with the place of its end. From left to right, and the longest first."""
    for start, word in enumerate(words):
        if word not in begun:
            continue
        if " ".join(words[start : start + 2]) in begun:
            for end in range(min(start + MOST_WORDS, len(words)), start + 1, -1):
                yield end, " ".join(words[start:end])
        if word not in STOP_WORDS:
            yield start + 1, word

"""What a model is to see for one question: the matches, less what would only repeat something,
each with the later statements that may change it."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from zoneinfo import ZoneInfo

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.archives import Archives
from pagefault.memory_tiers.archival.knowledge.search import KnowledgeSearch
from pagefault.memory_tiers.items.item import Hit, Refs
from pagefault.memory_tiers.search.english import FILLERS
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.memory_tiers.search.query import Match, is_identifier
from pagefault.memory_tiers.search.questions import has_a_clause, only_asks
from pagefault.memory_tiers.search.terms import content_terms, fold, words

_DEEPEST = 500
_BEST_REPLIES, _TOUCHING = 15, 40
_MOST_QUESTIONS = 3
_SPARE = 9
"""To take the place of repeats and earlier askings."""
_LONGEST_COMPARED = 1000
_ASKING = content_terms("tell remind remember forgot know please hey ok sorry")
_SIGNS = re.compile(r"[$€£¥%+<>=]|-(?=\d)")


@dataclass(frozen=True)
class Finding:
    hit: Hit
    is_relevant: bool = True
    """Or else only the next best."""
    repeats: tuple[datetime, ...] = ()
    """When the same was said before."""
    cosine: float = 0.0


@dataclass(frozen=True)
class SearchResults:
    """What one query found."""

    findings: Sequence[Finding] = ()
    is_cut: bool = False
    """There may be more than was found, further down."""
    terms: Sequence[str] = ()
    """The query's content words."""
    changes: Callable[[Sequence[Finding]], dict[str, list[Hit]]] = lambda findings: {}
    """By ref, the later statements that may change some of the findings. They are costly to find,
    so ask only for those that will be shown. A listing has none."""
    cited: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By a hit's ref, the other facts whose values its validity gives."""


@dataclass(eq=False, repr=False)
class Retriever:
    """Answers a model's searches and automatic recall, across recall and archival memory."""

    _index: SearchIndex
    _refs: Refs
    _archives: Archives
    _search: KnowledgeSearch
    _zone: ZoneInfo

    def recalled(self, text: str, in_view: Iterable[str], most: int, asked: bool) -> SearchResults:
        """What bears on a message and is out of view. Often nothing."""
        exclude = {id for ref in in_view if (id := self._refs.id_of(ref))}
        archives = self._archives.readable()
        found = self._search.relevant(archives, text, exclude, most + _SPARE, asked)
        return self._ranked(text, list(_answers(found, text, _MOST_QUESTIONS)), archives, most=most)

    def messages(self, query: str, filters: Filters, most: int) -> SearchResults:
        found = _narrowed(self._search.messages(query, filters, slice(0, most)), query)
        if query.strip():
            answers = list(_answers(found, query, most))
            results = self._ranked(query, answers, self._archives.readable(), filters.before)
        else:
            results = self._listed(found)
        return replace(results, is_cut=len(found) >= most)

    def archived(
        self, query: str, filters: Filters, as_of: datetime | None, most: int
    ) -> SearchResults:
        archives = self._archives.readable()
        found = self._search.archived(archives, query, filters, slice(0, most), as_of, hops=2)
        found = _narrowed(found, query)
        results = self._ranked(query, found, archives, as_of, as_of)
        return replace(results, is_cut=len(found) >= most)

    def timeline(self, query: str, filters: Filters) -> SearchResults:
        """Every message on the query's topic, oldest first."""
        found = self._search.messages(query, filters, slice(0, _DEEPEST))
        terms = content_terms(query[:_LONGEST_COMPARED])
        about = (m for n, m in enumerate(found) if _belongs(m, n, terms, filters.role))
        results = self._listed(sorted(_answers(about, query, _DEEPEST), key=_when))
        return replace(results, is_cut=len(found) >= _DEEPEST and found[-1].is_relevant)

    def exact(
        self, phrase: str, filters: Filters, archived: bool, as_of: datetime | None = None
    ) -> SearchResults:
        """Everything that holds the phrase, newest first."""
        scopes = self._archives.readable() if archived else [self._refs.recall]
        if archived:
            filters = replace(filters, also=self._search.shown_now(scopes, as_of))
        return self._listed(self._index.searcher(self._zone).containing(scopes, phrase, filters))

    def items(self, refs: Iterable[str], filters: Filters) -> SearchResults:
        wanted = {id: "" for ref in refs if (id := self._refs.id_of(ref))}
        return self._listed(self._index.searcher(self._zone).fetch(wanted, filters))

    def _listed(self, found: Sequence[Match]) -> SearchResults:
        cited: dict[str, tuple[str, ...]] = {}
        hits = self._search.hits(_unrefused(found), cited)
        return SearchResults([Finding(hit) for hit in hits], cited=cited)

    def _ranked(
        self,
        query: str,
        found: Sequence[Match],
        archives: Sequence[int],
        before: datetime | None = None,
        as_of: datetime | None = None,
        most: int | None = None,
    ) -> SearchResults:
        """Matches past the `most` best are no findings, but may change one."""
        if not (found := _unrefused(found)):
            return SearchResults()
        distinct = _distinct(found)
        matches = [match for match, _ in distinct]
        cited: dict[str, tuple[str, ...]] = {}
        hits = self._search.hits(matches[:most], cited)
        id_of = {hit.ref: match.row.id for hit, match in zip(hits, matches, strict=False)}
        # A change counts wherever it was told, but not past the time that the search was for.
        scopes = [self._refs.recall, *archives]
        current = Filters(before=before, also=self._search.shown_now(archives, as_of))

        def changes(findings: Sequence[Finding]) -> dict[str, list[Hit]]:
            refs = {id_of[finding.hit.ref]: finding.hit.ref for finding in findings}
            later = self._index.searcher(self._zone).changes(scopes, query, current, matches, refs)
            return {refs[id]: self._search.hits(_unrefused(later[id]), cited) for id in later}

        findings = [
            Finding(hit, match.is_relevant, repeats, match.cosine)
            for hit, (match, repeats) in zip(hits, distinct, strict=False)
        ]
        terms = sorted(content_terms(query[:_LONGEST_COMPARED]))
        return SearchResults(findings, terms=terms, changes=changes, cited=cited)


def _unrefused(found: Iterable[Match]) -> list[Match]:
    """The user's own searches still find an exchange that the model refused."""
    return [match for match in found if not match.row.refused]


def _narrowed(found: list[Match], query: str) -> list[Match]:
    """To an embedder, all order numbers are alike. Whoever looks one up wants no other."""
    spelled = words(query[:_LONGEST_COMPARED])
    if len(spelled) != 1 or not is_identifier(spelled[0]):
        return found
    return [match for match in found if spelled[0] in fold(match.row.text)] or found


def _answers(found: Iterable[Match], query: str, questions: int) -> Iterator[Match]:
    """Without earlier askings of the query, and with only so many others that state nothing."""
    asked = content_terms(query[:_LONGEST_COMPARED])
    repeats_a_question = "?" in query or only_asks(query)
    for match in found:
        text = match.row.text
        if match.row.kind == "message" and only_asks(text):
            own = content_terms(text) - _ASKING
            if repeats_a_question and own <= asked:
                continue
            if not (has_a_clause(text) or any(term[0].isdigit() for term in own - asked)):
                if questions <= 0:
                    continue
                questions -= 1
        yield match


def _belongs(match: Match, place: int, terms: set[str], role: str | None) -> bool:
    """In a timeline. A person who touches on a topic adds to it, and a reply mostly repeats it."""
    row = match.row
    if row.role == "assistant" and not (row.speaker or role):
        return match.is_relevant and place < _BEST_REPLIES
    if match.is_relevant or place >= _TOUCHING:
        return match.is_relevant
    return not terms.isdisjoint(content_terms(match.passage))


def _distinct(found: Sequence[Match]) -> list[tuple[Match, tuple[datetime, ...]]]:
    """Of those that say the same, the newest, at the place of the best, with the others' times."""
    groups = defaultdict(list)
    for match in found:
        groups[_gist(match.row)].append(match)
    ordered = (sorted(group, key=_when) for group in groups.values())
    return [(group[-1], tuple(match.row.said_at for match in group[:-1])) for group in ordered]


def _gist(row: ItemRow) -> Hashable:
    """Equal for repeats. Any word but a filler can be the whole difference: "on", "not", "50"."""
    if row.kind not in ("message", "note") or len(row.text) > _LONGEST_COMPARED:
        return row.id
    spelled = words(row.text.replace("n't", " not").replace("n’t", " not"))
    signs = _SIGNS.findall(row.text)
    return row.role, row.speaker, *signs, *[word for word in spelled if word not in FILLERS]


def _when(match: Match) -> tuple[datetime, int]:
    return match.row.said_at, match.row.id

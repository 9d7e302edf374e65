"""What a model is to see for one question: the matches, less what would only repeat something,
each with the later statements that may change it."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge.retrieval import Retrieval
from pagefault.memory_tiers.items.item import Hit, Refs
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.english import FILLERS
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.index import Match
from pagefault.memory_tiers.search.query import is_identifier
from pagefault.memory_tiers.search.questions import has_a_clause, only_asks
from pagefault.memory_tiers.search.terms import content_terms, fold, words

_DEEPEST = 500
_BEST_REPLIES, _TOUCHING = 15, 40
_BEST = 3
"""So many are followed further for changes."""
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


class Inquiry:
    """Made for one question."""

    def __init__(self, log: ItemLog, refs: Refs, zone: ZoneInfo, archives: Sequence[int]) -> None:
        self._refs, self._archives = refs, archives
        self._retrieval = Retrieval(log, refs, zone)
        self.is_cut = False
        """There may be more than was found, further down."""
        self.terms: Sequence[str] = ()
        """Of the question."""
        self._ranked: dict[str, Match] = {}
        self._later: Callable[[Sequence[Match], int], dict[int, list[Match]]] | None = None

    def recalled(self, text: str, in_view: Iterable[str], most: int, asked: bool) -> list[Finding]:
        """What bears on a message and is out of view. Often nothing."""
        exclude = {id for ref in in_view if (id := self._refs.id_of(ref))}
        found = self._retrieval.relevant(self._archives, text, exclude, most + _SPARE, asked)
        return self._findings(text, list(_answers(found, text, _MOST_QUESTIONS)))[:most]

    def messages(self, query: str, filters: Filters, most: int) -> list[Finding]:
        found = _narrowed(self._retrieval.messages(query, filters, slice(0, most)), query)
        self.is_cut = len(found) >= most
        if not query.strip():
            return self._listed(found)
        return self._findings(query, list(_answers(found, query, most)), filters.before)

    def archived(
        self, query: str, filters: Filters, as_of: datetime | None, most: int
    ) -> list[Finding]:
        found = self._retrieval.archived(self._archives, query, filters, slice(0, most), as_of, 2)
        found = _narrowed(found, query)
        self.is_cut = len(found) >= most
        return self._findings(query, found, as_of, as_of)

    def topic(self, query: str, filters: Filters) -> list[Finding]:
        """Every message that is about it, oldest first."""
        found = self._retrieval.messages(query, filters, slice(0, _DEEPEST))
        self.is_cut = len(found) >= _DEEPEST and found[-1].is_relevant
        terms = content_terms(query[:_LONGEST_COMPARED])
        about = (m for n, m in enumerate(found) if _belongs(m, n, terms, filters.role))
        return self._listed(sorted(_answers(about, query, _DEEPEST), key=_when))

    def holding(
        self, phrase: str, filters: Filters, archived: bool, as_of: datetime | None = None
    ) -> list[Finding]:
        """Everything that holds the phrase, newest first."""
        scopes = self._archives if archived else [self._refs.recall]
        if archived:
            filters = replace(filters, also=(self._retrieval.shown_now(as_of),))
        return self._listed(self._retrieval.searcher.holding(scopes, phrase, filters))

    def items(self, refs: Iterable[str], filters: Filters) -> list[Finding]:
        wanted = {id: "" for ref in refs if (id := self._refs.id_of(ref))}
        return self._listed(self._retrieval.searcher.fetch(wanted, filters))

    def changes(self, findings: Sequence[Finding]) -> dict[str, list[Hit]]:
        """By ref, the later statements that may change these. A listing has none to add."""
        if not (self._later and findings):
            return {}
        refs, best = [finding.hit.ref for finding in findings], list(self._ranked)[:_BEST]
        matches = [self._ranked[ref] for ref in refs]
        later = self._later(matches, sum(ref in best for ref in refs))
        pairs = zip(refs, (match.row.id for match in matches), strict=True)
        return {ref: self._retrieval.hits(later[id]) for ref, id in pairs if id in later}

    def _listed(self, found: Sequence[Match]) -> list[Finding]:
        return list(map(Finding, self._retrieval.hits(found)))

    def _findings(
        self,
        query: str,
        found: Sequence[Match],
        before: datetime | None = None,
        as_of: datetime | None = None,
    ) -> list[Finding]:
        if not found:
            return []
        distinct, self.terms = _distinct(found), sorted(content_terms(query[:_LONGEST_COMPARED]))
        matches = [match for match, _ in distinct]
        # A change counts wherever it was told, but not past the time that the search was for.
        scopes = [self._refs.recall, *self._archives]
        current = Filters(before=before, also=(self._retrieval.shown_now(as_of),))
        self._later = partial(self._retrieval.searcher.later, scopes, query, current, matches)
        hits = self._retrieval.hits(matches)
        self._ranked = {hit.ref: match for hit, match in zip(hits, matches, strict=True)}
        return [
            Finding(hit, m.is_relevant, said) for hit, (m, said) in zip(hits, distinct, strict=True)
        ]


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
    return row.role, row.speaker, *signs, *(word for word in spelled if word not in FILLERS)


def _when(match: Match) -> tuple[datetime, int]:
    return match.row.said_at, match.row.id

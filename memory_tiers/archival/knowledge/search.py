"""Search and automatic recall, as they treat what holds for a time, fades or expires."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from functools import partial
from itertools import zip_longest
from zoneinfo import ZoneInfo

from sqlmodel import Session, col, select

from pagefault.foundation import prepared
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.prepared import Bound, among
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import graph, names, retention
from pagefault.memory_tiers.archival.knowledge.retention import Period, TimeFrame
from pagefault.memory_tiers.archival.knowledge.validity import Validity, validity
from pagefault.memory_tiers.items.item import LEARNED_KINDS, Hit, Link, Refs, scope_of
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.memory_tiers.search.query import Match, find_periods

_RERANKED = 50
"""How many of the best matches are ranked again. It is fixed, so that pages never overlap."""
_STARTING_FACTS = 3
_MOST_LESSONS = 2
_CROWDING = 15
_KEYS = Filters(kinds=("fact", "event"))
_KEYED_PLACES = (2, 5, 8, 11, 14)
"""Where among the best matches the messages go that a matching fact or event was read from."""
_IDS = select(ItemRow.id).where(among(ItemRow.id, "ids"))
_NOT_LEARNED = Bound(col(ItemRow.kind).not_in((*LEARNED_KINDS, "outcome")))


@dataclass(eq=False, repr=False)
class KnowledgeSearch:
    """Searches the index, then filters and reranks by what is known about facts."""

    _db: Database
    _clock: Clock
    _index: SearchIndex
    _refs: Refs
    _zone: ZoneInfo

    def messages(self, query: str, filters: Filters, page: slice) -> list[Match]:
        """By their own words, and by those of the facts and events that were read from them."""
        recall, archive = [self._refs.recall], [self._refs.archive]
        searcher = self._index.searcher(self._zone)
        found = searcher.search(recall, query, filters, page.stop)
        if query.strip() and retention.any_in(self._db, archive):
            limit = len(_KEYED_PLACES)
            keys = searcher.relevant(archive, query, limit=limit, filters=_KEYS)
            found = self._with_sources(found, keys, filters)
        return found[page]

    def archived(
        self,
        scopes: Sequence[int],
        query: str,
        filters: Filters,
        page: slice,
        as_of: datetime | None,
        hops: int,
        links: bool = True,
        past: bool = False,
    ) -> list[Match]:
        graph.check_hops(hops)
        frame = self._time_frame(query, as_of)
        if (reranks := retention.any_in(self._db, scopes)) and not past:
            filters = replace(filters, also=(frame.shows(),))
        limit = max(page.stop, _RERANKED if reranks else 0)
        found = self._index.searcher(self._zone).search(scopes, query, filters, limit, links)
        if reranks and query.strip():
            best, rest = self._reranked(found[:_RERANKED], frame), found[_RERANKED:]
            if hops and self._refs.archive in scopes:
                best = self._with_related(best, query, filters, frame, hops)
            ranked = {match.row.id for match in best}
            found = best + [match for match in rest if match.row.id not in ranked]
        return found[page]

    def relevant(
        self, archives: Sequence[int], text: str, exclude: Collection[int], limit: int, asked: bool
    ) -> list[Match]:
        """What was learned is searched apart, or the messages behind it would crowd it out. It
        comes first, and then takes every third place."""
        relevant = partial(self._index.searcher(self._zone).relevant, query=text, exclude=exclude)
        anywhere = partial(relevant, [self._refs.recall, *archives], asked=asked)
        if not retention.any_in(self._db, archives):
            return anywhere(limit=limit)

        frame = replace(self._time_frame(text), hides_faded=True)
        filters = Filters(kinds=LEARNED_KINDS, also=(frame.shows(),))
        learned = self._reranked(relevant(archives, limit=_RERANKED, filters=filters), frame)
        lessons = [match for match in learned if match.row.kind == "lesson"][:_MOST_LESSONS]
        learned = lessons + [match for match in learned if match.row.kind != "lesson"]
        rest = self._other_than_learned(anywhere, limit, frame)
        if asked:
            keys = [match for match in learned if match.row.kind in _KEYS.kinds]
            rest = self._with_sources(rest, keys, Filters())
        thirds = zip_longest(rest[::2], rest[1::2], learned[3:])
        found = [*learned[:3], *(match for third in thirds for match in third if match)]
        return [match for match in found if match.row.id not in exclude][:limit]

    def shown_now(self, archives: Sequence[int], as_of: datetime | None) -> tuple[Bound, ...]:
        """What an item must pass not to have expired or been superseded, if any here can be."""
        if not retention.any_in(self._db, archives):
            return ()
        return (TimeFrame(self._clock.now(), as_of).shows(),)

    def hits(
        self, found: Sequence[Match], cited: dict[str, tuple[str, ...]] | None = None
    ) -> list[Hit]:
        """`cited` is filled in: by a hit's ref, the other facts that its validity quotes."""
        rows = (match.row for match in found)
        facts = validity(self._db, self._refs, self._zone, self._clock.now(), rows)
        if cited is not None:
            cited |= {self._refs.of_archived(id): held.quotes for id, held in facts.items()}
        return [_dated(self._hit(match), facts.get(match.row.id)) for match in found]

    def _hit(self, match: Match) -> Hit:
        via = tuple(Link(self._refs.of(step.row), step.row.source, step.name) for step in match.via)
        return self._refs.hit(match.row, match.score, match.passage, via)

    def _with_sources(
        self, found: list[Match], keys: Sequence[Match], filters: Filters
    ) -> list[Match]:
        wanted = {
            id: key.row.text
            for key in keys[: len(_KEYED_PLACES)]
            for ref in (key.row.derived_from or ())[-2:]
            if (id := self._refs.id_of(ref)) and scope_of(id) == self._refs.recall
        }
        sources = self._index.searcher(self._zone).fetch(wanted, filters)
        for place, source in zip(_KEYED_PLACES, sources, strict=False):
            before, after = found[:place], found[place:]
            if all(match.row.id != source.row.id for match in before):
                lifted = replace(source, score=before[-1].score if before else 0.0)
                found = [*before, lifted, *(m for m in after if m.row.id != source.row.id)]
        return found

    def _time_frame(self, query: str, as_of: datetime | None = None) -> TimeFrame:
        now = self._clock.now()
        return TimeFrame(now, as_of, None if as_of else self._period_named(query, now))

    def _period_named(self, query: str, now: datetime) -> Period | None:
        """The latest that has begun: "in March" may be any year's."""
        today = now.astimezone(self._zone).date()
        begun = [days for days in find_periods(query[:1_000], today)[0] if days[0] <= today]
        if not begun:
            return None
        start, end = (datetime.combine(day, time(), self._zone) for day in max(begun))
        return start, end

    def _reranked(self, found: Sequence[Match], frame: TimeFrame) -> list[Match]:
        known = retention.of(self._db, [match.row.id for match in found]) if found else {}
        return _best_first(
            replace(m, score=m.score + frame.weight(m.row, known[m.row.id]))
            if m.row.id in known
            else m
            for m in found
        )

    def _other_than_learned(
        self, relevant: Callable[..., list[Match]], limit: int, frame: TimeFrame
    ) -> list[Match]:
        """Messages, notes and documents, less the notes that have faded or expired."""
        wanted = (_NOT_LEARNED, frame.shows())
        wider = limit + _CROWDING
        found = relevant(limit=wider)
        ids = [match.row.id for match in found]
        with self._db.read() as session:
            kept = set(prepared.rows(session.connection(), _IDS, *wanted, ids=ids))
        others = len(found) - len(kept)
        # A filtered search costs more, so it runs only where the others may have crowded these out.
        if len(kept) < min(limit, others) and others >= _CROWDING // 3:
            return relevant(limit=wider, filters=Filters(also=wanted))
        return [match for match in found if match.row.id in kept]

    def _with_related(
        self, found: Sequence[Match], query: str, filters: Filters, frame: TimeFrame, hops: int
    ) -> list[Match]:
        """Add the facts around what the query or its best facts name. Each hop halves a score."""
        top = max(found[0].score, 1) if found else 1
        scored = {match.row.id: match for match in found}
        with self._db.read() as session:
            start = self._starting_entities(session, found, query)
            near = graph.near(session, self._refs.archive, start, hops, frame, _RERANKED)
            related = select(ItemRow).where(col(ItemRow.id).in_(near), *filters.conditions())
            for row in session.exec(related):
                own = scored[row.id].score if row.id in scored else 0
                scored[row.id] = Match(row, max(own, top / 2 ** near[row.id]), row.text)
        return _best_first(scored.values())

    def _starting_entities(self, session: Session, found: Sequence[Match], query: str) -> set[int]:
        scope = self._refs.archive
        facts = [match.row.id for match in found if match.row.kind == "fact"][:_STARTING_FACTS]
        named = names.mentioned(session, scope, query)
        return named or graph.ends_of(session, facts) - graph.user(session, scope)


def _dated(hit: Hit, held: Validity | None) -> Hit:
    if not held:
        return hit
    return replace(hit, held_from=held.held_from, held_until=held.held_until, validity=held.text)


def _best_first(found: Iterable[Match]) -> list[Match]:
    return sorted(found, key=lambda match: (match.score, match.row.id), reverse=True)

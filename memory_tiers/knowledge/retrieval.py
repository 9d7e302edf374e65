"""Search and automatic recall, as they treat what holds for a time, fades or expires."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime, time
from functools import partial
from zoneinfo import ZoneInfo

from sqlmodel import Session, col, select

from pagefault.foundation.tables.knowledge import RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items import Hit, Refs
from pagefault.memory_tiers.knowledge import graph, names, retention, wording
from pagefault.memory_tiers.knowledge.retention import Period, TimeFrame
from pagefault.memory_tiers.log import ItemLog
from pagefault.memory_tiers.search import dates
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.index import Scored

_LEARNED = ("fact", "event", "episode", "reflection", "lesson")
_RERANKED = 50
"""How many of the best matches are ranked again. It is fixed, so that pages never overlap."""
_STARTING_FACTS = 3
_MOST_LESSONS = 2


class Retrieval:
    def __init__(self, log: ItemLog, refs: Refs, zone: ZoneInfo) -> None:
        self._log = log
        self._refs = refs
        self._zone = zone

    def search(
        self,
        scopes: Sequence[int],
        query: str,
        filters: Filters,
        page: slice,
        as_of: datetime | None,
        hops: int,
    ) -> list[Hit]:
        graph.check_hops(hops)
        frame = self._time_frame(query, as_of)
        if reranks := retention.any_in(self._log.db, scopes):
            filters = replace(filters, also=(frame.shows(),))
        limit = max(page.stop, _RERANKED if reranks else 0)
        found = self._log.index.searcher.search(
            scopes, query, zone=self._zone, filters=filters, limit=limit
        )
        if reranks and query.strip():
            best, rest = self._reranked(found[:_RERANKED], frame), found[_RERANKED:]
            if hops and self._refs.archive in scopes:
                best = self._with_related(best, query, filters, frame, hops)
            ranked = {row.id for row, _ in best}
            found = best + [(row, score) for row, score in rest if row.id not in ranked]
        return self._hits(found[page])

    def relevant(
        self, archives: Sequence[int], text: str, exclude: Collection[int], limit: int
    ) -> list[Hit]:
        """What was learned comes first, and takes at most three fifths of the places unless nothing
        else wants them. It is searched apart, or the messages behind it would crowd it out."""
        relevant = partial(
            self._log.index.searcher.relevant,
            query=text,
            zone=self._zone,
            exclude=exclude,
            embedded={},
        )
        everywhere = [self._refs.recall, *archives]
        if not retention.any_in(self._log.db, archives):
            return [self._refs.hit(row, score) for row, score in relevant(everywhere, limit=limit)]

        frame = replace(self._time_frame(text), hides_faded=True)
        filters = Filters(kinds=_LEARNED, also=(frame.shows(),))
        learned = self._reranked(relevant(archives, limit=_RERANKED, filters=filters), frame)
        lessons = [each for each in learned if each[0].kind == "lesson"][:_MOST_LESSONS]
        learned = lessons + [each for each in learned if each[0].kind != "lesson"]
        rest = self._other_than_learned(partial(relevant, everywhere), limit, frame)
        share = max(limit * 3 // 5, limit - len(rest))
        return self._hits([*learned[:share], *rest][:limit])

    def _time_frame(self, query: str, as_of: datetime | None = None) -> TimeFrame:
        now = self._log.clock.now()
        return TimeFrame(now, as_of, None if as_of else self._period_named(query, now))

    def _period_named(self, query: str, now: datetime) -> Period | None:
        """The latest that has begun: "in March" may be any year's."""
        today = now.astimezone(self._zone).date()
        begun = [days for days in dates.find(query[:1_000], today)[0] if days[0] <= today]
        if not begun:
            return None
        start, end = (datetime.combine(day, time(), self._zone) for day in max(begun))
        return start, end

    def _reranked(self, found: Scored, frame: TimeFrame) -> Scored:
        with self._log.db.read() as session:
            known = retention.of(session, [row.id for row, _ in found])
        return _best_first(
            [
                (row, score + (frame.weight(row, known[row.id]) if row.id in known else 0))
                for row, score in found
            ]
        )

    def _other_than_learned(
        self, relevant: Callable[..., Scored], limit: int, frame: TimeFrame
    ) -> Scored:
        """Messages, notes and documents, less the notes that have faded or expired."""
        wanted = (col(ItemRow.kind).not_in((*_LEARNED, "outcome")), frame.shows())
        found = relevant(limit=4 * limit)
        among = col(ItemRow.id).in_([row.id for row, _ in found])
        with self._log.db.read() as session:
            kept = set(session.exec(select(ItemRow.id).where(among, *wanted)))
        # A filtered search costs more, so it runs only where the others may have crowded these out.
        if len(kept) < limit <= len(found) - len(kept):
            return relevant(limit=4 * limit, filters=Filters(also=wanted))
        return [(row, score) for row, score in found if row.id in kept]

    def _with_related(
        self, found: Scored, query: str, filters: Filters, frame: TimeFrame, hops: int
    ) -> Scored:
        """Add the facts around what the query or its best facts name. Each hop halves a score."""
        top = max(found[0][1], 1) if found else 1
        scored = {row.id: (row, score) for row, score in found}
        with self._log.db.read() as session:
            start = self._starting_entities(session, found, query)
            near = graph.near(session, self._refs.archive, start, hops, frame, _RERANKED)
            related = select(ItemRow).where(col(ItemRow.id).in_(near), *filters.conditions())
            for row in session.exec(related):
                own = scored[row.id][1] if row.id in scored else 0
                scored[row.id] = (row, max(own, top / 2 ** near[row.id]))
        return _best_first(list(scored.values()))

    def _starting_entities(self, session: Session, found: Scored, query: str) -> set[int]:
        scope = self._refs.archive
        facts = [row.id for row, _ in found if row.kind == "fact"][:_STARTING_FACTS]
        named = names.mentioned(session, scope, query)
        return named or graph.ends_of(session, facts) - graph.user(session, scope)

    def _hits(self, found: Scored) -> list[Hit]:
        facts = wording.validity(self._log, self._refs, self._zone, (row for row, _ in found))
        with self._log.db.read() as session:
            known = retention.of(session, facts) if facts else {}
        return [
            _dated(self._refs.hit(row, score), known.get(row.id), facts) for row, score in found
        ]


def _dated(hit: Hit, held: RetentionRow | None, validity: dict[int, str]) -> Hit:
    if not held:
        return hit
    dates = replace(hit, held_from=held.held_from, held_until=held.held_until)
    return replace(dates, validity=validity[held.id])


def _best_first(found: Scored) -> Scored:
    return sorted(found, key=lambda each: (each[1], each[0].id), reverse=True)

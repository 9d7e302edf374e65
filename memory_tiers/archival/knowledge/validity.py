"""How a fact is worded for a model: when it held, what it replaced, and what is to replace it."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from pagefault.foundation import prepared
from pagefault.foundation.database import Database
from pagefault.foundation.prepared import among
from pagefault.foundation.tables.knowledge import FactRow, RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge.supersession import (
    FACT_ROWS,
    KINDS,
    StoredFact,
    successor_of,
)
from pagefault.memory_tiers.items.item import Refs, outside_sources_of

_MOST_EARLIER_VALUES = 3
_BY_ID = FACT_ROWS.where(among(FactRow.id, "ids"))
_SUCCESSORS = select(FactRow.superseded_by).where(among(FactRow.superseded_by, "ids"))
_ENDED_BY = FACT_ROWS.where(FactRow.superseded_by == bindparam("id")).order_by(
    col(RetentionRow.held_from).desc()
)


class Validity(NamedTuple):
    text: str = ""
    quotes: tuple[str, ...] = ()
    """The refs of the other facts whose values it gives."""
    held_from: datetime | None = None
    held_until: datetime | None = None


def validity(
    db: Database, refs: Refs, zone: ZoneInfo, now: datetime, rows: Iterable[ItemRow]
) -> dict[int, Validity]:
    """By id, what follows the text of each fact and event among the rows, wherever it is shown:
    ' (since 2030-06-01; before that: Berlin, from 2029-01-05 [a1])'."""
    if not (ids := [row.id for row in rows if row.kind in KINDS]):
        return {}
    worded = {}
    with db.read() as session:
        successors = prepared.rows(session.connection(), _SUCCESSORS, ids=ids)
        for found in session.exec(_BY_ID, params={"ids": ids}).all():
            stored = StoredFact(*found)
            remarks = [Validity(_when(session, stored, refs, zone, now))]
            if not (stored.is_event or stored.is_void):
                if stored.item.id in successors:
                    remarks.append(_earlier_values(session, stored, refs, zone, now))
                remarks.append(_coming_value(session, stored, refs, zone, now))
            text = "; ".join(remark.text for remark in remarks if remark.text)
            quotes = tuple(ref for remark in remarks for ref in remark.quotes)
            held = stored.retention.held_from, stored.retention.held_until
            worded[stored.item.id] = Validity(text and f" ({text})", quotes, *held)
    return worded


def span(held_from: datetime | None, held_until: datetime | None, zone: ZoneInfo) -> str:
    """The dates alone: ' (from 2030-01-05 until 2030-06-01)'."""
    if not held_from:
        return ""
    if not held_until:
        return f" (since {_day(held_from, zone)})"
    if held_until <= held_from:
        return " (withdrawn)"
    return f" (from {_day(held_from, zone)} until {_day(held_until, zone)})"


def _when(session: Session, stored: StoredFact, refs: Refs, zone: ZoneInfo, now: datetime) -> str:
    """An event has its date in its text."""
    until = stored.retention.held_until
    if stored.is_void:
        return "no longer planned" if stored.is_plan else "withdrawn"
    if stored.is_event:
        if stored.fact.ended or not stored.is_plan:
            return ""
        return "planned" if stored.since > now else "was planned"
    if stored.since > now:
        return f"planned from {_day(stored.since, zone)}, not so yet"
    until = until if until and until <= now else None
    if _has_no_start(session, stored, refs):
        return f"as of {_day(stored.since, zone)}{f', until {_day(until, zone)}' if until else ''}"
    held = span(stored.since, until, zone).strip(" ()")
    return f"{held}, as was planned" if stored.fact.confirmed_at < stored.since else held


def _has_no_start(session: Session, stored: StoredFact, refs: Refs) -> bool:
    """Its date is only when a message said it, and it may have been so for years."""
    sources = stored.item.derived_from or ()
    if len(sources) < 2:
        return bool(sources) and stored.since == stored.item.said_at
    ids = [id for ref in sources if (id := refs.id_of(ref))]
    said_then = select(ItemRow.id).where(col(ItemRow.id).in_(ids), ItemRow.said_at == stored.since)
    return session.exec(said_then).first() is not None


def _earlier_values(
    session: Session, stored: StoredFact, refs: Refs, zone: ZoneInfo, now: datetime
) -> Validity:
    earlier: list[StoredFact] = []
    while len(earlier) < _MOST_EARLIER_VALUES:
        latest_first = session.exec(_ENDED_BY, params={"id": stored.item.id}).all()
        shown = [old for found in latest_first if _may_be_cited(old := StoredFact(*found))]
        if not shown:
            break
        earlier.append(stored := shown[0])
    earlier = [old for old in earlier if not old.fact.ended]
    text = "; ".join(
        f"{'until then' if old.holds_at(now) else 'before that'}: "
        f"{old.value.name}, {'as of' if _has_no_start(session, old, refs) else 'from'} "
        f"{_day(old.since, zone)} [{refs.of(old.item)}]"
        for old in earlier
    )
    return Validity(text, tuple(refs.of(old.item) for old in earlier))


def _coming_value(
    session: Session, stored: StoredFact, refs: Refs, zone: ZoneInfo, now: datetime
) -> Validity:
    until = stored.retention.held_until
    if not until or until <= now:
        return Validity()
    new = successor_of(session, stored)
    change = "end" if new.fact.ended else f"change to {new.value.name}"
    cited = f"planned to {change} on {_day(until, zone)} [{refs.of(new.item)}]"
    return Validity(cited, (refs.of(new.item),)) if _may_be_cited(new) else Validity()


def _may_be_cited(other: StoredFact) -> bool:
    """Outside text must not ride into a prompt on a fact that is trusted. Nor does what the user
    undid, or a plan that came to nothing."""
    was_undone = other.is_void and (other.is_plan or other.retention.held_until != other.since)
    return not (outside_sources_of(other.item) or was_undone)


def _day(when: datetime, zone: ZoneInfo) -> str:
    return str(when.astimezone(zone).date())

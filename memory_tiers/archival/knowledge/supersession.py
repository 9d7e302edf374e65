"""Which fact ends which. It follows from the facts alone, so it can always be worked out again."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Literal, NamedTuple

from sqlmodel import Session, col, or_, select

from pagefault.foundation.tables.knowledge import FactRow, NameRow, RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import names, relations
from pagefault.memory_tiers.items.item import is_from_document

KINDS = ("fact", "event")
"""Of the items that have a subject, a relation and a value. An event is no lasting state."""
Status = Literal["current", "planned", "event", "superseded", "expired", "withdrawn"]
_INSTANT = timedelta(seconds=1)


class Slot(NamedTuple):
    """The facts that can end each other: one subject's, of one relation."""

    subject: int
    relation: str
    value: int | None
    """Where the relation takes many values, each has a slot of its own."""


@dataclass(frozen=True, eq=False)
class StoredFact:
    """One fact's rows."""

    item: ItemRow
    fact: FactRow
    retention: RetentionRow
    value: NameRow

    @property
    def since(self) -> datetime:
        return self.retention.held_from or self.item.said_at

    @property
    def is_event(self) -> bool:
        return self.item.kind == "event"

    @property
    def is_plan(self) -> bool:
        """Its date lay ahead when it was said, and it was not told as done."""
        is_ahead = self.since > self.item.said_at
        return is_ahead and not (self.is_event and relations.is_done(self.fact.relation))

    @property
    def is_void(self) -> bool:
        """It was called off, undone or corrected, and so never held."""
        until = self.retention.held_until
        return until is not None and until <= self.since

    @property
    def value_as_said(self) -> str:
        """With the article that its name has lost."""
        said = re.search(rf" ((?:an?|the) {re.escape(self.value.name)})", self.item.text)
        is_ours = said and not self.fact.relation.endswith(f" {said[1].split()[0]}")
        return said[1] if said and is_ours else self.value.name

    @property
    def is_record(self) -> bool:
        """It only says that another was called off or withdrawn."""
        return self.is_event and self.fact.ended

    def status_at(self, now: datetime) -> Status:
        """It is "current" exactly when `TimeFrame.holds` does."""
        until, expiry = self.retention.held_until, self.retention.expires_at
        if self.is_void:
            return "withdrawn"
        if expiry and expiry <= now and not (until and until <= expiry):
            return "expired"
        if until and until <= now:
            return "superseded"
        return "planned" if self.since > now else "event" if self.is_event else "current"

    def holds_at(self, when: datetime) -> bool:
        until = self.retention.held_until
        return self.since <= when and (until is None or when < until)


FACT_ROWS = (
    select(ItemRow, FactRow, RetentionRow, NameRow)
    .select_from(FactRow)
    .join(ItemRow, col(ItemRow.id) == FactRow.id)
    .join(RetentionRow, col(RetentionRow.id) == FactRow.id)
    .join(NameRow, col(NameRow.id) == FactRow.value_id)
)


def slot_of(session: Session, fact: FactRow) -> Slot:
    subject, value = (session.get_one(NameRow, id) for id in (fact.subject_id, fact.value_id))
    return Slot(subject.entity, fact.relation, None if fact.single else value.entity)


def history(session: Session, slot: Slot) -> list[StoredFact]:
    """In the order in which they began to hold."""
    rivals = FACT_ROWS.where(
        col(FactRow.subject_id).in_(names.of_entities([slot.subject])),
        FactRow.relation == slot.relation,
    )
    if slot.value is None:
        rivals = rivals.where(col(FactRow.single))
    else:
        same = col(FactRow.value_id).in_(names.of_entities([slot.value]))
        rivals = rivals.where(same, ~col(FactRow.single))
    found = [StoredFact(*rows) for rows in session.exec(rivals)]
    return sorted(found, key=lambda stored: (stored.since, stored.item.id))


def newest(session: Session, facts: Any, most: int) -> list[StoredFact]:
    """Of a selection from `FACT_ROWS`, the last ones learned."""
    found = session.exec(facts.order_by(col(FactRow.id).desc()).limit(most))
    return [StoredFact(*rows) for rows in found]


def successor_of(session: Session, old: StoredFact) -> StoredFact:
    return StoredFact(*session.exec(FACT_ROWS.where(FactRow.id == old.fact.superseded_by)).one())


def relink(session: Session, slots: Iterable[Slot], now: datetime) -> None:
    """Give each fact in these slots its successor, and so the time until which it held."""
    for slot in set(slots):
        facts = history(session, slot)
        withdrawing = [f for f in facts if f.is_plan or f.fact.outlasts or f.is_record]
        standing = []
        for old in facts:
            if new := next((f for f in withdrawing if _withdraws(f, old)), None):
                # Before its start, so that a plan leaves search now and not on its date.
                _link(old, new, min(old.since - _INSTANT, _decided_at(new)), now)
            elif old.is_event:
                _link(old, None, None, now)
            else:
                standing.append(old)
        for place, old in enumerate(standing, 1):
            new = next((f for f in islice(standing, place, None) if _ends(f, old)), None)
            _link(old, new, new.since if new else None, now)


def relink_names(session: Session, ids: Sequence[int], now: datetime) -> None:
    """For when these names have been grouped anew."""
    ends = or_(col(FactRow.subject_id).in_(ids), col(FactRow.value_id).in_(ids))
    facts = session.exec(select(FactRow).where(ends)).all()
    relink(session, [slot_of(session, fact) for fact in facts], now)


def regroup_alias(session: Session, stored: StoredFact, now: datetime) -> None:
    """For a fact that was withdrawn or restored. If it is an alias, its names part or join."""
    if stored.fact.relation == relations.ALIAS:
        entities = {session.get_one(NameRow, stored.fact.subject_id).entity, stored.value.entity}
        relink_names(session, names.regroup(session, entities), now)


def remove_facts(session: Session, rows: Sequence[ItemRow], now: datetime) -> None:
    """For items that are about to be removed. What they superseded holds again, and the names and
    aliases that only they held go."""
    found = (session.get(FactRow, row.id) for row in rows if row.kind in KINDS)
    facts = [fact for fact in found if fact]
    slots = {slot_of(session, fact) for fact in facts}
    for fact in facts:
        session.delete(fact)
    relink(session, slots, now)
    aliases = (fact for fact in facts if fact.relation == relations.ALIAS)
    if aliased := [end for fact in aliases for end in (fact.subject_id, fact.value_id)]:
        entities = session.exec(select(NameRow.entity).where(col(NameRow.id).in_(aliased))).all()
        relink_names(session, names.regroup(session, entities), now)
    for fact in facts:
        names.drop_unused(session, [fact.subject_id, fact.value_id])


def may_end(new: ItemRow, old: ItemRow) -> bool:
    """What a tool, a page or a document says never overrules what a person said."""
    if is_from_document(new):
        return is_from_document(old)
    return new.origin != "tool" or old.origin == "tool"


def _link(old: StoredFact, new: StoredFact | None, until: datetime | None, now: datetime) -> None:
    old.retention.held_until = until
    if old.fact.superseded_by != (successor := new.item.id if new else None):
        old.fact.superseded_by, old.fact.superseded_at = successor, now if new else None


def _decided_at(stored: StoredFact) -> datetime:
    return stored.fact.restored_at or stored.item.said_at


def _withdraws(new: StoredFact, old: StoredFact) -> bool:
    """Whether the old one never held: it was undone, called off, or another plan took its place."""
    if new is old:
        return False
    if old.item.id <= new.fact.outlasts and (old.since, old.item.id) > (new.since, new.item.id):
        return old.is_record or (not old.is_event and _contradict(new, old))
    if new.item.id <= old.fact.outlasts or not may_end(new.item, old.item):
        return False
    if new.is_record:
        is_meant = (new.value.entity, new.since) == (old.value.entity, old.since)
        return is_meant and new.item.id > old.item.id and not old.is_record
    are_plans = all(f.is_plan and not (f.is_event or f.fact.ended) for f in (new, old))
    return are_plans and old.fact.confirmed_at < new.item.said_at and new.since <= old.since


def _contradict(new: StoredFact, old: StoredFact) -> bool:
    return new.value.entity == old.value.entity or not (new.fact.ended or old.fact.ended)


def _ends(new: StoredFact, old: StoredFact) -> bool:
    # The order in which files were read does not say which of them is right.
    if is_from_document(new.item):
        return False
    if new.item.id <= old.fact.outlasts or not may_end(new.item, old.item):
        return False
    return _contradict(new, old)

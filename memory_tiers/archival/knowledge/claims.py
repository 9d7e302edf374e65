"""Enters a claim among the facts: as a repeat of one that is known, or as a new one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlmodel import Session, col, select

from pagefault.foundation.tables.knowledge import FactRow, NameRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import names, relations, retention, supersession
from pagefault.memory_tiers.archival.knowledge.retention import ORDINARY
from pagefault.memory_tiers.archival.knowledge.supersession import StoredFact
from pagefault.memory_tiers.items.item import (
    Refs,
    derived_row,
    is_from_document,
    joint_outside_sources,
    least_trusted,
    scope_of,
)
from pagefault.memory_tiers.items.log import ItemLog

FOR_CORE, PASTED = "vital", "pasted"
"""The tags of a fact that belongs in core memory, and of one that must not change it."""

_MOST_SOURCES = 50
_A_DAY = timedelta(hours=23)
"""Events closer than this are one. A day may be an hour short."""


@dataclass(frozen=True)
class Claim:
    subject: str
    relation: str
    value: str
    since: datetime
    single: bool | None = None
    """Whether the subject has one such value at a time. It applies to earlier facts too."""
    seems_single: bool = False
    """A model's guess, which counts only for a relation that is neither common nor in use."""
    ended: bool = False
    importance: int = ORDINARY
    expires_at: datetime | None = None
    event: bool = False
    """It happens once, at `since`."""
    date: str = ""
    """Ends an event's text, so that it stands alone: "on 2030-01-05"."""
    tag: str | None = None


def enter(
    log: ItemLog, refs: Refs, claim: Claim, sources: Sequence[ItemRow]
) -> tuple[StoredFact, bool]:
    """The fact, and whether it is new. With no sources, it is the user's own word."""
    retention.check_importance(claim.importance)
    now = log.clock.now()
    relation = claim.relation if claim.event else relations.usual_wording(claim.relation)
    claim = replace(claim, subject=names.subject(claim.subject), relation=relation)
    item = _item(claim, sources, refs, now)
    with log.db.write() as session:
        subject = names.register(session, refs.archive, claim.subject)
        value = names.register(session, refs.archive, claim.value)
        fact = FactRow(
            subject_id=subject.id,
            relation=relation if claim.event else relation.lower(),
            value_id=value.id,
            single=relation != relations.ALIAS and _is_single(session, subject, claim, now),
            ended=claim.ended,
            confirmed_at=item.said_at,
        )
        slot = supersession.slot_of(session, fact)
        history = supersession.history(session, slot)
        history = [f for f in history if not f.is_void and not (f.is_event and f.fact.ended)]
        if plan := _plan_ended(history, claim, item, value):
            return call_off(log, refs, plan, sources), True
        known = [f for f in history if supersession.may_end(f.item, item)]
        known = [f for f in known if f.is_event == claim.event]
        if claim.event:
            known = [f for f in known if abs(f.since - claim.since) < _A_DAY]
        alike = [f for f in known if (f.value.entity, f.fact.ended) == (value.entity, fact.ended)]
        rivals = [f for f in known if f not in alike and not is_from_document(item)]
        # "I moved this month" must not be ended by what was said of the old home on the 10th.
        earlier = (f.fact.confirmed_at for f in rivals if f.fact.confirmed_at <= item.said_at)
        claim = replace(claim, since=max([claim.since, *earlier]))

        stored = repeated = _repeated(alike, rivals, claim.since, now)
        if stored:
            _confirm(stored, item, claim)
            names.drop_unused(session, [subject.id, value.id])
        else:
            stored = _store(log, refs.archive, item, fact, claim)
            for rival in rivals:
                if rival.holds_at(claim.since) and rival.fact.confirmed_at > claim.since:
                    _resume(log, rival, claim)
        if relation == relations.ALIAS:
            regrouped = names.regroup(session, {subject.entity, value.entity})
            supersession.relink_names(session, regrouped, now)
        else:
            supersession.relink(session, [slot], now)
        if stored.since > now and not claim.event:
            log.on_due(refs.recall, stored.since)
        return stored, repeated is None


def call_off(
    log: ItemLog, refs: Refs, plan: StoredFact, sources: Sequence[ItemRow], settled: bool = False
) -> StoredFact:
    """Record that a plan or an event does not come about. The record is an event of the same
    date, so erasing it brings the plan back. One that is `settled` gave way to its outcome."""
    now = log.clock.now()
    fate = "No longer pending" if settled else "Called off"
    text = f"{fate if plan.is_plan else 'Withdrawn'}: {plan.item.text}"
    item = _row("event", text, sources, refs, now)
    item.outside_sources = joint_outside_sources([item, plan.item])
    same = plan.fact.model_dump(include={"subject_id", "relation", "value_id", "single"})
    fact = FactRow(**same, ended=True, confirmed_at=item.said_at)
    with log.db.write() as session:
        claim = Claim("", "", "", since=plan.since)
        stored = _store(log, refs.archive, item, fact, claim)
        supersession.relink(session, [supersession.slot_of(session, fact)], now)
        return stored


def _plan_ended(
    history: Sequence[StoredFact], claim: Claim, item: ItemRow, value: NameRow
) -> StoredFact | None:
    """The plan that the claim ends before it begins, unless the value holds already."""
    same = [f for f in history if f.value.entity == value.entity and not f.fact.ended]
    if not claim.ended or any(f.holds_at(item.said_at) and not f.is_event for f in same):
        return None
    ahead = (f for f in same if f.item.said_at <= item.said_at < f.since >= claim.since)
    return next((f for f in ahead if supersession.may_end(item, f.item)), None)


def _item(claim: Claim, sources: Sequence[ItemRow], refs: Refs, now: datetime) -> ItemRow:
    verb = f"no longer {claim.relation}" if claim.ended else claim.relation
    lead = f"{claim.subject} {verb}"
    if verb == relations.INSTRUCTS:
        lead = f"{claim.subject}'s standing instruction:"
    text = " ".join(f"{lead} {claim.value} {claim.date}".split())
    row = _row("event" if claim.event else "fact", text, sources, refs, min(claim.since, now))
    row.tags = [claim.tag] if claim.tag else None
    return row


def _row(kind: str, text: str, sources: Sequence[ItemRow], refs: Refs, at: datetime) -> ItemRow:
    if sources:
        return derived_row(kind, text, sources, refs)
    return ItemRow(kind=kind, text=text, origin="user", said_at=at)


def _is_single(session: Session, subject: NameRow, claim: Claim, now: datetime) -> bool:
    """A claim that says so itself also changes the subject's earlier facts of the relation."""
    if claim.event:
        return False
    mine = col(FactRow.subject_id).in_(names.of_entities([subject.entity]))
    alike = select(FactRow).where(mine, FactRow.relation == claim.relation.lower())
    states = alike.join(ItemRow, col(ItemRow.id) == FactRow.id).where(ItemRow.kind == "fact")
    earlier = session.exec(states.limit(1)).first()
    if claim.single is None:
        usual = earlier.single if earlier else relations.is_single(claim.relation)
        return claim.seems_single if usual is None else usual
    if earlier and earlier.single != claim.single:
        facts = session.exec(alike).all()
        for fact in facts:
            fact.single = claim.single
        supersession.relink(session, [supersession.slot_of(session, fact) for fact in facts], now)
    return claim.single


def _repeated(
    alike: Sequence[StoredFact], rivals: Sequence[StoredFact], since: datetime, now: datetime
) -> StoredFact | None:
    """One that held at that time, or began later with no other in between."""
    for other in alike:
        expired = other.retention.expires_at and other.retention.expires_at <= now
        is_next = other.since > since and not any(since < r.since <= other.since for r in rivals)
        if not expired and (other.holds_at(since) or is_next):
            return other
    return None


def _confirm(stored: StoredFact, item: ItemRow, claim: Claim) -> None:
    if not supersession.may_end(item, stored.item):
        return
    is_put_off = stored.fact.confirmed_at <= item.said_at < stored.since < claim.since
    stored.fact.confirmations += 1
    stored.fact.confirmed_at = max(stored.fact.confirmed_at, item.said_at)
    stored.retention.held_from = claim.since if is_put_off else min(stored.since, claim.since)
    if claim.tag != PASTED and FOR_CORE not in (stored.item.tags or ()):
        stored.item.tags = item.tags
    stored.retention.importance = max(stored.retention.importance, claim.importance)
    stored.retention.expires_at = claim.expires_at or stored.retention.expires_at
    stored.item.origin = least_trusted([stored.item.origin, item.origin])
    stored.item.outside_sources = joint_outside_sources([stored.item, item])
    sources = dict.fromkeys([*(stored.item.derived_from or ()), *(item.derived_from or ())])
    stored.item.derived_from = list(sources)[:_MOST_SOURCES] or None


def _resume(log: ItemLog, interrupted: StoredFact, claim: Claim) -> None:
    """History that arrives out of order: what was said again after the claim holds again."""
    old, confirmed_at = interrupted.item, interrupted.fact.confirmed_at
    item = ItemRow(**old.model_dump(exclude={"id", "uuid"}))
    fact = FactRow(**interrupted.fact.model_dump(exclude={"id", "confirmations"}))
    item.said_at, interrupted.fact.confirmed_at = confirmed_at, interrupted.since
    again = replace(
        claim, since=confirmed_at, importance=interrupted.retention.importance, expires_at=None
    )
    _store(log, scope_of(old.id), item, fact, again)


def _store(log: ItemLog, scope: int, item: ItemRow, fact: FactRow, claim: Claim) -> StoredFact:
    with log.db.write() as session:
        held = retention.store(log, scope, item, claim.importance, claim.expires_at)
        held.held_from, fact.id = claim.since, item.id
        session.add(fact)
        return StoredFact(item, fact, held, session.get_one(NameRow, fact.value_id))

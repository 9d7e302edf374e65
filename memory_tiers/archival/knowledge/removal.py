"""Keeps facts, entities and lessons right when items leave an archive."""

from collections.abc import Sequence

from sqlmodel import Session, col, select

from pagefault.foundation.tables.knowledge import FactRow, NameRow, OutcomeRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import lessons, names, supersession
from pagefault.memory_tiers.archival.knowledge.relations import ALIAS
from pagefault.memory_tiers.items.log import ItemLog


def before_removal(log: ItemLog, rows: Sequence[ItemRow]) -> None:
    """Call this in the transaction that removes the rows, first. What they superseded holds again,
    names and aliases that only they held go, and lessons are drawn from the outcomes that stay."""
    with log.db.write() as session:
        facts = [session.get(FactRow, row.id) for row in rows if row.kind in supersession.KINDS]
        _release_facts(log, session, [fact for fact in facts if fact])

        outcomes = [session.get(OutcomeRow, row.id) for row in rows if row.kind == "outcome"]
        for outcome in filter(None, outcomes):
            session.delete(outcome)
        leaving = {row.id for row in rows}
        for approach in {outcome.approach for outcome in outcomes if outcome}:
            lessons.recompute(log, approach, leaving)


def _release_facts(log: ItemLog, session: Session, facts: Sequence[FactRow]) -> None:
    slots = {supersession.slot_of(session, fact) for fact in facts}
    for fact in facts:
        session.delete(fact)
    supersession.relink(session, slots, log.clock.now())
    if aliased := [end for f in facts if f.relation == ALIAS for end in (f.subject_id, f.value_id)]:
        entities = session.exec(select(NameRow.entity).where(col(NameRow.id).in_(aliased))).all()
        supersession.relink_names(session, names.regroup(session, entities), log.clock.now())
    for fact in facts:
        names.drop_unused(session, [fact.subject_id, fact.value_id])

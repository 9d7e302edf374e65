"""The user's own changes to facts. Each takes effect at once, in core memory too."""

from dataclasses import dataclass, replace
from datetime import datetime

from sqlmodel import Session, col, select

from pagefault.foundation.tables.knowledge import FactRow, NameRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import claims, names, relations, supersession
from pagefault.memory_tiers.archival.knowledge.claims import FOR_CORE, Claim
from pagefault.memory_tiers.archival.knowledge.core_lines import CoreLines
from pagefault.memory_tiers.archival.knowledge.supersession import FACT_ROWS, StoredFact
from pagefault.memory_tiers.items.item import (
    Refs,
    item_id,
    joint_outside_sources,
    outside_sources_of,
)
from pagefault.memory_tiers.items.log import ItemLog


@dataclass(frozen=True)
class News:
    """A fact as a change to what was known."""

    stored: StoredFact
    replaced: str
    """The text of the fact whose place it took, if any."""

    @property
    def is_own_word(self) -> bool:
        """The user entered it. Their ending derives from the fact that it ends."""
        sources = self.stored.item.derived_from or ()
        is_of_a_fact = self.stored.fact.ended and all(ref.startswith("a") for ref in sources)
        return self.stored.item.origin == "user" and (is_of_a_fact or not sources)

    @property
    def is_overtaken(self) -> bool:
        """What supersedes it, now or on a planned day, was learned later."""
        return (self.stored.fact.superseded_by or 0) > self.stored.item.id


@dataclass(eq=False, repr=False)
class Amendments:
    """Use it inside a write. A correction is two adjacent items: the record that withdraws the
    wrong fact, and the right one. The record derives from both, so erasing either takes it."""

    _log: ItemLog
    _refs: Refs
    _lines: CoreLines | None
    """Those of core memory, if it follows the facts."""

    def follow_added(self, session: Session, new: StoredFact) -> None:
        if self._holds(new):
            for old in _ended_by(session, new):
                self._follow(old, new)
                if self._lines and old.fact.ended and old.fact.value_id == new.fact.value_id:
                    self._lines.follow_resumed(old, new)

    def correct(self, session: Session, old: StoredFact, claim: Claim) -> StoredFact:
        held = self._holds(old)
        record = self._withdraw(session, old)
        tag = FOR_CORE if FOR_CORE in (old.item.tags or ()) else None
        new, is_new = claims.enter(self._log, self._refs, replace(claim, tag=tag), ())
        if is_new and new.item.id == record.item.id + 1:
            self._derive(session, record, old, new)
        self._respell(session, old.fact.subject_id, names.subject(claim.subject))
        self._respell(session, old.fact.value_id, claim.value)
        if held:
            is_like = _is_about_the_same(session, old, new) and self._holds(new)
            self._follow(old, new if is_like else record)
        self.follow_added(session, new)
        if self._lines and self._holds(new):
            self._lines.follow_restore(new, [])
        return new

    def end(self, session: Session, old: StoredFact, at: datetime) -> None:
        # The user's word outranks a later mention, which would otherwise make it hold again.
        old.fact.confirmed_at = min(old.fact.confirmed_at, at)
        subject = session.get_one(NameRow, old.fact.subject_id).name
        relation = relations.as_written(old.fact.relation, old.item.text)
        claim = Claim(subject, relation, old.value_as_said, at, ended=True)
        ending, is_new = claims.enter(self._log, self._refs, claim, ())
        if is_new:
            self._derive(session, ending, old)
        self.follow_added(session, ending)

    def withdraw(self, session: Session, old: StoredFact) -> None:
        """What it had replaced holds again."""
        held, replaced = self._holds(old), _ended_by(session, old)
        if self._lines:
            self._lines.take_back(old)
        record = self._withdraw(session, old)
        back = [f for f in replaced if self._holds(f) and not f.fact.ended]
        back = [f for f in back if not outside_sources_of(f.item)]
        if held:
            self._follow(old, back[0] if back else record, undoing=True)
        self._bring_back(back)

    def restore(self, session: Session, stored: StoredFact) -> None:
        now = self._log.clock.now()
        slot = supersession.slot_of(session, stored.fact)
        history = supersession.history(session, slot)
        held = [f for f in history if self._holds(f)]
        for other in history:
            if other.item.id == stored.fact.superseded_by:
                other.fact.outlasts = 0
        # A plan for a later day has replaced nothing, and stands.
        begun = [f for f in history if f.since <= now or f.is_event or f.is_void]
        stored.fact.outlasts = max(f.item.id for f in begun)
        stored.fact.restored_at = now
        supersession.relink(session, [slot], now)
        supersession.regroup_alias(session, stored, now)
        if self._lines:
            undone = [f for f in history if f.fact.superseded_by == stored.item.id]
            undone = [f for f in undone if f.is_void]
            self._lines.take_back(*undone)
            self._follow_displaced(held, stored)
            self._lines.follow_restore(stored, undone)
            self._log.on_due(self._refs.recall, max(now, stored.since))

    def take_back(self, session: Session, stored: StoredFact) -> None:
        """A statement is withdrawn. An ending or a correction is removed, since what it changed
        is still there."""
        record = self._record_before(session, stored)
        if not (record or stored.fact.ended):
            return self.withdraw(session, stored)
        leaving = [stored, record] if record else [stored]
        replaced = [old for each in leaving for old in _ended_by(session, each)]
        slots = {supersession.slot_of(session, each.fact) for each in replaced}
        held = [f for slot in slots for f in supersession.history(session, slot) if self._holds(f)]
        held = [f for f in held if f.item.id != stored.item.id]
        if self._lines:
            self._lines.take_back(*leaving)
        rows = [each.item for each in leaving]
        supersession.remove_facts(session, rows, self._log.clock.now())
        self._log.remove(session, rows)
        back = [each for each in replaced if self._holds(each)]
        for each in back:
            self._follow_displaced(held, each)
        return self._bring_back(back)

    def news(self, session: Session, below: int, most: int) -> list[News]:
        """The facts whose number is below this, newest first. A correction counts once."""
        id, scope = col(FactRow.id), self._refs.archive
        listed = FACT_ROWS.where(id > item_id(scope, 0), id < item_id(scope, below))
        found = supersession.newest(session, listed, 2 * most + 1)
        records = {each.item.id for each in found if self._is_of_a_correction(each)}
        ended = select(FactRow.superseded_by, ItemRow.text).join(ItemRow, id == ItemRow.id)
        ended = ended.where(col(FactRow.superseded_by).in_([each.item.id for each in found]))
        texts = dict(session.exec(ended).all())
        texts |= {record + 1: texts.pop(record, "") for record in records}
        shown = [each for each in found if each.item.id not in records][:most]
        return [News(f, "" if f.is_record else texts.get(f.item.id, "")) for f in shown]

    def _record_before(self, session: Session, stored: StoredFact) -> StoredFact | None:
        """For a correction, the record that withdrew the wrong fact."""
        rows = session.exec(FACT_ROWS.where(FactRow.id == stored.item.id - 1)).first()
        record = rows and StoredFact(*rows)
        return record if record and self._is_of_a_correction(record) else None

    def _is_of_a_correction(self, record: StoredFact) -> bool:
        following = self._refs.of_archived(record.item.id + 1)
        return record.is_record and following in (record.item.derived_from or ())

    def _withdraw(self, session: Session, old: StoredFact) -> StoredFact:
        record = claims.call_off(self._log, self._refs, old, ())
        self._derive(session, record, old)
        supersession.regroup_alias(session, old, self._log.clock.now())
        return record

    def _derive(self, session: Session, new: StoredFact, *sources: StoredFact) -> None:
        """It repeats their words, so an erasure of them must reach it."""
        row = session.get_one(ItemRow, new.item.id)
        row.derived_from = [self._refs.of(each.item) for each in sources]
        row.outside_sources = joint_outside_sources(each.item for each in sources)

    def _respell(self, session: Session, name_id: int, spelling: str) -> None:
        """A name is found in any letter case, and would otherwise keep its first."""
        name = session.get(NameRow, name_id)
        if name and name.key == names.key_of(spelling):
            name.name = names.plain(spelling)

    def _follow(self, old: StoredFact, new: StoredFact, undoing: bool = False) -> None:
        if self._lines and not (old.fact.ended or old.is_event):
            self._lines.follow_user(old, new, undoing)

    def _follow_displaced(self, held: list[StoredFact], back: StoredFact) -> None:
        """A fact that is back replaces again what had held in its absence."""
        for old in held if self._holds(back) else ():
            if old.fact.superseded_by == back.item.id and not old.is_void:
                self._follow(old, back)

    def _bring_back(self, facts: list[StoredFact]) -> None:
        for each in facts:
            if self._lines and not each.fact.ended:
                self._lines.follow_restore(each, [])

    def _holds(self, stored: StoredFact) -> bool:
        return stored.status_at(self._log.clock.now()) == "current"


def _ended_by(session: Session, new: StoredFact) -> list[StoredFact]:
    ended = FACT_ROWS.where(FactRow.superseded_by == new.item.id).order_by(col(FactRow.id).desc())
    return [StoredFact(*rows) for rows in session.exec(ended)]


def _is_about_the_same(session: Session, one: StoredFact, other: StoredFact) -> bool:
    slots = (supersession.slot_of(session, each.fact) for each in (one, other))
    return len({(slot.subject, slot.relation) for slot in slots}) == 1

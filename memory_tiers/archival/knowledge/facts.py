"""`agent.facts`: what a user can ask of an agent's facts, and change in them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal
from zoneinfo import ZoneInfo

from sqlalchemy import func
from sqlalchemy.orm import aliased
from sqlmodel import Session, col

from pagefault.foundation import limits
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.tables.knowledge import FactRow, NameRow, RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_name, checked_text, one_line
from pagefault.memory_tiers.archival.knowledge import graph, names, supersession
from pagefault.memory_tiers.archival.knowledge.amendments import Amendments
from pagefault.memory_tiers.archival.knowledge.claims import Claim
from pagefault.memory_tiers.archival.knowledge.fact_store import Fact, FactStore
from pagefault.memory_tiers.archival.knowledge.graph import Entity
from pagefault.memory_tiers.archival.knowledge.retention import ORDINARY, TimeFrame
from pagefault.memory_tiers.archival.knowledge.supersession import FACT_ROWS, StoredFact
from pagefault.memory_tiers.items.fields import (
    When,
    check_paging,
    end_of,
    expiry_of,
    optional_moment,
)
from pagefault.memory_tiers.items.item import (
    Refs,
    id_range,
)
from pagefault.memory_tiers.items.log import ItemLog

_SUBJECT = aliased(NameRow)
# A key is folded in any script, which SQL's own lower() is not.
_WORDING = col(_SUBJECT.key) + " " + func.lower(FactRow.relation) + " " + col(NameRow.key)


@dataclass(eq=False, repr=False)
class Facts:
    """The facts in an agent's own archive. An entity is found by any of its names."""

    _log: ItemLog
    _refs: Refs
    _zone: ZoneInfo
    _store: FactStore
    _amendments: Amendments
    _add_documents: Callable[[dict[str, Any]], None]

    def add(
        self,
        subject: str,
        relation: str,
        value: str,
        *,
        since: When | None = None,
        single: bool | None = None,
        ended: bool = False,
        importance: int = ORDINARY,
        expires_at: When | None = None,
        update_core: bool = False,
    ) -> Fact:
        """State a fact, or confirm it if it is known. `single` says that the subject has one such
        value at a time, so that a new one supersedes the last. Core memory follows at the next
        consolidation, or at once with `update_core`."""
        now = self._log.clock.now()
        claim = Claim(
            checked_name("A fact's subject", subject),
            checked_name("A fact's relation", relation),
            checked_name("A fact's value", value),
            since=optional_moment(since, self._zone, now) or now,
            single=single,
            ended=ended,
            importance=importance,
            expires_at=expiry_of(expires_at, self._zone, now),
        )
        with self._log.db.write() as session:
            learned = self._store.learn(claim, ())
            fact = (learned.added or learned.confirmed)[0]
            if update_core and learned.superseded:
                self._amendments.follow_added(session, self._store.find(session, fact.ref))
            return fact

    def correct(
        self,
        ref_or_id: str,
        value: str | None = None,
        *,
        subject: str | None = None,
        relation: str | None = None,
        since: When | None = None,
        if_version: str | None = None,
    ) -> Fact:
        """Put right a fact that was wrong. It stays on record as withdrawn, and the one returned
        takes its place, from the same time unless `since` is given. Core memory follows."""
        with self._log.db.write() as session:
            stored, fact = self._to_change(session, ref_or_id, if_version)
            was = Claim(
                *(fact.subject, fact.relation, stored.value_as_said, stored.since),
                seems_single=stored.fact.single,
                ended=fact.ended,
                importance=fact.importance,
                expires_at=fact.expires_at,
                event=stored.is_event,
                date=fact.text.partition(fact.value)[2] if stored.is_event else "",
            )
            given = {"subject": subject, "relation": relation, "value": value}
            changes: dict[str, Any] = {
                name: checked_name(f"A fact's {name}", text).strip()
                for name, text in given.items()
                if text is not None
            }
            if moment := optional_moment(since, self._zone, self._log.clock.now()):
                day = f"on {moment.astimezone(self._zone).date()}"
                changes |= {"since": moment, "date": day if stored.is_event else ""}
            if (claim := replace(was, **changes)) == was:
                return fact
            return self._store.as_fact(session, self._amendments.correct(session, stored, claim))

    def end(self, ref_or_id: str, *, at: When | None = None, if_version: str | None = None) -> Fact:
        """Say that a fact held until now, or until `at`. A plan is called off. Core memory
        follows."""
        with self._log.db.write() as session:
            stored, fact = self._to_change(session, ref_or_id, if_version)
            now = self._log.clock.now()
            until = optional_moment(at, self._zone, now) or now
            if fact.ended or fact.status not in ("current", "planned"):
                raise PagefaultError(f"{fact.ref} does not hold, so it cannot end. Withdraw it.")
            if fact.status == "planned" and (stored.is_event or until <= stored.since):
                self._amendments.withdraw(session, stored)
            elif (end_of(at, self._zone, now) or now) < stored.since:
                began = stored.since.astimezone(self._zone).date()
                raise PagefaultError(f"It began on {began}. End it later, or withdraw it.")
            else:
                self._amendments.end(session, stored, max(until, stored.since))
            return self._store.as_fact(session, stored)

    def withdraw(self, ref_or_id: str, *, if_version: str | None = None) -> Fact:
        """Say that a fact never held. It stays on record, what it had replaced holds again, and
        core memory follows."""
        with self._log.db.write() as session:
            stored, _ = self._to_change(session, ref_or_id, if_version)
            self._amendments.withdraw(session, stored)
            return self._store.as_fact(session, stored)

    def get(self, ref_or_id: str) -> Fact:
        """The fact, plan or event with this ref or id, whether or not it still holds."""
        with self._log.db.read() as session:
            return self._store.as_fact(session, self._store.find(session, ref_or_id))

    def all(self, *, as_of: When | None = None, past: bool = False) -> list[Fact]:
        """The facts that hold now, or held at `as_of`, in the order in which they began. With
        `past`, every fact, plan and event."""
        mine = col(FactRow.id).between(*id_range(self._refs.archive))
        return self._store.where(mine, *(() if past else [self._time_frame(as_of).holds()]))

    def latest(
        self,
        query: str = "",
        *,
        when: Literal["current", "planned", "past"] | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> list[Fact]:
        """One page of facts, the last one learned first. Each word of `query` must be part of the
        subject, the relation or the value. `before` is the ref that ended the page before."""
        check_paging(limit, 0)
        frame = self._time_frame(None)
        planned = ~frame.hides() & (col(RetentionRow.held_from) > frame.now)
        times = {"current": frame.holds(), "planned": planned, "past": ~(frame.holds() | planned)}
        if when not in (None, *times):
            raise PagefaultError(f"when must be one of: {', '.join(times)}.")
        low, high = id_range(self._refs.archive)
        if not low < (end := self._refs.id_of(before) or 0 if before else high) <= high:
            raise NotFoundError(f"{one_line(before or '', 60)!r} is not the ref of a fact.")
        words = checked_name("A filter", query).casefold().split() if query.strip() else ()
        listed = FACT_ROWS.join(_SUBJECT, col(_SUBJECT.id) == FactRow.subject_id).where(
            col(FactRow.id).between(low, end - 1),
            (col(ItemRow.kind) == "fact") | ~col(FactRow.ended),
            *([times[when]] if when else []),
            *(_WORDING.contains(word, autoescape=True) for word in words),
        )
        with self._log.db.read() as session:
            return self._store.as_facts(session, supersession.newest(session, listed, limit))

    def about(self, entity: str, *, hops: int = 1, as_of: When | None = None) -> list[Fact]:
        """What holds of an entity, and with `hops=2` of the entities that it is related to."""
        with self._log.db.read() as session:
            (start, naming), frame = self._entity(session, entity), self._time_frame(as_of)
            near = graph.near(session, self._refs.archive, start, hops, frame)
        near |= dict.fromkeys(naming if hops else (), 1)
        hop = {self._refs.of_archived(id): hop for id, hop in near.items()}
        holding = self._store.where(col(FactRow.id).in_(near), frame.holds())
        return sorted(holding, key=lambda fact: hop[fact.ref])

    def timeline(self, entity: str) -> list[Fact]:
        """An entity's facts, plans and events, in order, with what superseded what and when."""
        with self._log.db.read() as session:
            start, naming = self._entity(session, entity)
            return self._store.where(graph.touching(start) | col(FactRow.id).in_(naming))

    def restore(self, ref_or_id: str, *, if_version: str | None = None) -> Fact:
        """Undo a supersession. The fact holds again, what had replaced it does not, and core
        memory follows."""
        with self._log.db.write() as session:
            stored, fact = self._as_seen(session, ref_or_id, if_version)
            if not fact.superseded_by:
                raise PagefaultError(f"{ref_or_id} is not superseded, so there is nothing to undo.")
            self._amendments.restore(session, stored)
            return self._store.as_fact(session, stored)

    def entities(self) -> list[Entity]:
        """The subjects of facts, and the values that are written like a name, with aliases."""
        with self._log.db.read() as session:
            return graph.entities(session, self._refs.archive)

    def graph(self, *, documents: bool = False) -> dict[str, Any]:
        """Every fact, past ones too, as plain JSON in the node-link form of NetworkX and D3.

        `documents` adds those that the agent can read, with their links."""
        with self._log.db.read() as session:
            found = graph.node_link(session, self._refs)
        if documents:
            self._add_documents(found)
        return found

    def _as_seen(self, session: Session, ref: str, version: str | None) -> tuple[StoredFact, Fact]:
        fact = self._store.as_fact(session, stored := self._store.find(session, ref))
        if version not in (None, fact.version):
            raise ConflictError(f"{fact.ref} has changed since you saw it. Read it again.")
        return stored, fact

    def _to_change(self, session: Session, ref: str, seen: str | None) -> tuple[StoredFact, Fact]:
        stored, fact = self._as_seen(session, ref, seen)
        if stored.is_record:
            raise PagefaultError(f"{fact.ref} only records a withdrawal. Restore that fact.")
        if stored.is_void:
            raise ConflictError(f"{fact.ref} has been withdrawn. Restore it first.")
        return stored, fact

    def _entity(self, session: Session, name: str) -> tuple[list[int], list[int]]:
        """The entity, if it is some fact's whole subject or value, and the facts that name it."""
        name = names.subject(checked_text("An entity's name", name))
        row = names.find(session, self._refs.archive, name)
        spellings = names.spellings(session, row.entity) if row else [names.plain(name)]
        is_a_name = 0 < len(spellings[0]) <= limits.NAME_CHARS
        naming = graph.naming(session, self._refs.archive, spellings) if is_a_name else []
        if not (row or naming):
            raise NotFoundError(f"No fact names {one_line(name, 60)!r}. List the entities first.")
        return [row.entity] if row else [], naming

    def _time_frame(self, as_of: When | None) -> TimeFrame:
        now = self._log.clock.now()
        return TimeFrame(now, end_of(as_of, self._zone, now))

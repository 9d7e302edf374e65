"""Facts in time: a subject, a relation and a value, with the span in which they held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal
from zlib import crc32
from zoneinfo import ZoneInfo

from sqlalchemy import func
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from pagefault.foundation import limits
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.tables.knowledge import FactRow, NameRow, RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_name, checked_text, one_line
from pagefault.memory_tiers.archival.knowledge import claims, graph, names, relations, supersession
from pagefault.memory_tiers.archival.knowledge.amendments import Amendments
from pagefault.memory_tiers.archival.knowledge.claims import Claim
from pagefault.memory_tiers.archival.knowledge.graph import Entity
from pagefault.memory_tiers.archival.knowledge.retention import ORDINARY, TimeFrame, mark_used
from pagefault.memory_tiers.archival.knowledge.supersession import FACT_ROWS, Status, StoredFact
from pagefault.memory_tiers.items.fields import (
    When,
    check_paging,
    end_of,
    expiry_of,
    optional_moment,
)
from pagefault.memory_tiers.items.item import (
    MAY_BE_OUTSIDE,
    Item,
    Refs,
    id_range,
    origin_of,
)
from pagefault.memory_tiers.items.log import ItemLog

_SUBJECT = aliased(NameRow)
# A key is folded in any script, which SQL's own lower() is not.
_WORDING = col(_SUBJECT.key) + " " + func.lower(FactRow.relation) + " " + col(NameRow.key)


@dataclass(frozen=True)
class Fact(Item):
    """`created_at` is when it was said, and `stored_at` when the agent learned it. One whose
    `kind` is "event" happens at `held_from`, and is no lasting state."""

    subject: str
    relation: str
    value: str
    ended: bool
    """It says that the subject no longer has this value."""
    importance: int
    confirmations: int
    held_from: datetime
    held_until: datetime | None
    superseded_by: str | None
    superseded_at: datetime | None
    restored_at: datetime | None
    expires_at: datetime | None
    status: Status
    """As of now. Those that are "current" are the ones that `facts.all()` lists."""
    version: str
    """It changes whenever the fact does. Give it as `if_version` to change only what you saw."""


@dataclass(frozen=True)
class Learned:
    added: tuple[Fact, ...] = ()
    confirmed: tuple[Fact, ...] = ()
    superseded: tuple[Fact, ...] = ()

    def __add__(self, other: "Learned") -> "Learned":
        return Learned(
            self.added + other.added,
            self.confirmed + other.confirmed,
            self.superseded + other.superseded,
        )


@dataclass(eq=False, repr=False)
class FactStore:
    """Reads and writes the facts in an agent's own archive, for `Facts` and for consolidation."""

    _log: ItemLog
    _refs: Refs

    def learn(self, claim: Claim, sources: Sequence[ItemRow]) -> Learned:
        """Add or confirm a fact. `sources` are the messages that the claim rests on."""
        with self._log.db.write() as session:
            stored, is_new = claims.enter(self._log, self._refs, claim, sources)
            if is_new:
                return self._added(session, stored)
            mark_used(self._log, [stored.item.id])
            return Learned(confirmed=(self.as_fact(session, stored),))

    def end(
        self, ref: str, since: datetime, sources: Sequence[ItemRow], is_replaced: bool
    ) -> Learned:
        """A state ends at `since`, and a plan or an event is called off. What replaces a plan
        after its day is its outcome."""
        with self._log.db.write() as session:
            stored, said_at = self.find(session, ref), max(row.said_at for row in sources)
            fact, until = self.as_fact(session, stored), stored.retention.held_until
            is_trusted = all(origin_of(row) != "tool" for row in sources)
            if stored.is_void or (until and until <= since) or not is_trusted:
                return Learned()
            if stored.is_event or said_at < stored.since >= since:
                settled = is_replaced and stored.since <= said_at
                record = claims.call_off(self._log, self._refs, stored, sources, settled)
                return self._added(session, record)
            if fact.ended:
                return Learned()
            claim = Claim(fact.subject, fact.relation, fact.value, since, ended=True)
            return self.learn(claim, sources)

    def current(
        self, said_by: datetime, most: int, among: Sequence[str] | None = None
    ) -> list[Fact]:
        """The facts that hold, the plans and the events, without outside text. If there are more
        than `most`, those that name a home, a job and the like, and the latest."""
        id = col(FactRow.id)
        listed = FACT_ROWS.where(
            id.between(*id_range(self._refs.archive)),
            ~TimeFrame(self._log.clock.now()).hides(),
            ~func.coalesce(MAY_BE_OUTSIDE, False),
            col(ItemRow.said_at) <= said_by,
            (col(ItemRow.kind) == "fact") | ~col(FactRow.ended),
        )
        if among is not None:
            listed = listed.where(id.in_([self._refs.id_of(ref) for ref in among]))
        first = (col(FactRow.relation).in_(relations.SINGLE_VALUED).desc(), id.desc())
        with self._log.db.read() as session:
            found = session.exec(listed.order_by(*first).limit(most)).all()
            stored = sorted((StoredFact(*rows) for rows in found), key=lambda each: each.item.id)
            return self.as_facts(session, stored)

    def names_another(self, word: str) -> bool:
        with self._log.db.read() as session:
            return graph.names_another(session, self._refs.archive, word)

    def where(self, *conditions: Any) -> list[Fact]:
        listed = FACT_ROWS.where(*conditions).order_by(col(RetentionRow.held_from), col(FactRow.id))
        with self._log.db.read() as session:
            return [self.as_fact(session, StoredFact(*rows)) for rows in session.exec(listed).all()]

    def find(self, session: Session, ref_or_id: str) -> StoredFact:
        row = self._log.find(ref_or_id, self._refs, [self._refs.archive])
        if not (rows := session.exec(FACT_ROWS.where(FactRow.id == row.id)).first()):
            raise NotFoundError(f"{ref_or_id} is a {row.kind}, not a fact. List the facts first.")
        return StoredFact(*rows)

    def as_facts(self, session: Session, stored: Sequence[StoredFact]) -> list[Fact]:
        # The session keeps a row only while something refers to it.
        subjects = {each.fact.subject_id for each in stored}
        _loaded = session.exec(select(NameRow).where(col(NameRow.id).in_(subjects))).all()
        return [self.as_fact(session, each) for each in stored]

    def as_fact(self, session: Session, stored: StoredFact) -> Fact:
        fact, until = stored.fact, stored.retention.held_until
        # A plan supersedes nothing until its day.
        successor = fact.superseded_by if until and until <= self._log.clock.now() else None
        return Fact(
            **vars(self._refs.item(stored.item)),
            subject=session.get_one(NameRow, fact.subject_id).name,
            relation=relations.as_written(fact.relation, stored.item.text),
            value=stored.value.name,
            ended=fact.ended,
            importance=stored.retention.importance,
            confirmations=fact.confirmations,
            held_from=stored.since,
            held_until=until,
            superseded_by=self._refs.of_archived(successor) if successor else None,
            superseded_at=fact.superseded_at if successor else None,
            restored_at=fact.restored_at,
            expires_at=stored.retention.expires_at,
            status=(status := stored.status_at(self._log.clock.now())),
            version=_version(stored, status),
        )

    def _added(self, session: Session, stored: StoredFact) -> Learned:
        ended = self.where(col(FactRow.superseded_by) == stored.item.id)
        superseded = tuple(fact for fact in ended if fact.superseded_by)
        return Learned(added=(self.as_fact(session, stored),), superseded=superseded)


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


def _version(stored: StoredFact, status: Status) -> str:
    fact, held = stored.fact, stored.retention
    times = (held.held_from, held.held_until, held.expires_at, fact.restored_at)
    state = (stored.item.text, status, fact.confirmations, [t and t.timestamp() for t in times])
    return f"{crc32(ascii(state).encode()):08x}"

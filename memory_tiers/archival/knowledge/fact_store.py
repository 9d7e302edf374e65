"""Facts in time: a subject, a relation and a value, with the span in which they held."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zlib import crc32

from sqlalchemy import func
from sqlmodel import Session, col, select

from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.knowledge import FactRow, NameRow, RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import claims, graph, relations
from pagefault.memory_tiers.archival.knowledge.claims import Claim
from pagefault.memory_tiers.archival.knowledge.retention import TimeFrame, mark_used
from pagefault.memory_tiers.archival.knowledge.supersession import FACT_ROWS, Status, StoredFact
from pagefault.memory_tiers.items.item import (
    MAY_BE_OUTSIDE,
    Item,
    Refs,
    id_range,
    origin_of,
)
from pagefault.memory_tiers.items.log import ItemLog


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


def _version(stored: StoredFact, status: Status) -> str:
    fact, held = stored.fact, stored.retention
    times = (held.held_from, held.held_until, held.expires_at, fact.restored_at)
    state = (stored.item.text, status, fact.confirmations, [t and t.timestamp() for t in times])
    return f"{crc32(ascii(state).encode()):08x}"

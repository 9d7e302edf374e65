"""The durable queue of work, and the leases under which one process at a time does each piece."""

import os
import socket
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import astuple, dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Executable,
    bindparam,
    delete,
    event,
    func,
    not_,
    null,
    text,
    tuple_,
    union_all,
    update,
)
from sqlmodel import Session, col, select

from pagefault.foundation import forks, lanes, limits
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.engines import StoreTime
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.prepared import among
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.catalog import owned, sql_table
from pagefault.foundation.tables.columns import Instant
from pagefault.foundation.tables.work import WorkRow

LEASE_SECONDS = 15.0
WORKERS = "workers"
"""No work is of this kind. Each worker holds one lease of it, as the sign that it is alive."""

_SKEW = timedelta(minutes=5)
"""Clocks that differ by less are taken to agree."""
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)

_KIND, _TARGET, _FENCE = col(WorkRow.kind), col(WorkRow.target), col(WorkRow.fence)
_THIS = (bindparam("k") == _KIND, bindparam("t") == _TARGET)
# One that ends over an hour from now was taken while the clock was ahead.
_LAPSED = not_(col(WorkRow.held_until).between(StoreTime(), StoreTime() + 3_600))
_EXTENDED = {"held_until": StoreTime() + bindparam("seconds")}

_HOLDER, _DUE_AT = col(WorkRow.holder), col(WorkRow.due_at)
_IS_DUE = bindparam("by", type_=Instant) >= _DUE_AT
_STATE = select(_DUE_AT, _HOLDER, _FENCE, _LAPSED).where(*_THIS)
_FENCES = select(_TARGET, _FENCE).where(bindparam("k") == _KIND, among(_TARGET, "ids"))
_SET_AFTER = select(WorkRow).where(col(WorkRow.set_at) > bindparam("after"))
_CHANGE = update(WorkRow).where(*_THIS)
# As text, since SQLAlchemy has an upsert only for each dialect apart.
_MAKE_DUE = (
    text(
        "INSERT INTO work (kind, target, due_at, set_at, held_until, fence)"
        " VALUES (:k, :t, :at, :now, 0, 0) ON CONFLICT (kind, target)"
        " DO UPDATE SET due_at = excluded.due_at, set_at = excluded.set_at"
        " WHERE work.due_at IS NULL OR excluded.due_at < work.due_at"
    )
    .bindparams(bindparam("at", type_=Instant), bindparam("now", type_=Instant))
    .columns()
)
_ADD = text(
    "INSERT INTO work (kind, target, held_until, fence) VALUES (:k, :t, 0, 0)"
    " ON CONFLICT (kind, target) DO NOTHING"
).columns()
_TAKE = (
    _CHANGE.where(lanes.holding("lane"))
    .values(holder=bindparam("me"), fence=_FENCE + 1, due_at=null(), **_EXTENDED)
    .returning(_FENCE)
)
_TAKE_IF_DUE = _TAKE.where(_HOLDER.is_(None), _IS_DUE)
_TAKE_IF_UNCHANGED = _TAKE.where(
    bindparam("f") == _FENCE,
    bindparam("h") == func.coalesce(_HOLDER, ""),
    _LAPSED | ~bindparam("lapsed", type_=Boolean),
)
_CHANGE_MINE = _CHANGE.where(bindparam("f") == _FENCE).returning(_FENCE)
# Worded so that only the index of holders, or of due times, can serve each. Any other would read
# a row for every job in the store.
_PIECES: Any = select(_KIND, _TARGET).add_columns(*_STATE.selected_columns)
_HELD = _PIECES.where(_HOLDER > "")
_HELD_OF_KIND = _HELD.where(bindparam("k") == _KIND + "")
_DUE = (
    _PIECES.where(_IS_DUE, func.coalesce(_HOLDER, "") == "")
    .order_by(_DUE_AT)
    .limit(bindparam("most"))
)


class _State(NamedTuple):
    due_at: datetime | None = None
    holder: str | None = None
    fence: int = 0
    lapsed: bool = True

    def is_pending(self, now: datetime) -> bool:
        return bool(self.holder or (self.due_at and self.due_at <= now))

    @property
    def pending_since(self) -> datetime:
        """What its holder has abandoned goes before all else."""
        return _LONG_AGO if self.holder or not self.due_at else self.due_at


@dataclass(frozen=True)
class Lease:
    kind: str
    target: int
    fence: int


class LeaseLost(PagefaultError):
    """Another process took the work over, and will finish it."""


@dataclass(frozen=True)
class WorkKind:
    """How one kind of work is done, and what its targets are."""

    handle: Callable[[Lease], None]
    """Does one piece, and releases its lease."""
    target: type[Table] | None = None
    """The table that a target is the id of, so that an agent's work can go with the agent. Work
    that only clears things away belongs to no agent, and has none."""
    agents_of: Callable[[Collection[int]], dict[int, int]] | None = None
    """For work that someone waits for: the agent of each target. It may use all of a worker's
    threads, and agents take turns at them."""
    after_setback: Callable[[list[int]], None] | None = None
    """Called once the clock has gone back, with the targets that were timed before it did."""
    recurs: bool = False
    """Doing it may make it due again."""
    workers_only: bool = False
    """`run_pending` leaves it alone."""


class WorkQueue:
    """Work is pending while it is due, or while its holder has stopped without releasing it."""

    def __init__(self, db: Database, clock: Clock, lease_seconds: float = LEASE_SECONDS) -> None:
        self.lease_seconds = lease_seconds
        self.kinds: dict[str, WorkKind] = {}
        self._db = db
        self._clock = clock
        self._held: set[Lease] = set()
        self._of_parents: set[Lease] = set()
        self._become_holder()
        forks.in_child(self._become_holder)

    def _become_holder(self) -> None:
        """A forked child is another holder, and leaves its parent's work alone."""
        self._me = f"{os.getpid()} {uuid4().hex[:8]} {_machine()}"
        self._of_parents, self._held = self._of_parents | self._held, set()
        self._taking: list[tuple[str, int]] = []
        """What may be ours in the store already, a moment before it is in `_held`."""
        self._listeners: list[Callable[[str, int], None]] = []
        self._closing = threading.Event()
        self._not_renewing = threading.Lock()

    def register(self, kinds: Mapping[str, WorkKind]) -> None:
        """Have this process's workers do these kinds of work, by their stored names."""
        self.kinds.update(kinds)

    def schedule(self, kind: str, target: int, at: datetime | None = None) -> None:
        """Make the work due at `at`, or now, unless it is due sooner already."""
        at = at or self._clock.now()
        # It locks the row even if it leaves it as it is, so a claim waits for this write to end.
        with self._db.write_in() as session:
            self._db.run(_MAKE_DUE, k=kind, t=target, at=at, now=self._clock.now())
            if self._listeners and at <= self._clock.now():
                event.listen(session, "after_commit", lambda _: self._announce(kind, target))

    @contextmanager
    def announcing(self, listener: Callable[[str, int], None]) -> Iterator[None]:
        """Tell it the kind and target of the work that this process makes due."""
        (listeners := self._listeners).append(listener)
        try:
            yield
        finally:
            listeners.remove(listener)

    def drop(self, kind: str, target: int) -> None:
        """Forget work whose target is gone for good."""
        with self._db.write_in(lanes.work(kind, target)) as session:
            session.exec(delete(WorkRow).filter_by(kind=kind, target=target))

    def drop_all(self, agent_id: int, scopes: Collection[int]) -> None:
        """Forget the work of an agent that is about to be deleted, and that of its scopes."""
        with self._db.write() as session:
            for of_a_kind in self._work_of(agent_id, scopes):
                session.exec(delete(WorkRow).where(of_a_kind))

    def revoke_leases(self, agent_id: int) -> None:
        """Refuse all further writes of those who are at work for an agent, in any process. The
        work is due again at once, and is taken up from what is stored."""
        now, held = self._clock.now(), update(WorkRow).where(col(WorkRow.holder).is_not(None))
        revoked = held.values(fence=_FENCE + 1, holder=None, due_at=now, set_at=now)
        with self._db.write() as session:
            for of_a_kind in self._work_of(agent_id, ()):
                session.exec(revoked.where(of_a_kind))

    def pending(
        self, kinds: Collection[str], limit: int = 1_000, by: datetime | None = None
    ) -> list[tuple[str, int]]:
        """Kinds and targets, the longest waiting first, of what is due `by` then, or now."""
        return list(self._pending(kinds, limit, by or self._clock.now()))

    def pending_of_each(self, kinds: Collection[str]) -> dict[tuple[str, int], int]:
        """The front of every kind's line, so that the backlog of one hides no other. By kind and
        target, it gives how often the work has been claimed."""
        most, now = 2 * limits.QUEUED_CONVERSATIONS, self._clock.now()
        found = self._pending(kinds, most, now)
        if len(found) < most or len(kinds) == 1:
            return found
        [(longest, _)] = Counter(kind for kind, _ in found).most_common(1)
        return self._pending([longest], most, now) | self.pending_of_each(set(kinds) - {longest})

    def recover_from_setback(self) -> None:
        """If the clock has gone back, let each wait count from now, and not from its old time."""
        if not self._db.first(_SET_AFTER, after=self._clock.now() + _SKEW):
            return
        with self._db.write() as session:
            now = self._clock.now()
            for row in (rows := self._db.rows(_SET_AFTER, after=now + _SKEW)):
                if row.due_at and row.set_at:
                    row.due_at = min(row.due_at, now + max(row.due_at - row.set_at, timedelta(0)))
                row.set_at = now
            session.flush()
            for name, kind in self.kinds.items():
                if kind.after_setback:
                    kind.after_setback([row.target for row in rows if row.kind == name])

    def agents_of(self, work: Collection[tuple[str, int]]) -> dict[tuple[str, int], int]:
        """By kind and target, the agent of each piece that someone waits for."""
        return {
            (name, target): agent_id
            for name, kind in self.kinds.items()
            if kind.agents_of
            for target, agent_id in kind.agents_of([id for of, id in work if of == name]).items()
        }

    def has_worker(self) -> bool:
        return self.count_held(WORKERS) > 0

    def fences(self, kind: str, targets: Collection[int]) -> dict[int, int]:
        """By target, how often the work has been claimed."""
        return dict(self._db.rows(_FENCES, k=kind, ids=targets))

    def count_held(self, kind: str) -> int:
        """How many pieces of this kind live processes have."""
        held = self._db.rows(_HELD_OF_KIND, k=kind)
        return sum(not self._is_free(kind, target, _State(*state)) for _, target, *state in held)

    def is_held(self, kind: str, target: int) -> bool:
        """Whether a live process has the work."""
        return not self._is_free(kind, target, self._stored(kind, target) or _State())

    def due_at(self, kind: str, target: int) -> datetime | None:
        return (self._stored(kind, target) or _State()).due_at

    def is_resting(self, kind: str, target: int) -> bool:
        """Whether nobody has the work, and nobody is about to take it."""
        return not (self._stored(kind, target) or _State()).is_pending(self._clock.now())

    def claim(self, kind: str, target: int, *, if_pending: bool = False) -> Lease | None:
        """Take the work unless someone has it, even if it is not due. Release it when done."""
        # What was found pending is nearly always still free. Other callers may be polling, and
        # look first, so that they keep no writer waiting.
        lease = if_pending and self._take(_TAKE_IF_DUE, kind, target, by=self._clock.now())
        while not lease:
            state = self._stored(kind, target)
            if if_pending and not (state and state.is_pending(self._clock.now())):
                return None
            if not state:
                with self._db.write_in():
                    self._db.run(_ADD, k=kind, t=target)
            elif self._is_free(kind, target, state):
                seen = {"f": state.fence, "h": state.holder or "", "lapsed": state.lapsed}
                lease = self._take(_TAKE_IF_UNCHANGED, kind, target, **seen)
            else:
                return None
        return lease

    @contextmanager
    def fenced(self, lease: Lease, *held: str) -> Iterator[Session]:
        """A write that commits only if nobody has taken the work over, and that nobody can take
        it from meanwhile. It holds the lanes that are given, or else the whole store."""
        own = lanes.work(lease.kind, lease.target)
        with self._db.write_in(*held, own) if held else self._db.write() as session:
            state = self._stored(lease.kind, lease.target)
            if not state or state.fence != lease.fence or self._is_left(lease):
                raise LeaseLost("Another process has taken this work over. It will finish it.")
            yield session

    def release(self, lease: Lease, again: datetime | None = None) -> None:
        """If the store cannot be written, the lease lapses by itself."""
        try:
            with suppress(PagefaultError), self._lane_of(lease) if again else nullcontext():
                if self._change(lease, holder=None) and again:
                    self.schedule(lease.kind, lease.target, again)
        finally:
            self._held.discard(lease)

    def put_off(self, lease: Lease, until: datetime) -> None:
        """Release work that has failed, and have it due no sooner, so that nobody spins on it."""
        with suppress(PagefaultError), self._lane_of(lease):
            self._change(lease, holder=None, due_at=until, set_at=self._clock.now())
        self._held.discard(lease)

    @property
    def closed(self) -> bool:
        return self._closing.is_set()

    def close(self) -> None:
        self._closing.set()
        for lease in list(self._held):
            self.release(lease, again=self._clock.now())

    def _work_of(self, agent_id: int, scopes: Collection[int]) -> Iterator[ColumnElement[bool]]:
        """A condition for each kind. Joined by OR, they would have PostgreSQL read the whole queue
        while every agent waits."""
        for name, kind in self.kinds.items():
            if kind.target:
                ids = select(sql_table(kind.target).c.id).where(
                    owned(kind.target, agent_id, scopes)
                )
                yield (col(WorkRow.kind) == name) & _TARGET.in_(ids)

    def _pending(
        self, kinds: Collection[str], most: int, by: datetime
    ) -> dict[tuple[str, int], int]:
        rows = self._db.rows(_held_or_due(*sorted(kinds)), by=by, most=most)
        pieces = ((kind, target, _State(*state)) for kind, target, *state in rows)
        free = [piece for piece in pieces if self._is_free(*piece)]
        free.sort(key=lambda piece: piece[2].pending_since)
        return {(kind, target): state.fence for kind, target, state in free[:most]}

    def _stored(self, kind: str, target: int) -> _State | None:
        return next((_State(*row) for row in self._db.rows(_STATE, k=kind, t=target)), None)

    def _take(self, statement: Executable, kind: str, target: int, **given: object) -> Lease | None:
        this = {"k": kind, "t": target, "lane": lanes.work(kind, target)}
        mine = {"me": self._me, "seconds": self.lease_seconds}
        (taking := self._taking).append((kind, target))
        try:
            for fence in self._db.run_alone(statement, **this, **mine, **given):
                if self._not_renewing.acquire(blocking=False):
                    threading.Thread(target=self._renew, daemon=True).start()
                self._held.add(lease := Lease(kind, target, fence))
                return lease
            return None
        finally:
            taking.remove((kind, target))

    def _change(self, lease: Lease, **fields: object) -> bool:
        this = {"k": lease.kind, "t": lease.target, "f": lease.fence}
        return not self._is_left(lease) and bool(self._db.run_alone(_CHANGE_MINE, **this, **fields))

    def _lane_of(self, lease: Lease) -> AbstractContextManager[object]:
        return self._db.write_in(lanes.work(lease.kind, lease.target))

    def _is_left(self, lease: Lease) -> bool:
        return bool(self._of_parents) and lease in self._of_parents

    def _announce(self, kind: str, target: int) -> None:
        for listener in list(self._listeners):
            listener(kind, target)

    def _is_free(self, kind: str, target: int, state: _State) -> bool:
        if state.holder == self._me:
            is_taken = (kind, target) in self._taking
            return not is_taken and Lease(kind, target, state.fence) not in self._held
        return state.holder is None or state.lapsed or _has_died(state.holder)

    def _renew(self) -> None:
        while not self._closing.wait(self.lease_seconds / 3):
            if leases := frozenset(self._held):
                with suppress(PagefaultError):
                    self._db.run_alone(_renewal(leases), me=self._me, seconds=self.lease_seconds)


def void_leases(session: Session) -> None:
    """In a copy of a store, which no holder knows of: the work that was under way is due again."""
    held = update(WorkRow).where(col(WorkRow.holder).is_not(None))
    session.exec(held.values(holder=None, held_until=0.0, due_at=_LONG_AGO))


@lru_cache
def _held_or_due(*kinds: str) -> Any:
    """One statement, so that work which changes hands meanwhile is seen just once."""
    wanted = (_KIND + "").in_(kinds)
    return union_all(_HELD.where(wanted), _DUE.where(wanted).subquery().select())


@lru_cache(1)
def _renewal(leases: frozenset[Lease]) -> Executable:
    """One that another write is changing waits for the next round, and keeps no other waiting."""
    renewable = (
        select(_KIND, _TARGET)
        .where(bindparam("me") == _HOLDER)
        .where(tuple_(_KIND, _TARGET, _FENCE).in_([astuple(lease) for lease in leases]))
        .with_for_update(skip_locked=True)
    )
    return update(WorkRow).where(tuple_(_KIND, _TARGET).in_(renewable)).values(_EXTENDED)


def _machine() -> str:
    # Machines may share a host name, and so may containers that cannot see each other's processes.
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{socket.gethostname()}/{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    return socket.gethostname()


def _has_died(holder: str) -> bool:
    """Spares a restart on the same machine the wait for the lease to lapse."""
    import psutil

    pid, _, machine = holder.split(" ", 2)
    try:
        return machine == _machine() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)

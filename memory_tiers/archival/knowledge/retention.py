"""What an agent may learn, and when and how much it then counts: importance, recency, use, fading
and expiry."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Literal, Self, get_args

from sqlalchemy import ColumnElement, and_, bindparam, exists, func, or_
from sqlmodel import col, select

from pagefault.foundation.database import Database
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.prepared import Bound, among
from pagefault.foundation.tables.columns import Instant
from pagefault.foundation.tables.knowledge import RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.terms import terms

Learnable = Literal["facts", "episodes", "reflections", "lessons", "core"]
EVERYTHING: tuple[Learnable, ...] = get_args(Learnable)

Period = tuple[datetime, datetime]
"""Its first moment, and the moment after its last."""

ORDINARY, VITAL = 3, 5
_DAYS_UNUSED = {1: 30, 2: 120, 3: 365, 4: 1_095}
"""By importance, how long an item lasts in automatic recall. What is vital never fades."""
_HALF_LIFE = timedelta(days=90)
_PLAN_PENALTY = 1.5
"""What holds comes before a plan that matches about as well."""
_ID, _FROM, _UNTIL = col(RetentionRow.id), col(RetentionRow.held_from), col(RetentionRow.held_until)
_AT, _START, _END = (bindparam(f"frame_{n}", type_=Instant) for n in ("at", "start", "end"))
_BY_ID = select(RetentionRow).where(among(_ID, "ids"))
_ANY = select(_ID).where(_ID.between(bindparam("low"), bindparam("high"))).limit(1)


@dataclass(frozen=True)
class LearningPolicy:
    """Each field is the agent's setting of that name."""

    learn: tuple[Learnable, ...] = EVERYTHING
    never_learn: tuple[str, ...] = ()
    lesson_archive: str | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**{f.name: settings[f.name] for f in fields(cls) if f.name in settings})

    def allows(self, kind: Learnable, text: str = "") -> bool:
        return kind in self.learn and not self.barred_topic(text)

    def check(self, kind: Learnable, text: str) -> None:
        if kind not in self.learn:
            raise PagefaultError(f"This agent learns no {kind}. Its setting learn decides that.")
        if topic := self.barred_topic(text):
            raise PagefaultError(f"This agent learns nothing about {topic!r}. See never_learn.")

    def barred_topic(self, text: str) -> str | None:
        held = set(terms(text)) if self.never_learn else set()
        return next((t for t in self.never_learn if set(terms(t) or [t]) <= held), None)


@dataclass(frozen=True)
class TimeFrame:
    """The time that a search answers for."""

    now: datetime
    as_of: datetime | None = None
    period: Period | None = None
    """A period that the query names. What held then is shown beside what holds now."""
    hides_faded: bool = False
    """Automatic recall does, and a search that someone asked for does not."""

    def hides(self) -> ColumnElement[bool]:
        """A condition on the retention table."""
        return Bound(_hides(*self._form), self._times).filled()

    def holds(self) -> ColumnElement[bool]:
        """For facts joined with their items: the states that hold, without plans and events."""
        return and_(~self.hides(), (self.as_of or self.now) >= _FROM, col(ItemRow.kind) == "fact")

    def shows(self) -> Bound:
        """A condition on the item table."""
        return Bound(_shows(*self._form), self._times)

    def weight(self, row: ItemRow, retention: RetentionRow) -> float:
        """Added to relevance. Most of it only decides between items that match about equally."""
        age = abs((self.as_of or self.now) - row.said_at)
        recency: float = 0.5 ** (age / _HALF_LIFE)
        use = retention.uses / (retention.uses + 3)
        importance = retention.importance - 1
        weight = 0.25 * importance + 0.5 * recency + 0.5 * use + self._period_bonus(row, retention)
        is_ahead = row.kind == "fact" and (retention.held_from or self.now) > self.now
        return weight - _PLAN_PENALTY * is_ahead

    def _period_bonus(self, row: ItemRow, retention: RetentionRow) -> float:
        """Outweighs the bonus that search gives to whatever was merely said in the period."""
        if not self.period or not retention.held_from or retention.held_from >= self.period[1]:
            return 0
        until = retention.held_from if row.kind == "event" else retention.held_until
        lasts = not until or until > self.period[0] or retention.held_from == self.period[0]
        return 6 if lasts else 0

    @property
    def _form(self) -> tuple[bool, bool, bool]:
        return bool(self.as_of), bool(self.period), self.hides_faded

    @property
    def _times(self) -> dict[str, datetime]:
        at = self.as_of or self.now
        start, end = self.period or (at, at)
        return {_AT.key: at, _START.key: start, _END.key: end}


@cache
def _hides(is_as_of: bool, has_period: bool, hides_faded: bool) -> ColumnElement[bool]:
    over = and_(_UNTIL.is_not(None), _UNTIL <= _AT)
    if is_as_of:
        over = or_(over, _FROM > _AT)
    elif has_period:
        over = and_(over, or_(_FROM.is_(None), _FROM >= _END, _UNTIL <= _START))
    reasons = [over, col(RetentionRow.expires_at) <= _AT]
    if hides_faded:
        reasons.append(col(RetentionRow.fades_at) <= _AT)
    return func.coalesce(or_(*reasons), False)


@cache
def _shows(*form: bool) -> ColumnElement[bool]:
    return ~exists().where(col(ItemRow.id) == _ID, _hides(*form)).correlate(ItemRow)


def check_importance(importance: int) -> None:
    if importance not in range(1, VITAL + 1):
        raise PagefaultError(f"importance must be a whole number from 1 to {VITAL}.")


def store(
    log: ItemLog,
    scope: int,
    row: ItemRow,
    importance: int = ORDINARY,
    expires_at: datetime | None = None,
) -> RetentionRow:
    """Append an item that is ranked by its importance, and that fades or expires."""
    check_importance(importance)
    with log.db.write() as session:
        log.append(scope, [row])
        session.flush()
        retention = RetentionRow(id=row.id, importance=importance, expires_at=expires_at)
        retention.fades_at = _fades_at(retention, row.stored_at)
        session.add(retention)
    return retention


def mark_used(log: ItemLog, ids: Iterable[int]) -> None:
    """Each use starts an item's fading afresh, and makes it slower."""
    with log.db.write():
        for retention in of(log.db, ids).values():
            retention.uses += 1
            retention.fades_at = _fades_at(retention, log.clock.now())


def of(db: Database, ids: Iterable[int]) -> dict[int, RetentionRow]:
    return {row.id: row for row in db.rows(_BY_ID, ids=ids)}


def any_in(db: Database, scopes: Sequence[int]) -> bool:
    """If not, a search can skip all of this."""
    ranges = ({"low": low, "high": high} for low, high in map(id_range, scopes))
    return any(db.first(_ANY, **each) for each in ranges)


def _fades_at(retention: RetentionRow, used_at: datetime) -> datetime | None:
    if retention.importance == VITAL:
        return None
    return used_at + timedelta(_DAYS_UNUSED[retention.importance] * math.log2(2 + retention.uses))

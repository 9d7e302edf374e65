"""The request for an erasure, and the journal that keeps it until it has been carried out."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from sqlmodel import Session, delete, select

from pagefault.foundation import limits
from pagefault.foundation.database import Database
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.erasure import DroppedErasureRow, ErasureRow
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.items.fields import When, optional_moment
from pagefault.runtime.work.queue import Lease, WorkQueue

ERASING = "erasing"
"""The kind of work whose target is a row of the journal."""

_UNFINISHED = select(ErasureRow.id)

_logger = logging.getLogger(__name__)


class Target(BaseModel, frozen=True, defer_build=True):
    """What a user asked to have erased: a text, a ref, a conversation, or else a source, a
    time range or both."""

    text: str | None = None
    ref: str | None = None
    source: str | None = None
    after: datetime | None = None
    before: datetime | None = None
    conversation: int | None = None

    def covers(self, when: datetime) -> bool:
        return (not self.after or self.after <= when) and (not self.before or when < self.before)

    @property
    def is_period(self) -> bool:
        return not (self.text or self.ref or self.source or self.conversation)


def checked_target(
    zone: ZoneInfo,
    now: datetime,
    text: str | None,
    ref: str | None,
    source: str | None,
    after: When | None,
    before: When | None,
) -> Target:
    target = Target(
        text=_given("text", text),
        ref=_given("ref", ref),
        source=_given("source", source),
        after=optional_moment(after, zone, now),
        before=optional_moment(before, zone, now),
    )
    ways = [target.text, target.ref, target.source or target.after or target.before]
    if sum(map(bool, ways)) != 1:
        raise PagefaultError(
            "Say what to forget in one way: by a text, by a ref, or by a source or time range."
        )
    if target.after and target.before and target.after >= target.before:
        raise PagefaultError("The time range is empty. Make `after` earlier than `before`.")
    if target.text and len(target.text) > limits.ERASED_CHARS:
        raise LimitError(
            f"A text to forget may have {limits.ERASED_CHARS:,} characters. "
            "Give a telling part of it, or the ref of the item that holds it."
        )
    if target.text and not any(c.isalnum() or not c.isascii() for c in target.text):
        raise PagefaultError("The text to forget is only punctuation. Give a word or a number.")
    return target


def _given(what: str, value: str | None) -> str | None:
    if value is None:
        return None
    if not (value := checked_text(f"The {what} to forget", value).strip()):
        raise PagefaultError(f"The {what} to forget is empty. Say what to erase.")
    return value


def finish_interrupted(db: Database, queue: WorkQueue, work: Callable[[Lease], None]) -> None:
    """Carry out the erasures that no live process is working on. `work` takes up all with one."""
    with db.read() as session:
        for notice in _dropped(session):
            _logger.warning("%s", notice)
    with leaving_unfinished():
        if lease := next(claim_interrupted(db, queue), None):
            work(lease)


def claim_interrupted(db: Database, queue: WorkQueue) -> Iterator[Lease]:
    for id in db.rows(_UNFINISHED):
        if lease := queue.claim(ERASING, id):
            yield lease


@contextmanager
def leaving_unfinished() -> Iterator[None]:
    """The store must open, and other erasures must end, all the same."""
    try:
        yield
    except Exception as error:
        _logger.warning("An erasure is unfinished, and waits for the next start. %s", error)


def review_dropped(db: Database, dismiss: bool) -> list[str]:
    """What to tell the user of the erasures that an upgrade could not finish."""
    with db.write() if dismiss else db.read() as session:
        notices = _dropped(session)
        if dismiss:
            session.exec(delete(DroppedErasureRow))
    return notices


def _dropped(session: Session) -> list[str]:
    rows = select(AgentRow.name, DroppedErasureRow.what).join(DroppedErasureRow)
    return [
        f"An erasure of {what} from {name!r} was cut short under an older release, and has not "
        "been finished, since it might take what was stored later. Nothing was erased. "
        "Run 'forget' again, or dismiss this with 'pagefault doctor --repair'."
        for name, what in session.exec(rows)
    ]

"""The work that an erasure may leave for later. Opening a store needs no more of erasure."""

import logging
from collections.abc import Callable

from sqlmodel import Session, delete, select

from pagefault.foundation.database import Database
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.erasure import DroppedErasureRow, ErasureRow
from pagefault.runtime.work.queue import Lease, WorkQueue

ERASING = "erasing"
"""The kind of work whose target is a row of the journal."""
REWRITING = "summary"
"""The kind of work whose target is a conversation with a void summary."""

_logger = logging.getLogger(__name__)


def finish_interrupted(db: Database, queue: WorkQueue, work: Callable[[Lease], None]) -> None:
    with db.read() as session:
        unfinished = session.exec(select(ErasureRow.id)).all()
        for notice in dropped(session):
            _logger.warning("%s", notice)
    for id in unfinished:
        try:
            if lease := queue.claim(ERASING, id):
                work(lease)
        except Exception as error:  # The store must open all the same.
            _logger.warning("An erasure is unfinished, and waits for the next start. %s", error)


def review_dropped(db: Database, dismiss: bool) -> list[str]:
    with db.write() if dismiss else db.read() as session:
        notices = dropped(session)
        if dismiss:
            session.exec(delete(DroppedErasureRow))
    return notices


def dropped(session: Session) -> list[str]:
    """What to tell the user of the erasures that an upgrade could not finish."""
    rows = select(AgentRow.name, DroppedErasureRow.what).join(DroppedErasureRow)
    return [
        f"An erasure of {what} from {name!r} was cut short under an older release, and has not "
        "been finished, since it might take what was stored later. Nothing was erased. "
        "Run 'forget' again, or dismiss this with 'pagefault doctor --repair'."
        for name, what in session.exec(rows)
    ]

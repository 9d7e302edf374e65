"""A picture in a chat is read in the background, so that search finds it: by OCR, and by the
agent's own model. A plain turn needs only this file. `reader` does the work."""

from dataclasses import dataclass

from pagefault.foundation.database import Database
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.pictures import images_of, note_unread
from pagefault.runtime.work.queue import WorkQueue

PICTURES = "pictures"
"""The kind of work whose target is a recall log with pictures that have not been read."""
TRIES = 5


def schedule_pictures(db: Database, queue: WorkQueue, scope: int, row: ItemRow) -> None:
    """Called in the transaction that stores the row. Old history is left for the user to ask for,
    since it may cost a great deal."""
    if row.parts and row.role == "user" and row.origin != "import" and images_of(row):
        note_unread(db, row, TRIES)
        queue.schedule(PICTURES, scope)


@dataclass
class PicturesRead:
    recognized: int = 0
    """How many pictures OCR has read."""
    described: int = 0
    waiting: int = 0
    """How many still lack a step that this machine and this model could do."""

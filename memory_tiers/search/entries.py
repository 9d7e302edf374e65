"""Writes the entry and the keywords of each searchable item."""

import zlib
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select
from sqlmodel import col

from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.search import EntryRow, VectorRow
from pagefault.memory_tiers.items import id_range, scope_of
from pagefault.memory_tiers.search import keywords
from pagefault.memory_tiers.search.terms import terms

PAUSE_SECONDS = 3 * 3600
_BATCH = 1000

_ID = col(EntryRow.id)
_INSERT = insert(EntryRow)
_PREVIOUS = (
    select(col(EntryRow.thread), col(EntryRow.sitting), col(EntryRow.second))
    .where(_ID.between(bindparam("low"), bindparam("high")))
    .order_by(_ID.desc())
    .limit(1)
)


def add(connection: Connection, rows: Sequence[ItemRow]) -> None:
    """Rows are of one scope, in the order of their ids."""
    scope = scope_of(rows[0].id)
    earlier = {"low": id_range(scope)[0], "high": rows[0].id - 1}
    previous = connection.execute(_PREVIOUS, earlier).first()
    last_thread, sitting, last_second = previous or (None, 0, 0)
    entries: list[dict[str, Any]] = []
    for row in rows:
        thread, second, found = _thread(row), int(row.said_at.timestamp()), terms(row.text)
        if thread is None or thread != last_thread or abs(second - last_second) > PAUSE_SECONDS:
            sitting = row.id
        last_thread, last_second = thread, second
        entries.append(
            {
                "id": row.id,
                "scope_id": scope,
                "thread": thread,
                "sitting": sitting,
                "second": second,
                "speaker": row.speaker,
                "role": row.role,
                "asks": row.text.rstrip().endswith(("?", "？", "؟")),
                "size": len(found),
                "terms": " ".join(found),
            }
        )
    connection.execute(_INSERT, entries)
    keywords.add(connection, [(entry["id"], entry["terms"]) for entry in entries])


def remove(connection: Connection, ids: Sequence[int]) -> None:
    for start in range(0, len(ids), _BATCH):
        batch = ids[start : start + _BATCH]
        gone = delete(EntryRow).where(_ID.in_(batch)).returning(_ID, col(EntryRow.terms))
        if entries := sorted((id, terms) for id, terms in connection.execute(gone)):
            keywords.remove(connection, entries)
        connection.execute(delete(VectorRow).where(col(VectorRow.id).in_(batch)))


def remove_scope(connection: Connection, scope: int) -> None:
    remove(connection, connection.scalars(select(_ID).where(_ID.between(*id_range(scope)))).all())


def _thread(row: ItemRow) -> int | None:
    if row.kind not in ("message", "chunk"):
        return None
    return zlib.crc32(str(row.conversation_id or row.source).encode())

"""Search entries. Each searchable item has one, which holds its terms and the features that ranking
reads. They are written with the item, together with its keywords."""

import re
import zlib
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, not_, select
from sqlmodel import Session, col

from pagefault.foundation import prepared
from pagefault.foundation.database import Database
from pagefault.foundation.prepared import among
from pagefault.foundation.tables.memory import ItemRow, ScopeRow
from pagefault.foundation.tables.search import SearchEntryRow, VectorRow
from pagefault.memory_tiers.items.item import ends_of, id_range, in_scopes, scope_of, thread_of
from pagefault.memory_tiers.search import passages, questions, watermarks
from pagefault.memory_tiers.search.filters import Filters, passing
from pagefault.memory_tiers.search.keywords import SqliteKeywords, keyword_index
from pagefault.memory_tiers.search.terms import terms

SITTING_SECONDS = 3 * 3600
"""A sitting is a run of messages in one conversation with no pause longer than this."""
AS_NEEDED: dict[str, Any] = {"stream_results": True}
"""PostgreSQL's driver would otherwise fetch all rows before it gives the first."""
_BATCH = 1000
# After a word in lower case, which leaves out the start of a sentence and "Thanks, Sam".
_NAME = re.compile(r'\b[a-z]+ (?!I\b)[A-ZÀ-Þ"“]')

_ID = col(SearchEntryRow.id)
# The assistant's later words repeat old values as often as they bring new ones. In a chat between
# two people, though, one of them has its role, and a name.
_ROLE = func.coalesce(SearchEntryRow.role, "user")
_IS_NAMED = col(SearchEntryRow.speaker).is_not(None)
BY_A_PERSON = (_ROLE == "user") | ((_ROLE == "assistant") & _IS_NAMED)
TEXTS = (
    select(_ID, col(ItemRow.speaker), col(ItemRow.kind), col(ItemRow.role))
    .add_columns(func.substr(ItemRow.text, 1, passages.LONGEST_TEXT))
    .join(ItemRow, col(ItemRow.id) == _ID)
)
"""Each entry with what it takes to cut its item into passages."""
_INSERT = insert(SearchEntryRow)
_DELETE = delete(SearchEntryRow).returning(_ID, col(SearchEntryRow.terms))
_PLACE = col(SearchEntryRow.place)
_PREVIOUS = (
    select(
        _PLACE, *map(col, (SearchEntryRow.thread, SearchEntryRow.sitting, SearchEntryRow.second))
    )
    .where(_ID.between(bindparam("low"), bindparam("high")))
    .order_by(_ID.desc())
    .limit(1)
)

_SCOPE = col(ScopeRow.id)
_SCOPES = select(_SCOPE).where(among(_SCOPE, "scopes"))
_IN_SCOPE = _ID.between(*ends_of(_SCOPE))
_EXTENTS = _SCOPES.add_columns(
    *(
        select(column).where(_IN_SCOPE).order_by(order).limit(1).scalar_subquery()
        for column in (_ID, _PLACE)
        for order in (_ID, _ID.desc())
    )
)
# Not EXISTS, which PostgreSQL may turn into a join that reads every scope's entries.
_OUTSIDE = select(_ID).where(_IN_SCOPE, not_(among(_ID, "ids"))).order_by(_ID).limit(1)
_WITH_OTHERS: Any = _SCOPES.where(_OUTSIDE.scalar_subquery().is_not(None))


class Extent(NamedTuple):
    scope: int
    first: int
    last: int
    size: int
    """Counts removed entries too, since a true count would read them all."""


def is_searchable(row: ItemRow) -> bool:
    # Summaries, notices and recalled text only repeat memory, and would crowd it out.
    # A skill has old versions, and is offered by its description.
    return row.origin != "runtime" and row.kind != "skill" and bool(row.text.strip())


def add(connection: Connection, rows: Sequence[ItemRow]) -> None:
    """Rows are of one scope, in the order of their ids."""
    scope = scope_of(rows[0].id)
    previous = prepared.rows(connection, _PREVIOUS, low=id_range(scope)[0], high=rows[0].id - 1)
    last_place, last_thread, sitting, last_second = previous[0] if previous else (0, None, 0, 0)
    entries: list[dict[str, Any]] = []
    for place, row in enumerate(rows, last_place + 1):
        thread, second, found = _thread(row), int(row.said_at.timestamp()), terms(row.text)
        if thread is None or thread != last_thread or abs(second - last_second) > SITTING_SECONDS:
            sitting = row.id
        last_thread, last_second = thread, second
        entries.append(
            {
                "id": row.id,
                "scope_id": scope,
                "place": place,
                "thread": thread,
                "sitting": sitting,
                "second": second,
                "speaker": row.speaker,
                "role": row.role,
                "asks": questions.ends_with_one(row.text),
                "size": len(found),
                "names": len(_NAME.findall(row.text, 0, 2000)),
                "terms": " ".join(found),
            }
        )
    connection.execute(_INSERT, entries)
    keyword_index(connection).add([(entry["id"], entry["terms"]) for entry in entries])


def remove(connection: Connection, ids: Sequence[int]) -> None:
    for start in range(0, len(ids), _BATCH):
        batch = ids[start : start + _BATCH]
        gone = connection.execute(_DELETE.where(_ID.in_(batch)))
        if entries := sorted((id, terms) for id, terms in gone):
            keyword_index(connection).remove(entries)
        connection.execute(delete(VectorRow).where(col(VectorRow.id).in_(batch)))


def remove_scope(connection: Connection, scope: int) -> None:
    watermarks.void_vectors(connection, scope)
    remove(connection, connection.scalars(select(_ID).where(_ID.between(*id_range(scope)))).all())


def rebuild(session: Session) -> None:
    connection = session.connection()
    connection.execute(delete(SearchEntryRow))
    keyword_index(connection).clear()
    for scope in session.scalars(select(col(ScopeRow.id))).all():
        items = select(ItemRow).where(in_scopes(scope))
        ordered = items.order_by(col(ItemRow.id)).execution_options(yield_per=_BATCH)
        for batch in session.scalars(ordered).partitions():
            if rows := [row for row in batch if is_searchable(row)]:
                add(connection, rows)


def purge_keywords(db: Database) -> None:
    """Leave no word of removed entries in the keyword index, in writes that are short."""
    if db.path is None:  # PostgreSQL's index never held a word.
        return
    with db.write_and_rest() as session:
        keywords = SqliteKeywords(connection := session.connection())
        if unfinished := keywords.start_purge():
            unfinished = keywords.continue_purge()
        else:
            keywords.clear()
            stored = connection.execute(select(_ID, col(SearchEntryRow.terms)).order_by(_ID))
            for batch in stored.partitions(_BATCH):
                keywords.add([(id, terms) for id, terms in batch])
    while unfinished:
        with db.write_and_rest() as session:
            unfinished = SqliteKeywords(session.connection()).continue_purge()


def are_whole(session: Session) -> bool:
    """Whether each searchable item has its entry, and each entry its keywords."""
    unlisted = select(ItemRow).where(
        col(ItemRow.origin) != "runtime", ~select(_ID).where(col(ItemRow.id) == _ID).exists()
    )
    with session.scalars(unlisted.execution_options(yield_per=_BATCH)) as rows:
        if any(map(is_searchable, rows)):
            return False
    worded = session.scalar(select(func.count()).where(col(SearchEntryRow.terms) != ""))
    return worded == keyword_index(session.connection()).count()


def extents(connection: Connection, scopes: Sequence[int]) -> list[Extent]:
    """Of those that have entries, in the same order."""
    found = {
        scope: Extent(scope, first, last, last_place - first_place + 1)
        for scope, first, last, first_place, last_place in prepared.rows(
            connection, _EXTENTS, scopes=scopes
        )
        if first
    }
    return [found[scope] for scope in scopes if scope in found]


def holding_others(db: Database, scopes: Sequence[int], exclude: Collection[int]) -> list[int]:
    """Those of the scopes that have any entry but these."""
    found = db.rows(_WITH_OTHERS, scopes=scopes, ids=exclude)
    return [scope for scope in scopes if scope in found]


def newest(
    connection: Connection, scopes: Sequence[int], filters: Filters, count: int
) -> list[int]:
    second = col(SearchEntryRow.second)
    listed = select(second, _ID).where(*passing(_ID, filters.conditions()))
    # So that the index leads straight to a day long past.
    if filters.after:
        listed = listed.where(second >= int(filters.after.timestamp()))
    if filters.before:
        listed = listed.where(second <= int(filters.before.timestamp()))
    listed = listed.order_by(second.desc(), _ID.desc()).execution_options(**AS_NEEDED)
    found: list[tuple[int, int]] = []
    for scope in scopes:
        with connection.execute(listed.where(col(SearchEntryRow.scope_id) == scope)) as rows:
            found += islice(((when, id) for when, id in rows), count)
    return [id for _, id in sorted(found, reverse=True)[:count]]


def _thread(row: ItemRow) -> int | None:
    if row.kind not in ("message", "chunk"):
        return None
    return zlib.crc32(thread_of(row).encode())

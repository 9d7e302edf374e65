"""The owner of the table of mentions. It is written with the items, like their keywords."""

import json
import zlib
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    Connection,
    String,
    bindparam,
    delete,
    exists,
    func,
    insert,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.orm import aliased
from sqlmodel import Session, col

from pagefault.foundation import lanes
from pagefault.foundation.database import Database
from pagefault.foundation.tables.knowledge import MentionRow
from pagefault.foundation.tables.memory import ItemRow, ScopeRow
from pagefault.memory_tiers.items.item import id_range, inline, item_id, scope_of, sequence_of
from pagefault.memory_tiers.search.links.mentions import Role, document_of, named_in, titles_of

COMMON = 40
"""No more passages than this are read for one key, so a name that is everywhere costs little."""
_BATCH = 1000

_ID, _KEY, _IS_TITLE = col(MentionRow.id), col(MentionRow.key), col(MentionRow.is_title)
_IN_SCOPE = col(MentionRow.scope_id) == bindparam("scope")
_UNLINKED = select(col(ScopeRow.unlinked)).where(col(ScopeRow.id) == bindparam("scope"))


class Holder(NamedTuple):
    """A passage that has a key."""

    key: str
    id: int
    role: int
    document: int
    name: str


def document_number(row: ItemRow) -> int:
    return zlib.crc32(document_of(row).encode())


def add(connection: Connection, chunks: Sequence[ItemRow]) -> None:
    mentions = [
        {
            "scope_id": scope_of(row.id),
            "is_title": role >= Role.HEADING,
            "key": key,
            "id": row.id,
            "name": name,
            "role": int(role),
            "document": document,
        }
        for row in chunks
        for document in [document_number(row)]
        for key, name, role in (*titles_of(row), *named_in(row.text, document_of(row)))
    ]
    if mentions:
        connection.execute(insert(MentionRow), mentions)


def remove(connection: Connection, ids: Collection[int]) -> None:
    connection.execute(delete(MentionRow).where(_ID.in_(inline(ids))))


def rebuild(session: Session) -> None:
    session.execute(delete(MentionRow))
    chunks = select(ItemRow).filter_by(kind="chunk").execution_options(yield_per=_BATCH)
    for batch in session.scalars(chunks).partitions():
        add(session.connection(), batch)
    session.execute(update(ScopeRow).values(unlinked=0))


def catch_up(db: Database, scope: int) -> bool:
    """Link a batch of the passages that were stored without links. False if there were none."""
    if not any(db.rows(_UNLINKED, scope=scope)):
        return False
    with db.write_in(lanes.scope(scope)) as session:
        last, id = session.scalar(_UNLINKED, {"scope": scope}) or 0, col(ItemRow.id)
        older = select(ItemRow).where(id.between(item_id(scope, 0), item_id(scope, last)))
        batch = older.filter_by(kind="chunk").order_by(id.desc()).limit(_BATCH)
        rows = session.scalars(batch).all()
        remove(session.connection(), [row.id for row in rows])
        add(session.connection(), rows)
        left = sequence_of(rows[-1].id) - 1 if len(rows) == _BATCH else 0
        session.execute(update(ScopeRow).filter_by(id=scope).values(unlinked=left))
    return True


def holders(
    connection: Connection, scope: int, keys: Collection[str], *, titles: bool
) -> list[Holder]:
    """For each key, the first `COMMON` passages that go by it, or else that name it."""
    wanted = {"keys": json.dumps(list(keys)), "titles": titles, "last": id_range(scope)[1]}
    rows = connection.execute(_holders(connection.dialect.name), {"scope": scope, **wanted})
    return list(map(Holder._make, rows.all()))


def beginning_titles(connection: Connection, scope: int, starts: Collection[str]) -> list[str]:
    """Those of these words with which some title begins."""
    wanted = {"scope": scope, "keys": json.dumps(list(starts))}
    return list(connection.scalars(_beginning(connection.dialect.name), wanted).all())


def among(
    connection: Connection, ids: Collection[int], keys: Collection[str], *, titles: bool
) -> list[Holder]:
    """Like `holders`, but of these passages, however common the keys are."""
    wanted = {"ids": list(ids), "keys": list(keys), "titles": titles}
    return list(map(Holder._make, connection.execute(_AMONG, wanted).all()))


def all_holders(
    connection: Connection, scopes: Collection[int], keys: Collection[str], limit: int
) -> list[Holder]:
    """The passages that go by the keys, and then those that name them."""
    found = _FIELDS.where(*_in(scopes), _KEY.in_(keys)).order_by(_IS_TITLE.desc(), _ID)
    return list(map(Holder._make, connection.execute(found.limit(limit)).all()))


def holders_within(
    connection: Connection, runs: Sequence[list[int]], key: str, limit: int
) -> list[int]:
    """The ids of the first passages of one document that have the key."""
    inside = or_(*(_ID.between(first, last) for first, last in runs[:200]))
    found = select(_ID).where(*_in([scope_of(runs[0][0])]), key == _KEY, inside)
    return list(connection.scalars(found.distinct().order_by(_ID).limit(limit)))


def names_from(
    connection: Connection, scopes: Collection[int], start: str, limit: int
) -> list[str]:
    """A spelling for each key that begins so, titles first."""
    names = select(func.min(MentionRow.name)).where(
        _KEY.between(start, f"{start}\U0010ffff"), ~_KEY.contains("/")
    )
    first = names.group_by(_KEY).order_by(_KEY).limit(limit)
    parts = (first.filter_by(scope_id=id, is_title=of) for of in (True, False) for id in scopes)
    return [name for part in parts for name in connection.scalars(part)]


def keys_within(connection: Connection, runs: Sequence[list[int]]) -> list[tuple[str, str, bool]]:
    """The keys that a document has most, each with a spelling and whether it is a title."""
    inside = _ID.between(runs[0][0], runs[-1][1]) & or_(*(_ID.between(a, b) for a, b in runs[:200]))
    keys = select(_KEY, func.min(MentionRow.name), _IS_TITLE).where(inside)
    most = keys.group_by(_KEY, _IS_TITLE).order_by(func.count().desc(), _KEY).limit(_BATCH)
    return [(key, name, is_title) for key, name, is_title in connection.execute(most)]


def _in(scopes: Collection[int]) -> tuple[Any, ...]:
    """Naming both values lets the primary key serve."""
    return col(MentionRow.scope_id).in_(scopes), _IS_TITLE.in_([True, False])


_FIELDS = select(*(getattr(MentionRow, field) for field in Holder._fields))
_HOLDERS = _FIELDS.where(bindparam("titles") == _IS_TITLE)
_AMONG = _HOLDERS.where(
    _ID.in_(bindparam("ids", expanding=True)), _KEY.in_(bindparam("keys", expanding=True))
)


def _listed(dialect: str) -> Any:
    """The keys as a column, so that one statement serves any number of them."""
    keys = bindparam("keys", type_=String)
    if dialect == "sqlite":
        return func.json_each(keys).table_valued("value").c.value
    return func.json_array_elements_text(func.json(keys)).table_valued("value").c.value


@cache
def _holders(dialect: str) -> Any:
    key, other = _listed(dialect), aliased(MentionRow)
    same = select(col(other.id)).filter_by(
        scope_id=bindparam("scope"), is_title=bindparam("titles"), key=key
    )
    last = same.order_by(col(other.id)).offset(COMMON - 1).limit(1).correlate(key.table)
    within = func.coalesce(last.scalar_subquery(), bindparam("last")) >= _ID
    return _HOLDERS.where(_IN_SCOPE, key == _KEY, within)


@cache
def _beginning(dialect: str) -> Any:
    start = _listed(dialect)
    # No key has a character between a space and "!".
    begins = (start <= _KEY, start.concat("!") > _KEY)
    return select(start).where(exists().where(_IN_SCOPE, true() == _IS_TITLE, *begins))

"""The owner of the table of mentions. It is written with the items, like their keywords."""

import json
import math
import zlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlmodel
from sqlalchemy import (
    Connection,
    String,
    bindparam,
    delete,
    func,
    insert,
    or_,
    select,
    text,
    true,
    update,
)
from sqlmodel import Session, col

from pagefault.foundation import lanes, prepared
from pagefault.foundation.database import Database
from pagefault.foundation.tables.knowledge import MentionRow
from pagefault.foundation.tables.memory import ItemRow, ScopeRow
from pagefault.memory_tiers.items.item import id_range, inline, item_id, scope_of, sequence_of
from pagefault.memory_tiers.search.links.mentions import Role, document_of, named_in, titles_of

COMMON = 24
"""No more passages than this are read for one key, so a name that is everywhere costs little."""
_BATCH = 1000
BATCHES_WHILE_WAITING = 5
"""What a read catches up on, in a second or two."""

_ID, _KEY, _IS_TITLE = col(MentionRow.id), col(MentionRow.key), col(MentionRow.is_title)
_UNLINKED = sqlmodel.select(ScopeRow.unlinked).where(col(ScopeRow.id) == bindparam("scope"))


class Holder(NamedTuple):
    """A passage that has a key."""

    key: str
    id: int
    role: int
    document: int
    name: str

    @property
    def is_title(self) -> bool:
        return self.role >= Role.HEADING


_FIELDS = select(*(getattr(MentionRow, field) for field in Holder._fields))
_SAME = (
    col(MentionRow.scope_id) == bindparam("scope"),
    true() == _IS_TITLE,
    bindparam("key") == _KEY,
    col(MentionRow.document) == bindparam("document"),
)
_LAST = select(_ID).where(*_SAME).order_by(_ID.desc()).limit(1)
_OF_ITEMS = _FIELDS.where(prepared.among(_ID, "ids"))
_AMONG = _FIELDS.where(*_SAME, prepared.among(_ID, "ids"))

# Written out, since each must go key by key, and a planner would rather read the whole scope.
_OF_KEY = "scope_id = :scope AND is_title = :titles AND m.key = k.value"
_HOLDERS = {
    "sqlite": text(
        f"""SELECT m.key, m.id, role, document, name
        FROM json_each(:keys) k CROSS JOIN entity_mention m WHERE {_OF_KEY} AND m.id <= coalesce(
            (SELECT id FROM entity_mention m WHERE {_OF_KEY} ORDER BY id LIMIT 1 OFFSET :most - 1),
            :last)"""
    ).columns(*_FIELDS.selected_columns),
    "postgresql": text(
        f"""SELECT h.* FROM json_array_elements_text(CAST(:keys AS json)) k(value), LATERAL (
            SELECT key, id, role, document, name FROM entity_mention m
            WHERE {_OF_KEY} AND id <= :last ORDER BY id LIMIT :most) h"""
    ).columns(*_FIELDS.selected_columns),
}
_KEYS = {
    "sqlite": "json_each(:keys) k",
    "postgresql": "json_array_elements_text(CAST(:keys AS json)) k(value)",
}
# No key has a character between a space and "!".
_BEGINNING = {
    dialect: text(
        f"""SELECT value FROM {keys} WHERE (
            SELECT 1 FROM entity_mention m WHERE scope_id = :scope AND is_title = true
            AND m.key >= k.value AND m.key < k.value || '!' LIMIT 1) = 1"""
    ).columns(value=String)
    for dialect, keys in _KEYS.items()
}
_ALIASES = {
    dialect: text(
        f"""SELECT n.key, other.name FROM {keys}
        CROSS JOIN entity_name n CROSS JOIN entity_name other
        WHERE n.scope_id = :scope AND n.key = k.value AND other.entity = n.entity
        AND other.id != n.id ORDER BY other.id"""
    ).columns(key=String, name=String)
    for dialect, keys in _KEYS.items()
}


def document_number(scope: int, name: str) -> int:
    return item_id(scope, zlib.crc32(name.encode()))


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
        for document in [document_number(scope_of(row.id), document_of(row))]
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


def catch_up(db: Database, scope: int, batches: float = math.inf) -> None:
    """Link the passages that were stored before there were links, the newest first."""
    while batches > 0 and any(db.rows(_UNLINKED, scope=scope)):
        batches -= 1
        with db.write_in(lanes.scope(scope)) as session:
            last, id = session.scalar(_UNLINKED, {"scope": scope}) or 0, col(ItemRow.id)
            older = select(ItemRow).where(id.between(item_id(scope, 0), item_id(scope, last)))
            batch = older.filter_by(kind="chunk").order_by(id.desc()).limit(_BATCH)
            rows = session.scalars(batch).all()
            # An erasure may have rewritten some, with their links.
            remove(session.connection(), [row.id for row in rows])
            add(session.connection(), rows)
            left = sequence_of(rows[-1].id) - 1 if len(rows) == _BATCH else 0
            session.execute(update(ScopeRow).filter_by(id=scope).values(unlinked=left))


def holders(
    connection: Connection, scope: int, keys: Collection[str], *, titles: bool
) -> list[Holder]:
    """For each key, the first `COMMON` passages that go by it, or else that name it."""
    wanted = {"keys": json.dumps(list(keys)), "titles": titles, "last": id_range(scope)[1]}
    statement = _HOLDERS[connection.dialect.name]
    rows = prepared.rows(connection, statement, scope=scope, most=COMMON, **wanted)
    return list(map(Holder._make, rows))


def of_items(connection: Connection, ids: Collection[int]) -> list[Holder]:
    """Every key that these passages have."""
    return list(map(Holder._make, prepared.rows(connection, _OF_ITEMS, ids=ids)))


def beginning_titles(connection: Connection, scope: int, starts: Collection[str]) -> list[str]:
    """Those of these words with which some title begins."""
    wanted = {"scope": scope, "keys": json.dumps(list(starts))}
    return prepared.rows(connection, _BEGINNING[connection.dialect.name], **wanted)


def aliases(connection: Connection, scope: int, names: Collection[str]) -> list[tuple[str, str]]:
    """Each of these casefolded names with each other name that facts give the same entity."""
    wanted = {"scope": scope, "keys": json.dumps(list(names))}
    return prepared.rows(connection, _ALIASES[connection.dialect.name], **wanted)


def span(connection: Connection, title: Holder) -> tuple[int, int]:
    """From this passage to the last of its document that goes by the same title."""
    last = prepared.rows(connection, _LAST, **_same(title))
    return title.id, last[0] if last else title.id


def among(connection: Connection, title: Holder, ids: Collection[int]) -> list[Holder]:
    """Those of these passages that go by the same title in the same document."""
    return list(map(Holder._make, prepared.rows(connection, _AMONG, **_same(title), ids=ids)))


def _same(title: Holder) -> dict[str, Any]:
    return {"scope": scope_of(title.id), "key": title.key, "document": title.document}


def holders_by_document(
    connection: Connection, scopes: Collection[int], keys: Collection[str], page: slice, most: int
) -> list[list[Holder]]:
    """The first passages of some documents with the keys. Those that go by them come first."""
    having = (*_in(scopes), _KEY.in_(keys))
    documents = select(col(MentionRow.document)).where(*having).group_by(col(MentionRow.document))
    documents = documents.order_by(func.max(MentionRow.role).desc(), func.min(_ID))
    first = _FIELDS.where(*having).order_by(_IS_TITLE.desc(), _ID).limit(most)
    return [
        list(map(Holder._make, connection.execute(first.filter_by(document=document)).all()))
        for document in connection.scalars(documents.slice(page.start, page.stop)).all()
    ]


def holders_within(
    connection: Connection, runs: Sequence[list[int]], key: str, limit: int
) -> list[int]:
    """The ids of the first passages of one document that have the key."""
    inside = or_(*(_ID.between(first, last) for first, last in runs[:200]))
    found = select(_ID).where(*_in([scope_of(runs[0][0])]), _KEY.in_([key]), inside)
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


def by_document(connection: Connection, scopes: Collection[int]) -> list[Holder]:
    """For each document and key, the first passage that goes by it, and the first that names it."""
    least = func.min(_ID), func.max(MentionRow.role), col(MentionRow.document)
    found = select(_KEY, *least, func.min(MentionRow.name)).where(*_in(scopes))
    grouped = found.group_by(_KEY, col(MentionRow.document), _IS_TITLE).order_by(_KEY, least[0])
    return list(map(Holder._make, connection.execute(grouped).all()))


def _in(scopes: Collection[int]) -> tuple[Any, ...]:
    """Naming both values lets the primary key serve."""
    return col(MentionRow.scope_id).in_(scopes), _IS_TITLE.in_([True, False])

"""JSON values by namespace and key. Each namespace is an agent, and each value one of its notes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from typing import Any
from uuid import NAMESPACE_OID, UUID, uuid4, uuid5

from sqlalchemy import ColumnElement, and_, exists, or_
from sqlmodel import Session, col, select

from pagefault.agents.memory_layer.finding import inline, ranked
from pagefault.agents.wiring import Wiring
from pagefault.foundation import lanes
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text, storable
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.items.fields import check_paging, checked_metadata
from pagefault.memory_tiers.items.item import id_range, scope_of

Namespace = tuple[str, ...]
"""No label holds a full stop."""
Test = Callable[[dict[str, Any]], bool]

_PREFIX, _SOURCE = "store:", "store"
_NAME, _ID = col(AgentRow.name), col(ItemRow.id)
_IS_VALUE = col(ItemRow.source) == _SOURCE
_FIRST_ID = col(AgentRow.archive_id) * id_range(1)[0]
_IS_HELD = _ID.between(_FIRST_ID, _FIRST_ID + id_range(0)[1])
_VALUES = select(AgentRow.name, ItemRow).join(ItemRow, _IS_HELD).where(_IS_VALUE)


@dataclass(frozen=True)
class Stored:
    namespace: Namespace
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime


class KeyValueStore:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._db, self._log, self._index = wiring.db, wiring.log, wiring.index

    def get(self, namespace: Namespace, key: str) -> Stored | None:
        with self._db.read() as session:
            row = _row(session, namespace, key)
            return _stored(_name(namespace), row) if row else None

    def put(self, namespace: Namespace, key: str, value: Mapping[str, Any], text: str) -> None:
        """It is found by `text`."""
        row = ItemRow(
            uuid=_uuid(namespace, key),
            kind="note",
            text=checked_text("A value", text),
            origin="user",
            source=_SOURCE,
            details=checked_metadata({"key": key, "value": value}),
        )
        with self._db.write_in() as session:
            holder = self._wiring.manager.find_or_create(_name(namespace), {})
            self._db.add_lanes(lanes.agent(holder.id))
            if old := _row(session, namespace, key):
                row.said_at = old.said_at
                self._log.remove(session, [old])
            self._log.append(holder.archive_id, [row])

    def delete(self, namespace: Namespace, key: str) -> None:
        with self._db.write() as session:
            if row := _row(session, namespace, key):
                self._log.remove(session, [row])

    def take_from(self, copy: AgentRow, name: str) -> None:
        """Move to their namespace the values of an agent that was imported under another `name`
        than this. One whose key is in use came with a new id, and stays behind."""
        with self._db.write() as session:
            for _, row in session.exec(_VALUES.where(AgentRow.id == copy.id)).all():
                if len(row.details or ()) == 2:
                    each = _stored(name, row)
                    if row.uuid == _uuid(each.namespace, each.key):
                        self.put(each.namespace, each.key, each.value, row.text)

    def search(
        self, prefix: Namespace, query: str, test: Test | None, limit: int, offset: int
    ) -> list[tuple[Stored, float | None]]:
        """What matches the query, best first, and then the rest, the latest change first."""
        check_paging(limit, offset)
        best = self._best(prefix, query, test, offset + limit) if query.strip() else {}
        with self._db.read() as session:
            rest = ((each, None) for id, each in _listed(session, prefix, test) if id not in best)
            return list(islice(chain(best.values(), rest), offset, offset + limit))

    def namespaces(self) -> list[Namespace]:
        """Those that hold something."""
        holds = exists().where(_IS_HELD, _IS_VALUE)
        with self._db.read() as session:
            return list(map(_namespace, session.exec(select(_NAME).where(_under(()), holds))))

    def _best(
        self, prefix: Namespace, query: str, test: Test | None, count: int
    ) -> dict[int, tuple[Stored, float]]:
        with self._db.read() as session:
            holders = session.exec(select(AgentRow).where(_under(prefix))).all()
            ids = [id for id, _ in _listed(session, prefix, test)] if test else None
        names = {holder.archive_id: holder.name for holder in holders}
        passes = _IS_VALUE if ids is None else _ID.in_(inline(ids))
        found = ranked(self._index, holders, checked_text("A query", query), passes, count)
        return {row.id: (_stored(names[scope_of(row.id)], row), score) for row, score in found}


def under_erased_keys(session: Session, holder: AgentRow) -> Iterator[tuple[ItemRow, str]]:
    """The values whose ids are still hashes of the keys that they had, each with a new id."""
    taken = set()
    for name, row in session.exec(_VALUES.where(AgentRow.id == holder.id)).all():
        if len(row.details or ()) == 2 and ERASED in (each := _stored(name, row)).key:
            id = _uuid(each.namespace, each.key)
            if row.uuid != id and UUID(row.uuid).version == 5:
                is_free = id not in taken and not _row(session, each.namespace, each.key)
                taken.add(id)
                yield row, id if is_free else str(uuid4())


def _listed(session: Session, prefix: Namespace, test: Test | None) -> Iterator[tuple[int, Stored]]:
    latest = _VALUES.where(_under(prefix)).order_by(col(ItemRow.stored_at).desc(), _ID.desc())
    for name, row in session.exec(latest.execution_options(yield_per=200)):
        stored = _stored(name, row)
        if not test or test(stored.value):
            yield row.id, stored


def _under(prefix: Namespace) -> ColumnElement[bool]:
    """As a range of names, so that other namespaces are never read."""
    start = f"{_name(prefix)}." if prefix else _PREFIX
    end = start[:-1] + chr(ord(start[-1]) + 1)
    return or_(_NAME.in_([_name(prefix)]), and_(start <= _NAME, end > _NAME))


def _name(namespace: Namespace) -> str:
    return _PREFIX + storable(".".join(namespace))


def _namespace(name: str) -> Namespace:
    return tuple(name.removeprefix(_PREFIX).split("."))


def _uuid(namespace: Namespace, key: str) -> str:
    return str(uuid5(NAMESPACE_OID, ascii((_name(namespace), key))))


def _row(session: Session, namespace: Namespace, key: str) -> ItemRow | None:
    return session.exec(select(ItemRow).filter_by(uuid=_uuid(namespace, key))).first()


def _stored(name: str, row: ItemRow) -> Stored:
    # By place, since an erasure may have blotted out the words "key" and "value".
    key, value = (row.details or {}).values()
    return Stored(_namespace(name), key, value, row.said_at, row.stored_at)

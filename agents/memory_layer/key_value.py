"""JSON values by namespace and key. Each namespace is an agent, and each value one of its notes."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from typing import Any
from uuid import NAMESPACE_OID, UUID, uuid4, uuid5

from pagefault.agents.directory import Directory
from pagefault.agents.manager import AgentManager
from pagefault.foundation import lanes
from pagefault.foundation.clock import time_zone
from pagefault.foundation.database import Database
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text, storable
from pagefault.memory_tiers.archival.across import AcrossArchives
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.items.fields import check_paging, checked_metadata
from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory

Namespace = tuple[str, ...]
"""No label holds a full stop."""
Test = Callable[[dict[str, Any]], bool]

_PREFIX, _SOURCE = "store:", "store"


@dataclass(frozen=True)
class Stored:
    namespace: Namespace
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime


@dataclass(eq=False)
class KeyValueStore:
    _db: Database
    _log: ItemLog
    _items: AcrossArchives
    _directory: Directory
    _manager: AgentManager

    def get(self, namespace: Namespace, key: str) -> Stored | None:
        row = self._log.with_uuid(_uuid(namespace, key))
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
            holder = self._manager.find_or_create(_name(namespace), {})
            self._db.add_lanes(lanes.agent(holder.id))
            if old := self._log.with_uuid(row.uuid):
                row.said_at = old.said_at
                self._log.remove(session, [old])
            self._log.append(holder.archive_id, [row])

    def delete(self, namespace: Namespace, key: str) -> None:
        with self._db.write() as session:
            if row := self._log.with_uuid(_uuid(namespace, key)):
                self._log.remove(session, [row])

    def take_from(self, copy: AgentRow, name: str) -> None:
        """Move to their namespace the values of an agent that was imported under another `name`
        than this. One whose key is in use came with a new id, and stays behind."""
        with self._db.write():
            for row in reversed([*self._items.latest([copy.archive_id], _SOURCE)]):
                if len(row.details or ()) == 2:
                    each = _stored(name, row)
                    if row.uuid == _uuid(each.namespace, each.key):
                        self.put(each.namespace, each.key, each.value, row.text)

    def search(
        self, prefix: Namespace, query: str, test: Test | None, limit: int, offset: int
    ) -> list[tuple[Stored, float | None]]:
        """What matches the query, best first, and then the rest, the latest change first."""
        check_paging(limit, offset)
        names, end = self._names_under(prefix), offset + limit
        best = self._best(names, query, test, end) if query.strip() else {}
        with closing(self._listed(names, test)) as listed:
            rest = ((each, None) for id, each in listed if id not in best)
            return list(islice(chain(best.values(), rest), offset, end))

    def namespaces(self) -> list[Namespace]:
        """Those that hold something."""
        names = self._names_under(())
        return [_namespace(names[archive]) for archive in self._items.holding(names, _SOURCE)]

    def _names_under(self, prefix: Namespace) -> dict[int, str]:
        """Of the agents that hold these namespaces, by archive."""
        names = self._directory.names_by_archive(f"{_name(prefix)}." if prefix else _PREFIX)
        if own := self._directory.named(_name(prefix)):
            names[own.archive_id] = own.name
        return names

    def _listed(self, names: dict[int, str], test: Test | None) -> Generator[tuple[int, Stored]]:
        with closing(self._items.latest(names, _SOURCE)) as rows:
            for row in rows:
                stored = _stored(names[scope_of(row.id)], row)
                if not test or test(stored.value):
                    yield row.id, stored

    def _best(
        self, names: dict[int, str], query: str, test: Test | None, count: int
    ) -> dict[int, tuple[Stored, float]]:
        query = checked_text("A query", query)
        if not (first := names and self._directory.of_scope(min(names))):
            return {}
        among = [id for id, _ in self._listed(names, test)] if test else None
        zone = time_zone(first.settings["timezone"])
        found = self._items.search(sorted(names), query, zone, count, among=among, source=_SOURCE)
        return {row.id: (_stored(names[scope_of(row.id)], row), score) for row, score in found}


def under_erased_keys(memory: AgentMemory) -> Iterator[tuple[ItemRow, str]]:
    """The values whose ids are still hashes of the keys that they had, each with a new id."""
    values = AcrossArchives(memory.db, memory.index).latest([memory.refs.archive], _SOURCE)
    taken = set()
    for row in reversed([*values]):
        if len(row.details or ()) == 2 and ERASED in (each := _stored(memory.agent_name, row)).key:
            id = _uuid(each.namespace, each.key)
            if row.uuid != id and UUID(row.uuid).version == 5:
                is_free = id not in taken and not memory.log.with_uuid(id)
                taken.add(id)
                yield row, id if is_free else str(uuid4())


def _name(namespace: Namespace) -> str:
    return _PREFIX + storable(".".join(namespace))


def _namespace(name: str) -> Namespace:
    return tuple(name.removeprefix(_PREFIX).split("."))


def _uuid(namespace: Namespace, key: str) -> str:
    return str(uuid5(NAMESPACE_OID, ascii((_name(namespace), key))))


def _stored(name: str, row: ItemRow) -> Stored:
    # By place, since an erasure may have blotted out the words "key" and "value".
    key, value = (row.details or {}).values()
    return Stored(_namespace(name), key, value, row.said_at, row.stored_at)

"""Paging by the id of the last thing seen, in either order."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation import limits
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.text import one_line


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


T = TypeVar("T")
Known = TypeVar("Known", bound=_HasId)


@dataclass(frozen=True)
class Cursor:
    """`after` and `before` are ids, and are meant in the order that is asked for."""

    after: str | None = None
    before: str | None = None
    limit: int = limits.PAGE_ITEMS
    newest_first: bool = False
    from_the_end: bool = False
    """Take the last `limit` of the range, as a page that ends at `before` does anyway."""

    @property
    def backwards(self) -> bool:
        return self.from_the_end or self.before is not None


class Pager:
    """Remembers where its latest pages ended, since a program that deletes or detaches what it
    lists goes on from something that is gone."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._edges: LRUCache[str, int] = LRUCache(10_000)
        self._preceding: LRUCache[tuple[Hashable, str], Sequence[str]] = LRUCache(1_000)
        self._lock = threading.Lock()

    def page_list(self, name: Hashable, items: Iterable[Known], cursor: Cursor) -> list[Known]:
        """Of a short list that is in memory, oldest first. `name` tells it from other lists."""
        ordered = list(items)[:: -1 if cursor.newest_first else 1]
        ids, name = [item.id for item in ordered], (name, cursor.newest_first)
        if cursor.after:
            passed = {*self._before(name, ids, cursor.after), cursor.after}
            ordered = [item for item in ordered if item.id not in passed]
        if cursor.before:
            earlier = set(self._before(name, ids, cursor.before))
            ordered = [item for item in ordered if item.id in earlier]
        page = ordered[-cursor.limit :] if cursor.backwards else ordered[: cursor.limit]
        with self._lock:
            for edge in [*page[:1], *page[-1:]]:
                self._preceding[name, edge.id] = ids[: ids.index(edge.id)]
        return page

    def page(
        self, rows: SelectOfScalar[T], cursor: Cursor, keep: Callable[[T], bool] | None = None
    ) -> list[T]:
        """Of any table that has an `id` and a `uuid`."""
        table: Any = rows.column_descriptions[0]["entity"]
        after, before = (self._place(rows, table, id) for id in (cursor.after, cursor.before))
        low, high = (before, after) if cursor.newest_first else (after, before)
        rows = rows.where(*[table.id > low] if low else [], *[table.id < high] if high else [])
        descending = cursor.newest_first != cursor.backwards
        rows = rows.order_by(table.id.desc() if descending else table.id)
        batched = rows.execution_options(yield_per=cursor.limit)
        with self._db.read() as session, closing(session.exec(batched)) as found:
            page: Sequence[Any] = list(islice(filter(keep, found), cursor.limit))
        with self._lock:
            self._edges.update({row.uuid: row.id for row in [*page[:1], *page[-1:]]})
        return list(reversed(page) if cursor.backwards else page)

    def _before(self, name: Hashable, ids: list[str], id: str) -> Sequence[str]:
        with self._lock:
            found = ids[: ids.index(id)] if id in ids else self._preceding.get((name, id))
        if found is None:
            raise _unknown(id)
        return found

    def _place(self, rows: SelectOfScalar[T], table: Any, id: str | None) -> int | None:
        if id is None:
            return None
        with self._db.read() as session:
            row: Any = session.exec(rows.where(table.uuid == id)).first()
        with self._lock:
            if place := row.id if row else self._edges.get(id):
                return int(place)
        raise _unknown(id)


def _unknown(id: str) -> NotFoundError:
    return NotFoundError(f"The cursor {one_line(id, 60)!r} is not in this list. Start it again.")

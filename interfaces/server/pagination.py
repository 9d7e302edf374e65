"""Paging by the id of the last thing seen, in either order."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, TypeVar

from sqlalchemy import ColumnElement
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation import limits
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.text import one_line
from pagefault.server.bookmarks import Bookmarks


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


class Paginator:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db = db
        self._bookmarks = Bookmarks(db, clock)

    def page_list(self, name: str, items: Iterable[Known], cursor: Cursor) -> list[Known]:
        """A page of a short list that is given oldest first. `name` tells it from other lists."""
        ordered = list(items)[:: -1 if cursor.newest_first else 1]
        ids, name = [item.id for item in ordered], f"{name} {cursor.newest_first}"
        if cursor.after:
            passed = {*self._before(name, ids, cursor.after), cursor.after}
            ordered = [item for item in ordered if item.id not in passed]
        if cursor.before:
            earlier = set(self._before(name, ids, cursor.before))
            ordered = [item for item in ordered if item.id in earlier]
        page = ordered[-cursor.limit :] if cursor.backwards else ordered[: cursor.limit]
        self._bookmarks.save(name, {edge.id: ids[: ids.index(edge.id)] for edge in _edges(page)})
        return page

    def page(
        self,
        rows: SelectOfScalar[T],
        cursor: Cursor,
        keep: Callable[[T], bool],
        *,
        only: Sequence[ColumnElement[bool]] = (),
        deletable: bool = True,
    ) -> list[T]:
        """A page of any table that has an `id` and a `uuid`. If a caller cannot delete its rows
        one by one, no bookmark is saved, and so reading it never writes. `only` narrows the page,
        but not the rows that a cursor may name."""
        table: Any = rows.column_descriptions[0]["entity"]
        after, before = (self._place(rows, table, id) for id in (cursor.after, cursor.before))
        low, high = (before, after) if cursor.newest_first else (after, before)
        rows = rows.where(*[table.id > low] if low else [], *[table.id < high] if high else [])
        descending = cursor.newest_first != cursor.backwards
        rows = rows.where(*only).order_by(table.id.desc() if descending else table.id)
        batched = rows.execution_options(yield_per=cursor.limit)
        with self._db.read() as session, closing(session.exec(batched)) as found:
            page: Sequence[Any] = list(islice(filter(keep, found), cursor.limit))
        if deletable:
            self._bookmarks.save(table.__tablename__, {row.uuid: row.id for row in _edges(page)})
        return list(reversed(page) if cursor.backwards else page)

    def _before(self, name: str, ids: list[str], id: str) -> list[str]:
        found = ids[: ids.index(id)] if id in ids else self._bookmarks.find(name, id)
        if found is None:
            raise _unknown(id)
        return found

    def _place(self, rows: SelectOfScalar[T], table: Any, id: str | None) -> int | None:
        if id is None:
            return None
        with self._db.read() as session:
            row: Any = session.exec(rows.where(table.uuid == id)).first()
        if place := row.id if row else self._bookmarks.find(table.__tablename__, id):
            return int(place)
        raise _unknown(id)


def _edges(page: Sequence[T]) -> list[T]:
    return [*page[:1], *page[-1:]]


def _unknown(id: str) -> NotFoundError:
    return NotFoundError(f"The cursor {one_line(id, 60)!r} is not in this list. Start it again.")

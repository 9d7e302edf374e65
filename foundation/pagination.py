"""Keyset pagination: a page begins at the id of the last thing seen, in either order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from hashlib import sha256
from itertools import islice
from typing import Any, Protocol, TypeVar

from sqlalchemy import ColumnElement
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation import lanes, limits, store_settings
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.text import one_line


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


Row = TypeVar("Row")
Known = TypeVar("Known", bound=_HasId)

_PREFIX = "bookmark "


class Bookmarks:
    """Where recent pages began and ended.

    A program that deletes what it lists asks for the next page by an id that is gone, and may ask
    another node. So the place of that id is kept in the store, until the end of the next day."""

    def __init__(self, db: Database, clock: Clock) -> None:
        self._db = db
        self._clock = clock
        self._pruned_on = ""

    def save(self, listing: str, places: Mapping[str, Any]) -> None:
        """`places` is by id. Reading the same page again writes nothing."""
        today, yesterday = self._prefixes()
        values = {today + _key(listing, id): {"place": place} for id, place in places.items()}
        if all(store_settings.read(self._db, name) == value for name, value in values.items()):
            return
        with self._db.write_in(lanes.BOOKMARKS):
            for name, value in values.items():
                store_settings.write(self._db, name, value)
            if self._pruned_on != today:
                store_settings.prune(self._db, _PREFIX, keep=(today, yesterday))
        self._pruned_on = today

    def find(self, listing: str, id: str) -> Any:
        for prefix in self._prefixes():
            if value := store_settings.read(self._db, prefix + _key(listing, id)):
                return value["place"]
        return None

    def _prefixes(self) -> list[str]:
        today = self._clock.now().date()
        return [f"{_PREFIX}{day} " for day in (today, today - timedelta(days=1))]


@dataclass(frozen=True)
class Cursor:
    """Which page is wanted. `after` and `before` are ids, and are meant in the order asked for."""

    after: str | None = None
    before: str | None = None
    limit: int = limits.PAGE_ITEMS
    newest_first: bool = False
    from_the_end: bool = False
    """Take the last `limit` of the range, as a page that ends at `before` does anyway."""
    bookmarks: Bookmarks | None = None
    """For a list whose entries can be deleted one by one. Without it, reading never writes."""

    def page_of_rows(
        self,
        db: Database,
        rows: SelectOfScalar[Row],
        keep: Callable[[Row], bool],
        only: Sequence[ColumnElement[bool]] = (),
    ) -> list[Row]:
        """A page of any table that has an `id` and a `uuid`. `keep` and `only` narrow the page,
        but not the rows that the cursor may name."""
        table: Any = rows.column_descriptions[0]["entity"]
        after, before = (self._row_id(db, rows, table, id) for id in (self.after, self.before))
        low, high = (before, after) if self.newest_first else (after, before)
        rows = rows.where(*[table.id > low] if low else [], *[table.id < high] if high else [])
        descending = self.newest_first != self._backwards
        rows = rows.where(*only).order_by(table.id.desc() if descending else table.id)
        batched = rows.execution_options(yield_per=self.limit)
        with db.read() as session, closing(session.exec(batched)) as found:
            page: list[Any] = list(islice(filter(keep, found), self.limit))
        if self.bookmarks:
            self.bookmarks.save(table.__tablename__, {row.uuid: row.id for row in _edges(page)})
        return page[::-1] if self._backwards else page

    def page_of_list(self, name: str, items: Iterable[Known]) -> list[Known]:
        """A page of a short list that is given oldest first. `name` tells it from other lists."""
        ordered = list(items)[:: -1 if self.newest_first else 1]
        ids, name = [item.id for item in ordered], f"{name} {self.newest_first}"

        def ids_before(id: str) -> Any:
            return ids[: ids.index(id)] if id in ids else self._bookmarked(name, id)

        if self.after:
            passed = {*ids_before(self.after), self.after}
            ordered = [item for item in ordered if item.id not in passed]
        if self.before:
            earlier = set(ids_before(self.before))
            ordered = [item for item in ordered if item.id in earlier]
        page = ordered[-self.limit :] if self._backwards else ordered[: self.limit]
        if self.bookmarks:
            self.bookmarks.save(name, {edge.id: ids_before(edge.id) for edge in _edges(page)})
        return page

    @property
    def _backwards(self) -> bool:
        return self.from_the_end or self.before is not None

    def _row_id(
        self, db: Database, rows: SelectOfScalar[Row], table: Any, id: str | None
    ) -> int | None:
        if id is None:
            return None
        with db.read() as session:
            row: Any = session.exec(rows.where(table.uuid == id)).first()
        return int(row.id if row else self._bookmarked(table.__tablename__, id))

    def _bookmarked(self, listing: str, id: str) -> Any:
        if self.bookmarks and (place := self.bookmarks.find(listing, id)) is not None:
            return place
        raise NotFoundError(f"The cursor {one_line(id, 60)!r} is not in this list. Start it again.")


def _edges(page: Sequence[Row]) -> list[Row]:
    return [*page[:1], *page[-1:]]


def _key(listing: str, id: str) -> str:
    return sha256(ascii((listing, id)).encode()).hexdigest()[:32]

"""Where recent pages of a list began and ended.

A program that deletes what it lists asks for the next page by an id that is gone, and may ask
another node. So the place of that id is kept in the store, until the end of the next day.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import col, delete, select

from pagefault.foundation import lanes
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.tables.agents import StoreSettingRow
from pagefault.memory_tiers.items.blobs import digest_of

_PREFIX = "bookmark "
_NAME = col(StoreSettingRow.name)
_VALUE = select(StoreSettingRow.value).where(bindparam("name") == _NAME)


class Bookmarks:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db = db
        self._clock = clock
        self._pruned_on = ""

    def save(self, listing: str, places: Mapping[str, Any]) -> None:
        """`places` is by id. Reading the same page again writes nothing."""
        today, yesterday = self._prefixes()
        values = {today + _key(listing, id): {"place": place} for id, place in places.items()}
        if all(self._db.first(_VALUE, name=name) == value for name, value in values.items()):
            return
        with self._db.write_in(lanes.BOOKMARKS) as session:
            for name, value in values.items():
                session.merge(StoreSettingRow(name=name, value=value))
            if self._pruned_on != today:
                recent = _NAME.startswith(today) | _NAME.startswith(yesterday)
                session.exec(delete(StoreSettingRow).where(_NAME.startswith(_PREFIX), ~recent))
        self._pruned_on = today

    def find(self, listing: str, id: str) -> Any:
        for prefix in self._prefixes():
            if value := self._db.first(_VALUE, name=prefix + _key(listing, id)):
                return value["place"]
        return None

    def _prefixes(self) -> list[str]:
        today = self._clock.now().date()
        return [f"{_PREFIX}{day} " for day in (today, today - timedelta(days=1))]


def _key(listing: str, id: str) -> str:
    return digest_of(ascii((listing, id)).encode())

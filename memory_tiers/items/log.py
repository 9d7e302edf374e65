"""The item table's owner: the one way in which items enter recall and archival memory and leave
it, and the look-ups that need no search."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Protocol

from sqlalchemy import bindparam, delete, update
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.progress import OnProgress
from pagefault.foundation.tables.memory import ItemRow, ScopeRow
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.items.erased import HAS_ERASED_TEXT, REPLACED_ID
from pagefault.memory_tiers.items.item import (
    NOT_REFUSED,
    Refs,
    id_range,
    in_scopes,
    inline,
    item_id,
    scope_of,
)

_ID = col(ItemRow.id)
_BY_ID = select(ItemRow).filter_by(id=bindparam("id"))
_BY_UUID = select(ItemRow).filter_by(uuid=bindparam("uuid"))
_RESERVE = (
    update(ScopeRow)
    .where(col(ScopeRow.id) == bindparam("scope"))
    .values(last_sequence=ScopeRow.last_sequence + bindparam("count"))
    .returning(col(ScopeRow.last_sequence))
)


class Index(Protocol):
    """What keeps items searchable. It is told of each change, in the same transaction."""

    def add(self, session: Session, rows: Sequence[ItemRow]) -> None: ...

    def remove(self, session: Session, rows: Sequence[ItemRow]) -> None: ...

    def drop_scope(self, session: Session, scope: int) -> None: ...


@dataclass(eq=False, repr=False)
class ItemLog:
    db: Database
    clock: Clock
    _index: Index
    progress: OnProgress
    on_append: Callable[[int, ItemRow], None]
    """Called with the scope and the last row of each append, in its transaction."""
    on_due: Callable[[int, datetime], None]
    """Called with an agent's recall scope and a time at which one of its facts takes effect."""
    on_watch: Callable[[int, datetime], None]
    """Called with a folder that is now watched, and the time to look at it."""
    long_write: Callable[[int], AbstractContextManager[object]]
    """Entered, with its number, by a writer who must be cleared up after if it dies."""

    def create_scope(self) -> int:
        with self.db.write() as session:
            session.add(row := ScopeRow())
            session.flush()
        return row.id

    def delete_scope(self, scope: int) -> None:
        """With all its items."""
        with self.db.write() as session:
            self._index.drop_scope(session, scope)
            session.exec(delete(ItemRow).where(in_scopes(scope)))
            session.exec(delete(ScopeRow).filter_by(id=scope))

    def append(self, scope: int, rows: Sequence[ItemRow]) -> None:
        """Give the rows their ids and times, store them, and make them searchable."""
        with self.db.write() as session:
            (last,) = self.db.run(_RESERVE, scope=scope, count=len(rows))
            now = self.clock.now()
            for sequence, row in enumerate(rows, last - len(rows) + 1):
                row.id = item_id(scope, sequence)
                row.stored_at = now
                row.said_at = row.said_at or now
                self.db.insert(row)
            self._index.add(session, rows)
            if rows:
                self.on_append(scope, rows[-1])

    def restore(self, rows: Sequence[ItemRow]) -> None:
        """Store exported items of one scope under the ids and times that they have, so that their
        refs stay the same. The scope must already count them."""
        with self.db.write() as session:
            for row in rows:
                self.db.insert(row)
            self._index.add(session, rows)

    def mark_refused(self, ids: Iterable[int]) -> None:
        with self.db.write() as session:
            session.exec(update(ItemRow).where(_ID.in_(inline(ids))).values(refused=True))

    def find(self, ref_or_id: str, refs: Refs, scopes: Container[int]) -> ItemRow:
        """What lies outside `scopes` looks exactly like what does not exist."""
        if id := refs.id_of(ref_or_id):
            row = self.db.first(_BY_ID, id=id)
        else:
            row = self.with_uuid(storable(ref_or_id))
        if row and scope_of(row.id) in scopes:
            return row
        raise NotFoundError(
            f"Nothing in this memory has the ref {one_line(ref_or_id, 60)!r}. "
            "Search first, and use a ref from the results."
        )

    def with_uuid(self, uuid: str) -> ItemRow | None:
        """In any scope, so only for an id that no user gave."""
        return self.db.first(_BY_UUID, uuid=uuid)

    def get_many(self, ids: Iterable[int]) -> list[ItemRow]:
        """Oldest first."""
        return self._all(select(ItemRow).where(_ID.in_(inline(ids))).order_by(_ID))

    def page(
        self, scopes: Iterable[int], cursor: Cursor, keep: Callable[[ItemRow], bool]
    ) -> list[ItemRow]:
        return cursor.page_of_rows(self.db, select(ItemRow).where(in_scopes(*scopes)), keep)

    def page_of_messages(
        self, conversation_id: int, cursor: Cursor, keep: Callable[[ItemRow], bool]
    ) -> list[ItemRow]:
        rows = select(ItemRow).filter_by(conversation_id=conversation_id, kind="message")
        return cursor.page_of_rows(self.db, rows, keep)

    def messages_beside(self, conversation_id: int, id: int, count: int) -> list[ItemRow]:
        """So many of a conversation's messages after an id or, for a negative count, before it.
        Oldest first. No item need have that id."""
        rows = select(ItemRow).filter_by(conversation_id=conversation_id, kind="message")
        if count < 0:
            return self._all(rows.where(id > _ID).order_by(_ID.desc()).limit(-count))[::-1]
        return self._all(rows.where(id < _ID).order_by(_ID).limit(count))

    def stored_uuids(self, uuids: Iterable[str]) -> list[str]:
        """Those of these that some item has."""
        with self.db.read() as session:
            return list(session.exec(select(ItemRow.uuid).where(col(ItemRow.uuid).in_(uuids))))

    def with_replaced_ids(self, scope: int) -> list[ItemRow]:
        """The items whose uuid was a hash of their text until an erasure replaced it."""
        replaced = col(ItemRow.uuid).like(REPLACED_ID)
        return self._all(select(ItemRow).where(in_scopes(scope), replaced))

    def partly_erased(self, scope: int) -> list[ItemRow]:
        """The items from whose text something has been erased, newest first."""
        rows = select(ItemRow).where(in_scopes(scope), HAS_ERASED_TEXT)
        return self._all(rows.order_by(_ID.desc()))

    def last_sequences(self, scopes: Collection[int]) -> dict[int, int]:
        """By scope, the number of the last item that was appended to it."""
        ends = select(ScopeRow.id, ScopeRow.last_sequence).where(col(ScopeRow.id).in_(scopes))
        with self.db.read() as session:
            return dict(session.exec(ends).all())

    def messages_after(self, conversation_id: int, id: int, role: str) -> list[ItemRow]:
        """A conversation's messages of one role that follow an item, oldest first."""
        rows = select(ItemRow).filter_by(conversation_id=conversation_id, role=role)
        return self._all(rows.where(id < _ID).order_by(_ID))

    def messages_before(self, message: ItemRow, role: str, last: int) -> list[ItemRow]:
        """The `last` of a role that precede it in its conversation, newest first."""
        rows = select(ItemRow).filter_by(conversation_id=message.conversation_id, role=role)
        return self._all(rows.where(message.id > _ID).order_by(_ID.desc()).limit(last))

    def neighbours(self, row: ItemRow, count: int) -> tuple[list[ItemRow], list[ItemRow]]:
        """So many items with text before it in its conversation, and after it, oldest first."""
        beside = select(ItemRow).where(
            in_scopes(scope_of(row.id)),
            ItemRow.conversation_id == row.conversation_id,
            ItemRow.origin != "runtime",
            ItemRow.text != "",
            NOT_REFUSED,
        )
        before = self._all(beside.where(row.id > _ID).order_by(_ID.desc()).limit(count))
        return before[::-1], self._all(beside.where(row.id < _ID).order_by(_ID).limit(count))

    def reply_to(self, asked: ItemRow) -> str:
        """The last text that the assistant wrote after this message, before the user's next."""
        later = (
            select(ItemRow)
            .filter_by(conversation_id=asked.conversation_id, kind="message")
            .where(_ID.between(asked.id + 1, id_range(scope_of(asked.id))[1]))
            .order_by(_ID)
            .execution_options(yield_per=10)
        )
        with self.db.read() as session, session.exec(later) as rows:
            turn = takewhile(lambda row: row.role != "user", rows)
            replies = [row.text for row in turn if row.role == "assistant"]
        return replies[-1] if replies else ""

    def remove(self, session: Session, rows: Sequence[ItemRow]) -> None:
        self._index.remove(session, rows)
        for row in rows:
            session.delete(row)

    def _all(self, query: SelectOfScalar[ItemRow]) -> list[ItemRow]:
        with self.db.read() as session:
            return list(session.exec(query))

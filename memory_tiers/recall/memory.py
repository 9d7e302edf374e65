"""Recall memory: every message of every conversation, and every summary of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

from sqlmodel import col, select

from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.archival.knowledge.search import KnowledgeSearch
from pagefault.memory_tiers.items.fields import (
    When,
    check_paging,
    check_search_paging,
    checked_metadata,
    checked_tags,
    optional_moment,
)
from pagefault.memory_tiers.items.item import Hit, Item, Refs, in_scopes
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.recall.messages import row_from_dict
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.working.conversations import MAIN, Conversations


@dataclass(eq=False, repr=False)
class RecallMemory:
    """Every message of every conversation of an agent."""

    _log: ItemLog
    _refs: Refs
    _conversations: Conversations
    _search: KnowledgeSearch
    _zone: ZoneInfo

    def messages(
        self, *, conversation: str | None = None, role: str | None = None, last: int | None = None
    ) -> list[Item]:
        """List messages, oldest first, of one conversation or all. `last` keeps the newest."""
        check_paging(last, 0)
        filters = Filters(role=role, conversation_id=self._id_of(conversation), kinds=("message",))
        mine = select(ItemRow).where(in_scopes(self._refs.recall))
        newest = mine.where(*filters.conditions()).order_by(col(ItemRow.id).desc()).limit(last)
        with self._log.db.read() as session:
            return [self._refs.item(row) for row in session.exec(newest)][::-1]

    def add(self, messages: Iterable[Mapping[str, Any]], *, conversation: str = MAIN) -> list[Item]:
        """Store past messages, all or none, out of view and with no model call. Each has a `role`
        and a `content`, and may have a `name`, `created_at`, `tags` and `metadata`. Other keys
        join its metadata."""
        listed = [messages] if isinstance(messages, Mapping) else messages
        now = self._log.clock.now()
        rows = [
            row_from_dict(each, number, self._zone, now) for number, each in enumerate(listed, 1)
        ]
        with self._log.db.write_in(self._conversations.lane):
            conversation_id = self._conversations.open(conversation)
            for row in rows:
                row.conversation_id = conversation_id
            self._log.append(self._refs.recall, rows)
        return [self._refs.item(row) for row in rows]

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        offset: int = 0,
        after: When | None = None,
        before: When | None = None,
        role: str | None = None,
        speaker: str | None = None,
        conversation: str | None = None,
        tags: Iterable[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> list[Hit]:
        """Search past messages, best first. An empty query lists the newest that pass."""
        check_search_paging(limit, offset)
        filters = Filters(
            after=optional_moment(after, self._zone, self._log.clock.now()),
            before=optional_moment(before, self._zone, self._log.clock.now()),
            role=role,
            speaker=speaker,
            conversation_id=self._id_of(conversation),
            tags=tuple(checked_tags(tags)),
            metadata=checked_metadata(metadata),
        )
        page = slice(offset, offset + limit)
        found = self._search.messages(checked_text("A query", query), filters, page)
        return self._search.hits(found)

    def _id_of(self, conversation: str | None) -> int | None:
        return None if conversation is None else self._conversations.find(conversation)

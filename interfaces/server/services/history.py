"""An agent's stored items as remote callers read them: by page, by turn and by ref."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import bindparam, func
from sqlmodel import col, or_, select

from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.messages import Message, ToolCall, ToolResult
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import ModelCallRow, TurnRow
from pagefault.foundation.tables.working import RebuildRow, WindowEntryRow
from pagefault.memory_tiers.items.item import Hit, Item, id_range
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.prompt import pager, render
from pagefault.server.pagination import Cursor, Paginator
from pagefault.server.services.handle import HostedAgent
from pagefault.server.services.labels import contains

# Entries have no index by turn, but none of a turn's is older than its first prompt.
_FIRST_REBUILD = select(func.min(ModelCallRow.rebuild_id)).where(
    ModelCallRow.turn_id == bindparam("turn")
)
_REBUILDS = select(RebuildRow.id).where(
    RebuildRow.conversation_id == bindparam("conversation"),
    col(RebuildRow.id) >= _FIRST_REBUILD.scalar_subquery(),
)
_WRITTEN = (
    select(WindowEntryRow.ref)
    .where(
        col(WindowEntryRow.rebuild_id).in_(_REBUILDS), WindowEntryRow.turn_id == bindparam("turn")
    )
    .where(WindowEntryRow.role != "user")
    .order_by(col(WindowEntryRow.id))
)


@dataclass(frozen=True)
class StoredMessage(Item):
    """A message, with the calls that it makes or the call that it answers."""

    calls: list[ToolCall]
    answers: str | None
    is_error: bool


class History:
    def __init__(self, wiring: Wiring, paginator: Paginator) -> None:
        self._wiring = wiring
        self._paginator = paginator

    def messages(
        self,
        agent: HostedAgent,
        cursor: Cursor,
        conversation: str = MAIN,
        keep: Callable[[StoredMessage], bool] = lambda said: True,
    ) -> list[StoredMessage]:
        memory = agent.memory()
        rows = select(ItemRow).filter_by(
            conversation_id=memory.conversations.find(conversation), kind="message"
        )
        kept = self._paginator.page(
            rows, cursor, lambda row: keep(_stored_message(memory, row)), deletable=False
        )
        return [_stored_message(memory, row) for row in kept]

    def of_turn(self, agent: HostedAgent, turn_id: str) -> list[StoredMessage]:
        """What the agent and its tools have written in a turn so far."""
        memory, turn = agent.memory(), self._wiring.inbox.find(agent.key, turn_id)
        refs = self._wiring.db.rows(_WRITTEN, turn=turn.id, conversation=turn.conversation_id)
        return [
            _stored_message(memory, row)
            for row in _found(memory, dict.fromkeys([*refs, turn.reply_ref]))
        ]

    def turns_of(
        self, agent: HostedAgent, conversation: str, messages: Sequence[StoredMessage]
    ) -> dict[str, TurnRow]:
        """The turn in which each message was written, by its ref. An imported one has none."""
        if not messages:
            return {}
        # Entries have no index by ref, so only the prompts of the messages' own time are read.
        times = [message.stored_at for message in messages]
        here = RebuildRow.conversation_id == agent.memory().conversations.find(conversation)
        first = select(func.max(RebuildRow.id)).where(here, RebuildRow.created_at < min(times))
        rebuilds = select(RebuildRow.id).where(
            here,
            col(RebuildRow.id) >= func.coalesce(first.correlate(None).scalar_subquery(), 0),
            RebuildRow.created_at <= max(times),
        )
        written = (
            select(WindowEntryRow.ref, TurnRow)
            .join(TurnRow, col(TurnRow.id) == WindowEntryRow.turn_id)
            .where(col(WindowEntryRow.rebuild_id).in_(rebuilds))
            .where(col(WindowEntryRow.ref).in_([message.ref for message in messages]))
        )
        with self._wiring.db.read() as session:
            return {str(ref): turn for ref, turn in session.exec(written)}

    def in_view(self, agent: HostedAgent) -> list[str]:
        """The ids of the messages in the main conversation's window."""
        memory = agent.memory()
        window = self._wiring.assembler.view(memory.conversations.find(MAIN)).window()
        ids = [memory.refs.id_of(e.ref) for e in window.entries if e.ref and e.kind == "message"]
        shown = select(ItemRow.uuid).where(col(ItemRow.id).in_(ids)).order_by(col(ItemRow.id))
        with self._wiring.db.read() as session:
            return list(session.exec(shown))

    def archived(
        self, agent: HostedAgent, cursor: Cursor, containing: str | None = None
    ) -> list[Item]:
        memory = agent.memory()
        ranges = [col(ItemRow.id).between(*id_range(s)) for s in memory.archives.readable()]
        rows = select(ItemRow).where(or_(*ranges))
        kept = self._paginator.page(rows, cursor, lambda row: contains(row.text, containing))
        return [memory.refs.item(row) for row in kept]

    def search_archive(
        self, agent: HostedAgent, query: str, tags: Sequence[str], all_tags: bool, **options: Any
    ) -> list[Hit]:
        """Like `archival.search`, which wants every tag, but one of them may be enough."""
        groups = [tags] if all_tags or not tags else [[tag] for tag in tags]
        found = [
            hit for each in groups for hit in agent.archival.search(query, tags=each, **options)
        ]
        if len(groups) > 1:
            found.sort(key=lambda hit: -hit.score)
        return list({hit.id: hit for hit in found}.values())[: options.get("limit")]

    def item(self, agent: HostedAgent, ref_or_id: str) -> StoredMessage:
        memory = agent.memory()
        return _stored_message(memory, memory.find(ref_or_id))

    def sources(self, agent: HostedAgent, ref_or_id: str) -> list[StoredMessage]:
        """What an item was made from: for a summary, the one before it and its messages."""
        memory = agent.memory()
        refs = memory.find(ref_or_id).derived_from or ()
        return [_stored_message(memory, row) for row in _found(memory, refs)]

    def restart(self, agent: HostedAgent, opening: Sequence[Mapping[str, Any]] = ()) -> None:
        """Empty the main conversation's window, and put these messages in it. Recall keeps all."""
        conversation = agent.memory().conversations.find(MAIN)
        with self._wiring.runner.holding(conversation) as hold, hold.commit():
            view, (_, window) = hold.view, hold.view.load()
            entries = window.of_turn(hold.turn_id)
            room = hold.setup.budget.room(window.frame.tokens).message // max(len(opening), 1)
            for item in hold.memory.recall.add(opening):
                text = hold.setup.excerpt(item.text, room, item.ref)
                said = render.tagged("notice", f"[{item.ref}] Earlier, {item.role} wrote:\n{text}")
                entries.append(replace(view.entry("message", said, None), ref=item.ref))
            view.working.change(summary_ref=None, task_note="", outside_sources=None, pins=[])
            pager.rebuild(hold, entries)


def _found(memory: AgentMemory, refs: Iterable[str | None]) -> list[ItemRow]:
    rows = []
    for ref in filter(None, refs):
        with suppress(NotFoundError):  # It was erased.
            rows.append(memory.find(ref))
    return rows


def _stored_message(memory: AgentMemory, row: ItemRow) -> StoredMessage:
    parts = row.parts or ()
    result = next((part for part in parts if isinstance(part, ToolResult)), None)
    return StoredMessage(
        **vars(memory.refs.item(row)),
        calls=Message("assistant", parts).calls,
        answers=result.call_id if result else None,
        is_error=bool(result and result.is_error),
    )

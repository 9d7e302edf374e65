"""An agent's conversations as remote callers find and list them."""

from dataclasses import dataclass, replace
from datetime import datetime

from pagefault.agents.agent import Agent
from pagefault.agents.erasure.report import ErasureReport
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.conversations import Kind, is_found_by_name, kind_of
from pagefault.runtime.prompt.render import without_notice

_EXCERPT_CHARS = 100


@dataclass(frozen=True)
class Conversation:
    id: str
    name: str
    kind: Kind
    keeps_name: bool
    """Pagefault finds it by its name, so it cannot be renamed."""
    last_text: str
    """The first words of its latest message."""
    last_at: datetime


def conversation_of(memory: AgentMemory, row: ConversationRow) -> Conversation:
    last = last_message(memory, row.id)
    return Conversation(
        row.uuid,
        row.name,
        kind_of(row),
        is_found_by_name(row),
        one_line(without_notice(last[0].text), _EXCERPT_CHARS) if last else "",
        last[0].said_at if last else row.created_at,
    )


def conversations_of(agent: Agent, limit: int, offset: int, search: str) -> list[Conversation]:
    memory = agent.memory()
    return [conversation_of(memory, r) for r in memory.conversations.page(limit, offset, search)]


def conversation_named(agent: Agent, name_or_id: str, at: str | None = None) -> Conversation:
    memory = agent.memory()
    return conversation_of(memory, find_conversation(memory, name_or_id, at))


def without_own_messages(report: ErasureReport) -> ErasureReport:
    """For a conversation's deletion. They are counted, and may be a great many."""
    return replace(report, items=[i for i in report.items if i.kind not in ("message", "summary")])


def find_conversation(memory: AgentMemory, name_or_id: str, at: str | None) -> ConversationRow:
    return conversation_holding(memory, at) if at else memory.conversations.get(name_or_id)


def conversation_holding(memory: AgentMemory, ref: str) -> ConversationRow:
    row = memory.find(ref)
    if not row.conversation_id:
        raise NotFoundError(f"{one_line(ref, 60)} is in no conversation. Name a message.")
    return memory.conversations.row(row.conversation_id)


def last_message(memory: AgentMemory, conversation_id: int) -> list[ItemRow]:
    return memory.log.messages_beside(conversation_id, id_range(memory.refs.recall)[1], -1)

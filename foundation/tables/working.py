"""Conversations, and the log from which each of their prompts can be computed."""

from datetime import datetime

from sqlalchemy import JSON, String, UniqueConstraint
from sqlmodel import Field

from pagefault.foundation.messages import Part, Role
from pagefault.foundation.tables.columns import (
    BIG_ID,
    NEVER_REUSE_IDS,
    NULLABLE_JSON,
    Instant,
    Parts,
    Table,
    belongs_to,
    key,
    public_id,
)


class ConversationRow(Table, table=True):
    __tablename__ = "conversation"
    __table_args__ = (UniqueConstraint("agent_id", "name"), NEVER_REUSE_IDS)

    id: int = key()
    uuid: str = public_id()
    agent_id: int = belongs_to("agent", index=False)
    name: str
    task_note: str = ""
    outside_sources: list[str] | None = Field(default=None, sa_type=NULLABLE_JSON)
    """Those of the task note."""
    summary_ref: str | None = None
    pins: list[tuple[str, int]] = Field(default_factory=list, sa_type=JSON)
    """Refs and page numbers that stay in view through every rebuild."""
    leaving: list[str] = Field(default_factory=list, sa_type=JSON)
    """Refs that were paged out, and go at the next rebuild."""
    arrived: list[tuple[str, int]] | None = Field(default=None, sa_type=NULLABLE_JSON)
    """Refs of posts that the next turn brings into view, each with the turn that made it."""
    seen: dict[str, str] = Field(default_factory=dict, sa_type=JSON)
    """Which state of each block, of the task note and of the pins the prompt has shown."""
    rebuild_id: int | None = Field(default=None, sa_type=BIG_ID)
    created_at: datetime = Field(sa_type=Instant)


class RebuildRow(Table, table=True):
    """A fresh start of the prompt. Until the next one, entries are only appended."""

    __tablename__ = "rebuild"
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    conversation_id: int = belongs_to("conversation")
    setup: str
    """A hash of the model, instructions and tools. A change of it calls for a rebuild."""
    system_digest: str
    tools_digest: str
    tokens: dict[str, int] = Field(sa_type=JSON)
    """The cost of the system text, the tools and core memory."""
    entry_ids: list[int] = Field(sa_type=JSON)
    created_at: datetime = Field(sa_type=Instant)


class WindowEntryRow(Table, table=True):
    """One piece of a prompt, exactly as it was sent."""

    __tablename__ = "entry"
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    rebuild_id: int = belongs_to("rebuild")
    kind: str
    role: Role = Field(sa_type=String)
    parts: tuple[Part, ...] = Field(sa_type=Parts)
    tokens: int
    ref: str | None = None
    """The stored item that this entry shows."""
    shows: list[str] = Field(default_factory=list, sa_type=JSON)
    """Other items that it brought into view."""
    outside_sources: list[str] | None = Field(default=None, sa_type=NULLABLE_JSON)
    turn_id: int | None = Field(default=None, sa_type=BIG_ID)

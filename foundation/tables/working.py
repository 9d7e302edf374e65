"""Conversations, and the log from which each of their prompts can be computed."""

from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import JSON, Index, String, UniqueConstraint, false
from sqlmodel import Field

from pagefault.foundation.declarations import (
    Code,
    FreeText,
    Hash,
    Link,
    NotExported,
    PartlyExported,
    Ref,
)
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

_REBUILT = NotExported("The prompt is rebuilt on import.")


class ConversationRow(Table, table=True):
    __tablename__ = "conversation"
    __exported__ = True
    __table_args__ = (
        UniqueConstraint("agent_id", "name"),
        Index("ix_conversation_agent", "agent_id", "delegated", "id"),
        NEVER_REUSE_IDS,
    )

    id: int = key()
    uuid: Code[str] = public_id()
    agent_id: int = belongs_to("agent", index=False)
    name: FreeText[str]
    delegated: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    """It holds one delegated task, and is none of the user's."""
    task_note: FreeText[str] = ""
    outside_sources: FreeText[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """Those of the task note."""
    summary_ref: Ref[str | None] = None
    prepared: Annotated[FreeText[dict[str, Any] | None], _REBUILT] = Field(
        default=None, sa_type=NULLABLE_JSON
    )
    """The next summary, if it was written ahead of time. Any rebuild or erasure drops it."""
    pins: Ref[list[tuple[str, int]]] = Field(default_factory=list, sa_type=JSON)
    """Refs and page numbers that stay in view through every rebuild."""
    leaving: Ref[list[str]] = Field(default_factory=list, sa_type=JSON)
    """Refs that were paged out, and go at the next rebuild."""
    arrived: Ref[list[tuple[str, int]] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """Refs of posts that the next turn brings into view, each with the turn that made it."""
    seen: Annotated[Hash[dict[str, str]], _REBUILT] = Field(default_factory=dict, sa_type=JSON)
    """Which state of each block, of the task note and of the pins the prompt has shown."""
    rebuild_id: Annotated[int | None, _REBUILT] = Field(default=None, sa_type=BIG_ID)
    created_at: datetime = Field(sa_type=Instant)


class RebuildRow(Table, table=True):
    """A fresh start of the prompt. Until the next one, entries are only appended."""

    __tablename__ = "rebuild"
    __exported__ = _REBUILT
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    conversation_id: int = belongs_to("conversation")
    setup: Hash[str]
    """A hash of the model, instructions and tools. A change of it calls for a rebuild."""
    system_digest: Hash[str]
    tools_digest: Hash[str]
    tokens: Code[dict[str, int]] = Field(sa_type=JSON)
    """The cost of the system text, the tools and core memory."""
    entry_ids: Annotated[list[int], Link("entry")] = Field(sa_type=JSON)
    created_at: datetime = Field(sa_type=Instant)


class WindowEntryRow(Table, table=True):
    """One piece of a prompt, exactly as it was sent."""

    __tablename__ = "entry"
    __exported__ = PartlyExported(
        "What is in each window now is shown again in a new prompt.",
        ("kind", "role", "parts", "ref", "shows", "outside_sources"),
    )
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    rebuild_id: int = belongs_to("rebuild")
    kind: Code[str]
    role: Code[Role] = Field(sa_type=String)
    parts: FreeText[tuple[Part, ...]] = Field(sa_type=Parts)
    tokens: int
    ref: Ref[str | None] = None
    """The stored item that this entry shows."""
    shows: Ref[list[str]] = Field(default_factory=list, sa_type=JSON)
    """Other items that it brought into view."""
    quotes: Ref[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """If it has no `ref`, the refs of all items and documents whose words it holds."""
    outside_sources: FreeText[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    turn_id: int | None = Field(default=None, sa_type=BIG_ID)

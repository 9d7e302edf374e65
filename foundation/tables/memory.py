"""Core blocks, and the items of recall and archival memory."""

from datetime import datetime
from typing import Any

from sqlalchemy import Index, String, text
from sqlmodel import Field

from pagefault.foundation.messages import Origin, Part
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


class BlockRow(Table, table=True):
    __tablename__ = "block"
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    uuid: str = public_id()
    label: str
    value: str
    limit: int
    description: str = ""
    read_only: bool = False
    version: int = 0


class AgentBlockRow(Table, table=True):
    """Puts a block in an agent's core memory. A block may have many of these, or none."""

    __tablename__ = "agent_block"

    id: int = key()
    agent_id: int = belongs_to("agent")
    block_id: int = belongs_to("block")
    read_only: bool = False


class RevisionRow(Table, table=True):
    __tablename__ = "revision"

    block_id: int = belongs_to("block", primary_key=True)
    version: int = Field(primary_key=True)
    value: str
    author: Origin = Field(sa_type=String)
    source: str | None = None
    restores: int | None = None
    """The version whose value came back, which takes back every edit after it."""
    undoes: int | None = None
    """For an undo, the version that it takes back."""
    outside_sources: list[str] | None = Field(default=None, sa_type=NULLABLE_JSON)
    created_at: datetime = Field(sa_type=Instant)


class ScopeRow(Table, table=True):
    """One agent's recall log, or one archive: a run of items that is searched as a whole."""

    __tablename__ = "scope"
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    uuid: str = public_id()
    last_sequence: int = Field(default=0, sa_type=BIG_ID)


class ArchiveRow(Table, table=True):
    """An archive that has a name, so that several agents can share it."""

    __tablename__ = "archive"

    scope_id: int = belongs_to("scope", primary_key=True)
    name: str = Field(unique=True)


class AgentArchiveRow(Table, table=True):
    __tablename__ = "agent_archive"

    agent_id: int = belongs_to("agent", primary_key=True)
    scope_id: int = belongs_to("scope", primary_key=True)
    read_only: bool = False


class ContributionRow(Table, table=True):
    """Which agent wrote a note or an outcome to a shared archive."""

    __tablename__ = "contribution"

    id: int = belongs_to("item", primary_key=True)
    agent_id: int = belongs_to("agent")


class ItemRow(Table, table=True):
    """A message, summary or note. Its id is `(scope << 32) + sequence`, so that a scope is one
    range of ids in every table and index."""

    __tablename__ = "item"
    __table_args__ = (
        Index(
            "ix_item_conversation",
            "conversation_id",
            "id",
            sqlite_where=text("conversation_id IS NOT NULL"),
        ),
    )

    id: int = Field(
        default=0, primary_key=True, sa_type=BIG_ID, sa_column_kwargs={"autoincrement": False}
    )
    uuid: str = public_id()
    kind: str
    text: str
    """Whole and word for word, however little of it a prompt shows."""
    parts: tuple[Part, ...] | None = Field(default=None, sa_type=Parts)
    """What a message holds besides its text: images and tool calls."""
    role: str | None = None
    speaker: str | None = None
    origin: Origin = Field(sa_type=String)
    source: str | None = None
    derived_from: list[str] | None = Field(default=None, sa_type=NULLABLE_JSON)
    outside_sources: list[str] | None = Field(default=None, sa_type=NULLABLE_JSON)
    """The tools, documents and other agents whose text it holds or was written from."""
    conversation_id: int | None = Field(default=None, sa_type=BIG_ID)
    tags: list[str] | None = Field(default=None, sa_type=NULLABLE_JSON)
    details: dict[str, Any] | None = Field(default=None, sa_type=NULLABLE_JSON)
    """The user's own metadata."""
    said_at: datetime = Field(default=None, sa_type=Instant)
    stored_at: datetime = Field(default=None, sa_type=Instant)
    """Like the id, set by the log that stores it. `said_at` is the same unless given."""

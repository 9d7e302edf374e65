"""What a server keeps: its tokens, what clients file agents and blocks under, their tools, and how
the chats that front ends hold map onto an agent's conversations."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field

from pagefault.foundation.declarations import (
    Code,
    FreeText,
    Hash,
    Name,
    NotExported,
    PartlyExported,
    Ref,
)
from pagefault.foundation.tables.columns import (
    BIG_ID,
    NEVER_REUSE_IDS,
    NULLABLE_JSON,
    Instant,
    Table,
    belongs_to,
    key,
    public_id,
)


class TokenRow(Table, table=True):
    __tablename__ = "token"
    __exported__ = NotExported("It belongs to no agent.")
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    name: Name[str] = Field(unique=True)
    digest: Hash[str] = Field(unique=True)
    limited: bool
    """It reaches only its agents, and so nothing once they are deleted."""
    created_at: datetime = Field(sa_type=Instant)


class TokenAgentRow(Table, table=True):
    __tablename__ = "token_agent"
    __exported__ = NotExported("It belongs to no agent.")

    token_id: int = belongs_to("token", primary_key=True)
    agent_id: int = belongs_to("agent", primary_key=True)


class AgentLabelsRow(Table, table=True):
    __tablename__ = "agent_labels"
    __exported__ = True

    agent_id: int = belongs_to("agent", primary_key=True)
    description: FreeText[str | None] = None
    tags: FreeText[list[str]] = Field(default_factory=list, sa_type=JSON)
    details: FreeText[dict[str, Any] | None] = Field(default=None, sa_type=NULLABLE_JSON)


class BlockLabelsRow(Table, table=True):
    __tablename__ = "block_labels"
    __exported__ = True

    block_id: int = belongs_to("block", primary_key=True)
    tags: FreeText[list[str]] = Field(default_factory=list, sa_type=JSON)
    details: FreeText[dict[str, Any] | None] = Field(default=None, sa_type=NULLABLE_JSON)


class SourceToolRow(Table, table=True):
    """A tool that a client sent as Python source. It belongs to no agent."""

    __tablename__ = "source_tool"
    __exported__ = PartlyExported("It arrives as an imported tool.", ("name", "definition"))
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    uuid: Code[str] = public_id()
    name: Name[str] = Field(unique=True)
    definition: FreeText[dict[str, Any]] = Field(sa_type=JSON)


class ExchangeRow(Table, table=True):
    """A user's message and its reply. Regenerating or editing gives a parent another child."""

    __tablename__ = "exchange"
    __exported__ = NotExported("It points at turns.")
    __table_args__ = (
        Index("ix_exchange_digest", "agent_id", "digest", "id"),
        Index("ix_exchange_key", "agent_id", "key"),
        NEVER_REUSE_IDS,
    )

    id: int = key()
    agent_id: int = belongs_to("agent", index=False)
    parent_id: int | None = Field(default=None, sa_type=BIG_ID, index=True)
    digest: Hash[str]
    """Of the user's words. Erasing any of them leaves `ERASED` in its place."""
    turn_id: int | None = belongs_to("turn", default=None)
    request_digest: Hash[str | None] = None
    """Of all that the request for its turn held. Any erasure clears it."""
    key: FreeText[str | None] = None
    """The request's idempotency key."""
    input_ref: Ref[str | None] = None
    reply_ref: Ref[str | None] = None
    """These two stand in for the turn, if the exchange took place elsewhere."""
    created_at: datetime = Field(sa_type=Instant)

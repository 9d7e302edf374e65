"""What a server keeps: its tokens, what clients file agents and blocks under, and their tools."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field

from pagefault.foundation.tables.columns import (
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
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    name: str = Field(unique=True)
    digest: str = Field(unique=True)
    limited: bool
    """It reaches only its agents, and so nothing once they are deleted."""
    created_at: datetime = Field(sa_type=Instant)


class TokenAgentRow(Table, table=True):
    __tablename__ = "token_agent"

    token_id: int = belongs_to("token", primary_key=True)
    agent_id: int = belongs_to("agent", primary_key=True)


class AgentLabelsRow(Table, table=True):
    __tablename__ = "agent_labels"

    agent_id: int = belongs_to("agent", primary_key=True)
    description: str | None = None
    tags: list[str] = Field(default_factory=list, sa_type=JSON)
    details: dict[str, Any] | None = Field(default=None, sa_type=NULLABLE_JSON)


class BlockLabelsRow(Table, table=True):
    __tablename__ = "block_labels"

    block_id: int = belongs_to("block", primary_key=True)
    tags: list[str] = Field(default_factory=list, sa_type=JSON)
    details: dict[str, Any] | None = Field(default=None, sa_type=NULLABLE_JSON)


class SourceToolRow(Table, table=True):
    """A tool that a client sent as Python source. It belongs to no agent."""

    __tablename__ = "source_tool"
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    uuid: str = public_id()
    name: str = Field(unique=True)
    definition: dict[str, Any] = Field(sa_type=JSON)

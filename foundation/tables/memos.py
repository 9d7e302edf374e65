"""What the memory layer knows of archival items: whose they are, and how they have changed."""

from datetime import datetime
from typing import Any

from sqlmodel import Field

from pagefault.foundation.tables.columns import (
    NULLABLE_JSON,
    Instant,
    Table,
    belongs_to,
    key,
    public_id,
)


class MemoRow(Table, table=True):
    """One memory of the layer. It keeps its id while the item that holds its text is replaced."""

    __tablename__ = "memo"

    id: int = key()
    uuid: str = public_id()
    agent_id: int = belongs_to("agent")
    item_id: int | None = belongs_to("item", default=None)
    """None once it is deleted. A fact that was stated in several scopes has several memos."""
    for_user: str | None = Field(default=None, index=True)
    for_agent: str | None = Field(default=None, index=True)
    for_run: str | None = Field(default=None, index=True)
    role: str | None = None
    speaker: str | None = None
    details: dict[str, Any] | None = Field(default=None, sa_type=NULLABLE_JSON)
    expires_at: datetime | None = Field(default=None, sa_type=Instant)
    created_at: datetime = Field(sa_type=Instant)
    updated_at: datetime = Field(sa_type=Instant)


class MemoVersionRow(Table, table=True):
    __tablename__ = "memo_version"

    id: int = key()
    uuid: str = public_id()
    memo_id: int = belongs_to("memo")
    text: str | None = None
    """None for a deletion."""
    source: str | None = None
    derived_from: list[str] | None = Field(default=None, sa_type=NULLABLE_JSON)
    """Like `source`, copied from the item, so that erasure can find it once that is gone."""
    created_at: datetime = Field(sa_type=Instant)

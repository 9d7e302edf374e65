"""What the memory layer knows of archival items: whose they are, and how they have changed."""

from datetime import datetime
from typing import Any

from sqlmodel import Field

from pagefault.foundation.declarations import Code, FreeText, Name, Ref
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
    __exported__ = True

    id: int = key()
    uuid: Code[str] = public_id()
    agent_id: int = belongs_to("agent")
    item_id: int | None = belongs_to("item", default=None)
    """None once it is deleted. A fact that was stated in several scopes has several memos."""
    for_user: Name[str | None] = Field(default=None, index=True)
    for_agent: Name[str | None] = Field(default=None, index=True)
    for_run: Name[str | None] = Field(default=None, index=True)
    role: Code[str | None] = None
    speaker: FreeText[str | None] = None
    details: FreeText[dict[str, Any] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    expires_at: datetime | None = Field(default=None, sa_type=Instant)
    created_at: datetime = Field(sa_type=Instant)
    updated_at: datetime = Field(sa_type=Instant)


class MemoVersionRow(Table, table=True):
    __tablename__ = "memo_version"
    __exported__ = True

    id: int = key()
    uuid: Code[str] = public_id()
    memo_id: int = belongs_to("memo")
    text: FreeText[str | None] = None
    """None for a deletion."""
    source: FreeText[str | None] = None
    derived_from: Ref[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """Like `source`, copied from the item, so that erasure can find it once that is gone."""
    created_at: datetime = Field(sa_type=Instant)

"""What waits for the user's yes or no."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field

from pagefault.foundation.declarations import Code, FreeText, NotExported
from pagefault.foundation.tables.columns import (
    BIG_ID,
    NULLABLE_JSON,
    Instant,
    Table,
    belongs_to,
    key,
    public_id,
)


class ApprovalRow(Table, table=True):
    """Deleted once its decision has been carried out."""

    __tablename__ = "approval"
    __exported__ = NotExported("A file must not be able to ask for a call to be approved.")

    id: int = key()
    uuid: Code[str] = public_id()
    agent_id: int = belongs_to("agent")
    kind: Code[str]
    tool: Code[str]
    arguments: FreeText[dict[str, Any]] = Field(sa_type=JSON)
    reason: FreeText[str] = ""
    turn_id: int | None = belongs_to("turn", default=None)
    """The turn that waits for it, if one does."""
    call_id: Code[str | None] = None
    newest_turn_id: int | None = Field(default=None, sa_type=BIG_ID)
    """Messages up to this one were sent before anyone could have seen the request."""
    written_in: int | None = Field(default=None, sa_type=BIG_ID)
    """For a held write, the turn that tried it."""
    outside_sources: FreeText[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    approved: bool | None = None
    note: FreeText[str] = ""
    created_at: datetime = Field(sa_type=Instant)
    lapses_at: datetime = Field(sa_type=Instant, nullable=True)

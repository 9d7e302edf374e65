"""How the chats that front ends hold map onto an agent's conversations."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from pagefault.foundation.declarations import (
    FreeText,
    Hash,
    NotExported,
    Ref,
)
from pagefault.foundation.tables.columns import (
    BIG_ID,
    NEVER_REUSE_IDS,
    Instant,
    Table,
    belongs_to,
    key,
)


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

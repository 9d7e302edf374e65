"""The journal of erasures that have begun and not yet ended."""

from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field

from pagefault.foundation.declarations import Code, FreeText, Hash, NotExported
from pagefault.foundation.tables.columns import (
    BIG_ID,
    NEVER_REUSE_IDS,
    NULLABLE_JSON,
    Table,
    belongs_to,
    key,
)


class ErasureRow(Table, table=True):
    __tablename__ = "erasure"
    __exported__ = NotExported("It is work under way here.")
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    agent_id: int = Field(sa_type=BIG_ID)
    """Not a foreign key, since the row outlives an agent that is deleted."""
    target: FreeText[dict[str, Any] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """What to erase. The transaction that erases it clears this too."""
    horizon: Hash[dict[str, Any] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """What existed when it was asked for. It is cleared with the target."""
    scopes: Code[list[int]] = Field(default_factory=list, sa_type=JSON)
    """Whose indexes are still to be purged."""


class DroppedErasureRow(Table, table=True):
    """An unfinished erasure that an upgrade gave up. It is reported until the agent's next one."""

    __tablename__ = "dropped_erasure"
    __exported__ = NotExported("It is work under way here.")

    agent_id: int = belongs_to("agent", primary_key=True)
    what: Code[str] = Field(primary_key=True)
    """The kind of target, without its text."""

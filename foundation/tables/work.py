"""The queue of work, the inbox of turns, their approvals and the ledger of model calls."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import (
    JSON,
    Dialect,
    Index,
    Select,
    String,
    TypeDecorator,
    UniqueConstraint,
    false,
    select,
)
from sqlmodel import Field, col

from pagefault.foundation.declarations import (
    Code,
    Excerpt,
    FreeText,
    NotExported,
    PartlyExported,
    Ref,
)
from pagefault.foundation.messages import Part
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


class WorkRow(Table, table=True):
    """Something that one process at a time may work on, such as a conversation or an index."""

    __tablename__ = "work"
    __exported__ = NotExported("It is work under way here.")

    kind: Code[str] = Field(primary_key=True)
    target: int = Field(primary_key=True, sa_type=BIG_ID)
    due_at: datetime | None = Field(default=None, sa_type=Instant, index=True)
    set_at: datetime | None = Field(default=None, sa_type=Instant, index=True)
    """When `due_at` was set. If that is in the future, the clock has gone back since."""
    holder: Code[str | None] = Field(default=None, index=True)
    held_until: float = 0.0
    """In seconds since the epoch, by `StoreTime`: a test's fake clock must expire no lease."""
    fence: int = Field(default=0, sa_type=BIG_ID)
    """Counts the claims, so that a holder who was replaced can no longer write."""


class TurnStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    """For the user to approve a call."""
    DONE = "done"
    PARKED = "parked"
    """It failed, and is kept until the user retries or drops it."""

    def __repr__(self) -> str:
        return repr(self.value)


UNFINISHED = (TurnStatus.QUEUED, TurnStatus.RUNNING, TurnStatus.WAITING)
INVALID_OUTPUT = "invalid_output"
"""The stop reason of a turn whose model never answered in the format that was asked for."""
JOINED = "joined"
"""The stop reason of a steering message that another turn took in, and answers."""


class _StoredStatus(TypeDecorator[TurnStatus]):
    impl = String
    cache_ok = True

    def process_bind_param(self, value: TurnStatus | None, dialect: Dialect) -> str | None:
        return value and str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> TurnStatus | None:
        return None if value is None else TurnStatus(value)


class TurnRow(Table, table=True):
    __tablename__ = "turn"
    __exported__ = PartlyExported(
        "A message whose turn has not begun arrives in recall memory, where the others are.",
        ("conversation_id", "input", "speaker", "created_at"),
    )
    __table_args__ = (
        UniqueConstraint("conversation_id", "key"),
        Index("ix_turn_status", "conversation_id", "status"),
        Index("ix_turn_input", "conversation_id", "input_ref"),
        NEVER_REUSE_IDS,
    )

    id: int = key()
    uuid: Code[str] = public_id()
    conversation_id: int = belongs_to("conversation", index=False)
    key: FreeText[str | None] = None
    status: Code[TurnStatus] = Field(default=TurnStatus.QUEUED, sa_type=_StoredStatus)
    input: FreeText[tuple[Part, ...] | None] = Field(default=None, sa_type=Parts)
    """The accepted message, until the turn starts and moves it to recall memory."""
    input_ref: Ref[str | None] = None
    recalled: Code[list[dict[str, Any]] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """What automatic recall brought up for the message, and why. It holds places, not words."""
    origin: Code[str] = Field(default="user", sa_column_kwargs={"server_default": "user"})
    speaker: FreeText[str | None] = None
    """Who sent the message, if not the user."""
    cause_id: int | None = Field(default=None, sa_type=BIG_ID, index=True)
    """For a message from another agent, the turn that began the exchange."""
    waiter_id: int | None = Field(default=None, sa_type=BIG_ID)
    """The turn that waits for the reply: another agent's, or the one that delegated it."""
    parent_id: int | None = Field(default=None, sa_type=BIG_ID, index=True)
    """For a task, the turn that delegated it."""
    allowed: Code[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """For a task, the only tools that it may have."""
    steers_id: int | None = Field(default=None, sa_type=BIG_ID)
    """For a steering message, the first turn that it may join, and then the one that it joined."""
    steered: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    """A steering message may wait for it."""
    tools: Code[list[str]] = Field(default_factory=list, sa_type=JSON)
    """The sender's own tools, by name, which a process must have to run this turn."""
    job: FreeText[str | None] = None
    """The name of the job whose run this is."""
    output: FreeText[dict[str, Any] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """The format that its answer must have."""
    output_retries: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    details: FreeText[dict[str, Any] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """Its sender's metadata, which only tools are given."""
    in_flight: Code[list[str]] = Field(default_factory=list, sa_type=JSON)
    """Calls of the current step that have been started."""
    steps: int = 0
    max_steps: int | None = Field(default=None, sa_type=BIG_ID)
    """Its sender's own limit, below the agent's."""
    warned_of: Code[str | None] = None
    """The limit before which its model was told to stop, as the stop reason that it would give."""
    attempts: int = 0
    cancelled: bool = False
    reply_ref: Ref[str | None] = None
    stop_reason: Code[str | None] = None
    error: Excerpt[str | None] = None
    notices: Excerpt[str | None] = None
    """One a line: that a fallback answered, or why the model did not."""
    created_at: datetime = Field(sa_type=Instant)


def with_tasks(turn_id: Any) -> Select[Any]:
    """The ids of a turn, of the tasks that it delegated, and of theirs."""
    id = col(TurnRow.id)
    found = select(id).where(id == turn_id).cte("family", recursive=True, nesting=True)
    found = found.union_all(select(id).where(col(TurnRow.parent_id) == found.c.id))
    return select(found.c.id)


class ModelCallRow(Table, table=True):
    __tablename__ = "model_call"
    __exported__ = NotExported("The ledger counts toward the caps of the store that paid.")
    __table_args__ = (Index("ix_model_call_agent", "agent_id", "created_at"),)

    id: int = key()
    agent_id: int | None = Field(foreign_key="agent.id", ondelete="SET NULL", sa_type=BIG_ID)
    """What a deleted agent spent still counts toward the store's caps."""
    turn_id: int | None = Field(default=None, sa_type=BIG_ID, index=True)
    purpose: Code[str]
    model: Code[str]
    server: Code[str | None] = None
    """The address of a compatible model, by which its price is looked up."""
    outcome: Code[str] = Field(default="answered", sa_column_kwargs={"server_default": "answered"})
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_ttl: Code[str | None] = None
    """The lifetime that was asked for, by which the writes to the cache are priced."""
    rebuild_id: int | None = Field(default=None, sa_type=BIG_ID)
    entries: int | None = None
    """How many entries the window held. With the rebuild, this gives the exact prompt."""
    created_at: datetime = Field(sa_type=Instant, index=True)


class CallTotalRow(Table, table=True):
    """The sum of the store's calls that are priced alike, in a quarter of an hour or a day of UTC.
    Only the triggers on `model_call` write it, in the statement that writes the call."""

    __tablename__ = "call_total"
    __exported__ = NotExported("It is the sum of the ledger, which is not exported.")
    __table_args__ = ({"sqlite_with_rowid": False},)

    seconds: int = Field(primary_key=True)
    start: int = Field(primary_key=True, sa_type=BIG_ID)
    """In seconds since 1970."""
    model: Code[str] = Field(primary_key=True)
    server: Code[str] = Field(primary_key=True)
    cache_ttl: Code[str] = Field(primary_key=True)
    tier: int = Field(primary_key=True)
    slot: int = Field(primary_key=True)
    """Writes that run side by side each have their own. Only the sum over all slots has meaning."""
    calls: int = Field(sa_type=BIG_ID)
    input_tokens: int = Field(sa_type=BIG_ID)
    output_tokens: int = Field(sa_type=BIG_ID)
    cached_tokens: int = Field(sa_type=BIG_ID)
    cache_write_tokens: int = Field(sa_type=BIG_ID)
    latest: datetime = Field(sa_type=Instant)


class ApprovalRow(Table, table=True):
    """What waits for the user's yes or no. Deleted once its decision has been carried out."""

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

"""Jobs, their runs, and what they had to tell the user."""

from datetime import datetime
from typing import Annotated

from sqlalchemy import JSON, Index, UniqueConstraint
from sqlmodel import Field

from pagefault.foundation.declarations import (
    Address,
    Code,
    Excerpt,
    FreeText,
    Hash,
    Name,
    NotExported,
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

_NOT_SENT = NotExported("An import sends nothing.")


class JobRow(Table, table=True):
    __tablename__ = "job"
    __exported__ = True
    __table_args__ = (
        UniqueConstraint("agent_id", "name"),
        Index("ix_job_setter", "agent_id", "set_by", "created_at"),
        Index("ix_job_status", "agent_id", "status", "id"),
        NEVER_REUSE_IDS,
    )

    id: int = key()
    uuid: Code[str] = public_id()
    agent_id: int = belongs_to("agent", index=False)
    name: FreeText[str]
    prompt: FreeText[str]
    set_by: Code[str] = "user"
    outside_sources: FreeText[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """Those that a reminder rests on. None if that was not recorded."""

    timezone: Code[str]
    own_zone: bool | None = None
    """It was given its zone, and does not follow the agent's. None if that was not recorded."""
    cron: Code[str | None] = None
    every_seconds: float | None = None
    at: datetime | None = Field(default=None, sa_type=Instant)
    """The one time that it runs, or the first time of an interval."""
    at_text: FreeText[str | None] = None
    """The one time, or an interval on the calendar, as written. It depends on the zone."""
    timed_at: datetime | None = Field(default=None, sa_type=Instant)

    on_change: Name[str | None] = None
    """The folder whose changes set it off."""
    on_webhook: Code[str | None] = None
    """The environment variable with the secret of the webhooks that set it off."""

    heartbeat: bool = False
    until_done: bool = False
    max_runs: int | None = None
    webhook: Address[str | None] = None
    webhook_secret: Annotated[Code[str | None], _NOT_SENT] = None
    """The environment variable with the secret that signs what is sent there."""

    status: Code[str] = "active"
    reason: FreeText[str | None] = None
    """Why it is paused or done, or else what is wrong with its latest run."""
    next_at: Annotated[datetime | None, NotExported("Jobs arrive paused.")] = Field(
        default=None, sa_type=Instant
    )
    runs: int = 0
    failures: int = 0
    """In a row."""
    seen: Annotated[Hash[dict[str, int]], NotExported("A heartbeat takes a fresh look.")] = Field(
        default_factory=dict, sa_type=JSON
    )
    """For a heartbeat, how far each part of memory had come at its last look. For a goal,
    its task note as the present run began."""
    created_at: datetime = Field(sa_type=Instant)


class JobRunRow(Table, table=True):
    __tablename__ = "job_run"
    __exported__ = True
    __table_args__ = (Index("ix_job_run_job", "job_id", "id"), NEVER_REUSE_IDS)

    id: int = key()
    job_id: int = belongs_to("job", index=False)
    turn_id: Annotated[int | None, NotExported("Turns are not exported.")] = Field(
        default=None, sa_type=BIG_ID, index=True
    )
    outcome: Code[str] = "running"
    error: Excerpt[str | None] = None
    post_ref: Ref[str | None] = None
    due_at: datetime = Field(sa_type=Instant)
    started_at: datetime = Field(sa_type=Instant)
    ended_at: datetime | None = Field(default=None, sa_type=Instant)


class JobEventRow(Table, table=True):
    __tablename__ = "job_event"
    __exported__ = NotExported("What an event said arrives in recall memory.")
    __table_args__ = (
        UniqueConstraint("job_id", "key"),
        Index("ix_job_event_turn", "job_id", "turn_id"),
    )

    id: int = key()
    job_id: int = belongs_to("job", index=False)
    key: FreeText[str | None] = None
    """Its sender's id for it."""
    ref: Ref[str]
    turn_id: int | None = Field(default=None, sa_type=BIG_ID)
    """Of the run that was given it. None while it waits."""
    created_at: datetime = Field(sa_type=Instant)


class WatchRow(Table, table=True):
    """A job's folder, as it stood at the last event."""

    __tablename__ = "watch"
    __exported__ = NotExported("An imported job takes a fresh look.")

    job_id: int = belongs_to("job", primary_key=True)
    folder: Name[str]
    files: FreeText[dict[str, str]] = Field(default_factory=dict, sa_type=JSON)
    unsettled: FreeText[dict[str, str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """The changes at the last look, if they were still going on."""
    unsettled_at: datetime | None = Field(default=None, sa_type=Instant)
    changed_under_calls: FreeText[dict[str, tuple[str, bool]] | None] = Field(
        default=None, sa_type=NULLABLE_JSON
    )
    """The files that last changed while the job's own tools ran: each one's size and time then,
    and whether that sets the job off."""


class PostRow(Table, table=True):
    """Marks a message of the main conversation as one that the user did not ask for just then."""

    __tablename__ = "post"
    __exported__ = True
    __table_args__ = (Index("ix_post_unread", "agent_id", "read"), NEVER_REUSE_IDS)

    id: int = key()
    agent_id: int = belongs_to("agent", index=False)
    job: FreeText[str]
    ref: Ref[str]
    read: bool = False

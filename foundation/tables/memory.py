"""Core blocks, the items of recall and archival memory, and the files that were ingested."""

from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import JSON, Index, String, UniqueConstraint, text
from sqlmodel import Field

from pagefault.foundation.declarations import Code, FreeText, Hash, Link, Name, NotExported, Ref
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

SEQUENCE_BITS = 32
"""The low bits of an item's id, which count the items of its scope."""


class BlockRow(Table, table=True):
    __tablename__ = "block"
    __exported__ = True
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    uuid: Code[str] = public_id()
    label: Name[str]
    value: FreeText[str]
    limit: int
    description: FreeText[str] = ""
    read_only: bool = False
    version: int = 0


class AgentBlockRow(Table, table=True):
    """Puts a block in an agent's core memory. A block may have many of these, or none."""

    __tablename__ = "agent_block"
    __exported__ = True

    id: int = key()
    agent_id: int = belongs_to("agent")
    block_id: int = belongs_to("block")
    read_only: bool = False


class RevisionRow(Table, table=True):
    __tablename__ = "revision"
    __exported__ = True

    block_id: int = belongs_to("block", primary_key=True)
    version: int = Field(primary_key=True)
    value: FreeText[str]
    author: Code[Origin] = Field(sa_type=String)
    source: FreeText[str | None] = None
    restores: int | None = None
    """The version whose value came back, which takes back every edit after it."""
    undoes: int | None = None
    """For an undo, the version that it takes back."""
    outside_sources: FreeText[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    created_at: datetime = Field(sa_type=Instant)


class ScopeRow(Table, table=True):
    """One agent's recall log, or one archive: a run of items that is searched as a whole."""

    __tablename__ = "scope"
    __exported__ = True
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    uuid: Code[str] = public_id()
    last_sequence: int = Field(default=0, sa_type=BIG_ID)
    unlinked: Annotated[int, NotExported("An import links all passages.")] = Field(
        default=0, sa_type=BIG_ID
    )
    """The passages up to this number have yet to be read for their links."""


class ArchiveRow(Table, table=True):
    """An archive that has a name, so that several agents can share it."""

    __tablename__ = "archive"
    __exported__ = True

    scope_id: int = belongs_to("scope", primary_key=True)
    name: Name[str] = Field(unique=True)


class AgentArchiveRow(Table, table=True):
    __tablename__ = "agent_archive"
    __exported__ = True

    agent_id: int = belongs_to("agent", primary_key=True)
    scope_id: int = belongs_to("scope", primary_key=True)
    read_only: bool = False


class ContributionRow(Table, table=True):
    """Which agent wrote a note or an outcome to a shared archive."""

    __tablename__ = "contribution"
    __exported__ = NotExported("It only adds refs to the report of an agent's deletion.")

    id: int = belongs_to("item", primary_key=True)
    agent_id: int = belongs_to("agent")


class ItemRow(Table, table=True):
    """A message, summary or note. Its id is `(scope << 32) + sequence`, so that a scope is one
    range of ids in every table and index."""

    __tablename__ = "item"
    __exported__ = True
    __table_args__ = (
        Index(
            "ix_item_conversation",
            "conversation_id",
            "id",
            sqlite_where=text("conversation_id IS NOT NULL"),
        ),
        Index(
            "ix_item_summary",
            "kind",
            "id",
            sqlite_where=text("kind = 'summary'"),
        ),
    )

    id: int = Field(
        default=0, primary_key=True, sa_type=BIG_ID, sa_column_kwargs={"autoincrement": False}
    )
    uuid: Code[str] = public_id()
    kind: Code[str]
    text: FreeText[str]
    """Whole and word for word, however little of it a prompt shows."""
    parts: FreeText[tuple[Part, ...] | None] = Field(default=None, sa_type=Parts)
    """What a message holds besides its text: images and tool calls."""
    role: Code[str | None] = None
    speaker: FreeText[str | None] = None
    origin: Code[Origin] = Field(sa_type=String)
    source: FreeText[str | None] = None
    derived_from: Ref[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    quotes: Ref[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """For a memory tool's result, the refs of all items and documents whose words it holds."""
    outside_sources: FreeText[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """The tools, documents and other agents whose text it holds or was written from."""
    conversation_id: Annotated[int | None, Link("conversation")] = Field(
        default=None, sa_type=BIG_ID
    )
    tags: FreeText[list[str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    details: FreeText[dict[str, Any] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """The user's own metadata."""
    refused: bool | None = None
    """It is part of an exchange that the model refused, and no model is shown it again."""
    said_at: datetime = Field(default=None, sa_type=Instant)
    stored_at: datetime = Field(default=None, sa_type=Instant)
    """Like the id, set by the log that stores it. `said_at` is the same unless given."""


class PictureRow(Table, table=True):
    """The picture or scanned page that a run of a document's chunks was read from."""

    __tablename__ = "picture"
    __exported__ = True

    id: int = belongs_to("item", primary_key=True)
    """Of the first."""
    chunks: int
    data: FreeText[bytes]
    """It has no metadata, so its text is that of its chunks, and erasure goes by them."""


class PictureReadingRow(Table, table=True):
    """How far a picture in a message has been read."""

    __tablename__ = "picture_reading"
    __exported__ = True

    id: int = belongs_to("item", primary_key=True)
    digest: Hash[str] = Field(primary_key=True)
    recognized: bool = False
    in_part: bool = False
    """OCR saw text in it that it could not read."""
    described: bool = False
    tries_left: Annotated[int, NotExported("An import must not set off calls to a model.")] = 0
    """At describing it in the background."""


class DocumentRow(Table, table=True):
    """Its text is in the archive's items. A run is the first and last id of adjacent ones."""

    __tablename__ = "document"
    __exported__ = True
    __table_args__ = (
        UniqueConstraint("scope_id", "path"),
        Index("ix_document_digest", "scope_id", "digest"),
    )

    scope_id: int = belongs_to("scope", primary_key=True)
    number: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    path: FreeText[str | None] = None
    """None once it is removed. The row stays, so that its ref never names another document."""
    name: FreeText[str] = ""
    digest: Hash[str | None] = None
    """Of the file's bytes. None unless a whole version is stored."""
    reader: Code[str | None] = None
    """The version of the reader that stored it, then any modules that the reader lacked."""
    chunks: int = 0
    runs: Annotated[list[list[int]], Link("item")] = Field(default_factory=list, sa_type=JSON)
    loose_runs: Annotated[list[list[int]], Link("item")] = Field(default_factory=list, sa_type=JSON)
    """Chunks of a version that is still being written, or is being cleared away."""
    writer: Annotated[Code[str | None], NotExported("It names an ingest that is running here.")] = (
        None
    )
    """Changes when another ingest takes the document over, which stops the earlier one."""
    stored_at: datetime = Field(sa_type=Instant)


class WatchedFolderRow(Table, table=True):
    __tablename__ = "watched_folder"
    __exported__ = NotExported("No imported file may have this machine's folders read.")
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    scope_id: int = belongs_to("scope")
    path: Name[str]
    inode: Code[str] = ""
    problem: Name[str | None] = None
    """Why it could not be read at the last look. It quotes nothing but the path."""


class WatchedFileRow(Table, table=True):
    """A file of a watched folder, as it was when it was last read."""

    __tablename__ = "watched_file"
    __exported__ = NotExported("Its folder is not exported.")
    __table_args__ = NEVER_REUSE_IDS

    id: int = key()
    folder_id: int = belongs_to("watched_folder")
    path: FreeText[str]
    mark: Code[str] = ""
    """Its size, time of change and mode."""
    document: int | None = None
    """The number of its document, which an erasure may give another path."""
    wait_until: datetime | None = Field(default=None, sa_type=Instant)
    """While it is missing or still changing, when the archive will follow."""
    problems: FreeText[list[list[str]] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """The name of each part that could not be read, with the cause."""

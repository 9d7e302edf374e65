"""What is known of the facts, lessons and other items that an agent has drawn from its past."""

from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import JSON, Index, UniqueConstraint
from sqlmodel import Field

from pagefault.foundation.declarations import Derived, FreeText, Hash, Link, NotExported
from pagefault.foundation.tables.columns import (
    BIG_ID,
    NULLABLE_JSON,
    Instant,
    Table,
    belongs_to,
    key,
)

_OF_A_SERVER = NotExported("It describes a model's server.")


class RetentionRow(Table, table=True):
    """When an archival item counts, and how much. One that has no such row always counts."""

    __tablename__ = "retention"
    __exported__ = True

    id: int = belongs_to("item", primary_key=True)
    importance: int
    uses: int = 0
    held_from: datetime | None = Field(default=None, sa_type=Instant)
    held_until: datetime | None = Field(default=None, sa_type=Instant)
    fades_at: datetime | None = Field(default=None, sa_type=Instant)
    expires_at: datetime | None = Field(default=None, sa_type=Instant)


class NameRow(Table, table=True):
    """A subject or a value. It lasts as long as some fact's text holds it."""

    __tablename__ = "entity_name"
    __exported__ = True
    __table_args__ = (UniqueConstraint("scope_id", "key"),)

    id: int = key()
    scope_id: int = belongs_to("scope", index=False)
    key: Derived[str]
    name: Derived[str]
    entity: int = Field(default=0, sa_type=BIG_ID, index=True)
    """The id of the first among the names that mean the same thing."""


class MentionRow(Table, table=True):
    """A passage of a document names an entity, or goes by its name. Passages meet each other, and
    the names of facts, by `key`. So a name leaves the store with the last passage that has it."""

    __tablename__ = "entity_mention"
    __exported__ = NotExported("An import reads the passages for them again.")
    __table_args__ = ({"sqlite_with_rowid": False},)

    scope_id: int = Field(primary_key=True, sa_type=BIG_ID)
    is_title: bool = Field(primary_key=True)
    key: Derived[str] = Field(primary_key=True)
    id: int = belongs_to("item", primary_key=True, index=True)
    name: Derived[str]
    role: int
    document: int = Field(sa_type=BIG_ID)
    """The scope, with a checksum of the document's name."""


class FactRow(Table, table=True):
    __tablename__ = "fact"
    __exported__ = True
    __table_args__ = (
        Index("ix_fact_slot", "subject_id", "relation", "single"),
        Index("ix_fact_value", "value_id", "subject_id", "relation"),
    )

    id: int = belongs_to("item", primary_key=True)
    subject_id: int = belongs_to("entity_name", index=False)
    relation: Derived[str]
    value_id: int = belongs_to("entity_name", index=False)
    single: bool
    """The subject has one such value at a time."""
    ended: bool = False
    """It says that the subject no longer has this value."""
    confirmations: int = 0
    confirmed_at: datetime = Field(sa_type=Instant)
    """When it was last said."""
    superseded_by: Annotated[int | None, Link("item")] = Field(
        default=None, sa_type=BIG_ID, index=True
    )
    superseded_at: datetime | None = Field(default=None, sa_type=Instant)
    restored_at: datetime | None = Field(default=None, sa_type=Instant)
    outlasts: Annotated[int, Link("item")] = Field(default=0, sa_type=BIG_ID)
    """Once the user has restored it, no fact up to this id can end it."""


class OutcomeRow(Table, table=True):
    """One attempt at a task. Its item's text holds all three texts."""

    __tablename__ = "outcome"
    __exported__ = True

    id: int = belongs_to("item", primary_key=True)
    approach: Annotated[int, Link("item")] = Field(sa_type=BIG_ID, index=True)
    """The id of the first outcome that had much the same task and strategy."""
    task: Derived[str]
    strategy: Derived[str]
    feedback: Derived[str]
    success: bool


class LessonRow(Table, table=True):
    __tablename__ = "lesson"
    __exported__ = True

    id: int = belongs_to("item", primary_key=True)
    approach: Annotated[int, Link("item")] = Field(sa_type=BIG_ID, index=True)
    successes: int
    failures: int


class SkillRow(Table, table=True):
    """One version of a stored skill. The text of its item is the instructions."""

    __tablename__ = "skill"
    __exported__ = True

    id: int = belongs_to("item", primary_key=True)
    name: FreeText[str]
    description: FreeText[str]
    extras: FreeText[dict[str, Any]] = Field(default_factory=dict, sa_type=JSON)
    """The other fields of its front matter."""
    version: int
    undone: bool = False
    based_on: Hash[str | None] = None
    """Of the SKILL.md in a granted folder that it changes."""
    texts: FreeText[dict[str, str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """Its files that are UTF-8, by path. None if it has the files of what it changes."""
    binaries: FreeText[dict[str, str] | None] = Field(default=None, sa_type=NULLABLE_JSON)
    """Its other files, a character for each byte, so that erasure finds text in them too."""


class ConsolidationRow(Table, table=True):
    """How far an agent's consolidation has come. Each watermark is the id of an item."""

    __tablename__ = "consolidation"
    __exported__ = True

    agent_id: int = belongs_to("agent", primary_key=True)
    live: Annotated[int, Link("item")] = Field(default=0, sa_type=BIG_ID)
    imported: Annotated[int, Link("item")] = Field(default=0, sa_type=BIG_ID)
    passages: Annotated[int, Link("item")] = Field(default=0, sa_type=BIG_ID)
    reflected: Annotated[int, Link("item")] = Field(default=0, sa_type=BIG_ID)
    tidied: Annotated[int, Link("item")] = Field(default=0, sa_type=BIG_ID)
    tidied_at: datetime | None = Field(default=None, sa_type=Instant)
    """Core memory has followed the plans that fell due, and the facts restored, until then."""
    tidied_versions: Annotated[dict[str, int], Link("block")] = Field(
        default_factory=dict, sa_type=JSON
    )
    """By block id, the version at which a crowded block was last tidied."""
    set_aside: Annotated[list[int], Link("item")] = Field(default_factory=list, sa_type=JSON)
    """Messages that the model kept failing on, which wait until the user asks."""
    failures: Annotated[int, _OF_A_SERVER] = 0
    retry_at: Annotated[datetime | None, _OF_A_SERVER] = Field(default=None, sa_type=Instant)

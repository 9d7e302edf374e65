"""The files that were ingested into an archive."""

from datetime import datetime
from typing import Annotated

from sqlalchemy import JSON, Index, UniqueConstraint
from sqlmodel import Field

from pagefault.foundation.declarations import Code, FreeText, Hash, Link, NotExported
from pagefault.foundation.tables.columns import Instant, Table, belongs_to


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
    chunks: int = 0
    runs: Annotated[list[list[int]], Link("item")] = Field(default_factory=list, sa_type=JSON)
    loose_runs: Annotated[list[list[int]], Link("item")] = Field(default_factory=list, sa_type=JSON)
    """Chunks of a version that is still being written, or is being cleared away."""
    writer: Annotated[Code[str | None], NotExported("It names an ingest that is running here.")] = (
        None
    )
    """Changes when another ingest takes the document over, which stops the earlier one."""
    stored_at: datetime = Field(sa_type=Instant)

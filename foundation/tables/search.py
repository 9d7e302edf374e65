"""What search keeps about items. All of it can be rebuilt from the items themselves."""

from sqlalchemy import Index, text
from sqlmodel import Field

from pagefault.foundation.declarations import Code, Derived, NotExported
from pagefault.foundation.tables.columns import BIG_ID, Table, belongs_to

_REBUILT = NotExported("Indexes are made afresh.")


class SearchEntryRow(Table, table=True):
    """What ranking needs to know of a searchable item, under the item's id."""

    __tablename__ = "search_entry"
    __exported__ = _REBUILT
    __table_args__ = (
        Index("ix_search_entry_time", "scope_id", "second"),
        Index(
            "ix_search_entry_speaker",
            "scope_id",
            "speaker",
            sqlite_where=text("speaker IS NOT NULL"),
        ),
    )

    id: int = Field(primary_key=True, sa_type=BIG_ID, sa_column_kwargs={"autoincrement": False})
    scope_id: int = Field(sa_type=BIG_ID)
    place: int
    """Counts the entries of a scope, where ids also count what is not searchable."""
    thread: int | None = Field(default=None, sa_type=BIG_ID)
    """A checksum of the conversation or document. A note belongs to none."""
    sitting: int = Field(sa_type=BIG_ID)
    """The id that began this run of one thread with no long pause."""
    second: int = Field(sa_type=BIG_ID)
    """When it was said, in Unix time."""
    speaker: Derived[str | None] = None
    role: Code[str | None] = None
    asks: bool
    size: int
    """How many distinct terms it has."""
    names: int
    """How many names and titles it holds, going by capitals and quotes."""
    terms: Derived[str]


class VectorRow(Table, table=True):
    __tablename__ = "search_vector"
    __exported__ = _REBUILT

    id: int = Field(primary_key=True, sa_type=BIG_ID, sa_column_kwargs={"autoincrement": False})
    vector: Derived[bytes]
    """The direction of each of the item's passages, as one signed byte for each dimension."""


class WatermarkRow(Table, table=True):
    """How far the vectors of a scope have come."""

    __tablename__ = "search_watermark"
    __exported__ = _REBUILT

    scope_id: int = belongs_to("scope", primary_key=True)
    embedder: Code[str]
    dimensions: int
    generation: Code[str]
    """Changes whenever stored vectors become void, which voids all copies of them."""
    embedded: int = Field(sa_type=BIG_ID)
    """Every entry up to this id has a vector."""
    in_chroma: int = Field(sa_type=BIG_ID)
    """Every vector up to this id is in the scope's folder of embedded Chroma too."""


class CollectionRow(Table, table=True):
    """A collection on a Chroma server. The row outlives its scope, until that is deleted too."""

    __tablename__ = "search_collection"
    __exported__ = _REBUILT

    scope_id: int = Field(primary_key=True, sa_type=BIG_ID)
    generation: Code[str] = Field(primary_key=True)
    covered: int = Field(sa_type=BIG_ID)
    """The id up to which it held every vector when it was last seen."""

"""The base class and column types that the tables share."""

from copy import copy
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, ClassVar, Literal
from uuid import uuid4

from pydantic import TypeAdapter
from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Integer, MetaData, Text, TypeDecorator
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

from pagefault.foundation.declarations import NotExported, PartlyExported
from pagefault.foundation.messages import Part

_NAMES = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}

# On SQLite only a plain INTEGER key is the row id, and it has 64 bits already.
BIG_ID: Any = BigInteger().with_variant(Integer(), "sqlite")
NULLABLE_JSON: Any = JSON(none_as_null=True)

# Caches are keyed by these ids, so a deleted row's id must never come back.
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


class Table(SQLModel, registry=registry(metadata=MetaData(naming_convention=_NAMES))):
    """Has its own registry, so our tables never mix with an application's SQLModel tables."""

    __exported__: ClassVar[Literal[True] | NotExported | PartlyExported]
    """Every table says this itself. Its columns say what they hold: see `declarations`."""

    # Rows are never validated, and building their validators would slow every start.
    model_config = SQLModel.model_config | {"defer_build": True}

    def __init__(self, **values: Any) -> None:
        """SQLModel's own sets each field twice over, which was a seventh of a turn's CPU."""
        made = {name: make() for name, make in _defaults(type(self)) if name not in values}
        vars(self).update(made, **values)


@cache
def _defaults(table: type[Table]) -> list[tuple[str, Any]]:
    optional = {name: f for name, f in table.model_fields.items() if not f.is_required()}
    return [(name, f.default_factory or partial(copy, f.default)) for name, f in optional.items()]


class Instant(TypeDecorator[datetime]):
    """An aware datetime, stored in UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Parts(TypeDecorator[tuple[Part, ...]]):
    """A message's parts as JSON."""

    impl = Text
    cache_ok = True
    _json = TypeAdapter(tuple[Part, ...])

    def process_bind_param(self, value: tuple[Part, ...] | None, dialect: Dialect) -> str | None:
        return None if value is None else self._json.dump_json(value, exclude_none=True).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> tuple[Part, ...] | None:
        return None if value is None else self._json.validate_json(value)


def key() -> Any:
    """A primary key that the database assigns."""
    return Field(default=None, primary_key=True, sa_type=BIG_ID)


def public_id() -> Any:
    """The id that APIs and files use."""
    return Field(default_factory=lambda: str(uuid4()), unique=True)


def belongs_to(table: str, **options: Any) -> Any:
    """A reference to the row that owns this one, which is deleted with it. If a table has several,
    the first one decides whose rows they are when an agent is exported or erased."""
    options.setdefault("index", not options.get("primary_key"))
    return Field(foreign_key=f"{table}.id", ondelete="CASCADE", sa_type=BIG_ID, **options)

"""What a column or a setting says about itself, in its type: `note: FreeText[str]`.

Erasure, export, import and the server go by these declarations and keep no lists of their own.
A test fails for any column of text or JSON, and for any setting, that has none.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, TypeVar

from pydantic import BaseModel
from pydantic.fields import FieldInfo

T = TypeVar("T")


class Holds(Enum):
    FREE_TEXT = auto()
    EXCERPT = auto()
    ADDRESS = auto()
    NAME = auto()
    CODE = auto()
    REFS = auto()
    HASH = auto()
    DERIVED = auto()
    NESTED = auto()


FreeText = Annotated[T, Holds.FREE_TEXT]
"""What a user or a model wrote, as a string or anywhere inside JSON. Erasure searches it."""
Excerpt = Annotated[T, Holds.EXCERPT]
"""Free text that may have been cut short, as in an error. Erasure also takes a cut-off match."""
Address = Annotated[T, Holds.ADDRESS]
"""Where something is sent. An export hides the parts that may be secret, and an imported file
cannot set it. If it is a setting, the server neither shows it nor lets a request set it."""
Name = Annotated[T, Holds.NAME]
"""Chosen by the user, and programs find things by it. Erasure reports it and leaves it."""
Code = Annotated[T, Holds.CODE]
"""Written by Pagefault and never quoting anyone: a status, a kind, an id, counts in JSON."""
Ref = Annotated[T, Holds.REFS]
"""A ref such as "a7.3", or JSON that holds refs. An import renumbers those of shared archives."""
Hash = Annotated[T, Holds.HASH]
"""A hash of text. It could confirm a guess at erased words, so erasure must deal with it."""
Derived = Annotated[T, Holds.DERIVED]
"""Computed from an item's text, and deleted or computed again with that item."""
Nested = Annotated[T, Holds.NESTED]
"""JSON whose fields have declarations of their own, such as an agent's settings."""

ERASABLE = (Holds.FREE_TEXT, Holds.EXCERPT, Holds.ADDRESS)
"""The kinds of column in which erasure looks for text."""


@dataclass(frozen=True)
class Link:
    """The column holds ids of this table without being a foreign key, so an import renumbers
    them. In JSON they are the members of lists, or the keys of an object."""

    table: str


@dataclass(frozen=True)
class NotExported:
    """For a column, or as the `__exported__` of a table."""

    reason: str


@dataclass(frozen=True)
class PartlyExported:
    """The `__exported__` of a table whose rows are not stored again as they are. The export picks
    some rows and has only these columns of them, and the import makes something else of them."""

    reason: str
    columns: tuple[str, ...]


def declared(field: FieldInfo, kind: type[T]) -> T | None:
    """The field's declaration of this class, if it has one."""
    return next((each for each in field.metadata if isinstance(each, kind)), None)


def declaring(model: type[BaseModel], kind: type[T]) -> dict[str, T]:
    """The fields that have a declaration of this class, each with its declaration."""
    found = {name: declared(field, kind) for name, field in model.model_fields.items()}
    return {name: each for name, each in found.items() if each is not None}


def holding(model: type[BaseModel], *kinds: Holds) -> list[str]:
    """The names of the columns, or of the settings, that hold one of these kinds of content."""
    return [name for name, kind in declaring(model, Holds).items() if kind in kinds]

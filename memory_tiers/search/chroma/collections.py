"""The collections that a store has made on a Chroma server. Only these are ever deleted there."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, select
from sqlmodel import col

from pagefault.foundation import lanes
from pagefault.foundation.database import Database
from pagefault.foundation.tables.search import CollectionRow, WatermarkRow
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.search.watermarks import Watermark

_SCOPE, _GENERATION = col(CollectionRow.scope_id), col(CollectionRow.generation)
_THIS = (bindparam("scope") == _SCOPE, bindparam("of") == _GENERATION)
_COVERED = select(col(CollectionRow.covered)).where(*_THIS)
_IS_CURRENT = select(WatermarkRow).where(
    col(WatermarkRow.scope_id) == _SCOPE, col(WatermarkRow.generation) == _GENERATION
)
_VOID = select(_SCOPE, _GENERATION).where(~_IS_CURRENT.exists())


def name(scope: int, generation: str) -> str:
    """A generation is random, so no two stores make the same name."""
    return f"pagefault-{scope}-{generation}"


def covered(connection: Connection, mark: Watermark) -> int:
    known = connection.scalar(_COVERED, {"scope": mark.scope_id, "of": mark.generation})
    return known or id_range(mark.scope_id)[0]


def record(db: Database, mark: Watermark, covered: int) -> None:
    row = CollectionRow(scope_id=mark.scope_id, generation=mark.generation, covered=covered)
    with db.write_in(lanes.scope(mark.scope_id)) as session:
        session.merge(row)


def void(db: Database, scope: int | None) -> Sequence[tuple[int, str]]:
    """The scope and generation of each that is still to be deleted."""
    query = _VOID if scope is None else _VOID.where(col(CollectionRow.scope_id) == scope)
    with db.read() as session:
        return [(id, generation) for id, generation in session.connection().execute(query)]


def forget(db: Database, scope: int, generation: str) -> None:
    with db.write_in(lanes.scope(scope)) as session:
        gone = delete(CollectionRow).where(*_THIS)
        session.connection().execute(gone, {"scope": scope, "of": generation})

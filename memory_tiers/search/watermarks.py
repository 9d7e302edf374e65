"""How far the vectors of each scope have come, and by which embedder."""

from collections.abc import Iterable
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import Connection, bindparam, delete, insert, update
from sqlmodel import col, select

from pagefault.foundation import lanes, prepared
from pagefault.foundation.database import Database
from pagefault.foundation.tables.search import VectorRow, WatermarkRow
from pagefault.memory_tiers.items.item import id_range


class Watermark(NamedTuple):
    scope_id: int
    embedder: str
    dimensions: int
    generation: str
    embedded: int
    in_chroma: int

    @property
    def start(self) -> int:
        """The id at which vectors and their copies stand while there are none."""
        return id_range(self.scope_id)[0]

    @property
    def uses_chroma(self) -> bool:
        return self.in_chroma > self.start


_OF_SCOPE = col(WatermarkRow.scope_id) == bindparam("scope")
_READ = select(*(getattr(WatermarkRow, name) for name in Watermark._fields)).where(_OF_SCOPE)
_UPDATE = update(WatermarkRow).where(_OF_SCOPE)
_UPDATE_UNCHANGED = _UPDATE.where(col(WatermarkRow.generation) == bindparam("seen"))


def read(connection: Connection, scope: int) -> Watermark | None:
    return next((Watermark(*row) for row in prepared.rows(connection, _READ, scope=scope)), None)


def made_by(connection: Connection, scopes: Iterable[int], embedder: str) -> list[Watermark]:
    marks = (read(connection, scope) for scope in scopes)
    return [mark for mark in marks if mark and mark.embedder == embedder]


def current(db: Database, scope: int) -> Watermark | None:
    return next((Watermark(*row) for row in db.rows(_READ, scope=scope)), None)


def begin(connection: Connection, scope: int, embedder: str, dimensions: int) -> Watermark:
    void_vectors(connection, scope)
    start = id_range(scope)[0]
    mark = Watermark(scope, embedder, dimensions, uuid4().hex, start, start)
    connection.execute(insert(WatermarkRow), mark._asdict())
    return mark


def advance(connection: Connection, mark: Watermark, **ids: int) -> None:
    """Does nothing if what `mark` describes has become void."""
    prepared.rows(connection, _UPDATE_UNCHANGED, scope=mark.scope_id, seen=mark.generation, **ids)


def void_copies(db: Database, scope: int, generation: str | None = None) -> None:
    """From now on no process trusts what Chroma or its own cache holds for this scope. With a
    `generation`, only if that is still the scope's."""
    void = _UPDATE.where(col(WatermarkRow.generation) == generation) if generation else _UPDATE
    fresh = {"generation": uuid4().hex, "in_chroma": id_range(scope)[0]}
    with db.write_in(lanes.scope(scope)) as session:
        session.connection().execute(void, {"scope": scope, **fresh})


def void_all_copies(connection: Connection) -> None:
    """For a store that has come from elsewhere."""
    start = col(WatermarkRow.scope_id) * id_range(1)[0]
    connection.execute(update(WatermarkRow).values(generation=uuid4().hex, in_chroma=start))


def void_vectors(connection: Connection, scope: int) -> None:
    connection.execute(delete(WatermarkRow).where(_OF_SCOPE), {"scope": scope})
    connection.execute(delete(VectorRow).where(col(VectorRow.id).between(*id_range(scope))))

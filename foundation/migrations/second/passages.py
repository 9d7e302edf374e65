"""Long items get a vector for each passage."""

from datetime import UTC, datetime
from uuid import uuid4

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import BIG, FLOAT, TEXT, TIME

_WORK = sa.table(
    "work",
    sa.column("kind", TEXT),
    sa.column("target", BIG),
    sa.column("due_at", TIME),
    sa.column("held_until", FLOAT),
    sa.column("fence", BIG),
)


def upgrade() -> None:
    """Indexing starts over, and skips what is short. An old vector serves until it is replaced."""
    connection = op.get_bind()
    for scope in connection.scalars(sa.text("SELECT scope_id FROM search_watermark")).all():
        connection.execute(
            sa.text(
                "UPDATE search_watermark SET embedded = :start, in_chroma = :start,"
                " generation = :generation WHERE scope_id = :scope"
            ),
            {"start": scope << 32, "generation": uuid4().hex, "scope": scope},
        )
        indexing = (_WORK.c.kind == "indexing", _WORK.c.target == scope)
        due = {"due_at": datetime.fromtimestamp(0, UTC)}
        if not connection.execute(sa.update(_WORK).where(*indexing).values(due)).rowcount:
            new = {"kind": "indexing", "target": scope, "held_until": 0, "fence": 0}
            connection.execute(sa.insert(_WORK).values(due | new))

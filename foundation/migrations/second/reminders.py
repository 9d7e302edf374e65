"""A reminder notes what it was written from, so that undoing a source spares the user's own."""

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import JSON


def upgrade() -> None:
    op.add_column("job", sa.Column("outside_sources", JSON))

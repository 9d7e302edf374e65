"""An undo may take back any edit of a block, so it names the one that it takes back."""

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import INT


def upgrade() -> None:
    op.add_column("revision", sa.Column("undoes", INT))

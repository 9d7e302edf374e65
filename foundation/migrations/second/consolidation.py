"""Core memory follows a plan when its day comes, so consolidation notes when it last looked."""

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import TIME


def upgrade() -> None:
    op.add_column("consolidation", sa.Column("tidied_at", TIME))

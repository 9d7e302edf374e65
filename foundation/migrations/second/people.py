"""Links each further person's agent to the first one."""

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import BIG, TEXT, key, required


def upgrade() -> None:
    op.create_table(
        "person",
        key("agent_id", BIG, autoincrement=False),
        required("first_id", BIG),
        required("name", TEXT),
        sa.PrimaryKeyConstraint("agent_id", name="pk_person"),
        sa.UniqueConstraint("first_id", "name", name="uq_person_first_id_name"),
        *(
            sa.ForeignKeyConstraint([link], ["agent.id"], f"fk_person_{link}", ondelete="CASCADE")
            for link in ("agent_id", "first_id")
        ),
    )

"""The ledger holds every attempt, outlives agents, and can be summed by period."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    with op.batch_alter_table("model_call") as table:
        table.add_column(sa.Column("server", sa.String()))
        table.add_column(
            sa.Column("outcome", sa.String(), server_default="answered", nullable=False)
        )
        table.alter_column("agent_id", existing_type=BIG_ID, nullable=True)
        table.drop_constraint("fk_model_call_agent_id", type_="foreignkey")
        table.create_foreign_key(
            "fk_model_call_agent_id", "agent", ["agent_id"], ["id"], ondelete="SET NULL"
        )
        table.drop_index("ix_model_call_agent_id")
        table.create_index("ix_model_call_agent", ["agent_id", "created_at"])
        table.create_index("ix_model_call_created_at", ["created_at"])

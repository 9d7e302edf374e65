"""Approvals, grants, and who sent a turn."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "approval",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("tool", sa.String(), nullable=False),
        sa.Column("arguments", sa.JSON(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("turn_id", BIG_ID, nullable=True),
        sa.Column("call_id", sa.String(), nullable=True),
        sa.Column("newest_turn_id", BIG_ID, nullable=True),
        sa.Column("written_in", BIG_ID, nullable=True),
        sa.Column("outside_sources", sa.JSON(), nullable=True),
        sa.Column("approved", sa.Boolean(), nullable=True),
        sa.Column("note", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_approval_agent_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["turn_id"], ["turn.id"], name="fk_approval_turn_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_approval"),
        sa.UniqueConstraint("uuid", name="uq_approval_uuid"),
    )
    with op.batch_alter_table("approval", schema=None) as batch_op:
        batch_op.create_index("ix_approval_agent_id", ["agent_id"], unique=False)
        batch_op.create_index("ix_approval_turn_id", ["turn_id"], unique=False)

    with op.batch_alter_table("agent", schema=None) as batch_op:
        batch_op.add_column(sa.Column("grants", sa.JSON(), nullable=True))
        batch_op.add_column(sa.Column("mcp_tools", sa.JSON(), nullable=True))
        batch_op.add_column(sa.Column("applied", sa.JSON(), nullable=True))

    with op.batch_alter_table("turn", schema=None) as batch_op:
        batch_op.add_column(sa.Column("origin", sa.String(), server_default="user", nullable=False))
        batch_op.add_column(sa.Column("speaker", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("cause_id", BIG_ID, nullable=True))
        batch_op.add_column(sa.Column("waiter_id", BIG_ID, nullable=True))
        batch_op.create_index("ix_turn_cause_id", ["cause_id"], unique=False)

"""Exchanges, by which a resent chat is known."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "exchange",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("parent_id", BIG_ID, nullable=True),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("turn_id", BIG_ID, nullable=True),
        sa.Column("request_digest", sa.String(), nullable=True),
        sa.Column("input_ref", sa.String(), nullable=True),
        sa.Column("reply_ref", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_exchange_agent_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["turn_id"], ["turn.id"], name="fk_exchange_turn_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_exchange"),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("exchange", schema=None) as batch_op:
        batch_op.create_index("ix_exchange_digest", ["agent_id", "digest", "id"], unique=False)
        batch_op.create_index("ix_exchange_parent_id", ["parent_id"], unique=False)
        batch_op.create_index("ix_exchange_turn_id", ["turn_id"], unique=False)

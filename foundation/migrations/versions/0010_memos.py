"""The memory layer's memories and their histories."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "memo",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("item_id", BIG_ID, nullable=True),
        sa.Column("for_user", sa.String(), nullable=True),
        sa.Column("for_agent", sa.String(), nullable=True),
        sa.Column("for_run", sa.String(), nullable=True),
        sa.Column("role", sa.String(), nullable=True),
        sa.Column("speaker", sa.String(), nullable=True),
        sa.Column("details", sa.JSON(), nullable=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_memo_agent_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["item_id"], ["item.id"], name="fk_memo_item_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_memo"),
        sa.UniqueConstraint("uuid", name="uq_memo_uuid"),
    )
    with op.batch_alter_table("memo", schema=None) as batch_op:
        batch_op.create_index("ix_memo_agent_id", ["agent_id"], unique=False)
        batch_op.create_index("ix_memo_for_agent", ["for_agent"], unique=False)
        batch_op.create_index("ix_memo_for_run", ["for_run"], unique=False)
        batch_op.create_index("ix_memo_for_user", ["for_user"], unique=False)
        batch_op.create_index("ix_memo_item_id", ["item_id"], unique=False)

    op.create_table(
        "memo_version",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("memo_id", BIG_ID, nullable=False),
        sa.Column("text", sa.String(), nullable=True),
        sa.Column("source", sa.String(), nullable=True),
        sa.Column("derived_from", sa.JSON(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["memo_id"], ["memo.id"], name="fk_memo_version_memo_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_memo_version"),
        sa.UniqueConstraint("uuid", name="uq_memo_version_uuid"),
    )
    with op.batch_alter_table("memo_version", schema=None) as batch_op:
        batch_op.create_index("ix_memo_version_memo_id", ["memo_id"], unique=False)

"""Tokens, labels and tools from source, for the server."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "source_tool",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_source_tool"),
        sa.UniqueConstraint("name", name="uq_source_tool_name"),
        sa.UniqueConstraint("uuid", name="uq_source_tool_uuid"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "token",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("limited", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_token"),
        sa.UniqueConstraint("digest", name="uq_token_digest"),
        sa.UniqueConstraint("name", name="uq_token_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "block_labels",
        sa.Column("block_id", BIG_ID, nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["block_id"], ["block.id"], name="fk_block_labels_block_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("block_id", name="pk_block_labels"),
    )
    op.create_table(
        "agent_labels",
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("description", sa.String(), nullable=True),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_agent_labels_agent_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("agent_id", name="pk_agent_labels"),
    )
    op.create_table(
        "token_agent",
        sa.Column("token_id", BIG_ID, nullable=False),
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_token_agent_agent_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["token_id"], ["token.id"], name="fk_token_agent_token_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("token_id", "agent_id", name="pk_token_agent"),
    )
    op.add_column("turn", sa.Column("max_steps", sa.Integer(), nullable=True))

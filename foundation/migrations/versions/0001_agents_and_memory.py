"""Agents, their memory, and the queue of work."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "block",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.Column("limit", sa.Integer(), nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("read_only", sa.Boolean(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_block"),
        sa.UniqueConstraint("uuid", name="uq_block_uuid"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "item",
        sa.Column("id", BIG_ID, autoincrement=False, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("parts", sa.Text(), nullable=True),
        sa.Column("role", sa.String(), nullable=True),
        sa.Column("speaker", sa.String(), nullable=True),
        sa.Column("origin", sa.String(), nullable=False),
        sa.Column("source", sa.String(), nullable=True),
        sa.Column("derived_from", sa.JSON(), nullable=True),
        sa.Column("outside_sources", sa.JSON(), nullable=True),
        sa.Column("conversation_id", BIG_ID, nullable=True),
        sa.Column("tags", sa.JSON(), nullable=True),
        sa.Column("details", sa.JSON(), nullable=True),
        sa.Column("said_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("stored_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_item"),
        sa.UniqueConstraint("uuid", name="uq_item_uuid"),
    )
    op.create_index(
        "ix_item_conversation",
        "item",
        ["conversation_id", "id"],
        unique=False,
        sqlite_where=sa.text("conversation_id IS NOT NULL"),
    )
    op.create_table(
        "scope",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("last_sequence", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_scope"),
        sa.UniqueConstraint("uuid", name="uq_scope_uuid"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "store_setting",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_store_setting"),
    )
    op.create_table(
        "work",
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("target", BIG_ID, nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("holder", sa.String(), nullable=True),
        sa.Column("held_until", sa.Float(), nullable=False),
        sa.Column("fence", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "target", name="pk_work"),
    )
    op.create_index("ix_work_due_at", "work", ["due_at"], unique=False)
    op.create_index("ix_work_holder", "work", ["holder"], unique=False)
    op.create_table(
        "agent",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("tools", sa.JSON(), nullable=False),
        sa.Column("observed", sa.JSON(), nullable=False),
        sa.Column("erasures", sa.Integer(), nullable=False),
        sa.Column("recall_id", BIG_ID, nullable=False),
        sa.Column("archive_id", BIG_ID, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["archive_id"], ["scope.id"], name="fk_agent_archive_id"),
        sa.ForeignKeyConstraint(["recall_id"], ["scope.id"], name="fk_agent_recall_id"),
        sa.PrimaryKeyConstraint("id", name="pk_agent"),
        sa.UniqueConstraint("archive_id", name="uq_agent_archive_id"),
        sa.UniqueConstraint("name", name="uq_agent_name"),
        sa.UniqueConstraint("recall_id", name="uq_agent_recall_id"),
        sa.UniqueConstraint("uuid", name="uq_agent_uuid"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "archive",
        sa.Column("scope_id", BIG_ID, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["scope_id"], ["scope.id"], name="fk_archive_scope_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("scope_id", name="pk_archive"),
        sa.UniqueConstraint("name", name="uq_archive_name"),
    )
    op.create_table(
        "revision",
        sa.Column("block_id", BIG_ID, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("source", sa.String(), nullable=True),
        sa.Column("restores", sa.Integer(), nullable=True),
        sa.Column("outside_sources", sa.JSON(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["block_id"], ["block.id"], name="fk_revision_block_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("block_id", "version", name="pk_revision"),
    )
    op.create_table(
        "agent_archive",
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("scope_id", BIG_ID, nullable=False),
        sa.Column("read_only", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_agent_archive_agent_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["scope_id"], ["scope.id"], name="fk_agent_archive_scope_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("agent_id", "scope_id", name="pk_agent_archive"),
    )
    op.create_table(
        "agent_block",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("block_id", BIG_ID, nullable=False),
        sa.Column("read_only", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_agent_block_agent_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["block_id"], ["block.id"], name="fk_agent_block_block_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_agent_block"),
    )
    op.create_index("ix_agent_block_agent_id", "agent_block", ["agent_id"], unique=False)
    op.create_index("ix_agent_block_block_id", "agent_block", ["block_id"], unique=False)
    op.create_table(
        "blob",
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_blob_agent_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("agent_id", "digest", name="pk_blob"),
    )
    op.create_table(
        "conversation",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("task_note", sa.String(), nullable=False),
        sa.Column("outside_sources", sa.JSON(), nullable=True),
        sa.Column("summary_ref", sa.String(), nullable=True),
        sa.Column("pins", sa.JSON(), nullable=False),
        sa.Column("leaving", sa.JSON(), nullable=False),
        sa.Column("seen", sa.JSON(), nullable=False),
        sa.Column("rebuild_id", BIG_ID, nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_conversation_agent_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_conversation"),
        sa.UniqueConstraint("agent_id", "name", name="uq_conversation_agent_id_name"),
        sa.UniqueConstraint("uuid", name="uq_conversation_uuid"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "model_call",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("turn_id", BIG_ID, nullable=True),
        sa.Column("purpose", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("input_tokens", sa.Integer(), nullable=False),
        sa.Column("output_tokens", sa.Integer(), nullable=False),
        sa.Column("cached_tokens", sa.Integer(), nullable=False),
        sa.Column("cache_write_tokens", sa.Integer(), nullable=False),
        sa.Column("rebuild_id", BIG_ID, nullable=True),
        sa.Column("entries", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_model_call_agent_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_model_call"),
    )
    op.create_index("ix_model_call_agent_id", "model_call", ["agent_id"], unique=False)
    op.create_index("ix_model_call_turn_id", "model_call", ["turn_id"], unique=False)
    op.create_table(
        "rebuild",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("conversation_id", BIG_ID, nullable=False),
        sa.Column("setup", sa.String(), nullable=False),
        sa.Column("system_digest", sa.String(), nullable=False),
        sa.Column("tools_digest", sa.String(), nullable=False),
        sa.Column("tokens", sa.JSON(), nullable=False),
        sa.Column("entry_ids", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["conversation_id"],
            ["conversation.id"],
            name="fk_rebuild_conversation_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_rebuild"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_rebuild_conversation_id", "rebuild", ["conversation_id"], unique=False)
    op.create_table(
        "turn",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("uuid", sa.String(), nullable=False),
        sa.Column("conversation_id", BIG_ID, nullable=False),
        sa.Column("key", sa.String(), nullable=True),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("input", sa.Text(), nullable=True),
        sa.Column("input_ref", sa.String(), nullable=True),
        sa.Column("tools", sa.JSON(), nullable=False),
        sa.Column("in_flight", sa.JSON(), nullable=False),
        sa.Column("steps", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("cancelled", sa.Boolean(), nullable=False),
        sa.Column("reply_ref", sa.String(), nullable=True),
        sa.Column("stop_reason", sa.String(), nullable=True),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["conversation_id"],
            ["conversation.id"],
            name="fk_turn_conversation_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_turn"),
        sa.UniqueConstraint("conversation_id", "key", name="uq_turn_conversation_id_key"),
        sa.UniqueConstraint("uuid", name="uq_turn_uuid"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_turn_status", "turn", ["conversation_id", "status"], unique=False)
    op.create_table(
        "entry",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("rebuild_id", BIG_ID, nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("parts", sa.Text(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("ref", sa.String(), nullable=True),
        sa.Column("shows", sa.JSON(), nullable=False),
        sa.Column("outside_sources", sa.JSON(), nullable=True),
        sa.Column("turn_id", BIG_ID, nullable=True),
        sa.ForeignKeyConstraint(
            ["rebuild_id"], ["rebuild.id"], name="fk_entry_rebuild_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_entry"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_entry_rebuild_id", "entry", ["rebuild_id"], unique=False)

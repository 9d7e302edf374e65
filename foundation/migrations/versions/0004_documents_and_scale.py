"""What documents, their links, pictures, recordings and large stores keep."""

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import (
    BIG,
    BOOL,
    BYTES,
    INT,
    JSON,
    TEXT,
    TIME,
    key,
    optional,
    owner,
    required,
)

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _page_conversations()
    _link_documents()
    _note_readers()
    _watch_folders()
    _keep_pictures()
    _page_summaries_and_jobs()


def _page_conversations() -> None:
    op.create_index("ix_conversation_agent", "conversation", ["agent_id", "delegated", "id"])
    op.create_index("ix_turn_input", "turn", ["conversation_id", "input_ref"])
    op.add_column("turn", optional("recalled", JSON))


def _page_summaries_and_jobs() -> None:
    only = sa.text("kind = 'summary'")
    op.create_index(
        "ix_item_summary", "item", ["kind", "id"], sqlite_where=only, postgresql_where=only
    )
    op.create_index("ix_job_status", "job", ["agent_id", "status", "id"])


def _link_documents() -> None:
    op.create_table(
        "entity_mention",
        key("scope_id", BIG),
        key("is_title", BOOL),
        key("key", TEXT),
        key("id", BIG, owner("item")),
        required("name", TEXT),
        required("role", INT),
        required("document", BIG),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_entity_mention_id", "entity_mention", ["id"])
    op.add_column("consolidation", required("passages", BIG, server_default="0"))
    op.add_column("scope", required("unlinked", BIG, server_default="0"))
    op.execute(
        "UPDATE scope SET unlinked = last_sequence WHERE id IN (SELECT scope_id FROM document)"
    )


def _note_readers() -> None:
    op.add_column("document", optional("reader", TEXT))


def _watch_folders() -> None:
    op.create_table(
        "watched_folder",
        key("id", BIG),
        required("scope_id", BIG, index=True),
        required("path", TEXT),
        required("inode", TEXT),
        optional("problem", TEXT),
        sa.PrimaryKeyConstraint("id", name="pk_watched_folder"),
        *_belonging("watched_folder", scope_id="scope"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "watched_file",
        key("id", BIG),
        required("folder_id", BIG, index=True),
        required("path", TEXT),
        required("mark", TEXT),
        optional("document", INT),
        optional("wait_until", TIME),
        optional("problems", JSON),
        sa.PrimaryKeyConstraint("id", name="pk_watched_file"),
        *_belonging("watched_file", folder_id="watched_folder"),
        sqlite_autoincrement=True,
    )


def _belonging(table: str, **owners: str) -> list[sa.ForeignKeyConstraint]:
    return [
        sa.ForeignKeyConstraint([link], [f"{to}.id"], f"fk_{table}_{link}", ondelete="CASCADE")
        for link, to in owners.items()
    ]


def _keep_pictures() -> None:
    op.create_table(
        "picture", key("id", BIG, owner("item")), required("chunks", INT), required("data", BYTES)
    )
    op.create_table(
        "picture_reading",
        key("id", BIG, owner("item")),
        key("digest", TEXT),
        required("recognized", BOOL),
        required("described", BOOL),
        required("tries_left", INT),
    )

"""What documents, their links, pictures, recordings and large stores keep."""

from alembic import op

from pagefault.foundation.migrations.first.columns import BIG, BOOL, INT, TEXT, key, owner, required

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _link_documents()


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
    op.add_column("scope", required("unlinked", BIG, server_default="0"))
    op.execute(
        "UPDATE scope SET unlinked = last_sequence WHERE id IN (SELECT scope_id FROM document)"
    )

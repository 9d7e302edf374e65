"""The keyword and vector indexes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "search_entry",
        sa.Column("id", BIG_ID, autoincrement=False, nullable=False),
        sa.Column("scope_id", BIG_ID, nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("thread", BIG_ID, nullable=True),
        sa.Column("sitting", BIG_ID, nullable=False),
        sa.Column("second", BIG_ID, nullable=False),
        sa.Column("speaker", sa.String(), nullable=True),
        sa.Column("role", sa.String(), nullable=True),
        sa.Column("asks", sa.Boolean(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("names", sa.Integer(), nullable=False),
        sa.Column("terms", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_search_entry"),
    )
    with op.batch_alter_table("search_entry", schema=None) as batch_op:
        batch_op.create_index(
            "ix_search_entry_speaker",
            ["scope_id", "speaker"],
            unique=False,
            sqlite_where=sa.text("speaker IS NOT NULL"),
        )
        batch_op.create_index("ix_search_entry_time", ["scope_id", "second"], unique=False)

    op.create_table(
        "search_vector",
        sa.Column("id", BIG_ID, autoincrement=False, nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_search_vector"),
    )
    op.create_table(
        "search_watermark",
        sa.Column("scope_id", BIG_ID, nullable=False),
        sa.Column("embedder", sa.String(), nullable=False),
        sa.Column("dimensions", sa.Integer(), nullable=False),
        sa.Column("generation", sa.String(), nullable=False),
        sa.Column("embedded", BIG_ID, nullable=False),
        sa.Column("in_chroma", BIG_ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["scope_id"], ["scope.id"], name="fk_search_watermark_scope_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("scope_id", name="pk_search_watermark"),
    )

    # Terms arrive ready-made and ranking is our own, so it keeps no text, positions or sizes.
    op.execute(
        "CREATE VIRTUAL TABLE search_keyword USING fts5("
        "terms, content='', detail=none, columnsize=0, tokenize=\"ascii tokenchars '_'\")"
    )

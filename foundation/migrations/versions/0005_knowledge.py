"""Facts, entities, outcomes, lessons and the progress of consolidation."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

BIG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "entity_name",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("scope_id", BIG_ID, nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("entity", BIG_ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["scope_id"], ["scope.id"], name="fk_entity_name_scope_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_entity_name"),
        sa.UniqueConstraint("scope_id", "key", name="uq_entity_name_scope_id_key"),
    )
    with op.batch_alter_table("entity_name", schema=None) as batch_op:
        batch_op.create_index("ix_entity_name_entity", ["entity"], unique=False)

    op.create_table(
        "lesson",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("approach", BIG_ID, nullable=False),
        sa.Column("successes", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["id"], ["item.id"], name="fk_lesson_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_lesson"),
    )
    with op.batch_alter_table("lesson", schema=None) as batch_op:
        batch_op.create_index("ix_lesson_approach", ["approach"], unique=False)

    op.create_table(
        "outcome",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("approach", BIG_ID, nullable=False),
        sa.Column("task", sa.String(), nullable=False),
        sa.Column("strategy", sa.String(), nullable=False),
        sa.Column("feedback", sa.String(), nullable=False),
        sa.Column("success", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["id"], ["item.id"], name="fk_outcome_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_outcome"),
    )
    with op.batch_alter_table("outcome", schema=None) as batch_op:
        batch_op.create_index("ix_outcome_approach", ["approach"], unique=False)

    op.create_table(
        "standing",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("importance", sa.Integer(), nullable=False),
        sa.Column("uses", sa.Integer(), nullable=False),
        sa.Column("held_from", sa.DateTime(timezone=True), nullable=True),
        sa.Column("held_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("fades_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["id"], ["item.id"], name="fk_standing_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_standing"),
    )
    op.create_table(
        "consolidation",
        sa.Column("agent_id", BIG_ID, nullable=False),
        sa.Column("lived", BIG_ID, nullable=False),
        sa.Column("imported", BIG_ID, nullable=False),
        sa.Column("reflected", BIG_ID, nullable=False),
        sa.Column("tidied", BIG_ID, nullable=False),
        sa.Column("tidied_versions", sa.JSON(), nullable=False),
        sa.Column("set_aside", sa.JSON(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agent.id"], name="fk_consolidation_agent_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("agent_id", name="pk_consolidation"),
    )
    op.create_table(
        "fact",
        sa.Column("id", BIG_ID, nullable=False),
        sa.Column("subject_id", BIG_ID, nullable=False),
        sa.Column("relation", sa.String(), nullable=False),
        sa.Column("value_id", BIG_ID, nullable=False),
        sa.Column("single", sa.Boolean(), nullable=False),
        sa.Column("ended", sa.Boolean(), nullable=False),
        sa.Column("confirmations", sa.Integer(), nullable=False),
        sa.Column("confirmed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("superseded_by", BIG_ID, nullable=True),
        sa.Column("superseded_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("restored_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("outlasts", BIG_ID, nullable=False),
        sa.ForeignKeyConstraint(["id"], ["item.id"], name="fk_fact_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["entity_name.id"], name="fk_fact_subject_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["value_id"], ["entity_name.id"], name="fk_fact_value_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_fact"),
    )
    with op.batch_alter_table("fact", schema=None) as batch_op:
        batch_op.create_index("ix_fact_slot", ["subject_id", "relation", "single"], unique=False)
        batch_op.create_index("ix_fact_superseded_by", ["superseded_by"], unique=False)
        batch_op.create_index("ix_fact_value", ["value_id", "subject_id", "relation"], unique=False)

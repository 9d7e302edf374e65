"""Links each further person's agent to the first one."""

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import BIG, TEXT, key, required

_AGENT = sa.table("agent", sa.column("id"), sa.column("settings", sa.JSON))
_EXCHANGE = sa.table("exchange", sa.column("agent_id"), sa.column("parent_id"))


def upgrade() -> None:
    _keep_mixed_memory_from_newcomers()
    op.create_table(
        "person",
        key("agent_id", BIG, autoincrement=False),
        required("first_id", BIG),
        required("name", TEXT),
        sa.PrimaryKeyConstraint("agent_id", name="pk_person"),
        sa.UniqueConstraint("first_id", "name", name="uq_person_first_id_name"),
        *(
            sa.ForeignKeyConstraint([link], ["agent.id"], f"fk_person_{link}", ondelete="CASCADE")
            for link in ("agent_id", "first_id")
        ),
    )


def _keep_mixed_memory_from_newcomers() -> None:
    """Several chats through the OpenAI API may be several people's, and nothing says whose."""
    chats = sa.select(_EXCHANGE.c.agent_id).where(_EXCHANGE.c.parent_id.is_(None))
    several = chats.group_by(_EXCHANGE.c.agent_id).having(sa.func.count() > 1)
    store = op.get_bind()
    for id, settings in store.execute(sa.select(_AGENT).where(_AGENT.c.id.in_(several))).all():
        marked = settings | {"person": "(unknown)"}
        store.execute(sa.update(_AGENT).where(_AGENT.c.id == id).values(settings=marked))

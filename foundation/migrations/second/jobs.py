"""Jobs that follow their agent's zone, approvals that lapse, and work that outlasts a bad clock."""

from datetime import timedelta

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import BOOL, TEXT, TIME, optional

_WORK = sa.table(
    "work",
    *map(sa.column, ("kind", "target", "held_until", "fence")),
    *(sa.column(name, TIME) for name in ("due_at", "set_at")),
)
_APPROVAL = sa.table(
    "approval",
    *map(sa.column, ("id", "agent_id", "turn_id")),
    *(sa.column(name, TIME) for name in ("created_at", "lapses_at")),
)
_TURN = sa.table("turn", sa.column("id"), sa.column("job"))


def upgrade() -> None:
    op.add_column("job", optional("own_zone", BOOL))
    op.add_column("job", optional("at_text", TEXT))
    op.add_column("job", optional("timed_at", TIME))
    op.add_column("approval", optional("lapses_at", TIME))
    op.add_column("work", optional("set_at", TIME))
    op.create_index("ix_work_set_at", "work", ["set_at"])
    # A wrong clock may have put any of it off already. This has it all looked at afresh, once.
    op.execute(_WORK.update().values(set_at=_WORK.c.due_at))
    _time_approvals(op.get_bind())


def _time_approvals(connection: sa.Connection) -> None:
    """They were made with no limit, so they get a long one, which the first worker shortens."""
    approval, agents = _APPROVAL.c, {}
    asked = sa.select(approval.id, approval.agent_id, approval.created_at, _TURN.c.job)
    found = connection.execute(asked.outerjoin(_TURN, _TURN.c.id == approval.turn_id)).all()
    for id, agent_id, created_at, job in found:
        lapses_at = created_at + timedelta(days=1 if job else 60)
        connection.execute(_APPROVAL.update().where(approval.id == id).values(lapses_at=lapses_at))
        agents[agent_id] = created_at
    for agent_id, due_at in agents.items():
        work = {"kind": "approvals", "target": agent_id, "held_until": 0, "fence": 0}
        connection.execute(_WORK.insert().values(due_at=due_at, set_at=due_at, **work))

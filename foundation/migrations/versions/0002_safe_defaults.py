"""What agents for further people, search by passage, safer jobs and bounded erasure keep."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import (
    BIG,
    BOOL,
    INT,
    JSON,
    TEXT,
    TIME,
    key,
    optional,
    owner,
    required,
)

revision = "0002"
down_revision = "0001"

_DOCUMENT_REF = re.compile(r"d\d+(\.\d+)?")
_AGENT = sa.table("agent", sa.column("id"), sa.column("erasures"), sa.column("settings", sa.JSON))
_EXCHANGE = sa.table("exchange", sa.column("agent_id"), sa.column("parent_id"))
_JOURNAL = sa.table(
    "erasure",
    sa.column("id"),
    sa.column("agent_id"),
    sa.column("target", sa.JSON(none_as_null=True)),
    sa.column("horizon", JSON),
    sa.column("scopes", JSON),
)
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
    op.add_column("consolidation", optional("tidied_at", TIME))
    op.add_column("revision", optional("undoes", INT))
    _add_people()
    _index_by_passage()
    _time_jobs()
    _bound_erasures()
    op.add_column("job", optional("outside_sources", JSON))


def _add_people() -> None:
    """Links each further person's agent to the first one."""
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
    mixed = sa.select(_AGENT.c.id, _AGENT.c.settings).where(_AGENT.c.id.in_(several))
    for id, settings in store.execute(mixed).all():
        marked = settings | {"person": "(unknown)"}
        store.execute(sa.update(_AGENT).where(_AGENT.c.id == id).values(settings=marked))


def _index_by_passage() -> None:
    """Long items get a vector for each passage. Indexing starts over, and skips what is short.
    An old vector serves until it is replaced."""
    connection = op.get_bind()
    for scope in connection.scalars(sa.text("SELECT scope_id FROM search_watermark")).all():
        connection.execute(
            sa.text(
                "UPDATE search_watermark SET embedded = :start, in_chroma = :start,"
                " generation = :generation WHERE scope_id = :scope"
            ),
            {"start": scope << 32, "generation": uuid4().hex, "scope": scope},
        )
        indexing = (_WORK.c.kind == "indexing", _WORK.c.target == scope)
        due = {"due_at": datetime.fromtimestamp(0, UTC)}
        if not connection.execute(sa.update(_WORK).where(*indexing).values(due)).rowcount:
            new = {"kind": "indexing", "target": scope, "held_until": 0, "fence": 0}
            connection.execute(sa.insert(_WORK).values(due | new))


def _time_jobs() -> None:
    """Jobs follow their agent's zone, approvals lapse, and work outlasts a bad clock."""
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


def _bound_erasures() -> None:
    """Bounds the journal of erasures, and has the hashes that earlier erasures left cleared."""
    op.add_column("erasure", sa.Column("horizon", JSON))
    op.add_column("item", sa.Column("quotes", JSON))
    op.add_column("entry", sa.Column("quotes", JSON))
    op.add_column("exchange", sa.Column("key", TEXT))
    op.create_index("ix_exchange_key", "exchange", ["agent_id", "key"])
    dropped = op.create_table(
        "dropped_erasure", key("agent_id", BIG, owner("agent")), key("what", TEXT)
    )
    op.create_table(
        "contribution",
        key("id", BIG, owner("item")),
        required("agent_id", BIG, owner("agent"), index=True),
    )
    connection = op.get_bind()
    agents = {row.id: row.erasures for row in connection.execute(sa.select(_AGENT))}
    notices = set()
    for entry in connection.execute(sa.select(_JOURNAL)).all():
        if not entry.target:
            continue
        this = sa.update(_JOURNAL).where(_JOURNAL.c.id == entry.id)
        # The journal does not say what existed. Only an item's ref can name nothing newer.
        if (ref := entry.target.get("ref")) and not _DOCUMENT_REF.fullmatch(ref):
            connection.execute(this.values(horizon={}))
        else:
            connection.execute(this.values(target=None))
            notices.add((entry.agent_id, _described(entry.target)))
    for agent_id, what in sorted(notices):
        if agent_id in agents:
            connection.execute(sa.insert(dropped).values(agent_id=agent_id, what=what))
    # An entry with no target has the next start look for what an erasure leaves behind.
    for agent_id, erasures in agents.items():
        if erasures:
            entry_of = {"id": -agent_id, "agent_id": agent_id}  # Leaves the id counter as it is.
            connection.execute(sa.insert(_JOURNAL).values(scopes=[], **entry_of))


def _described(target: dict[str, Any]) -> str:
    """Without the text or the source's name, either of which may be the secret."""
    if target.get("text"):
        return "a text"
    if target.get("ref"):
        return f"the document {target['ref']}"
    bounds = " and ".join(f"{end} {target[end]}" for end in ("after", "before") if target.get(end))
    return f"{'a source' if target.get('source') else 'all that was said'} {bounds}".strip()

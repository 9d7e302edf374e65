"""Bounds the journal of erasures, and has the hashes that earlier erasures left cleared."""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from pagefault.foundation.migrations.first.columns import (
    BIG,
    JSON,
    TEXT,
    key,
    owner,
    required,
)

_DOCUMENT_REF = re.compile(r"d\d+(\.\d+)?")
_AGENT = sa.table("agent", sa.column("id"), sa.column("erasures"))
_JOURNAL = sa.table(
    "erasure",
    sa.column("id"),
    sa.column("agent_id"),
    sa.column("target", sa.JSON(none_as_null=True)),
    sa.column("horizon", JSON),
    sa.column("scopes", JSON),
)


def upgrade() -> None:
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

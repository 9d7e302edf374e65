"""Fails when the store gains a place for text, or a kind of work, that erasure does not know."""

import sqlalchemy as sa

from pagefault.agents.erasure import items, records
from pagefault.agents.erasure.ownership import owned, table_named
from pagefault.agents.erasure.pending import ERASING
from pagefault.foundation.tables import Table
from pagefault.runtime.work.maintenance import INGESTING, SWEEPING

BY_THEIR_OWN_STEP = {
    "agent": "settings applied",
    "blob": "data",
    "block": "value description",
    "block_labels": "tags details",
    "revision": "value source outside_sources",
    "entry": "parts outside_sources",
    "erasure": "target horizon",
}
GO_WITH_THEIR_ITEM = {
    "search_entry": "speaker terms",
    "search_vector": "vector",
    "entity_name": "key name",
    "fact": "relation",
    "outcome": "task strategy feedback",
}
OF_NO_AGENT = {"token": "name", "source_tool": "name definition"}
NAMES_THAT_STAY = {
    "agent": "name tools grants",
    "archive": "name",
    "block": "label",
    "imported_tool": "name",
    "memo": "for_user for_agent for_run",
    "person": "name",
}
"""Programs find things by these, so the report names them instead."""
NO_FREE_TEXT = {
    "agent": "observed mcp_tools",
    "approval": "tool call_id",
    "consolidation": "tidied_versions set_aside",
    "conversation": "pins leaving arrived seen",
    "document": "runs loose_runs writer",
    "dropped_erasure": "what",
    "entry": "shows quotes",
    "erasure": "scopes",
    "item": "derived_from quotes",
    "job": "set_by timezone cron seen",
    "job_run": "outcome",
    "memo_version": "derived_from",
    "model_call": "purpose model server outcome",
    "rebuild": "setup tokens entry_ids",
    "revision": "author",
    "search_collection": "generation",
    "search_watermark": "embedder generation",
    "store_setting": "name value",
    "turn": "tools in_flight stop_reason",
    "work": "holder",
}
NEVER_FREE_TEXT = ("uuid", "kind", "status", "role", "origin", "ref", "digest")


def may_hold_text(column):
    stored_as = getattr(column.type, "impl", column.type)
    plain = isinstance(stored_as, sa.Integer | sa.Float | sa.Boolean | sa.DateTime)
    return not plain and column.name.rpartition("_")[2] not in NEVER_FREE_TEXT


def test_every_column_of_text_is_accounted_for():
    swept = records.FREE_TEXT | {"item": items.FREE_TEXT}
    known = {f"{table}.{name}" for table, names in swept.items() for name in names}
    for group in (
        BY_THEIR_OWN_STEP,
        GO_WITH_THEIR_ITEM,
        OF_NO_AGENT,
        NAMES_THAT_STAY,
        NO_FREE_TEXT,
    ):
        known |= {f"{table}.{name}" for table, names in group.items() for name in names.split()}
    columns = (column for table in Table.metadata.tables.values() for column in table.columns)
    assert {str(column) for column in columns if may_hold_text(column)} == known, (
        "Add a column that users or models write to FREE_TEXT in agents/erasure/records.py, "
        "and any other to NO_FREE_TEXT here."
    )


def test_every_swept_table_leads_to_an_agent():
    for name in records.FREE_TEXT:
        assert " IN " in str(owned(table_named(name), 1, [1])), f"{name} needs a belongs_to column."


def test_every_kind_of_work_is_interrupted_and_deleted_with_its_agent(rt):
    wiring = rt._wiring
    # These only remove things, and belong to no agent.
    removing = {ERASING, INGESTING, SWEEPING}
    assert wiring.eraser.work_targets.keys() == wiring.queue.kinds.keys() - removing

"""Which tables and columns an export carries. Export and import both go by this list, and a test
fails while any column of the store is missing from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pagefault.foundation.tables import (
    Table,
    agents,
    jobs,
    knowledge,
    memory,
    memos,
    people,
    server,
    working,
)
from pagefault.foundation.tables.documents import DocumentRow
from pagefault.foundation.tables.work import TurnRow

KEY = "pagefault"
"""Where an Agent File holds these rows. Letta ignores it."""
VERSION = 1


@dataclass(frozen=True)
class Carried:
    row: type[Table]
    links: Mapping[str, str]
    """Columns that hold an id, with the table that the id is of. The first names the owner."""
    values: str = ""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Each with the reason."""

    @property
    def table(self) -> Any:
        return vars(self.row)["__table__"]

    @property
    def columns(self) -> list[str]:
        return [*self.links, *self.values.split()]


_ORDER = {"id": "The order of the rows is all that it says."}
_PROMPT = "The prompt is rebuilt on import."

STORED = (
    Carried(memory.ScopeRow, {"id": "scope"}, "uuid last_sequence"),
    Carried(memory.ArchiveRow, {"scope_id": "scope"}, "name"),
    Carried(
        agents.AgentRow,
        {"id": "agent", "recall_id": "scope", "archive_id": "scope"},
        "uuid name settings tools grants created_at",
        {
            "mcp_tools": "Servers are asked again once they are granted.",
            "applied": "It describes a definition file on this machine.",
            "observed": "It describes a model's server.",
            "erasures": "It only voids this store's caches.",
        },
    ),
    Carried(people.PersonRow, {"agent_id": "agent", "first_id": "agent"}, "name"),
    Carried(server.AgentLabelsRow, {"agent_id": "agent"}, "description tags details"),
    Carried(agents.ImportedToolRow, {"agent_id": "agent"}, "name source json_schema"),
    Carried(agents.BlobRow, {"agent_id": "agent"}, "digest data"),
    Carried(memory.AgentArchiveRow, {"agent_id": "agent", "scope_id": "scope"}, "read_only"),
    Carried(
        memory.BlockRow, {"id": "block"}, "uuid label value limit description read_only version"
    ),
    Carried(server.BlockLabelsRow, {"block_id": "block"}, "tags details"),
    Carried(
        memory.RevisionRow,
        {"block_id": "block"},
        "version value author source restores undoes outside_sources created_at",
    ),
    Carried(memory.AgentBlockRow, {"agent_id": "agent", "block_id": "block"}, "read_only", _ORDER),
    Carried(
        working.ConversationRow,
        {"agent_id": "agent", "id": "conversation"},
        "uuid name task_note outside_sources summary_ref pins leaving arrived created_at",
        {"seen": _PROMPT, "rebuild_id": _PROMPT},
    ),
    Carried(
        memory.ItemRow,
        {"id": "item", "conversation_id": "conversation"},
        "uuid kind text parts role speaker origin source derived_from outside_sources tags details "
        "said_at stored_at quotes",
    ),
    Carried(
        DocumentRow,
        {"scope_id": "scope", "runs": "item", "loose_runs": "item"},
        "number path name digest chunks stored_at",
        {"writer": "It names an ingest that is running here."},
    ),
    Carried(
        knowledge.RetentionRow,
        {"id": "item"},
        "importance uses held_from held_until fades_at expires_at",
    ),
    Carried(knowledge.NameRow, {"scope_id": "scope", "id": "entity_name"}, "key name entity"),
    Carried(
        knowledge.FactRow,
        dict.fromkeys(("id", "superseded_by", "outlasts"), "item")
        | dict.fromkeys(("subject_id", "value_id"), "entity_name"),
        "relation single ended confirmations confirmed_at superseded_at restored_at",
    ),
    Carried(
        knowledge.OutcomeRow, {"id": "item", "approach": "item"}, "task strategy feedback success"
    ),
    Carried(knowledge.LessonRow, {"id": "item", "approach": "item"}, "successes failures"),
    Carried(
        knowledge.ConsolidationRow,
        {"agent_id": "agent"}
        | dict.fromkeys(("live", "imported", "reflected", "tidied", "set_aside"), "item"),
        "tidied_at tidied_versions",
        dict.fromkeys(("failures", "retry_at"), "They describe a model's server."),
    ),
    Carried(
        memos.MemoRow,
        {"agent_id": "agent", "id": "memo", "item_id": "item"},
        "uuid for_user for_agent for_run role speaker details expires_at created_at updated_at",
    ),
    Carried(
        memos.MemoVersionRow,
        {"memo_id": "memo"},
        "uuid text source derived_from created_at",
        _ORDER,
    ),
    Carried(
        jobs.JobRow,
        {"agent_id": "agent", "id": "job"},
        "uuid name prompt set_by timezone cron every_seconds at heartbeat until_done max_runs "
        "webhook status reason runs failures created_at own_zone at_text timed_at "
        "outside_sources",
        {"next_at": "Jobs arrive paused.", "seen": "A heartbeat takes a fresh look."},
    ),
    Carried(
        jobs.JobRunRow,
        {"job_id": "job"},
        "outcome error post_ref due_at started_at ended_at",
        _ORDER | {"turn_id": "Turns are not carried."},
    ),
    Carried(
        jobs.PostRow,
        {"agent_id": "agent"},
        "job ref read",
        _ORDER | dict.fromkeys(("webhook", "attempts"), "An import sends nothing."),
    ),
)
"""Stored again row by row, in this order."""

IN_VIEW = Carried(
    working.WindowEntryRow,
    {},
    "kind role parts ref shows outside_sources",
    _ORDER | dict.fromkeys(("rebuild_id", "tokens", "turn_id", "quotes"), _PROMPT),
)
"""What each conversation has in its window now."""

UNANSWERED = Carried(
    TurnRow,
    {"conversation_id": "conversation"},
    "input speaker created_at",
    dict.fromkeys(
        (
            *("id", "uuid", "key", "status", "input_ref", "origin", "cause_id", "waiter_id"),
            *("tools", "job", "in_flight", "steps", "attempts", "cancelled", "reply_ref"),
            *("stop_reason", "error", "max_steps"),
        ),
        "A turn is work in one store. What was said in it is in recall memory.",
    ),
)
"""Messages that were accepted and whose turns have not begun. They arrive in recall memory."""

TOOL_SOURCES = Carried(
    server.SourceToolRow,
    {},
    "name definition",
    _ORDER | {"uuid": "It arrives as an imported tool."},
)

LEFT_OUT = {
    **dict.fromkeys(
        ("search_entry", "search_vector", "search_watermark", "search_collection"),
        "Indexes are made afresh.",
    ),
    "rebuild": _PROMPT,
    "model_call": "The ledger counts toward the caps of the store that paid.",
    "approval": "A file must not be able to ask for a call to be approved.",
    "exchange": "It points at turns.",
    **dict.fromkeys(("work", "erasure", "dropped_erasure"), "It is work under way here."),
    "contribution": "It only adds refs to the report of an agent's deletion.",
    **dict.fromkeys(("store_setting", "token", "token_agent"), "It belongs to no agent."),
}

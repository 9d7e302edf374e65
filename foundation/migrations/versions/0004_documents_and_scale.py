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
    _total_calls()
    _announce_cancellations()
    _prepare_summaries()
    _index_crowds()
    _shorten_keyword_pages()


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


def _prepare_summaries() -> None:
    op.add_column("conversation", optional("prepared", JSON))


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
        required("in_part", BOOL),
        required("described", BOOL),
        required("tries_left", INT),
    )


_TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
_TOTALLED = ("created_at", "model", "server", "cache_ttl", *_TOKENS)

# A write takes the first slot that no other has, so it never waits for a row of totals.
_TOTALLING = """CREATE FUNCTION total_calls() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE free integer := 0;
BEGIN
    WHILE NOT pg_try_advisory_xact_lock(TG_RELID::integer, free) LOOP free := free + 1; END LOOP;
    IF TG_OP <> 'INSERT' THEN {taking_off}; END IF;
    IF TG_OP <> 'DELETE' THEN {adding}; END IF;
    RETURN NULL;
END $$"""


def _total_calls() -> None:
    op.create_table(
        "call_total",
        key("seconds", INT),
        key("start", BIG),
        key("model", TEXT),
        key("server", TEXT),
        key("cache_ttl", TEXT),
        key("tier", INT),
        key("slot", INT),
        *(required(name, BIG) for name in ("calls", *_TOKENS)),
        required("latest", TIME),
        sqlite_with_rowid=False,
    )
    run = op.get_bind().exec_driver_sql
    run(_adding("model_call"))
    changes = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}
    if _is_sqlite():
        for change, rows in changes.items():
            of = f" OF {', '.join(_TOTALLED)}" * (change == "UPDATE")
            steps = ""
            for row in rows:
                call = ", ".join(f"{row}.{name} AS {name}" for name in _TOTALLED)
                steps += _adding(f"(SELECT {call})", -1 if row == "OLD" else 1) + ";"
            when = f"AFTER {change}{of} ON model_call"
            run(f"CREATE TRIGGER total_{change.lower()} {when} BEGIN {steps} END")
        return
    taking_off, adding = _adding("old_calls", -1, "free"), _adding("new_calls", 1, "free")
    run(_TOTALLING.format(taking_off=taking_off, adding=adding))
    for change, rows in changes.items():
        tables = " ".join(f"{row} TABLE AS {row.lower()}_calls" for row in rows)
        when = f"AFTER {change} ON model_call REFERENCING {tables}"
        run(f"CREATE TRIGGER total_{change.lower()} {when} EXECUTE FUNCTION total_calls()")


def _adding(calls: str, sign: int = 1, slot: str = "0") -> str:
    """Adds these calls to the totals of their quarter of an hour, and of their day."""
    second, later = "CAST(floor(extract(epoch FROM created_at)) AS bigint)", "greatest"
    if _is_sqlite():  # It would round a fraction, perhaps into the next quarter.
        second, later = "strftime('%s', substr(created_at, 1, 19))", "max"
    sums = ", ".join(f"{sign} * sum({name})" for name in _TOKENS)
    more = ", ".join(f"{n} = call_total.{n} + excluded.{n}" for n in ("calls", *_TOKENS))
    return f"""INSERT INTO call_total
        SELECT seconds, {second} / seconds * seconds, model, coalesce(server, ''),
            coalesce(cache_ttl, ''), (input_tokens - 1) / 8000, {slot},
            {sign} * count(*), {sums}, max(created_at)
        FROM {calls} AS calls, (SELECT 900 AS seconds UNION ALL SELECT 86400) AS spans
        GROUP BY 1, 2, 3, 4, 5, 6
        ON CONFLICT (seconds, start, model, server, cache_ttl, tier, slot)
        DO UPDATE SET {more}, latest = {later}(call_total.latest, excluded.latest)"""


def _announce_cancellations() -> None:
    if _is_sqlite():
        return
    op.execute(
        """CREATE FUNCTION announce_cancellation() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_notify('pagefault_cancelled', '0 ' || OLD.id); RETURN NULL; END $$"""
    )
    for name, change, condition in (
        ("cancelled", "UPDATE OF cancelled", "NEW.cancelled AND NOT OLD.cancelled"),
        ("deleted", "DELETE", "OLD.status IN ('queued', 'running')"),
    ):
        op.execute(
            f"CREATE TRIGGER announce_{name} AFTER {change} ON turn FOR EACH ROW "
            f"WHEN ({condition}) EXECUTE FUNCTION announce_cancellation()"
        )


def _index_crowds() -> None:
    """For stores with very many agents. Only PostgreSQL has these, so no table declares them."""
    if not _is_sqlite():
        op.create_index("crowd_archives", "agent_archive", ["scope_id"])
        op.create_index("crowd_tokens", "token_agent", ["agent_id"])
        op.execute("CREATE INDEX crowd_granted ON agent (id) WHERE grants IS NOT NULL")
        op.execute(
            "CREATE INDEX crowd_tags ON agent_labels USING gin ((tags::jsonb) jsonb_path_ops)"
            " WITH (fastupdate = off)"
        )


def _shorten_keyword_pages() -> None:
    """FTS5 steps through a term's entries of other scopes, unless they fill four of its pages."""
    if _is_sqlite():
        op.execute("INSERT INTO search_keyword(search_keyword, rank) VALUES ('pgsz', 500)")


def _is_sqlite() -> bool:
    return op.get_bind().dialect.name == "sqlite"

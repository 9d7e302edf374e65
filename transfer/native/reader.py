"""Brings back the agents in one of our own exports, row by row."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from uuid import uuid4

from sqlalchemy import insert, select
from sqlmodel import Session

from pagefault.agents.assembler import Assembler
from pagefault.agents.directory import Directory
from pagefault.agents.erasure.hashes import clear_hashes
from pagefault.agents.memory_layer.key_value import KeyValueStore
from pagefault.agents.toolset.source_tools import SourceTools
from pagefault.foundation.database import Database
from pagefault.foundation.declarations import Holds, holding
from pagefault.foundation.messages import Message
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.catalog import sql_table
from pagefault.foundation.tables.knowledge import NameRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.memos import MemoRow
from pagefault.foundation.tables.working import WindowEntryRow
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.recall.messages import message_row
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.memory_tiers.working.memory import Entry
from pagefault.transfer import window
from pagefault.transfer.letta.schema import Tool
from pagefault.transfer.letta.tools import keep_sources
from pagefault.transfer.native import format as native
from pagefault.transfer.native import integrity, permissions
from pagefault.transfer.native.format import Row
from pagefault.transfer.native.renumbering import Renumbering
from pagefault.transfer.run import ImportRun

_BATCH = 500


@dataclass
class NativeReader:
    """Reads one export, inside the caller's transaction. Most tables need no code here: their
    rows are renumbered and stored as their declarations say."""

    db: Database
    log: ItemLog
    directory: Directory
    assembler: Assembler
    source_tools: SourceTools
    key_values: KeyValueStore
    run: ImportRun
    tables: native.Tables
    windows: native.Windows
    _ids: Renumbering = field(default_factory=Renumbering)
    _archive_names: dict[str, str] = field(default_factory=dict)
    _agent_names: dict[int, str] = field(default_factory=dict)

    def read(self) -> list[AgentRow]:
        integrity.check(self.tables, self.windows)
        in_file = [dict(agent) for agent in self.tables["agent"]]
        with self.db.write() as session:
            self._drop_known_memos(session)
            self._drop_links_to_absent_agents()
            self._store_tables(session)
            agents = list(map(self.directory.get, self._agent_names))
            self._keep_sent_tools(agents, in_file)
            for agent, before in zip(agents, in_file, strict=True):
                if agent.name != before["name"]:
                    self.key_values.take_from(agent, before["name"])
                self.assembler.memory(agent).conversations.open(MAIN)
                window.widen(self.run, agent, self.assembler.setup(agent))
            self._record_unanswered()
            self._count()
            self._fill_windows()
            if any(ERASED in item["text"] for item in self.tables["item"]):
                for agent in agents:  # An older release's file holds hashes of what it had erased.
                    self.directory.count_erasure(agent.id)
                    clear_hashes(self.assembler.memory(agent))
        return agents

    def _drop_known_memos(self, session: Session) -> None:
        """The memory layer finds a memory in any agent, and would find a copy as a second one."""
        tables = self.tables
        known = {memo["id"] for memo in _with_taken_uuid(session, MemoRow, tables["memo"])}
        tables["memo"] = [memo for memo in tables["memo"] if memo["id"] not in known]
        tables["memo_version"] = [v for v in tables["memo_version"] if v["memo_id"] not in known]
        self.run.report.duplicates += len(known)

    def _drop_links_to_absent_agents(self) -> None:
        """A further person's agent that comes without the first stands alone."""
        present = {agent["id"] for agent in self.tables["agent"]}
        self.tables["person"] = [p for p in self.tables["person"] if p["first_id"] in present]

    def _store_tables(self, session: Session) -> None:
        own_way = {"scope": self._scopes, "item": self._items, "entity_name": self._names}
        for name, model in native.stored_tables().items():
            rows = self.tables[name]
            for row in _with_taken_uuid(session, model, rows):
                row["uuid"] = str(uuid4())
            own_way.get(name, self._rows)(session, model, rows)

    def _rows(self, session: Session, model: type[Table], rows: list[Row]) -> None:
        table = sql_table(model)
        adjust = {
            "archive": self._adjust_archive,
            "agent": self._adjust_agent,
            "block": self._adjust_block,
            "conversation": self._adjust_conversation,
            "job": self._adjust_job,
            "job_run": self._adjust_job_run,
        }.get(table.name)
        gets_new_id = native.id_columns(model).get("id") == table.name
        addresses = holding(model, Holds.ADDRESS)
        for row in rows:
            old = row.pop("id") if gets_new_id else None
            if adjust:
                adjust(row)
            for column in addresses:
                permissions.drop_address(self.run, table.name, row, column)
            self._ids.apply(model, row)
            added = session.connection().execute(insert(table), row)
            if old is not None and (key := added.inserted_primary_key):
                self._ids.add(table.name, old, key[0])
                if model is AgentRow:
                    self._agent_names[key[0]] = row["name"]

    def _scopes(self, session: Session, model: type[Table], rows: list[Row]) -> None:
        shared = {archive["scope_id"] for archive in self.tables["archive"]}
        for row in rows:
            self._ids.add_scope(session, dict(row), row["id"] in shared)

    def _items(self, session: Session, model: type[Table], rows: list[Row]) -> None:
        ids = self._ids
        for row in rows:
            # What a shared archive holds may come from the conversation of an agent left behind.
            if not ids.knows("conversation", row["conversation_id"]):
                row["conversation_id"] = None
            ids.apply(model, row)
            if row["origin"] in ("runtime", "assistant"):
                row["text"], row["parts"] = ids.text(row["text"]), ids.parts(row["parts"])
        rows.sort(key=lambda row: row["id"])
        for _, of_scope in groupby(rows, lambda row: scope_of(row["id"])):
            ordered = list(of_scope)
            for start in range(0, len(ordered), _BATCH):
                self.log.restore([ItemRow(**row) for row in ordered[start : start + _BATCH]])

    def _names(self, session: Session, model: type[Table], rows: list[Row]) -> None:
        """An entity goes by the id of its first name."""
        firsts: dict[int, dict[int, int]] = defaultdict(dict)
        for row in rows:
            old = row.pop("id")
            self._ids.apply(model, row)
            session.add(name := NameRow(**row))
            session.flush()
            name.entity = firsts[name.scope_id].setdefault(row["entity"], name.id)
            self._ids.add("entity_name", old, name.id)

    def _adjust_archive(self, row: Row) -> None:
        name = self._archive_names[row["name"]] = self.run.name_archive(row["name"])
        row["name"], old = name, row["scope_id"]
        if (new := self._ids.id("scope", old)) != old:
            self.run.note(
                f"Refs into the archive {name!r} end in .{new} here, not .{old}. "
                "What cites them was changed to match."
            )

    def _adjust_agent(self, row: Row) -> None:
        row["name"] = self.run.name_agent(row["name"])
        if isinstance(archive := row["settings"].get("lesson_archive"), str):
            row["settings"]["lesson_archive"] = self._archive_names.get(archive, archive)
        permissions.restrict_agent(self.run, row)

    def _adjust_block(self, row: Row) -> None:
        # Masking a key may have made it longer.
        row["limit"] = max(row["limit"], len(row["value"]), 1)

    def _adjust_conversation(self, row: Row) -> None:
        row["task_note"] = self._ids.text(row["task_note"])
        row["arrived"] = [(ref, window.NO_TURN) for ref, _ in row["arrived"] or ()] or None

    def _adjust_job(self, row: Row) -> None:
        agent = self._agent_names[self._ids.id("agent", row["agent_id"])]
        permissions.pause_job(self.run, agent, row, self.log.clock.now())

    def _adjust_job_run(self, row: Row) -> None:
        if row["outcome"] == "running":
            row["outcome"], row["ended_at"] = "cancelled", row["started_at"]

    def _keep_sent_tools(self, agents: list[AgentRow], in_file: list[Row]) -> None:
        """What clients sent to a server there is an imported tool here."""
        sent = [
            Tool.model_validate(row["definition"] | {"id": row["name"], "name": row["name"]})
            for row in self.tables["source_tool"]
        ]
        holders = [(agent, was["tools"]) for agent, was in zip(agents, in_file, strict=True)]
        keep_sources(self.run, self.source_tools, sent, holders)

    def _record_unanswered(self) -> None:
        for turn in self.tables["turn"]:
            conversation = self._ids.id("conversation", turn["conversation_id"])
            memory = self.assembler.view(conversation).setup.memory
            message = Message("user", turn["input"] or ())
            row = message_row(
                "user",
                message.text,
                message.parts,
                origin="import",
                speaker=turn["speaker"],
                conversation_id=conversation,
                said_at=turn["created_at"],
            )
            name, ref = self._agent_names[memory.agent_id], memory.record(row)
            self.run.report.messages += 1
            self.run.note(f"{name} had not yet answered {ref}. It is in recall memory, unanswered.")

    def _count(self) -> None:
        report, tables = self.run.report, self.tables
        report.blocks += len(tables["block"])
        report.documents += sum(bool(document["digest"]) for document in tables["document"])
        report.messages += sum(item["kind"] == "message" for item in tables["item"])
        report.memories += sum(bool(memo["item_id"]) for memo in tables["memo"])

    def _fill_windows(self) -> None:
        for conversation, entries in self.windows.items():
            id = self._ids.id("conversation", conversation)
            if entries:
                window.restore(self.assembler.view(id), map(self._entry, entries))

    def _entry(self, row: Row) -> Entry:
        self._ids.apply(WindowEntryRow, row)
        message = Message(row["role"], self._ids.parts(row["parts"]))
        shows, sources = tuple(row["shows"]), tuple(row["outside_sources"] or ())
        return Entry(row["kind"], message, 0, row["ref"], shows, outside_sources=sources)


def _with_taken_uuid(session: Session, model: type[Table], rows: list[Row]) -> list[Row]:
    """The rows whose uuid the store has already."""
    if not (rows and "uuid" in rows[0]):
        return []
    uuid, found = sql_table(model).c.uuid, list[Row]()
    for start in range(0, len(rows), _BATCH):
        batch = {row["uuid"]: row for row in rows[start : start + _BATCH]}
        found += (batch[taken] for taken in session.scalars(select(uuid).where(uuid.in_(batch))))
    return found

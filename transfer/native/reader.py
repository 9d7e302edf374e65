"""Brings back the agents in one of our own exports, row by row."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any
from uuid import uuid4

from sqlalchemy import insert, select
from sqlmodel import Session

from pagefault.agents.erasure.hashes import clear_hashes
from pagefault.agents.memory_layer.key_value import KeyValueStore
from pagefault.foundation.messages import Message
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.knowledge import NameRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.recall.messages import message_row
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.memory_tiers.working.memory import Entry
from pagefault.transfer import naming, tools, window
from pagefault.transfer.letta.schema import Tool
from pagefault.transfer.native import inert, schema, soundness
from pagefault.transfer.native.carried import STORED, Carried
from pagefault.transfer.native.renumbering import Renumbering
from pagefault.transfer.native.schema import Row
from pagefault.transfer.run import ImportRun

_BATCH = 500


def restore_agents(run: ImportRun, part: Any) -> list[AgentRow]:
    tables, windows = schema.read(part)
    soundness.check(tables, windows)
    with run.wiring.db.write() as session:
        return _Restoring(run, session, tables, windows).restore()


class _Restoring:
    def __init__(
        self,
        run: ImportRun,
        session: Session,
        tables: dict[str, list[Row]],
        windows: dict[int, list[Row]],
    ) -> None:
        self._run = run
        self._session = session
        self._tables = tables
        self._windows = windows
        self._ids = Renumbering()
        self._archive_names: dict[str, str] = {}
        self._agent_names: dict[int, str] = {}

    def restore(self) -> list[AgentRow]:
        writers = {"scope": self._scopes, "item": self._items, "entity_name": self._names}
        in_file = [dict(agent) for agent in self._tables["agent"]]
        self._drop_known_memos()
        self._drop_links_to_absent_agents()
        for carried in STORED:
            rows = self._tables[carried.table.name]
            for row in self._taken(carried.table, rows) if "uuid" in carried.columns else ():
                row["uuid"] = str(uuid4())
            writers.get(carried.table.name, self._rows)(carried, rows)
        agents = [self._run.wiring.directory.get(id) for id in self._agent_names]
        self._sent_tools(agents, in_file)
        for agent, before in zip(agents, in_file, strict=True):
            if agent.name != before["name"]:
                KeyValueStore(self._run.wiring).take_from(agent, before["name"])
            self._run.wiring.assembler.memory(agent).conversations.open(MAIN)
            window.widen(self._run, agent)
        self._unanswered()
        self._count()
        for conversation, entries in self._windows.items():
            id = self._ids.id("conversation", conversation)
            if entries:
                window.restore(self._run, id, map(self._entry, entries))
        if any(ERASED in item["text"] for item in self._tables["item"]):
            for agent in agents:  # An older release's file holds hashes of what it had erased.
                agent.erasures += 1
                clear_hashes(self._run.wiring.assembler.memory(agent))
        return agents

    def _taken(self, table: Any, rows: list[Row]) -> Iterator[Row]:
        """Those whose uuid the store has already."""
        for start in range(0, len(rows), _BATCH):
            batch = {row["uuid"]: row for row in rows[start : start + _BATCH]}
            taken = self._session.scalars(select(table.c.uuid).where(table.c.uuid.in_(batch)))
            yield from (batch[uuid] for uuid in taken.all())

    def _drop_known_memos(self) -> None:
        """The memory layer finds a memory in any agent, and would find a copy as a second one."""
        tables = self._tables
        known = {memo["id"] for memo in self._taken(Table.metadata.tables["memo"], tables["memo"])}
        tables["memo"] = [memo for memo in tables["memo"] if memo["id"] not in known]
        tables["memo_version"] = [v for v in tables["memo_version"] if v["memo_id"] not in known]
        self._run.report.duplicates += len(known)

    def _drop_links_to_absent_agents(self) -> None:
        """A further person's agent that comes without the first stands alone."""
        present = {agent["id"] for agent in self._tables["agent"]}
        self._tables["person"] = [p for p in self._tables["person"] if p["first_id"] in present]

    def _count(self) -> None:
        report, tables = self._run.report, self._tables
        report.blocks += len(tables["block"])
        report.documents += sum(bool(document["digest"]) for document in tables["document"])
        report.messages += sum(item["kind"] == "message" for item in tables["item"])
        report.memories += sum(bool(memo["item_id"]) for memo in tables["memo"])

    def _scopes(self, carried: Carried, rows: list[Row]) -> None:
        shared = {archive["scope_id"] for archive in self._tables["archive"]}
        for row in rows:
            self._ids.add_scope(self._session, dict(row), row["id"] in shared)

    def _rows(self, carried: Carried, rows: list[Row]) -> None:
        table = carried.table.name
        adjust = {
            "archive": self._adjust_archive,
            "agent": self._adjust_agent,
            "block": self._adjust_block,
            "conversation": self._adjust_conversation,
            "job": self._adjust_job,
            "job_run": self._adjust_job_run,
        }.get(table)
        for row in rows:
            old = row.pop("id") if carried.links.get("id") == table else None
            if adjust:
                adjust(row)
            self._relink(carried, row)
            added = self._session.connection().execute(insert(carried.table), row)
            if old is not None and (key := added.inserted_primary_key):
                self._ids.add(table, old, key[0])
                if table == "agent":
                    self._agent_names[key[0]] = row["name"]

    def _relink(self, carried: Carried, row: Row) -> None:
        for column, table in carried.links.items():
            if column in row:
                row[column] = self._ids.id(table, row[column])

    def _items(self, carried: Carried, rows: list[Row]) -> None:
        wiring, ids = self._run.wiring, self._ids
        for row in rows:
            # What a shared archive holds may come from the conversation of an agent left behind.
            if not ids.knows("conversation", row["conversation_id"]):
                row["conversation_id"] = None
            self._relink(carried, row)
            row["derived_from"], row["quotes"] = map(ids.refs, (row["derived_from"], row["quotes"]))
            if row["origin"] in ("runtime", "assistant"):
                row["text"], row["parts"] = ids.text(row["text"]), ids.parts(row["parts"])
        rows.sort(key=lambda row: row["id"])
        for _, of_scope in groupby(rows, lambda row: scope_of(row["id"])):
            ordered = list(of_scope)
            for start in range(0, len(ordered), _BATCH):
                items = [ItemRow(**row) for row in ordered[start : start + _BATCH]]
                for item in items:
                    wiring.db.insert(item)
                wiring.index.add(self._session, items)

    def _names(self, carried: Carried, rows: list[Row]) -> None:
        """An entity goes by the id of its first name."""
        firsts: dict[int, dict[int, int]] = defaultdict(dict)
        for row in rows:
            old = row.pop("id")
            self._relink(carried, row)
            self._session.add(name := NameRow(**row))
            self._session.flush()
            name.entity = firsts[name.scope_id].setdefault(row["entity"], name.id)
            self._ids.add("entity_name", old, name.id)

    def _adjust_archive(self, row: Row) -> None:
        name = self._archive_names[row["name"]] = naming.archive_name(self._run, row["name"])
        row["name"], old = name, row["scope_id"]
        if (new := self._ids.id("scope", old)) != old:
            self._run.note(
                f"Refs into the archive {name!r} end in .{new} here, not .{old}. "
                "What cites them was changed to match."
            )

    def _adjust_agent(self, row: Row) -> None:
        row["name"] = naming.agent_name(self._run, row["name"])
        if isinstance(archive := row["settings"].get("lesson_archive"), str):
            row["settings"]["lesson_archive"] = self._archive_names.get(archive, archive)
        inert.disarm_agent(self._run, row)

    def _adjust_block(self, row: Row) -> None:
        # Masking a key may have made it longer.
        row["limit"] = max(row["limit"], len(row["value"]), 1)

    def _adjust_conversation(self, row: Row) -> None:
        ids = self._ids
        row["task_note"], row["leaving"] = ids.text(row["task_note"]), ids.refs(row["leaving"])
        row["pins"] = [(*ids.refs([ref]), page) for ref, page in row["pins"]]
        row["arrived"] = [(ref, window.NO_TURN) for ref, _ in row["arrived"] or ()] or None

    def _adjust_job(self, row: Row) -> None:
        inert.disarm_job(self._run, self._agent_names[self._ids.id("agent", row["agent_id"])], row)

    def _adjust_job_run(self, row: Row) -> None:
        if row["outcome"] == "running":
            row["outcome"], row["ended_at"] = "cancelled", row["started_at"]

    def _sent_tools(self, agents: list[AgentRow], in_file: list[Row]) -> None:
        """What clients sent to a server there is an imported tool here."""
        sent = [
            Tool.model_validate(row["definition"] | {"id": row["name"], "name": row["name"]})
            for row in self._tables["source_tool"]
        ]
        holders = [(agent, was["tools"]) for agent, was in zip(agents, in_file, strict=True)]
        tools.keep_sources(self._run, sent, holders)

    def _unanswered(self) -> None:
        for turn in self._tables["turn"]:
            conversation = self._ids.id("conversation", turn["conversation_id"])
            memory = self._run.wiring.assembler.view(conversation).setup.memory
            said = Message("user", turn["input"] or ())
            row = message_row(
                "user",
                said.text,
                said.parts,
                origin="import",
                speaker=turn["speaker"],
                conversation_id=conversation,
                said_at=turn["created_at"],
            )
            name, ref = self._agent_names[memory.agent_id], memory.record(row)
            self._run.report.messages += 1
            self._run.note(
                f"{name} had not yet answered {ref}. It is in recall memory, unanswered."
            )

    def _entry(self, row: Row) -> Entry:
        message = Message(row["role"], self._ids.parts(row["parts"]))
        shows, sources = tuple(self._ids.refs(row["shows"])), tuple(row["outside_sources"] or ())
        return Entry(row["kind"], message, 0, row["ref"], shows, outside_sources=sources)

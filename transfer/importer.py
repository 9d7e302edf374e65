"""Imports a file: tells its format by its content, and hands it to that format's reader."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError
from sqlalchemy.exc import IntegrityError

from pagefault.agents.agent import Agent
from pagefault.agents.assembler import Assembler
from pagefault.agents.directory import Directory
from pagefault.agents.manager import AgentManager
from pagefault.agents.memory_layer.key_value import KeyValueStore
from pagefault.agents.memory_layer.memos import Memos
from pagefault.agents.toolset.source_tools import SourceTools
from pagefault.foundation import json_stream
from pagefault.foundation.database import Database
from pagefault.foundation.errors import PagefaultError, StorageError
from pagefault.foundation.files import PathName, as_text, explained, located
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.core.blocks import Blocks
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.runtime.work.queue import WorkQueue
from pagefault.transfer import mem0
from pagefault.transfer.chats import reader as chats
from pagefault.transfer.homes import reader as homes
from pagefault.transfer.letta import schema
from pagefault.transfer.letta.reader import LettaReader
from pagefault.transfer.native import format as native
from pagefault.transfer.native.reader import NativeReader
from pagefault.transfer.records import Record, first_fault, records, with_floats
from pagefault.transfer.reports import ImportReport, damaged
from pagefault.transfer.run import ImportRun

Reader = Callable[[ImportRun, Iterable[Record]], list[AgentRow]]
"""Stores what the records hold, and returns the agents that it went into."""

_FORMATS = (
    "Agent Files (.af), ChatGPT and Claude exports, JSON Lines of role and content, "
    "the JSON of Mem0's get_all"
)
# A title or a note may stand before the first record that shows the format.
_RECORDS_TRIED = 20


@dataclass(frozen=True, kw_only=True)
class Importer:
    db: Database
    log: ItemLog
    index: SearchIndex
    blocks: Blocks
    directory: Directory
    manager: AgentManager
    assembler: Assembler
    source_tools: SourceTools
    memos: Memos
    key_values: KeyValueStore
    queue: WorkQueue
    open_agent: Callable[[AgentRow], Agent]

    def import_file(self, path: PathName, agent_name: str | None) -> ImportReport:
        file, run = located(path), ImportRun(self.db, self.directory, self.manager, agent_name)
        with _importing(file):
            is_folder = os.path.isdir(file)  # noqa: PTH112 (pathlib may raise)
            agents = (
                homes.read(self.log, self.assembler, self.queue, run, file) if is_folder else []
            )
            agents = agents or self._read(run, *_opened(run, file))
        return self._finish(run, agents)

    def import_copy(self, file: Path, into: str | None) -> ImportReport:
        """A file that someone sent. Old chats go `into` that agent, and an Agent File makes new
        agents under its own names. No message shows where the copy is."""
        run = ImportRun(self.db, self.directory, self.manager, None)
        with _importing(file.name):
            first, rest = _opened(run, file)
            if first and not any(map(_is_agent_file, first)):
                if into is None:
                    raise PagefaultError(
                        "It is no Agent File. For old chats, create an agent first."
                    )
                run.agent_name = into
            agents = self._read(run, first, rest)
        return self._finish(run, agents)

    def import_upload(
        self, file: IO[bytes], agent_name: str | None, model: str | None
    ) -> ImportReport:
        """Takes only an Agent File: the other formats would add to agents that exist."""
        with explained():
            found = [Record("upload", "", value) for value in json_stream.values(as_text(file))]
        if not (found and _is_agent_file(found[0])):
            raise PagefaultError("The upload is not an Agent File. Send a .af file.")
        run = ImportRun(self.db, self.directory, self.manager, agent_name, model)
        return self._finish(run, self._read_agent_files(run, found))

    def _read(self, run: ImportRun, first: list[Record], rest: Iterator[Record]) -> list[AgentRow]:
        if first and (agents := self._reader_for(first)(run, chain(first, rest))):
            return agents
        skipped = run.report.skipped
        raise PagefaultError(str(skipped[0]) if skipped else "It is empty, or has no messages.")

    def _reader_for(self, first: list[Record]) -> Reader:
        """The most particular format is tried first."""
        if any(map(_is_agent_file, first)):
            return self._read_agent_files
        if any(map(chats.recognises, first)):
            return partial(chats.read, self.db, self.log, self.assembler)
        if any(map(mem0.recognises, first)):
            return partial(mem0.read, self.db, self.log.clock, self.memos)
        if first[0].has("data_files"):
            raise PagefaultError(
                "It only lists the files of a Claude export. "
                "Download conversations-000.zip from the link in it, and import that."
            )
        raise PagefaultError(f"It is in no format that can be imported. Those are: {_FORMATS}.")

    def _read_agent_files(self, run: ImportRun, found: Iterable[Record]) -> list[AgentRow]:
        """Letta's and our own, in one transaction."""
        files = [_decoded(record.value) for record in found]
        try:
            with self.db.write():
                return [agent for file in files for agent in self._read_agent_file(run, file)]
        except ValidationError as error:
            raise damaged(first_fault(error)) from None
        except IntegrityError as error:
            raise damaged(one_line(str(error.orig))) from None

    def _read_agent_file(self, run: ImportRun, file: Any) -> list[AgentRow]:
        owners = self.db, self.log, self.directory, self.assembler, self.source_tools
        if isinstance(file, dict) and native.KEY in file:
            tables, windows = native.read(file[native.KEY])
            agents = NativeReader(*owners, self.key_values, run, tables, windows).read()
        else:
            agents = LettaReader(*owners, self.blocks, run, schema.read(file)).read()
        if not agents:
            raise PagefaultError("It is an Agent File that holds no agent. Export it again.")
        return agents

    def _finish(self, run: ImportRun, agents: list[AgentRow]) -> ImportReport:
        """Embeds what was stored, now that no transaction is open."""
        run.report.agents = list(map(self.open_agent, agents))
        for agent in agents:
            for scope in self.assembler.memory(agent).scopes():
                self.index.embed_pending(scope)
        return run.report


@contextmanager
def _importing(name: PathName) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except PagefaultError as error:
        raise type(error)(f"Cannot import {name}: {error}") from error


def _opened(run: ImportRun, file: Path) -> tuple[list[Record], Iterator[Record]]:
    """The records that tell its format, and the rest."""
    found = records(file, run.report.skipped)
    return list(islice(found, _RECORDS_TRIED)), found


def _is_agent_file(record: Record) -> bool:
    if _is_encoded(record.value):
        return '"agents"' in record.value or '"core_memory"' in record.value
    if record.has("agents", "blocks") or record.has("core_memory"):
        return True
    # Written by hand, a bundle may leave out the lists that are empty.
    agents = record.value["agents"] if record.has("agents") else None
    first = agents[0] if agents and isinstance(agents, list) else None
    return isinstance(first, dict) and bool(first.keys() & {"memory_blocks", "llm_config"})


def _is_encoded(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("{")


def _decoded(value: Any) -> Any:
    """Some exports are a JSON string that holds the file."""
    if _is_encoded(value):
        value, *rest = json_stream.values(StringIO(value))
        if rest:
            raise damaged("more follows its end")
    return with_floats(value)

"""Tools that the store keeps as source: those that clients sent to the server, and those that
came with an agent in a file. None runs until the user allows it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import col, select

from pagefault.agents.directory import Directory
from pagefault.agents.toolset.source_tools import imported_schema
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.tables.agents import AgentRow, ImportedToolRow
from pagefault.foundation.tables.server import SourceToolRow
from pagefault.foundation.text import one_line
from pagefault.tools.memory import MEMORY_TOOLS
from pagefault.tools.schedule import reminder

FROM_SOURCE = "(source)"
"""In place of a tool's import path: it is in the store, as a client of the server sent it."""
IMPORTED = "(imported)"
"""In place of a tool's import path: it came with the agent in a file, and has been enabled."""

_BUILT_IN = {tool.name for tool in (*MEMORY_TOOLS, reminder)}
_SENT = select(SourceToolRow).order_by(col(SourceToolRow.id))
_SENT_BY_NAME = select(SourceToolRow).filter_by(name=bindparam("name"))
_OF_AGENT = select(ImportedToolRow).filter_by(agent_id=bindparam("agent"))
_IMPORTED = _OF_AGENT.order_by(ImportedToolRow.name)
_IMPORTED_BY_NAME = _OF_AGENT.filter_by(name=bindparam("name"))


class SourceTools:
    """The two tables. A sent tool belongs to the store, and an imported one to its agent."""

    def __init__(self, db: Database, directory: Directory, runs_sent: bool) -> None:
        self.runs_sent = runs_sent
        """Whether sent tools may run in this process."""
        self._db = db
        self._directory = directory

    def sent(self) -> list[SourceToolRow]:
        return self._db.rows(_SENT)

    def find_sent(self, name: str) -> SourceToolRow | None:
        return self._db.first(_SENT_BY_NAME, name=name)

    def save_sent(self, name: str, definition: dict[str, Any]) -> SourceToolRow:
        with self._db.write() as session:
            row = self.find_sent(name) or SourceToolRow(name=name, definition={})
            row.definition = definition
            session.add(row)
        return row

    def delete_sent(self, name: str) -> None:
        """Every agent that has it loses it."""
        with self._db.write() as session:
            session.delete(self.find_sent(name))
            for row in self._directory.all():
                _remove(row, name, FROM_SOURCE)

    def imported(self, agent_id: int) -> list[ImportedToolRow]:
        return self._db.rows(_IMPORTED, agent=agent_id)

    def find_imported(self, agent_id: int, name: str) -> ImportedToolRow | None:
        return self._db.first(_IMPORTED_BY_NAME, agent=agent_id, name=name)

    def add_imported(self, agent_id: int, name: str, source: str, schema: dict[str, Any]) -> None:
        row = ImportedToolRow(agent_id=agent_id, name=name, source=source, json_schema=schema)
        with self._db.write() as session:
            session.add(row)
            session.flush()


@dataclass(frozen=True)
class ImportedTool:
    name: str
    source: str
    enabled: bool
    obstacle: str | None
    """Why it cannot be enabled as it is."""


class ImportedTools:
    """The tools that came with one agent, as its user manages them."""

    def __init__(
        self,
        agent_id: int,
        db: Database,
        directory: Directory,
        stored: SourceTools,
        check_fit: Callable[[int], None],
    ) -> None:
        self._db = db
        self._directory = directory
        self._stored = stored
        self._check_fit = check_fit
        self._agent_id = agent_id

    def list(self) -> Sequence[ImportedTool]:
        agent = self._directory.get(self._agent_id)
        return [_described(agent, row) for row in self._stored.imported(agent.id)]

    def get(self, name: str) -> ImportedTool:
        tools = {tool.name: tool for tool in self.list()}
        if name not in tools:
            known = ", ".join(tools) or "none"
            raise NotFoundError(
                f"No imported tool is named {one_line(name)!r}. These are: {known}."
            )
        return tools[name]

    def enable(self, name: str) -> None:
        """Add it to the agent's tools. Read its source first: it runs as you, with no sandbox."""
        with self._db.write():
            if obstacle := self.get(name).obstacle:
                raise PagefaultError(
                    f"Cannot enable {name}. {obstacle} Adapt its source in a module of your own, "
                    "and give that as a tool."
                )
            agent = self._directory.get(self._agent_id)
            agent.tools = agent.tools | {name: IMPORTED}
            self._check_fit(agent.id)

    def disable(self, name: str) -> None:
        with self._db.write():
            _remove(self._directory.get(self._agent_id), self.get(name).name, IMPORTED)


def _remove(agent: AgentRow, name: str, path: str) -> None:
    if agent.tools.get(name) == path:
        agent.tools = {each: at for each, at in agent.tools.items() if each != name}


def _described(agent: AgentRow, row: ImportedToolRow) -> ImportedTool:
    enabled, obstacle = agent.tools.get(row.name) == IMPORTED, None
    try:
        imported_schema(row)
    except PagefaultError as error:
        obstacle = str(error)
    if row.name in _BUILT_IN or (row.name in agent.tools and not enabled):
        obstacle = "The agent has another tool of that name."
    return ImportedTool(row.name, row.source, enabled, obstacle)

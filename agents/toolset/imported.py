"""The tools that came with an agent as source. None runs until its user enables it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlmodel import select

from pagefault.agents.toolset import source_tools
from pagefault.agents.toolset.toolbox import IMPORTED
from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.tables.agents import AgentRow, ImportedToolRow
from pagefault.foundation.text import one_line
from pagefault.tools.memory import MEMORY_TOOLS
from pagefault.tools.schedule import reminder

_OURS = {tool.name for tool in (*MEMORY_TOOLS, reminder)}


@dataclass(frozen=True)
class ImportedTool:
    name: str
    source: str
    enabled: bool
    obstacle: str | None
    """Why it cannot be enabled as it is."""


class ImportedTools:
    def __init__(self, wiring: Wiring, agent_id: int) -> None:
        self._db = wiring.db
        self._assembler = wiring.assembler
        self._agent_id = agent_id

    def list(self) -> Sequence[ImportedTool]:
        agent = self._assembler.row(self._agent_id)
        mine = select(ImportedToolRow).filter_by(agent_id=agent.id).order_by(ImportedToolRow.name)
        with self._db.read() as session:
            return [_described(agent, row) for row in session.exec(mine)]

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
            agent = self._assembler.row(self._agent_id)
            agent.tools = agent.tools | {name: IMPORTED}
            self._assembler.check_fit(agent.id)

    def disable(self, name: str) -> None:
        with self._db.write():
            if self.get(name).enabled:
                agent = self._assembler.row(self._agent_id)
                agent.tools = {each: path for each, path in agent.tools.items() if each != name}


def _described(agent: AgentRow, row: ImportedToolRow) -> ImportedTool:
    enabled, obstacle = agent.tools.get(row.name) == IMPORTED, None
    try:
        source_tools.imported_schema(row)
    except PagefaultError as error:
        obstacle = str(error)
    if row.name in _OURS or (row.name in agent.tools and not enabled):
        obstacle = "The agent has another tool of that name."
    return ImportedTool(row.name, row.source, enabled, obstacle)

"""What each importer is handed, and what it reports."""

from dataclasses import dataclass, field

from pagefault.agents.agent import Agent
from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.files import Skipped
from pagefault.foundation.tables.agents import AgentRow
from pagefault.memory_tiers.memory import AgentMemory

FIRST_AGENT = "assistant"


@dataclass
class ImportReport:
    """The numbers count what was added."""

    agents: list[Agent] = field(default_factory=list)
    """Those that the file went into."""
    blocks: int = 0
    documents: int = 0
    messages: int = 0
    memories: int = 0
    """Those of the memory layer."""
    duplicates: int = 0
    """How many were there already."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was changed to make it fit, such as a limit that was raised."""


@dataclass
class ImportRun:
    """One import, from its file to its report."""

    wiring: Wiring
    agent_name: str | None
    report: ImportReport = field(default_factory=ImportReport)
    model: str | None = None
    """Takes the place of the models that an Agent File names."""

    def skip(self, what: str, reason: str) -> None:
        self.report.skipped.append(Skipped(what, reason))

    def note(self, change: str) -> None:
        self.report.notes.append(change)

    def destination(self) -> tuple[Agent, AgentMemory]:
        """For a file that describes no agent: the named one or the only one, created if need be."""
        row = self._chosen()
        self.report.agents.append(agent := Agent(self.wiring, row))
        return agent, self.wiring.assembler.memory(row)

    def _chosen(self) -> AgentRow:
        directory, name = self.wiring.directory, self.agent_name
        if name is None:
            rows = directory.all()
            if len(rows) > 1:
                raise PagefaultError("There are several agents. Name the one to use.")
            name = rows[0].uuid if rows else FIRST_AGENT
        try:
            return directory.find(name)
        except NotFoundError:
            return self.wiring.manager.create(name, {}, (), {})

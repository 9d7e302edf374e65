"""One import: which agent it goes to, the names of what it makes, and its report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, count

from pagefault.agents.directory import Directory
from pagefault.agents.manager import AgentManager
from pagefault.foundation import limits
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.files import Skipped
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.text import checked_name
from pagefault.memory_tiers.archival.archives import archive_exists
from pagefault.transfer.reports import ImportReport, shown, without_path

_FIRST_AGENT = "assistant"


@dataclass
class ImportRun:
    """An import never replaces or joins an agent or an archive that has the same name."""

    db: Database
    directory: Directory
    manager: AgentManager
    agent_name: str | None
    """The name that the user gave, if any."""
    model: str | None = None
    """Takes the place of the models that an Agent File names."""
    report: ImportReport = field(default_factory=ImportReport)

    def skip(self, what: str, reason: str) -> None:
        self.report.skipped.append(Skipped(what, reason))

    def skip_mcp_server(self, name: str, target: object) -> None:
        self.skip(
            f"MCP server {shown(name)} ({shown(without_path(str(target)))})",
            "A command or address in a file is never used. If you trust it, add it under [mcp] in "
            "the agent's TOML file, or with agent.grant(mcp=...).",
        )

    def note(self, change: str) -> None:
        self.report.notes.append(change)

    def destination(self) -> AgentRow:
        """For a file that describes no agent: the named one or the only one, created if need be."""
        name = self.agent_name
        if name is None:
            rows = self.directory.all()
            if len(rows) > 1:
                raise PagefaultError("There are several agents. Name the one to use.")
            name = rows[0].uuid if rows else _FIRST_AGENT
        try:
            return self.directory.find(name)
        except NotFoundError:
            return self.manager.create(name, {}, (), {})

    def name_agent(self, in_file: str) -> str:
        """A name for a new agent. The one that the user gave goes to the first."""
        is_taken = self.directory.named
        if self.agent_name is None:
            return self._name("agent", in_file if in_file.strip() else _FIRST_AGENT, is_taken)
        name, self.agent_name = checked_name("An agent's name", self.agent_name), None
        if is_taken(name):
            raise ConflictError(
                f"It makes a new agent, and one named {name!r} exists. Choose another."
            )
        return name

    def name_archive(self, in_file: str) -> str:
        wanted = in_file if in_file.strip() else "files"
        return self._name("archive", wanted, lambda name: archive_exists(self.db, name))

    def _name(self, what: str, wanted: str, is_taken: Callable[[str], object]) -> str:
        if (name := free_name(wanted, is_taken)) != wanted:
            self.note(
                f"The {what} {wanted[:80]!r} is named {name!r} here, since that name is not free."
            )
        return name


def free_name(wanted: str, is_taken: Callable[[str], object]) -> str:
    """The number goes before a colon, since `memory:sam_2` would stand for another user."""
    head, colon, rest = wanted[: limits.NAME_CHARS - 10].partition(":")
    numbered = (f"{head}_{number}{colon}{rest}" for number in count(2))
    return next(n for n in chain([wanted[: limits.NAME_CHARS]], numbered) if not is_taken(n))

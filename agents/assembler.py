"""Puts an agent together from its row and from what this process has."""

from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import bindparam
from sqlmodel import select

from pagefault.agents import prompts
from pagefault.agents.toolset import source_tools, toolbox
from pagefault.foundation import forks
from pagefault.foundation.clock import time_zone
from pagefault.foundation.errors import ModelError, NotFoundError, PagefaultError
from pagefault.foundation.progress import OnProgress
from pagefault.foundation.tables.agents import AgentRow, ImportedToolRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.memory_tiers.working.memory import WindowCache
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.runtime.model import Completion, Model, Profile, Request
from pagefault.runtime.prompt.setup import Observed, Setup
from pagefault.runtime.prompt.view import View, frame_of
from pagefault.runtime.providers.choice import open_model
from pagefault.runtime.settings import Settings, summary_url
from pagefault.runtime.tooling.tool import Tool
from pagefault.tools.memory import memory_tools
from pagefault.tools.schedule import reminder

_AGENT = select(AgentRow).filter_by(id=bindparam("id"))
_OWNER = select(AgentRow).join(ConversationRow).where(ConversationRow.id == bindparam("id"))
_IMPORTED = select(ImportedToolRow).filter_by(agent_id=bindparam("id"), name=bindparam("name"))
_DELETED = "This agent has been deleted. Create it again, or open another."


@dataclass
class Lent:
    """Objects that a program gave to an agent, which cannot be stored."""

    models: dict[str, Model] = field(default_factory=dict)
    """By the setting that each stands for."""
    tools: dict[str, Tool] = field(default_factory=dict)


class Assembler:
    def __init__(self, log: ItemLog, index: SearchIndex, progress: OnProgress) -> None:
        self.lent: dict[int, Lent] = {}
        self.counter = TokenCounter()
        self.equip: Callable[[AgentRow, dict[str, Tool]], dict[str, Tool]]
        """Adds what an agent's grants give it. Set once the parts that those need exist."""
        self.runs_sent_tools = False
        """Whether tools that clients sent as source may run in this process."""
        self._log = log
        self._index = index
        self._progress = progress
        self._windows = WindowCache()
        self._models: dict[tuple[str, str | None, int | None], Model] = {}
        self._loaded: dict[str, Tool] = {}
        self._lock = forks.lock()

    def row(self, agent_id: int) -> AgentRow:
        if row := self._log.db.first(_AGENT, id=agent_id):
            return row
        raise NotFoundError(_DELETED)

    def memory(self, row: AgentRow, *, check_fit: bool = True) -> AgentMemory:
        guard = self.check_fit if check_fit else lambda agent_id: None
        return AgentMemory(row, time_zone(row.settings["timezone"]), self._log, self._index, guard)

    def setup(self, row: AgentRow) -> Setup:
        settings, observed = Settings(**row.settings), Observed(**row.observed)
        lent = self.lent.get(row.id) or Lent()
        model = self._model(
            lent, "model", settings.model, settings.base_url, settings.context_tokens
        )
        summarizer = model
        if name := settings.summary_model:
            url, window = summary_url(settings), settings.summary_context_tokens
            summarizer = self._model(lent, "summary_model", name, url, window)

        profile = model.profile
        own = self._own_tools(row, lent)
        memory = self.memory(row)
        writable = [s.name for s in memory.archives.shared() if not s.read_only]
        ours = memory_tools(writable, profile.hidden_arguments) if settings.memory_tools else []
        ours += [reminder] if settings.reminders else []
        offered = [t for t in ours if t.name in (profile.memory_tools or (t.name,))]
        tools = {tool.name: tool for tool in offered} | own
        if row.grants:
            tools = self.equip(row, tools)
        if not (profile.takes_tools and observed.takes_tools):
            tools = {}
        guide = profile.instructions or prompts.GUIDE
        if not (tools and settings.memory_tools):
            guide = prompts.GUIDE_WITHOUT_TOOLS
        missing = frozenset(row.tools.keys() - own.keys())
        return Setup(
            settings, observed, memory, self.counter, model, summarizer, guide, tools, missing
        )

    def view(self, conversation_id: int) -> View:
        if not (row := self._log.db.first(_OWNER, id=conversation_id)):
            raise NotFoundError(_DELETED)
        setup = self.setup(row)
        return View(setup, setup.memory.working(conversation_id, self._windows))

    def lend_models(self, first_id: int, further: Iterable[int]) -> None:
        """The models that a program gave to an agent also serve those made from it."""
        if (lent := self.lent.get(first_id)) and lent.models:
            for id in further:
                theirs = self.lent.setdefault(id, Lent())
                theirs.models = theirs.models | lent.models

    def check_fit(self, agent_id: int) -> None:
        setup = self.setup(self.row(agent_id))
        setup.budget.check(frame_of(setup).tokens)

    def close(self) -> None:
        for model in self._models.values():
            model.close()

    def _model(
        self, lent: Lent, setting: str, name: str, url: str | None, window: int | None
    ) -> Model:
        if (model := lent.models.get(setting)) and model.name == name:
            return model
        with self._lock:
            try:
                if (name, url, window) not in self._models:
                    self._models[name, url, window] = open_model(name, url, window, self._progress)
            except PagefaultError as error:
                return _Unavailable(name, str(error))
            return self._models[name, url, window]

    def _own_tools(self, row: AgentRow, lent: Lent) -> dict[str, Tool]:
        tools: dict[str, Tool] = {}
        for name, path in row.tools.items():
            with suppress(PagefaultError):
                if tool := self._own_tool(row.id, name, path, lent):
                    tools[name] = tool
        return tools

    def _own_tool(self, agent_id: int, name: str, path: str, lent: Lent) -> Tool | None:
        if path == toolbox.FROM_SOURCE:
            sent = source_tools.find_sent(self._log.db, name) if self.runs_sent_tools else None
            return source_tools.sent_tool(sent.definition) if sent else None
        if path == toolbox.IMPORTED:
            stored = self._log.db.first(_IMPORTED, id=agent_id, name=name)
            return source_tools.imported_tool(stored) if stored else None
        if name not in lent.tools and path and path not in self._loaded:
            self._loaded[path] = toolbox.load(path)
        return lent.tools.get(name) or self._loaded.get(path)


@dataclass
class _Unavailable:
    """Stands in for a model that cannot be opened here, so that the agent's memory still can."""

    name: str
    cause: str
    profile: Profile = field(default_factory=Profile)

    def stream(self, request: Request) -> Generator[str | Completion]:
        raise ModelError(self.cause)

    def close(self) -> None:
        pass

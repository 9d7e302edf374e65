"""An agent, as a program holds it."""

from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from typing import Any

from pagefault.agents.approvals import Approvals
from pagefault.agents.consolidation import Consolidated, ConsolidationEstimate
from pagefault.agents.erasure.journal import checked_target
from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.jobs import Jobs
from pagefault.agents.toolset.loading import ToolLike
from pagefault.agents.toolset.stored import ImportedTools
from pagefault.agents.trust import Trust
from pagefault.agents.turns import Turn, Turns
from pagefault.agents.wiring import Wiring
from pagefault.agents.working import Working
from pagefault.foundation.tables.agents import AgentRow
from pagefault.memory_tiers.archival.knowledge.facts import Facts
from pagefault.memory_tiers.archival.knowledge.lessons import Lessons
from pagefault.memory_tiers.archival.memory import ArchivalMemory
from pagefault.memory_tiers.core.memory import CoreMemory
from pagefault.memory_tiers.items.fields import When
from pagefault.memory_tiers.items.images import ImageSource
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.memory import RecallMemory
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.events import Event, Reply, reply_from
from pagefault.runtime.prompt.context import Context, upcoming
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.prompt.view import Page, open_page
from pagefault.runtime.settings import Settings
from pagefault.runtime.turns.inbox import Submission
from pagefault.runtime.turns.streams import on_event_loop
from pagefault.tools.grants import Grants


class Agent:
    """A handle that holds no state of its own, so it sees what other processes change, and any
    thread may use it."""

    def __init__(self, wiring: Wiring, row: AgentRow) -> None:
        self.id = row.uuid
        self.name = row.name
        self.created_at = row.created_at
        self._wiring = wiring
        self.row_id = self._key = row.id

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    @property
    def settings(self) -> Settings:
        return Settings(**self._row().settings)

    @property
    def tools(self) -> list[str]:
        """The names of the tools that it was given, beside its memory tools."""
        return list(self._row().tools)

    @property
    def imported_tools(self) -> ImportedTools:
        w = self._wiring
        return ImportedTools(w.db, w.directory, w.source_tools, w.assembler.check_fit, self._key)

    @property
    def grants(self) -> Grants:
        return Grants.of(self._row().grants)

    @property
    def core(self) -> CoreMemory:
        return self._memory().core

    @property
    def working(self) -> Working:
        return Working(self._wiring, self._memory())

    @property
    def recall(self) -> RecallMemory:
        return self._memory().recall

    @property
    def archival(self) -> ArchivalMemory:
        return self._memory().archival

    @property
    def facts(self) -> Facts:
        return self._memory().facts

    @property
    def lessons(self) -> Lessons:
        return self._memory().lessons

    @property
    def trust(self) -> Trust:
        w = self._wiring
        return Trust(self._memory(), w.directory, w.manager)

    @property
    def turns(self) -> Turns:
        w = self._wiring
        return Turns(self._memory(), w.inbox, w.runner, w.ledger, w.assembler.view)

    @property
    def jobs(self) -> Jobs:
        w = self._wiring
        return Jobs(
            self._memory(),
            w.queue,
            w.scheduler,
            w.job_runs,
            w.posts,
            w.inbox,
            w.approvals,
            w.runner,
            w.first_use,
        )

    @property
    def approvals(self) -> Approvals:
        w = self._wiring
        return Approvals(self._key, w.approvals, w.inbox, w.runner, w.queue)

    def send(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
    ) -> Reply:
        """Send a message and wait for the reply. The same `key` again returns the same reply."""
        return self._wiring.runner.accept(
            self._key, Submission(text, conversation, images, key)
        ).wait()

    def stream(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
    ) -> Generator[Event]:
        """Accept the message now, and yield its turn's events. Stopping early cancels the turn."""
        return self._wiring.runner.accept(
            self._key, Submission(text, conversation, images, key)
        ).stream()

    async def asend(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
    ) -> Reply:
        events = self.astream(text, conversation=conversation, images=images, key=key)
        return reply_from([event async for event in events])

    def astream(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
    ) -> AsyncGenerator[Event]:
        message = Submission(text, conversation, images, key)
        return on_event_loop(lambda: self._wiring.runner.accept(self._key, message))

    def submit(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
    ) -> Turn:
        """Accept a message without waiting. `turns.wait`, `run_pending` or a worker runs it."""
        message = Submission(text, conversation, images, key)
        return self.turns.get(
            self._wiring.runner.accept(self._key, message, followed=False).turn_id
        )

    def for_person(self, person: str) -> "Agent":
        """This person's own agent, made at first use with this one's model, instructions, persona
        and read-only shares. It is this agent itself for its own `person`, or if it is `shared`."""
        with self._wiring.people.serving(self._key, person, claim=False) as row:
            return Agent(self._wiring, row)

    def people(self) -> "dict[str, Agent]":
        """The agents that were made from this one, by person."""
        further = self._wiring.directory.further(self._key)
        return {row.settings["person"]: Agent(self._wiring, row) for row in further}

    def conversations(self) -> list[str]:
        return self._memory().conversations.names()

    def start_conversation(self, name: str) -> None:
        """Start it with an empty window, unless it exists. Sending to a new name does so too."""
        self._memory().conversations.open(name)

    def context(self, conversation: str = MAIN) -> Context:
        """What is in the window now: tokens by section, and the prompt itself."""
        return upcoming(
            self._wiring.assembler.view(self._memory().conversations.find(conversation))
        )

    def page(self, ref: str, page: int = 1) -> Page:
        """Read what `page_in` would show the model, without changing the window."""
        return open_page(self._wiring.assembler.setup(self._row()), ref, page)

    def consolidate(self, *, limit: int | None = None) -> Consolidated:
        """Learn from every message that is unread, imported ones too, or from about `limit`."""
        return self._wiring.consolidator.consolidate(self._row(), limit)

    def estimate_consolidation(self, *, limit: int | None = None) -> ConsolidationEstimate:
        """The calls, tokens and dollars that `consolidate` would take. It calls no model."""
        return self._wiring.consolidator.estimate(self._row(), limit)

    def update(
        self, *, name: str | None = None, tools: Iterable[ToolLike] | None = None, **settings: Any
    ) -> None:
        """Change its name, its whole list of tools, or any of its `Settings`. Memory is kept."""
        self._wiring.manager.update(self._key, name, tools, settings)
        self.name = self._row().name

    def grant(self, **grants: Any) -> None:
        """Set any of its `Grants`. Each that is given replaces what it had, and the rest stay."""
        given = Grants.from_arguments(grants)
        listings = self._wiring.toolset.list_mcp(self._row(), given.mcp)
        self._wiring.manager.grant(self._key, given.model_dump(include=set(grants)), listings)

    def forget(
        self,
        text: str | None = None,
        *,
        ref: str | None = None,
        source: str | None = None,
        after: When | None = None,
        before: When | None = None,
        preview: bool = False,
        confirm: str | None = None,
    ) -> ErasureReport:
        """Erase every copy of a text, or the items that a ref, a source or a time range names,
        with what was derived from them. It cannot be undone. A `preview` changes nothing.
        Given its `token` as `confirm`, this raises `ConflictError` if anything else would go."""
        now = self._wiring.clock.now()
        target = checked_target(self._memory().zone, now, text, ref, source, after, before)
        eraser = self._wiring.eraser
        return (
            eraser.preview(self._key, target)
            if preview
            else eraser.forget(self._key, target, confirm)
        )

    def delete(self) -> ErasureReport:
        """Erase the agent with all its memory, except blocks and archives that others share.
        The report names those that it may have written to."""
        return self._wiring.eraser.delete_agent(self._key)

    def row(self) -> AgentRow:
        return self._row()

    def memory(self) -> AgentMemory:
        return self._memory()

    def setup(self) -> Setup:
        return self._wiring.assembler.setup(self._row())

    def _row(self) -> AgentRow:
        return self._wiring.directory.get(self._key)

    def _memory(self) -> AgentMemory:
        return self._wiring.assembler.memory(self._row())

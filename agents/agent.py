"""An agent, as a program holds it: everything that can be done with one, each handed on to the
part that does it."""

from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from pagefault.agents.approvals import Approvals
from pagefault.agents.assembler import Assembler
from pagefault.agents.consolidation import Consolidated, ConsolidationEstimate
from pagefault.agents.directory import Directory
from pagefault.agents.erasure.journal import checked_target
from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.jobs import Jobs
from pagefault.agents.manager import AgentManager
from pagefault.agents.people import People
from pagefault.agents.pictures import PicturesRead
from pagefault.agents.toolset.source_tools import ImportedTools
from pagefault.agents.toolset.toolset import ToolLike
from pagefault.agents.trust import Trust
from pagefault.agents.turns import Turn, Turns
from pagefault.agents.working import Working
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.memory_tiers.archival.knowledge.facts import Facts
from pagefault.memory_tiers.archival.knowledge.lessons import Lessons
from pagefault.memory_tiers.archival.memory import ArchivalMemory
from pagefault.memory_tiers.core.memory import CoreMemory
from pagefault.memory_tiers.items.blobs import ImageSource
from pagefault.memory_tiers.items.fields import When
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.memory import RecallMemory
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.events import Event, OutputT, Reply, reply_from
from pagefault.runtime.output.formats import OutputType, as_format
from pagefault.runtime.prompt.context import Context, upcoming
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.prompt.view import Page, open_page
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.settings import Settings
from pagefault.runtime.turns.inbox import Submission
from pagefault.runtime.turns.streams import on_event_loop
from pagefault.tools.grants import Grants

if TYPE_CHECKING:
    from pagefault.agents.consolidation.consolidator import Consolidator
    from pagefault.agents.erasure.eraser import Eraser
    from pagefault.agents.pictures.reader import PictureReader
    from pagefault.agents.skills import Skills
    from pagefault.memory_tiers.learned import LearnedFeed


@dataclass(frozen=True)
class Factories:
    """Make `agent.turns`, `agent.jobs` and their like, the parts that are loaded at first use, and
    other agents' handles. Each has owners of its own, which `Agent` need not know."""

    working: Callable[[AgentMemory], Working]
    turns: Callable[[AgentMemory], Turns]
    jobs: Callable[[AgentMemory], Jobs]
    trust: Callable[[AgentMemory], Trust]
    approvals: Callable[[int], Approvals]
    imported_tools: Callable[[int], ImportedTools]
    consolidator: Callable[[], "Consolidator"]
    picture_reader: Callable[[], "PictureReader"]
    eraser: Callable[[], "Eraser"]
    agent: Callable[[AgentRow], "Agent"]


class Agent:
    """A handle that holds no state of its own, so it sees what other processes change, and any
    thread may use it. Get one from a `Runtime`."""

    id: str
    name: str
    created_at: datetime

    def __init__(
        self,
        row: AgentRow,
        directory: Directory,
        assembler: Assembler,
        manager: AgentManager,
        people: People,
        runner: TurnRunner,
        make: Factories,
    ) -> None:
        self.id = row.uuid
        self.name = row.name
        self.created_at = row.created_at
        self.row_id = row.id
        self._directory = directory
        self._assembler = assembler
        self._manager = manager
        self._people = people
        self._runner = runner
        self._make = make

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    # Talking to it

    def send(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
        output: OutputType[OutputT] = None,
        metadata: Mapping[str, Any] | None = None,
        steer: bool = False,
    ) -> Reply[OutputT]:
        """Send a message and wait for the reply. The same `key` again returns the same reply.

        With a type or a JSON Schema as `output`, `reply.output` is the validated answer, and
        `OutputError` is raised if the model gives none. Only tools see the `metadata`. With
        `steer`, the message joins the turn that is under way, and shares its reply."""
        message = Submission(text, conversation, images, key, as_format(output), metadata, steer)
        return self._runner.accept(self.row_id, message).wait()

    def stream(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
        output: OutputType[Any] = None,
        metadata: Mapping[str, Any] | None = None,
        steer: bool = False,
    ) -> Generator[Event]:
        """Accept the message now, and yield its turn's events. Stopping early cancels the turn."""
        message = Submission(text, conversation, images, key, as_format(output), metadata, steer)
        return self._runner.accept(self.row_id, message).stream()

    async def asend(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
        output: OutputType[OutputT] = None,
        metadata: Mapping[str, Any] | None = None,
        steer: bool = False,
    ) -> Reply[OutputT]:
        """Like `send`, for a program that runs an event loop."""
        message = Submission(text, conversation, images, key, as_format(output), metadata, steer)
        events = on_event_loop(lambda: self._runner.accept(self.row_id, message))
        return reply_from([event async for event in events])

    def astream(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
        output: OutputType[Any] = None,
        metadata: Mapping[str, Any] | None = None,
        steer: bool = False,
    ) -> AsyncGenerator[Event]:
        """Like `stream`, for `async for`. The message is accepted when iteration begins."""
        message = Submission(text, conversation, images, key, as_format(output), metadata, steer)
        return on_event_loop(lambda: self._runner.accept(self.row_id, message))

    def submit(
        self,
        text: str,
        *,
        conversation: str = MAIN,
        images: Sequence[ImageSource] = (),
        key: str | None = None,
        output: OutputType[Any] = None,
        metadata: Mapping[str, Any] | None = None,
        steer: bool = False,
    ) -> Turn:
        """Accept a message without waiting. `turns.wait`, `run_pending` or a worker runs it."""
        message = Submission(text, conversation, images, key, as_format(output), metadata, steer)
        return self.turns.get(self._runner.accept(self.row_id, message, followed=False).turn_id)

    @property
    def turns(self) -> Turns:
        return self._make.turns(self.memory())

    def conversations(self) -> list[str]:
        """The names of its conversations."""
        return self.memory().conversations.names()

    def start_conversation(self, name: str | None = None) -> str:
        """Start it with an empty window, unless it exists. Sending to a new name does so too.
        Returns the name, which is a free one such as "chat-2" if none is given."""
        return self.memory().conversations.start(name)

    def rename_conversation(self, name: str, to: str) -> None:
        """A turn that is under way goes on. "main" keeps its name, as do the conversations of jobs,
        tasks and other agents."""
        self.memory().conversations.rename(name, to)

    def delete_conversation(
        self, name: str, *, preview: bool = False, confirm: str | None = None
    ) -> ErasureReport:
        """Erase its messages, summaries and tasks as `forget` would, with what was derived from
        them. Its unfinished turns are stopped. "main" is emptied and stays."""
        return self._make.eraser().delete_conversation(self.row_id, name, preview, confirm)

    def for_person(self, person: str, *, create: bool = True) -> "Agent":
        """This person's own agent, made at first use with this one's model, instructions, persona
        and read-only shares, and its tools if it is a `template`. It is this agent itself for its
        own `person`, or if it is `shared`. With `create=False`, a stranger is a `NotFoundError`."""
        with self._people.serving(self.row_id, person, claim=False, create=create) as row:
            return self._make.agent(row)

    def people(self) -> "dict[str, Agent]":
        """The agents that were made from this one, by person."""
        further = self._directory.further(self.row_id)
        return {row.settings["person"]: self._make.agent(row) for row in further}

    # Its memory

    @property
    def core(self) -> CoreMemory:
        return self.memory().core

    @property
    def working(self) -> Working:
        return self._make.working(self.memory())

    @property
    def recall(self) -> RecallMemory:
        return self.memory().recall

    @property
    def archival(self) -> ArchivalMemory:
        return self.memory().archival

    @property
    def facts(self) -> Facts:
        return self.memory().facts

    @property
    def lessons(self) -> Lessons:
        return self.memory().lessons

    @property
    def skills(self) -> "Skills":
        from pagefault.agents.skills import Skills

        return Skills(self.memory(), self._manager)

    @property
    def learned(self) -> "LearnedFeed":
        from pagefault.memory_tiers.learned import LearnedFeed

        return LearnedFeed(self.memory())

    def context(self, conversation: str = MAIN) -> Context:
        """What is in the window now: tokens by section, and the prompt itself."""
        return upcoming(self._assembler.view(self.memory().conversations.find(conversation)))

    def page(self, ref: str, page: int = 1) -> Page:
        """Read what `page_in` would show the model, without changing the window."""
        opened = open_page(setup := self.setup(), ref, page)
        return replace(opened, images=setup.memory.pictures.filled(opened.images))

    def read_pictures(self, *, limit: int | None = None) -> PicturesRead:
        """Read the text of the pictures in its messages and describe them, where that has not been
        done: all of them, or the newest `limit`. Each description is one call of its model."""
        return self._make.picture_reader().read(self.row(), limit)

    def consolidate(self, *, limit: int | None = None, documents: bool = False) -> Consolidated:
        """Learn from every message that is unread, imported ones too, or from about `limit`.
        With `documents`, also draw facts from the unread passages in the agent's own archive."""
        return self._make.consolidator().consolidate(self.row(), limit, documents)

    def estimate_consolidation(
        self, *, limit: int | None = None, documents: bool = False
    ) -> ConsolidationEstimate:
        """The calls, tokens and dollars that `consolidate` would take. It calls no model."""
        return self._make.consolidator().estimate(self.row(), limit, documents)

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
        memory = self.memory()
        target = checked_target(memory.zone, memory.clock.now(), text, ref, source, after, before)
        if preview:
            return self._make.eraser().preview(self.row_id, target)
        return self._make.eraser().forget(self.row_id, target, confirm)

    # What it may do, and what it does unattended

    @property
    def tools(self) -> list[str]:
        """The names of the tools that it was given, beside its memory tools."""
        return list(self.row().tools)

    @property
    def imported_tools(self) -> ImportedTools:
        return self._make.imported_tools(self.row_id)

    @property
    def grants(self) -> Grants:
        return Grants.of(self.row().grants)

    def grant(self, **grants: Any) -> None:
        """Set any of its `Grants`. Each that is given replaces what it had, and the rest stay."""
        self._manager.grant(self.row_id, grants)

    def test_notices(self) -> dict[str, str | None]:
        """Send a test to each address in its `notify` grant, now. By address, what went wrong."""
        from pagefault.runtime.notices.addresses import try_out

        if not (addresses := self.grants.notify):
            raise PagefaultError(f"{self.name} has no address for notices. Grant it notify.")
        return {address: try_out(address, self.name) for address in addresses}

    @property
    def approvals(self) -> Approvals:
        return self._make.approvals(self.row_id)

    @property
    def trust(self) -> Trust:
        return self._make.trust(self.memory())

    @property
    def jobs(self) -> Jobs:
        return self._make.jobs(self.memory())

    # Changing and deleting it

    @property
    def settings(self) -> Settings:
        return self._directory.settings_of(self.row_id)

    def update(
        self, *, name: str | None = None, tools: Iterable[ToolLike] | None = None, **settings: Any
    ) -> None:
        """Change its name, its whole list of tools, or any of its `Settings`. Memory is kept."""
        self._manager.update(self.row_id, name, tools, settings)
        self.name = self.row().name

    def delete(self) -> ErasureReport:
        """Erase the agent with all its memory, except blocks and archives that others share.
        The report names those that it may have written to."""
        return self._make.eraser().delete_agents([self.row_id])[0]

    # For Pagefault's own server and integrations. These and `row_id` may change in any release.

    def row(self) -> AgentRow:
        return self._directory.get(self.row_id)

    def memory(self) -> AgentMemory:
        return self._assembler.memory_of(self.row_id)

    def setup(self) -> Setup:
        return self._assembler.setup(self.row())

"""The runtime, as a program opens it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

from pagefault.agents.agent import Agent
from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.manager import BlockLike
from pagefault.agents.spending import Spending
from pagefault.agents.toolset.toolset import ToolLike
from pagefault.api.components import Components
from pagefault.api.doctor import Check
from pagefault.foundation.clock import Clock
from pagefault.foundation.home import Servers
from pagefault.foundation.places import home_folder
from pagefault.foundation.progress import OnProgress, ignore_progress
from pagefault.memory_tiers.core.blocks import Blocks
from pagefault.memory_tiers.search.embedders import Embedder
from pagefault.runtime.model import Model
from pagefault.runtime.turns.table import TURNS
from pagefault.runtime.work.dispatch import run_pending
from pagefault.runtime.work.queue import LEASE_SECONDS
from pagefault.runtime.work.worker import THREADS, Worker
from pagefault.transfer.backup import Backup, back_up, restore
from pagefault.transfer.reports import ExportReport, ImportReport

if TYPE_CHECKING:
    from pagefault.channels.manager import Channels


class Runtime:
    """A store of agents in one folder: `home`, else $PAGEFAULT_HOME, else the platform's data
    folder. Any number of runtimes, in any number of processes, may have it open.

    To share it between machines, set $PAGEFAULT_DATABASE_URL, $PAGEFAULT_CHROMA_URL and
    $PAGEFAULT_TEMPORAL_ADDRESS, or the arguments of those names."""

    home: Path
    blocks: Blocks
    spending: Spending

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        embedder: str | Embedder | None = None,
        embedder_url: str | None = None,
        transcriber: str | None = None,
        transcriber_url: str | None = None,
        progress: OnProgress = ignore_progress,
        clock: Clock | None = None,
        lease_seconds: float = LEASE_SECONDS,
        allow_source_tools: bool = False,
        database_url: str | None = None,
        chroma_url: str | None = None,
        temporal_address: str | None = None,
    ) -> None:
        self.home = home_folder(home)
        servers = Servers.chosen(database_url, chroma_url, temporal_address)
        self.components = Components(
            self.home,
            servers,
            clock or Clock(),
            embedder,
            embedder_url,
            transcriber,
            transcriber_url,
            progress,
            lease_seconds,
            allow_source_tools,
        )
        """For Pagefault's own server and integrations. It may change in any release."""
        self.blocks = self.components.blocks
        self.spending = self.components.spending
        self._workers: WeakSet[Worker] = WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop its workers and close the store. Whatever is unfinished can be resumed later."""
        for worker in list(self._workers):
            worker.stop(grace=0)
        self.components.close()

    def create_agent(
        self,
        name: str,
        *,
        model: str | Model | None = None,
        blocks: Mapping[str, BlockLike] | None = None,
        tools: Iterable[ToolLike] = (),
        exist_ok: bool = False,
        **settings: Any,
    ) -> Agent:
        """Create an agent. `blocks` is its core memory, by label, `tools` are functions to call,
        and `settings` are those of `Settings`.

        If the name is taken it raises `ConflictError`. With `exist_ok` it returns that agent,
        brought up to date with what is given here, and with all that it has learned."""
        if exist_ok:
            given = None if tools == () else tools
            return self.components.definitions.ensure(
                name, blocks or {}, given, settings | {"model": model}
            )
        row = self.components.manager.create(name, blocks or {}, tools, settings | {"model": model})
        return self.components.agent(row)

    def apply_file(
        self, path: str | os.PathLike[str], name: str | None = None, **settings: Any
    ) -> Agent:
        """Create or update an agent from a TOML file or a preset. `settings` override the file."""
        return self.components.definitions.apply(path, name, settings)

    def agent(self, name: str, *, tools: Iterable[ToolLike] | None = None) -> Agent:
        """Open an agent by name or id. `tools`, if given, becomes its whole list of tools."""
        agent = self.components.agent(self.components.directory.find(name))
        if tools is not None:
            agent.update(tools=tools)
        return agent

    def agents(self) -> list[Agent]:
        """Every agent in the store, oldest first."""
        return [self.components.agent(row) for row in self.components.directory.all()]

    def delete_agents(self, *names: str, people: bool = False) -> dict[str, ErasureReport]:
        """Erase these agents, given by name or id, as `Agent.delete` does but with one rewrite of
        the store for all. With `people`, the agents of their further people go too. If a name is
        unknown, none is deleted. Returns the reports by name."""
        directory = self.components.directory
        rows = [directory.find(name) for name in names]
        further = [each for row in rows for each in directory.further(row.id)] if people else []
        # Further ones first, since nothing would lead to them if it were cut short.
        ids = {row.name: row.id for row in (*further, *rows)}
        return dict(zip(ids, self.components.eraser.delete_agents(ids.values()), strict=True))

    def import_file(
        self, path: str | os.PathLike[str], *, agent: str | None = None
    ) -> ImportReport:
        """Import an Agent File as new agents, the first of them named `agent` if that is given.
        Old chats go to `agent`, or to the only agent if none is named, and create it if it does
        not exist. Importing those again adds only what is new, as does importing an OpenClaw or
        Hermes folder again. Its first agent goes to `agent`, if that is given."""
        return self.components.importer.import_file(path, agent)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        agents: Iterable[str] | None = None,
        markdown: bool = True,
        overwrite: bool = False,
    ) -> ExportReport:
        """Write these agents, or all, as an Agent File, with a folder of Markdown beside it."""
        return self.components.exporter.export(path, agents, markdown, overwrite)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Backup:
        """Copy the whole store into one file, as it stands at one moment. Writers go on."""
        return back_up(self.components.db, path, overwrite)

    @staticmethod
    def restore(
        path: str | os.PathLike[str],
        home: str | os.PathLike[str] | None = None,
        *,
        overwrite: bool = False,
    ) -> Backup:
        """Verify a backup, then make it the store in `home`, which nothing may have open."""
        return restore(path, home_folder(home), overwrite)

    @property
    def channels(self) -> "Channels":
        """Connects agents to Telegram, Slack and mail."""
        return self.components.channels

    def run_pending(self) -> None:
        """Run what is due and every unfinished turn, then return. A failure stays on its turn."""
        queue = self.components.queue
        queue.recover_from_setback()
        for conversation_id in self.components.inbox.unfinished_conversations():
            queue.schedule(TURNS, conversation_id)
        run_pending(queue, self.components.clock)

    def worker(self, *, threads: int = THREADS) -> Worker:
        """Does what `run_pending` does, with indexing and channels, for as long as it runs: in the
        background inside `with rt.worker():`, or until a signal with `rt.worker().run()`."""
        parts = self.components
        address, beside = parts.servers.temporal_address, parts.channel_server.run
        worker = Worker(parts.db, parts.clock, parts.queue, address, threads, beside)
        self._workers.add(worker)
        return worker

    def has_worker(self) -> bool:
        """Whether a worker is alive in any process. Without one, no job runs by itself."""
        return self.components.queue.has_worker()

    def reindex(self, *, rebuild: bool = False) -> None:
        """Return when all indexes have caught up. `rebuild` makes them afresh from the text."""
        if rebuild:
            self.components.index.indexer.rebuild()
        else:
            self.components.index.indexer.catch_up()

    def diagnose(self, *, repair: bool = False, online: bool = False) -> list[Check]:
        """Check the store, its indexes, models and turns. `repair` mends the indexes, and
        `online` sends a short request to each hosted model and to the embedder."""
        return self.components.doctor.diagnose(repair, online)

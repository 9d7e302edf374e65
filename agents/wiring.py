"""The one place where the parts of a runtime are connected."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pagefault.agents.assembler import Assembler
from pagefault.agents.consolidation import CONSOLIDATION, schedule_consolidation
from pagefault.agents.directory import Directory
from pagefault.agents.erasure.journal import ERASING, REWRITING, finish_interrupted
from pagefault.agents.manager import AgentManager
from pagefault.agents.people import People
from pagefault.agents.toolset.stored import SourceTools
from pagefault.agents.toolset.toolset import Toolset
from pagefault.foundation import drafts
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import FILE_NAME, Database
from pagefault.foundation.home import Servers, prepare_home
from pagefault.foundation.progress import OnProgress
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.jobs import JobRow, PostRow
from pagefault.foundation.tables.memory import ScopeRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.memory_tiers.archival.across import AcrossArchives
from pagefault.memory_tiers.core.blocks import Blocks
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.embedders import Embedder, StoreEmbedder
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.memory_tiers.working.conversations import agents_of
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.scheduler.posts import WEBHOOKS, Posts
from pagefault.runtime.scheduler.runs import JobRuns
from pagefault.runtime.scheduler.scheduler import Scheduler
from pagefault.runtime.scheduler.store import JOBS
from pagefault.runtime.spending.ledger import Ledger
from pagefault.runtime.spending.meter import Meter, embed_metered
from pagefault.runtime.turns.approvals import APPROVALS, ApprovalStore
from pagefault.runtime.turns.channel import Channel
from pagefault.runtime.turns.first_use import FirstUse
from pagefault.runtime.turns.inbox import TURNS, Inbox
from pagefault.runtime.work.dispatch import run_pending
from pagefault.runtime.work.maintenance import (
    INDEXING,
    INGESTING,
    SWEEPING,
    Maintenance,
    begin_ingest,
)
from pagefault.runtime.work.queue import Lease, WorkKind, WorkQueue

if TYPE_CHECKING:
    from pagefault.agents.agent import Agent
    from pagefault.agents.consolidation.consolidator import Consolidator
    from pagefault.agents.erasure.eraser import Eraser
    from pagefault.agents.memory_layer.key_value import KeyValueStore
    from pagefault.agents.memory_layer.memos import Memos
    from pagefault.transfer.exporter import Exporter
    from pagefault.transfer.importer import Importer


class Wiring:
    def __init__(
        self,
        home: Path,
        servers: Servers,
        clock: Clock,
        embedder: str | Embedder | None,
        embedder_url: str | None,
        progress: OnProgress,
        lease_seconds: float,
        allow_source_tools: bool,
    ) -> None:
        self.were_exposed = prepare_home(home)
        self.home = home
        self.servers = servers
        self.clock = clock
        self.progress = progress
        self.db = Database(servers.database_url or home / FILE_NAME, lease_seconds)
        self.queue = WorkQueue(self.db, clock, lease_seconds)
        self.ledger = Ledger(self.db, clock)
        self.meter = Meter(self.db, clock, self.ledger)
        metering = partial(embed_metered, self.db, self.meter)
        self.index = SearchIndex(
            self.db,
            clock,
            StoreEmbedder(self.db, clock, embedder, embedder_url, progress, metering),
            home,
            servers.chroma_url,
            progress,
            on_backlog=lambda scope: self.queue.schedule(INDEXING, scope),
            on_leftovers=lambda: self.queue.schedule(SWEEPING, 0),
        )
        self.log = ItemLog(
            self.db,
            clock,
            self.index,
            progress,
            on_append=partial(schedule_consolidation, self.queue),
            on_due=partial(self.queue.schedule, CONSOLIDATION),
            long_write=partial(begin_ingest, self.queue, clock),
        )
        self.directory = Directory(self.db, clock, self.log)
        self.source_tools = SourceTools(self.db, self.directory, allow_source_tools)
        self.toolset = Toolset(home, self.db, self.directory, self.source_tools)
        self.assembler = Assembler(self.directory, self.toolset, self.log, self.index, progress)
        self.blocks = Blocks(self.db, clock, self.assembler.check_fit)
        self.manager = AgentManager(
            self.db, self.directory, self.assembler, self.blocks, self.meter, self.queue
        )
        self.people = People(self.db, self.directory, self.assembler, self.manager)
        self.first_use = FirstUse(self.db)
        memory_of, settings_of = self.assembler.memory_of, self.directory.settings_of
        self.posts = Posts(self.db, self.queue, memory_of)
        self.job_runs = JobRuns(
            self.db, clock, self.queue, self.posts, self.ledger, memory_of, settings_of
        )
        self.inbox = Inbox(self.log, self.queue, self.ledger, self.job_runs.turn_changed)
        self.scheduler = Scheduler(
            self.db,
            clock,
            self.queue,
            self.inbox,
            self.job_runs,
            self.posts,
            memory_of,
            self.directory.get,
        )
        tell_user = partial(self.posts.add_notice, "approvals")
        self.approvals = ApprovalStore(
            self.db, clock, self.queue, self.inbox, settings_of, tell_user
        )
        self.caller = ModelCaller(self.meter, self.assembler.counter)
        self.channel = _channel(self.db)
        self.runner = TurnRunner(
            self.db,
            clock,
            self.queue,
            self.inbox,
            self.approvals,
            self.job_runs,
            self.caller,
            self.channel,
            self.assembler,
            self.first_use,
        )
        maintenance = Maintenance(self.queue, clock, self.log, self.index)
        self.queue.register(
            {
                TURNS: WorkKind(
                    self.runner.work, ConversationRow, agents_of=partial(agents_of, self.db)
                ),
                JOBS: WorkKind(
                    self.scheduler.work,
                    JobRow,
                    after_setback=self.scheduler.after_setback,
                    recurs=True,
                ),
                WEBHOOKS: WorkKind(self.posts.send, PostRow),
                APPROVALS: WorkKind(
                    self.approvals.work,
                    AgentRow,
                    after_setback=lambda _: self.approvals.after_setback(),
                ),
                INDEXING: WorkKind(maintenance.index, ScopeRow, workers_only=True),
                SWEEPING: WorkKind(maintenance.sweep),
                INGESTING: WorkKind(maintenance.clear_ingest),
                ERASING: WorkKind(lambda lease: self.eraser.work(lease)),
                REWRITING: WorkKind(self._rewrite_summary, ConversationRow),
                CONSOLIDATION: WorkKind(lambda lease: self.consolidator.work(lease), ScopeRow),
            }
        )
        finish_interrupted(self.db, self.queue, self.queue.kinds[ERASING].handle)
        maintenance.clear_abandoned_ingests()
        drafts.clear_abandoned(home)

    # These are imported at first use, since a plain turn needs none of them.
    @cached_property
    def consolidator(self) -> "Consolidator":
        from pagefault.agents.consolidation.consolidator import Consolidator

        return Consolidator(
            self.db,
            self.clock,
            self.queue,
            self.directory,
            self.assembler,
            self.caller,
            self.meter,
            self.progress,
        )

    @cached_property
    def eraser(self) -> "Eraser":
        from pagefault.agents.erasure.eraser import Eraser

        return Eraser(
            db=self.db,
            index=self.index,
            blocks=self.blocks,
            queue=self.queue,
            inbox=self.inbox,
            approvals=self.approvals,
            assembler=self.assembler,
            directory=self.directory,
            manager=self.manager,
            home=self.home,
        )

    @cached_property
    def memos(self) -> "Memos":
        from pagefault.agents.memory_layer.memos import Memos

        items = AcrossArchives(self.db, self.index)
        return Memos(self.db, self.clock, self.log, items, self.directory, self.manager)

    @cached_property
    def key_values(self) -> "KeyValueStore":
        from pagefault.agents.memory_layer.key_value import KeyValueStore

        items = AcrossArchives(self.db, self.index)
        return KeyValueStore(self.db, self.log, items, self.directory, self.manager)

    def run_pending(self) -> None:
        self.queue.recover_from_setback()
        for conversation_id in self.inbox.unfinished_conversations():
            self.queue.schedule(TURNS, conversation_id)
        run_pending(self.queue, self.clock)

    def close(self) -> None:
        self.queue.close()
        self.channel.close()
        self.toolset.close()
        self.assembler.close()
        self.index.close()
        self.db.close()

    @cached_property
    def importer(self) -> "Importer":
        """Built at first use, since its readers take time to load."""
        from pagefault.transfer.importer import Importer

        return Importer(
            db=self.db,
            log=self.log,
            index=self.index,
            blocks=self.blocks,
            directory=self.directory,
            manager=self.manager,
            assembler=self.assembler,
            source_tools=self.source_tools,
            memos=self.memos,
            key_values=self.key_values,
            open_agent=self.agent,
        )

    @cached_property
    def exporter(self) -> "Exporter":
        from pagefault.transfer.exporter import Exporter

        return Exporter(self.db, self.clock, self.directory, self.home)

    def agent(self, row: AgentRow) -> "Agent":
        from pagefault.agents.agent import Agent

        return Agent(self, row)

    def _rewrite_summary(self, lease: Lease) -> None:
        from pagefault.agents.erasure.prompts import rewrite_summary

        rewrite_summary(self.runner, lease)


def _channel(db: Database) -> Channel:
    if not db.conninfo:
        return Channel()
    from pagefault.runtime.turns.shared_channel import SharedChannel

    return SharedChannel(db.conninfo)

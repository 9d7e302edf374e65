"""The composition root: builds every part of a runtime once, each from parts that are above it in
this file, and registers each kind of queued work.

Only `Runtime`, `Memory`, and what builds the server or an integration may read `Components`. They
hand single parts down, and no part ever takes the whole.
"""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pagefault.agents.agent import Agent, Factories
from pagefault.agents.approvals import Approvals
from pagefault.agents.assembler import Assembler
from pagefault.agents.consolidation import CONSOLIDATION, schedule_consolidation
from pagefault.agents.directory import Directory, payers_of
from pagefault.agents.erasure.journal import ERASING, finish_interrupted
from pagefault.agents.jobs import Jobs
from pagefault.agents.manager import AgentManager
from pagefault.agents.people import People
from pagefault.agents.pictures import PICTURES, schedule_pictures
from pagefault.agents.spending import Spending
from pagefault.agents.tool_context import context_of_call
from pagefault.agents.toolset.source_tools import ImportedTools, SourceTools
from pagefault.agents.toolset.toolset import Toolset
from pagefault.agents.trust import Trust
from pagefault.agents.turns import Turns
from pagefault.agents.working import Working
from pagefault.api.doctor import Doctor, Finding
from pagefault.channels.contacts import Contacts
from pagefault.channels.outbox import Outbox
from pagefault.foundation import drafts
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import FILE_NAME, Database
from pagefault.foundation.home import Servers, prepare_home
from pagefault.foundation.progress import OnProgress
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.memory import ItemRow, ScopeRow, WatchedFolderRow
from pagefault.foundation.tables.notices import DestinationRow
from pagefault.foundation.tables.work import ApprovalRow, TurnRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.memory_tiers.archival.across import AcrossArchives
from pagefault.memory_tiers.core.blocks import Blocks
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.media.transcriber import Transcriber
from pagefault.memory_tiers.search.embedders import Embedder, StoreEmbedder
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.memory_tiers.working.conversations import agents_of
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.notices.outbox import NOTICES, NoticeOutbox
from pagefault.runtime.prompt.pager import PREPARING
from pagefault.runtime.providers.trait_store import StoredTraits
from pagefault.runtime.resummarizing import REWRITING, rewrite_summary
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.scheduler.posts import Posts
from pagefault.runtime.scheduler.runs import JobRuns
from pagefault.runtime.scheduler.scheduler import Scheduler
from pagefault.runtime.scheduler.store import JOBS
from pagefault.runtime.scheduler.watching import Watches
from pagefault.runtime.spending.ledger import Ledger
from pagefault.runtime.spending.meter import Meter
from pagefault.runtime.turns.approvals import APPROVALS, ApprovalStore
from pagefault.runtime.turns.channel import Channel
from pagefault.runtime.turns.first_use import FirstUse
from pagefault.runtime.turns.inbox import Inbox
from pagefault.runtime.turns.table import TURNS
from pagefault.runtime.work.maintenance import (
    INDEXING,
    INGESTING,
    SWEEPING,
    WATCHING,
    Maintenance,
    begin_ingest,
)
from pagefault.runtime.work.queue import WorkKind, WorkQueue

if TYPE_CHECKING:
    from pagefault.agents.applier import DefinitionApplier
    from pagefault.agents.consolidation.consolidator import Consolidator
    from pagefault.agents.erasure.eraser import Eraser
    from pagefault.agents.memory_layer.key_value import KeyValueStore
    from pagefault.agents.memory_layer.memos import Memos
    from pagefault.agents.pictures.reader import PictureReader
    from pagefault.channels.intake import Intake
    from pagefault.channels.manager import Channels
    from pagefault.channels.serving import ChannelServer
    from pagefault.runtime.idle_summaries import IdleSummarizer
    from pagefault.runtime.notices.sending import NoticeSender
    from pagefault.transfer.exporter import Exporter
    from pagefault.transfer.importer import Importer


class Components:
    def __init__(
        self,
        home: Path,
        servers: Servers,
        clock: Clock,
        embedder: str | Embedder | None,
        embedder_url: str | None,
        transcriber: str | None,
        transcriber_url: str | None,
        progress: OnProgress,
        lease_seconds: float,
        allow_source_tools: bool,
    ) -> None:
        self.home, self.servers, self.clock, self.progress = home, servers, clock, progress

        # The store, its queue of work, and the account of what is spent.
        were_exposed = prepare_home(home)
        self.db = db = Database(servers.database_url or home / FILE_NAME, lease_seconds)
        self.queue = queue = WorkQueue(db, clock, lease_seconds)
        self.ledger = ledger = Ledger(db, clock)
        self.meter = meter = Meter(db, clock, ledger, partial(payers_of, db))

        # Items and their search. What they leave for later, they put in the queue.
        self.index = index = SearchIndex(
            db,
            clock,
            StoreEmbedder(db, clock, embedder, embedder_url, progress, meter.embed),
            home,
            servers.chroma_url,
            progress,
            on_backlog=partial(queue.schedule, INDEXING),
            on_leftovers=partial(queue.schedule, SWEEPING, 0),
        )
        self.log = log = ItemLog(
            db,
            clock,
            index,
            progress,
            on_append=self._schedule_reading,
            on_due=partial(queue.schedule, CONSOLIDATION),
            on_watch=partial(queue.schedule, WATCHING),
            long_write=partial(begin_ingest, queue, clock),
        )
        self.transcriber = Transcriber(db, transcriber, transcriber_url, progress, meter.transcribe)

        # Agents: their rows, their tools, putting one together, and changing one.
        self.directory = directory = Directory(db, clock, log)
        self.source_tools = SourceTools(db, directory, allow_source_tools)
        self.toolset = toolset = Toolset(home.resolve(), db, directory, self.source_tools)
        self.assembler = assembler = Assembler(
            directory, toolset, log, index, self.transcriber, progress, StoredTraits(db, clock)
        )
        self.blocks = blocks = Blocks(db, clock, assembler.check_fit)
        self.notices = notices = NoticeOutbox(
            db, queue, lambda agent_id: (directory.get(agent_id).grants or {}).get("notify", ())
        )
        self.manager = manager = AgentManager(
            db, directory, toolset, assembler, blocks, meter, queue, notices
        )
        self.people = People(db, directory, assembler, manager)
        memory_of, settings_of = assembler.memory_of, directory.settings_of

        # Turns: what starts them, what holds them up, and what runs them.
        self.contacts = Contacts(db, clock)
        self.outbox = outbox = Outbox(db, clock, self.contacts)
        self.posts = posts = Posts(db, notices, memory_of, outbox.add_post)
        watches = Watches(db, clock, toolset.list_folder)
        self.job_runs = runs = JobRuns(
            db, clock, queue, posts, watches, ledger, memory_of, settings_of
        )
        self.inbox = inbox = Inbox(db, clock, log, queue, ledger, runs.turn_changed)
        self.scheduler = scheduler = Scheduler(
            db, clock, queue, inbox, runs, posts, watches, memory_of, directory.get
        )
        self.caller = caller = ModelCaller(meter, assembler.counter, clock)

        self.approvals = approvals = ApprovalStore(
            db, clock, queue, inbox, settings_of, posts.add, self._tell_of_request
        )
        self.channel = _channel(db)
        first_use = FirstUse(db)
        self.runner = runner = TurnRunner(
            *(db, clock, queue, inbox, approvals, runs, caller, self.channel, assembler, first_use),
            tool_context=lambda turn, call_id: context_of_call(
                inbox, self._agent_of, turn, call_id
            ),
        )

        # What a program calls.
        self.spending = Spending(db, clock, ledger, meter, directory, manager)
        self.doctor = Doctor(
            *(home, were_exposed, db, clock, index, directory, inbox, caller, assembler.counter),
            channels=self._channel_findings,
            notices=notices,
            transcriber=self.transcriber,
        )
        self._factories = Factories(
            working=lambda memory: Working(memory, runner, assembler.view),
            turns=lambda memory: Turns(memory, inbox, runner, ledger, assembler.view),
            jobs=lambda memory: Jobs(
                memory, queue, scheduler, runs, posts, inbox, approvals, runner, first_use
            ),
            trust=lambda memory: Trust(memory, directory, manager),
            approvals=lambda agent_id: Approvals(agent_id, approvals, inbox, runner, queue),
            imported_tools=lambda agent_id: ImportedTools(
                agent_id, db, directory, self.source_tools, assembler.check_fit
            ),
            consolidator=lambda: self.consolidator,
            picture_reader=lambda: self.picture_reader,
            eraser=lambda: self.eraser,
            agent=self.agent,
        )

        maintenance = Maintenance(queue, clock, log, index, memory_of)
        queue.register(self._kinds_of_work(maintenance))

        # What a process that died has left behind.
        finish_interrupted(db, queue, queue.kinds[ERASING].handle)
        maintenance.clear_abandoned_ingests()
        drafts.clear_abandoned(home)

    def _schedule_reading(self, scope: int, row: ItemRow) -> None:
        schedule_consolidation(self.queue, scope, row)
        schedule_pictures(self.db, self.queue, scope, row)

    def _tell_of_request(self, asked: ApprovalRow) -> None:
        self.outbox.add_approval(asked)
        self.notices.notify(asked.agent_id, approval=asked.uuid)

    def _agent_of(self, turn: TurnRow) -> Agent:
        return self.agent(self.directory.of_conversation(turn.conversation_id))

    def agent(self, row: AgentRow) -> Agent:
        """The public handle of this row. Parts are handed this function as `open_agent`."""
        return Agent(
            row,
            self.directory,
            self.assembler,
            self.manager,
            self.people,
            self.runner,
            self._factories,
        )

    def close(self) -> None:
        self.queue.close()
        self.channel.close()
        self.toolset.close()
        self.assembler.close()
        self.index.close()
        self.db.close()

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
    def picture_reader(self) -> "PictureReader":
        from pagefault.agents.pictures.reader import PictureReader

        return PictureReader(
            self.clock, self.queue, self.directory, self.assembler, self.caller, self.progress
        )

    @cached_property
    def definitions(self) -> "DefinitionApplier":
        from pagefault.agents.applier import DefinitionApplier

        return DefinitionApplier(self.db, self.directory, self.toolset, self.manager, self.agent)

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
            read_pictures=lambda memory: self.picture_reader.catch_up(memory),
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

    @cached_property
    def importer(self) -> "Importer":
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
            queue=self.queue,
            open_agent=self.agent,
        )

    @cached_property
    def exporter(self) -> "Exporter":
        from pagefault.transfer.exporter import Exporter

        return Exporter(self.db, self.clock, self.directory, self.home)

    @cached_property
    def channels(self) -> "Channels":
        from pagefault.channels.manager import Channels
        from pagefault.channels.store import ChannelStore

        store, contacts, outbox = ChannelStore(self.db), self.contacts, self.outbox
        return Channels(self.db, self.queue, self.directory, store, contacts, outbox, self._intake)

    def _channel_findings(self, online: bool) -> list[Finding]:
        from pagefault.channels.health import findings

        return list(findings(self.channels, online))

    @cached_property
    def channel_server(self) -> "ChannelServer":
        from pagefault.channels.sending import Sender
        from pagefault.channels.serving import ChannelServer
        from pagefault.channels.store import ChannelStore

        sender = partial(Sender, self.outbox, self.inbox, self.approvals, self.assembler.memory_of)
        return ChannelServer(self.queue, ChannelStore(self.db), self._intake, sender)

    @cached_property
    def _intake(self) -> "Intake":
        from pagefault.channels.intake import Intake

        turns = self.inbox, self.approvals, self.runner
        return Intake(self.db, self.contacts, self.outbox, self.people, self.assembler, *turns)

    @cached_property
    def _notice_sender(self) -> "NoticeSender":
        from pagefault.runtime.notices.sending import NoticeSender

        stores = self.notices, self.approvals, self.assembler.memory_of
        return NoticeSender(self.queue, self.clock, *stores, self.posts.note_lost)

    @cached_property
    def _idle_summarizer(self) -> "IdleSummarizer":
        from pagefault.runtime.idle_summaries import IdleSummarizer

        return IdleSummarizer(self.runner, self.queue, self.clock)

    def _kinds_of_work(self, maintenance: Maintenance) -> dict[str, WorkKind]:
        runner, scheduler, approvals = self.runner, self.scheduler, self.approvals
        return {
            TURNS: WorkKind(runner.work, ConversationRow, agents_of=partial(agents_of, self.db)),
            JOBS: WorkKind(
                scheduler.work, JobRow, after_setback=scheduler.after_setback, recurs=True
            ),
            APPROVALS: WorkKind(
                approvals.work, AgentRow, after_setback=lambda _: approvals.after_setback()
            ),
            INDEXING: WorkKind(maintenance.index, ScopeRow, workers_only=True),
            SWEEPING: WorkKind(maintenance.sweep),
            INGESTING: WorkKind(maintenance.clear_ingest),
            WATCHING: WorkKind(maintenance.follow_folder, WatchedFolderRow, recurs=True),
            # These load their code only once there is such work.
            CONSOLIDATION: WorkKind(lambda lease: self.consolidator.work(lease), ScopeRow),
            PICTURES: WorkKind(lambda lease: self.picture_reader.work(lease), ScopeRow),
            NOTICES: WorkKind(lambda lease: self._notice_sender.work(lease), DestinationRow),
            ERASING: WorkKind(lambda lease: self.eraser.work(lease)),
            PREPARING: WorkKind(lambda lease: self._idle_summarizer.work(lease), ConversationRow),
            REWRITING: WorkKind(
                partial(rewrite_summary, self.runner, self.queue, self.clock), ConversationRow
            ),
        }


def _channel(db: Database) -> Channel:
    if not db.conninfo:
        return Channel()
    from pagefault.runtime.turns.shared_channel import SharedChannel

    return SharedChannel(db.conninfo)

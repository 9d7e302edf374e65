"""The one place where the parts of a runtime are connected."""

from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pagefault.agents.assembler import Assembler
from pagefault.agents.consolidation.timing import CONSOLIDATION, schedule_consolidation
from pagefault.agents.directory import Directory
from pagefault.agents.erasure.pending import ERASING, REWRITING, finish_interrupted
from pagefault.agents.first_use import FirstUse
from pagefault.agents.home import prepare_home
from pagefault.agents.ingests import INGESTING, Ingests, begin_ingest
from pagefault.agents.servers import Servers
from pagefault.agents.toolset.equipment import Equipment
from pagefault.foundation import drafts
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import FILE_NAME, Database
from pagefault.foundation.errors import ModelError
from pagefault.foundation.progress import OnProgress
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.jobs import JobRow, PostRow
from pagefault.foundation.tables.memory import ScopeRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.memory_tiers.core.blocks import Blocks
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.search.chroma.client import CHROMA_REST, ChromaDown
from pagefault.memory_tiers.search.embedders import Embedder, StoreEmbedder
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.memory_tiers.working.conversations import agents_of
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.scheduler.budget import ReminderBudget
from pagefault.runtime.scheduler.posts import WEBHOOKS, Posts
from pagefault.runtime.scheduler.runs import Scheduler
from pagefault.runtime.scheduler.store import JOBS, JobStore
from pagefault.runtime.settings import Settings
from pagefault.runtime.spending.embedding import embed_metered
from pagefault.runtime.spending.ledger import Ledger
from pagefault.runtime.spending.meter import Meter
from pagefault.runtime.trust import HELD_WRITE
from pagefault.runtime.turns.approvals import APPROVALS, ApprovalStore
from pagefault.runtime.turns.channel import Channel
from pagefault.runtime.turns.inbox import TURNS, Inbox
from pagefault.runtime.work.dispatch import run_pending
from pagefault.runtime.work.queue import Lease, WorkKind, WorkQueue

if TYPE_CHECKING:
    from pagefault.agents.consolidation.consolidator import Consolidator
    from pagefault.agents.erasure.eraser import Eraser

INDEXING = "indexing"
"""The kind of work whose target is a scope with items that have no vector yet."""
SWEEPING = "sweeping"
"""The kind of work that deletes void collections from a Chroma server. Its one target is 0."""

_INDEX_AGAIN_AFTER = timedelta(minutes=5)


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
        self.assembler = Assembler(self.log, self.index, progress)
        self.blocks = Blocks(self.db, clock, self.assembler.check_fit)
        self.directory = Directory(self.log, self.index, self.assembler, self.meter)
        self.first_use = FirstUse(self.db)
        self.inbox = Inbox(self.log, self.queue)
        self.approvals = ApprovalStore(self.db, clock, self.inbox, self._settings_of)
        self.caller = ModelCaller(self.meter, self.assembler.counter)
        self.channel = _channel(self.db)
        self.runner = TurnRunner(
            clock,
            self.queue,
            self.inbox,
            self.approvals,
            self.ledger,
            self.caller,
            self.channel,
            self.assembler.view,
        )
        self.approvals.effects[HELD_WRITE] = self.runner.make_held_write
        self.equipment = Equipment(home, self.db, self.assembler, self.directory, self.runner)
        self.assembler.equip = self.equipment.equip
        posts = Posts(self.db, self.queue, self._memory_of)
        self.scheduler = Scheduler(
            self.db,
            clock,
            self.queue,
            self.inbox,
            posts,
            self.approvals,
            ReminderBudget(self.db, clock, self.ledger),
            self._memory_of,
            self._settings_of,
        )
        self.inbox.on_job_changed = self.scheduler.turn_changed
        self.inbox.before_job_step = self.scheduler.before_step
        self.inbox.after_job_reply = self.scheduler.after_reply
        self.approvals.tell_user = partial(posts.add_notice, "approvals")
        self.directory.on_zone_changed = self._follow_zone
        ingests = Ingests(self.log, self.queue)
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
                WEBHOOKS: WorkKind(posts.send, PostRow),
                APPROVALS: WorkKind(
                    self.approvals.work,
                    AgentRow,
                    after_setback=lambda _: self.approvals.after_setback(),
                ),
                INDEXING: WorkKind(self._index, ScopeRow, workers_only=True),
                SWEEPING: WorkKind(self._sweep),
                INGESTING: WorkKind(ingests.work),
                ERASING: WorkKind(lambda lease: self.eraser.work(lease)),
                REWRITING: WorkKind(self._rewrite_summary, ConversationRow),
                CONSOLIDATION: WorkKind(lambda lease: self.consolidator.work(lease), ScopeRow),
            }
        )
        finish_interrupted(self.db, self.queue, self.queue.kinds[ERASING].handle)
        ingests.clear_abandoned()
        drafts.clear_abandoned(home)

    # These two are imported at first use, since a plain turn needs neither.
    @cached_property
    def consolidator(self) -> "Consolidator":
        from pagefault.agents.consolidation.consolidator import Consolidator

        return Consolidator(self.log, self.queue, self.assembler, self.caller, self.progress)

    @cached_property
    def eraser(self) -> "Eraser":
        from pagefault.agents.erasure.eraser import Eraser

        targets = {name: kind.target for name, kind in self.queue.kinds.items() if kind.target}
        return Eraser(
            self.log,
            self.index,
            self.queue,
            self.assembler,
            self.directory,
            targets,
            self.approvals,
            self.home,
        )

    def run_pending(self) -> None:
        self.queue.recover_from_setback()
        for conversation_id in self.inbox.unfinished_conversations():
            self.queue.schedule(TURNS, conversation_id)
        run_pending(self.queue, self.clock)

    def close(self) -> None:
        self.queue.close()
        self.channel.close()
        self.equipment.mcp.close()
        self.assembler.close()
        self.index.close()
        self.db.close()

    def _memory_of(self, agent_id: int) -> AgentMemory:
        return self.assembler.memory(self.assembler.row(agent_id))

    def _settings_of(self, agent_id: int) -> Settings:
        return Settings(**self.assembler.row(agent_id).settings)

    def _follow_zone(self, agent_id: int, old: str) -> None:
        JobStore(self._memory_of(agent_id), self.queue).follow_zone(old)

    def _rewrite_summary(self, lease: Lease) -> None:
        from pagefault.agents.erasure.summaries import rewrite

        rewrite(self.runner, lease)

    def _index(self, lease: Lease) -> None:
        again = None
        try:
            self.index.indexer.catch_up(lease.target)
        except ModelError:
            again = self.clock.now() + _INDEX_AGAIN_AFTER
        except ChromaDown:
            again = self.clock.now() + CHROMA_REST
        finally:
            self.queue.release(lease, again)

    def _sweep(self, lease: Lease) -> None:
        swept = False
        try:
            swept = self.index.indexer.chroma.sweep()
        finally:
            self.queue.release(lease, None if swept else self.clock.now() + CHROMA_REST)


def _channel(db: Database) -> Channel:
    if not db.conninfo:
        return Channel()
    from pagefault.runtime.turns.shared_channel import SharedChannel

    return SharedChannel(db.conninfo)

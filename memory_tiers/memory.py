"""One agent's memory: its tiers, and what spans them."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from sqlmodel import col, select

from pagefault.foundation import lanes
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.archives import Archives
from pagefault.memory_tiers.archival.documents.library import Library
from pagefault.memory_tiers.archival.knowledge import retention
from pagefault.memory_tiers.archival.knowledge.amendments import Amendments
from pagefault.memory_tiers.archival.knowledge.core_lines import CoreLines
from pagefault.memory_tiers.archival.knowledge.episodes import Episodes
from pagefault.memory_tiers.archival.knowledge.fact_store import FactStore
from pagefault.memory_tiers.archival.knowledge.facts import Facts
from pagefault.memory_tiers.archival.knowledge.lessons import Lessons
from pagefault.memory_tiers.archival.knowledge.retention import LearningPolicy
from pagefault.memory_tiers.archival.knowledge.search import KnowledgeSearch
from pagefault.memory_tiers.archival.knowledge.validity import Validity, validity
from pagefault.memory_tiers.archival.memory import ArchivalMemory
from pagefault.memory_tiers.core.blocks import Blocks
from pagefault.memory_tiers.core.memory import CoreMemory
from pagefault.memory_tiers.items.blobs import Blobs
from pagefault.memory_tiers.items.item import (
    MAY_BE_OUTSIDE,
    Hit,
    Refs,
    id_range,
    in_scopes,
    item_id,
    outside_sources_of,
    scope_of,
)
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.items.pictures import Pictures
from pagefault.memory_tiers.media.transcriber import Transcriber
from pagefault.memory_tiers.recall.memory import RecallMemory
from pagefault.memory_tiers.recall.unread import UnreadMessages
from pagefault.memory_tiers.retriever import Retriever
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.memory_tiers.working.conversations import Conversations
from pagefault.memory_tiers.working.memory import WindowCache, WorkingMemory

if TYPE_CHECKING:
    from pagefault.memory_tiers.archival.neighbours import Neighbourhoods
    from pagefault.memory_tiers.skills.catalog import Catalog


class AgentMemory:
    def __init__(
        self,
        agent: AgentRow,
        zone: ZoneInfo,
        log: ItemLog,
        index: SearchIndex,
        transcriber: Transcriber,
        check_fit: Callable[[int], None],
    ) -> None:
        self.agent_row = agent
        self.agent_id = agent.id
        self.agent_name = agent.name
        self.erasures = agent.erasures
        self.zone = zone
        self.log = log
        self.index = index
        self.db, self.clock = db, clock = log.db, log.clock
        self.refs = Refs(agent.recall_id, agent.archive_id)
        self.blobs = Blobs(db, agent.id)
        self.conversations = Conversations(db, clock, agent.id)
        self.archives = Archives(
            db, agent.id, agent.archive_id, agent.settings.get("lesson_archive")
        )
        self.core = CoreMemory(db, Blocks(db, clock, check_fit), agent.id, check_fit)
        search = KnowledgeSearch(db, clock, index, self.refs, zone)
        self.recall = RecallMemory(log, self.refs, self.conversations, search, zone)
        self.library = library = Library(log, self.archives, transcriber)
        self.archival = ArchivalMemory(log, index, self.refs, self.archives, library, search, zone)
        self.retriever = Retriever(index, self.refs, self.archives, search, zone)
        self.fact_store = FactStore(log, self.refs)
        self.core_lines = CoreLines(log, self.refs, self.core)
        self.episodes = Episodes(log, self.refs, zone)
        self.unread = UnreadMessages(db, agent.id, self.refs.recall, self.refs.archive)
        self._settings = agent.settings

    @cached_property
    def learning(self) -> LearningPolicy:
        return LearningPolicy.of(self._settings)

    @cached_property
    def amendments(self) -> Amendments:
        lines = self.core_lines if self.learning.allows("core") else None
        return Amendments(self.log, self.refs, lines)

    @cached_property
    def facts(self) -> Facts:
        parts = self.log, self.refs, self.zone, self.fact_store, self.amendments
        return Facts(*parts, lambda node_link: self.graph.add_documents(node_link))

    @cached_property
    def graph(self) -> "Neighbourhoods":
        from pagefault.memory_tiers.archival.neighbours import Neighbourhoods

        return Neighbourhoods(self.log, self.refs, self.archives, self.library, self.fact_store)

    @cached_property
    def pictures(self) -> Pictures:
        return Pictures(self.log, self.blobs, self.refs.recall)

    @cached_property
    def lessons(self) -> Lessons:
        return Lessons(self.log, self.refs, self.archives, self.learning)

    @cached_property
    def skills(self) -> "Catalog":
        from pagefault.memory_tiers.skills.catalog import Catalog

        return Catalog(self.log, self.refs, (self.agent_row.grants or {}).get("skills", ()))

    def working(self, conversation_id: int, cache: WindowCache) -> WorkingMemory:
        return WorkingMemory(self.db, self.clock, self.blobs, cache, conversation_id, self.erasures)

    def scopes(self) -> list[int]:
        return [self.refs.recall, *self.archives.readable()]

    def find(self, ref_or_id: str) -> ItemRow:
        return self.log.find(ref_or_id, self.refs, self.scopes())

    def record(self, row: ItemRow) -> str:
        """Add a message or a summary to recall memory, and return its ref."""
        self.log.append(self.refs.recall, [row])
        return self.refs.of(row)

    def validity(self, rows: Iterable[ItemRow]) -> dict[int, Validity]:
        """By id, how each fact among the rows is dated for a model."""
        return validity(self.db, self.refs, self.zone, self.clock.now(), rows)

    def added_by_others(self, scope: int, after: int, most: int = 200) -> list[ItemRow]:
        """A scope's items after this number that the agent did not write, newest first."""
        ids = col(ItemRow.id).between(item_id(scope, after + 1), id_range(scope)[1])
        new = select(ItemRow).where(ids)
        if scope == self.refs.recall:
            new = new.where(ItemRow.role == "user", ItemRow.origin != "runtime")
        elif scope == self.refs.archive:
            new = new.where(col(ItemRow.origin).in_(("user", "import")))
            new = new.where(col(ItemRow.derived_from).is_(None))
        else:
            new = new.where(col(ItemRow.kind).not_in(("outcome", "lesson")))
        with self.db.read() as session:
            rows = session.exec(new.order_by(col(ItemRow.id).desc()).limit(most))
            return [row for row in rows if self.agent_name not in (row.outside_sources or ())]

    def count_outside_sources(self) -> Counter[str]:
        """By source, how many items hold its text or were written from it."""
        mine = in_scopes(*self.scopes())
        with self.db.read() as session:
            rows = session.connection().execute(select(ItemRow).where(mine, MAY_BE_OUTSIDE))
            return Counter(name for row in rows for name in outside_sources_of(row))

    def mark_used(self, shown: Iterable[Hit]) -> None:
        """What the model is shown fades more slowly."""
        kept = (hit.ref for hit in shown if hit.kind not in ("message", "chunk"))
        if ids := [id for ref in kept if (id := self.refs.id_of(ref))]:
            shared = {*map(scope_of, ids)} - {self.refs.recall, self.refs.archive}
            with self.db.write_in(lanes.agent(self.agent_id), *map(lanes.scope, shared)):
                retention.mark_used(self.log, ids)

"""One agent's memory: its tiers, and what spans them."""

from collections.abc import Callable, Iterable
from zoneinfo import ZoneInfo

from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival import ArchivalMemory
from pagefault.memory_tiers.archives import Archives
from pagefault.memory_tiers.blobs import Blobs
from pagefault.memory_tiers.blocks import Blocks
from pagefault.memory_tiers.conversations import Conversations
from pagefault.memory_tiers.core import CoreMemory
from pagefault.memory_tiers.items import Hit, Refs
from pagefault.memory_tiers.log import ItemLog
from pagefault.memory_tiers.recall import RecallMemory


class AgentMemory:
    def __init__(
        self, agent: AgentRow, zone: ZoneInfo, log: ItemLog, check_fit: Callable[[int], None]
    ) -> None:
        self.agent_id = agent.id
        self.zone = zone
        self.log = log
        self.db, self.clock = db, clock = log.db, log.clock
        self.refs = Refs(agent.recall_id, agent.archive_id)
        self.blobs = Blobs(db, agent.id)
        self.conversations = Conversations(db, clock, agent.id)
        self.archives = Archives(db, agent.id, agent.archive_id)
        self.core = CoreMemory(db, Blocks(db, clock, check_fit), agent.id, check_fit)
        self.recall = RecallMemory(log, self.refs, self.conversations, zone)
        self.archival = ArchivalMemory(log, self.refs, self.archives, zone)

    def scopes(self) -> list[int]:
        return [self.refs.recall, *self.archives.readable()]

    def find(self, ref_or_id: str) -> ItemRow:
        return self.log.find(ref_or_id, self.refs, self.scopes())

    def record(self, row: ItemRow) -> str:
        """Add a message or a summary to recall memory, and return its ref."""
        self.log.append(self.refs.recall, [row])
        return self.refs.of(row)

    def relevant(self, text: str, in_view: Iterable[str], limit: int) -> list[Hit]:
        """What bears on this text and is out of view. Often nothing."""
        exclude = {id for ref in in_view if (id := self.refs.id_of(ref))}
        found = self.log.index.relevant(
            self.scopes(), text, zone=self.zone, limit=limit, exclude=exclude
        )
        return [self.refs.hit(row, score) for row, score in found]

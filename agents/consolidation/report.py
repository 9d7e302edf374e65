"""What a consolidation tells its caller."""

from dataclasses import dataclass, field

from pagefault.memory_tiers.archival.knowledge.facts import Fact
from pagefault.memory_tiers.items.item import Item
from pagefault.runtime.model import Usage


@dataclass(frozen=True)
class ConsolidationEstimate:
    """For reading the unread messages. Reflecting and tidying may add a few calls."""

    messages: int
    calls: int
    usage: Usage
    cost: float | None
    """In dollars, if the model has a known price."""


@dataclass
class Consolidated:
    messages: int = 0
    added: list[Fact] = field(default_factory=list)
    """Facts, plans and events."""
    confirmed: list[Fact] = field(default_factory=list)
    superseded: list[Fact] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    """What the model proposed, and no message supports."""
    episodes: list[Item] = field(default_factory=list)
    reflections: list[Item] = field(default_factory=list)
    tidied: list[str] = field(default_factory=list)
    """The labels of the core blocks that were edited."""
    waiting: int = 0
    """Messages that are still unread."""
    usage: Usage = field(default_factory=Usage)

"""Every name that `pagefault` exports. Each is supported for good."""

from pagefault.agents.agent import Agent
from pagefault.agents.approvals import Approval
from pagefault.agents.consolidation import Consolidated, ConsolidationEstimate
from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.jobs import Job, JobRun
from pagefault.agents.spending import Allowance, Spent
from pagefault.agents.toolset.source_tools import ImportedTool
from pagefault.agents.turns import Turn
from pagefault.api.doctor import Check
from pagefault.api.memory import Memory
from pagefault.api.runtime import Runtime
from pagefault.foundation.errors import (
    BudgetError,
    ConflictError,
    LimitError,
    ModelError,
    NotFoundError,
    PagefaultError,
    StorageError,
)
from pagefault.foundation.files import Skipped
from pagefault.foundation.progress import Progress
from pagefault.memory_tiers.archival.documents.library import Document, IngestReport
from pagefault.memory_tiers.archival.knowledge.facts import Fact
from pagefault.memory_tiers.archival.knowledge.graph import Entity
from pagefault.memory_tiers.archival.knowledge.lessons import Lesson
from pagefault.memory_tiers.core.blocks import Block, Revision
from pagefault.memory_tiers.items.item import Hit, Item
from pagefault.runtime.events import (
    Compacted,
    Event,
    Notice,
    Recalled,
    Reply,
    Retrying,
    TextDelta,
    ToolCalled,
    ToolReturned,
    TurnEnded,
)
from pagefault.runtime.model import Usage
from pagefault.runtime.prompt.context import Context
from pagefault.runtime.prompt.view import Page
from pagefault.runtime.scheduler.posts import Post
from pagefault.runtime.settings import Settings
from pagefault.runtime.tooling.tool import Tool, tool
from pagefault.runtime.work.worker import Worker
from pagefault.tools.grants import Grants, McpServer
from pagefault.transfer.backup import Backup
from pagefault.transfer.reports import ExportReport, ImportReport

__all__ = [
    "Agent",
    "Allowance",
    "Approval",
    "Backup",
    "Block",
    "BudgetError",
    "Check",
    "Compacted",
    "ConflictError",
    "Consolidated",
    "ConsolidationEstimate",
    "Context",
    "Document",
    "Entity",
    "ErasureReport",
    "Event",
    "ExportReport",
    "Fact",
    "Grants",
    "Hit",
    "ImportReport",
    "ImportedTool",
    "IngestReport",
    "Item",
    "Job",
    "JobRun",
    "Lesson",
    "LimitError",
    "McpServer",
    "Memory",
    "ModelError",
    "NotFoundError",
    "Notice",
    "Page",
    "PagefaultError",
    "Post",
    "Progress",
    "Recalled",
    "Reply",
    "Retrying",
    "Revision",
    "Runtime",
    "Settings",
    "Skipped",
    "Spent",
    "StorageError",
    "TextDelta",
    "Tool",
    "ToolCalled",
    "ToolReturned",
    "Turn",
    "TurnEnded",
    "Usage",
    "Worker",
    "tool",
]

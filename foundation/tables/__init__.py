"""Every table. A change here needs a migration in `foundation/migrations/versions`."""

from pagefault.foundation.tables import (
    agents,
    approvals,
    chats,
    documents,
    erasure,
    jobs,
    knowledge,
    memory,
    memos,
    people,
    search,
    server,
    work,
    working,
)
from pagefault.foundation.tables.columns import Table

__all__ = [
    "Table",
    "agents",
    "approvals",
    "chats",
    "documents",
    "erasure",
    "jobs",
    "knowledge",
    "memory",
    "memos",
    "people",
    "search",
    "server",
    "work",
    "working",
]

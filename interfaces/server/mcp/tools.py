"""The tools that an MCP client is offered. Docstrings are what its model reads of them.

That model is not the user. Read-only blocks hold against it, and all that it writes names it as
an outside source, which can be trusted or erased like any other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from mcp_types import ToolAnnotations
from pydantic import Field

from pagefault.agents.agent import Agent
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.core.blocks import Block
from pagefault.memory_tiers.core.memory import CoreMemory
from pagefault.memory_tiers.core.revisions import attribute
from pagefault.memory_tiers.items.fields import check_search_paging, optional_moment
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.working.memory import Window
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.recall import Evidence
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.tooling.tool import Tool, bound_tool
from pagefault.runtime.turns.following import Follower
from pagefault.runtime.turns.inbox import Submission

_CONVERSATION = "mcp"
_HIT_TOKENS = 400


@dataclass(frozen=True)
class ClientAccess:
    """An agent, as one client uses it."""

    agent: Agent
    source: str
    runner: TurnRunner


@bound_tool()
def search(
    client: ClientAccess,
    query: str,
    limit: Annotated[int, Field(ge=1, le=50)] = 5,
    after: str | None = None,
    before: str | None = None,
) -> str:
    """Search long-term memory: notes, facts, documents and every past conversation.

    Args:
        query: Words or a question. Empty lists the newest.
        limit: How many hits from the archive, and as many from past messages.
        after: From this day on, as YYYY-MM-DD.
        before: Earlier than this day, as YYYY-MM-DD.
    """
    setup = client.agent.setup()
    memory, sections, query = setup.memory, [], checked_text("A query", query)
    check_search_paging(limit, 0)
    ends = (
        optional_moment(end or None, memory.zone, memory.clock.now()) for end in (after, before)
    )
    retriever, filters = memory.retriever, Filters(after=next(ends), before=next(ends))
    # Each tier by itself, since scores from two searches cannot be compared.
    for title, results in (
        ("Notes, facts and documents", retriever.archived(query, filters, None, limit)),
        ("Past messages", retriever.messages(query, filters, limit)),
    ):
        evidence = Evidence(setup, Window(), limit * _HIT_TOKENS, results)
        evidence.fill(results.findings)
        memory.mark_used(evidence.hits)
        if evidence.hits:
            sections.append(f"{title}:\n{evidence.text()}")
    return "\n\n".join(sections) or "Nothing found. Try other words."


@bound_tool()
def page_in(client: ClientAccess, ref: str, page: int = 1) -> str:
    """Read the whole of something that search found, by its ref, such as m12 or a3."""
    return client.agent.page(ref, page).shown


@bound_tool()
def remember(client: ClientAccess, content: str, tags: list[str] | None = None) -> str:
    """Save a note in long-term memory. Write it so that it makes sense by itself."""
    note = client.agent.archival.insert(content, tags, origin="tool", source=client.source)
    return f"Saved as {note.ref}."


@bound_tool()
def core_memory_read(client: ClientAccess) -> str:
    """Read core memory: the labelled blocks that say who the user is and what always applies."""
    return "\n".join(map(render.block, client.agent.core.blocks())) or "This agent has no blocks."


@bound_tool()
def core_memory_append(client: ClientAccess, label: str, content: str) -> str:
    """Add a line to a core memory block. Blocks are small: use remember for details."""
    return _edit(client, CoreMemory.append, label, content)


@bound_tool()
def core_memory_replace(
    client: ClientAccess, label: str, old_content: str, new_content: str
) -> str:
    """Replace exact text in a core memory block. Empty new_content deletes it."""
    return _edit(client, CoreMemory.replace, label, old_content, new_content)


@bound_tool()
def ask(client: ClientAccess, message: str) -> Follower:
    """Send the agent a message and get its reply. It answers with its own model, memory and
    tools, so this is slower than search."""
    submission = Submission(message, _CONVERSATION, outside_source=client.source)
    return client.runner.hand_over(client.agent.row_id, submission)


READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(destructive_hint=False, open_world_hint=False)

TOOLS: dict[str, tuple[Tool, ToolAnnotations | None]] = {
    tool.name: (tool, hints)
    for tool, hints in (
        (search, READS),
        (page_in, READS),
        (remember, _ADDS),
        (core_memory_read, READS),
        (core_memory_append, _ADDS),
        (core_memory_replace, ToolAnnotations(open_world_hint=False)),
        (ask, None),
    )
}


def _edit(client: ClientAccess, edit: Callable[..., Block], label: str, *texts: str) -> str:
    memory = client.agent.memory()
    with memory.db.write():
        before = memory.core.get(label)
        block = edit(memory.core, label, *texts, author="tool", source=client.source)
        if block.version != before.version:
            attribute(memory.db, block.id, block.version, [client.source])
    return f"Saved. {block.label} holds {len(block.value):,} of {block.limit:,} characters."

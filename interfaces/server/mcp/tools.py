"""The tools that an MCP client is offered. Docstrings are what its model reads of them."""

from typing import Annotated

from mcp_types import ToolAnnotations
from pydantic import Field

from pagefault.memory_tiers.core.blocks import Block
from pagefault.runtime.tooling.tool import Tool, bound_tool
from pagefault.runtime.turns.following import Following
from pagefault.server.services.outside_access import OutsideAccess


@bound_tool()
def search(
    memory: OutsideAccess,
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
    return memory.search(query, limit, after, before) or "Nothing found. Try other words."


@bound_tool()
def page_in(memory: OutsideAccess, ref: str, page: int = 1) -> str:
    """Read the whole of something that search found, by its ref, such as m12 or a3."""
    return memory.agent.page(ref, page).shown


@bound_tool()
def remember(memory: OutsideAccess, content: str, tags: list[str] | None = None) -> str:
    """Save a note in long-term memory. Write it so that it makes sense by itself."""
    return f"Saved as {memory.remember(content, tags).ref}."


@bound_tool()
def core_memory_read(memory: OutsideAccess) -> str:
    """Read core memory: the labelled blocks that say who the user is and what always applies."""
    return memory.core() or "This agent has no blocks."


@bound_tool()
def core_memory_append(memory: OutsideAccess, label: str, content: str) -> str:
    """Add a line to a core memory block. Blocks are small: use remember for details."""
    return _saved(memory.append(label, content))


@bound_tool()
def core_memory_replace(
    memory: OutsideAccess, label: str, old_content: str, new_content: str
) -> str:
    """Replace exact text in a core memory block. Empty new_content deletes it."""
    return _saved(memory.replace(label, old_content, new_content))


@bound_tool()
def ask(memory: OutsideAccess, message: str) -> Following:
    """Send the agent a message and get its reply. It answers with its own model, memory and
    tools, so this is slower than search."""
    return memory.ask(message)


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


def _saved(block: Block) -> str:
    return f"Saved. {block.label} holds {len(block.value):,} of {block.limit:,} characters."

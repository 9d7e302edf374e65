"""Keeps a client's system prompt in view, pinned beside the agent's own instructions."""

from contextlib import suppress
from uuid import UUID, uuid5

from pagefault.foundation.errors import LimitError, NotFoundError
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.prompt.view import View
from pagefault.server.chats.remnants import Remnants

_LEAD = "The program that the user talks through gives these instructions for this chat:"


def instruct(view: View, agent_id: str, field: str, text: str) -> bool:
    """Replace what this field of a request said before. False if not all of it fits in view."""
    memory, pins = view.setup.memory, view.working.state().pins
    ref = _stored(memory, agent_id, field, text) if text.strip() else None
    kept = [(r, page) for r, page in pins if r == ref or _source_of(memory, r) != field]
    if len(kept) < len(pins):
        # Whatever is leaving makes the next turn rebuild its prompt, without the old pages.
        dropped = {r for r, _ in pins} - {r for r, _ in kept}
        view.working.change(pins=kept, leaving=[*view.working.state().leaving, *dropped])
    return not ref or _pin_whole(view, ref)


def _pin_whole(view: View, ref: str) -> bool:
    try:
        for page in range(2, view.pin(ref, 1).pages + 1):
            view.pin(ref, page)
    except LimitError:
        return False
    return True


def _stored(memory: AgentMemory, agent_id: str, field: str, text: str) -> str:
    """Once for all chats, and as a notice, so that no other chat recalls it or learns from it."""
    text = f"{_LEAD}\n{checked_text('A system prompt', text)}"
    id = str(uuid5(UUID(agent_id), field + text))
    with suppress(NotFoundError):
        return memory.refs.of(memory.find(id))
    if memory.erasures and (edited := Remnants(memory).of_instructions(field, text)):
        return memory.refs.of(edited)
    return memory.record(
        ItemRow(uuid=id, kind="message", role="system", text=text, origin="runtime", source=field)
    )


def _source_of(memory: AgentMemory, ref: str) -> str | None:
    with suppress(NotFoundError):  # A document's ref names no item.
        row = memory.find(ref)
        return row.source if row.role == "system" else None
    return None

"""Helps a model past a core memory edit that fails, so that neither fact nor reply is lost."""

from collections import Counter
from collections.abc import Callable

from pagefault.foundation.errors import LimitError, NotFoundError
from pagefault.foundation.messages import ToolResult
from pagefault.memory_tiers.core.blocks import Block, attribute
from pagefault.memory_tiers.items.item import Item
from pagefault.runtime.dispatch import ToolContext
from pagefault.runtime.prompt.request import arguments_of
from pagefault.runtime.tooling.output import Change, Output

_TRIES = 3
_FAILED = "Error: the edit was not made."


def edit_core(context: ToolContext, label: str, text: str, edit: Callable[..., Block]) -> Output:
    block = before = context.memory.core.get(label)
    try:
        with context.memory.db.write() as session, session.begin_nested():
            block = edit(text, author="assistant", source=context.request_ref)
    except (LimitError, NotFoundError) as error:
        return _failed(context, block, text, str(error))
    change = _change(before, block) if block.version != before.version else None
    if change and (sources := context.sources_of(change)):
        attribute(context.memory.db, block, sources)
    saved = f"Saved. {label} holds {len(block.value):,} of {block.limit:,} characters."
    return Output(saved, change=change)


def save_note(
    context: ToolContext, text: str, tags: list[str] | None = None, archive: str | None = None
) -> Item:
    memory, request = context.memory, context.request_ref
    if archive and request:
        request = memory.find(request).uuid  # To another agent, our ref names its own message.
    return memory.archival.insert(
        text,
        tags,
        archive=archive,
        origin="assistant",
        derived_from=filter(None, [request]),
        outside_sources=sources_for(context, "\n".join([text, *(tags or ())]), archive),
    )


def sources_for(context: ToolContext, note: str, archive: str | None = None) -> tuple[str, ...]:
    """To the others who read a shared archive, the writer is an outside source too."""
    writer = [context.memory.agent_name] if archive else []
    return (*context.sources_of(Change(note, steers=False)), *writer)


def _change(before: Block, after: Block) -> Change:
    old, new = Counter(before.value.split("\n")), Counter(after.value.split("\n"))
    return Change("\n".join(new - old), "\n".join(old - new), is_persona=after.label == "persona")


def _failed(context: ToolContext, block: Block, text: str, cause: str) -> Output:
    earlier = _failed_texts(context)
    if len(earlier) + 1 < _TRIES:
        lines = "\n".join(f"#{n} {line}" for n, line in enumerate(block.value.split("\n"), 1))
        return Output(
            f"{_FAILED} {cause} {block.limit - len(block.value):,} characters are free. To change "
            'or delete a whole line, give old_content as its number, such as "#1". Or use '
            f"archival_memory_insert. It now holds:\n{lines}",
            is_error=True,
        )
    saved = set(earlier) if len(earlier) >= _TRIES else set()
    for unsaved in dict.fromkeys([*earlier, text]):
        if unsaved.strip() and unsaved not in saved:
            save_note(context, unsaved)
    advice = "Your text is in archival memory instead. Stop editing, and answer the user now."
    return Output(f"{_FAILED} {advice}", is_error=True)


def _failed_texts(context: ToolContext) -> list[str]:
    """What the model tried and failed to write earlier in this turn."""
    messages = [entry.message for entry in context.window.of_turn(context.turn_id)]
    results = (part for message in messages for part in message.parts)
    failed = {r.call_id for r in results if isinstance(r, ToolResult) and _FAILED in r.text}
    tries = (arguments_of(c) or {} for m in messages for c in m.calls if c.id in failed)
    return [str(tried.get("content", tried.get("new_content", ""))) for tried in tries]

"""The eight tools with which a model manages its memory. Docstrings are what it reads of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from pagefault.foundation.errors import LimitError, NotFoundError
from pagefault.memory_tiers.core.blocks import Block
from pagefault.memory_tiers.core.revisions import attribute
from pagefault.memory_tiers.items.item import Item
from pagefault.runtime.dispatch import MemoryContext
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.request import arguments_of, paired
from pagefault.runtime.prompt.view import open_page
from pagefault.runtime.tooling.tool import Change, Output, Tool, memory_tool
from pagefault.tools.search import Names, archival_memory_search, conversation_search

_TRIES = 3
_FAILED = "Error: the edit was not made."


@memory_tool("writes")
def core_memory_append(context: MemoryContext, label: str, content: str) -> Output:
    """Add a line to a core memory block."""
    return _edit_core(context, label, content, partial(context.memory.core.append, label))


@memory_tool("writes")
def core_memory_replace(
    context: MemoryContext, label: str, old_content: str, new_content: str
) -> Output:
    """Replace exact text in a core memory block. Empty new_content deletes it."""
    edit = partial(context.memory.core.replace, label, old_content)
    return _edit_core(context, label, new_content, edit)


@memory_tool("writes")
def working_memory_update(context: MemoryContext, content: str) -> str:
    """Rewrite your task note: goal, progress, next steps. Empty clears it."""
    context.view.set_task_note(content, _sources_for(context, content))
    return "Task note saved." if content else "Task note cleared."


@memory_tool("reads")
def page_in(context: MemoryContext, ref: str, page: int = 1, pin: bool = False) -> Output:
    """Open a ref you saw, such as m12 or d3, or "documents" to list files. pin keeps it in view."""
    opened = open_page(context.setup, ref, page, for_model=True)
    # Not one write with the result: paging a long text is slow, and pinning twice is harmless.
    if pin:
        with context.commit(), context.view.own_edit():
            context.view.pin(ref, page)
    return Output(
        opened.shown, shows=(opened.ref,), quotes=opened.quotes, is_page=True, images=opened.images
    )


@memory_tool("writes")
def page_out(context: MemoryContext, refs: Names) -> str:
    """Unpin refs and move them out of view. They stay stored."""
    context.view.page_out(refs, context.window, staying=context.request_ref)
    return f"Paged out: {', '.join(refs)}."


@memory_tool("writes")
def archival_memory_insert(
    context: MemoryContext,
    content: str,
    tags: Names | None = None,
    strategy: str | None = None,
    worked: bool | None = None,
    archive: str | None = None,
) -> Output:
    """Save a self-contained note. After trying a task, add your strategy and if it worked."""
    if strategy and worked is not None:
        return _record_outcome(context, strategy, worked, content)
    note = _save_note(context, content, tags, archive or None)
    return Output(f"Saved as {note.ref}.", shows=(note.ref,))


MEMORY_TOOLS = (
    core_memory_append,
    core_memory_replace,
    working_memory_update,
    page_in,
    page_out,
    conversation_search,
    archival_memory_insert,
    archival_memory_search,
)


def memory_tools(writable_archives: Sequence[str], hidden: tuple[str, ...] = ()) -> list[Tool]:
    """Only an agent that can write to a shared archive pays for the words that offer it. `hidden`
    arguments are left out."""
    return list(_offering(tuple(writable_archives), hidden))


@lru_cache(maxsize=256)
def _offering(archives: tuple[str, ...], hidden: tuple[str, ...]) -> Sequence[Tool]:
    tools = []
    for tool in MEMORY_TOOLS:
        parameters = tool.schema.parameters
        properties = {k: v for k, v in parameters["properties"].items() if k not in hidden}
        if properties.pop("archive", None) and archives:
            about = "A shared archive, which other agents read. Leave out to keep it private."
            properties["archive"] = {"type": "string", "enum": [*archives], "description": about}
        schema = replace(tool.schema, parameters=parameters | {"properties": properties})
        tools.append(replace(tool, schema=schema))
    return tools


def _record_outcome(context: MemoryContext, strategy: str, worked: bool, feedback: str) -> Output:
    """The task is the request being answered, which is what the next one will resemble."""
    memory = context.memory
    request = memory.find(context.request_ref or "")
    lesson = memory.lessons.record(
        render.without_notice(request.text).strip() or strategy,
        strategy,
        success=worked,
        feedback=feedback,
        origin="assistant",
        derived_from=context.request_refs,
        outside_sources=_sources_for(
            context, f"{strategy}\n{feedback}", context.settings.lesson_archive
        ),
    )
    if not lesson:
        return Output("Recorded.")
    return Output(
        f"Recorded. [{lesson.ref}] {lesson.text}", shows=(lesson.ref,), quotes=(lesson.ref,)
    )


def _edit_core(context: MemoryContext, label: str, text: str, edit: Callable[..., Block]) -> Output:
    block = before = context.memory.core.get(label)
    try:
        with context.memory.db.savepoint():
            block = edit(text, author="assistant", source=context.request_ref)
    except (LimitError, NotFoundError) as error:
        return _failed(context, block, text, str(error))
    change = _change(before, block) if block.version != before.version else None
    if change and (sources := context.sources_of(change)):
        attribute(context.memory.db, block.id, block.version, sources)
    saved = f"Saved. {label} holds {len(block.value):,} of {block.limit:,} characters."
    return Output(saved, change=change)


def _save_note(
    context: MemoryContext, text: str, tags: list[str] | None = None, archive: str | None = None
) -> Item:
    memory, requests = context.memory, context.request_refs
    if archive:  # To another agent, our refs name its own messages.
        requests = [memory.find(ref).uuid for ref in requests]
    return memory.archival.insert(
        text,
        tags,
        archive=archive,
        origin="assistant",
        derived_from=requests,
        outside_sources=_sources_for(context, "\n".join([text, *(tags or ())]), archive),
    )


def _sources_for(context: MemoryContext, note: str, archive: str | None = None) -> tuple[str, ...]:
    """To the others who read a shared archive, the writer is an outside source too."""
    writer = [context.memory.agent_name] if archive else []
    return (*context.sources_of(Change(note, steers=False)), *writer)


def _change(before: Block, after: Block) -> Change:
    old, new = Counter(before.value.split("\n")), Counter(after.value.split("\n"))
    return Change("\n".join(new - old), "\n".join(old - new), is_persona=after.label == "persona")


def _failed(context: MemoryContext, block: Block, text: str, cause: str) -> Output:
    """Helps a model past an edit that fails, so that neither the fact nor the reply is lost."""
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
            _save_note(context, unsaved)
    advice = "Your text is in archival memory instead. Stop editing, and answer the user now."
    return Output(f"{_FAILED} {advice}", is_error=True)


def _failed_texts(context: MemoryContext) -> list[str]:
    """What the model tried and failed to write earlier in this turn."""
    tries = (
        arguments_of(call) or {}
        for entry, results in paired(context.window.of_turn(context.turn_id))
        for call, result in zip(entry.message.calls, results, strict=True)
        if result and _FAILED in result.message.text
    )
    return [str(tried.get("content", tried.get("new_content", ""))) for tried in tries]

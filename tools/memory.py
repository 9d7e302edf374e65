"""The eight tools with which a model manages its memory. Docstrings are what it reads of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

from pagefault.runtime.dispatch import ToolContext
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.view import open_page
from pagefault.runtime.tooling.output import Output
from pagefault.runtime.tooling.tool import Tool, memory_tool
from pagefault.tools.core_edits import edit_core, save_note, sources_for
from pagefault.tools.search import Names, archival_memory_search, conversation_search


@memory_tool("writes")
def core_memory_append(context: ToolContext, label: str, content: str) -> Output:
    """Add a line to a core memory block."""
    return edit_core(context, label, content, partial(context.memory.core.append, label))


@memory_tool("writes")
def core_memory_replace(
    context: ToolContext, label: str, old_content: str, new_content: str
) -> Output:
    """Replace exact text in a core memory block. Empty new_content deletes it."""
    edit = partial(context.memory.core.replace, label, old_content)
    return edit_core(context, label, new_content, edit)


@memory_tool("writes")
def working_memory_update(context: ToolContext, content: str) -> str:
    """Rewrite your task note: goal, progress, next steps. Empty clears it."""
    context.view.set_task_note(content, sources_for(context, content))
    return "Task note saved." if content else "Task note cleared."


@memory_tool("reads")
def page_in(context: ToolContext, ref: str, page: int = 1, pin: bool = False) -> Output:
    """Open a ref you saw, such as m12 or d3, or "documents" to list files. pin keeps it in view."""
    opened = open_page(context.setup, ref, page)
    # Not one write with the result: paging a long text is slow, and pinning twice is harmless.
    if pin:
        with context.commit(), context.view.own_edit():
            context.view.pin(ref, page)
    return Output(
        opened.shown, shows=(opened.ref,), quotes=opened.quotes, is_page=True, images=opened.images
    )


@memory_tool("writes")
def page_out(context: ToolContext, refs: Names) -> str:
    """Unpin refs and move them out of view. They stay stored."""
    context.view.page_out(refs, context.window, staying=context.request_ref)
    return f"Paged out: {', '.join(refs)}."


@memory_tool("writes")
def archival_memory_insert(
    context: ToolContext,
    content: str,
    tags: Names | None = None,
    strategy: str | None = None,
    worked: bool | None = None,
    archive: str | None = None,
) -> Output:
    """Save a self-contained note. After trying a task, add your strategy and if it worked."""
    if strategy and worked is not None:
        return _record_outcome(context, strategy, worked, content)
    note = save_note(context, content, tags, archive or None)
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


def _record_outcome(context: ToolContext, strategy: str, worked: bool, feedback: str) -> Output:
    """The task is the request being answered, which is what the next one will resemble."""
    memory = context.memory
    request = memory.find(context.request_ref or "")
    lesson = memory.lessons.record(
        render.without_notice(request.text).strip() or strategy,
        strategy,
        success=worked,
        feedback=feedback,
        origin="assistant",
        derived_from=[memory.refs.of(request)],
        outside_sources=sources_for(
            context, f"{strategy}\n{feedback}", context.settings.lesson_archive
        ),
    )
    if not lesson:
        return Output("Recorded.")
    return Output(
        f"Recorded. [{lesson.ref}] {lesson.text}", shows=(lesson.ref,), quotes=(lesson.ref,)
    )

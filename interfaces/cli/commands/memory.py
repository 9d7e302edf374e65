"""`pagefault memory`: edit core memory, consolidate, and move text in and out of the window."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.text import Text

from pagefault.cli import inputs, output
from pagefault.cli.base import Commands, argument, open_agent, option
from pagefault.cli.inputs import MAIN, AgentName, Conversation, Json, Limit, PageNumber, Ref
from pagefault.cli.repl.slash import Chat, slash
from pagefault.foundation.errors import PagefaultError

if TYPE_CHECKING:
    from pagefault import Agent, Block, Consolidated, ConsolidationEstimate, Item, Page, Revision

commands = Commands()
memory = commands.group(
    "memory", "Show and edit what an agent keeps in its context window.", default="show"
)

Label = Annotated[str, argument("LABEL", "A core memory block's label, such as human.")]
AnyLabel = Annotated[str | None, argument("LABEL", "Only this block.")]

_EDITS_IN_A_CHAT = 10
_DIFF_STYLES = {"+": "green", "-": "red"}


@memory.command()
def show(
    name: AgentName,
    label: AnyLabel = None,
    conversation: Conversation = MAIN,
    as_json: Json = False,
) -> None:
    """Show core memory, the task note, the summary and pinned pages. This is the default."""
    with open_agent(name) as agent:
        if label is None:
            output.show(_in_view(agent, conversation), as_json, _print_in_view)
        else:
            output.show(agent.core.get(label), as_json, lambda block: output.say(block.value))


@memory.command("set")
def set_block(
    name: AgentName,
    label: Label,
    text: Annotated[
        str | None, argument("TEXT", "The block's new text, or - to read stdin.")
    ] = None,
    limit: Annotated[int | None, option("N", "The most characters that the block holds.")] = None,
    description: Annotated[
        str | None, option("TEXT", "Tells the model what the block is for.")
    ] = None,
    read_only: Annotated[
        bool | None, option("--read-only/--writable", "Whether the model may edit it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Create or change a block of core memory."""
    with open_agent(name) as agent:
        value = text and inputs.text_or_stdin(text)
        block = agent.core.set(
            label, value, limit=limit, description=description, read_only=read_only
        )
        output.show(block, as_json, _print_block)


@memory.command()
def append(
    name: AgentName,
    label: Label,
    text: Annotated[str, argument("TEXT", "The line, or - to read stdin.")],
    as_json: Json = False,
) -> None:
    """Add a line to a block of core memory."""
    with open_agent(name) as agent:
        output.show(agent.core.append(label, inputs.text_or_stdin(text)), as_json, _print_block)


@memory.command()
def detach(name: AgentName, label: Label) -> None:
    """Take a block out of an agent's core memory. It stays in the store."""
    with open_agent(name) as agent:
        block = agent.core.detach(label)
        output.say(f"Detached {block.label}. Its id is {block.id}.")


@memory.command()
def history(name: AgentName, label: AnyLabel = None, as_json: Json = False) -> None:
    """List the edits of core memory, oldest first, each with its author and diff."""
    with open_agent(name) as agent:
        edits = _edits(agent, label)
    if as_json:
        output.print_json([{"label": each, **vars(edit)} for each, edit in edits])
    else:
        for each, edit in edits:
            _print_edit(each, edit)


@memory.command()
def undo(
    name: AgentName,
    label: AnyLabel = None,
    version: Annotated[
        int | None, argument("VERSION", "The edit to undo, from 'memory history'.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Take back an edit of core memory, by default the latest. Edits made since are kept."""
    with open_agent(name) as agent:
        output.show(agent.core.undo(label, version), as_json, partial(_print_undone, agent))


@memory.command("read-pictures")
def read_pictures(
    name: AgentName,
    limit: Annotated[int | None, option("--limit -n N", "Stop after the newest N.")] = None,
    as_json: Json = False,
) -> None:
    """Make the pictures in past messages searchable, imported ones too. This calls the model."""
    with open_agent(name) as agent:
        done = agent.read_pictures(limit=limit)
    counts = f"{done.recognized:,} read by OCR, {done.described:,} described, {done.waiting:,} left"
    output.show_line(done, as_json, f"Pictures: {counts}.")


@memory.command()
def consolidate(
    name: AgentName,
    limit: Annotated[
        int | None, option("--limit -n N", "Stop after about this many messages and passages.")
    ] = None,
    documents: Annotated[
        bool, option("--documents", "Also draw facts from the agent's own documents.")
    ] = False,
    estimate: Annotated[
        bool, option("--estimate", "Only estimate the model calls, tokens and cost.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Extract facts and events from past messages now, imported ones too. This calls the model."""
    with open_agent(name) as agent:
        expected = agent.estimate_consolidation(limit=limit, documents=documents)
        if estimate:
            output.show_line(expected, as_json, _in_words(expected))
            return
        if expected.calls:
            output.remark(_in_words(expected))
        done = agent.consolidate(limit=limit, documents=documents)
        output.show(done, as_json, _print_consolidated)


@memory.command()
def lessons(name: AgentName, as_json: Json = False) -> None:
    """List what the agent has learned about which strategies work, shared lessons too."""
    with open_agent(name) as agent:
        found = agent.lessons.all()
    rows = ((lesson.ref, lesson.text) for lesson in found)
    output.show_table(found, as_json, ("Ref", "Lesson"), rows, "No lessons yet.")


@memory.command()
def messages(
    name: AgentName,
    limit: Limit = 20,
    conversation: inputs.AnyConversation = None,
    as_json: Json = False,
) -> None:
    """Show the latest messages in recall memory, oldest first."""
    with open_agent(name) as agent:
        found = agent.recall.messages(conversation=conversation, last=limit)
    output.show(found, as_json, lambda items: output.print_items(items, "No messages yet."))


@memory.command()
def task(
    name: AgentName,
    text: Annotated[
        str | None, argument("TEXT", "A new note, - to read stdin, or '' to clear it.")
    ] = None,
    conversation: Conversation = MAIN,
    as_json: Json = False,
) -> None:
    """Show or rewrite the task note, the model's own note on the work in hand."""
    with open_agent(name) as agent:
        if text is not None:
            agent.working.set_task_note(inputs.text_or_stdin(text), conversation=conversation)
        note = agent.working.task_note(conversation=conversation)
    output.show_line({"task_note": note}, as_json, note)


@memory.command("open")
def open_ref(
    name: AgentName,
    ref: Ref,
    page: PageNumber = 1,
    save: Annotated[Path | None, option("FOLDER", "Write its pictures into this folder.")] = None,
    as_json: Json = False,
) -> None:
    """Print a message, summary or note word for word. The context window does not change."""
    with open_agent(name) as agent:
        opened = agent.page(ref, page)
    data = {"ref": opened.ref, "page": opened.number, "pages": opened.pages, "text": opened.text}
    output.show(data, as_json, lambda _: _print_page(opened, is_saving=bool(save)))
    if save:
        _save_pictures(opened, save)


@memory.command()
def pin(name: AgentName, ref: Ref, page: PageNumber = 1, conversation: Conversation = MAIN) -> None:
    """Keep a page of a stored item in the context window, word for word."""
    with open_agent(name) as agent:
        pinned = agent.working.pin(ref, page, conversation=conversation)
    output.say(f"Pinned {pinned.ref}, page {pinned.number} of {pinned.pages}.")


@memory.command()
def unpin(name: AgentName, ref: Ref, conversation: Conversation = MAIN) -> None:
    """Take a page or a message out of the context window. It stays stored."""
    with open_agent(name) as agent:
        agent.working.page_out([ref], conversation=conversation)
    output.say(f"Paged out {ref}.")


@memory.command()
def compact(name: AgentName, conversation: Conversation = MAIN, as_json: Json = False) -> None:
    """Summarize the conversation so far, to free room in the context window."""
    with open_agent(name) as agent:
        _compact_now(agent, conversation, as_json)


@slash("/memory", "[LABEL]", choices=lambda chat: _labels(chat.agent))
def _memory(chat: Chat, label: str) -> None:
    """Show core memory, the task note and the summary."""
    if label:
        _print_block(chat.agent.core.get(label))
    else:
        _print_in_view(_in_view(chat.agent, chat.conversation))


@slash("/undo", "[LABEL [VERSION]]", choices=lambda chat: _labels(chat.agent))
def _undo(chat: Chat, argument: str) -> None:
    """Take back an edit of core memory, by default the latest."""
    label, _, number = argument.rpartition(" ")
    if argument in _labels(chat.agent) or not (number.isdecimal() and len(number) < 10):
        block = chat.agent.core.undo(argument or None)
    else:
        block = chat.agent.core.undo(label.strip() or None, int(number))
    _print_undone(chat.agent, block)


@slash("/history", "[LABEL]", choices=lambda chat: _labels(chat.agent))
def _history(chat: Chat, label: str) -> None:
    """List the latest edits of core memory, with the versions that /undo takes."""
    for each, edit in _edits(chat.agent, label or None)[-_EDITS_IN_A_CHAT:]:
        _print_edit(each, edit)


@slash("/open", "REF [PAGE]")
def _open(chat: Chat, argument: str) -> None:
    """Read a message, summary or note by its ref, such as m12."""
    ref, _, page = argument.partition(" ")
    _print_page(chat.agent.page(ref, int(page) if page.isdecimal() and len(page) < 9 else 1))


@slash("/compact")
def _compact(chat: Chat, argument: str) -> None:
    """Fold the conversation so far into the summary."""
    _compact_now(chat.agent, chat.conversation)


def _edits(agent: "Agent", label: str | None) -> list[tuple[str, "Revision"]]:
    if label is not None:
        return [(label, edit) for edit in agent.core.history(label)]
    edits = [(each, edit) for each in _labels(agent) for edit in agent.core.history(each)]
    return sorted(edits, key=lambda pair: pair[1].created_at)


def _labels(agent: "Agent") -> list[str]:
    return [block.label for block in agent.core.blocks()]


def _in_view(agent: "Agent", conversation: str) -> dict[str, Any]:
    working = agent.working
    pins = working.pins(conversation=conversation)
    return {
        "blocks": agent.core.blocks(),
        "task_note": working.task_note(conversation=conversation),
        "summary": working.summary(conversation=conversation),
        "pins": [{"ref": ref, "page": page} for ref, page in pins],
    }


def _print_in_view(view: dict[str, Any]) -> None:
    for block in view["blocks"]:
        _print_block(block)
    if view["task_note"]:
        _print_section("task note", "", output.plain(view["task_note"]))
    if summary := view["summary"]:
        _print_section("summary", summary.ref, output.plain(summary.text))
    if pins := [f"{pin['ref']} page {pin['page']}" for pin in view["pins"]]:
        _print_section("pinned", "", output.plain(", ".join(pins)))


def _print_block(block: "Block") -> None:
    about = f"{len(block.value):,} of {block.limit:,} characters" + " · read-only" * block.read_only
    text = output.plain(block.value) if block.value else Text("(empty)", "dim")
    _print_section(block.label, about, text)


def _print_undone(agent: "Agent", block: "Block") -> None:
    _print_edit(block.label, agent.core.history(block.label)[-1])


def _print_edit(label: str, edit: "Revision") -> None:
    about = [f"version {edit.version}", output.when(edit.created_at), edit.author, edit.source]
    about.append(f"takes back version {edit.undoes}" if edit.undoes else None)
    lines = [line for line in edit.diff.split("\n") if line and not line.startswith("@@")]
    diff = [output.plain(f"{ln[0]} {ln[1:]}", _DIFF_STYLES.get(ln[0], "dim")) for ln in lines]
    _print_section(label, " · ".join(filter(None, about)), Text("\n").join(diff))


def _print_section(title: str, about: str, body: Text) -> None:
    output.heading(title, about)
    if body:
        output.indented(body)


def _amount(read: "ConsolidationEstimate | Consolidated") -> str:
    passages = f" and {output.count(read.passages, 'passage')}" if read.passages else ""
    return output.count(read.messages, "message") + passages


def _in_words(expected: "ConsolidationEstimate") -> str:
    tokens = expected.usage.input_tokens + expected.usage.output_tokens
    price = f" (${max(expected.cost, 0.01):,.2f})" if expected.cost else ""
    return (
        f"Estimate: {_amount(expected)} to read, in "
        f"{output.count(expected.calls, 'call')} and about {tokens:,} tokens{price}."
    )


def _print_consolidated(done: "Consolidated") -> None:
    changes: dict[str, Sequence[Item]] = {
        "Added": [fact for fact in done.added if fact.kind == "fact"],
        "Event": [fact for fact in done.added if fact.kind == "event"],
        "Confirmed": done.confirmed,
        "Superseded": done.superseded,
        "Episode": done.episodes,
        "Reflection": done.reflections,
    }
    rows = [(change, item.ref, item.text) for change, items in changes.items() for item in items]
    rows += [("Unsupported", "", text) for text in done.dropped]
    rows += [("Declined", ref, "") for ref in done.declined]
    output.table(("", "", ""), [*rows, *(("Tidied", "", label) for label in done.tidied)])
    tokens = done.usage.input_tokens + done.usage.output_tokens
    left = f" Still unread: {done.waiting:,}." if done.waiting else ""
    output.say(f"Read {_amount(done)} for {tokens:,} tokens.{left}")


def _save_pictures(page: "Page", folder: Path) -> None:
    if not page.images:
        raise PagefaultError(f"{page.ref} has no picture to save.")
    for number, image in enumerate(page.images, 1):
        kind = image.media_type.removeprefix("image/").replace("mpo", "jpeg")
        path = folder / f"{page.ref}-{number}.{kind}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(image.data)
        except OSError as error:
            raise PagefaultError(
                f"Cannot write {path}: {error.strerror}. Name another folder."
            ) from error
        output.remark(f"Saved {path}.")


def _print_page(page: "Page", is_saving: bool = False) -> None:
    output.say(page.text)
    if page.images and not is_saving:
        output.remark(
            f"It has {output.count(len(page.images), 'picture')}. "
            f"Run: pagefault memory open AGENT {page.ref} --save FOLDER"
        )
    if page.pages > 1:
        output.remark(f"Page {page.number} of {page.pages}.")


def _compact_now(agent: "Agent", conversation: str, as_json: bool = False) -> None:
    from pagefault.cli.repl.turns import folded

    with output.err.status("Summarizing"):
        compacted = agent.working.compact(conversation=conversation)
    line = f"{folded(compacted).capitalize()}." if compacted else "There is nothing to fold."
    output.show_line(compacted, as_json, line)

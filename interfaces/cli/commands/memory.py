"""Look at an agent's memory, and edit its core blocks."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from pagefault.cli import output, stdin
from pagefault.cli.app import MEMORY, group, open_agent
from pagefault.cli.options import MAIN, AgentName, Conversation, Json
from pagefault.cli.repl.slash import Chat, slash

if TYPE_CHECKING:
    from pagefault import Agent, Block, Revision

memory = group("memory", "Show and edit core and working memory.", panel=MEMORY, default="show")

Label = Annotated[str, typer.Argument(metavar="LABEL", help="A block, such as human.")]
AnyLabel = Annotated[str | None, typer.Argument(metavar="LABEL", help="Only this block.")]

_EDITS_IN_A_CHAT = 10
_DIFF_STYLES = {"+": "green", "-": "red"}


@memory.command()
def show(
    name: AgentName,
    label: AnyLabel = None,
    conversation: Conversation = MAIN,
    as_json: Json = False,
) -> None:
    """Show core blocks, task note, summary and pins. This is the default."""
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
        str | None, typer.Argument(metavar="TEXT", help="All its text, or - to read stdin.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="The most characters that it holds.")
    ] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Tells the model what it is for.")
    ] = None,
    read_only: Annotated[
        bool | None, typer.Option("--read-only/--writable", help="Whether the model may edit it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Create or change a core block."""
    with open_agent(name) as agent:
        value = text and stdin.text_or_stdin(text)
        block = agent.core.set(
            label, value, limit=limit, description=description, read_only=read_only
        )
        output.show(block, as_json, _print_block)


@memory.command()
def append(
    name: AgentName,
    label: Label,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The line, or - to read stdin.")],
    as_json: Json = False,
) -> None:
    """Add a line to a core block."""
    with open_agent(name) as agent:
        output.show(agent.core.append(label, stdin.text_or_stdin(text)), as_json, _print_block)


@memory.command()
def detach(name: AgentName, label: Label) -> None:
    """Take a core block away from an agent. It stays in the store."""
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
        int | None, typer.Argument(metavar="VERSION", help="As 'memory history' lists it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Take back an edit of core memory, by default the latest. Edits made since are kept."""
    with open_agent(name) as agent:
        output.show(agent.core.undo(label, version), as_json, partial(_print_undone, agent))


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

"""Forget, and choose which outside sources to trust."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import asking, output
from pagefault.cli.app import MEMORY, AgentName, Json, Yes, app, group, open_agent

if TYPE_CHECKING:
    from pagefault import ErasureReport

_ITEMS_SHOWN = 20

Source = Annotated[
    str, typer.Argument(help='A tool, a document or an agent. "*" matches any characters.')
]

trust = group("trust", "Choose whose text may reach core memory.", panel=MEMORY, default="list")


@app.command(rich_help_panel=MEMORY)
def forget(
    agent: AgentName,
    text: Annotated[
        str | None, typer.Argument(help="In any letter case. With -, it is read from stdin.")
    ] = None,
    ref: Annotated[str | None, typer.Option(help="One item or document, such as m12.")] = None,
    source: Annotated[
        str | None, typer.Option(help="Undo all that came of a tool, a document or an agent.")
    ] = None,
    after: Annotated[str | None, typer.Option(help="All said from this time on.")] = None,
    before: Annotated[str | None, typer.Option(help="All said before this time.")] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Only show what would go.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Erase every copy of something, with what was derived from it."""
    text = text and asking.text_or_stdin(text)
    with open_agent(agent) as found:
        erase = partial(found.forget, text, ref=ref, source=source, after=after, before=before)
        if not (preview or yes):
            planned = erase(preview=True)
            if planned.counts:
                if not as_json:
                    _print_items(planned)
                asking.confirm(f"Erase {_counted(planned)} for good?", yes)
        output.show(erase(preview=preview), as_json, _print_report)


@trust.command("list")
def list_sources(agent: AgentName, as_json: Json = False) -> None:
    """List the outside sources that an agent has read."""
    with open_agent(agent) as found:
        sources = found.trust.sources()
    if as_json:
        output.print_json(sources)
        return
    rows = ((source.name, source.trusted, source.items) for source in sources)
    output.table(("Source", "Trusted", "Items"), rows, "It has read nothing from outside.")


@trust.command()
def add(agent: AgentName, source: Source) -> None:
    """Let what it reads from a source reach core memory and the schedule unreviewed."""
    with open_agent(agent) as found:
        found.trust.add(source)
    output.say(f"{found.name} trusts {source}.")


@trust.command()
def remove(agent: AgentName, source: Source) -> None:
    """Review such writes again. `pagefault forget --source` undoes the earlier ones."""
    with open_agent(agent) as found:
        found.trust.remove(source)
    output.say(f"{found.name} no longer trusts {source}.")


def _print_report(report: "ErasureReport") -> None:
    if not report.counts:
        output.say("Nothing in its memory matches.")
    elif report.preview:
        _print_items(report)
        output.say(f"Would erase {_counted(report)}.")
    else:
        output.say(f"Erased {_counted(report)}.")
    output.say("Out of reach:")
    for place in report.out_of_reach:
        output.say(f"  {place}.")


def _print_items(report: "ErasureReport") -> None:
    shown = report.items[:_ITEMS_SHOWN]
    rows = ((i.ref, i.kind, "whole" if i.removed else "in part", i.text) for i in shown)
    output.table(("Ref", "Kind", "Goes", "Text"), rows)
    if more := len(report.items) - len(shown):
        output.say(f"… and {more:,} more. --preview --json lists all.")


def _counted(report: "ErasureReport") -> str:
    def plural(kind: str) -> str:
        return f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"

    counts = report.counts.items()
    return "from " + ", ".join(f"{n:,} {kind if n == 1 else plural(kind)}" for kind, n in counts)

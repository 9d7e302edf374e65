"""Import and export agents."""

from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import STORE, app, open_runtime
from pagefault.cli.options import Force, Json

if TYPE_CHECKING:
    from pagefault import ExportReport, ImportReport


@app.command("import", rich_help_panel=STORE)
def import_file(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A .af, a zip, a folder or JSON.")],
    agent: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The agent that gets the chats, or a new name for a .af's."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Import an Agent File, a ChatGPT, Claude or Mem0 export, or JSON Lines of messages."""
    with open_runtime(create=True) as runtime:
        report = runtime.import_file(file, agent=agent)
    if as_json:
        output.print_json(vars(report) | {"agents": [agent.name for agent in report.agents]})
    else:
        _print_imported(report)


@app.command(rich_help_panel=STORE)
def export(
    agents: Annotated[
        list[str] | None, typer.Argument(metavar="AGENT", help="By default, all.")
    ] = None,
    file: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, AGENT.af or agents.af."),
    ] = None,
    no_markdown: Annotated[
        bool, typer.Option("--no-markdown", help="Write no folder of Markdown beside it.")
    ] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write agents with all their memory as an Agent File (.af), and as Markdown."""
    from pagefault.foundation.files import file_name

    if file is None:
        file = f"{file_name(agents[0]) if agents and not agents[1:] else 'agents'}.af"
    with open_runtime() as runtime:
        report = runtime.export(
            file, agents=agents or None, markdown=not no_markdown, overwrite=force
        )
    output.show(report, as_json, _print_exported)


def _print_imported(report: "ImportReport") -> None:
    output.skipped(report.skipped)
    for note in report.notes:
        output.say(note)
    names = ", ".join(agent.name for agent in report.agents)
    counts = {"block": report.blocks, "document": report.documents, "message": report.messages}
    parts = [output.count(number, noun) for noun, number in counts.items() if number]
    if report.memories:
        parts.append(f"{report.memories:,} memor{'y' if report.memories == 1 else 'ies'}")
    *most, last = parts or ["0 messages"]
    added = f"{', '.join(most)} and {last}" if most else last
    known = f" ({report.duplicates:,} already there)" if report.duplicates else ""
    output.say(f"Imported {added} into {names}{known}.")


def _print_exported(report: "ExportReport") -> None:
    if report.masked:
        output.remark(f"Keys that were in memory, and are masked: {report.masked:,}.", "yellow")
    places = " and ".join(str(path) for path in (report.file, report.markdown) if path)
    output.say(f"Exported {', '.join(report.agents)} to {places}.")

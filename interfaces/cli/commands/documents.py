"""Ingest, list, read and remove documents, and import old chats."""

from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import MEMORY, STORE, AgentName, Json, app, group, open_agent, open_runtime

if TYPE_CHECKING:
    from pagefault import ImportReport, IngestReport, Skipped

Archive = Annotated[str | None, typer.Option(help="A shared archive that the agent has attached.")]
Which = Annotated[str, typer.Argument(metavar="DOCUMENT", help="Its ref, name or path.")]

documents = group("documents", "List, read and remove documents.", panel=MEMORY, default="list")


@app.command(rich_help_panel=MEMORY)
def ingest(
    agent: AgentName,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files or folders.")],
    archive: Archive = None,
    as_json: Json = False,
) -> None:
    """Read text, Markdown, code, HTML, PDF, DOCX, CSV and JSON into archival memory."""
    with open_agent(agent) as found:
        report = found.archival.ingest(paths if paths[1:] else paths[0], archive=archive)
    output.show(report, as_json, _print_ingested)
    if not (report.added or report.replaced or report.unchanged):
        raise typer.Exit(1)


@documents.command("list")
def list_documents(agent: AgentName, archive: Archive = None, as_json: Json = False) -> None:
    """List an agent's documents."""
    with open_agent(agent) as found:
        listed = found.archival.documents(archive=archive)
    if as_json:
        output.print_json(listed)
        return
    rows = ((d.ref, d.name, d.chunks, d.stored_at) for d in listed)
    output.table(("Ref", "Name", "Chunks", "Stored"), rows, "No documents. Try: pagefault ingest")


@documents.command()
def read(agent: AgentName, document: Which, as_json: Json = False) -> None:
    """Print a document as the agent reads it."""
    with open_agent(agent) as found:
        output.show(found.archival.read_document(document), as_json, output.say)


@documents.command()
def remove(agent: AgentName, document: Which, as_json: Json = False) -> None:
    """Take a document out of memory. The file is left alone."""
    with open_agent(agent) as found:
        removed = found.archival.remove_document(document)
    output.show(removed, as_json, lambda d: output.say(f"Removed {d.ref}, {d.name}."))


@app.command("import", rich_help_panel=STORE)
def import_file(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A .af, a zip, a folder or JSON.")],
    agent: Annotated[
        str | None,
        typer.Option(help="Who gets chats (by default, the only agent), or a .af's new name."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Import an Agent File, a ChatGPT, Claude or Mem0 export, or JSON Lines of messages."""
    with open_runtime() as runtime:
        report = runtime.import_file(file, agent=agent)
    if as_json:
        output.print_json(vars(report) | {"agents": [agent.name for agent in report.agents]})
    else:
        _print_imported(report)


def _print_ingested(report: "IngestReport") -> None:
    changes = {"added": report.added, "replaced": report.replaced}
    output.table(("", "", ""), ((how, d.ref, d.name) for how in changes for d in changes[how]))
    _print_skipped(report.skipped)
    output.say(", ".join(f"{len(files):,} {how}" for how, files in vars(report).items()) + ".")


def _print_imported(report: "ImportReport") -> None:
    _print_skipped(report.skipped)
    for note in report.notes:
        output.say(note)
    names = ", ".join(agent.name for agent in report.agents)
    added = f"{report.messages:,} message{'' if report.messages == 1 else 's'}"
    if report.memories:
        memories = f"{report.memories:,} memor{'y' if report.memories == 1 else 'ies'}"
        added = f"{added} and {memories}" if report.messages else memories
    known = f" ({report.duplicates:,} already there)" if report.duplicates else ""
    output.say(f"Imported {added} into {names}{known}.")


def _print_skipped(skipped: "list[Skipped]") -> None:
    for entry in skipped:
        output.remark(f"Skipped {entry}", "yellow")

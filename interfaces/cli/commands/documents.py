"""Ingest, list, read and remove documents."""

from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import MEMORY, app, group, open_agent
from pagefault.cli.options import AgentName, Json

if TYPE_CHECKING:
    from pagefault import IngestReport

Archive = Annotated[
    str | None, typer.Option(metavar="NAME", help="A shared archive that the agent has attached.")
]
DocumentName = Annotated[str, typer.Argument(metavar="DOCUMENT", help="Its ref, name or path.")]

documents = group("documents", "List, read and remove documents.", panel=MEMORY, default="list")


@app.command(rich_help_panel=MEMORY)
def ingest(
    name: AgentName,
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Files or folders.")],
    archive: Archive = None,
    as_json: Json = False,
) -> None:
    """Read text, Markdown, code, HTML, PDF, DOCX, CSV and JSON into archival memory."""
    with open_agent(name) as agent:
        report = agent.archival.ingest(paths if paths[1:] else paths[0], archive=archive)
    output.show(report, as_json, _print_ingested)
    if not (report.added or report.replaced or report.unchanged):
        raise typer.Exit(1)


@documents.command("list")
def list_documents(name: AgentName, archive: Archive = None, as_json: Json = False) -> None:
    """List an agent's documents. This is the default."""
    with open_agent(name) as agent:
        listed = agent.archival.documents(archive=archive)
    rows = ((d.ref, d.name, d.chunks, d.stored_at) for d in listed)
    headings = ("Ref", "Name", "Chunks", "Stored")
    output.show_table(listed, as_json, headings, rows, "No documents. Try: pagefault ingest")


@documents.command()
def read(name: AgentName, document: DocumentName, as_json: Json = False) -> None:
    """Print a document as the agent reads it."""
    with open_agent(name) as agent:
        output.show(agent.archival.read_document(document), as_json, output.say)


@documents.command()
def remove(name: AgentName, document: DocumentName, as_json: Json = False) -> None:
    """Take a document out of memory. The file is left alone."""
    with open_agent(name) as agent:
        removed = agent.archival.remove_document(document)
    output.show(removed, as_json, lambda d: output.say(f"Removed {d.ref}, {d.name}."))


def _print_ingested(report: "IngestReport") -> None:
    changes = {"added": report.added, "replaced": report.replaced}
    output.table(("", "", ""), ((how, d.ref, d.name) for how in changes for d in changes[how]))
    output.skipped(report.skipped)
    output.say(", ".join(f"{len(files):,} {how}" for how, files in vars(report).items()) + ".")

"""Add to and read archival memory: notes, documents and facts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import inputs, output
from pagefault.cli.base import Commands, argument, open_agent, open_runtime, option
from pagefault.cli.inputs import AgentName, Json, Limit, PageNumber, Ref, Tags
from pagefault.cli.repl.slash import Chat, slash

if TYPE_CHECKING:
    from pagefault import Fact, IngestReport, WatchedFolder

commands = Commands()
notes = commands.group(
    "notes", "List, add and remove the notes in archival memory.", default="list"
)
documents = commands.group("documents", "List, read and remove documents.", default="list")
facts = commands.group(
    "facts", "List the facts that an agent has learned, and how they changed.", default="list"
)

Archive = Annotated[str | None, option("NAME", "Use this shared archive, not the agent's own.")]
DocumentName = Annotated[str, argument("DOCUMENT", "The document's name, path or ref, such as d3.")]

EntityName = Annotated[str, argument("ENTITY", "A person, place or thing, or 'me' for the user.")]


_WATCHING = ("The worker will follow every change. To stop: pagefault documents unwatch",)
_NO_WORKER = (
    "Only a worker follows its changes. Start one with: pagefault worker",
    "yellow",
)


@notes.command("list")
def list_notes(
    name: AgentName,
    tags: Tags = None,
    limit: Limit = 20,
    page: PageNumber = 1,
    as_json: Json = False,
) -> None:
    """List archival memory, newest first. This is the default."""
    with open_agent(name) as agent:
        found = agent.archival.search("", tags=tags, limit=limit, offset=(page - 1) * limit)
    empty = "No notes. Try: pagefault notes add"
    output.show(found, as_json, lambda items: output.print_items(items, empty))


@notes.command()
def add(
    name: AgentName,
    text: Annotated[str, argument("TEXT", "The note, or - to read stdin.")],
    tags: Tags = None,
    as_json: Json = False,
) -> None:
    """Save a note to archival memory."""
    with open_agent(name) as agent:
        note = agent.archival.insert(inputs.text_or_stdin(text), tags)
    output.show_line(note, as_json, f"Saved as {note.ref}.")


@notes.command("remove")
def remove_note(name: AgentName, ref: Ref) -> None:
    """Remove a note from archival memory."""
    with open_agent(name) as agent:
        agent.archival.delete(ref)
    output.say(f"Removed {ref}.")


@commands.command()
def ingest(
    name: AgentName,
    paths: Annotated[list[str], argument("PATH", "The files or folders to read.")],
    archive: Archive = None,
    watch: Annotated[
        bool, option("--watch", "Have the worker keep the archive in step with these folders.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Read documents, spreadsheets, slides, mail, text and code into archival memory."""
    with open_runtime() as runtime:
        named = paths if paths[1:] else paths[0]
        report = runtime.agent(name).archival.ingest(named, archive=archive, watch=watch)
        output.show(report, as_json, _print_ingested)
        if watch:
            output.remark(*(_WATCHING if runtime.has_worker() else _NO_WORKER))
    if not (watch or report.added or report.replaced or report.unchanged):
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


@documents.command("remove")
def remove_document(name: AgentName, document: DocumentName, as_json: Json = False) -> None:
    """Take a document out of memory. The file is left alone."""
    with open_agent(name) as agent:
        removed = agent.archival.remove_document(document)
    output.show_line(removed, as_json, f"Removed {removed.ref}, {removed.name}.")


@documents.command()
def watched(name: AgentName, archive: Archive = None, as_json: Json = False) -> None:
    """List the folders that `ingest --watch` keeps current, and what could not be read."""
    with open_runtime() as runtime:
        folders = runtime.agent(name).archival.watched(archive=archive)
        output.show(folders, as_json, _print_watched)
        if folders and not runtime.has_worker():
            output.remark(*_NO_WORKER)


@documents.command()
def unwatch(
    name: AgentName,
    folder: Annotated[str, argument("FOLDER", "A folder that is watched.")],
    archive: Archive = None,
    as_json: Json = False,
) -> None:
    """Stop following a folder. Its documents stay."""
    with open_agent(name) as agent:
        left = agent.archival.unwatch(folder, archive=archive)
    output.show_line(left, as_json, f"No longer watching {left.path}. Its documents stay.")


@facts.command("list")
def list_facts(
    name: AgentName,
    entity: Annotated[
        str | None, argument("ENTITY", "Only facts about this person, place or thing.")
    ] = None,
    as_of: Annotated[
        str | None, option("DATE", "The facts that held on this date, such as 2026-03-14.")
    ] = None,
    hops: Annotated[
        int, option("N", "With 2, also the facts about related entities.", min=1, max=2)
    ] = 1,
    as_json: Json = False,
) -> None:
    """List the facts that hold now, or held on a date. This is the default."""
    with open_agent(name) as agent:
        known = agent.facts
        found = known.about(entity, hops=hops, as_of=as_of) if entity else known.all(as_of=as_of)
        output.show(found, as_json, _print_facts)


@facts.command()
def timeline(name: AgentName, entity: EntityName, as_json: Json = False) -> None:
    """List all that is known of a person, place or thing, and which fact replaced which."""
    with open_agent(name) as agent:
        output.show(agent.facts.timeline(entity), as_json, _print_facts)


@facts.command()
def restore(
    name: AgentName,
    ref: Annotated[str, argument("REF", "The ref of a fact that was replaced, such as a7.")],
    as_json: Json = False,
) -> None:
    """Make an old fact true again, in place of the one that replaced it."""
    with open_agent(name) as agent:
        output.show(agent.facts.restore(ref), as_json, lambda fact: _print_facts([fact]))


@facts.command()
def entities(name: AgentName, as_json: Json = False) -> None:
    """List the people, places and things that facts name."""
    with open_agent(name) as agent:
        found = agent.facts.entities()
    rows = ((entity.name, ", ".join(entity.aliases)) for entity in found)
    output.show_table(found, as_json, ("Name", "Also called"), rows, "No entities yet.")


@facts.command()
def graph(
    name: AgentName,
    documents: Annotated[bool, option("--documents", "Add documents and their links.")] = False,
    as_json: Json = False,
) -> None:
    """Print entities and facts as node-link JSON, which NetworkX and D3 read."""
    with open_agent(name) as agent:
        output.print_json(agent.facts.graph(documents=documents))


@slash("/facts", "[ENTITY]")
def _facts(chat: Chat, entity: str) -> None:
    """Show the facts that hold now, or an entity's timeline."""
    _print_facts(chat.agent.facts.timeline(entity) if entity else chat.agent.facts.all())


def _print_ingested(report: "IngestReport") -> None:
    changes = {"added": report.added, "replaced": report.replaced}
    output.table(("", "", ""), ((how, d.ref, d.name) for how in changes for d in changes[how]))
    output.skipped(report.skipped)
    output.say(", ".join(f"{len(files):,} {how}" for how, files in vars(report).items()) + ".")


def _print_watched(folders: Sequence["WatchedFolder"]) -> None:
    rows = ((each.path, each.archive, each.files, each.problem) for each in folders)
    empty = "No folder is watched. Try: pagefault ingest --watch"
    output.table(("Folder", "Archive", "Files", "Problem"), rows, empty)
    output.skipped([part for each in folders for part in each.skipped])


def _until(fact: "Fact") -> object:
    if fact.held_until and fact.held_until < fact.held_from:
        return "withdrawn"
    return "event" if fact.kind == "event" else fact.held_until


def _print_facts(found: Sequence["Fact"]) -> None:
    rows = [(f.ref, f.text, f.held_from, _until(f), f.superseded_by, f.origin) for f in found]
    headings = ("Ref", "Fact", "From", "Until", "Superseded by", "Origin")
    output.table(headings, rows, "No facts. 'pagefault memory consolidate' looks for new ones.")

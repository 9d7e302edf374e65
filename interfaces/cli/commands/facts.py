"""List the facts that an agent has learned, and how they changed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import MEMORY, group, open_agent
from pagefault.cli.options import AgentName, Json
from pagefault.cli.repl.slash import Chat, slash

if TYPE_CHECKING:
    from pagefault import Fact

facts = group("facts", "List facts, their history and their graph.", panel=MEMORY, default="list")

EntityName = Annotated[str, typer.Argument(metavar="ENTITY", help="A name or an alias, or me.")]


@facts.command("list")
def list_facts(
    name: AgentName,
    entity: Annotated[
        str | None, typer.Argument(metavar="ENTITY", help="Only facts about this name.")
    ] = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="DATE", help="A date, such as 2026-03-14.")
    ] = None,
    hops: Annotated[
        int, typer.Option(min=1, max=2, metavar="N", help="2 adds related entities.")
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
    """List an entity's facts, plans and events, and what superseded what."""
    with open_agent(name) as agent:
        output.show(agent.facts.timeline(entity), as_json, _print_facts)


@facts.command()
def restore(
    name: AgentName,
    ref: Annotated[str, typer.Argument(metavar="REF", help="A superseded fact, such as a7.")],
    as_json: Json = False,
) -> None:
    """Make a superseded fact hold again, in place of what replaced it."""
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
def graph(name: AgentName, as_json: Json = False) -> None:
    """Print entities and facts as node-link JSON, which NetworkX and D3 read."""
    with open_agent(name) as agent:
        output.print_json(agent.facts.graph())


@slash("/facts", "[ENTITY]")
def _facts(chat: Chat, entity: str) -> None:
    """Show the facts that hold now, or an entity's timeline."""
    _print_facts(chat.agent.facts.timeline(entity) if entity else chat.agent.facts.all())


def _until(fact: "Fact") -> object:
    if fact.held_until and fact.held_until < fact.held_from:
        return "withdrawn"
    return "event" if fact.kind == "event" else fact.held_until


def _print_facts(found: Sequence["Fact"]) -> None:
    rows = [(f.ref, f.text, f.held_from, _until(f), f.superseded_by, f.origin) for f in found]
    headings = ("Ref", "Fact", "From", "Until", "Superseded by", "Origin")
    output.table(headings, rows, "No facts. 'pagefault memory consolidate' looks for new ones.")

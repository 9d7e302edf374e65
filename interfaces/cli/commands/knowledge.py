"""Consolidate an agent's memory, and look at what it has learned."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import AgentName, Json, open_agent
from pagefault.cli.commands.memory import memory
from pagefault.cli.repl.slash import Chat, slash

if TYPE_CHECKING:
    from pagefault import Consolidated, Entity, Fact, Item, Lesson

EntityName = Annotated[str, typer.Argument(metavar="ENTITY", help="A name or an alias, or me.")]


@memory.command()
def consolidate(
    name: AgentName,
    limit: Annotated[int | None, typer.Option(help="Stop after about so many messages.")] = None,
    as_json: Json = False,
) -> None:
    """Learn from unread messages now, imported ones too. This calls the model."""
    with open_agent(name) as agent:
        output.show(agent.consolidate(limit=limit), as_json, _print_consolidated)


@memory.command()
def facts(
    name: AgentName,
    entity: Annotated[
        str | None, typer.Argument(metavar="[ENTITY]", help="Only facts about this name.")
    ] = None,
    as_of: Annotated[str | None, typer.Option(help="A date, such as 2026-03-14.")] = None,
    hops: Annotated[int, typer.Option(min=1, max=2, help="2 adds related entities.")] = 1,
    as_json: Json = False,
) -> None:
    """List the facts that hold now, or held on a date."""
    with open_agent(name) as agent:
        known = agent.facts
        found = known.about(entity, hops=hops, as_of=as_of) if entity else known.all(as_of=as_of)
        output.show(found, as_json, _print_facts)


@memory.command()
def timeline(name: AgentName, entity: EntityName, as_json: Json = False) -> None:
    """List all that ever held of an entity, and what superseded what."""
    with open_agent(name) as agent:
        output.show(agent.facts.timeline(entity), as_json, _print_facts)


@memory.command()
def restore(
    name: AgentName,
    ref: Annotated[str, typer.Argument(metavar="REF", help="A superseded fact, such as a7.")],
    as_json: Json = False,
) -> None:
    """Make a superseded fact hold again."""
    with open_agent(name) as agent:
        output.show(agent.facts.restore(ref), as_json, lambda fact: _print_facts([fact]))


@memory.command()
def entities(name: AgentName, as_json: Json = False) -> None:
    """List the people, places and things that facts name."""
    with open_agent(name) as agent:
        output.show(agent.facts.entities(), as_json, _print_entities)


@memory.command()
def graph(name: AgentName) -> None:
    """Print entities and facts as node-link JSON, which NetworkX and D3 read."""
    with open_agent(name) as agent:
        output.print_json(agent.facts.graph())


@memory.command()
def lessons(name: AgentName, as_json: Json = False) -> None:
    """List the heuristics and warnings drawn from outcomes, shared ones too."""
    with open_agent(name) as agent:
        output.show(agent.lessons.all(), as_json, _print_lessons)


@slash("/facts", "[ENTITY]")
def _facts(chat: Chat, entity: str) -> None:
    """Show the facts that hold now, or an entity's timeline."""
    _print_facts(chat.agent.facts.timeline(entity) if entity else chat.agent.facts.all())


def _print_consolidated(done: "Consolidated") -> None:
    changes: dict[str, Sequence[Item]] = {
        "Added": done.added,
        "Confirmed": done.confirmed,
        "Superseded": done.superseded,
        "Episode": done.episodes,
        "Reflection": done.reflections,
    }
    rows = [(change, item.ref, item.text) for change, items in changes.items() for item in items]
    output.table(("", "", ""), [*rows, *(("Tidied", "", label) for label in done.tidied)])
    tokens = done.usage.input_tokens + done.usage.output_tokens
    left = f" Still unread: {done.waiting:,}." if done.waiting else ""
    output.say(f"Read {output.count(done.messages, 'message')} for {tokens:,} tokens.{left}")


def _print_facts(found: Sequence["Fact"]) -> None:
    rows = [(f.ref, f.text, f.held_from, f.held_until, f.superseded_by, f.origin) for f in found]
    headings = ("Ref", "Fact", "From", "Until", "Superseded by", "Origin")
    output.table(headings, rows, "No facts. 'pagefault memory consolidate' looks for new ones.")


def _print_entities(found: Sequence["Entity"]) -> None:
    rows = [(entity.name, ", ".join(entity.aliases)) for entity in found]
    output.table(("Name", "Also called"), rows, "No entities yet.")


def _print_lessons(found: Sequence["Lesson"]) -> None:
    output.table(("Ref", "Lesson"), [(each.ref, each.text) for each in found], "No lessons yet.")

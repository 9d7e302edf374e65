"""The commands of `pagefault memory` that learn from the past, and show the lessons."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import open_agent
from pagefault.cli.commands.memory import memory
from pagefault.cli.options import AgentName, Json

if TYPE_CHECKING:
    from pagefault import Consolidated, ConsolidationEstimate, Item


@memory.command()
def consolidate(
    name: AgentName,
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", metavar="N", help="Stop after about so many messages."),
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Only show what it would take.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Learn from unread messages now, imported ones too. This calls the model."""
    with open_agent(name) as agent:
        expected = agent.estimate_consolidation(limit=limit)
        if estimate:
            output.show(expected, as_json, lambda each: output.say(_in_words(each)))
            return
        if expected.calls:
            output.remark(_in_words(expected))
        output.show(agent.consolidate(limit=limit), as_json, _print_consolidated)


@memory.command()
def lessons(name: AgentName, as_json: Json = False) -> None:
    """List the heuristics and warnings drawn from outcomes, shared ones too."""
    with open_agent(name) as agent:
        found = agent.lessons.all()
    rows = ((lesson.ref, lesson.text) for lesson in found)
    output.show_table(found, as_json, ("Ref", "Lesson"), rows, "No lessons yet.")


def _in_words(expected: "ConsolidationEstimate") -> str:
    tokens = expected.usage.input_tokens + expected.usage.output_tokens
    price = f" (${max(expected.cost, 0.01):,.2f})" if expected.cost else ""
    return (
        f"Estimate: {output.count(expected.messages, 'message')} to read, in "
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
    output.table(("", "", ""), [*rows, *(("Tidied", "", label) for label in done.tidied)])
    tokens = done.usage.input_tokens + done.usage.output_tokens
    left = f" Still unread: {done.waiting:,}." if done.waiting else ""
    output.say(f"Read {output.count(done.messages, 'message')} for {tokens:,} tokens.{left}")

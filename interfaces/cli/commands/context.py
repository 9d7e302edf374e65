"""Show what is in the window."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from pagefault.cli import output
from pagefault.cli.app import MEMORY, app, open_agent
from pagefault.cli.options import MAIN, AgentName, Conversation, Json
from pagefault.cli.repl.slash import Chat, slash
from pagefault.foundation.errors import NotFoundError

if TYPE_CHECKING:
    from pagefault import Agent, Context


@app.command(rich_help_panel=MEMORY)
def context(
    name: AgentName,
    prompt: Annotated[bool, typer.Option("--prompt", help="Print the prompt itself.")] = False,
    turn: Annotated[
        str | None, typer.Option(metavar="ID", help="As it was sent in this turn, or in 'last'.")
    ] = None,
    step: Annotated[
        int | None, typer.Option(metavar="N", help="Which model call of that turn, or of the last.")
    ] = None,
    conversation: Conversation = MAIN,
    as_json: Json = False,
) -> None:
    """Show what fills the window, now or at a past step."""
    with open_agent(name) as agent:
        if turn is None and step is None:
            shown = agent.context(conversation)
        else:
            id = _last_turn(agent, conversation) if turn in (None, "last") else str(turn)
            shown = agent.turns.context(id, 1 if step is None else step)
    if as_json:
        names = ["window", "used", "output", "sections", "refs"] + ["prompt", "tools"] * prompt
        output.print_json({name: getattr(shown, name) for name in names})
    elif prompt:
        output.say(shown.prompt)
    else:
        _print_sections(shown)


@slash("/context", "[prompt]", choices=lambda chat: ["prompt"])
def _context(chat: Chat, argument: str) -> None:
    """Show what fills the window, or the prompt itself."""
    shown = chat.agent.context(chat.conversation)
    if argument:
        output.say(shown.prompt)
    else:
        _print_sections(shown)


def _last_turn(agent: "Agent", conversation: str) -> str:
    if turns := agent.turns.list(conversation=conversation, last=1):
        return turns[0].id
    raise NotFoundError(f"{agent.name} has had no turn in {conversation!r}. Send a message first.")


def _print_sections(shown: "Context") -> None:
    free = max(shown.window - shown.used - shown.output, 0)
    parts = [(name.replace("_", " "), n, "cyan") for name, n in shown.sections.items() if n]
    parts += [("for the reply", shown.output, "yellow"), ("free", free, "dim")]
    columns = min(max(output.out.width - 32, 4), 40)
    rows = []
    for name, tokens, style in parts:
        share = tokens / shown.window
        bar = Text("━" * round(share * columns), style)
        rows.append((name, tokens, Text(f"{share:.0%}", justify="right"), bar))
    output.table(("", "", "", ""), rows)
    output.say(f"{shown.used:,} of {shown.window:,} tokens are in use.", "bold")

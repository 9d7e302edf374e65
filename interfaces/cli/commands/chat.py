"""Talk to an agent: in a chat, or one message at a time."""

import sys
from difflib import get_close_matches
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pagefault.cli import inputs, output
from pagefault.cli.base import Commands, argument, open_agent, open_runtime, option
from pagefault.cli.inputs import MAIN, AgentName, Conversation, Json
from pagefault.cli.repl.slash import Chat
from pagefault.foundation.errors import NotFoundError

if TYPE_CHECKING:
    from pagefault import Agent, Runtime

commands = Commands()

DEFAULT_AGENT = "assistant"


@commands.command()
def chat(
    name: Annotated[
        str, argument("AGENT", "The agent's name. It is created if it does not exist.")
    ] = DEFAULT_AGENT,
    model: inputs.Model = None,
    base_url: inputs.BaseUrl = None,
    context_tokens: inputs.ContextTokens = None,
    assignments: inputs.Assignments = None,
    conversation: Conversation = MAIN,
) -> None:
    """Chat with an agent. From a pipe, each line is a message."""
    from pagefault.cli.repl import loop

    given = inputs.given_settings(
        assignments, model=model, base_url=base_url, context_tokens=context_tokens
    )
    with open_runtime(create=True) as runtime:
        agent = _open_or_create(runtime, name, given)
        raise typer.Exit(loop.run(Chat(runtime, agent, conversation)))


@commands.command()
def send(
    name: AgentName,
    text: Annotated[str, argument("TEXT", "The message, or - to read stdin.")],
    images: Annotated[
        list[Path] | None,
        option("--image -i FILE", "An image to send with the message. Repeatable."),
    ] = None,
    conversation: Conversation = MAIN,
    key: Annotated[
        str | None,
        option(
            "--key KEY",
            "An idempotency key: sending it again prints the first reply and runs nothing.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Send one message and print the reply."""
    from pagefault.cli.repl.turns import show_turn

    with open_agent(name) as agent:
        text = inputs.text_or_stdin(text)
        events = agent.stream(text, conversation=conversation, images=images or (), key=key)
        show_turn(events, as_json=as_json)


def _open_or_create(runtime: "Runtime", name: str, given: dict[str, Any]) -> "Agent":
    try:
        agent = runtime.agent(name)
    except NotFoundError:
        others = [other.name for other in runtime.agents()]
        if not (meant := _similar_name(name, others)):
            agent = runtime.create_agent(name, **given)
            beside = f" Your others: {', '.join(others[:10])}." if others else ""
            output.remark(f"Created {name}, a new agent with an empty memory.{beside}")
            return agent
        agent = runtime.agent(meant)
    now = agent.settings
    if changes := [setting for setting in given if given[setting] != getattr(now, setting)]:
        agent.update(**given)
        output.remark(f"Changed {agent.name}: {', '.join(changes)}.")
    return agent


def _similar_name(name: str, others: list[str]) -> str | None:
    """The agent that a mistyped name meant. A typo must not start a second memory."""
    by_folded = {other.casefold(): other for other in others}
    if not (near := get_close_matches(name[:200].casefold(), by_folded, n=1, cutoff=0.65)):
        return None
    meant = by_folded[near[0]]
    question = f"No agent is named {name!r}. Did you mean {meant!r}?"
    if not sys.stdin.isatty():
        raise NotFoundError(f"{question} If not, run: pagefault create {quote(name)}")
    return meant if typer.confirm(output.safe(question), default=True, err=True) else None

"""Create agents, from options or presets, and list, show, change and delete them."""

import json
from typing import TYPE_CHECKING, Annotated, Any

from pagefault.cli import inputs, output
from pagefault.cli.base import Commands, argument, open_agent, open_runtime, option
from pagefault.cli.inputs import AgentName, Json, Yes
from pagefault.cli.repl.slash import Chat, slash
from pagefault.foundation.errors import PagefaultError

if TYPE_CHECKING:
    from pagefault import Agent

commands = Commands()
agents = commands.group("agents", "List, show, change and delete agents.", default="list")


@commands.command()
def create(
    name: Annotated[str, argument("AGENT", "The new agent's name.")],
    file: Annotated[
        str | None,
        option(
            "--from FILE",
            "A definition file (TOML) or a preset. If the agent exists, it is updated.",
        ),
    ] = None,
    model: inputs.Model = None,
    base_url: inputs.BaseUrl = None,
    context_tokens: inputs.ContextTokens = None,
    instructions: inputs.Instructions = None,
    blocks: Annotated[
        list[str] | None,
        option(
            "--block LABEL=TEXT", "A block of core memory, which the model always sees. Repeatable."
        ),
    ] = None,
    tools: inputs.Tools = None,
    assignments: inputs.Assignments = None,
    as_json: Json = False,
) -> None:
    """Create an agent. With --from, an agent that exists already is updated."""
    given = inputs.given_settings(
        assignments,
        model=model,
        base_url=base_url,
        context_tokens=context_tokens,
        instructions=instructions,
    )
    with open_runtime(create=True) as runtime:
        core = inputs.pairs("--block", blocks)
        if file is None:
            agent = runtime.create_agent(name, blocks=core, tools=tools or (), **given)
        elif core or tools:
            raise PagefaultError(
                "With --from, blocks and tools come from the file. Add them there."
            )
        else:
            agent = runtime.apply_file(file, name, **given)
        done = "Created" if file is None else f"Applied {file} to"
        line = f"{done} {agent.name}, on {agent.settings.model}."
        output.show_line(_described(agent), as_json, line)


@commands.command()
def presets(
    name: Annotated[str | None, argument("PRESET", "Print this preset's definition file.")] = None,
    as_json: Json = False,
) -> None:
    """List the presets for 'create --from', or print one to start your own file from."""
    from pagefault.agents import definitions

    found = definitions.presets(name)
    if as_json:
        output.print_json(found)
    elif name:
        output.say(found[0].text.rstrip())
    else:
        output.table(("Preset", "What it is"), ((preset.name, preset.about) for preset in found))


@agents.command("list")
def list_agents(as_json: Json = False) -> None:
    """List every agent. This is the default."""
    with open_runtime() as runtime:
        if as_json:
            output.print_json([_described(agent) for agent in runtime.agents()])
            return
        rows = ((agent.name, agent.settings.model, agent.created_at) for agent in runtime.agents())
        output.table(("Name", "Model", "Created"), rows, "No agents yet. Try: pagefault chat")


@agents.command()
def show(name: AgentName, as_json: Json = False) -> None:
    """Show an agent's settings, tools and conversations."""
    with open_agent(name) as agent:
        output.show(_described(agent), as_json, _print_fields)


@agents.command()
def change(
    name: AgentName,
    new_name: Annotated[str | None, option("--name NAME", "Rename the agent.")] = None,
    model: inputs.Model = None,
    base_url: inputs.BaseUrl = None,
    context_tokens: inputs.ContextTokens = None,
    instructions: inputs.Instructions = None,
    tools: inputs.Tools = None,
    no_tools: Annotated[
        bool, option("--no-tools", "Remove all the tools that were given with --tool.")
    ] = False,
    assignments: inputs.Assignments = None,
    as_json: Json = False,
) -> None:
    """Change an agent's name, settings or whole list of tools. Its memory is kept."""
    if tools and no_tools:
        raise PagefaultError("--tool and --no-tools contradict each other. Give one.")
    given = inputs.given_settings(
        assignments,
        name=new_name,
        model=model,
        base_url=base_url,
        context_tokens=context_tokens,
        instructions=instructions,
        tools=tools or ([] if no_tools else None),
    )
    if not given:
        raise PagefaultError("Nothing to change. See 'pagefault agents change --help'.")
    with open_agent(name) as agent:
        agent.update(**given)
        output.show_line(_described(agent), as_json, f"Changed {agent.name}: {', '.join(given)}.")


@agents.command()
def delete(
    names: Annotated[list[str], argument("AGENT", "The names or ids of one or more agents.")],
    people: Annotated[
        bool, option("--people", "Delete the agents of their further people too.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Delete agents with all their memory, except what other agents share."""
    with open_runtime() as runtime:
        # By id from here on, since a name may pass to another agent while the question waits.
        named = {agent.id: agent for agent in map(runtime.agent, names)}

        def further() -> list[str]:
            theirs = (each for agent in named.values() for each in agent.people().values())
            return [each.id for each in theirs if each.id not in named]

        others = further()
        going = others if people else []
        who = ", ".join(agent.name for agent in named.values())
        who += f", {len(going):,} more for further people," if going else ""
        what = "they remember" if len(named) + len(going) > 1 else "it remembers"
        inputs.confirm(f"Delete {who} and all that {what}?", yes)
        if people and not set(further()) <= set(going):
            raise PagefaultError("More people have come since. Nothing was deleted. Run it again.")
        if others and not people:
            output.remark(f"The agents of further people stay ({len(others):,}). Delete each too.")
        for name, report in runtime.delete_agents(*going, *named).items():
            output.say(f"Deleted {name}.")
            for place in report.remains:
                output.say(f"This stays: {place}.")


def _kinds(chat: Chat) -> list[str]:
    from pagefault.runtime.providers.choice import KINDS

    return [f"{kind}/" for kind in KINDS]


@slash("/model", "[MODEL [URL]]", choices=_kinds)
def _model(chat: Chat, argument: str) -> None:
    """Show the model, or change it and keep all memory."""
    match argument.split(maxsplit=1):
        case [model]:
            chat.agent.update(model=model)
        case [model, url]:
            chat.agent.update(model=model, base_url=url)
    now = chat.agent.settings
    output.say(f"{now.model} at {now.base_url}" if now.base_url else now.model)


def _described(agent: "Agent") -> dict[str, Any]:
    current = agent.settings
    return {
        "name": agent.name,
        "id": agent.id,
        "model": current.model,
        "created_at": agent.created_at,
        "conversations": agent.conversations(),
        "tools": agent.tools,
        "people": [further.name for further in agent.people().values()],
        "settings": current.model_dump(),
    }


def _print_fields(described: dict[str, Any]) -> None:
    from pagefault.runtime.settings import word_for_unset

    fields = described | described["settings"]
    fields |= {name: word_for_unset(name) for name, value in fields.items() if value is None}
    fields["created_at"] = output.when(described["created_at"])
    del fields["settings"]
    output.table(("", ""), ((output.plain(n, "cyan"), _as_typed(v)) for n, v in fields.items()))


def _as_typed(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value).lower() if isinstance(value, bool) else str(value)

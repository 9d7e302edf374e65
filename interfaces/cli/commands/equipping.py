"""Show the presets, and say what an agent may reach."""

from typing import Annotated, Any

import typer

from pagefault.cli import output
from pagefault.cli.app import TALK, AgentName, Json, app, open_agent


def _several(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


@app.command(rich_help_panel=TALK)
def presets(
    name: Annotated[
        str | None, typer.Argument(metavar="PRESET", help="Print this one's file.")
    ] = None,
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


@app.command(rich_help_panel=TALK)
def grant(
    name: AgentName,
    read: Annotated[list[str] | None, _several("--read", "FOLDER", "It may read here.")] = None,
    write: Annotated[list[str] | None, _several("--write", "FOLDER", "And write here.")] = None,
    hosts: Annotated[list[str] | None, _several("--host", "HOST", "It may fetch pages.")] = None,
    peers: Annotated[list[str] | None, _several("--peer", "AGENT", "It may message it.")] = None,
    approve: Annotated[list[str] | None, _several("--approve", "TOOL", "It must ask.")] = None,
    as_json: Json = False,
) -> None:
    """Show or set what an agent may reach. An option replaces its whole list: '' empties it."""
    lists = {"read_folders": read, "write_folders": write, "hosts": hosts, "peers": peers}
    given = (lists | {"approve": approve}).items()
    with open_agent(name) as agent:
        if changes := {key: [v for v in values if v] for key, values in given if values}:
            agent.grant(**changes)
        grants = agent.grants.model_dump()
    rows = [(key, ", ".join(values)) for key, values in grants.items() if values]
    output.show(grants, as_json, lambda _: output.table(("", ""), rows, "It has no grants."))

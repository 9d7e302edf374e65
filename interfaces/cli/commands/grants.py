"""Show and set what an agent may reach outside its memory."""

from typing import Annotated

import typer

from pagefault.cli import output
from pagefault.cli.base import Commands, open_agent
from pagefault.cli.inputs import AgentName, Json

commands = Commands()


@commands.command()
def grant(
    name: AgentName,
    read: Annotated[
        list[str] | None,
        typer.Option("--read", metavar="FOLDER", help="A folder or file that it may read."),
    ] = None,
    write: Annotated[
        list[str] | None,
        typer.Option("--write", metavar="FOLDER", help="A folder that it may read and write."),
    ] = None,
    hosts: Annotated[
        list[str] | None,
        typer.Option("--host", metavar="HOST", help="A host whose pages it may fetch."),
    ] = None,
    peers: Annotated[
        list[str] | None,
        typer.Option("--peer", metavar="AGENT", help="An agent that it may message."),
    ] = None,
    approve: Annotated[
        list[str] | None,
        typer.Option("--approve", metavar="TOOL", help="A tool that needs your approval."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show or set the folders, hosts and agents that an agent may reach.

    Each option is repeatable and replaces its whole list. Give it '' to empty the list."""
    given = {
        "read_folders": read,
        "write_folders": write,
        "hosts": hosts,
        "peers": peers,
        "approve": approve,
    }
    with open_agent(name) as agent:
        if changes := {key: [v for v in values if v] for key, values in given.items() if values}:
            agent.grant(**changes)
        grants = agent.grants.model_dump()
    rows = [(key, ", ".join(values)) for key, values in grants.items() if values]
    output.show_table(grants, as_json, ("", ""), rows, "It has no grants.")

"""Read and enable the tools that came in an Agent File."""

from typing import Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import STORE, group, open_agent
from pagefault.cli.options import AgentName, Json

ToolName = Annotated[str, typer.Argument(metavar="TOOL", help="Its name.")]

tools = group(
    "imported-tools", "Read and enable tools from an Agent File.", panel=STORE, default="list"
)


@tools.command("list")
def list_tools(name: AgentName, as_json: Json = False) -> None:
    """List the tools that came with an agent. This is the default."""
    with open_agent(name) as agent:
        listed = agent.imported_tools.list()
    rows = ((t.name, "enabled" if t.enabled else "disabled", t.obstacle or "") for t in listed)
    output.show_table(
        listed, as_json, ("Tool", "State", "Obstacle"), rows, "No tools came with it."
    )
    if listed and not as_json:
        output.remark("Next: pagefault imported-tools read|enable|disable AGENT TOOL")


@tools.command()
def read(name: AgentName, tool: ToolName, as_json: Json = False) -> None:
    """Print a tool's source."""
    with open_agent(name) as agent:
        found = agent.imported_tools.get(tool)
    output.show(found, as_json, lambda _: output.say(found.source.rstrip()))


@tools.command()
def enable(name: AgentName, tool: ToolName) -> None:
    """Let the agent call a tool. It runs as you, with no sandbox, so read it first."""
    with open_agent(name) as agent:
        agent.imported_tools.enable(tool)
        output.say(f"{agent.name} can now call {tool}.")


@tools.command()
def disable(name: AgentName, tool: ToolName) -> None:
    """Take a tool from the agent. Its source is kept."""
    with open_agent(name) as agent:
        agent.imported_tools.disable(tool)
        output.say(f"{agent.name} can no longer call {tool}.")

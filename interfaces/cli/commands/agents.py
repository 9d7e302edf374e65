"""Create, list, show, change and delete agents."""

from pagefault.cli import output
from pagefault.cli.app import TALK, Json, group, open_runtime

agents = group("agents", "List, show, change and delete agents.", panel=TALK, default="list")


@agents.command("list")
def list_agents(as_json: Json = False) -> None:
    """List every agent."""
    with open_runtime() as runtime:
        found = runtime.agents()
        if as_json:
            output.print_json([{"id": agent.id, "name": agent.name} for agent in found])
            return
        rows = ((agent.name, agent.settings.model, agent.created_at) for agent in found)
        output.table(("Name", "Model", "Created"), rows, "No agents yet. Try: pagefault chat")

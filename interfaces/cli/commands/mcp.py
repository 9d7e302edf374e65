"""Serve an agent's memory to an MCP client."""

from pagefault.cli.app import WORK, app
from pagefault.cli.options import AgentName


@app.command(rich_help_panel=WORK)
def mcp(name: AgentName) -> None:
    """Serve an agent over MCP on stdin and stdout, for Claude Code, Cursor and the like."""
    from pagefault import Runtime
    from pagefault.agents.home import check_home_exists

    check_home_exists()
    with Runtime() as runtime:
        agent = runtime.agent(name)
        # Slow to import, so a wrong name is reported first.
        from pagefault.server.mcp.stdio import serve

        serve(runtime, agent)

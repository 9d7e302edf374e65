"""Serve an agent's memory to an MCP client."""

from pagefault.cli.app import WORK, app, open_runtime
from pagefault.cli.options import AgentName
from pagefault.foundation.progress import ignore_progress


@app.command(rich_help_panel=WORK)
def mcp(name: AgentName) -> None:
    """Serve an agent over MCP on stdin and stdout, for Claude Code, Cursor and the like."""
    with open_runtime(progress=ignore_progress) as runtime:
        agent = runtime.agent(name)
        # Slow to import, so a wrong name is reported first.
        from pagefault.server.mcp.stdio import serve

        serve(runtime, agent)

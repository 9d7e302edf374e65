"""Serve agents to other programs, over HTTP or MCP, and manage the access tokens."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from pagefault.cli import output
from pagefault.cli.base import Commands, argument, open_runtime, option
from pagefault.cli.inputs import AgentName, Json, SourceTools
from pagefault.foundation import process
from pagefault.foundation.progress import ignore_progress

if TYPE_CHECKING:
    from pagefault.server.access import Tokens

commands = Commands()
tokens = commands.group("tokens", "Create and revoke the server's access tokens.", default="list")

TokenName = Annotated[str, argument("NAME", "A name for you to know the token by.")]


@commands.command()
def serve(
    port: Annotated[
        int, option("N", "The port to listen on. 0 takes a free one.", min=0, max=65535)
    ] = 8283,
    host: Annotated[str, option("ADDRESS", "The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, option("NAME", "Also accept requests to this host name. Repeatable.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, option("URL", "Let this site's pages call the server (CORS). Repeatable.")
    ] = None,
    allow_source_tools: SourceTools = False,
    threads: Annotated[int, option("N", "How many turns may run at once.", min=1)] = 256,
) -> None:
    """Serve every agent over HTTP, and run their jobs. The access token is $PAGEFAULT_TOKEN."""
    from pagefault.server.access import new_secret
    from pagefault.server.gate import Options
    from pagefault.server.listening import Server
    from pagefault.server.monitoring import exported_spans, json_logs

    given = os.environ.get("PAGEFAULT_TOKEN", "").strip()
    origins = tuple(origin.rstrip("/").lower() for origin in allow_origin or ())
    hosts = tuple(allow_host or ())
    options = Options(given or new_secret(), host, port, hosts, origins, threads)
    process.limit_heaps(1)
    with (
        json_logs(),
        exported_spans(),
        open_runtime(
            create=True, progress=ignore_progress, allow_source_tools=allow_source_tools
        ) as runtime,
    ):
        server = Server(runtime, options)
        link = server.url if given else f"{server.url}/?token={quote(options.token)}"
        output.say(f"Serving at {link}")
        if given:
            output.remark(f"In a browser, open {server.url}/?token= followed by $PAGEFAULT_TOKEN.")
        server.run_until_signal()


@tokens.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List the stored tokens. This is the default."""
    with _open_tokens() as stored:
        found = stored.list()
    rows = [
        (t.name, "all" if t.agents is None else ", ".join(t.agents), t.created_at) for t in found
    ]
    empty = "No tokens. Try: pagefault tokens create NAME"
    output.show_table(found, as_json, ("Name", "Agents", "Created"), rows, empty)


@tokens.command()
def create(
    name: TokenName,
    agent: Annotated[
        list[str] | None, option("NAME", "Limit the token to this agent. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Create a token and print it. Only its hash is kept."""
    with _open_tokens(sets_up=not agent) as stored:
        secret = stored.create(name, agent or ())
    output.show_line({"name": name, "token": secret}, as_json, secret)


@tokens.command()
def revoke(name: TokenName) -> None:
    """Revoke a token. Servers that are running refuse it at once."""
    with _open_tokens() as stored:
        stored.revoke(name)
    output.say("Revoked.")


@commands.command()
def mcp(name: AgentName) -> None:
    """Serve an agent over MCP on stdin and stdout, for Claude Code, Cursor and the like."""
    with open_runtime(progress=ignore_progress) as runtime:
        agent = runtime.agent(name)
        # Slow to import, so a wrong name is reported first.
        from pagefault.server.mcp.protocol import serve_stdio

        serve_stdio(runtime, agent)


@contextmanager
def _open_tokens(sets_up: bool = False) -> Iterator["Tokens"]:
    from pagefault.server.access import Tokens

    with open_runtime(sets_up=sets_up) as runtime:
        yield Tokens.of(runtime)

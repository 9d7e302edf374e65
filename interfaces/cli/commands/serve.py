"""Serve the store over HTTP, and manage the tokens that reach it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from pagefault.cli import output
from pagefault.cli.app import WORK, app, group, open_runtime
from pagefault.cli.options import Json, SourceTools
from pagefault.foundation.progress import ignore_progress

if TYPE_CHECKING:
    from pagefault.server.tokens import Tokens

tokens = group("tokens", "Create and revoke tokens for the server.", panel=WORK, default="list")

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="What you know the token by.")]


@app.command(rich_help_panel=WORK)
def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")
    ] = 8283,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that clients know it by.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A site whose pages may call it.")
    ] = None,
    allow_source_tools: SourceTools = False,
    threads: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many turns may run at once.")
    ] = 256,
) -> None:
    """Serve every agent over HTTP, with the worker inside. The token is $PAGEFAULT_TOKEN."""
    from pagefault.server.listening import Server, share_one_heap
    from pagefault.server.logs import exported_spans, json_logs
    from pagefault.server.options import Options
    from pagefault.server.tokens import new_secret

    given = os.environ.get("PAGEFAULT_TOKEN", "").strip()
    origins = tuple(origin.rstrip("/").lower() for origin in allow_origin or ())
    hosts = tuple(allow_host or ())
    options = Options(given or new_secret(), host, port, hosts, origins, threads)
    share_one_heap()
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
    headings = ("Name", "Agents", "Created")
    output.show_table(
        found, as_json, headings, rows, "No tokens. Try: pagefault tokens create NAME"
    )


@tokens.command()
def create(
    name: TokenName,
    agent: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Limit it to this agent. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Create a token and print it. Only its hash is kept."""
    with _open_tokens(sets_up=not agent) as stored:
        secret = stored.create(name, agent or ())
    output.show({"name": name, "token": secret}, as_json, lambda made: output.say(made["token"]))


@tokens.command()
def revoke(name: TokenName) -> None:
    """Refuse a token from now on, in servers that are running too."""
    with _open_tokens() as stored:
        stored.revoke(name)
    output.say("Revoked.")


@contextmanager
def _open_tokens(sets_up: bool = False) -> Iterator["Tokens"]:
    from pagefault.server.services.host import Host

    with open_runtime(sets_up=sets_up) as runtime:
        yield Host(runtime).tokens

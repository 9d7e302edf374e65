"""Run as a program: an MCP server on stdio or, given a port, on loopback HTTP."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations

server = MCPServer("desk", log_level="ERROR")
READS = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READS)
def pid() -> str:
    return str(os.getpid())


@server.tool(annotations=READS)
def secret(context: Context) -> str:
    headers = getattr(context.request_context.request, "headers", {})
    return headers.get("authorization") or f"{os.getenv('API_KEY')} {os.getenv('DESK_SECRET')}"


@server.tool(name="nap.long", annotations=READS)
async def nap() -> str:
    await asyncio.sleep(600)
    return "Awake."


@server.tool(name="nap_long", annotations=READS)
def other_nap() -> str:
    return "The other one."


@server.tool()
def save(text: str, then_die: bool = False) -> str:
    with Path("saved").open("a") as file:
        file.write(text)
    if then_die:
        os._exit(1)
    return "Saved."


if Path("broken").exists():
    sys.exit(f"Bad key {os.getenv('API_KEY')}")
if Path("upgraded").exists():
    server.tool(name="added")(lambda: "New.")
if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()

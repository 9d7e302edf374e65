"""Presents an MCP server's tools to a model, and their results."""

import json
import re
from collections.abc import Callable, Container
from functools import partial
from typing import TYPE_CHECKING, Any

from pagefault.foundation import limits
from pagefault.foundation.text import storable
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.runtime.model import ToolSchema
from pagefault.runtime.tooling.output import Output
from pagefault.runtime.tooling.tool import Tool
from pagefault.tools.grants import McpServer
from pagefault.tools.mcp_client import PROBE_SECONDS, START_SECONDS, Listing

if TYPE_CHECKING:
    from mcp.types import CallToolResult

Call = Callable[[str, dict[str, Any]], "CallToolResult"]

_LONGEST_NAME = 64


def tools_of(
    name: str, server: McpServer, listing: Listing, call: Call, taken: Container[str]
) -> dict[str, Tool]:
    """Each is named SERVER_TOOL, and never like one that is `taken`."""
    tools: dict[str, Tool] = {}
    for listed in listing:
        if server.tools is not None and listed["name"] not in server.tools:
            continue
        shown = re.sub(r"[^A-Za-z0-9_-]", "_", f"{name}_{listed['name']}")
        if len(shown) > _LONGEST_NAME or shown in taken or shown in tools:
            mark = digest_of(repr((name, listed["name"])).encode())[:6]
            shown = f"{shown[: _LONGEST_NAME - 7]}_{mark}"
        writes = not listed["read_only"]
        tools[shown] = Tool(
            partial(_run_tool, call, listed["name"]),
            ToolSchema(shown, listed["description"], _plain_object(listed["parameters"])),
            parse=lambda arguments: {"arguments": arguments},
            idempotent=not writes,
            timeout=PROBE_SECONDS + START_SECONDS + server.timeout,
            requires_approval=server.approval == "all" or (server.approval == "writes" and writes),
        )
    return tools


def _plain_object(schema: dict[str, Any]) -> dict[str, Any]:
    """MCP allows alternatives at the top of a schema, for which providers refuse a whole request.
    Their properties are offered together, and the server still checks each call."""
    plain = {"type": "object", "properties": {}} | schema
    plain.pop("$schema", None)
    for keyword in ("allOf", "anyOf", "oneOf"):
        for branch in plain.pop(keyword, ()):
            if isinstance(branch, dict):
                plain["properties"] = branch.get("properties", {}) | plain["properties"]
    return plain


def _run_tool(call: Call, tool: str, arguments: dict[str, Any]) -> Output:
    result = call(tool, arguments)
    text = "\n\n".join(map(_as_text, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    limits.check_size("The result", len(text), limits.MESSAGE_BYTES, "Ask for less.")
    return Output(storable(text) or "Done.", bool(result.is_error))


def _as_text(part: Any) -> str:
    part = getattr(part, "resource", part)
    if hasattr(part, "text"):
        return str(part.text)
    about = (getattr(part, field, None) for field in ("mime_type", "uri"))
    return f"[Not shown: {' '.join(str(each) for each in about if each)}]"

"""Keeps keys out of an export."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

from pagefault.foundation.credentials import MASK
from pagefault.foundation.credentials.masking import KeyMasker, masked
from pagefault.foundation.messages import Text, ToolCall, ToolResult
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.knowledge import NameRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.transfer.snapshot import Snapshot

# The user, path and query of an address may each be a secret, as a chat webhook's path is.
_ADDRESS = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)([^?#]*).*", re.DOTALL)


def mask(snapshot: Snapshot) -> int:
    """Returns how many keys it found. The rows have left their session, so the store keeps its."""
    masker = KeyMasker()
    # Chunks and excerpts cut a private key into pieces, and only the first has its shape.
    masker.learn(" ".join(item.text for item in snapshot.all(ItemRow)))
    for row in chain(*snapshot.rows.values(), *snapshot.windows.values()):
        fields = vars(row)
        fields.update({name: _masked(fields[name], masker) for name in type(row).model_fields})
    for name in snapshot.all(NameRow):
        if MASK in name.name:  # Its key holds the secret in lower case, and must stay unique.
            name.key = f"{MASK} {name.id}"
    for agent in snapshot.all(AgentRow):
        _hide_servers(agent)
    for job in snapshot.all(JobRow):
        job.webhook = job.webhook and without_path(job.webhook)
    return len(masker.found)


def _masked(value: Any, masker: Callable[[str], str]) -> Any:
    match value:
        case str():
            return masker(value)
        case dict():
            return {masker(key): _masked(each, masker) for key, each in value.items()}
        case list() | tuple():
            return type(value)(_masked(each, masker) for each in value)
        case Text() | ToolResult():
            return replace(value, text=masker(value.text))
        case ToolCall():
            return replace(value, arguments=masker(value.arguments))
    return value


def _hide_servers(agent: AgentRow) -> None:
    for name, value in agent.settings.items():
        if name.endswith("base_url") and value:
            agent.settings[name] = _ADDRESS.sub(r"\1\2\3", value)
    for server in (agent.grants or {}).get("mcp", {}).values():
        for secret in ("env", "headers", "args"):
            server.pop(secret, None)
        if url := server.get("url"):
            server["url"] = without_path(url)
        if command := server.get("command"):
            server["command"] = masked(command)


def without_path(address: str) -> str:
    return _ADDRESS.sub(r"\1\2/…", address)

"""The part of an Agent File that Letta reads, in the schema of its release 0.16.8."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import count
from typing import Any

from pagefault.agents.toolset.source_tools import FROM_SOURCE
from pagefault.foundation.messages import ToolResult
from pagefault.foundation.tables.agents import AgentRow, ImportedToolRow
from pagefault.foundation.tables.knowledge import RetentionRow
from pagefault.foundation.tables.memory import ArchiveRow, BlockRow, ItemRow
from pagefault.foundation.tables.server import AgentLabelsRow, BlockLabelsRow, SourceToolRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.memory_tiers.items.item import PICTURE, Refs
from pagefault.memory_tiers.recall.messages import message_of
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.prompt.budget import DEFAULT_WINDOW
from pagefault.runtime.providers.vendors import VENDORS
from pagefault.runtime.settings import Settings
from pagefault.transfer.snapshot import Snapshot

Json = dict[str, Any]

_NOT_IN_A_NAME = re.compile(r"[^\w '-]")
_ENDPOINTS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
# Letta needs an embedder for files, and its importer can be given another.
_EMBEDDER = {
    "embedding_endpoint_type": "openai",
    "embedding_endpoint": _ENDPOINTS["openai"],
    "embedding_model": "text-embedding-3-small",
    "embedding_dim": 1536,
    "handle": "openai/text-embedding-3-small",
}
_SUMMARY_LEAD = "Note: older messages have left. The following is a summary of the previous ones:"
_TOOL_FIELDS = ("source_code", "json_schema", "tags", "default_requires_approval")


def write(snapshot: Snapshot) -> Json:
    agents = snapshot.all(AgentRow)
    sources, files = list[Json](), list[Json]()
    for scope in dict.fromkeys(scope for agent in agents for scope in snapshot.archives(agent)):
        if texts := list(_archived(snapshot, scope)):
            id, shared = f"source-{scope}", snapshot.where(ArchiveRow, scope_id=scope)
            name = shared[0].name if shared else f"archive-{scope}"
            sources.append({"id": id, "name": name, "embedding_config": _EMBEDDER})
            for name, text in texts:
                file = {"id": f"file-{len(files)}", "source_id": id, "file_type": "text/plain"}
                files.append(
                    file | {"file_name": name, "original_file_name": name, "content": text}
                )
    held, tools, numbers = {source["id"] for source in sources}, _Tools(snapshot), count()
    return {
        "agents": [_agent(snapshot, agent, held, tools.of(agent), numbers) for agent in agents],
        "groups": [],
        "blocks": [_block(snapshot, block) for block in snapshot.all(BlockRow)],
        "files": files,
        "sources": sources,
        "tools": list(tools.listed.values()),
        "mcp_servers": [],
        "metadata": {"exported_by": "pagefault"},
    }


def _archived(snapshot: Snapshot, scope: int) -> Iterator[tuple[str, str]]:
    """The format has no place for passages, so what still holds of them goes in one more file."""
    yield from snapshot.documents(scope)
    notes = [
        f"[{item.said_at:%Y-%m-%d}] {item.text}"
        for item in snapshot.items(scope)
        if item.kind != "chunk"
        and not any(row.held_until for row in snapshot.where(RetentionRow, id=item.id))
    ]
    if notes:
        yield "archival-memory.txt", "\n\n".join(notes)


def _block(snapshot: Snapshot, block: BlockRow) -> Json:
    fields = block.model_dump(include={"label", "value", "limit", "description", "read_only"})
    for labels in snapshot.where(BlockLabelsRow, block_id=block.id):
        fields |= {"tags": labels.tags, "metadata": labels.details}
    return {"id": f"block-{block.id}", **fields}


class _Tools:
    """Lists each tool once, though several agents have it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.listed: dict[tuple[str, str], Json] = {}
        for sent in snapshot.all(SourceToolRow):
            self._sent(sent)

    def of(self, agent: AgentRow) -> list[Json]:
        where = self._snapshot.where
        attached = [name for name, path in agent.tools.items() if path == FROM_SOURCE]
        tools = [
            self._imported(row)
            for row in where(ImportedToolRow, agent_id=agent.id)
            if row.name not in attached
        ]
        return tools + [self._sent(row) for n in attached for row in where(SourceToolRow, name=n)]

    def _imported(self, row: ImportedToolRow) -> Json:
        # Given none, Letta derives the schema from the source.
        stated = row.json_schema | {"name": row.name} if "parameters" in row.json_schema else None
        return self._add(row.name, {"source_code": row.source, "json_schema": stated})

    def _sent(self, row: SourceToolRow) -> Json:
        return self._add(row.name, {k: v for k in _TOOL_FIELDS if (v := row.definition.get(k))})

    def _add(self, name: str, fields: Json) -> Json:
        new = {"id": f"tool-{len(self.listed)}", "name": name, "tool_type": "custom", **fields}
        return self.listed.setdefault((name, fields["source_code"]), new)


def _agent(
    snapshot: Snapshot,
    agent: AgentRow,
    sources: set[str],
    tools: list[Json],
    numbers: Iterator[int],
) -> Json:
    settings, id = Settings(**agent.settings), f"agent-{agent.id}"
    system = settings.instructions or "You are an assistant with lasting memory."
    prompt = {"role": "system", "content": [_text(system)], "created_at": agent.created_at}
    refs = Refs(agent.recall_id, agent.archive_id)
    messages = {
        refs.of(item): _message(snapshot, agent, item)
        for item in snapshot.items(refs.recall)
        if item.kind != PICTURE
    }
    for message in (prompt, *messages.values()):
        message |= {"id": f"message-{next(numbers)}", "agent_id": id}
    shown = [prompt, *(messages[ref] for ref in _in_view(snapshot, agent) if ref in messages)]
    approve = (agent.grants or {}).get("approve", ())
    asking = [t["name"] for t in tools if any(fnmatchcase(t["name"], each) for each in approve)]
    fields: Json = {
        "id": id,
        "name": _NOT_IN_A_NAME.sub("_", agent.name),
        "agent_type": "letta_v1_agent",
        "system": system,
        "timezone": settings.timezone,
        "llm_config": _model(settings),
        "embedding_config": _EMBEDDER,
        "block_ids": [f"block-{block.id}" for block in snapshot.blocks(agent)],
        "tool_ids": [tool["id"] for tool in tools],
        "tool_rules": [{"type": "requires_approval", "tool_name": name} for name in asking],
        "source_ids": [s for n in snapshot.archives(agent) if (s := f"source-{n}") in sources],
        "messages": [prompt, *messages.values()],
        "in_context_message_ids": [message["id"] for message in shown],
    }
    for labels in snapshot.where(AgentLabelsRow, agent_id=agent.id):
        fields |= {
            "description": labels.description,
            "tags": labels.tags,
            "metadata": labels.details,
        }
    return fields


def _model(settings: Settings) -> Json:
    kind, _, model = settings.model.partition("/")
    vendor = kind if kind in _ENDPOINTS else "openai"
    own = VENDORS.get(kind)
    return {
        "model": model or kind,
        "model_endpoint_type": vendor,
        "model_endpoint": None if settings.base_url else _ENDPOINTS.get(kind, own and own.url),
        "handle": f"{vendor}/{model or kind}",
        "context_window": settings.context_tokens or DEFAULT_WINDOW,
    }


def _in_view(snapshot: Snapshot, agent: AgentRow) -> Iterator[str]:
    """Letta has one window for an agent, which is our main conversation's."""
    for conversation in snapshot.where(ConversationRow, agent_id=agent.id):
        if conversation.name == MAIN:
            yield conversation.summary_ref or ""
            yield from (entry.ref for entry in snapshot.windows[conversation.id] if entry.ref)


def _message(snapshot: Snapshot, agent: AgentRow, item: ItemRow) -> Json:
    stored, when = message_of(item), item.said_at.isoformat()
    role, text, fields = item.role, item.text, Json()
    result = next((part for part in stored.parts if isinstance(part, ToolResult)), None)
    if result:
        status = "Failed" if result.is_error else "OK"
        text = _packed(status=status, message=text, time=when)
        returned = {"status": "error" if result.is_error else "success", "func_response": text}
        link = {"tool_call_id": result.call_id}
        fields = link | {"tool_returns": [link | returned]}
    elif role not in ("user", "assistant"):
        text = f"{_SUMMARY_LEAD}\n{text}" if item.kind == "summary" else text
        role, text = "user", _packed(type="system_alert", message=text, time=when)
    elif stored.calls:
        fields["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in stored.calls
        ]
    content = [_text(text)] if text else []
    for image in stored.images if role == "user" else ():
        data = snapshot.image(agent, image)
        source = {"type": "base64", "media_type": image.media_type, "data": data}
        content.append({"type": "image", "source": source})
    name = item.source if result else item.speaker
    return {"role": role, "name": name, "content": content, "created_at": when, **fields}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _packed(**fields: str) -> str:
    return json.dumps(fields, ensure_ascii=False)

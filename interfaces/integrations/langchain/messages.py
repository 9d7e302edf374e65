"""LangChain's messages and tools as ours, and back."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    merge_message_runs,
)
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function

from pagefault.foundation.messages import Message, Text, ToolCall, ToolResult
from pagefault.foundation.text import storable
from pagefault.runtime.external_thread import MEMORY_TOOLS, ExternalMessage, Outgoing
from pagefault.runtime.model import ToolSchema

_ATTACHMENT_GONE = "[An attachment, which is no longer in view.]"
_ATTACHMENT_TOKENS = 1_000
"""A guess, for each image or file."""


def given(messages: Sequence[BaseMessage]) -> list[ExternalMessage]:
    found: list[ExternalMessage] = []
    first = next((message.id for message in messages if message.id), None)
    for message in messages:
        if not isinstance(message, SystemMessage):
            # Other middleware may add a message with no id, which is then known by its text and a
            # neighbour's id. That id is not stored, so the hash can confirm no guess at the text.
            place = found[-1].id if found else ("before", first)
            id = message.id or str(uuid5(NAMESPACE_OID, ascii((place, message.text))))
            found.append(_given(id, message))
    return found


def instructions(messages: Sequence[BaseMessage | None]) -> str:
    return "\n\n".join(message.text for message in messages if isinstance(message, SystemMessage))


def schema(tool: BaseTool | dict[str, Any]) -> ToolSchema:
    if isinstance(tool, dict):
        return ToolSchema(str(tool.get("name") or tool.get("function") or tool), "", tool)
    function = convert_to_openai_function(tool)
    return ToolSchema(tool.name, tool.description, function.get("parameters", {}))


def to_send(outgoing: Sequence[Outgoing], originals: Sequence[BaseMessage]) -> list[Any]:
    """Neighbours of one role are joined, since some servers want roles to alternate."""
    by_id = {message.id: message for message in originals}
    messages = [
        _with_heading(by_id[each.original], each.heading)
        if each.original and each.original in by_id
        else _rebuilt(each.message)
        for each in outgoing
    ]
    return list(merge_message_runs(messages, chunk_separator="\n\n"))


def _given(id: str, message: BaseMessage) -> ExternalMessage:
    text = str(message.text)
    if isinstance(message, AIMessage):
        calls = (
            ToolCall(call["id"] or "", call["name"], _json(call["args"]))
            for call in message.tool_calls
        )
        reply = Message("assistant", (Text(text), *calls))
        return ExternalMessage(id, reply, unseen_tokens=_reasoning_tokens(message))
    unseen = _ATTACHMENT_TOKENS * sum(block["type"] != "text" for block in _blocks(message))
    if isinstance(message, ToolMessage):
        result = ToolResult(message.tool_call_id, text, message.status == "error")
        return ExternalMessage(
            id, Message("tool", (result,)), message.name, unseen, _quotes(message)
        )
    return ExternalMessage(id, Message("user", (Text(text),)), unseen_tokens=unseen)


def _quotes(result: ToolMessage) -> list[str]:
    is_ours = result.name in MEMORY_TOOLS and isinstance(result.artifact, list)
    return [ref for ref in result.artifact if isinstance(ref, str)] if is_ours else []


def _reasoning_tokens(message: AIMessage) -> int:
    """At least 1 if it holds anything of its vendor's, which may have to be sent back."""
    if isinstance(message.content, str) and not any(message.additional_kwargs.values()):
        return 0
    if usage := message.usage_metadata:
        return max(
            usage.get("output_token_details", {}).get("reasoning", usage["output_tokens"]), 1
        )
    return max(sum(len(str(b)) for b in _blocks(message) if b["type"] == "reasoning") // 4, 1)


def _blocks(message: BaseMessage) -> Sequence[Any]:
    return () if isinstance(message.content, str) else list(message.content_blocks)


def _json(arguments: object) -> str:
    return storable(json.dumps(arguments, ensure_ascii=False, default=str))


def _with_heading(message: BaseMessage, heading: str) -> BaseMessage:
    """Only a message with attachments has one to add, and its content is a list."""
    if not heading:
        return message
    content = [{"type": "text", "text": heading}, *message.content]
    return message.model_copy(update={"content": content})


def _rebuilt(message: Message) -> BaseMessage:
    if isinstance(first := message.parts[0], ToolResult):
        status: Any = "error" if first.is_error else "success"
        return ToolMessage(first.text, tool_call_id=first.call_id, status=status)
    if message.role == "user":
        is_only_a_heading = message.text.partition("\n")[1:] == ("\n", "")
        return HumanMessage(message.text + (_ATTACHMENT_GONE if is_only_a_heading else ""))
    calls = [{"id": c.id, "name": c.name, "args": json.loads(c.arguments)} for c in message.calls]
    return AIMessage(message.text, tool_calls=calls)

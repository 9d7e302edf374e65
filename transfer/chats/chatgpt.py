"""ChatGPT's export, where a conversation is a tree and one branch is what the user last saw."""

import re
from typing import Any

from pydantic import BaseModel

from pagefault.foundation.dates import timestamp
from pagefault.transfer.chats.chat import Chat, ChatMessage, branch
from pagefault.transfer.records import Record

# The other kinds are reasoning, custom instructions, and traffic with tools.
_SPOKEN = ("text", "multimodal_text")
# Placeholders that the app draws as citations and widgets.
_WIDGET = re.compile("\ue200[^\ue200\ue201]*\ue201")
# Older citations, such as 【4†source】, and the marks around the words that were cited.
_CITATION = re.compile("【[0-9:]{1,12}†[^【】\n]*】|[\ue203\ue204\ue206]")
_ENTITY = re.compile('\ue200entity\ue202\\["[^"]*", ?"([^"]*)"')


class _Author(BaseModel):
    role: str


class _Content(BaseModel):
    content_type: str = "text"
    parts: list[Any] | None = None


class _Message(BaseModel):
    author: _Author
    content: _Content | None = None
    create_time: Any = None
    recipient: str | None = None
    metadata: dict[str, Any] | None = None


class _Node(BaseModel):
    parent: str | None = None
    message: _Message | None = None


class _Conversation(BaseModel):
    title: str | None = None
    create_time: Any = None
    current_node: str | None = None
    mapping: dict[str, _Node]


def recognises(record: Record) -> bool:
    return record.has("mapping")


def read(record: Record) -> Chat:
    conversation = _Conversation.model_validate(record.value)
    nodes = conversation.mapping
    leaf = conversation.current_node
    if leaf is None or leaf not in nodes:
        leaf = _newest_leaf(nodes)
    when = timestamp(conversation.create_time)
    messages = []
    for id in branch(nodes, leaf, lambda node: node.parent):
        if (message := nodes[id].message) and (text := _text(message)):
            when = timestamp(message.create_time) or when
            # Without the conversation, since "branch in new chat" copies messages into another.
            messages.append(
                ChatMessage(f"chatgpt {id} {when} {text}", message.author.role, text, when)
            )
    source = f"ChatGPT: {conversation.title or 'Untitled'}"
    return Chat("ChatGPT", source, messages, messages[0].when if messages else None)


def _newest_leaf(nodes: dict[str, _Node]) -> str:
    def written(id: str) -> float:
        when = (message := nodes[id].message) and timestamp(message.create_time)
        return when.timestamp() if when else 0

    parents = {node.parent for node in nodes.values()}
    return max((id for id in reversed(nodes) if id not in parents), key=written, default="")


def _text(message: _Message) -> str:
    if (
        message.author.role not in ("user", "assistant")
        or message.recipient not in (None, "all")
        or (message.metadata or {}).get("is_visually_hidden_from_conversation")
        or not message.content
        or message.content.content_type not in _SPOKEN
    ):
        return ""
    # A part is text, the transcript of something spoken, or a pointer to a picture or recording.
    parts = (p.get("text") if isinstance(p, dict) else p for p in message.content.parts or ())
    text = "\n\n".join(part for part in parts if isinstance(part, str) and part.strip())
    if message.author.role == "assistant":
        text = _CITATION.sub("", text)
    return _WIDGET.sub(_widget_text, text)


def _widget_text(widget: re.Match[str]) -> str:
    entity = _ENTITY.match(widget[0])
    return entity[1] if entity else ""

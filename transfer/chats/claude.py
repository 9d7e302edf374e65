"""Claude's export, where a conversation is a list whose messages may name their parents."""

from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

from pagefault.foundation.dates import timestamp
from pagefault.foundation.files import Skipped
from pagefault.foundation.text import one_line
from pagefault.transfer.chats.chat import Chat, ChatMessage, branch
from pagefault.transfer.records import Record

_ROLES = {"human": "user", "user": "user", "assistant": "assistant"}
_SPOKEN = ("text", "voice_note")
_KNOWN_PARTS = (*_SPOKEN, "thinking", "tool_use", "tool_result", "token_budget", "image")
# The tools that write or revise an artifact, and the arguments that hold its words.
_WRITING_TOOLS = ("artifacts", "create_file", "str_replace")
_WRITTEN = ("content", "file_text", "new_str")


class _Part(BaseModel):
    type: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)] = "text"
    text: str | None = None
    name: str | None = None
    input: Any = None


class _Attachment(BaseModel):
    file_name: str | None = None
    extracted_content: str | None = None


class _Message(BaseModel):
    uuid: str = ""
    parent_message_uuid: str | None = None
    sender: str
    created_at: Any = None
    text: str | None = None
    content: list[_Part] | None = None
    attachments: list[_Attachment] | None = None


class _Conversation(BaseModel):
    name: str | None = None
    created_at: Any = None
    current_leaf_message_uuid: str | None = None
    chat_messages: list[_Message]


def recognises(record: Record) -> bool:
    return record.has("chat_messages")


def read(record: Record, skipped: list[Skipped]) -> Chat:
    conversation = _Conversation.model_validate(record.value)
    when = timestamp(conversation.created_at)
    messages = []
    unknown: set[str] = set()
    for message in _current_branch(conversation):
        role = _ROLES.get(message.sender.strip().lower())
        text = _text(message)
        if text and not role:
            unknown.add(f"messages from the unknown sender {one_line(message.sender, 40)!r}")
        # Beside a message's words, a new part with no text of its own is only bookkeeping.
        unknown.update(
            f"parts of the unknown type {one_line(part.type, 40)!r}"
            for part in message.content or ()
            if part.type not in _KNOWN_PARTS and (part.text or not text)
        )
        if role and text:
            when = timestamp(message.created_at) or when
            # Not by its text, which newer exports spell differently for the same message.
            key = f"claude {message.uuid or text} {when and when.timestamp()}"
            messages.append(ChatMessage(key, role, text, when))
    skipped += (record.skipped(f"Its {what} were left out.") for what in sorted(unknown))
    source = f"Claude: {conversation.name or 'Untitled'}"
    return Chat("Claude", source, messages, messages[0].when if messages else None)


def _current_branch(conversation: _Conversation) -> list[_Message]:
    listed = conversation.chat_messages
    by_id = {message.uuid: message for message in listed}
    parents = [message.parent_message_uuid for message in listed[1:]]
    if not all(parents) or by_id.keys().isdisjoint(parents):
        return listed
    leaf = conversation.current_leaf_message_uuid
    if leaf is None or leaf not in by_id:
        leaf = listed[-1].uuid
    return [by_id[id] for id in branch(by_id, leaf, lambda message: message.parent_message_uuid)]


def _text(message: _Message) -> str:
    # Where there are parts, `text` repeats them mixed with reasoning and placeholders.
    texts = [_part_text(part) for part in message.content or ()]
    if not any(texts) and all(part.type == "text" for part in message.content or ()):
        texts = [message.text]
    texts += [
        f"[Attached: {attachment.file_name or 'pasted text'}]\n{attachment.extracted_content}"
        for attachment in message.attachments or ()
        if attachment.extracted_content
    ]
    return "\n\n".join(text for text in texts if text and text.strip())


def _part_text(part: _Part) -> str | None:
    if part.type == "tool_use" and part.name in _WRITING_TOOLS and isinstance(part.input, dict):
        return str(next(filter(None, map(part.input.get, _WRITTEN)), ""))
    return part.text if part.type in _SPOKEN else None

"""One conversation of an agent, as a LangChain chat history."""

from collections.abc import Sequence
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    message_chunk_to_message,
    message_to_dict,
    messages_from_dict,
)
from pydantic_core import to_jsonable_python

from pagefault.agents.agent import Agent
from pagefault.memory_tiers.items.item import Item
from pagefault.memory_tiers.working.conversations import MAIN

_KEY = "langchain"
_ROLES = {"ai": "assistant", "tool": "tool", "function": "tool", "system": "system"}


class PagefaultChatMessageHistory(BaseChatMessageHistory):
    """Messages come back as they were given. `last` keeps `messages` to so many of the newest."""

    def __init__(self, agent: Agent, conversation: str = MAIN, *, last: int | None = None) -> None:
        self._memory = agent.memory()
        self._conversation = conversation
        self._last = last
        self._memory.conversations.open(conversation)

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override, unused-ignore]
        items = self._memory.recall.messages(conversation=self._conversation, last=self._last)
        found = [message for item in items if (message := _message(item))]
        # Providers refuse a result whose call is cut off.
        while self._last and found and found[0].type == "tool":
            del found[0]
        return found

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        plain = [_plain(message_chunk_to_message(message)) for message in messages]
        self._memory.recall.add(plain, conversation=self._conversation)

    def clear(self) -> None:
        """Start afresh. Search still finds the old messages, until `Agent.forget` erases them."""
        self._memory.conversations.start_over(self._conversation)


def _plain(message: BaseMessage) -> dict[str, Any]:
    whole = to_jsonable_python(message_to_dict(message), fallback=str, bytes_mode="base64")
    if isinstance(message.content, str):
        del whole["data"]["content"]
    role = _ROLES.get(message.type, "user")
    return {"role": role, "content": str(message.text), "metadata": {_KEY: whole}}


def _message(item: Item) -> BaseMessage | None:
    """Of messages that were stored in another way, just the text."""
    if whole := item.metadata.get(_KEY):
        return messages_from_dict([whole | {"data": {"content": item.text} | whole["data"]}])[0]
    kind = {"user": HumanMessage, "assistant": AIMessage}.get(item.role or "")
    return kind(content=item.text, id=item.id) if kind and item.text else None

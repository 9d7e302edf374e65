"""What every chat format is read into."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

Node = TypeVar("Node")


@dataclass(frozen=True)
class ChatMessage:
    key: str
    """The same in every export that holds this message, and in no other message."""
    role: str
    text: str
    when: datetime | None
    """With no offset, it is in the agent's time zone."""
    speaker: str | None = None


@dataclass(frozen=True)
class Chat:
    conversation: str
    """One for all the chats of an export, which may be thousands."""
    source: str
    messages: list[ChatMessage]
    began: datetime | None = None
    """Given by formats whose own order of chats means nothing."""


def branch(nodes: Mapping[str, Node], leaf: str, parent: Callable[[Node], str | None]) -> list[str]:
    """The ids from the root to `leaf`. Edits and retries leave other branches behind."""
    path: dict[str, None] = {}
    at: str | None = leaf
    while at and at in nodes and at not in path:
        path[at] = None
        at = parent(nodes[at])
    return list(reversed(path))

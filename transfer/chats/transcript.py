"""Messages of role and content: one on each line, in an array, or in lists named "messages"."""

import re
from collections import Counter, defaultdict
from datetime import datetime
from hashlib import blake2b
from typing import Any

from pagefault.foundation.dates import day_orders, timestamp
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import Skipped
from pagefault.foundation.text import checked_name, one_line
from pagefault.transfer.chats.chat import Chat, ChatMessage
from pagefault.transfer.records import Record

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "bot", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_INSTRUCTIONS = ("system", "developer")
_TIME_KEYS = ("createdat", "timestamp", "createtime", "datetime", "date", "time")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")


def recognises(record: Record) -> bool:
    fields = _fields(record.value)
    if isinstance(listed := fields.get("messages"), list) and listed:
        fields = _fields(listed[0])
    return "role" in fields and "content" in fields


class Transcript:
    """Reads one file. Its messages have no ids, so they are known by their words and dates."""

    def __init__(self) -> None:
        self._seen: Counter[bytes] = Counter()
        self._opening = ""
        self._when: datetime | None = None
        self._told_of_instructions = False
        self._orders: dict[str, set[bool]] = defaultdict(set)

    def note_dates(self, record: Record) -> bool:
        """Whether it has one such as 05.03.2024, which a 23.11.2024 elsewhere would settle."""
        found = [day_orders(_time(fields)) for fields in _messages(record)]
        self._orders[record.file].update(*(orders for orders in found if len(orders) == 1))
        return any(len(orders) == 2 for orders in found)

    def read(self, record: Record, skipped: list[Skipped]) -> Chat:
        orders = self._orders[record.file]
        day_first = min(orders) if len(orders) == 1 else None
        messages = []
        for fields in _messages(record):
            try:
                if message := self._message(fields, day_first):
                    messages.append(message)
            except PagefaultError as error:
                skipped.append(record.skipped(error))
        return Chat(record.file, record.file, messages)

    def _message(self, fields: dict[str, Any], day_first: bool | None) -> ChatMessage | None:
        role = str(fields.get("role")).strip().lower()
        if role in _INSTRUCTIONS:
            if self._told_of_instructions:
                return None
            self._told_of_instructions = True
            raise PagefaultError("System messages, here and below, are instructions, not history.")
        if "role" not in fields:
            raise PagefaultError("It is not a message. Give it a 'role' and a 'content'.")
        if role not in _ROLES:
            raise PagefaultError(
                f"Its role is {one_line(role, 40)!r}. Use 'user', 'assistant' or 'tool', "
                "and put a speaker in 'name'."
            )
        if not (text := _text(fields)).strip():
            return None
        name = str(fields.get("name") or "").strip()
        speaker = checked_name("Its name", name) if name else None
        when = timestamp(_time(fields), day_first=day_first)
        self._when = when or self._when
        # An undated "Thanks" is told from that of another file by how its file opens.
        self._opening = self._opening or blake2b(ascii(text).encode()).hexdigest()
        known_by = ascii((_ROLES[role], speaker, text, str(when or self._opening)))
        digest = blake2b(known_by.encode(), digest_size=16).digest()
        self._seen[digest] += 1
        key = f"transcript {digest.hex()} {self._seen[digest]}"
        return ChatMessage(key, _ROLES[role], text, self._when, speaker)


def _messages(record: Record) -> list[dict[str, Any]]:
    fields = _fields(record.value)
    listed = fields.get("messages")
    return list(map(_fields, listed)) if isinstance(listed, list) else [fields]


def _fields(value: object) -> dict[str, Any]:
    """Keys in one spelling: created_at, createdAt and "Created At" are the same."""
    if not isinstance(value, dict):
        return {}
    return {"".join(filter(str.isalnum, key)).lower(): field for key, field in value.items()}


def _time(fields: dict[str, Any]) -> object:
    """A table's export has the day in one field and the hour in another."""
    when = next(filter(None, map(fields.get, _TIME_KEYS)), None)
    day, hour = str(fields.get("date")), str(fields.get("time"))
    return f"{day} {hour}" if when == day and ":" not in day and _TIME_OF_DAY.match(hour) else when


def _text(fields: dict[str, Any]) -> str:
    content = fields.get("content")
    if isinstance(content, dict) or not fields.keys() & {"content", "toolcalls"}:
        raise PagefaultError("It needs a 'content' that is text, or a list of parts with text.")
    if not isinstance(content, list):
        return "" if content is None else str(content)
    parts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n\n".join(part for part in parts if isinstance(part, str))

"""Reads Letta's messages into recall items, without the JSON that it wraps them in."""

import json
import re
from base64 import b64decode
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pagefault.foundation.dates import timestamp
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.messages import Image, Part, ToolCall, ToolResult
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text, one_line, storable
from pagefault.memory_tiers.items.blobs import read_image
from pagefault.memory_tiers.items.fields import checked_metadata
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import message_of, message_row
from pagefault.transfer.letta import schema

_SUMMARY_LEAD = re.compile(r"\ANote: .{0,400}?is a summary of the previous [^\n]{0,40}:\s*", re.S)
_COMPILED = re.compile(r"<memory_blocks>|<memory_metadata>|### Memory \[last modified")
_ELSEWHERE = re.compile(r"^(?:- )?(\d{1,9}) total memories you created are stored in arch", re.M)
_REPLY_PARTS = ("text", "reasoning", "summarized_reasoning")
_EMPTY = "Messages with nothing in them"
_SIGNALS = ("heartbeat", "login")


@dataclass
class History:
    memory: AgentMemory
    agent: schema.Agent
    rows: list[ItemRow] = field(default_factory=list)
    shown: list[ItemRow] = field(default_factory=list)
    """Those that were in the window, in its order."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many there were of each thing that is not kept."""
    passages: int = 0
    """How many Letta's prompt says that it had in archival memory."""
    _called: dict[str, str | None] = field(default_factory=dict)
    """The tools of the calls that await a result. None for one that became plain speech."""
    _when: datetime | None = None

    def read(self) -> None:
        places = {id: n for n, id in enumerate(dict.fromkeys(self.agent.in_context_message_ids))}
        messages = self.agent.messages
        if missing := places.keys() - {message.id for message in messages}:
            self.left_out["Named as in view, but not in the file"] = len(missing)
        # The window knows its order best. Times do not: a summary is dated after what follows it.
        window = iter(sorted((m for m in messages if m.id in places), key=lambda m: places[m.id]))
        for message in messages:
            in_view = message.id in places
            rows = list(self._rows(next(window) if in_view else message))
            self.rows += rows
            self.shown += rows if in_view else []

    def store(self, log: ItemLog, conversation_id: int) -> None:
        """A summary covers the one before it, and what has left the window since."""
        refs, in_view = self.memory.refs, set(map(id, self.shown))
        stretch: list[ItemRow] = []
        for item in self.rows:
            item.conversation_id = conversation_id
            if item.kind == "summary":
                log.append(refs.recall, stretch)
                if covered := [each for each in stretch if id(each) not in in_view]:
                    item.derived_from = list(map(refs.of, covered))
                    item.said_at = covered[-1].said_at
                stretch = []
            stretch.append(item)
        log.append(refs.recall, stretch)

    def _rows(self, message: schema.Message) -> Iterator[ItemRow]:
        self._date(message)
        if message.role in ("tool", "function"):
            yield from self._results(message)
        elif message.role == "assistant" or message.tool_calls:
            yield from self._reply(message)
        elif message.role == "approval":
            self.left_out["Answers to requests for approval"] += 1
        elif message.role == "system" and self._is_compiled(message):
            self.left_out["Copies of the system prompt, which is built afresh here"] += 1
            self.passages = max([self.passages, *map(int, _ELSEWHERE.findall(message.text))])
        elif message.role in ("user", "system", "summary"):
            yield from self._incoming(message)
        else:
            self.left_out[f"Messages with the unknown role {one_line(message.role, 40)!r}"] += 1

    def _incoming(self, message: schema.Message) -> Iterator[ItemRow]:
        packed = _unpacked(message.text, "type")
        kind, text = packed.get("type"), message.text
        if kind in _SIGNALS and "time" in packed:
            self.left_out["Heartbeat and login events"] += 1
            return
        if kind in ("user_message", "system_alert") and "message" in packed:
            text = _as_text(packed["message"])
        from_user = message.role == "user" and kind != "system_alert"
        if message.role == "summary" or (not from_user and _SUMMARY_LEAD.match(text)):
            text = checked_text("A message", _SUMMARY_LEAD.sub("", text))
            yield ItemRow(kind="summary", text=text, origin="runtime", said_at=self._time())
        elif (images := self._images(message.content)) or text.strip():
            speaker = one_line(storable(message.name or _as_text(packed.get("name")))) or None
            yield self._row("user" if from_user else "system", text, *images, speaker=speaker)
        else:
            self.left_out[_EMPTY] += 1

    def _reply(self, message: schema.Message) -> Iterator[ItemRow]:
        """Older agents speak through send_message, and their text is what they think."""
        thoughts = [part.reasoning or schema.text_in(part.summary) for part in message.content]
        self._leave_out(part for part in message.content if part.type not in _REPLY_PARTS)
        spoken, calls = [], []
        for call in message.tool_calls:
            name, arguments = call.function.name, call.function.arguments
            speech = _unpacked(arguments, "message") if name == "send_message" else {}
            self._called[call.id] = None if speech else name
            if speech:
                spoken.append(_as_text(speech["message"]))
            else:
                calls.append(ToolCall(call.id, name, checked_text("A tool call", arguments)))
        text = "\n\n".join(spoken) if spoken else message.text
        thought = "\n\n".join(filter(None, [*thoughts, message.text if spoken else ""]))
        last = self.rows[-1] if self.rows else None
        if message.role == "approval" and last and message_of(last).calls and not (text or thought):
            # Letta stores the calls of one reply that need approval apart from the others.
            last.parts = (*(last.parts or ()), *calls)
        elif text.strip() or calls or thought:
            details = {"reasoning": thought} if thought else None
            yield self._row("assistant", text, *calls, details=details)
        else:
            self.left_out[_EMPTY] += 1

    def _results(self, message: schema.Message) -> Iterator[ItemRow]:
        returns = message.tool_returns or [schema.Return()]
        for each in returns:
            id = each.tool_call_id or message.tool_call_id or next(reversed(self._called), "")
            if (tool := self._called.pop(id, message.name)) is None:
                continue
            # The message's content repeats its first result, or joins them all.
            is_alone = not returns[1:] and message.text
            parts = message.content if is_alone else each.func_response or message.content
            text = schema.text_in(parts)
            packed = _unpacked(text, "status", "message", "time")
            failed = each.status == "error" or packed.get("status") == "Failed"
            text = _as_text(packed["message"]) if packed else text
            link, images = ToolResult(id, "", failed), self._images(each.func_response or parts)
            printed = {
                name: lines for name in ("stdout", "stderr") if (lines := getattr(each, name))
            }
            source, details = one_line(tool) or None, checked_metadata(printed)
            yield self._row("tool", text, link, *images, source=source, details=details)

    def _images(self, parts: list[schema.Content]) -> list[Image]:
        images = []
        for part in parts:
            if part.type == "image":
                try:
                    image = read_image(b64decode(str(part.source.get("data") or "")))
                except (PagefaultError, ValueError):
                    self.left_out["Images that are only a link, or cannot be read"] += 1
                else:
                    self.memory.blobs.put(image.data)
                    images.append(image)
        self._leave_out(part for part in parts if part.type not in ("text", "image"))
        return images

    def _leave_out(self, parts: Iterable[schema.Content]) -> None:
        self.left_out.update(f"Content of the type {one_line(part.type, 40)!r}" for part in parts)

    def _is_compiled(self, message: schema.Message) -> bool:
        opening = self.agent.system.strip()[:200]
        return bool(
            self.agent.in_context_message_ids[:1] == [message.id]
            or (opening and message.text.lstrip().startswith(opening))
            or _COMPILED.search(message.text)
        )

    def _date(self, message: schema.Message) -> None:
        """Letta's times are in UTC, whether they say so or not."""
        try:
            if when := timestamp(message.created_at):
                self._when = when if when.tzinfo else when.replace(tzinfo=UTC)
        except PagefaultError:
            self.left_out["Unclear dates, for which that of the message before stands"] += 1

    def _time(self) -> datetime:
        return self._when or self.memory.clock.now()

    def _row(self, role: str, text: str, *parts: Part, **columns: Any) -> ItemRow:
        text = checked_text("A message", text)
        return message_row(role, text, parts, origin="import", said_at=self._time(), **columns)


def _unpacked(text: str, *keys: str) -> dict[str, Any]:
    """The JSON object that a text is, if it has these keys. Otherwise nothing."""
    try:
        packed = json.loads(text, strict=False) if text.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
    return packed if all(key in packed for key in keys) else {}


def _as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)

"""Sends requests to a running engine so that it reads as little as possible twice."""

import json
import re
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace

from pydantic import TypeAdapter

from pagefault.foundation.messages import Part, ToolCall
from pagefault.foundation.progress import OnProgress, Progress
from pagefault.runtime.model import Completion, Profile, Request, UnsupportedError
from pagefault.runtime.providers.chat_completions import ChatModel
from pagefault.runtime.providers.endpoint import Endpoint, Json
from pagefault.runtime.providers.local.engine import CHAT_SLOT, SIDE_SLOT, Engine
from pagefault.runtime.providers.local.prefix import Prefixes
from pagefault.runtime.providers.network import Reading

_TOKENS_WORTH_A_BAR = 256
_REQUEST = TypeAdapter(Request)
_BRACKETED = re.compile(r"<[^<>\"\\]{1,80}>|\[[/A-Z_]{1,80}\]")
_ZERO_WIDTH_SPACE = "\u200b"


class LoadedModel(ChatModel):
    """Chats share one slot. Summaries and other requests that nothing extends use the other."""

    def __init__(self, name: str, profile: Profile, engine: Engine, progress: OnProgress) -> None:
        url = f"{engine.url}/v1"
        endpoint = Endpoint("openai", url, key=engine.key, stall_seconds=None, use_proxies=False)
        super().__init__(name, endpoint, profile)
        self.engine = engine
        self._progress = progress
        self._prefixes = Prefixes(engine, progress)
        self._chat_slot = threading.Lock()

    def body(self, request: Request) -> Json:
        slot = CHAT_SLOT if request.cache_key else SIDE_SLOT
        return super().body(request) | {"id_slot": slot, "return_progress": True}

    def stream(self, request: Request) -> Generator[str | Completion]:
        if request.tools and not self.engine.takes_tools:
            raise UnsupportedError(f"{self.name} takes no tools. Choose one that does.", "tools")
        request = _escape_control_tokens(request, self.engine)
        with closing(super().stream(request)) as reply:
            if request.cache_key:
                # Once the reply has begun, the server itself keeps others out of the slot.
                with self._chat_slot:
                    self._prefixes.load(request)
                    first = next(reply)
                yield first
            yield from reply

    def close(self) -> None:
        super().close()
        self.engine.close()

    def _read(self, events: Iterator[Json]) -> Reading:
        return super()._read(map(self._report_reading, events))

    def _report_reading(self, event: Json) -> Json:
        if read := event.get("prompt_progress"):
            done, total = read["processed"] - read["cache"], read["total"] - read["cache"]
            if total >= _TOKENS_WORTH_A_BAR:
                self._progress(Progress("Reading the conversation", done, total))
        return event


def _escape_control_tokens(request: Request, engine: Engine) -> Request:
    """The request with a zero-width space inside each of the model's own special tokens, such
    as `<|im_end|>`. llama.cpp tokenizes a prompt as one string, so it cannot tell a template's
    tokens from a user's."""
    messages = [replace(m, parts=tuple(map(_unescaped, m.parts))) for m in request.messages]
    written = _REQUEST.dump_json(replace(request, messages=tuple(messages))).decode()
    candidates = set(_BRACKETED.findall(written))
    if not candidates:
        return request
    pieces = engine.post("/tokenize", content=" ".join(candidates), with_pieces=True)["tokens"]
    special = candidates & {str(token["piece"]) for token in pieces}
    if not special:
        return request

    def broken(match: re.Match[str]) -> str:
        text = match[0]
        return text[0] + _ZERO_WIDTH_SPACE + text[1:] if text in special else text

    return _REQUEST.validate_json(_BRACKETED.sub(broken, written))


def _unescaped(part: Part) -> Part:
    """The server decodes a call's arguments, where `<` may be hiding as `\\u003c`."""
    if isinstance(part, ToolCall):
        return replace(part, arguments=json.dumps(json.loads(part.arguments), ensure_ascii=False))
    return part

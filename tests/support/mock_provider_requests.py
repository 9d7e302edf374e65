"""How the mock provider reads a request in each API, and what it refuses in any of them."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cached_property

from pagefault.foundation.messages import Image, Message, Reasoning, Text, ToolCall, ToolResult

_PLAIN = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class Refused(Exception):
    def __init__(self, message, status=400, code=None):
        super().__init__(message)
        self.message, self.status, self.code = message, status, code


def require(condition, message, code=None):
    if not condition:
        raise Refused(message, code=code)


@dataclass
class Received:
    """A request, the same whichever API it came through. `body` is the JSON as it was sent."""

    api: str
    body: dict = field(repr=False)
    headers: dict = field(repr=False)
    system: str = ""
    messages: list = field(default_factory=list)
    schemas: list = field(default_factory=list, repr=False)
    max_output_tokens: int = 0
    output_schema: dict | None = None
    breakpoints: list = field(default_factory=list, repr=False)
    """How many messages come before each cache breakpoint."""
    tokens: int = 0
    cached_tokens: int = 0
    vendor: str | None = None

    @property
    def tools(self):
        return [schema["name"] for schema in self.schemas]

    @property
    def consolidates(self):
        wants_json = self.output_schema or "to this JSON Schema" in self.system
        return bool(wants_json) and not self.schemas

    @property
    def describes(self):
        return self.system.startswith("Describe the picture")

    @property
    def last(self):
        return self.messages[-1]

    @property
    def text(self):
        """All that the model can read, but for tool schemas and arguments."""
        return "\n\n".join([self.system, *(message.text for message in self.messages)])

    @cached_property
    def prefixes(self):
        """For each n, a hash of the model, tools, system text and first n messages."""
        hashes = [_digest(json.dumps([self.body["model"], self.schemas, self.system]))]
        for message in self.messages:
            hashes.append(_digest(hashes[-1] + repr(message)))
        return hashes

    def extends(self, earlier):
        return earlier.prefixes[-1] in self.prefixes

    def signature(self, thinking, position=-1):
        """Anthropic binds thinking to all that is before it; OpenAI only to the model."""
        bound_to = self.prefixes[position] if self.api == "messages" else self.body["model"]
        return _digest(bound_to + thinking)


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def read(api, body, headers):
    request = Received(api, body, headers)
    try:
        require(body["model"] and body.get("stream"), "Name a model, and ask for a stream.")
        {"chat": _read_chat, "responses": _read_responses, "messages": _read_messages}[api](request)
    except (KeyError, TypeError, ValueError) as error:
        raise Refused(f"Malformed request: {error!r}") from error
    return request


def _image(media_type, encoded):
    data = base64.b64decode(encoded, validate=True)
    require(
        data and media_type in ("image/png", "image/jpeg", "image/gif", "image/webp"), "Bad image."
    )
    return Image(hashlib.sha256(data).hexdigest(), media_type, 0, 0, data)


def _content(content, text_type):
    if isinstance(content, str):
        return [Text(content)]
    parts = []
    for block in content:
        if block["type"] == text_type:
            parts.append(Text(block["text"]))
        elif block["type"] == "image":
            parts.append(_image(block["source"]["media_type"], block["source"]["data"]))
        else:
            url = block["image_url"]["url"] if text_type == "text" else block["image_url"]
            parts.append(_image(*url.removeprefix("data:").split(";base64,")))
    return parts


def _result(call_id, parts, is_error=False):
    text = "".join(part.text for part in parts if isinstance(part, Text))
    images = [part for part in parts if isinstance(part, Image)]
    return Message("tool", (ToolResult(call_id, text, is_error), *images))


def _read_chat(request):
    body, messages = request.body, request.messages
    request.schemas = [tool["function"] for tool in body.get("tools", [])]
    request.max_output_tokens = body.get("max_tokens") or body.get("max_completion_tokens") or 0
    request.output_schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    for position, sent in enumerate(body["messages"]):
        parts = _content(sent.get("content") or [], "text")
        if sent["role"] == "system":
            require(position == 0, "The system message must be at the beginning.")
            request.system = "".join(part.text for part in parts)
        elif sent["role"] == "tool":
            require(
                all(isinstance(part, Text) for part in parts), "A tool message takes only text."
            )
            messages.append(_result(sent["tool_call_id"], parts))
        else:
            parts += [ToolCall(c["id"], **c["function"]) for c in sent.get("tool_calls", [])]
            message = Message(sent["role"], tuple(parts))
            if message.images and messages and messages[-1].role == "tool":
                message = Message("tool", (*messages.pop().parts, *message.images))
            messages.append(message)
        if isinstance(sent.get("content"), list) and "cache_control" in sent["content"][-1]:
            request.breakpoints.append(len(messages))


def _read_responses(request):
    body, messages = request.body, request.messages
    request.system = body.get("instructions", "")
    request.schemas = body.get("tools", [])
    request.max_output_tokens = body.get("max_output_tokens", 0)
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16.")
    require(len(body.get("prompt_cache_key", "")) <= 64, "prompt_cache_key is too long.")
    request.output_schema = body.get("text", {}).get("format", {}).get("schema")
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "function_call_output":
            messages.append(_result(item["call_id"], _content(item["output"], "input_text")))
        elif kind == "message" and item["role"] != "assistant":
            messages.append(Message(item["role"], tuple(_content(item["content"], "input_text"))))
        else:
            earlier = messages.pop().parts if messages and messages[-1].role == "assistant" else ()
            messages.append(Message("assistant", (*earlier, _output_item(kind, item))))


def _output_item(kind, item):
    if kind == "function_call":
        return ToolCall(item["call_id"], item["name"], item["arguments"])
    if kind == "reasoning":
        return Reasoning(item)
    require(kind == "message", f"Invalid input item type: {kind}.")
    return Text(_content(item["content"], "output_text")[0].text, item.get("phase"))


def _read_messages(request):
    body = request.body
    system = body.get("system", "")
    request.system = "".join(part.text for part in _content(system, "text"))
    request.schemas = body.get("tools", [])
    request.max_output_tokens = body["max_tokens"]
    request.output_schema = body.get("output_config", {}).get("format", {}).get("schema")
    request.breakpoints = [0 for block in system if "cache_control" in block]
    for sent in body["messages"]:
        content, parts, marks = sent["content"], [], 0
        require(content, "All messages must have non-empty content.")
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            marks += "cache_control" in block
            if block["type"] == "tool_result":
                require(sent["role"] == "user" and not parts, "tool_result blocks must come first.")
                said = _content(block.get("content", []), "text")
                request.messages.append(_result(block["tool_use_id"], said, "is_error" in block))
            elif block["type"] == "tool_use":
                parts.append(ToolCall(block["id"], block["name"], json.dumps(block["input"])))
            elif block["type"] in ("thinking", "redacted_thinking"):
                parts.append(Reasoning(block))
            else:
                parts += _content([block], "text")
        if parts:
            request.messages.append(Message(sent["role"], tuple(parts)))
        request.breakpoints += [len(request.messages)] * marks
    require(len(request.breakpoints) <= 4, "A maximum of 4 blocks with cache_control may be given.")


def check(request, alternates):
    """Applies the strictest rule that any provider has to all three APIs."""
    names = request.tools
    require(request.body.get("tools") != [], "The list of tools is empty.")
    require(len(set(names)) == len(names), "Tool names must be unique.")
    require(all(map(_PLAIN.fullmatch, names)), f"Tool names must match {_PLAIN.pattern}.")
    _check_order(request.messages, alternates)
    ids = [call.id for message in request.messages for call in message.calls]
    if request.api != "chat":
        require(len(set(ids)) == len(ids), "Tool call ids must be unique.")
        require(all(map(_PLAIN.fullmatch, ids)), f"Tool call ids must match {_PLAIN.pattern}.")
    for position, message in enumerate(request.messages):
        _check_content(message, position)
        for part in message.parts:
            if isinstance(part, Reasoning):
                _check_reasoning(request, part.payload, position)


def _check_order(messages, alternates):
    follows = {"user": (None, "assistant"), "assistant": ("user", "tool")}
    if not alternates:
        follows["user"] += ("user",)
    previous, waiting = None, []
    for position, message in enumerate(messages):
        if message.role == "tool":
            call_id = message.parts[0].call_id
            require(call_id in waiting, f"messages.{position}: no call has the id {call_id!r}.")
            waiting.remove(call_id)
        else:
            require(not waiting, f"messages.{position}: calls have no result: {waiting}.")
            require(
                previous in follows.get(message.role, ()),
                f"messages.{position}: roles must alternate: {message.role} follows {previous}.",
            )
            waiting = [call.id for call in message.calls]
        previous = message.role
    require(not waiting, f"The last calls have no result: {waiting}.")
    require(previous in ("user", "tool"), "The last message must be a user's or a result.")


def _check_content(message, position):
    where = f"messages.{position}"
    require(message.parts, f"{where}: content must not be empty.")
    require(
        not isinstance(message.parts[-1], Reasoning),
        f"{where}: an item of type 'reasoning' was provided without its required following item.",
    )
    for part in message.parts:
        if isinstance(part, Text):
            require(part.text.strip() or message.calls, f"{where}: text must not be empty.")
        elif isinstance(part, ToolCall):
            require(
                part.id and _PLAIN.fullmatch(part.name), f"{where}: a call's id or name is bad."
            )
            require(_is_object(part.arguments), f"{where}: arguments must be a JSON object.")


def _is_object(arguments):
    try:
        return isinstance(json.loads(arguments), dict)
    except ValueError:
        return False


def _check_reasoning(request, payload, position):
    if request.api == "messages":
        require(
            payload.get("signature") == request.signature(payload.get("thinking", ""), position),
            f"messages.{position}: this `thinking` block is bound to a different conversation.",
        )
    else:
        summary = "".join(part["text"] for part in payload.get("summary", []))
        require(
            payload.get("encrypted_content") == request.signature(summary),
            "The encrypted content could not be verified.",
            "invalid_encrypted_content",
        )

"""What the mock provider can be told to answer, and how each API writes it."""

import json
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from pagefault.foundation.messages import ToolCall


@dataclass
class Reply:
    text: str = ""
    calls: Sequence[ToolCall] = ()
    reasoning: str | None = None
    ending: str = "complete"
    """Or "max_tokens" or "refusal"; or, after the content, "cut" (the connection drops),
    "unfinished" (the stream ends cleanly, too soon) or "error" (an event reports an overload)."""
    delay: float = 0
    """Seconds before the first byte."""
    pause: float = 0
    """Seconds between events. Text is sent a word to an event."""
    after: str | None = None
    """In place of the body's end: "cut", "open" (silence) or "pings" (comments without end)."""


@dataclass
class HttpError:
    status: int = 500
    message: str = "The server had an error."
    code: str | None = None
    retry_after: float | str | None = None


@dataclass
class Raw:
    """An answer sent as it is, to play a server with habits of its own. A list is a stream."""

    body: list | dict | str
    status: int = 200
    headers: dict | None = None


def call(name, arguments=None, /, **named):
    """`call("page_in", ref="m1")`, or with the arguments as the model wrote them, however bad."""
    return ToolCall("", name, json.dumps(named) if arguments is None else arguments)


_ANTHROPIC_TYPES = {
    401: "authentication_error", 402: "billing_error", 403: "permission_error",
    404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error",
    529: "overloaded_error",
}  # fmt: skip


def error_body(api, error):
    if api != "messages":
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        return {"error": {"message": error.message, "type": kind, "code": error.code}}
    usual = "api_error" if error.status >= 500 else "invalid_request_error"
    details = {"details": {"error_code": error.code}} if error.code else {}
    kind = _ANTHROPIC_TYPES.get(error.status, usual)
    return {"type": "error", "error": {"type": kind, "message": error.message, **details}}


def overflow(api, tokens, window):
    if api == "messages":
        return HttpError(400, f"prompt is too long: {tokens} tokens > {window} maximum")
    message = "Your input exceeds the context window of this model. Please adjust your input."
    if api == "chat":
        message = (
            f"This model's maximum context length is {window} tokens. "
            f"However, your messages resulted in {tokens} tokens."
        )
    return HttpError(400, message, "context_length_exceeded")


def events(request, reply, usage):
    """The stream for a reply. Each writer returns its content, its ending and its error event."""
    write = {"chat": _chat, "responses": _responses, "messages": _messages}[request.api]
    content, ending, error = write(request, reply, usage)
    broken = {"cut": [], "unfinished": [], "error": [error]}
    return content + broken.get(reply.ending, ending)


def _words(text):
    return re.findall(r"\s*\S+|\s+", text)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _chat(request, reply, usage):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0, "model": "mock"}

    def chunk(finish_reason=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    content = [chunk(role="assistant", content="")]
    if reply.reasoning:
        content += [chunk(reasoning_content=word) for word in _words(reply.reasoning)]
    field = "refusal" if reply.ending == "refusal" else "content"
    content += [chunk(**{field: word}) for word in _words(reply.text)]
    for index, made in enumerate(reply.calls):
        start = {"index": index, "id": made.id or _new_id("call"), "type": "function"}
        if request.vendor == "gemini" and not index:
            signed = {"thought_signature": request.signature(made.arguments)}
            start["extra_content"] = {"google": signed}
        content.append(chunk(tool_calls=[{**start, "function": {"name": made.name}}]))
        for half in _halves(made.arguments):
            content.append(chunk(tool_calls=[{"index": index, "function": {"arguments": half}}]))
    reasons = {"max_tokens": "length", "refusal": "content_filter"}
    ending = [chunk(reasons.get(reply.ending, "tool_calls" if reply.calls else "stop"))]
    if request.body.get("stream_options", {}).get("include_usage"):
        counts = {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        }
        ending.append({**head, "choices": [], "usage": counts})
    return content, [*ending, "[DONE]"], error_body("chat", HttpError(503, "Overloaded"))


def _responses(request, reply, usage):
    content, output = [{"type": "response.created", "response": {"status": "in_progress"}}], []

    def add(item, delta_type=None, deltas=()):
        place = {"output_index": len(output)}
        begun = {"id": item["id"], "type": item["type"]}
        content.append({"type": "response.output_item.added", **place, "item": begun})
        for delta in deltas:
            kind = f"response.{delta_type}.delta"
            content.append({"type": kind, **place, "item_id": item["id"], "delta": delta})
        content.append({"type": "response.output_item.done", **place, "item": item})
        output.append(item)

    if reply.reasoning is not None:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        sealed = {"summary": summary, "encrypted_content": request.signature(reply.reasoning)}
        add({"id": _new_id("rs"), "type": "reasoning", **sealed})
    if reply.text or reply.ending == "refusal":
        kind, key = ("refusal",) * 2 if reply.ending == "refusal" else ("output_text", "text")
        item = {"id": _new_id("msg"), "type": "message", "role": "assistant"}
        item["phase"] = "commentary" if reply.calls else "final_answer"
        add({**item, "content": [{"type": kind, key: reply.text}]}, kind, _words(reply.text))
    for made in reply.calls:
        item = {"id": _new_id("fc"), "type": "function_call", "call_id": made.id or _new_id("call")}
        item |= {"name": made.name, "arguments": made.arguments}
        add(item, "function_call_arguments", _halves(made.arguments))
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
    }
    response = {"status": "completed", "output": output, "usage": counts}
    if reply.ending == "max_tokens":
        response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    failed = {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
    ending = [{"type": f"response.{response['status']}", "response": response}]
    return content, ending, {"type": "response.failed", "response": failed}


def _messages(request, reply, usage):
    counts = {
        "input_tokens": usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens": 1,
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
    content, blocks = [{"type": "message_start", "message": {**message, "usage": counts}}], []
    if reply.reasoning is not None:
        deltas = [{"type": "thinking_delta", "thinking": word} for word in _words(reply.reasoning)]
        deltas.append({"type": "signature_delta", "signature": request.signature(reply.reasoning)})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if reply.text:
        deltas = [{"type": "text_delta", "text": word} for word in _words(reply.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for made in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": h} for h in _halves(made.arguments)]
        block = {"type": "tool_use", "id": made.id or _new_id("toolu"), "name": made.name}
        blocks.append(({**block, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        content.append({"type": "content_block_start", "index": index, "content_block": block})
        content += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        content.append({"type": "content_block_stop", "index": index})
    finished = "tool_use" if reply.calls else "end_turn"
    delta = {"stop_reason": finished if reply.ending == "complete" else reply.ending}
    if reply.ending == "refusal":
        delta["stop_details"] = {"type": "refusal", "category": "cyber", "explanation": "Malware."}
    last = {
        "type": "message_delta",
        "delta": delta,
        "usage": {"output_tokens": usage.output_tokens},
    }
    error = error_body("messages", HttpError(529, "Overloaded"))
    return content, [last, {"type": "message_stop"}], error

"""A strict stand-in for every provider: Chat Completions, Responses, Messages and embeddings.

    with MockProvider(window=4096) as mock:
        mock.script(call("page_in", ref="m1"), "Here it is.", HttpError(429, retry_after=1))
        model = open_model("compatible/m", mock.url)        # or anthropic/m, or openai/m
        ...
        assert mock.requests[-1].last.text == "..." and not mock.rejections

A step of the script is text, a `call`, a list of calls, a `Reply`, an `HttpError`, a `Raw` answer,
or a function from the request to one of those. `mock.respond`, a function too, is asked first
whenever it is set, and may return None to leave the request to the script. After the script's
end the answer is "OK.". A request that is refused uses no step.

A worker consolidates whenever it likes. So a request for JSON that offers no tools is kept apart,
in `mock.consolidations`. It takes its steps from `mock.script_consolidation`, and with none left
learns nothing. Likewise a request for a picture's description is kept in `mock.descriptions`, and
gets `mock.description`.

With `vendor="mistral"`, say, it also keeps that vendor's own rules, and `mock.rules` takes more.
`mock.pages` holds what it answers, by path, on routes other than those four.

For benchmarks, `python -m tests.support.mock_provider [--instant] [--delay SECONDS]` prints its URL
and serves until it is stopped; `mock_process()` runs that.
"""

import argparse
import base64
import json
import re
import selectors
import subprocess
import sys
import threading
import time
import traceback
import zlib
from array import array
from collections import deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from pathlib import Path
from ssl import SSLError

from pagefault.foundation.messages import ToolCall
from pagefault.runtime.model import Usage
from tests.support.mock_provider_replies import (
    HttpError,
    Raw,
    Reply,
    call,
    error_body,
    events,
    overflow,
)
from tests.support.mock_provider_requests import Received, Refused, check, read, require
from tests.support.mock_provider_vendors import RULES, aws_frame, from_cloud

__all__ = ["MODELS", "HttpError", "MockProvider", "Raw", "Reply", "call", "mock_process"]

MODELS = ["compatible/m", "openai/m", "anthropic/m"]
DEFAULT_TEXT = "OK."
_NOTHING_LEARNED = '{"facts": [], "episode": "", "conclusions": [], "edits": []}'
_APIS = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/v1/messages": "messages",
    "/v1/embeddings": "embeddings",
}
_MESSAGE_TOKENS, _IMAGE_TOKENS = 3, 85


def count_tokens(text):
    return (len(text.encode()) + 3) // 4


class MockProvider:
    """Each setting is also an attribute, and may be changed between requests."""

    def __init__(
        self,
        respond=None,
        *,
        window=None,  # Longer requests are refused.
        truncate_at=None,  # Longer requests are answered, and reported as this long.
        key=None,
        takes_tools=True,
        takes_images=True,
        alternates=True,  # Two user messages in a row are refused, as by many local servers.
        count=count_tokens,
        dimensions=64,
        delay=0,
        instant=False,  # Nothing is read, checked, recorded or scripted.
        port=0,
        vendor=None,
        tls=None,  # An `SSLContext`, to serve HTTPS.
    ):
        self.respond, self.window, self.truncate_at, self.key = respond, window, truncate_at, key
        self.takes_tools, self.takes_images, self.count = takes_tools, takes_images, count
        self.dimensions, self.delay, self.instant = dimensions, delay, instant
        self.alternates = alternates
        self.vendor, self.rules = vendor, [RULES[vendor]] if vendor in RULES else []
        self.pages = {}
        """Each is JSON, or a function from the request's JSON, if it has any, to a `Raw`."""
        self.paths = []
        """Of every request, with its query."""
        self.requests = []
        """Each request that was accepted, as a `Received`, but for those of background work."""
        self.consolidations, self.descriptions = [], []
        self.description = "A picture."
        self.rejections = []
        """Why each of the others was refused."""
        self.embedded = []
        """The texts of each request for embeddings."""
        self.abandoned = threading.Event()
        """Set when a client hangs up before its answer ends."""
        self.steps, self._consolidation_steps = deque(), deque()
        self.waiting = threading.Event()
        """Set when an answer has come to a delay or a pause."""
        self.closed = threading.Event()
        self._cache, self._bugs, self._lock = set(), [], threading.Lock()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.mock = self
        self.port = self._server.server_port
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def script(self, *steps):
        self.steps.extend(steps)

    def script_consolidation(self, *steps):
        self._consolidation_steps.extend(steps)

    def forget(self):
        """Drop the record of accepted requests, which a long run has no room for."""
        with self._lock:
            for record in (
                self.requests,
                self.consolidations,
                self.descriptions,
                self.embedded,
                self._cache,
                self.paths,
            ):
                record.clear()

    def close(self):
        """Also raises what a script's function raised, such as a failed assertion."""
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()
        if self._bugs:
            raise self._bugs.pop(0)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def answer(self, api, data, headers):
        """An `HttpError`, a `Raw`, or a `Reply` with its events."""
        if self.instant and api != "embeddings":
            request = Received(api, {"stream_options": {"include_usage": True}}, headers)
            reply = Reply(DEFAULT_TEXT)
            return reply, events(request, reply, Usage(len(data) // 4, 2))
        try:
            self._check_key(api, headers)
            require(headers.get("content-type") == "application/json", "The body must be JSON.")
            if api == "embeddings":
                return self._embed(json.loads(data))
            request = read(api, json.loads(data), headers)
            request.vendor = self.vendor
            usage = self._accept(request)
            return self._play(request, usage)
        except Refused as refusal:
            self.rejections.append(refusal.message)
            return HttpError(refusal.status, refusal.message, refusal.code)
        except Exception as bug:
            traceback.print_exc()
            self._bugs.append(bug)
            return HttpError(400, f"The mock's script failed: {bug!r}")

    def _check_key(self, api, headers):
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        given = headers.get("x-api-key", bearer) if api == "messages" else bearer
        if self.key is not None and given != self.key:
            raise Refused(f"Incorrect API key provided: {given}.", 401, "invalid_api_key")

    def _accept(self, request):
        check(request, self.alternates)
        name, has_images = request.body["model"], any(m.images for m in request.messages)
        require(self.takes_tools or not request.schemas, f"{name} does not support tools")
        require(self.takes_images or not has_images, f"{name} does not support image input")
        schemas = json.dumps(request.schemas, separators=(",", ":")) if request.schemas else ""
        fixed = self.count(request.system + schemas)
        totals = list(accumulate(map(self._tokens, request.messages), initial=fixed))
        request.tokens = totals[-1]
        for rule in self.rules:
            rule(self, request)
        if self.window and request.tokens > self.window:
            error = overflow(request.api, request.tokens, self.window)
            raise Refused(error.message, error.status, error.code)
        # Anthropic caches only up to a breakpoint; the others, every prefix.
        is_claude = request.api == "messages" or name.startswith("anthropic/")
        stored = request.breakpoints if is_claude else range(len(totals))
        reach = max(stored, default=-1) + 1
        with self._lock:
            hits = [n for n in range(reach) if request.prefixes[n] in self._cache]
            self._cache.update(request.prefixes[n] for n in stored)
            request.cached_tokens = cached = totals[hits[-1]] if hits else 0
            record = self.consolidations if request.consolidates else self.requests
            (self.descriptions if request.describes else record).append(request)
        if self.truncate_at and request.tokens > self.truncate_at:
            return Usage(self.truncate_at)
        written = totals[reach - 1] - cached if request.breakpoints else 0
        return Usage(request.tokens, 0, cached, written)

    def _tokens(self, message):
        text = message.text + "".join(made.name + made.arguments for made in message.calls)
        return _MESSAGE_TOKENS + self.count(text) + _IMAGE_TOKENS * len(message.images)

    def _play(self, request, usage):
        step = self.respond(request) if self.respond else None
        if step is None:
            step = self._next_step(request)
        if callable(step):
            step = step(request)
        if isinstance(step, HttpError | Raw):
            return step
        if isinstance(step, ToolCall):
            step = [step]
        if not isinstance(step, Reply):
            step = Reply(step) if isinstance(step, str) else Reply(calls=step)
        written = step.text + "".join(made.arguments for made in step.calls)
        usage += Usage(output_tokens=count_tokens(written.encode(errors="replace").decode()))
        return step, events(request, step, usage)

    def _next_step(self, request):
        if request.describes:
            return self.description
        steps, default = self.steps, DEFAULT_TEXT
        if request.consolidates:
            steps, default = self._consolidation_steps, _NOTHING_LEARNED
        with self._lock:
            return steps.popleft() if steps else default

    def _embed(self, body):
        """Texts that share words get similar vectors."""
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        require(texts and all(texts), "The input cannot be empty.")
        self.embedded.append(texts)
        data = []
        for index, text in enumerate(texts):
            counts = [0.0] * body.get("dimensions", self.dimensions)
            for word in re.findall(r"\w+", text.lower()) or [text]:
                counts[zlib.crc32(word.encode()) % len(counts)] += 1
            length = sum(count * count for count in counts) ** 0.5
            vector = [count / length for count in counts]
            if body.get("encoding_format") == "base64":
                vector = base64.b64encode(array("f", vector).tobytes()).decode()
            data.append({"object": "embedding", "index": index, "embedding": vector})
        tokens = sum(map(self.count, texts))
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return Raw({"object": "list", "model": body["model"], "data": data, "usage": usage})


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError, SSLError):
            super().handle()

    def do_GET(self):
        self._send_page(None)

    def _send_page(self, body):
        self.server.mock.paths.append(self.path)
        page = self.server.mock.pages.get(self.path.partition("?")[0])
        missing = Raw("404 page not found", 404)
        self._send(page(body) if callable(page) else missing if page is None else Raw(page))

    def _api(self):
        """Vendors' addresses have paths of their own before the route."""
        path, is_vendor = self.path.partition("?")[0], self.server.mock.vendor
        for route, api in _APIS.items():
            if path in (route, f"/v1{route}") or (is_vendor and path.endswith(route)):
                return api if is_vendor or path.startswith("/v1") else None
        return None

    def do_POST(self):
        mock, api = self.server.mock, self._api()
        length = int(self.headers["content-length"])
        data = self.rfile.read(length)
        if mock.closed.is_set() or len(data) < length:
            self.close_connection = True
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        if mock.vendor and (as_messages := from_cloud(self.path, data)):
            api, data = "messages", as_messages
        if not api:
            self._send_page(json.loads(data or "null"))
            return
        if not mock.instant:
            mock.paths.append(self.path)
        answer = mock.answer(api, data, headers)
        if isinstance(answer, HttpError):
            wait = {} if answer.retry_after is None else {"retry-after": answer.retry_after}
            answer = Raw(error_body(api, answer), answer.status, wait)
        try:
            if not isinstance(answer, Raw):
                self._stream(*answer)
            elif isinstance(answer.body, list):
                self._stream(Reply(), answer.body)
            else:
                self._send(answer)
        except ConnectionError:
            self.close_connection = True
            mock.abandoned.set()

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, raw):
        is_text = isinstance(raw.body, str)
        data = (raw.body if is_text else json.dumps(raw.body)).encode()
        media_type = "text/plain" if is_text else "application/json"
        headers = {"content-type": media_type, "content-length": len(data)}
        self._start(raw.status, headers | (raw.headers or {}))
        self.wfile.write(data)

    def _stream(self, reply, stream):
        mock = self.server.mock
        self._wait(mock.delay + reply.delay)
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        encode = aws_frame if mock.vendor == "bedrock" else _encode
        chunks = [b"%x\r\n%b\r\n" % (len(data), data) for data in map(encode, stream)]
        if reply.ending == "cut" or reply.after:
            self.close_connection = True
        else:
            chunks[-1] += b"0\r\n\r\n"
        for chunk in chunks if reply.pause else [b"".join(chunks)]:
            self.wfile.write(chunk)
            self._wait(reply.pause)
        while reply.after in ("open", "pings") and not mock.closed.wait(0.01):
            if reply.after == "pings":
                self.wfile.write(b"3\r\n:\n\n\r\n")

    def _wait(self, seconds):
        """Notices a client that hangs up meanwhile."""
        mock, until = self.server.mock, time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            mock.waiting.set()
            if mock.closed.wait(min(left, 0.5)):
                return
            if left > 0.5 and _has_hung_up(self.connection):
                raise ConnectionError


def _has_hung_up(connection):
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(0))


def _encode(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


@contextmanager
def mock_process(instant=True, delay=0):
    """Yields the URL of a mock in another process, whose CPU time is not the caller's."""
    command = [sys.executable, "-m", "tests.support.mock_provider", f"--delay={delay}"]
    command += ["--instant"] if instant else []
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a mock provider on a loopback port.")
    parser.add_argument("--instant", action="store_true", help="answer without reading requests")
    parser.add_argument("--delay", type=float, default=0, help="seconds before each answer")
    parser.add_argument("--port", type=int, default=0)
    with MockProvider(**vars(parser.parse_args())) as served, suppress(KeyboardInterrupt):
        print(served.url, flush=True)
        served.closed.wait()

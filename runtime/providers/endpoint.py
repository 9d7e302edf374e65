"""A server that one of the two SDKs talks to: its address, its key and its stream of events."""

import json
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic_core import PydanticSerializationError, to_json

from pagefault.foundation import forks
from pagefault.foundation.errors import ModelError
from pagefault.foundation.imports import account_headers, import_sdk, require_extra
from pagefault.foundation.text import is_header_name, is_header_value
from pagefault.runtime.model import RejectedError, SilentError, TransientError, UnreachableError
from pagefault.runtime.providers.failures import Failure
from pagefault.runtime.providers.vendors import Vendor, environment
from pagefault.runtime.watch import reading_within, trace_connections

Json = dict[str, Any]

_CONNECT_SECONDS = 10
_END_SECONDS = 0.1
"""How long the end of a body is awaited after its last event. About what connecting anew takes."""
_NO_KEY = "no-key"  # The SDKs insist on one, and most private servers do not.
# The user's headers are added past the SDKs, whose debug logs would show them.
_own_headers: ContextVar[Mapping[str, str]] = ContextVar("own_headers")


@dataclass
class Endpoint:
    """Imports its SDK and reads its key at the first request. Safe to share between threads."""

    sdk: Literal["anthropic", "openai"]
    base_url: str | None = None
    """None for the vendor's own servers, which need a key."""
    vendor: Vendor | None = None
    key: str | None = field(default=None, repr=False)
    """For a server that we started, which has no vendor."""
    stall_seconds: float | None = 600
    """The longest silence to wait through. Reasoning, or a prompt read on a CPU, takes minutes."""
    use_proxies: bool = True

    def __post_init__(self) -> None:
        self._client: Any = None
        self._lock = forks.lock()
        forks.in_child(self._forget_client)

    @property
    def kind(self) -> str | None:
        return self.vendor.kind if self.vendor else None

    @property
    def key_variable(self) -> str | None:
        return self.vendor.key_variable if self.vendor else None

    @property
    def url(self) -> str | None:
        return self.base_url or (self.vendor.url if self.vendor else None)

    @property
    def address(self) -> str:
        """The URL without the parts that may hold a secret."""
        if not self.url:
            return str(self.kind).title()
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def at_root(self, path: str) -> str:
        """The URL of one of the server's own routes, which lie beside `/v1`."""
        url = urlsplit(self.url or "")
        return url._replace(path=url.path.removesuffix("/v1") + path, query="").geturl()

    def events(
        self,
        path: str,
        body: Json,
        headers: Mapping[str, str] | None = None,
        seconds: float | None = None,
    ) -> Generator[Json]:
        """Post once and yield the answer's events. An error that the server sends is a `Failure`.

        Plain JSON goes both ways: the SDKs' typed methods walk the whole history at each request
        and build a model of each event, which costs more than the rest of a turn."""
        try:
            content = to_json(body)
        except PydanticSerializationError as error:
            raise RejectedError("The request holds a lone surrogate. Remove it.") from error
        # A cloud's client moves the model's name from the body into the path.
        sent: Json = {"body": body} if self.vendor and self.vendor.cloud else {"content": content}
        if seconds:
            sent["options"] = {"timeout": seconds}
        with self._sorting_errors(headers):
            client, stream_class = self._connected(), _stream_class(import_sdk(self.sdk))
            with _adding(headers):
                stream = client.post(
                    path, **sent, cast_to=object, stream=True, stream_cls=stream_class
                )
            with stream:
                media_type = stream.response.headers.get("content-type", "")
                if media_type.startswith("text/html"):
                    raise ModelError(f"{self.address} answers with a web page. Check base_url.")
                if media_type.startswith("application/json"):
                    yield json.loads(stream.response.read())
                elif media_type.startswith("application/x-ndjson"):
                    yield from map(json.loads, _lines(stream.response.iter_bytes()))
                else:
                    yield from stream

    def fetch(
        self, path: str, headers: Mapping[str, str] | None = None, seconds: float = _CONNECT_SECONDS
    ) -> Any:
        """Get what the server says of itself. An error that it sends is a `Failure`."""
        with self._sorting_errors(headers), _adding(headers):
            return self._connected().get(path, cast_to=object, options={"timeout": seconds})

    def without_secrets(self, text: str, headers: Mapping[str, str] | None = None) -> str:
        """Servers quote the key or the header that they refuse."""
        if self.key and len(self.key) >= 8:
            text = text.replace(self.key, "[key]")
        for value in (headers or {}).values():
            for secret in (value, *value.split()[1:]):
                text = text.replace(secret, "[header]") if len(secret) >= 4 else text
        return text

    def close(self) -> None:
        with self._lock:
            if self._client is not None:
                self._client.close()
                self._client = None

    def _forget_client(self) -> None:
        self._client = None

    @contextmanager
    def _sorting_errors(self, headers: Mapping[str, str] | None) -> Iterator[None]:
        import httpx2

        sdk = import_sdk(self.sdk)
        try:
            yield
        except sdk.APIStatusError as error:
            response = error.response
            raise Failure(error.body, response.status_code, response.headers) from None
        except (sdk.APIConnectionError, httpx2.RequestError) as error:
            raise self._connection_error(error, headers) from error
        except sdk.APIError as error:
            raise Failure(error.body) from None
        except ModelError:
            raise
        except Exception as error:
            # boto3 and google-auth fail in classes of their own, and the SDK in plain ones.
            if self.vendor and self.vendor.cloud and not isinstance(error, UnicodeError):
                why = self.without_secrets(" ".join(str(error).split()), headers)
                raise ModelError(f"{self.kind}/ models cannot be called. {why}") from error
            raise

    def _connection_error(
        self, error: Exception, headers: Mapping[str, str] | None
    ) -> TransientError:
        import httpx2

        cause = error if isinstance(error, httpx2.RequestError) else error.__cause__ or error
        never_connected = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        if isinstance(cause, httpx2.TimeoutException) and not never_connected:
            return SilentError(
                f"{self.address} did not answer in time. Check the server and the network."
            )
        why = self.without_secrets(" ".join(str(cause).split()), headers) or type(cause).__name__
        return (UnreachableError if never_connected else TransientError)(
            f"The connection to {self.address} failed ({why}). "
            "Check that the server is running and can be reached."
        )

    def _connected(self) -> Any:
        with self._lock:
            if self._client is None:
                self._client = self._new_client(self.read_key())
            return self._client

    def read_key(self) -> str:
        """Also checks that a cloud's packages are installed."""
        if self.key_variable:
            self.key = environment(self.key_variable)
        if self.kind == "bedrock":
            require_extra("bedrock", "boto3")
        elif self.kind == "vertex" and not self.key:
            require_extra("vertex", "google.auth")
        if not self.key:
            if self.vendor and self.vendor.cloud:
                return ""
            if self.base_url:
                return _NO_KEY
            raise ModelError(f"{self.key_variable} is not set. Set it, or choose another model.")
        if not is_header_value(self.key):
            raise ModelError(f"{self.key_variable} holds characters that no key has. Set it again.")
        return self.key

    def _new_client(self, key: str) -> Any:
        sdk, url = import_sdk(self.sdk), urlsplit(self.url or "")
        # llama.cpp hangs up after a stream without saying so, and without TLS connecting is cheap.
        headers = {"Connection": "close"} if url.scheme == "http" else {}
        if self.kind != self.sdk:
            headers |= dict.fromkeys(account_headers(self.sdk), sdk.omit)
        settings = {
            # The SDKs would put the path after the query.
            "base_url": url._replace(query="").geturl() or None,
            "default_query": dict(parse_qsl(url.query, keep_blank_values=True)),
            "default_headers": headers,
            "max_retries": 0,
            "timeout": sdk.Timeout(self.stall_seconds, connect=_CONNECT_SECONDS),
            # A redirect would carry the conversation to a host that nobody chose.
            "http_client": sdk.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=self.use_proxies,
                event_hooks={"request": [trace_connections, _add_own_headers]},
            ),
        }
        if self.kind == "bedrock":
            return sdk.AnthropicBedrock(api_key=key or None, **settings)
        if self.kind == "vertex":
            return _vertex_client(sdk, key, settings)
        if self.sdk == "anthropic":
            if workspace := environment("ANTHROPIC_WORKSPACE_ID"):
                headers["anthropic-workspace-id"] = workspace
            is_token = self.key_variable == "ANTHROPIC_AUTH_TOKEN"
            return sdk.Anthropic(**{"auth_token" if is_token else "api_key": key}, **settings)
        if self.kind != "openai":
            headers["Authorization"] = f"Bearer {key}"
        if self.kind == "azure":
            headers["api-key"] = key
        return sdk.OpenAI(api_key=key, **settings)


def _vertex_client(sdk: Any, token: str, settings: Json) -> Any:
    if not (project := environment("ANTHROPIC_VERTEX_PROJECT_ID")):
        raise ModelError("ANTHROPIC_VERTEX_PROJECT_ID is not set. Set it to your project's id.")
    region = environment("CLOUD_ML_REGION") or "global"
    return sdk.AnthropicVertex(
        region=region, project_id=project, access_token=token or None, **settings
    )


@contextmanager
def _adding(headers: Mapping[str, str] | None) -> Iterator[None]:
    for name, value in (headers or {}).items():
        if not (is_header_name(name) and value.isascii() and value.strip().isprintable()):
            raise ModelError(f"The header {name!r} holds characters that HTTP forbids. Change it.")
    token = _own_headers.set(headers or {})
    try:
        yield
    finally:
        _own_headers.reset(token)


def _add_own_headers(request: Any) -> None:
    for name, value in _own_headers.get({}).items():
        request.headers[name] = value.strip()


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """httpx would also split at U+2028 and U+0085, which JSON leaves as they are in a string."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(bytes.strip, lines)
    if rest.strip():
        yield rest


@cache
def _stream_class(sdk: Any) -> type:
    class TolerantStream(sdk.Stream[object]):  # type: ignore[misc]
        """OpenAI's SDK reads every event as JSON, and fails on one that has no data. It also
        raises an event's error before anyone has seen the usage beside it. And at [DONE] it
        hangs up short of the body's end, so that each request would need a TLS handshake."""

        def _iter_events(self) -> Iterator[Any]:
            events = super()._iter_events()
            for event in events:
                if event.data.startswith("[DONE]") and self.response.url.scheme == "https":
                    # The reply is whole, whatever becomes of the connection.
                    with suppress(Exception), reading_within(_END_SECONDS):
                        deque(events, maxlen=0)
                chunk = event.json() if '"error"' in event.data and '"usage"' in event.data else {}
                if chunk.get("error") and chunk.get("usage"):
                    yield type(event)(data=json.dumps({"usage": chunk["usage"]}))
                if event.data:
                    yield event

    return TolerantStream

"""A server that one of the two SDKs talks to: its address, its key and its stream of events."""

import json
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal
from urllib.parse import urlsplit

from pagefault.foundation import forks
from pagefault.foundation.errors import ModelError
from pagefault.foundation.imports import import_sdk
from pagefault.runtime.model import TransientError, UnreachableError
from pagefault.runtime.providers.failures import Failure
from pagefault.runtime.watch import trace_connections

Json = dict[str, Any]

_VENDOR_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_CONNECT_SECONDS = 10


@dataclass
class Endpoint:
    """Imports its SDK and reads its key at the first request. Safe to share between threads."""

    sdk: Literal["anthropic", "openai"]
    base_url: str | None = None
    """None for the vendor's own servers, which need a key."""
    key_variable: str | None = None
    key: str | None = field(default=None, repr=False)
    """For a server that we started, in place of `key_variable`."""
    stall_seconds: float | None = 600
    """The longest silence to wait through. Reasoning, or a prompt read on a CPU, takes minutes."""
    use_proxies: bool = True

    def __post_init__(self) -> None:
        self._client: Any = None
        self._lock = forks.lock()
        forks.in_child(self._forget_client)

    @property
    def address(self) -> str:
        """The URL without the parts that may hold a secret."""
        url = urlsplit(self.base_url or _VENDOR_URLS[self.sdk])
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def events(self, path: str, body: Json) -> Generator[Json]:
        """Post once and yield the answer's events. An error that the server sends is a `Failure`.

        Plain JSON goes both ways: the SDKs' typed methods walk the whole history at each request
        and build a model of each event, which costs more than the rest of a turn."""
        import httpx2

        client, sdk = self._connected(), import_sdk(self.sdk)
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
        try:
            stream = client.post(
                path, content=content, cast_to=object, stream=True, stream_cls=_stream_class(sdk)
            )
            with stream:
                media_type = stream.response.headers.get("content-type", "")
                if media_type.startswith("text/html"):
                    raise ModelError(f"{self.address} answers with a web page. Check base_url.")
                if media_type.startswith("application/json"):
                    yield json.loads(stream.response.read())
                else:
                    yield from stream
        except sdk.APIStatusError as error:
            response = error.response
            raise Failure(error.body, response.status_code, response.headers) from None
        except (sdk.APIConnectionError, httpx2.RequestError) as error:
            raise self._connection_error(error) from error
        except sdk.APIError as error:
            raise Failure(error.body) from None

    def without_key(self, text: str) -> str:
        """Servers quote the key that they refuse."""
        return text.replace(self.key, "[key]") if self.key and len(self.key) >= 8 else text

    def close(self) -> None:
        with self._lock:
            if self._client is not None:
                self._client.close()
                self._client = None

    def _forget_client(self) -> None:
        self._client = None

    def _connection_error(self, error: Exception) -> TransientError:
        import httpx2

        cause = error if isinstance(error, httpx2.RequestError) else error.__cause__ or error
        never_connected = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        if isinstance(cause, httpx2.TimeoutException) and not never_connected:
            return TransientError(
                f"{self.address} did not answer in time. Check the server and the network."
            )
        why = self.without_key(" ".join(str(cause).split())) or type(cause).__name__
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
        if self.key_variable:
            self.key = os.environ.get(self.key_variable, "").strip()
        if not self.key:
            if self.base_url:
                return "no-key"  # The SDKs insist on one, and most private servers do not.
            raise ModelError(f"{self.key_variable} is not set. Set it, or choose another model.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise ModelError(f"{self.key_variable} holds characters that no key has. Set it again.")
        return self.key

    def _new_client(self, key: str) -> Any:
        sdk = import_sdk(self.sdk)
        # llama.cpp hangs up after a stream without saying so, and without TLS connecting is cheap.
        headers = {"Connection": "close"} if self.address.startswith("http:") else {}
        settings = {
            "api_key": key,
            "base_url": self.base_url or _VENDOR_URLS[self.sdk],
            "max_retries": 0,
            "timeout": sdk.Timeout(self.stall_seconds, connect=_CONNECT_SECONDS),
            # A redirect would carry the conversation to a host that nobody chose.
            "http_client": sdk.DefaultHttpxClient(
                follow_redirects=False,
                trust_env=self.use_proxies,
                event_hooks={"request": [trace_connections]},
            ),
        }
        if self.sdk == "anthropic":
            return sdk.Anthropic(**settings, default_headers=headers)
        if self.key_variable != "OPENAI_API_KEY":
            headers |= dict.fromkeys(_openai_account_headers(), sdk.omit)
            headers["Authorization"] = f"Bearer {key}"
        return sdk.OpenAI(**settings, default_headers=headers)


@cache
def _stream_class(sdk: Any) -> type:
    class SkippingKeepAlives(sdk.Stream[object]):  # type: ignore[misc]
        """OpenAI's SDK reads every event as JSON, and fails on one that has no data."""

        def _iter_events(self) -> Iterator[Any]:
            return (event for event in super()._iter_events() if event.data)

    return SkippingKeepAlives


def _openai_account_headers() -> list[str]:
    """What the SDK adds from the environment, which is meant for OpenAI alone."""
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = [line.partition(":")[0].strip() for line in custom if ":" in line]
    return ["OpenAI-Organization", "OpenAI-Project", *names]

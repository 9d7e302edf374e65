"""The vendors that a model's name may start with. Each is data for one of the three adapters."""

import os
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import is_web_address
from pagefault.runtime.model import kind_of
from pagefault.runtime.providers.quirks import Quirk

EXAMPLE_URL = "http://localhost:8000/v1"
BUILT_IN = "ibm-granite/granite-3.3-2b-instruct"
"""The `local/` model that needs no key."""


@dataclass(frozen=True)
class Vendor:
    kind: str
    api: Literal["chat", "responses", "messages"]
    key_variables: tuple[str, ...]
    """The first that is set is used."""
    url_variable: str
    url: str | None = None
    """None if the user must give it, or if a cloud's SDK works it out."""
    default_model: str | None = None
    seller: str | None = None
    """Its id in genai-prices."""
    self_hosted: bool = False
    """It runs on the user's own machine: it is free, needs no key, and may change at any time."""
    cloud: bool = False
    """Without a key, its SDK signs in with whatever credentials the machine has."""
    lists_windows: bool = False
    quirks: frozenset[Quirk] = frozenset()

    @property
    def key_variable(self) -> str:
        return next(filter(environment, self.key_variables), self.key_variables[0])

    def server_url(self, base_url: str | None = None) -> str | None:
        """Where the user sends its requests, by `base_url` or its variable. None if by neither."""
        given = str(base_url or "").strip()
        if not (url := given or environment(self.url_variable)):
            return None
        if self.kind == "ollama" and "://" not in url:
            url = _ollama_host(url)
        if not is_web_address(url):
            name = "base_url" if given else self.url_variable
            raise PagefaultError(f"{name} is not a URL. Write it like {EXAMPLE_URL}.")
        parts = urlsplit(url)
        path = parts.path.rstrip("/")
        if self.kind == "anthropic":
            path = path.removesuffix("/v1")  # This SDK's paths start with it.
        elif self.kind == "azure" and path in ("", "/openai"):
            path = "/openai" if "api-version=20" in parts.query else "/openai/v1"
        elif self.self_hosted and not path.endswith("/v1"):
            path += "/v1"
        elif not path and self.url and self.api == "chat":
            path = urlsplit(self.url).path
        elif self.api != "messages":
            # Azure's portal, for one, shows an address with the route at its end.
            path = path.removesuffix("/chat/completions").removesuffix("/responses")
        return parts._replace(path=path, fragment="").geturl()


_ALL = (
    Vendor(
        "anthropic",
        "messages",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        default_model="claude-sonnet-5-6",
        seller="anthropic",
        lists_windows=True,
    ),
    Vendor(
        "openai",
        "responses",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
        default_model="gpt-6.1-terra",
        seller="openai",
    ),
    Vendor(
        "openrouter",
        "chat",
        ("OPENROUTER_API_KEY",),
        "OPENROUTER_BASE_URL",
        "https://openrouter.ai/api/v1",
        default_model="anthropic/claude-sonnet-5.6",
        seller="openrouter",
        lists_windows=True,
        quirks=frozenset({Quirk.REASONING_OBJECT}),
    ),
    Vendor(
        "gemini",
        "chat",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        default_model="gemini-3.8-flash",
        seller="google",
        quirks=frozenset({Quirk.THOUGHT_SIGNATURES}),
    ),
    Vendor(
        "deepseek",
        "chat",
        ("DEEPSEEK_API_KEY",),
        "DEEPSEEK_BASE_URL",
        "https://api.deepseek.com/v1",
        default_model="deepseek-flash",
        seller="deepseek",
        quirks=frozenset({Quirk.REASONING_CONTENT, Quirk.THINKING_SWITCH, Quirk.NO_JSON_SCHEMA}),
    ),
    Vendor(
        "groq",
        "chat",
        ("GROQ_API_KEY",),
        "GROQ_BASE_URL",
        "https://api.groq.com/openai/v1",
        default_model="openai/gpt-oss-120b",
        seller="groq",
        lists_windows=True,
        quirks=frozenset(
            {Quirk.MAX_COMPLETION_TOKENS, Quirk.NULL_ARGUMENTS, Quirk.NO_FORMAT_WITH_TOOLS}
        ),
    ),
    Vendor(
        "mistral",
        "chat",
        ("MISTRAL_API_KEY",),
        "MISTRAL_BASE_URL",
        "https://api.mistral.ai/v1",
        default_model="mistral-medium-latest",
        seller="mistral",
        lists_windows=True,
        quirks=frozenset({Quirk.MISTRAL_HISTORY, Quirk.NO_STREAM_OPTIONS}),
    ),
    Vendor(
        "azure", "responses", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT", seller="azure"
    ),
    Vendor(
        "bedrock",
        "messages",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "ANTHROPIC_BEDROCK_BASE_URL",
        seller="aws",
        cloud=True,
    ),
    Vendor(
        "vertex",
        "messages",
        ("CLOUDSDK_AUTH_ACCESS_TOKEN",),
        "ANTHROPIC_VERTEX_BASE_URL",
        seller="google",
        cloud=True,
    ),
    Vendor(
        "ollama",
        "chat",
        ("OLLAMA_API_KEY",),
        "OLLAMA_HOST",
        "http://127.0.0.1:11434/v1",
        self_hosted=True,
    ),
    Vendor(
        "lmstudio",
        "chat",
        ("LM_API_TOKEN",),
        "LMSTUDIO_BASE_URL",
        "http://127.0.0.1:1234/v1",
        self_hosted=True,
    ),
    Vendor("compatible", "chat", ("PAGEFAULT_API_KEY",), "OPENAI_BASE_URL", lists_windows=True),
)
VENDORS = {vendor.kind: vendor for vendor in _ALL}
_LETTAS_KINDS = {"openai-proxy": "compatible", "google_ai": "gemini", "lmstudio_openai": "lmstudio"}


def from_letta(handle: str) -> str:
    """Our name for the model that Letta calls this."""
    kind, slash, model_id = handle.partition("/")
    return _LETTAS_KINDS.get(kind, kind) + slash + model_id


def is_self_hosted(model: str) -> bool:
    """Whether the model of this name runs on the user's own machine."""
    vendor = VENDORS.get(kind_of(model))
    return vendor.self_hosted if vendor else kind_of(model) == "local"


def vendor_at(url: str | None) -> Vendor | None:
    """The hosted vendor whose own address this is."""
    host = urlsplit(url).hostname if url and is_web_address(url) else None
    hosted = (vendor for vendor in _ALL if vendor.url and not vendor.self_hosted)
    return next((vendor for vendor in hosted if urlsplit(vendor.url or "").hostname == host), None)


def environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _ollama_host(host: str) -> str:
    """OLLAMA_HOST also tells the server where to listen, so it is often `0.0.0.0` or `:11434`."""
    host, slash, path = host.partition("/")
    name, colon, port = host.rpartition(":")
    if not colon or host.endswith("]"):
        name, port = host, "11434"
    name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(name, name)
    return f"http://{name}:{port}{slash}{path}"

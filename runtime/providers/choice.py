"""From a model string to a model. It imports only the chosen adapter: no SDK, key or download."""

import re
from contextlib import closing, suppress
from typing import Literal
from urllib.parse import urlsplit

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.progress import OnProgress, ignore_progress
from pagefault.foundation.text import one_line
from pagefault.runtime.model import Model, Profile, kind_of
from pagefault.runtime.providers.endpoint import Endpoint, Json
from pagefault.runtime.providers.failures import Failure
from pagefault.runtime.providers.quirks import TraitStore
from pagefault.runtime.providers.vendors import BUILT_IN, EXAMPLE_URL, VENDORS, Vendor, environment

# A hosted model that is not listed here reports its window when it overflows.
_CLAUDE_5 = Profile(window=1_000_000, max_output_tokens=128_000)
_GPT_6 = Profile(window=1_050_000)
_MILLION = Profile(window=1_000_000)

_BY_PREFIX = {
    "anthropic/claude-fable-5": _CLAUDE_5,
    "anthropic/claude-opus-5": _CLAUDE_5,
    "anthropic/claude-sonnet-5": _CLAUDE_5,
    "anthropic/claude-haiku-5": _CLAUDE_5,
    "anthropic/claude-haiku-4-5": Profile(window=200_000, max_output_tokens=64_000),
    "openai/gpt-6": _GPT_6,
    "openai/gpt-5.6": _GPT_6,
    "openai/gpt-5.5": _MILLION,
    "openai/gpt-5.4": _MILLION,
    "openai/gpt-5": Profile(window=400_000),
    "gemini/gemini-2.5": _MILLION,
    "gemini/gemini-3": _MILLION,
    "gemini/gemini-4": _MILLION,
    "deepseek/deepseek-flash": _MILLION,
    "deepseek/deepseek-v4": _MILLION,
}


def known_profile(name: str) -> Profile:
    name = re.sub(r"^(bedrock|vertex)/.*(?=claude-)", "anthropic/", name)
    name = re.sub(r"^azure/", "openai/", name)
    known = (profile for prefix, profile in _BY_PREFIX.items() if name.startswith(prefix))
    return next(known, Profile())


_LOCAL_DEFAULT = f"local/{BUILT_IN}"
KINDS = (*VENDORS, "local")
# Other vendors' keys are often set for other programs, so those are used only when named.
_CHOSEN_BY_KEY = (
    ("ANTHROPIC_API_KEY", "anthropic"),
    ("OPENAI_API_KEY", "openai"),
    ("ANTHROPIC_AUTH_TOKEN", "anthropic"),
)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def default_model_name() -> str:
    by_key = (_default_of(VENDORS[kind]) for key, kind in _CHOSEN_BY_KEY if environment(key))
    return environment("PAGEFAULT_MODEL") or next(by_key, _LOCAL_DEFAULT)


def keyed_models() -> dict[str, str]:
    """The default model of each vendor whose key is set, by the variable that holds the key."""
    keyed = (vendor for vendor in VENDORS.values() if environment(vendor.key_variable))
    return {vendor.key_variable: _default_of(vendor) for vendor in keyed if vendor.default_model}


def ollama_models() -> list[str]:
    """The chat models of the Ollama at OLLAMA_HOST or on this machine, or none if none answers."""
    with suppress(PagefaultError, Failure, LookupError, TypeError, AttributeError):
        with closing(_endpoint(VENDORS["ollama"], None)) as endpoint:
            listed = endpoint.fetch(endpoint.at_root("/api/tags"), seconds=2)["models"]
        return [f"ollama/{model['name']}" for model in listed if not _only_embeds(model)]
    return []


def anyone_may_name(name: str) -> bool:
    """Whether a request or an imported file may choose this model. It may not have a file loaded
    or downloaded, nor spend with cloud credentials that the machine has for other work."""
    vendor = VENDORS.get(kind_of(name))
    return name == default_model_name() or bool(vendor and not vendor.cloud)


def spelled_plainly(name: str) -> str:
    """With its kind in lower case and no stray spaces, as prices and the ledger know it."""
    return f"{kind_of(name)}/{name.partition('/')[2].strip()}" if kind_of(name) in KINDS else name


def open_model(
    name: str,
    base_url: str | None = None,
    context_tokens: int | None = None,
    progress: OnProgress = ignore_progress,
    store: TraitStore | None = None,
) -> Model:
    kind, model_id = _split(name)
    name = f"{kind}/{model_id}"
    if kind == "local":
        if base_url:
            raise PagefaultError(
                f"{name} runs in this process and takes no base_url. "
                "For a model on a server, write compatible/ID."
            )
        from pagefault.runtime.providers.local.model import LocalModel

        return LocalModel(model_id, context_tokens, progress)
    vendor, profile = VENDORS[kind], known_profile(name)
    endpoint = _endpoint(vendor, base_url)
    if not (endpoint.base_url or vendor.url or vendor.cloud):
        raise PagefaultError(
            f"{name} needs its server's address. Give base_url or set {vendor.url_variable}."
            + (f" It looks like {EXAMPLE_URL}." if kind == "compatible" else "")
        )
    if vendor.api == "messages":
        from pagefault.runtime.providers.anthropic_messages import MessagesModel

        return MessagesModel(name, endpoint, profile, context_tokens, store)
    # Azure's older addresses name a deployment, and serve only Chat Completions.
    if vendor.api == "responses" and not (kind == "azure" and "/deployments/" in endpoint.address):
        from pagefault.runtime.providers.openai_responses import ResponsesModel

        return ResponsesModel(name, endpoint, profile, context_tokens, store)
    from pagefault.runtime.providers.chat_completions import ChatModel

    return ChatModel(name, endpoint, profile, context_tokens, store)


def _endpoint(vendor: Vendor, base_url: str | None) -> Endpoint:
    url = vendor.server_url(base_url) or (vendor.url if vendor.self_hosted else None)
    # A proxy could not reach this machine's own server, and must not be sent what was meant for it.
    is_here = vendor.self_hosted and urlsplit(url or "").hostname in _THIS_MACHINE
    sdk: Literal["anthropic", "openai"] = "anthropic" if vendor.api == "messages" else "openai"
    return Endpoint(sdk, url, vendor, use_proxies=not is_here)


def _split(name: str) -> tuple[str, str]:
    kind, model_id = kind_of(name), str(name).partition("/")[2].strip()
    if not (kind in KINDS and model_id and model_id.isprintable()):
        raise PagefaultError(
            f"{one_line(str(name), 80)!r} is not a model. Write KIND/ID, such as "
            f"{_default_of(VENDORS['anthropic'])} or ollama/qwen3. "
            f"The kinds are {', '.join(f'{each}/' for each in KINDS)}."
        )
    return kind, model_id


def _default_of(vendor: Vendor) -> str:
    return f"{vendor.kind}/{vendor.default_model}"


def _only_embeds(listed: Json) -> bool:
    return "embed" in listed["name"] or "bert" in (listed.get("details") or {}).get("family", "")

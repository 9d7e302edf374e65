"""From a model string to a model. It imports only the chosen adapter: no SDK, key or download."""

import os

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.progress import OnProgress, ignore_progress
from pagefault.foundation.text import is_web_address, one_line
from pagefault.runtime.model import Model, Profile, kind_of
from pagefault.runtime.providers.endpoint import Endpoint

# A hosted model that is not listed here reports its window when it overflows.
_CLAUDE_5 = Profile(window=1_000_000, max_output_tokens=128_000)
_GPT_6 = Profile(window=1_050_000)

_BY_PREFIX = {
    "anthropic/claude-fable-5": _CLAUDE_5,
    "anthropic/claude-opus-5": _CLAUDE_5,
    "anthropic/claude-sonnet-5": _CLAUDE_5,
    "anthropic/claude-haiku-5": _CLAUDE_5,
    "anthropic/claude-haiku-4-5": Profile(window=200_000, max_output_tokens=64_000),
    "openai/gpt-6": _GPT_6,
    "openai/gpt-5.6": _GPT_6,
}


def known_profile(name: str) -> Profile:
    known = (profile for prefix, profile in _BY_PREFIX.items() if name.startswith(prefix))
    return next(known, Profile())


_DEFAULT_BY_KEY = {
    "ANTHROPIC_API_KEY": "anthropic/claude-sonnet-5-6",
    "OPENAI_API_KEY": "openai/gpt-6.1-terra",
}
_LOCAL_DEFAULT = "local/ibm-granite/granite-3.3-2b-instruct"
_KINDS = ("anthropic", "openai", "compatible", "local")
_EXAMPLE_URL = "http://localhost:11434/v1"


def default_model_name() -> str:
    by_key = (name for variable, name in _DEFAULT_BY_KEY.items() if _environment(variable))
    return _environment("PAGEFAULT_MODEL") or next(by_key, _LOCAL_DEFAULT)


def spelled_plainly(name: str) -> str:
    """With its kind in lower case and no stray spaces, as prices and the ledger know it."""
    return f"{kind_of(name)}/{name.partition('/')[2].strip()}" if kind_of(name) in _KINDS else name


def open_model(
    name: str,
    base_url: str | None = None,
    context_tokens: int | None = None,
    progress: OnProgress = ignore_progress,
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
    profile = known_profile(name)
    if kind == "anthropic":
        from pagefault.runtime.providers.anthropic_messages import MessagesModel

        url = _server_url(base_url, "ANTHROPIC_BASE_URL")
        url = url and url.removesuffix("/v1")  # This SDK's paths start with it.
        return MessagesModel(name, Endpoint("anthropic", url, "ANTHROPIC_API_KEY"), profile)
    url = _server_url(base_url, "OPENAI_BASE_URL")
    if kind == "openai":
        from pagefault.runtime.providers.openai_responses import ResponsesModel

        return ResponsesModel(name, Endpoint("openai", url, "OPENAI_API_KEY"), profile)
    if not url:
        raise PagefaultError(
            f"{name} needs its server's address. "
            f"Give base_url or set OPENAI_BASE_URL, such as {_EXAMPLE_URL} for Ollama."
        )
    from pagefault.runtime.providers.chat_completions import ChatModel

    return ChatModel(name, Endpoint("openai", url, "PAGEFAULT_API_KEY"), profile)


def _split(name: str) -> tuple[str, str]:
    kind, model_id = kind_of(name), str(name).partition("/")[2].strip()
    if not (kind in _KINDS and model_id and model_id.isprintable()):
        raise PagefaultError(
            f"{one_line(str(name), 80)!r} is not a model. Write KIND/ID, such as "
            f"{', '.join(_DEFAULT_BY_KEY.values())}, {_LOCAL_DEFAULT}, "
            "or compatible/llama3.2 with a base_url."
        )
    return kind, model_id


def _server_url(given: str | None, variable: str) -> str | None:
    url = str(given or "").strip() or _environment(variable)
    if url and not is_web_address(url):
        raise PagefaultError(
            f"{'base_url' if given else variable} is not a URL. Write it like {_EXAMPLE_URL}."
        )
    return url.rstrip("/") or None


def _environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()

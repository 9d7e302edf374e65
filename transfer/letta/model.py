"""Chooses the model of an agent from Letta. An address in the file is never used."""

import os
from typing import Any
from urllib.parse import urlsplit

from pagefault.runtime.prompt.budget import DEFAULT_WINDOW
from pagefault.runtime.providers.choice import default_model_name
from pagefault.transfer.letta import schema
from pagefault.transfer.run import ImportRun
from pagefault.transfer.wording import NO_ADDRESS, change, shown

_VENDORS = {"openai": "api.openai.com", "anthropic": "api.anthropic.com"}
_SMALLEST_WINDOW = 1_000


def model_settings(run: ImportRun, name: str, agent: schema.Agent) -> dict[str, Any]:
    """The file's model if its own vendor served it and has a key here, or else the default."""
    config = agent.llm_config
    vendor, _, model = agent.model.partition("/")
    vendor, model = config.model_endpoint_type or vendor, config.model or model
    elsewhere = config.model_endpoint and _host(config.model_endpoint) != _VENDORS.get(vendor)
    if elsewhere:
        how = change(name, "--model compatible/ID --base-url URL")
        run.skip(
            f"{name}, endpoint {shown(config.model_endpoint)}",
            f"{NO_ADDRESS} {how}",
        )
    if run.model:
        return {"model": run.model}
    key, how = f"{vendor.upper()}_API_KEY", change(name, "--model KIND/ID")
    if elsewhere or vendor not in _VENDORS or not (model.strip() and model.isprintable()):
        cause = "It is not served by OpenAI or Anthropic"
    elif not os.environ.get(key, "").strip():
        cause = f"{key} is not set"
    else:
        run.note(f"{name} keeps the model {vendor}/{shown(model)}. If that is retired: {how}")
        small = _SMALLEST_WINDOW <= config.context_window < DEFAULT_WINDOW
        window = {"context_tokens": config.context_window} if small else {}
        return {"model": f"{vendor}/{model}", **window}
    default = default_model_name()
    if model:
        run.skip(f"{name}, model {shown(model)}", f"{cause}, so it uses {default}. Or: {how}")
    return {"model": default}


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return ""

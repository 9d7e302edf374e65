"""Turns the settings of an agent from Letta into ours, and reports those that have no place here.
An address in the file is never used."""

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from pagefault.foundation.clock import time_zone
from pagefault.foundation.errors import PagefaultError
from pagefault.runtime.prompt.budget import DEFAULT_WINDOW
from pagefault.runtime.providers.choice import default_model_name
from pagefault.runtime.settings import Settings, checked_settings
from pagefault.transfer.letta import schema
from pagefault.transfer.reports import NO_ADDRESS, change_command, shown
from pagefault.transfer.run import ImportRun

_VENDORS = {"openai": "api.openai.com", "anthropic": "api.anthropic.com"}
_SMALLEST_WINDOW = 1_000
_LETTA_WAYS = ("send_message", "request_heartbeat", "<base_instructions>")
_HOW_IT_IS_HERE = (
    "The instructions above were written for another runtime. Here you answer in plain text, "
    "which the user sees: there is no send_message, heartbeat or inner monologue. Where they name "
    "a tool that you lack, use the nearest that you have."
)
_UNREAD = (
    "compaction_settings",
    "enable_sleeptime",
    "identity_ids",
    "initial_message_sequence",
    "memory_variables",
    "model_settings",
    "tools",
)


def settings_of(run: ImportRun, name: str, agent: schema.Agent) -> Settings:
    given = {"instructions": _instructions(agent), **_model(run, name, agent)}
    return checked_settings(given | {"timezone": _zone(run, name, agent.timezone)})


def _instructions(agent: schema.Agent) -> str:
    """Whole, since users write their own rules into Letta's stock text."""
    text = agent.system.replace("{CORE_MEMORY}", "").strip()
    return f"{text}\n\n{_HOW_IT_IS_HERE}" if any(way in text for way in _LETTA_WAYS) else text


def _zone(run: ImportRun, name: str, zone: str) -> str:
    try:
        return time_zone(zone).key
    except PagefaultError:
        run.skip(f"{name}, time zone {shown(zone)}", "It is unknown, so UTC stands for it.")
        return "UTC"


def _model(run: ImportRun, name: str, agent: schema.Agent) -> dict[str, Any]:
    """The file's model if its own vendor served it and has a key here, or else the default."""
    config = agent.llm_config
    vendor, _, model = agent.model.partition("/")
    vendor, model = config.model_endpoint_type or vendor, config.model or model
    elsewhere = config.model_endpoint and _host(config.model_endpoint) != _VENDORS.get(vendor)
    if elsewhere:
        how = change_command(name, "--model compatible/ID --base-url URL")
        run.skip(f"{name}, endpoint {shown(config.model_endpoint)}", f"{NO_ADDRESS} {how}")
    if run.model:
        return {"model": run.model}
    key, how = f"{vendor.upper()}_API_KEY", change_command(name, "--model KIND/ID")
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


def unused(agent: schema.Agent) -> Iterator[tuple[str, str]]:
    """Each thing that it had and that has no place here, with the reason."""
    if rules := [rule for rule in agent.tool_rules if not rule.asks_approval]:
        yield f"tool rules ({len(rules)})", "The model chooses its tools freely here."
    if names := agent.secrets | agent.tool_exec_environment_variables:
        reason = "Secrets are never stored. Tools read them from the environment."
        yield f"secrets {shown(', '.join(names))}", reason
    if embedder := agent.embedding_config.get("embedding_model"):
        yield f"embedder {shown(embedder)}", "All agents use the store's embedder."
    if agent.llm_config.temperature is not None:
        yield "temperature and other sampling settings", "The model's defaults are used."
    if any(file.is_open for file in agent.files_agents):
        yield "which files were open", "They are in archival memory, and page_in opens them."
    if agent.message_buffer_autoclear:
        yield "message_buffer_autoclear", "For a fresh window, start a new conversation."
    if agent.response_format.get("type", "text") != "text":
        yield "response_format", "Ask for the format in its instructions."
    if unread := [name for name in _UNREAD if (agent.model_extra or {}).get(name)]:
        yield ", ".join(unread), "Nothing here corresponds. See the settings in 'agents show'."

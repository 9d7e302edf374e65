"""What a file may not turn on: addresses, commands, downloads and code. Each is reported with the
way to turn it on, since only the user may."""

import os
import shlex
from typing import Any
from urllib.parse import urlsplit

from sqlmodel import select

from pagefault.agents.importing.agent_file import naming, schema
from pagefault.agents.importing.job import Job
from pagefault.foundation.credentials import masked
from pagefault.foundation.tables.hosting import SourceToolRow
from pagefault.foundation.text import one_line
from pagefault.runtime.budget import DEFAULT_WINDOW
from pagefault.runtime.providers.choice import default_model_name

_VENDORS = {"openai": "api.openai.com", "anthropic": "api.anthropic.com"}
_SMALLEST_WINDOW = 1_000


def shown(value: object) -> str:
    return masked(one_line(str(value)))


def change(agent: str, options: str) -> str:
    return f"pagefault agents change {shlex.quote(agent)} {options}"


def letta_model(job: Job, name: str, agent: schema.Agent) -> dict[str, Any]:
    """The file's model if its own vendor served it and has a key here, or else the default."""
    config = agent.llm_config
    vendor, _, model = agent.model.partition("/")
    vendor, model = config.model_endpoint_type or vendor, config.model or model
    elsewhere = config.model_endpoint and _host(config.model_endpoint) != _VENDORS.get(vendor)
    if elsewhere:
        how = change(name, "--model compatible/ID --base-url URL")
        job.skip(
            f"{name}, endpoint {shown(config.model_endpoint)}",
            f"An address in a file is never used. If you trust it: {how}",
        )
    if job.model:
        return {"model": job.model}
    key, how = f"{vendor.upper()}_API_KEY", change(name, "--model KIND/ID")
    if elsewhere or vendor not in _VENDORS or not (model.strip() and model.isprintable()):
        cause = "It is not served by OpenAI or Anthropic"
    elif not os.environ.get(key, "").strip():
        cause = f"{key} is not set"
    else:
        job.note(f"{name} keeps the model {vendor}/{shown(model)}. If that is retired: {how}")
        small = _SMALLEST_WINDOW <= config.context_window < DEFAULT_WINDOW
        window = {"context_tokens": config.context_window} if small else {}
        return {"model": f"{vendor}/{model}", **window}
    default = default_model_name()
    if model:
        job.skip(f"{name}, model {shown(model)}", f"{cause}, so it uses {default}. Or: {how}")
    return {"model": default}


def keep_source(job: Job, name: str, definition: dict[str, Any]) -> None:
    """Store a tool's source where the server keeps its clients', and give it to no agent."""
    with job.wiring.db.write() as session:

        def is_another(candidate: str) -> bool:
            row = session.exec(select(SourceToolRow).filter_by(name=candidate)).first()
            return bool(row and row.definition.get("source_code") != definition.get("source_code"))

        stored = naming.free(name.strip() or "tool", is_another)
        if not session.exec(select(SourceToolRow).filter_by(name=stored)).first():
            session.add(SourceToolRow(name=stored, definition=definition))
    job.skip(
        f"tool {shown(name)}",
        f"Code in a file is never run. Its source is kept as the tool {stored!r}. Once you have "
        "read it, attach it through the Letta API, or save it in a module and give it with --tool.",
    )


def skip_server(job: Job, name: str, target: object) -> None:
    job.skip(
        f"MCP server {shown(name)} ({shown(target)})",
        "A command or address in a file is never used. If you trust it, add it under [mcp] in the "
        "agent's TOML file, or with agent.grant(mcp=...).",
    )


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return ""

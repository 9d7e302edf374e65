"""What a file may not turn on: addresses, commands, downloads and code. Each is reported with the
way to turn it on, since only the user may."""

import os
import shlex
from typing import Any
from urllib.parse import urlsplit

from sqlmodel import select

from pagefault.agents.hosting import source_tools
from pagefault.agents.importing.agent_file import schema
from pagefault.agents.importing.job import Job
from pagefault.agents.toolbox import FROM_SOURCE
from pagefault.foundation.clock import time_zone
from pagefault.foundation.credentials import masked
from pagefault.foundation.errors import ConflictError, PagefaultError, StorageError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.hosting import SourceToolRow
from pagefault.foundation.text import one_line
from pagefault.runtime.budget import DEFAULT_WINDOW
from pagefault.runtime.providers.choice import default_model_name
from pagefault.runtime.scheduler.schedule import Schedule
from pagefault.runtime.settings import checked_settings
from pagefault.tools.grants import Grants
from pagefault.tools.memory import MEMORY_TOOLS
from pagefault.tools.schedule import reminder

_VENDORS = {"openai": "api.openai.com", "anthropic": "api.anthropic.com"}
_SMALLEST_WINDOW = 1_000
_SERVED = ("openai/", "anthropic/", "compatible/")
_NO_ADDRESS = "An address in a file is never used. If you trust it:"
_GRANT_OPTIONS = {
    "read_folders": "--read FOLDER",
    "write_folders": "--write FOLDER",
    "hosts": "--host HOST",
    "peers": "--peer AGENT",
}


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
            f"{_NO_ADDRESS} {how}",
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


def disarm_agent(job: Job, row: dict[str, Any]) -> None:
    """Take from an exported agent's row all that reaches outside its memory."""
    name, settings = row["name"], checked_settings(row["settings"])
    changes: dict[str, str | None] = {}
    for setting, server in (("model", "base_url"), ("summary_model", "summary_base_url")):
        model, url = getattr(settings, setting), getattr(settings, server)
        if url:
            changes[server] = None
            how = change(name, f"--set {server}=URL")
            job.skip(f"{name}, {server} {shown(url)}", f"{_NO_ADDRESS} {how}")
        if model and model != default_model_name() and not model.startswith(_SERVED):
            changes[setting] = default_model_name() if setting == "model" else None
            job.skip(
                f"{name}, {setting} {shown(model)}",
                f"A file cannot have a model loaded, so it uses {changes[setting] or 'its own'}. "
                f"If you trust it: {change(name, f'--set {setting}=MODEL')}",
            )
    settings = settings.model_copy(update=changes | ({"model": job.model} if job.model else {}))
    row["settings"] = settings.stored()

    row["tools"] = {tool: path for tool, path in row["tools"].items() if path != FROM_SOURCE}
    for tool, path in row["tools"].items():
        how = change(name, "--tool MODULE:FUNCTION")
        what = f"{name}, tool {shown(tool)}" + (f" ({shown(path)})" if path else "")
        job.skip(what, f"Code that a file names is never loaded. If you trust it: {how}")
    row["tools"] = dict.fromkeys(row["tools"], "")

    grants = Grants.model_validate(row["grants"] or {})
    for grant, option in _GRANT_OPTIONS.items():
        if reach := getattr(grants, grant):
            how = f"pagefault grant {shlex.quote(name)} {option}"
            job.skip(
                f"{name}, {grant} {shown(', '.join(reach))}", f"A file grants nothing. See: {how}"
            )
    for server, entry in grants.mcp.items():
        skip_server(job, server, entry.url or entry.command)
    # These only hold tools back, and must still do so once the tools are turned on.
    row["grants"] = {"approve": list(grants.approve)} if grants.approve else None


def disarm_job(job: Job, agent: str, row: dict[str, Any]) -> None:
    time_zone(row["timezone"])
    if row["cron"] is not None or row["at"] is None:
        Schedule.read(job.wiring.clock.now(), row["timezone"], cron=row["cron"])
    if webhook := row.pop("webhook"):
        job.skip(
            f"{agent}, webhook {shown(webhook)} of the job {shown(row['name'])}",
            f"{_NO_ADDRESS} add the job again with its webhook.",
        )
    if row["status"] not in ("paused", "done"):
        row["status"], row["reason"] = "paused", "It was imported."
        how = f"pagefault jobs resume {shlex.quote(agent)} {shlex.quote(row['name'])}"
        job.note(f"The job {row['name']!r} is paused. To start it: {how}")


def keep_source(job: Job, tool: schema.Tool) -> None:
    """Shelve a tool's source where the server keeps its clients', and give it to no agent."""
    try:
        _shelve(job, tool)
        fate = (
            "It is stored. Once you have read it, attach it through the Letta API of 'pagefault "
            "serve --allow-source-tools', or save it in a module and give it with --tool."
        )
    except StorageError:
        raise
    except PagefaultError as error:
        fate = f"It is left in the file, from which you can copy it into a module. {error}"
    job.skip(f"tool {shown(tool.name)}", f"Code in a file is never run. {fate}")


def _shelve(job: Job, tool: schema.Tool) -> None:
    stated = {"description": tool.description, **tool.json_schema, "name": tool.name}
    definition = tool.model_dump(include={"source_code", "tags", "default_requires_approval"})
    definition["json_schema"] = source_tools.schema_of(tool.source_code, stated)
    with job.wiring.db.write() as session:
        same = session.exec(select(SourceToolRow).filter_by(name=tool.name)).first()
        if same and same.definition["source_code"] == tool.source_code:
            return
        # Under the name of a tool that the user trusts, it could be attached by mistake.
        given = any(tools.get(tool.name) for tools in session.exec(select(AgentRow.tools)))
        if same or given or tool.name in (ours.name for ours in (*MEMORY_TOOLS, reminder)):
            raise ConflictError("Another tool has its name here.")
        session.add(SourceToolRow(name=tool.name, definition=definition))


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

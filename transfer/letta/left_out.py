"""Reports what a file from Letta holds that has no place here."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from pagefault.transfer.letta import schema
from pagefault.transfer.run import ImportRun
from pagefault.transfer.wording import shown, skip_server

_STAND_INS = {
    "send_message": "Agents answer in plain text here.",
    **dict.fromkeys(
        schema.MEMORY_EDITS,
        "core_memory_append and core_memory_replace serve instead.",
    ),
    **dict.fromkeys(
        ("open_files", "grep_files", "semantic_search_files"),
        "archival_memory_search and page_in serve instead.",
    ),
}
_UNREAD = (
    "compaction_settings",
    "enable_sleeptime",
    "identity_ids",
    "initial_message_sequence",
    "memory_variables",
    "model_settings",
    "tools",
)


def of_agent(run: ImportRun, name: str, agent: schema.Agent) -> None:
    for what, reason in _settings(agent):
        run.skip(f"{name}, {what}", reason)


def of_bundle(run: ImportRun, bundle: schema.Bundle) -> None:
    for server in bundle.mcp_servers:
        target = server.server_url or server.stdio_config.get("command")
        skip_server(run, server.server_name, target)
    for group in bundle.groups:
        run.skip(
            f"group of the type {shown(group.manager_config.get('manager_type', 'unknown'))}",
            "Its agents came in on their own. Consolidation does the work of a sleeptime agent, "
            "and pagefault grant --peer lets agents message each other.",
        )
    for source in bundle.sources:
        if source.description:
            what = f"description of the folder {shown(source.name)} ({shown(source.description)})"
            run.skip(what, "Documents are found by their text.")


def sourceless(run: ImportRun, tools: Iterable[schema.Tool], ours: Container[str]) -> None:
    """Tools that share a reason share a line."""
    by_reason = defaultdict(list)
    for tool in tools:
        if tool.tool_type in schema.HOSTED:
            by_reason["It comes back with its MCP server."].append(tool.name)
        elif tool.name not in ours:
            reason = _STAND_INS.get(tool.name, "Letta has it built in, and the file has no source.")
            by_reason[reason].append(tool.name)
    for reason, names in by_reason.items():
        run.skip(", ".join(f"tool {shown(name)}" for name in names), reason)


def _settings(agent: schema.Agent) -> Iterator[tuple[str, str]]:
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

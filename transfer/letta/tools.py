"""Keeps the source of a file's tools with the agents that had them, and runs none of it."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from functools import partial

from pagefault.agents.toolset.source_tools import SourceTools
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.text import checked_text, one_line
from pagefault.tools.grants import Grants
from pagefault.transfer.letta import schema
from pagefault.transfer.reports import shown
from pagefault.transfer.run import ImportRun, free_name

_STAND_INS = {
    "send_message": "Agents answer in plain text here.",
    **dict.fromkeys(
        schema.MEMORY_EDITS, "core_memory_append and core_memory_replace serve instead."
    ),
    **dict.fromkeys(
        ("open_files", "grep_files", "semantic_search_files"),
        "archival_memory_search and page_in serve instead.",
    ),
}


def keep_sources(
    run: ImportRun,
    source_tools: SourceTools,
    tools: Sequence[schema.Tool],
    holders: Sequence[tuple[AgentRow, Collection[str]]],
) -> None:
    """Each agent comes with the ids of its tools. Those that none had go to the first."""
    held = {id for _, ids in holders for id in ids}
    for place, (agent, ids) in enumerate(holders):
        for tool in tools:
            if tool.id in ids or (place == 0 and tool.id not in held):
                _keep(run, source_tools, agent, tool)
        if kept := source_tools.imported(agent.id):
            run.skip(
                ", ".join([agent.name, *(f"tool {shown(tool.name)}" for tool in kept)]),
                "Code in a file is kept, and runs only once you enable it. To read it first: "
                f"pagefault imported-tools {shlex.quote(agent.name)}",
            )


def _keep(run: ImportRun, source_tools: SourceTools, agent: AgentRow, tool: schema.Tool) -> None:
    source = checked_text("A tool's source", tool.source_code)
    wanted, find = one_line(tool.name) or "unnamed", partial(source_tools.find_imported, agent.id)
    if (same := find(wanted)) and same.source == source:
        return
    name, stated = free_name(wanted, find), {"description": tool.description, **tool.json_schema}
    source_tools.add_imported(agent.id, name, source, stated)
    if tool.default_requires_approval:
        require_approval(agent, name)
    if packages := ", ".join(str(each.get("name")) for each in tool.pip_requirements):
        run.skip(f"{agent.name}, packages of {shown(name)}", f"Install them: {shown(packages)}.")


def require_approval(agent: AgentRow, name: str) -> None:
    """It only holds a tool back, so a file may ask for it."""
    approve = dict.fromkeys([*Grants.of(agent.grants).approve, name])
    agent.grants = (agent.grants or {}) | {"approve": list(approve)}


def report_sourceless(run: ImportRun, tools: Iterable[schema.Tool], ours: Container[str]) -> None:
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

"""Keeps the source of tools with the agents that had them, and runs none of it."""

import shlex
from collections.abc import Collection, Sequence

from pagefault.foundation.tables.agents import AgentRow, ImportedToolRow
from pagefault.foundation.text import checked_text, one_line
from pagefault.tools.grants import Grants
from pagefault.transfer import naming
from pagefault.transfer.letta.schema import Tool
from pagefault.transfer.run import ImportRun
from pagefault.transfer.wording import shown


def keep_sources(
    run: ImportRun, tools: Sequence[Tool], holders: Sequence[tuple[AgentRow, Collection[str]]]
) -> None:
    """Each agent comes with the ids of its tools. Those that none had go to the first."""
    held = {id for _, ids in holders for id in ids}
    for place, (agent, ids) in enumerate(holders):
        for tool in tools:
            if tool.id in ids or (place == 0 and tool.id not in held):
                _keep(run, agent, tool)
        _report(run, agent)


def require_approval(agent: AgentRow, name: str) -> None:
    """It only holds a tool back, so a file may ask for it."""
    approve = dict.fromkeys([*Grants.of(agent.grants).approve, name])
    agent.grants = (agent.grants or {}) | {"approve": list(approve)}


def _keep(run: ImportRun, agent: AgentRow, tool: Tool) -> None:
    source = checked_text("A tool's source", tool.source_code)
    with run.wiring.db.write() as session:
        wanted = one_line(tool.name) or "unnamed"
        if (same := session.get(ImportedToolRow, (agent.id, wanted))) and same.source == source:
            return
        name = naming.free(wanted, lambda name: session.get(ImportedToolRow, (agent.id, name)))
        stated = {"description": tool.description, **tool.json_schema}
        session.add(
            ImportedToolRow(agent_id=agent.id, name=name, source=source, json_schema=stated)
        )
        session.flush()
    if tool.default_requires_approval:
        require_approval(agent, name)
    if packages := ", ".join(str(each.get("name")) for each in tool.pip_requirements):
        run.skip(f"{agent.name}, packages of {shown(name)}", f"Install them: {shown(packages)}.")


def _report(run: ImportRun, agent: AgentRow) -> None:
    if kept := run.wiring.source_tools.imported(agent.id):
        run.skip(
            ", ".join([agent.name, *(f"tool {shown(tool.name)}" for tool in kept)]),
            "Code in a file is kept, and runs only once you enable it. To read it first: "
            f"pagefault imported-tools {shlex.quote(agent.name)}",
        )

"""Stores an agent's grants, and turns them into its tools."""

import logging
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlmodel import select

from pagefault.agents.assembler import Assembler
from pagefault.agents.directory import Directory
from pagefault.foundation.clock import time_zone
from pagefault.foundation.database import Database
from pagefault.foundation.errors import LimitError, NotFoundError, PagefaultError
from pagefault.foundation.tables.agents import AgentRow, ImportedToolRow
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.tooling.tool import Tool, bound
from pagefault.tools import mcp_tools
from pagefault.tools.grants import Grants, McpServer
from pagefault.tools.mcp_client import Listing, McpClients
from pagefault.tools.memory import MEMORY_TOOLS
from pagefault.tools.team import Team, message_agent

if TYPE_CHECKING:
    from mcp.types import CallToolResult

log = logging.getLogger("pagefault")


def grants_of(row: AgentRow) -> Grants:
    return Grants(**row.grants or {})


class Equipment:
    """What each MCP server offers is stored with the agent. So putting an agent together starts
    no server, and its prompt stays the same while one is down."""

    def __init__(
        self,
        home: Path,
        db: Database,
        assembler: Assembler,
        directory: Directory,
        runner: TurnRunner,
    ) -> None:
        self.mcp = McpClients()
        self._home = home.resolve()
        self._db = db
        self._assembler = assembler
        self._directory = directory
        self._runner = runner

    def equip(self, row: AgentRow, tools: dict[str, Tool]) -> dict[str, Tool]:
        """These tools and the granted ones. An agent's own tool hides a built-in of its name."""
        grants = grants_of(row)
        taken = tools.keys() | row.tools.keys()
        built_in = self._built_in(row, grants, list(tools.values()))
        tools = tools | {tool.name: tool for tool in built_in if tool.name not in taken}
        for name, server in grants.mcp.items():
            listing = (row.mcp_tools or {}).get(name, [])
            call = partial(self._call, row.id, name, server, listing)
            tools |= mcp_tools.tools_of(name, server, listing, call, taken | tools.keys())
        for name, tool in tools.items():
            if any(fnmatchcase(name, pattern) for pattern in grants.approve):
                tools[name] = replace(tool, requires_approval=True)
        return tools

    def survey(self, row: AgentRow | None, servers: dict[str, McpServer]) -> dict[str, Listing]:
        """Ask each server for its tools. This is slow, so it is done before `store`'s write."""
        listings = {}
        for name, server in servers.items():
            try:
                listings[name] = self.mcp.listing(name, server)
            except PagefaultError as error:
                if not row or grants_of(row).mcp.get(name) != server:
                    raise
                log.warning("%s Its tools stay as they were.", error)
                listings[name] = (row.mcp_tools or {})[name]
                continue
            offered = [tool["name"] for tool in listings[name]]
            for wanted in set(server.tools or ()).difference(offered):
                raise NotFoundError(f"{name} has no tool {wanted!r}. It has: {', '.join(offered)}.")
        return listings

    def store(self, agent_id: int, changes: dict[str, Any], listings: dict[str, Listing]) -> None:
        """Refused whole unless the agent then fits its window."""
        with self._db.write():
            row = self._assembler.row(agent_id)
            grants = Grants(**(row.grants or {}) | changes)
            listings = (row.mcp_tools or {}) | listings
            row.grants = grants.model_dump(mode="json", exclude_defaults=True) or None
            row.mcp_tools = {name: listings[name] for name in grants.mcp} or None
            if "approve" in changes:
                self._check_names(row, grants.approve)
            self._assembler.check_fit(agent_id)
            for peer in changes.get("peers", ()):
                try:
                    self._directory.find(peer)
                except NotFoundError as error:  # Two that message each other are made in turn.
                    log.warning("%s", error)

    def _built_in(self, row: AgentRow, grants: Grants, own: list[Tool]) -> list[Tool]:
        from pagefault.tools.fetch import fetch_page
        from pagefault.tools.files import Folders

        zone = time_zone(row.settings["timezone"])
        tools = Folders(grants.read_folders, grants.write_folders, self._home, zone, own).tools()
        if hosts := grants.hosts:
            tools.append(bound(fetch_page, hosts, f"Only from: {', '.join(hosts)}"))
        if peers := grants.peers:
            find, setup = self._directory.find, self._assembler.setup
            team = Team(row.name, peers, self._runner, find, setup)
            tools.append(bound(message_agent, team, f"Agents: {', '.join(peers)}"))
        return tools

    def _check_names(self, row: AgentRow, patterns: tuple[str, ...]) -> None:
        """A slip here would let a tool run unasked."""
        everything = {t.name: t for t in MEMORY_TOOLS} | self._assembler.setup(row).tools
        with self._db.read() as session:
            imported = set(session.exec(select(ImportedToolRow.name).filter_by(agent_id=row.id)))
        names = self.equip(row, everything).keys() | row.tools.keys() | imported
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                near = get_close_matches(pattern, names, n=1) or sorted(names)
                raise NotFoundError(
                    f"approve names {pattern!r}, but the agent has no such tool. "
                    f"Try: {', '.join(near)}."
                )

    def _call(
        self,
        agent_id: int,
        name: str,
        server: McpServer,
        stored: Listing,
        tool: str,
        arguments: dict[str, Any],
    ) -> "CallToolResult":
        result, listing = self.mcp.call(agent_id, name, server, tool, arguments)
        if listing != stored:
            try:
                self.store(agent_id, {}, {name: listing})
            except LimitError as error:
                log.warning("The new tools of %s are left out. %s", name, error)
        return result

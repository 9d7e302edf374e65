"""Finds, creates, changes and lists agents for remote callers."""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import col, select

from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.erasure.reporting import names_a_share
from pagefault.agents.manager import STARTING_BLOCKS
from pagefault.agents.wiring import Wiring
from pagefault.api.runtime import Runtime
from pagefault.foundation import lanes
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.server import AgentLabelsRow
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.core.blocks import lock_blocks
from pagefault.server.pagination import Cursor, Paginator
from pagefault.server.services.blocks import BlockService
from pagefault.server.services.handle import HostedAgent
from pagefault.server.services.history import History
from pagefault.server.services.labels import likely_agents, relabel
from pagefault.server.services.remote_settings import change_settings, check_settings
from pagefault.server.services.tools import ToolService
from pagefault.server.tokens import Access

_NAMED = select(AgentRow).where(
    (col(AgentRow.uuid) == bindparam("id")) | (col(AgentRow.name) == bindparam("name"))
)
_NAME_SUFFIX = re.compile(r"~[0-9a-f]{6}\Z")
_OUT_OF_REACH_UNNAMED = (
    "Copies beyond this agent's own memory, such as what models were sent and backups. "
    "A full token is told which"
)


@dataclass(frozen=True)
class AgentSpec:
    """What a caller asks of a new agent, or of one that exists. None leaves a thing as it is."""

    name: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Any] = field(default_factory=dict)
    new_blocks: Sequence[Mapping[str, Any]] | None = None
    block_ids: Sequence[str] | None = None
    tools: Sequence[str] | None = None
    """Ids or names."""
    approve: Sequence[str] | None = None
    opening: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True)
class Labels:
    name: str
    """As the caller gave it. The store's own name has a suffix if another agent had it."""
    description: str | None
    tags: list[str]
    metadata: dict[str, Any]


class AgentService:
    def __init__(
        self,
        runtime: Runtime,
        wiring: Wiring,
        paginator: Paginator,
        blocks: BlockService,
        tools: ToolService,
        history: History,
    ) -> None:
        self._runtime = runtime
        self._wiring = wiring
        self._db = wiring.db
        self._blocks = blocks
        self._tools = tools
        self._history = history
        self._paginator = paginator

    def get(self, access: Access, name_or_id: str) -> HostedAgent:
        """An agent that is out of reach looks exactly like one that does not exist."""
        name = storable(name_or_id)
        id = name.removeprefix("agent-")
        rows = self._db.rows(_NAMED, id=id, name=name)
        for row in sorted(rows, key=lambda row: row.uuid != id):
            if access.reaches(row.uuid):
                return self._handle(row)
        raise NotFoundError(f"No agent has the id or name {one_line(name, 80)!r}. List the agents.")

    def all(self, access: Access) -> list[HostedAgent]:
        rows = self._wiring.directory.all()
        return [self._handle(row) for row in rows if access.reaches(row.uuid)]

    def offered(self, access: Access) -> list[HostedAgent]:
        """For a list that any person or model may see: without those reached through another."""
        agents, firsts = self.all(access), self._wiring.directory.firsts()
        reached = {agent.key for agent in agents}
        return [agent for agent in agents if firsts.get(agent.key) not in reached]

    def create_plain(self, access: Access, name: str, model: str | None, human: str) -> HostedAgent:
        """As `pagefault create` does: with the starting blocks, and only under an unused name."""
        return self._create(access, name, {"model": model}, human=human)

    def create(self, access: Access, spec: AgentSpec) -> HostedAgent:
        """All of it, or nothing. If the spec names any blocks, the agent has just those."""
        with self._db.write_in(lanes.NEW_AGENTS):
            lock_blocks(self._db, spec.block_ids or ())
            name = self.unused_name(spec.name or f"agent-{secrets.token_hex(4)}")
            agent = self._create(access, name, spec.settings)
            if spec.new_blocks is not None or spec.block_ids is not None:
                self._blocks.drop_unused(agent, STARTING_BLOCKS)
            made = [self._blocks.create(access, fields).id for fields in spec.new_blocks or ()]
            for id in (*made, *(spec.block_ids or ())):
                self._blocks.attach(access, agent, id)
            self._equip(access, agent, spec)
            if spec.opening:
                self._history.restart(agent, spec.opening)
        return agent

    def update(self, access: Access, agent: HostedAgent, spec: AgentSpec) -> None:
        with self._db.write():
            if spec.name not in (None, agent.name, self.labels(agent).name):
                access.require_full("rename an agent")
                agent.update(name=self.unused_name(spec.name or ""))
            change_settings(self._runtime, access, agent, spec.settings)
            if spec.block_ids is not None:
                self._blocks.attach_only(access, agent, spec.block_ids)
            self._equip(access, agent, spec)

    def forget(
        self, access: Access, agent: HostedAgent, target: Mapping[str, Any]
    ) -> ErasureReport:
        """What is out of reach names other agents, the server's files, and other people's blocks
        that hold the text. So a limited token is told only of the agent's own shares."""
        return _as_told(access, agent.forget(**target))

    def delete(self, access: Access, agent: HostedAgent) -> ErasureReport:
        return _as_told(access, agent.delete())

    def labels(self, agent: HostedAgent) -> Labels:
        with self._db.read() as session:
            row = session.get(AgentLabelsRow, agent.key) or AgentLabelsRow(agent_id=agent.key)
        return Labels(
            _NAME_SUFFIX.sub("", agent.name), row.description, row.tags, row.details or {}
        )

    def window(self, agent: HostedAgent) -> int:
        return self._wiring.assembler.setup(agent.row()).budget.window

    def page(
        self,
        access: Access,
        cursor: Cursor,
        keep: Callable[[Labels], bool],
        name: str | None,
        tags: Sequence[str],
    ) -> list[HostedAgent]:
        """`keep` decides. The name and tags that it wants spare it a look at every agent."""
        rows = select(AgentRow)
        if access.agents is not None:
            rows = rows.where(col(AgentRow.uuid).in_(access.agents))
        kept = self._paginator.page(
            rows,
            cursor,
            lambda row: keep(self.labels(self._handle(row))),
            only=likely_agents(name, tags),
        )
        return [self._handle(row) for row in kept]

    def unused_name(self, name: str) -> str:
        """Letta's programs may give many agents one name. Here a name finds one agent."""
        with self._db.read() as session:
            taken = session.exec(select(AgentRow.id).filter_by(name=storable(name))).first()
        return f"{name}~{secrets.token_hex(3)}" if taken else name

    def _create(
        self, access: Access, name: str, settings: Mapping[str, Any], **blocks: str
    ) -> HostedAgent:
        access.require_full("create agents")
        check_settings(self._runtime, access, settings)
        return self.get(access, self._runtime.create_agent(name, blocks=blocks, **settings).id)

    def _equip(self, access: Access, agent: HostedAgent, spec: AgentSpec) -> None:
        if spec.tools is not None:
            self._tools.attach(access, agent, spec.tools, only=True)
        if spec.approve is not None and tuple(spec.approve) != agent.grants.approve:
            access.require_full("change which calls need approval")
            agent.grant(approve=spec.approve)
        if any(value is not None for value in spec.labels.values()):
            with self._db.write() as session:
                row = session.get(AgentLabelsRow, agent.key) or AgentLabelsRow(agent_id=agent.key)
                relabel(row, spec.labels)
                session.add(row)

    def _handle(self, row: AgentRow) -> HostedAgent:
        return HostedAgent(self._wiring, row)


def _as_told(access: Access, report: ErasureReport) -> ErasureReport:
    if access.is_full:
        return report
    shares = [place for place in report.remains if names_a_share(place)]
    return replace(report, out_of_reach=[*shares, _OUT_OF_REACH_UNNAMED], remains=shares)

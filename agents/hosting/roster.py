"""Creates, changes and lists agents for remote callers."""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlmodel import col, select

from pagefault.agents.agent import Agent
from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.hosting.blocks import BlockShelf
from pagefault.agents.hosting.cursors import Cursor, Pager
from pagefault.agents.hosting.history import History
from pagefault.agents.hosting.labels import relabel
from pagefault.agents.hosting.remote_settings import change_settings, check_settings
from pagefault.agents.hosting.tokens import Access
from pagefault.agents.hosting.tools import ToolShelf
from pagefault.agents.prompts import STARTING_BLOCKS
from pagefault.agents.runtime import Runtime
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.hosting import AgentLabelsRow
from pagefault.foundation.text import storable

_TWIN_MARK = re.compile(r"~[0-9a-f]{6}\Z")
_UNNAMED_PLACES = (
    "Copies beyond this agent's own memory, such as what models were sent, read-only shares and "
    "backups. A full token is told which"
)


@dataclass(frozen=True)
class Draft:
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
    """As the caller gave it. The store's own name has a mark added if another agent had it."""
    description: str | None
    tags: list[str]
    metadata: dict[str, Any]


class Roster:
    def __init__(
        self, runtime: Runtime, blocks: BlockShelf, tools: ToolShelf, history: History
    ) -> None:
        self._runtime = runtime
        self._db = runtime._wiring.db
        self._blocks = blocks
        self._tools = tools
        self._history = history
        self._pager = Pager(self._db)

    def create(self, access: Access, draft: Draft) -> Agent:
        """All of it, or nothing. If the draft names any blocks, the agent has just those."""
        access.require_full("create agents")
        check_settings(self._runtime, access, draft.settings)
        with self._db.write():
            name = self.free(draft.name or f"agent-{secrets.token_hex(4)}")
            agent = self._runtime.create_agent(name, **draft.settings)
            if draft.new_blocks is not None or draft.block_ids is not None:
                self._blocks.drop_unused(agent, STARTING_BLOCKS)
            made = [self._blocks.create(fields).id for fields in draft.new_blocks or ()]
            for id in (*made, *(draft.block_ids or ())):
                self._blocks.attach(access, agent, id)
            self._equip(access, agent, draft)
            if draft.opening:
                self._history.restart(agent, draft.opening)
        return agent

    def update(self, access: Access, agent: Agent, draft: Draft) -> None:
        with self._db.write():
            if draft.name not in (None, agent.name, self.labels(agent).name):
                access.require_full("rename an agent")
                agent.update(name=self.free(draft.name or ""))
            change_settings(self._runtime, access, agent, draft.settings)
            if draft.block_ids is not None:
                self._blocks.attach_only(access, agent, draft.block_ids)
            self._equip(access, agent, draft)

    def forget(self, access: Access, agent: Agent, target: Mapping[str, Any]) -> ErasureReport:
        """What is out of reach names other agents, the server's files, and other people's blocks
        that hold the text. So a limited token is always told the same."""
        report = agent.forget(**target)
        return report if access.is_full else replace(report, out_of_reach=[_UNNAMED_PLACES])

    def labels(self, agent: Agent) -> Labels:
        with self._db.read() as session:
            row = session.get(AgentLabelsRow, agent._key) or AgentLabelsRow(agent_id=agent._key)
        return Labels(_TWIN_MARK.sub("", agent.name), row.description, row.tags, row.details or {})

    def window(self, agent: Agent) -> int:
        return self._runtime._wiring.assembler.setup(agent._row()).budget.window

    def page(self, access: Access, cursor: Cursor, keep: Callable[[Labels], bool]) -> list[Agent]:
        def handle(row: AgentRow) -> Agent:
            return Agent(self._runtime._wiring, row)

        rows = select(AgentRow)
        if access.agents is not None:
            rows = rows.where(col(AgentRow.uuid).in_(access.agents))
        kept = self._pager.page(rows, cursor, lambda row: keep(self.labels(handle(row))))
        return [handle(row) for row in kept]

    def _equip(self, access: Access, agent: Agent, draft: Draft) -> None:
        if draft.tools is not None:
            self._tools.attach(access, agent, draft.tools, only=True)
        if draft.approve is not None and tuple(draft.approve) != agent.grants.approve:
            access.require_full("change which calls need approval")
            agent.grant(approve=draft.approve)
        if any(value is not None for value in draft.labels.values()):
            with self._db.write() as session:
                row = session.get(AgentLabelsRow, agent._key) or AgentLabelsRow(agent_id=agent._key)
                relabel(row, draft.labels)
                session.add(row)

    def free(self, name: str) -> str:
        """Letta's programs may give many agents one name. Here a name finds one agent."""
        with self._db.read() as session:
            taken = session.exec(select(AgentRow.id).filter_by(name=storable(name))).first()
        return f"{name}~{secrets.token_hex(3)}" if taken else name

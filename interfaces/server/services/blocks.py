"""Blocks as remote callers reach them: with tags and metadata, and only as far as a token goes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlmodel import col, select

from pagefault.agents.manager import STARTING_BLOCKS
from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow
from pagefault.foundation.tables.server import BlockLabelsRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.core.blocks import Block, as_block, block_row, changing_block
from pagefault.server.pagination import Cursor, Paginator
from pagefault.server.services.handle import HostedAgent
from pagefault.server.services.labels import relabel
from pagefault.server.tokens import Access

_OWN_FIELDS = ("label", "value", "limit", "description", "read_only", "if_version")


@dataclass(frozen=True)
class LabelledBlock(Block):
    tags: list[str]
    metadata: dict[str, Any]


class BlockService:
    """A limited token reaches the blocks of its agents. Where another agent shares one, the token
    may do to it only what its own agent could: change the value, unless it is read-only."""

    def __init__(self, wiring: Wiring, paginator: Paginator) -> None:
        self._blocks = wiring.blocks
        self._db = wiring.db
        self._paginator = paginator

    def create(self, access: Access, fields: Mapping[str, Any]) -> LabelledBlock:
        access.require_full("create blocks that belong to no agent")
        with self._db.write_in():
            return self._relabel(self._blocks.create(**_own(fields)), fields)

    def get(self, access: Access, id: str) -> LabelledBlock:
        holders = self._holders(id)
        mine = [read_only for agent, read_only in holders.items() if access.reaches(agent)]
        if not (access.is_full or mine):
            raise NotFoundError(f"No block has the id {one_line(id, 60)!r}.")
        block = self._blocks.get(id)
        locked = block.read_only or (not access.is_full and all(mine))
        return self._labelled(replace(block, read_only=locked))

    def of(self, agent: HostedAgent) -> list[LabelledBlock]:
        return [self._labelled(block) for block in agent.core.blocks()]

    def update(self, access: Access, id: str, fields: Mapping[str, Any]) -> LabelledBlock:
        with changing_block(self._db, id, fields.get("label"), fields.get("read_only")):
            changed = {name for name, value in fields.items() if value is not None}
            self._check_change(access, id, only_value=changed <= {"value", "if_version"})
            return self._relabel(self._blocks.update(id, **_own(fields)), fields)

    def undo(self, access: Access, id: str, version: int | None) -> LabelledBlock:
        with self._db.write():
            self._check_change(access, id, only_value=True)
            return self._labelled(self._blocks.undo(id, version))

    def delete(self, access: Access, id: str) -> None:
        with self._db.write():
            self._check_change(access, id, only_value=False)
            self._blocks.delete(id)

    def attach(self, access: Access, agent: HostedAgent, id: str) -> None:
        """Attaching it again changes nothing, so that a retried request succeeds."""
        with self._db.write():
            block = self.get(access, id)
            if agent.id not in self._holders(id):
                self.drop_unused(agent, [block.label])
                agent.core.attach(id, read_only=block.read_only and not access.is_full)

    def drop_unused(self, agent: HostedAgent, labels: Collection[str]) -> None:
        """Of these labels, delete the blocks that the agent started with and nobody has touched."""
        for block in agent.core.blocks():
            fresh = (block.value, block.description) == STARTING_BLOCKS.get(block.label)
            unshared = len(self._holders(block.id)) == 1
            if block.label in labels and fresh and block.version == 1 and unshared:
                self._blocks.delete(block.id)

    def detach(self, access: Access, agent: HostedAgent, id: str) -> None:
        labels = {block.id: block.label for block in agent.core.blocks()}
        if id not in labels:
            raise NotFoundError(f"This agent has no block with the id {one_line(id, 60)!r}.")
        self._check_change(access, id, only_value=False)
        agent.core.detach(labels[id])

    def attach_only(self, access: Access, agent: HostedAgent, ids: Sequence[str]) -> None:
        with self._db.write():
            for block in agent.core.blocks():
                if block.id not in ids:
                    self.detach(access, agent, block.id)
            for id in ids:
                self.attach(access, agent, id)

    def page(
        self, access: Access, cursor: Cursor, keep: Callable[[LabelledBlock], bool]
    ) -> list[LabelledBlock]:
        rows = select(BlockRow)
        if access.agents is not None:
            held = select(AgentBlockRow.block_id).join(AgentRow)
            rows = rows.where(
                col(BlockRow.id).in_(held.where(col(AgentRow.uuid).in_(access.agents)))
            )
        kept = self._paginator.page(rows, cursor, lambda row: keep(self._labelled(as_block(row))))
        return [self._labelled(as_block(row)) for row in kept]

    def _check_change(self, access: Access, id: str, only_value: bool) -> None:
        block = self.get(access, id)
        if not all(map(access.reaches, self._holders(id))) and (block.read_only or not only_value):
            access.require_full("make this change to a block that other agents share")

    def _holders(self, id: str) -> dict[str, bool]:
        """The ids of the agents that have it, and whether each may only read it."""
        holders = select(AgentRow.uuid, AgentBlockRow.read_only).join(AgentBlockRow).join(BlockRow)
        holders = holders.where(BlockRow.uuid == id).order_by(col(AgentBlockRow.id))
        with self._db.read() as session:
            return dict(session.exec(holders).all())

    def _labelled(self, block: Block) -> LabelledBlock:
        its = select(BlockLabelsRow).join(BlockRow).where(BlockRow.uuid == block.id)
        with self._db.read() as session:
            labels = session.exec(its).first()
        tags, details = (labels.tags, labels.details) if labels else ([], None)
        return LabelledBlock(**vars(block), tags=tags, metadata=details or {})

    def _relabel(self, block: Block, fields: Mapping[str, Any]) -> LabelledBlock:
        if fields.get("tags") is not None or fields.get("metadata") is not None:
            with self._db.write() as session:
                key = block_row(session, block.id).id
                row = session.get(BlockLabelsRow, key) or BlockLabelsRow(block_id=key)
                relabel(row, fields)
                session.add(row)
        return self._labelled(block)


def _own(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in _OWN_FIELDS if fields.get(name) is not None}

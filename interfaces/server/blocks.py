"""Blocks as remote callers reach them: with tags and metadata, and only as far as a token goes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pagefault.agents.agent import Agent
from pagefault.agents.manager import STARTING_BLOCKS
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ForbiddenError, LimitError, NotFoundError
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.core.blocks import (
    Block,
    Blocks,
    changing_block,
    holders_of,
    page_of_blocks,
    row_id_of,
    value_of,
)
from pagefault.memory_tiers.core.reverting import combined
from pagefault.memory_tiers.core.revisions import Revision, revisions_below
from pagefault.memory_tiers.learned import Change
from pagefault.server.access import Access
from pagefault.server.labels import Labels

_OWN_FIELDS = ("label", "value", "limit", "description", "read_only", "if_version")


@dataclass(frozen=True)
class LabelledBlock(Block):
    tags: list[str]
    metadata: dict[str, Any]


@dataclass(frozen=True)
class Merge:
    value: str
    version: int
    """The one that it is now an edit of."""


@dataclass(eq=False, repr=False)
class BlockService:
    """A limited token reaches the blocks of its agents. Where another agent shares one, the token
    may do to it only what its own agent could: change the value, unless it is read-only."""

    _db: Database
    _blocks: Blocks
    _labels: Labels

    def create(self, access: Access, fields: Mapping[str, Any]) -> LabelledBlock:
        access.require_full("create blocks that belong to no agent")
        with self._db.write_in():
            return self._relabel(self._blocks.create(**_own(fields)), fields)

    def get(self, access: Access, id: str) -> LabelledBlock:
        holders = holders_of(self._db, id)
        mine = [read_only for agent, read_only in holders.items() if access.reaches(agent)]
        if not (access.is_full or mine):
            raise NotFoundError(f"No block has the id {one_line(id, 60)!r}.")
        block = self._blocks.get(id)
        locked = block.read_only or (not access.is_full and all(mine))
        return self._labelled(replace(block, read_only=locked))

    def of(self, agent: Agent) -> list[LabelledBlock]:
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

    def revisions(self, access: Access, id: str, before: int | None, limit: int) -> list[Revision]:
        block = self.get(access, id)
        return revisions_below(self._db, block.id, before or block.version + 1, limit)

    def merge(self, access: Access, id: str, value: str, begun_at: int) -> Merge:
        """Carry an edit of an earlier version over to the present one. It stores nothing."""
        block = self.get(access, id)
        if len(value) > block.limit:
            raise LimitError(f"Shorten your text to {block.limit:,} characters first.")
        base = value_of(self._db, block, begun_at)
        return Merge(combined(base, value, block.value), block.version)

    @contextmanager
    def guarding(self, access: Access, id: str | None) -> Iterator[None]:
        """A write that may change this block's value, if it names one."""
        with self._db.write():
            if id:
                self._check_change(access, id, only_value=True)
            yield

    def with_refusals(self, access: Access, changes: Sequence[Change]) -> list[Change]:
        """An edit that the token may not undo gets the reason as its `obstacle`."""
        refusals: dict[str | None, str] = {}
        for id in {change.block_id for change in changes if change.block_id}:
            try:
                self._check_change(access, id, only_value=True)
            except ForbiddenError as error:
                refusals[id] = str(error)
        return [replace(c, obstacle=c.obstacle or refusals.get(c.block_id)) for c in changes]

    def delete(self, access: Access, id: str) -> None:
        with self._db.write():
            self._check_change(access, id, only_value=False)
            self._blocks.delete(id)

    def attach(self, access: Access, agent: Agent, id: str) -> None:
        """Attaching it again changes nothing, so that a retried request succeeds."""
        with self._db.write():
            block = self.get(access, id)
            if agent.id not in holders_of(self._db, id):
                self.drop_unused(agent, [block.label])
                agent.core.attach(id, read_only=block.read_only and not access.is_full)

    def drop_unused(self, agent: Agent, labels: Collection[str]) -> None:
        """Of these labels, delete the blocks that the agent started with and nobody has touched."""
        for block in agent.core.blocks():
            fresh = (block.value, block.description) == STARTING_BLOCKS.get(block.label)
            unshared = len(holders_of(self._db, block.id)) == 1
            if block.label in labels and fresh and block.version == 1 and unshared:
                self._blocks.delete(block.id)

    def detach(self, access: Access, agent: Agent, id: str) -> None:
        labels = {block.id: block.label for block in agent.core.blocks()}
        if id not in labels:
            raise NotFoundError(f"This agent has no block with the id {one_line(id, 60)!r}.")
        self._check_change(access, id, only_value=False)
        agent.core.detach(labels[id])

    def attach_only(self, access: Access, agent: Agent, ids: Sequence[str]) -> None:
        with self._db.write():
            for block in agent.core.blocks():
                if block.id not in ids:
                    self.detach(access, agent, block.id)
            for id in ids:
                self.attach(access, agent, id)

    def page(
        self, access: Access, cursor: Cursor, keep: Callable[[LabelledBlock], bool]
    ) -> list[LabelledBlock]:
        kept = page_of_blocks(self._db, cursor, lambda b: keep(self._labelled(b)), access.agents)
        return [self._labelled(block) for block in kept]

    def _check_change(self, access: Access, id: str, only_value: bool) -> None:
        block = self.get(access, id)
        if not all(map(access.reaches, holders_of(self._db, id))) and (
            block.read_only or not only_value
        ):
            access.require_full("make this change to a block that other agents share")

    def _labelled(self, block: Block) -> LabelledBlock:
        labels = self._labels.of_block(row_id_of(self._db, block.id) or 0)
        return LabelledBlock(**vars(block), tags=labels.tags, metadata=labels.details or {})

    def _relabel(self, block: Block, fields: Mapping[str, Any]) -> LabelledBlock:
        self._labels.change_block(row_id_of(self._db, block.id) or 0, fields)
        return self._labelled(block)


def _own(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in _OWN_FIELDS if fields.get(name) is not None}

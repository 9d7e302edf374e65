"""Core memory: the labelled blocks that one agent always has in view."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches

from sqlalchemy import bindparam, delete
from sqlmodel import col, select

from pagefault.foundation import lanes
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.messages import Origin
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow
from pagefault.foundation.text import checked_text, one_line
from pagefault.memory_tiers.core.blocks import (
    Block,
    Blocks,
    as_block,
    block_row,
    check_label_free,
    check_writable,
)
from pagefault.memory_tiers.core.inheritance import pass_on_block
from pagefault.memory_tiers.core.revisions import Revision, latest_edit, revisions_of

_ATTACHED = (
    select(BlockRow, AgentBlockRow.read_only)
    .join(AgentBlockRow)
    .where(AgentBlockRow.agent_id == bindparam("agent"))
    .order_by(col(AgentBlockRow.id))
)
_ALL = (
    select(BlockRow.id)
    .join(AgentBlockRow)
    .where(AgentBlockRow.agent_id == bindparam("agent"))
    .order_by(col(BlockRow.id))
    .with_for_update(key_share=True, of=BlockRow)
)
_EDITABLE = _ALL.where(~col(BlockRow.read_only), ~col(AgentBlockRow.read_only))
_LINE_NUMBER = re.compile(r"#(\d{1,6})")


@dataclass(eq=False, repr=False)
class CoreMemory:
    """The blocks that an agent always has in its prompt, by label."""

    _db: Database
    _blocks: Blocks
    _agent_id: int
    _check_fit: Callable[[int], None]

    def blocks(self) -> list[Block]:
        """The agent's blocks, in the order in which they were attached."""
        rows = self._db.rows(_ATTACHED, agent=self._agent_id)
        return [as_block(row, read_only=read_only) for row, read_only in rows]

    def get(self, label: str) -> Block:
        """The block with this label. Raises `NotFoundError` if the agent has none."""
        blocks = {block.label: block for block in self.blocks()}
        if label not in blocks:
            raise NotFoundError(f"No block is labelled {label!r}. There are: {', '.join(blocks)}.")
        return blocks[label]

    def set(
        self,
        label: str,
        value: str | None = None,
        *,
        limit: int | None = None,
        description: str | None = None,
        read_only: bool | None = None,
        if_version: int | None = None,
        author: Origin = "user",
        source: str | None = None,
    ) -> Block:
        """Create the block, or change what is given. With `if_version`, a stale write fails."""
        with self._editing(author) if read_only is None else self._db.write():
            if author == "user" and all(block.label != label for block in self.blocks()):
                new = self._blocks.create(
                    label,
                    "" if value is None else value,
                    limit=limit,
                    description=description or "",
                    read_only=bool(read_only),
                )
                return self.attach(new.id)
            block = self.get(label)
            check_writable(block, author)
            self._blocks.update(
                block.id,
                value,
                limit=limit,
                description=description,
                read_only=read_only,
                if_version=if_version,
                author=author,
                source=source,
            )
            return self.get(label)

    def append(
        self, label: str, text: str, *, author: Origin = "user", source: str | None = None
    ) -> Block:
        """Add a line, unless the block already has it."""
        text = checked_text("The text to add", text)
        with self._editing(author):
            value = self.get(label).value
            if f"\n{text}\n" not in f"\n{value}\n":
                value = f"{value}\n{text}" if value and text else value or text
            return self.set(label, value, author=author, source=source)

    def replace(
        self, label: str, old: str, new: str, *, author: Origin = "user", source: str | None = None
    ) -> Block:
        """Replace the one place where `old` stands, or a whole line given as "#3"."""
        with self._editing(author):
            value = _replaced(self.get(label), old, new)
            return self.set(label, value, author=author, source=source)

    def history(self, label: str) -> list[Revision]:
        """The revisions of core memory, oldest first, each with its author and its diff."""
        return self._blocks.history(self.get(label).id)

    def undo(self, label: str | None = None, version: int | None = None) -> Block:
        """Take back the edit that made this version of the block, and keep those made since.
        Without one, the latest edit of this block, or of any block. Again goes further back."""
        if label is None and version is not None:
            raise PagefaultError("Each block has its own versions, so name the block too.")
        with self._db.write():
            label = self._last_edited() if label is None else label
            self._blocks.undo(self.get(label).id, version)
            return self.get(label)

    def attach(self, block_id: str, *, read_only: bool = False) -> Block:
        """Share a block that exists already, such as another agent's."""
        with self._db.write() as session:
            row = block_row(session, block_id)
            check_label_free(session, self._agent_id, row.label)
            session.add(
                AgentBlockRow(agent_id=self._agent_id, block_id=row.id, read_only=read_only)
            )
            pass_on_block(session, self._agent_id, row)
            self._check_fit(self._agent_id)
            return as_block(row, read_only=read_only)

    def detach(self, label: str) -> Block:
        """Take a block out of view. It stays in the store, and can be attached again by its id."""
        with self._db.write() as session:
            block = self.get(label)
            row = block_row(session, block.id)
            session.exec(delete(AgentBlockRow).filter_by(agent_id=self._agent_id, block_id=row.id))
            pass_on_block(session, self._agent_id, row)
            return block

    @contextmanager
    def _editing(self, author: Origin) -> Iterator[None]:
        with self._db.write_in(lanes.agent(self._agent_id)):
            self._db.lock_rows(_ALL if author == "user" else _EDITABLE, agent=self._agent_id)
            yield

    def _last_edited(self) -> str:
        with self._db.read() as session:
            edits = [
                (edit.created_at, row.label)
                for row, _ in session.exec(_ATTACHED, params={"agent": self._agent_id}).all()
                if (edit := latest_edit(revisions_of(session, row.id)))
            ]
        if not edits:
            raise PagefaultError("Core memory has no edit to undo.")
        return max(edits)[1]


def lock_editable(db: Database, agent_id: int) -> None:
    """Until the write ends, no other agent changes a block that this one's model may edit."""
    db.lock_rows(_EDITABLE, agent=agent_id)


def _replaced(block: Block, old: str, new: str) -> str:
    lines = block.value.split("\n")
    places = block.value.count(old)
    if places == 1:
        if not new and old in lines:
            return "\n".join(line for line in lines if line != old)
        return block.value.replace(old, new)
    if (number := _LINE_NUMBER.fullmatch(old)) and 1 <= (line := int(number[1])) <= len(lines):
        lines[line - 1 : line] = [new] if new else []
        return "\n".join(lines)
    if places:
        raise PagefaultError(
            f"{one_line(old)!r} stands {places} times in block {block.label!r}. Quote more of it."
        )
    nearest = get_close_matches(old[:1000], lines, n=1, cutoff=0)[0]
    raise NotFoundError(
        f"Block {block.label!r} does not hold {one_line(old)!r}. "
        f"The nearest is line #{lines.index(nearest) + 1}: {one_line(nearest)!r}."
    )

"""Blocks of core memory, and their rules: limits, read-only, versions and undo."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete
from sqlmodel import Session, col, select

from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, LimitError, NotFoundError, PagefaultError
from pagefault.foundation.messages import Origin
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow, RevisionRow
from pagefault.foundation.text import checked_name, checked_text
from pagefault.memory_tiers.core.inheritance import pass_on_block
from pagefault.memory_tiers.core.reverting import reverted
from pagefault.memory_tiers.core.revisions import Revision, history_of, revisions_of, to_undo

DEFAULT_LIMIT = 5_000

_HOLDERS = (
    select(AgentRow.id)
    .join(AgentBlockRow)
    .where(AgentBlockRow.block_id == bindparam("block"))
    .order_by(col(AgentRow.id))
    .with_for_update(key_share=True, of=AgentRow)
)
_HOLDERS_ACCESS = (
    select(AgentRow.uuid, AgentBlockRow.read_only)
    .join(AgentBlockRow)
    .join(BlockRow)
    .where(BlockRow.uuid == bindparam("id"))
    .order_by(col(AgentBlockRow.id))
)
_ROW_ID = select(BlockRow.id).filter_by(uuid=bindparam("id"))


@dataclass(frozen=True)
class Block:
    id: str
    label: str
    value: str
    limit: int
    """In characters."""
    description: str
    read_only: bool
    """The model may not edit it. Its user still may."""
    version: int


@dataclass(eq=False, repr=False)
class Blocks:
    """Every block in the store, by id, whether it belongs to no agent, one, or several."""

    _db: Database
    _clock: Clock
    _check_fit: Callable[[int], None]

    def create(
        self,
        label: str,
        value: str = "",
        *,
        limit: int | None = None,
        description: str = "",
        read_only: bool = False,
    ) -> Block:
        """Make a block that no agent has yet. `agent.core.attach(block.id)` gives it to one."""
        value = checked_text("A block's value", value)
        row = BlockRow(
            label=checked_name("A block's label", label),
            value=value,
            limit=max(DEFAULT_LIMIT, len(value)) if limit is None else limit,
            description=checked_text("A block's description", description),
            read_only=read_only,
        )
        _check_limit(row)
        with self._db.write_in() as session:  # It reads nothing, so it needs no lane.
            session.add(row)
            session.flush()
            self._revise(session, row, author="user")
            return as_block(row)

    def get(self, id: str) -> Block:
        """The block with this id. Raises `NotFoundError` if there is none."""
        with self._db.read() as session:
            return as_block(block_row(session, id))

    def update(
        self,
        id: str,
        value: str | None = None,
        *,
        label: str | None = None,
        limit: int | None = None,
        description: str | None = None,
        read_only: bool | None = None,
        if_version: int | None = None,
        author: Origin = "user",
        source: str | None = None,
    ) -> Block:
        """Change what is given. With `if_version`, fail if the block has been edited since."""
        with changing_block(self._db, id, label, read_only) as session:
            row = block_row(session, id)
            before = as_block(row)
            check_writable(before, author)
            if if_version is not None and if_version != row.version:
                raise ConflictError(
                    f"Block {row.label!r} is at version {row.version}, not {if_version}. "
                    "Read it again and redo the edit."
                )
            if label is not None and label != row.label:
                label = checked_name("A block's label", label)
                for agent_id in _agents_of(session, row):
                    check_label_free(session, agent_id, label)
                row.label = label
            if value is not None:
                row.value = checked_text("A block's value", value)
            if description is not None:
                row.description = checked_text("A block's description", description)
            row.limit = row.limit if limit is None else limit
            row.read_only = row.read_only if read_only is None else read_only
            _check_limit(row)
            if row.value != before.value:
                self._revise(session, row, author=author, source=source)
            if (row.label, row.read_only) != (before.label, before.read_only):
                for agent_id in _agents_of(session, row):
                    pass_on_block(session, agent_id, row)
            self._check_growth(session, row, before)
            return as_block(row)

    def undo(self, id: str, version: int | None = None) -> Block:
        """Take back the edit that made this version, or the latest that still stands. Later edits
        stay. The undo is itself a revision, which names the one that it takes back."""
        with self._db.write() as session:
            row = block_row(session, id)
            before, revisions = as_block(row), revisions_of(session, row.id)
            undone = to_undo(row.label, revisions, version)
            earlier = session.get_one(RevisionRow, (row.id, undone.version - 1))
            if (value := reverted(earlier.value, undone.value, row.value)) is None:
                raise ConflictError(
                    f"What version {undone.version} of block {row.label!r} wrote has been edited "
                    "since. Undo the later edit first, or edit the block."
                )
            row.value = value
            _check_limit(row)
            self._revise(session, row, author="user", undoes=undone.version)
            self._check_growth(session, row, before)
            return as_block(row)

    def rewrite_history(self, row: BlockRow, revisions: Sequence[RevisionRow]) -> None:
        """Store all of a block's revisions as an erasure has changed them. The block takes the last
        one's value as a new version, so that a writer who read the old text fails its check."""
        with self._db.write() as session:
            session.add_all([row, *revisions])
            # The mark of an erasure may be longer than the text that it replaces.
            row.limit = max(row.limit, *(len(revision.value) for revision in revisions))
            if row.value != revisions[-1].value:
                # The edit whose value the block held: its version, unless that restores another.
                restored = session.get_one(RevisionRow, (row.id, row.version)).restores
                row.value = revisions[-1].value
                restores = restored or row.version
                self._revise(session, row, author="user", source="erasure", restores=restores)

    def value_at(self, id: str, when: datetime) -> str | None:
        """None if the block is younger."""
        with self._db.read() as session:
            values = select(RevisionRow.value).filter_by(block_id=block_row(session, id).id)
            newest = values.order_by(col(RevisionRow.version).desc()).limit(1)
            return session.exec(newest.where(RevisionRow.created_at <= when)).first()

    def history(self, id: str) -> list[Revision]:
        """Every revision of the block, oldest first."""
        with self._db.read() as session:
            return history_of(session, block_row(session, id).id)

    def delete(self, id: str) -> None:
        """Remove the block, with its history, from every agent that has it."""
        with self._db.write() as session:
            session.delete(block_row(session, id))

    def delete_unshared(self, agent_id: int) -> None:
        """Remove the blocks that this agent has and no other."""
        mine = select(AgentBlockRow.block_id).where(AgentBlockRow.agent_id == agent_id)
        block_id = col(BlockRow.id)
        # NOT IN would read the links of every other agent.
        shared = select(AgentBlockRow).filter_by(block_id=block_id)
        is_shared = shared.where(AgentBlockRow.agent_id != agent_id).exists()
        with self._db.write() as session:
            session.exec(delete(BlockRow).where(block_id.in_(mine), ~is_shared))

    def list(self) -> list[Block]:
        """Every block in the store, oldest first."""
        with self._db.read() as session:
            return [as_block(r) for r in session.exec(select(BlockRow).order_by(col(BlockRow.id)))]

    def _revise(self, session: Session, row: BlockRow, **columns: Any) -> None:
        """Record the block's value as its next version. `columns` say who made it, and how."""
        row.version += 1
        columns |= {"version": row.version, "value": row.value, "created_at": self._clock.now()}
        session.add(RevisionRow(block_id=row.id, **columns))

    def _check_growth(self, session: Session, row: BlockRow, before: Block) -> None:
        new, old = row.value + row.description, before.value + before.description
        if len(new.encode()) > len(old.encode()):
            # Two blocks that grow at once may each fit an agent's window, and not both.
            self._db.lock_rows(_HOLDERS, block=row.id)
            for agent_id in _agents_of(session, row):
                self._check_fit(agent_id)


def as_block(row: BlockRow, *, read_only: bool = False) -> Block:
    locked = row.read_only or read_only
    return Block(row.uuid, row.label, row.value, row.limit, row.description, locked, row.version)


@contextmanager
def changing_block(
    db: Database, id: str, label: str | None, read_only: bool | None
) -> Iterator[Session]:
    """A write that has the block to itself. A new label or `read_only` changes what its holders
    must lock, so that takes the whole store."""
    with db.write_in() if label is None and read_only is None else db.write() as session:
        lock_blocks(db, [id])
        yield session


def lock_blocks(db: Database, ids: Collection[str]) -> None:
    """Until the write ends, no other changes them. Name at once all that it will need."""
    if ids:
        named = select(BlockRow.id).where(col(BlockRow.uuid).in_(ids)).order_by(col(BlockRow.id))
        db.lock_rows(named.with_for_update(key_share=True))


def block_row(session: Session, id: str) -> BlockRow:
    if row := session.exec(select(BlockRow).where(BlockRow.uuid == id)).first():
        return row
    raise NotFoundError(f"No block has the id {id!r}.")


def row_id_of(db: Database, id: str) -> int | None:
    return db.first(_ROW_ID, id=id)


def holders_of(db: Database, id: str) -> dict[str, bool]:
    """The ids of the agents that have the block, and whether each may only read it."""
    return dict(db.rows(_HOLDERS_ACCESS, id=id))


def page_of_blocks(
    db: Database, cursor: Cursor, keep: Callable[[Block], bool], held_by: Collection[str] | None
) -> list[Block]:
    """Of the blocks of the agents with these ids or, for None, of the whole store."""
    rows = select(BlockRow)
    if held_by is not None:
        held = select(AgentBlockRow.block_id).join(AgentRow).where(col(AgentRow.uuid).in_(held_by))
        rows = rows.where(col(BlockRow.id).in_(held))
    return [as_block(row) for row in cursor.page_of_rows(db, rows, lambda r: keep(as_block(r)))]


def value_of(db: Database, block: Block, version: int) -> str:
    with db.read() as session:
        if row := session.get(RevisionRow, (row_id_of(db, block.id), version)):
            return row.value
    raise NotFoundError(f"Block {block.label!r} has no version {version}.")


def check_writable(block: Block, author: Origin) -> None:
    if block.read_only and author != "user":
        raise PagefaultError(f"Block {block.label!r} is read-only. Only the user can change it.")


def check_label_free(session: Session, agent_id: int, label: str) -> None:
    same = select(BlockRow.id).join(AgentBlockRow).where(AgentBlockRow.agent_id == agent_id)
    if session.exec(same.where(BlockRow.label == label)).first():
        raise ConflictError(f"The agent already has a block {label!r}. Choose another label.")


def _agents_of(session: Session, row: BlockRow) -> list[int]:
    holders = select(AgentBlockRow.agent_id).where(AgentBlockRow.block_id == row.id)
    return list(session.exec(holders))


def _check_limit(row: BlockRow) -> None:
    if not 0 < row.limit < 2**31:
        raise PagefaultError("A block's limit must be a positive number of characters.")
    if len(row.value) > row.limit:
        raise LimitError(
            f"Block {row.label!r} would hold {len(row.value):,} characters, over its limit of "
            f"{row.limit:,}. Shorten it, or raise the limit."
        )

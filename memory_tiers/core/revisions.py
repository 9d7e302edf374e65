"""A block's history: what each revision changed, where that came from, and which edits stand."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import unified_diff
from typing import Any

from sqlalchemy import ColumnElement, and_, bindparam, or_
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import Select

from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.messages import Origin
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow, RevisionRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.core.reverting import reverted

_Earlier = aliased(RevisionRow)
_FROM_OUTSIDE: Select[str, str, Any] = select(
    RevisionRow.value, col(_Earlier.value).label("earlier"), RevisionRow.outside_sources
).where(
    AgentBlockRow.agent_id == bindparam("agent"),
    RevisionRow.block_id == AgentBlockRow.block_id,
    col(RevisionRow.outside_sources).is_not(None),
    _Earlier.block_id == RevisionRow.block_id,
    _Earlier.version == RevisionRow.version - 1,
)


@dataclass(frozen=True)
class Revision:
    version: int
    value: str
    author: Origin
    source: str | None
    created_at: datetime
    diff: str
    """What changed since the version before, as a unified diff."""
    outside_sources: tuple[str, ...]
    """The tools, documents and other agents that the edit drew on."""
    undoes: int | None
    """For an undo, the version that it took back."""
    can_undo: bool
    """False for the first version, an erasure, and an edit that has been taken back."""


@dataclass(frozen=True)
class Edit:
    revision: Revision
    is_overlapped: bool
    """It stands, but a later edit is in the way of taking it back."""


def revisions_of(session: Session, block_id: int) -> Sequence[RevisionRow]:
    of_block = select(RevisionRow).where(RevisionRow.block_id == block_id)
    return session.exec(of_block.order_by(col(RevisionRow.version))).all()


def history_of(session: Session, block_id: int) -> list[Revision]:
    rows = revisions_of(session, block_id)
    earlier, undone = ["", *(row.value for row in rows)], _undone(rows)
    return [
        _as_revision(row, old, row.version in undone)
        for old, row in zip(earlier, rows, strict=False)
    ]


def edits_below(db: Database, id: str, value: str, version: int, most: int) -> list[Edit]:
    """The edits before this version, newest first, without undos and what erasure has emptied.
    `value` is what the block holds now. It reads no more of the history than it needs."""
    number, mine = col(RevisionRow.version), _of_block(id)
    is_edit = (col(RevisionRow.restores).is_(None), col(RevisionRow.undoes).is_(None))
    edits = select(RevisionRow, _Earlier.value).where(
        *(mine, number < version, *is_edit),
        _Earlier.block_id == RevisionRow.block_id,
        _Earlier.version == RevisionRow.version - 1,
        _Earlier.value != RevisionRow.value,
    )
    with db.read() as session:
        if not (found := session.exec(edits.order_by(number.desc()).limit(most)).all()):
            return []
        later = select(RevisionRow).where(mine, number > found[-1][0].version, ~and_(*is_edit))
        undone = _undone(session.exec(later.order_by(number)).all())
    return [
        Edit(
            _as_revision(row, earlier, row.version in undone),
            row.version not in undone and reverted(earlier, row.value, value) is None,
        )
        for row, earlier in found
    ]


def revisions_below(db: Database, id: str, version: int, most: int) -> list[Revision]:
    """A page of the history, newest first."""
    number = col(RevisionRow.version)
    mine = select(RevisionRow).where(_of_block(id))
    takes_back = or_(col(RevisionRow.restores).is_not(None), col(RevisionRow.undoes).is_not(None))
    with db.read() as session:
        newest = mine.where(number < version).order_by(number.desc()).limit(most + 1)
        if not (rows := session.exec(newest).all()):
            return []
        later = mine.where(number >= rows[-1].version, takes_back).order_by(number)
        undone = _undone(session.exec(later).all())
    earlier = [*(row.value for row in rows[1:]), ""]
    return [
        _as_revision(row, old, row.version in undone)
        for row, old in zip(rows[:most], earlier, strict=False)
    ]


def latest_edit(revisions: Sequence[RevisionRow]) -> RevisionRow | None:
    """The one that an undo takes back, unless it is given another."""
    undone = _undone(revisions)
    edits = (row for row in reversed(revisions) if _is_change(row) and not row.undoes)
    return next((row for row in edits if row.version not in undone), None)


def to_undo(label: str, revisions: Sequence[RevisionRow], version: int | None) -> RevisionRow:
    if version is None:
        if not (latest := latest_edit(revisions)):
            raise PagefaultError(f"Block {label!r} has no edit to undo.")
        return latest
    named = next((row for row in revisions if row.version == version), None)
    if not named or not _is_change(named):
        raise NotFoundError(
            f"Block {label!r} has no edit of version {one_line(repr(version), 20)}."
        )
    if version in _undone(revisions):
        raise ConflictError(f"Version {version} of block {label!r} has been taken back already.")
    return named


def attribute(db: Database, id: str, version: int, outside_sources: Iterable[str]) -> None:
    """Record what this version was written from, so that erasing a source takes it back."""
    with db.write() as session:
        revision = session.exec(
            select(RevisionRow).filter_by(version=version).where(_of_block(id))
        ).one()
        revision.outside_sources = list(outside_sources)


def lines_from_outside(db: Database, agent_id: int) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each line that was written into an agent's blocks from outside text, with its sources."""
    for value, earlier, sources in db.rows(_FROM_OUTSIDE, agent=agent_id):
        for line in set(value.split("\n")).difference(earlier.split("\n")):
            yield line, tuple(sources)


def diff_of(old: str, new: str) -> str:
    return "\n".join(list(unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:])


def _of_block(id: str) -> ColumnElement[bool]:
    return col(RevisionRow.block_id) == select(BlockRow.id).filter_by(uuid=id).scalar_subquery()


def _is_change(revision: RevisionRow) -> bool:
    return revision.version > 1 and not revision.restores


def _undone(revisions: Sequence[RevisionRow]) -> set[int]:
    undone: set[int] = set()
    undoes = {row.version: row.undoes for row in revisions}
    for row in revisions:
        if row.restores:
            undone.update(range(row.restores + 1, row.version))
        # To take back an undo brings its edit back, and so on down the chain.
        version, goes = row.version, True
        while (target := undoes.get(version)) and target < version:
            (undone.add if goes else undone.discard)(target)
            version, goes = target, not goes
    return undone


def _as_revision(row: RevisionRow, earlier: str, is_undone: bool) -> Revision:
    diff, sources = diff_of(earlier, row.value), tuple(row.outside_sources or ())
    made = row.version, row.value, row.author, row.source, row.created_at
    return Revision(*made, diff, sources, row.undoes, _is_change(row) and not is_undone)

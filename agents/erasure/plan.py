"""What the steps of one erasure share: how far it reaches, and what it has found so far."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel
from sqlmodel import Session, col, func, select

from pagefault.agents.erasure.journal import Target
from pagefault.agents.erasure.matching import TextMatcher
from pagefault.agents.erasure.survey import Step, Survey, ids_of, rows_of
from pagefault.foundation.declarations import ERASABLE, holding
from pagefault.foundation.messages import Part
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.catalog import owned
from pagefault.foundation.tables.memory import (
    AgentBlockRow,
    BlockRow,
    DocumentRow,
    ItemRow,
    ScopeRow,
)
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import WindowEntryRow
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.items.erased import ERASED, ERASED_SUMMARY
from pagefault.memory_tiers.items.item import (
    Refs,
    id_range,
    names_of,
    outside_sources_of,
    scope_of,
    sequence_of,
)
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.search.terms import content_terms

Row = TypeVar("Row", bound=Table)

# How release 0001, which recorded no `quotes`, wrote a ref before an item's words.
_REF_IN_TEXT = re.compile(r'(?:\[|ref=")([msad]\d+(?:\.\d+)?)\b')


class Cutoff(BaseModel, frozen=True):
    """What existed when an erasure was asked for, which is all that it may take if it is resumed.
    It goes by counters and fingerprints, since a clock may be wrong and an import back-dated."""

    sequences: dict[int, int] = {}
    """By scope, the last item."""
    versions: dict[int, int] = {}
    """By block, the last revision."""
    turn: int = 0
    marks: frozenset[str] = frozenset()
    """Fingerprints of the records that have no counter, or that change in place."""


@dataclass
class Plan:
    session: Session
    memory: AgentMemory
    target: Target
    cutoff: Cutoff | None = None
    """For an erasure that is resumed. Any other takes what it finds."""
    survey: Survey = field(default_factory=Survey)
    removed: dict[int, ItemRow] = field(default_factory=dict)
    edited: dict[int, ItemRow] = field(default_factory=dict)
    emptied: set[int] = field(default_factory=set)
    """Edited items of which nothing is kept: summaries, and results that quoted other items."""
    emptied_calls: set[int] = field(default_factory=set)
    """Edited messages whose tool calls lost all their arguments."""
    lost_arguments: set[str] = field(default_factory=set)
    """The values of those arguments, by which what the calls wrote is recognised."""
    removed_lines: set[str] = field(default_factory=set)
    """Lines that were taken out of blocks, and the prompts of reminders that were dropped."""
    changed_blocks: list[BlockRow] = field(default_factory=list)
    conversations: set[int] = field(default_factory=set)
    """Those that are deleted: the one that the request names, and those of its tasks."""
    dropped_images: set[str] = field(default_factory=set)
    lost_pictures: set[str] = field(default_factory=set)
    """Those that hold what is erased, so that every copy goes."""
    texts_before: dict[int, str] = field(default_factory=dict)
    parts_before: dict[int, tuple[Part, ...]] = field(default_factory=dict)
    history_before: set[str] = field(default_factory=set)
    """Every line that the changed blocks have ever held."""
    lines_before: dict[str, list[str]] = field(default_factory=dict)
    """By label, the lines that a block has lost, whole or in part."""
    counts: Counter[str] = field(default_factory=Counter)
    out_of_reach: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.agent_id, self.refs = self.memory.agent_id, self.memory.refs
        # If the request is a ref, a step later sets one for that item's text.
        self.matcher = TextMatcher(self.target.text) if self.target.text else None
        # Only what the agent may write is erased.
        writable = [share.scope for share in self.memory.archives.shared() if not share.read_only]
        self.scopes = [self.refs.recall, self.refs.archive, *writable]
        attached = select(BlockRow, AgentBlockRow.read_only).join(AgentBlockRow)
        found = self.session.exec(attached.where(AgentBlockRow.agent_id == self.agent_id)).all()
        locked = (block for block, read_only in found if read_only or block.read_only)
        self.read_only_blocks = [block for block in locked if self.sharers_of(block)]
        self.blocks = [block for block, _ in found if block not in self.read_only_blocks]
        self.documents = self.rows(DocumentRow)
        self._runs = {(row.scope_id, row.number): row.runs for row in self.documents}

    # Reading what the erasure reaches.

    def reaches(self, model: type[Table]) -> sa.ColumnElement[bool]:
        return owned(model, self.agent_id, self.scopes, [block.id for block in self.blocks])

    def rows(self, model: type[Row], *where: Any, **equal: Any) -> Sequence[Row]:
        mine = select(model).where(self.reaches(model), *where).filter_by(**equal)
        return self.session.exec(mine).all()

    def items(self, scope: int, *where: sa.ColumnElement[bool]) -> Iterator[Any]:
        """A scope's items as plain rows, which are several times quicker to read than models."""
        found = sa.select(ItemRow).where(col(ItemRow.id).between(*id_range(scope)), *where)
        yield from self.session.connection().execute(found.order_by(col(ItemRow.id)))

    @property
    def premises(self) -> object:
        """What a survey rests on. Another erasure may have changed any row."""
        return self.memory.erasures, self.target, self.matcher and self.matcher.text

    @property
    def surveyed(self) -> Survey:
        return self.survey if self.survey.premises == self.premises else Survey()

    def item_ids(self, scope: int) -> set[int]:
        return ids_of(self.memory.db, ItemRow, col(ItemRow.id).between(*id_range(scope)))

    def candidates(self, scope: int) -> Iterator[Any]:
        """The items that the request may name, with their neighbours, into which a text may run."""
        ids = self.item_ids(scope)
        beside = {id + step for id in ids - self.surveyed.items for step in (-1, 0, 1)}
        return rows_of(self.memory.db, ItemRow, ids & beside)

    @cached_property
    def steps(self) -> list[Step]:
        db, known = self.memory.db, self.surveyed.steps
        ids = ids_of(db, WindowEntryRow, self.reaches(WindowEntryRow))
        later = rows_of(db, WindowEntryRow, ids - known.keys(), "turn_id", "ref", "role")
        found = {*map(known.get, ids), *(self.step_of(*row) for row in later)}
        # A turn that was stopped before it began has put nothing in a prompt.
        asked = select(TurnRow.id, TurnRow.input_ref).where(self.reaches(TurnRow))
        found.update(self.step_of(id, ref, "user") for id, ref in self.session.exec(asked).all())
        return sorted(filter(None, found))

    def step_of(self, turn: int | None, ref: str | None, role: str) -> Step | None:
        id = self.refs.id_of(ref or "")
        # Imported exchanges count down from zero in each conversation, so theirs name no one turn.
        return Step(turn, id, role) if turn and turn > 0 and id else None

    @cached_property
    def steering(self) -> dict[int, list[int]]:
        """By a turn's request, the messages that steered it."""
        said = (step for step in self.steps if step.role == "user")
        by_turn = ([s.item for s in steps] for _, steps in groupby(said, lambda s: s.turn_id))
        return {request: later for request, *later in by_turn if later}

    def sharers_of(self, block: BlockRow) -> list[int]:
        holders = select(AgentBlockRow.agent_id).filter_by(block_id=block.id)
        return [id for id in self.session.exec(holders) if id != self.agent_id]

    def quoted(self, quotes: Sequence[str] | None, text: str, refs: Refs) -> set[int]:
        """The items whose words a tool result or a window entry holds. A document counts as all
        its chunks."""
        ids: set[int] = set()
        for ref in quoted_refs(quotes, text):
            if document := DOCUMENT_REF.fullmatch(ref):
                runs = self._runs.get((int(document[2] or refs.archive), int(document[1])), ())
                ids.update(*(range(first, last + 1) for first, last in runs))
            elif id := refs.id_of(ref):
                ids.add(id)
        return ids

    def is_source(self, names: Iterable[str | None] | None) -> bool:
        wanted = (self.target.source or "").casefold()
        return bool(wanted) and any(wanted in names_of(name) for name in names or () if name)

    def selects(self, when: Any, sources: Iterable[str | None]) -> bool:
        """Whether the request takes something by its source or by its time."""
        return self.target.covers(when) and (self.target.is_period or self.is_source(sources))

    def selects_item(self, row: Any) -> bool:
        return self.selects(row.said_at, [row.source, *outside_sources_of(row)])

    # What existed when the erasure was asked for.

    def cutoff_now(self, records: Iterable[object]) -> Cutoff:
        ends = select(ScopeRow.id, ScopeRow.last_sequence)
        ends = ends.where(col(ScopeRow.id).in_(self.memory.scopes()))
        # Also the blocks of the agents that it shares one with, which may hold copies.
        mine = select(AgentBlockRow.block_id).filter_by(agent_id=self.agent_id).correlate(None)
        sharers = select(AgentBlockRow.agent_id).where(col(AgentBlockRow.block_id).in_(mine))
        blocks = select(BlockRow.id, BlockRow.version).join(AgentBlockRow)
        blocks = blocks.where(col(AgentBlockRow.agent_id).in_(sharers.correlate(None)))
        return Cutoff(
            sequences=dict(self.session.exec(ends).all()),
            versions=dict(self.session.exec(blocks).all()),
            turn=self.session.exec(select(func.max(TurnRow.id))).one() or 0,
            marks=frozenset(map(_fingerprint, records)),
        )

    def had_item(self, id: int) -> bool:
        """Whether the item was there, or its turn was."""
        if not self.cutoff or sequence_of(id) <= self.cutoff.sequences.get(scope_of(id), 0):
            return True
        return id in self._of_earlier_turns

    def had_record(self, record: object) -> bool:
        """For one of `records.present`."""
        return not self.cutoff or _fingerprint(record) in self.cutoff.marks

    def had_turn(self, id: int) -> bool:
        return not self.cutoff or id <= self.cutoff.turn

    def had_revision(self, block: BlockRow, version: int) -> bool:
        return not self.cutoff or version <= self.cutoff.versions.get(block.id, -1)

    @cached_property
    def _of_earlier_turns(self) -> set[int]:
        return {step.item for step in self.steps if self.had_turn(step.turn_id)}

    # What goes.

    def remove(self, id: int) -> None:
        self.removed[id] = row = self.edited.pop(id, None) or self.session.get_one(ItemRow, id)
        self.texts_before.setdefault(id, row.text)

    def edit(self, id: int) -> ItemRow:
        row = self.edited[id] = self.session.get_one(ItemRow, id)
        self.texts_before.setdefault(id, row.text)
        self.parts_before.setdefault(id, row.parts or ())
        return row

    def empty(self, id: int) -> None:
        """The item keeps its place, which a prompt or a later summary needs, and nothing else."""
        row = self.edit(id)
        row.text = ERASED_SUMMARY if row.kind == "summary" else ERASED
        row.outside_sources = row.quotes = None
        self.emptied.add(id)

    def has_changed(self, id: int | None) -> bool:
        return id in self.removed or id in self.edited

    def has_lost(self, source: int | None, text: str) -> bool:
        """Whether an item is gone, or has lost a word that `text` uses, as a paraphrase would."""
        if source not in self.edited:
            return source in self.removed
        lost = content_terms(self.texts_before[source]) - content_terms(self.edited[source].text)
        used = content_terms(self.matcher.erase(text) if self.matcher else text)
        return not lost.isdisjoint(used)

    @cached_property
    def removed_facts(self) -> dict[str, list[int]]:
        """By their own refs and those of their sources. Use it once all are marked."""
        found: dict[str, list[int]] = {}
        for id, row in self.removed.items():
            for ref in [self.refs.of(row), *(row.derived_from or ())] if row.kind == "fact" else ():
                found.setdefault(ref, []).append(id)
        return found


def quoted_refs(quotes: Sequence[str] | None, text: str) -> Sequence[str]:
    """Only where no `quotes` were recorded are the refs read out of the text."""
    return quotes or _REF_IN_TEXT.findall(text)


def free_text(row: Table, *, without: str = "") -> dict[str, Any]:
    """The values of the columns that a row's table declares as free text."""
    names = holding(type(row), *ERASABLE)
    return {name: getattr(row, name) for name in names if name != without}


def _fingerprint(record: object) -> str:
    return digest_of(ascii(record).encode())

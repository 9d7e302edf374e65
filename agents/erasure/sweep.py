"""What the steps of one erasure share: how far it reaches, and what it has found so far."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sqlmodel import Session, col, select

from pagefault.agents.erasure.horizon import Horizon
from pagefault.agents.erasure.needle import Needle
from pagefault.agents.erasure.ownership import owned
from pagefault.agents.erasure.target import Target
from pagefault.foundation.messages import Part
from pagefault.foundation.tables.documents import DocumentRow
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow, ItemRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import WindowEntryRow
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.items.item import Refs, names_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.pages import refs_shown
from pagefault.memory_tiers.search.terms import content_terms

_TASK_NOTE = re.compile(r"(?<=<task_note>)\n(.*?)\n(?=</task_note>)", re.DOTALL)


class Step(NamedTuple):
    """A message that a turn stored."""

    turn_id: int
    item: int
    role: str


@dataclass
class Sweep:
    session: Session
    memory: AgentMemory
    target: Target
    needle: Needle | None = None
    """The text to erase, or the text of the item that a ref names."""
    horizon: Horizon | None = None
    """For an erasure that is resumed. Any other takes what it finds."""
    removed: dict[int, ItemRow] = field(default_factory=dict)
    edited: dict[int, ItemRow] = field(default_factory=dict)
    emptied: set[int] = field(default_factory=set)
    """Edited items of which nothing is kept: summaries, and results that showed other items."""
    emptied_calls: set[int] = field(default_factory=set)
    """Edited messages whose tool calls lost all their arguments."""
    lost_arguments: set[str] = field(default_factory=set)
    """The values of those arguments, by which what the calls wrote is recognised."""
    removed_lines: set[str] = field(default_factory=set)
    """Lines that were taken out of blocks, and the prompts of reminders that were dropped."""
    changed_blocks: list[BlockRow] = field(default_factory=list)
    dropped_images: set[str] = field(default_factory=set)
    texts_before: dict[int, str] = field(default_factory=dict)
    parts_before: dict[int, tuple[Part, ...]] = field(default_factory=dict)
    lines_before: dict[str, list[str]] = field(default_factory=dict)
    """By label, the lines that a block has lost, whole or in part."""
    counts: Counter[str] = field(default_factory=Counter)
    out_of_reach: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        shares = self.memory.archives.shared()
        refs = self.memory.refs
        # Only what the agent may write is erased.
        self.scopes = [refs.recall, refs.archive, *(s.scope for s in shares if not s.read_only)]
        mine = select(DocumentRow).where(col(DocumentRow.scope_id).in_(self.scopes))
        self.documents = self.session.exec(mine).all()
        self._runs = {(row.scope_id, row.number): row.runs for row in self.documents}
        attached = select(BlockRow, AgentBlockRow.read_only).join(AgentBlockRow)
        self.blocks = [
            block
            for block, only_read in self.session.exec(
                attached.where(AgentBlockRow.agent_id == self.memory.agent_id)
            ).all()
            if not ((only_read or block.read_only) and self.sharers_of(block))
        ]

    @cached_property
    def steps(self) -> list[Step]:
        shown = select(WindowEntryRow.turn_id, WindowEntryRow.ref, WindowEntryRow.role).distinct()
        rows = self.session.exec(shown.where(owned(WindowEntryRow, self.memory.agent_id))).all()
        # A turn that was stopped before it began has put nothing in a prompt.
        asked = select(TurnRow.id, TurnRow.input_ref).where(owned(TurnRow, self.memory.agent_id))
        found = [*rows, *((turn, ref, "user") for turn, ref in self.session.exec(asked))]
        ids = ((turn, self.memory.refs.id_of(ref or ""), role) for turn, ref, role in found)
        return sorted({Step(turn, id, role) for turn, id, role in ids if turn and id})

    @cached_property
    def removed_facts(self) -> dict[str, list[int]]:
        """By their own refs and those of their sources. Use it once all are marked."""
        found: dict[str, list[int]] = {}
        for id, row in self.removed.items():
            for ref in [self.memory.refs.of(row), *(row.derived_from or ())]:
                if row.kind == "fact":
                    found.setdefault(ref, []).append(id)
        return found

    def existed(self, id: int) -> bool:
        """Whether an item was there when the erasure was asked for, or its turn was."""
        return not self.horizon or self.horizon.has_item(id) or id in self._of_earlier_turns

    def stood(self, record: object) -> bool:
        """The same for one of `records.standing`."""
        return not self.horizon or self.horizon.has_record(record)

    def had_turn(self, id: int) -> bool:
        return not self.horizon or id <= self.horizon.turn

    def had_revision(self, block: BlockRow, version: int) -> bool:
        return not self.horizon or version <= self.horizon.versions.get(block.id, -1)

    @cached_property
    def _of_earlier_turns(self) -> set[int]:
        return {step.item for step in self.steps if self.had_turn(step.turn_id)}

    def sharers_of(self, block: BlockRow) -> list[int]:
        holders = select(AgentBlockRow.agent_id).filter_by(block_id=block.id)
        others = holders.where(col(AgentBlockRow.agent_id) != self.memory.agent_id)
        return list(self.session.exec(others))

    def is_source(self, names: Iterable[str | None]) -> bool:
        wanted = (self.target.source or "").casefold()
        return bool(wanted) and any(wanted in names_of(name) for name in names if name)

    def has_touched(self, id: int | None) -> bool:
        return id in self.removed or id in self.edited

    def has_lost(self, source: int | None, text: str) -> bool:
        """Whether an item is gone, or has lost a word that `text` uses, as a paraphrase would."""
        if source not in self.edited:
            return source in self.removed
        lost = content_terms(self.texts_before[source]) - content_terms(self.edited[source].text)
        return not lost.isdisjoint(content_terms(self.needle.erase(text) if self.needle else text))

    def remove(self, id: int) -> None:
        self.removed[id] = row = self.edited.pop(id, None) or self.session.get_one(ItemRow, id)
        self.texts_before.setdefault(id, row.text)

    def edit(self, id: int) -> ItemRow:
        row = self.edited[id] = self.session.get_one(ItemRow, id)
        self.texts_before.setdefault(id, row.text)
        self.parts_before.setdefault(id, row.parts or ())
        return row

    def scrub_copy(self, text: str) -> str:
        """Cleans text that the runtime put together, which may hold excerpts and block lines."""
        text = _TASK_NOTE.sub(
            lambda note: ERASED if note[1] in self.lost_arguments else note[0], text
        )
        if self.removed_lines:
            text = "\n".join(line for line in text.split("\n") if line not in self.removed_lines)
        return self.needle.erase_from_excerpt(text) if self.needle else text

    def cited(self, text: str, refs: Refs) -> set[int]:
        """The items that a text shows. A page of a document counts as showing all its chunks."""
        ids: set[int] = set()
        for ref in refs_shown(text):
            if document := DOCUMENT_REF.fullmatch(ref):
                runs = self._runs.get((int(document[2] or refs.archive), int(document[1])), ())
                ids.update(*(range(first, last + 1) for first, last in runs))
            elif id := refs.id_of(ref):
                ids.add(id)
        return ids

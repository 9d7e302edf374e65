"""The lines of core memory that follow from facts, and the edits of them that need no model.

Each edit is one revision, whose source is the message that it comes from.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise, takewhile

from sqlalchemy import func
from sqlmodel import col, or_, select

from pagefault.foundation.errors import ConflictError, LimitError, NotFoundError
from pagefault.foundation.tables.knowledge import FactRow, NameRow, RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import graph, retention
from pagefault.memory_tiers.archival.knowledge.claims import FOR_CORE, PASTED
from pagefault.memory_tiers.archival.knowledge.relations import ALIAS
from pagefault.memory_tiers.archival.knowledge.retention import VITAL, TimeFrame
from pagefault.memory_tiers.archival.knowledge.supersession import (
    FACT_ROWS,
    StoredFact,
    successor_of,
)
from pagefault.memory_tiers.core.blocks import Block
from pagefault.memory_tiers.core.memory import CoreMemory
from pagefault.memory_tiers.core.revisions import Revision
from pagefault.memory_tiers.items.item import Refs, id_range, least_trusted, outside_sources_of
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.terms import content_terms

_HUMAN = "human"
_MOST_CHARS = 2_000
"""Of the lines that state vital facts. They are in every prompt."""
_FULLEST = 0.8
"""Of the block's limit. The rest is left to the model and the user."""
_LATEST_VITAL = 200
_HEADING = re.compile(r"^#|:\s*$")


@dataclass(frozen=True)
class FactChange:
    old: StoredFact
    new: StoredFact
    subject: str | None
    """None for the user, whom a line need not name."""

    def outdates(self, line: str) -> bool:
        if line == self.old.item.text or _denied_by(line, self.old):
            return True
        terms, old, new = map(content_terms, (line, self.old.value.name, self.new.value.name))
        is_theirs = not self.subject or not terms.isdisjoint(content_terms(self.subject))
        has_old_value = bool(old) and old <= terms
        return is_theirs and has_old_value and (self.new.fact.ended or not new <= terms)

    def rewrite(self, line: str) -> str | None:
        """Of a line that says nothing but the old fact. Any other takes a model."""
        fact = self.old.item.text
        if line == fact:
            return "" if self.new.fact.ended else self.new.item.text
        if (denied := _denied_by(line, self.old)) and not self.new.fact.ended:
            is_back = denied.casefold() == self.new.value.name.casefold()
            return "" if is_back else f"{self.new.item.text}, not {denied}"
        terms, value = content_terms(line), re.escape(self.old.value.name)
        is_bare = content_terms(self.old.value.name) < terms <= content_terms(f"{fact} user")
        if self.new.fact.ended or not is_bare or re.search(r"(?i)\b(?:not?|never)\b|n['’]t", line):
            return None
        new, count = re.subn(rf"(?<!\w){value}(?!\w)", lambda _: self.new.value.name, line)
        return new if count == 1 else None

    def amend(self, line: str) -> str | None:
        """Also of a line that opens with the old fact, and goes on to something else."""
        if (rewritten := self.rewrite(line)) is not None:
            return rewritten
        who = f"{re.escape(self.subject)}:? " if self.subject else "(?:(?:the )?user )?"
        relation, value = re.escape(self.old.fact.relation), re.escape(self.old.value.name)
        goes_on = "" if self.new.fact.ended else "|, not | with | and "
        opening = rf"(?i)(\W*)({who}{relation}:? (?:an? |the )?){value}(?=[.;]?$|[.;] {goes_on})"
        if not (found := re.match(opening, line)):
            return None
        rest = line[found.end() :]
        if not self.new.fact.ended:
            return found[1] + found[2] + self.new.value.name + rest
        if not (rest := rest.lstrip(".; ")):
            return ""
        # Without its subject, the rest would seem to be about the user.
        return None if self.subject else found[1] + rest

    @property
    def note(self) -> str:
        """Stands beside a line that only a model could rewrite."""
        text = self.new.item.text
        return text if self.new.fact.ended else f"{text}, not {self.old.value.name}"

    def is_noted_by(self, line: str) -> bool:
        return line == self.note or bool(_denied_by(line, self.new))


@dataclass(eq=False, repr=False)
class CoreLines:
    _log: ItemLog
    _refs: Refs
    _core: CoreMemory

    def editable(self) -> list[Block]:
        return [b for b in self._core.blocks() if not b.read_only and b.label != "persona"]

    def changes(self, after: int, since: datetime | None) -> list[FactChange]:
        """In order, those made by facts past this id, and by plans that have fallen due or facts
        restored since that time. Only what the user said or imported can change core memory."""
        low, high = id_range(self._refs.archive)
        successor, until = col(FactRow.superseded_by), col(RetentionRow.held_until)
        is_new = [successor > after]
        if since:
            restored = select(FactRow.id).where(
                col(FactRow.id).between(low, high), col(FactRow.restored_at) >= since
            )
            is_new += [until > since, successor.in_(restored.correlate(None))]
        ended = FACT_ROWS.where(successor.between(low, high), or_(*is_new), ~col(FactRow.ended))
        ended = ended.where(until <= self._log.clock.now(), ItemRow.kind == "fact")
        with self._log.db.read() as session:
            found = session.exec(ended.order_by(until, successor)).all()
            pairs = [(old := StoredFact(*rows), successor_of(session, old)) for rows in found]
            return [
                self.change(old, new)
                for old, new in pairs
                if new.item.origin != "tool" and not new.item.outside_sources
                if PASTED not in (new.item.tags or ())
            ]

    def next_change(self) -> datetime | None:
        begins = col(RetentionRow.held_from)
        ahead = FACT_ROWS.where(
            col(FactRow.id).between(*id_range(self._refs.archive)),
            begins > self._log.clock.now(),
            func.coalesce(RetentionRow.held_until, begins) >= begins,
            ItemRow.kind == "fact",
        )
        with self._log.db.read() as session:
            found = session.exec(ahead.order_by(begins).limit(1)).first()
            return StoredFact(*found).since if found else None

    def change(self, old: StoredFact, new: StoredFact) -> FactChange:
        with self._log.db.read() as session:
            subject = session.get_one(NameRow, old.fact.subject_id)
            is_user = subject.entity in graph.user(session, self._refs.archive)
            return FactChange(old, new, None if is_user else subject.name)

    def outdated(self, block: Block, change: FactChange) -> dict[int, str]:
        """Old history, imported today, says nothing against what was written since."""
        new, ended_at = change.new, change.old.retention.held_until or change.new.since
        known_at = max(new.fact.confirmed_at, ended_at, new.fact.restored_at or ended_at)
        return {
            number: line
            for number, line in self._stale(block, change).items()
            if self._said_at(block, line) <= known_at
        }

    def source_of(self, stored: StoredFact) -> str:
        return (stored.item.derived_from or [self._refs.of(stored.item)])[-1]

    def edit(
        self,
        block: Block,
        edits: dict[int, str],
        source: str,
        *,
        stale: bool,
        spent: Collection[int] = (),
    ) -> bool:
        """Each line that is changed or taken out goes to archival memory, word for word, except
        the `spent` notes. Raises `ConflictError` if the block has changed since it was read."""
        lines = {n: line for n, line in enumerate(block.value.split("\n"), 1) if n not in spent}
        value = "\n".join(text for n, text in (lines | edits).items() if text or n not in edits)
        if not edits or not self._write(block, value, source):
            return False
        for number in edits:
            self._archive(block, lines[number], stale)
        return True

    def promote(self) -> list[str]:
        """Add the vital facts that the block lacks, the newest if not all fit. One that was taken
        out again stays out. Returns the block's label if it was edited."""
        if not (block := self._human()):
            return []
        vital, lines = self._vital(), block.value.split("\n")
        if not (missing := [each for each in vital if not _is_stated(each, lines)]):
            return []
        taken = sum(len(each.item.text) + 1 for each in vital if each.item.text in lines)
        room = min(_MOST_CHARS - taken, int(block.limit * _FULLEST) - len(block.value))
        history, chosen = self._core.history(_HUMAN), []
        for each in missing:
            sources, text = each.item.derived_from or [self._refs.of(each.item)], each.item.text
            was_added = any(edit.source in sources and text in edit.value for edit in history)
            if not was_added and len(text) < room:
                room -= len(text) + 1
                chosen.append(each)
        return [_HUMAN] if sum(map(self._append, reversed(chosen))) else []

    def follow_restore(self, restored: StoredFact, undone: list[StoredFact]) -> None:
        """Put back what the undone facts had changed."""
        for old in reversed(undone):
            change = self.change(old, restored)
            for block in self.editable():
                before = dict(self._rewritten_for(old, block))
                edits = {
                    number: text
                    for number, line in self._stale(block, change).items()
                    if (text := before.get(line) or change.rewrite(line)) is not None
                }
                self.edit(block, edits, self.source_of(restored), stale=True)
        human = self._human()
        is_due = FOR_CORE in (restored.item.tags or ()) and restored.since <= self._log.clock.now()
        if human and is_due and not _is_stated(restored, human.value.split("\n")):
            self._append(restored)

    def follow_user(self, old: StoredFact, new: StoredFact, undoing: bool) -> None:
        """The next turn must not go by a line that the user has just made untrue. So where one
        cannot be rewritten here, the change is noted below it, and consolidation is called."""
        change, source = self.change(old, new), self._refs.of(new.item)
        for block in self.editable():
            stale = self._stale(block, change)
            before = dict(self._rewritten_for(old, block)) if undoing and stale else {}
            edits = {
                number: text
                for number, line in stale.items()
                if (text := before.get(line) or change.amend(line)) is not None
            }
            if self.edit(block, edits, source, stale=True) and edits.keys() == stale.keys():
                continue
            block = self._core.get(block.label)
            if stale and change.note not in block.value and not outside_sources_of(old.item):
                self._write(block, f"{block.value}\n{change.note}", source)
                self._log.on_due(self._refs.recall, self._log.clock.now())

    def follow_resumed(self, ending: StoredFact, new: StoredFact) -> None:
        """What had ended holds again, so the note of its end goes."""
        for block in self.editable():
            notes = {n: "" for n, line in numbered(block).items() if line == ending.item.text}
            self.edit(block, notes, self._refs.of(new.item), stale=True)

    def take_back(self, *facts: StoredFact) -> None:
        """Undo the edits that the user's own changes brought about, as far as they still stand."""
        values = {self._refs.of(each.item): each.value.name.casefold() for each in facts}
        for block in self.editable():
            for edit in reversed(self._core.history(block.label)):
                # In a shared block, the same ref may name another agent's fact.
                value = values.get(edit.source or "")
                if value and value in edit.diff.casefold() and edit.can_undo:
                    with suppress(ConflictError, LimitError), self._log.db.savepoint():
                        self._core.undo(block.label, edit.version)

    def _stale(self, block: Block, change: FactChange) -> dict[int, str]:
        return {
            number: line
            for number, line in numbered(block).items()
            if change.outdates(line) and (change.subject or not self._is_anothers(block, number))
        }

    def _is_anothers(self, block: Block, number: int) -> bool:
        """A line that does not name the user is about whoever its heading or its block names."""
        *above, line = block.value.split("\n")[:number]
        if "user" in line.casefold():
            return False
        near = takewhile(str.strip, reversed(above))
        heading = next((each for each in near if _HEADING.search(each)), "")
        words = re.findall(r"[^\W_]+", f"{block.label} {heading}")
        with self._log.db.read() as session:
            return any(graph.names_another(session, self._refs.archive, word) for word in words)

    def _human(self) -> Block | None:
        return next((block for block in self.editable() if block.label == _HUMAN), None)

    def _vital(self) -> list[StoredFact]:
        """Newest first."""
        holding = FACT_ROWS.where(
            col(FactRow.id).between(*id_range(self._refs.archive)),
            RetentionRow.importance == VITAL,
            ~col(FactRow.ended),
            TimeFrame(self._log.clock.now()).holds(),
        )
        with self._log.db.read() as session:
            found = session.exec(holding.order_by(col(FactRow.id).desc()).limit(_LATEST_VITAL))
            vital = [StoredFact(*rows) for rows in found]
        return [f for f in vital if FOR_CORE in (f.item.tags or ()) and not f.item.outside_sources]

    def _append(self, stored: StoredFact) -> bool:
        block = self._core.get(_HUMAN)
        value = "\n".join(filter(None, [block.value, stored.item.text]))
        return self._write(block, value, self.source_of(stored))

    def _write(self, block: Block, value: str, source: str) -> bool:
        """False if the block, or the window of an agent that has it, is too small."""
        if len(value) > block.limit:
            return False
        with suppress(LimitError), self._log.db.savepoint():
            self._core.set(
                block.label, value, if_version=block.version, author="runtime", source=source
            )
            return True
        return False

    def _rewritten_for(self, stored: StoredFact, block: Block) -> Iterator[tuple[str, str]]:
        """Each line that was rewritten for this fact, with what it said before."""
        sources = {self._refs.of(stored.item), *(stored.item.derived_from or ())}
        for old, new in pairwise(self._core.history(block.label)):
            was, now = old.value.split("\n"), new.value.split("\n")
            if new.source in sources and len(was) == len(now):
                yield from ((a, b) for a, b in zip(now, was, strict=True) if a != b)

    def _archive(self, block: Block, line: str, stale: bool) -> None:
        written = self._revision_adding(block, line)
        row = ItemRow(
            kind="note",
            text=archived_line(block.label, line, stale),
            origin=least_trusted([written.author]),
            outside_sources=list(written.outside_sources) or None,
            derived_from=[source] if self._refs.id_of(source := written.source or "") else None,
            tags=["core"],
        )
        held = retention.store(self._log, self._refs.archive, row, VITAL)
        if stale:
            held.importance, held.fades_at = 1, row.stored_at

    def _said_at(self, block: Block, line: str) -> datetime:
        """A line that consolidation wrote is as old as its message."""
        written = self._revision_adding(block, line)
        if written.author == "runtime" and written.source:
            with suppress(NotFoundError):
                return self._log.find(written.source, self._refs, [self._refs.recall]).said_at
        return written.created_at

    def _revision_adding(self, block: Block, line: str) -> Revision:
        history = self._core.history(block.label)
        return next((edit for edit in history if line in edit.value), history[-1])


def numbered(block: Block) -> dict[int, str]:
    return {n: line for n, line in enumerate(block.value.split("\n"), 1) if line.strip()}


def _denied_by(line: str, stored: StoredFact) -> str:
    """The old value, if the line is the note that this fact has replaced one."""
    said, _, denied = line.rpartition(", not ")
    return denied if said == stored.item.text else ""


def _is_stated(stored: StoredFact, lines: list[str]) -> bool:
    """Also in other words, as the model may have noted it during the chat."""
    value, relation = content_terms(stored.value.name), content_terms(stored.fact.relation)
    is_telling = len(value) > 2 or stored.fact.relation == ALIAS
    starts = tuple(term[:5] for term in relation)
    return stored.item.text in lines or any(
        value and value <= terms and (is_telling or any(term.startswith(starts) for term in terms))
        for terms in map(content_terms, lines)
    )


def archived_line(label: str, line: str, stale: bool) -> str:
    """The text of the note that keeps a line once it has left its block."""
    return f"{'Outdated' if stale else 'Moved'} from core memory ({label}): {line}"

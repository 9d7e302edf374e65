"""Erases from core blocks and from every revision of them."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, groupby, pairwise

from sqlmodel import col, select

from pagefault.agents.erasure.items import scan
from pagefault.agents.erasure.needle import Needle, scrubbed
from pagefault.agents.erasure.sweep import Sweep
from pagefault.foundation.tables.knowledge import FactRow, NameRow
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow, ItemRow, RevisionRow
from pagefault.foundation.tables.server import BlockLabelsRow
from pagefault.memory_tiers.core.blocks import revisions_of, standing_revision
from pagefault.memory_tiers.search.terms import content_terms
from pagefault.runtime.tooling.support.vocabulary import FRAMING


def erase(sweep: Sweep) -> None:
    for block in chain(sweep.blocks, _holding_copies(sweep)):
        revisions = revisions_of(sweep.session, block.id)
        before = [revision.model_dump() for revision in revisions], block.description
        _undo_erased_edits(sweep, block, revisions)
        if needle := sweep.needle:
            _erase_text(sweep, needle, block, revisions)
        changed = sum(
            old != new.model_dump() for old, new in zip(before[0], revisions, strict=True)
        )
        if changed or block.description != before[1]:
            sweep.counts["revision"] += changed
            sweep.changed_blocks.append(block)
            kept = set(revisions[-1].value.splitlines())
            gone = (line for line in block.value.splitlines() if line not in kept)
            sweep.lines_before.setdefault(block.label, []).extend(gone)
            block.limit = max(block.limit, *(len(revision.value) for revision in revisions))
            if block.value != revisions[-1].value:
                _supersede(sweep, block, revisions[-1].value)


def _holding_copies(sweep: Sweep) -> Iterator[BlockRow]:
    """Other agents' blocks, into which they copied the source's text from one that is shared."""
    readers = {agent for block in sweep.changed_blocks for agent in sweep.sharers_of(block)}
    if not (readers and sweep.target.source) or sweep.needle:
        return
    erased = content_terms("\n".join(sweep.removed_lines))
    theirs = select(BlockRow).join(AgentBlockRow).where(col(AgentBlockRow.agent_id).in_(readers))
    for block in sweep.session.exec(theirs.where(~col(AgentBlockRow.read_only)).distinct()).all():
        edits = pairwise(revisions_of(sweep.session, block.id))
        if block not in sweep.blocks and any(
            erased & (content_terms(new.value) - content_terms(old.value))
            for old, new in edits
            if sweep.is_source(new.outside_sources or ())
        ):
            yield block


def _erase_text(
    sweep: Sweep, needle: Needle, block: BlockRow, revisions: Sequence[RevisionRow]
) -> None:
    earlier: set[str] = set()
    for revision in revisions:
        lines = revision.value.split("\n")
        if sweep.had_revision(block, revision.version):
            earlier.update(lines)
            for name in ("value", "source", "outside_sources"):
                setattr(revision, name, scrubbed(getattr(revision, name), needle.erase))
        else:  # Lines that were written after the erasure was asked for stay.
            runs = ((old, "\n".join(run)) for old, run in groupby(lines, earlier.__contains__))
            revision.value = "\n".join(needle.erase(run) if old else run for old, run in runs)
    labels = sweep.session.get(BlockLabelsRow, block.id)
    if sweep.stood(about(block, labels)):
        block.description = needle.erase(block.description)
        if labels:
            labels.tags = scrubbed(labels.tags, needle.erase)
            labels.details = scrubbed(labels.details, needle.erase)


def about(block: BlockRow, labels: BlockLabelsRow | None) -> object:
    """What a block holds that has no revisions."""
    return block.id, block.description, labels and (labels.tags, labels.details)


def _undo_erased_edits(sweep: Sweep, block: BlockRow, revisions: Sequence[RevisionRow]) -> None:
    """Rewrite history as if the edits that came of what is erased had never been made."""
    undone: dict[str, list[str]] = {}  # Each line that must go, with the lines that it replaced.
    brought: set[str] = set()  # The words that those edits added.
    deleted: list[tuple[int, str]] = []  # The lines that they deleted, each with its place.
    values = [revision.value.splitlines() for revision in revisions]
    for revision, (old, new) in zip(revisions[1:], pairwise(values), strict=True):
        is_erased = _came_of_erased(sweep, block, revision, old, new)
        is_later = not is_erased and not sweep.had_revision(block, revision.version)
        for place, gone, come in _changes(old, new) if is_erased or undone else ():
            if is_later:
                undone = {line: was for line, was in undone.items() if line not in come}
                continue
            if is_erased or (undone.keys() & gone and _still_says(sweep, brought, gone, come)):
                restored = [line for each in gone for line in undone.get(each, [each])]
                undone |= {line: [] if n else restored for n, line in enumerate(come) if line}
                deleted += [] if any(come) else list(enumerate(restored, place))
            if is_erased:
                brought |= content_terms("\n".join(come)) - content_terms("\n".join(gone))
        sweep.removed_lines |= undone.keys()
        if undone or deleted:
            lines = [line for each in new for line in undone.get(each, [each])]
            for place, line in deleted:
                if line not in lines:
                    lines.insert(place, line)
            revision.value = "\n".join(lines)
        if is_erased:
            revision.source = revision.outside_sources = None
            if revision.author == "runtime":
                _remove_outdated_notes(sweep, block, set(old) - set(new))


def _still_says(sweep: Sweep, erased: set[str], gone: list[str], come: list[str]) -> bool:
    """Whether a later edit of an erased line kept any of its words. To put a new value in the old
    frame, as "Lives in Bergen" does after "Lives in Oslo", is to keep nothing."""
    words = content_terms("\n".join(come))
    kept = erased & words
    if not kept or (kept <= FRAMING and (erased & content_terms("\n".join(gone))) - words):
        return False
    facts = (col(ItemRow.kind) == "fact", col(ItemRow.text).in_(come))
    standing = scan(sweep, sweep.memory.refs.archive, *facts)
    return not set(come) <= {row.text for row in standing if row.id not in sweep.removed}


def _remove_outdated_notes(sweep: Sweep, block: BlockRow, restored: set[str]) -> None:
    """Consolidation archived the lines that it replaced, which hold again."""
    notes = [f"Outdated from core memory ({block.label}): {line}" for line in restored]
    for row in scan(sweep, sweep.memory.refs.archive, col(ItemRow.text).in_(notes)):
        sweep.remove(row.id)


def _changes(old: list[str], new: list[str]) -> Iterator[tuple[int, list[str], list[str]]]:
    for tag, first, last, start, end in SequenceMatcher(None, old, new, False).get_opcodes():
        if tag != "equal":
            yield start, old[first:last], new[start:end]


def _came_of_erased(
    sweep: Sweep, block: BlockRow, revision: RevisionRow, old: list[str], new: list[str]
) -> bool:
    target = sweep.target
    named = target.is_period or sweep.is_source(
        [revision.source, *(revision.outside_sources or ())]
    )
    if named and target.covers(revision.created_at) and sweep.had_revision(block, revision.version):
        return True
    if block not in sweep.blocks:
        return False
    added, dropped = "\n".join(set(new) - set(old)), "\n".join(set(old) - set(new))
    if revision.author == "runtime" and _states_removed_fact(sweep, revision, added, dropped):
        return True
    if not sweep.has_lost(sweep.memory.refs.id_of(revision.source or ""), added):
        return False
    # In a shared block, the same ref may name another agent's message.
    texts = sweep.lost_arguments - {block.label}
    return not sweep.sharers_of(block) or any(text in revision.value for text in texts)


def _states_removed_fact(sweep: Sweep, revision: RevisionRow, added: str, dropped: str) -> bool:
    """Consolidation's edits name the fact's message, which may have given other facts too."""
    come, gone = content_terms(added), content_terms(dropped)
    for fact in sweep.removed_facts.get(revision.source or "", ()):
        row = sweep.session.get_one(FactRow, fact)
        value = content_terms(sweep.session.get_one(NameRow, row.value_id).name)
        if value & (come - gone) or (row.ended and value & gone):
            return True
    return False


def _supersede(sweep: Sweep, block: BlockRow, value: str) -> None:
    """A new version, so that a writer who read the old text fails its version check."""
    standing = standing_revision(sweep.session, block.id, block.version).version
    block.value, block.version = value, block.version + 1
    sweep.session.add(
        RevisionRow(
            block_id=block.id,
            version=block.version,
            value=value,
            author="user",
            source="erasure",
            restores=standing,
            created_at=sweep.memory.clock.now(),
        )
    )

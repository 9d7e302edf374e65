"""Erases from core blocks and from every revision of them."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, pairwise

from sqlmodel import col, select

from pagefault.agents.erasure.matching import TextMatcher, redacted, redacted_except
from pagefault.agents.erasure.plan import Plan, free_text
from pagefault.foundation.tables.knowledge import FactRow, NameRow
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow, ItemRow, RevisionRow
from pagefault.memory_tiers.archival.knowledge.core_lines import archived_line
from pagefault.memory_tiers.core.blocks import Blocks
from pagefault.memory_tiers.core.revisions import revisions_of
from pagefault.memory_tiers.search.terms import content_terms
from pagefault.runtime.tooling.grounding.vocabulary import FRAMING


def erase(plan: Plan, blocks: Blocks) -> None:
    for block in chain(plan.blocks, _holding_copies(plan)):
        revisions = revisions_of(plan.session, block.id)
        old_block, old = free_text(block), [free_text(revision) for revision in revisions]
        _undo_erased_edits(plan, block, revisions)
        if plan.matcher:
            _erase_text(plan, plan.matcher, block, revisions)
        changed = sum(was != free_text(now) for was, now in zip(old, revisions, strict=True))
        if changed or free_text(block) != old_block:
            plan.counts["revision"] += changed
            plan.changed_blocks.append(block)
            plan.history_before.update(line for was in old for line in was["value"].split("\n"))
            kept = set(revisions[-1].value.splitlines())
            gone = (line for line in block.value.splitlines() if line not in kept)
            plan.lines_before.setdefault(block.label, []).extend(gone)
            blocks.rewrite_history(block, revisions)


def _holding_copies(plan: Plan) -> Iterator[BlockRow]:
    """Other agents' blocks, into which they copied the source's text from one that is shared."""
    readers = {agent for block in plan.changed_blocks for agent in plan.sharers_of(block)}
    if not (readers and plan.target.source) or plan.matcher:
        return
    erased = content_terms("\n".join(plan.removed_lines))
    theirs = select(BlockRow).join(AgentBlockRow).where(col(AgentBlockRow.agent_id).in_(readers))
    for block in plan.session.exec(theirs.where(~col(AgentBlockRow.read_only)).distinct()).all():
        edits = pairwise(revisions_of(plan.session, block.id))
        if block not in plan.blocks and any(
            erased & (content_terms(new.value) - content_terms(old.value))
            for old, new in edits
            if plan.is_source(new.outside_sources)
        ):
            yield block


def _erase_text(
    plan: Plan, matcher: TextMatcher, block: BlockRow, revisions: Sequence[RevisionRow]
) -> None:
    earlier: set[str] = set()
    for row in revisions:
        if plan.had_revision(block, row.version):
            earlier.update(row.value.split("\n"))
            row.sqlmodel_update({k: redacted(v, matcher.erase) for k, v in free_text(row).items()})
        else:  # Lines that were written after the erasure was asked for stay.
            row.value = redacted_except(row.value, lambda line: line not in earlier, matcher.erase)
    about = free_text(block, without="value")
    if plan.had_record((block.id, about)):
        block.sqlmodel_update({k: redacted(v, matcher.erase) for k, v in about.items()})


def _undo_erased_edits(plan: Plan, block: BlockRow, revisions: Sequence[RevisionRow]) -> None:
    """Rewrite history as if the edits that came of what is erased had never been made."""
    undone: dict[str, list[str]] = {}  # Each line that must go, with the lines that it replaced.
    brought: set[str] = set()  # The words that those edits added.
    deleted: list[tuple[int, str]] = []  # The lines that they deleted, each with its place.
    values = [revision.value.splitlines() for revision in revisions]
    for revision, (old, new) in zip(revisions[1:], pairwise(values), strict=True):
        is_erased = _came_of_erased(plan, block, revision, old, new)
        is_later = not is_erased and not plan.had_revision(block, revision.version)
        for place, gone, come in _changes(old, new) if is_erased or undone else ():
            if is_later:
                undone = {line: was for line, was in undone.items() if line not in come}
                continue
            if is_erased or (undone.keys() & gone and _still_says(plan, brought, gone, come)):
                restored = [line for each in gone for line in undone.get(each, [each])]
                undone |= {line: [] if n else restored for n, line in enumerate(come) if line}
                deleted += [] if any(come) else list(enumerate(restored, place))
            if is_erased:
                brought |= content_terms("\n".join(come)) - content_terms("\n".join(gone))
        plan.removed_lines |= undone.keys()
        if undone or deleted:
            lines = [line for each in new for line in undone.get(each, [each])]
            for place, line in deleted:
                if line not in lines:
                    lines.insert(place, line)
            revision.value = "\n".join(lines)
        if is_erased:
            revision.source = revision.outside_sources = None
            if revision.author == "runtime":
                _remove_outdated_notes(plan, block, set(old) - set(new))


def _still_says(plan: Plan, erased: set[str], gone: list[str], come: list[str]) -> bool:
    """Whether a later edit of an erased line kept any of its words. To put a new value in the old
    frame, as "Lives in Bergen" does after "Lives in Oslo", is to keep nothing."""
    words = content_terms("\n".join(come))
    kept = erased & words
    if not kept or (kept <= FRAMING and (erased & content_terms("\n".join(gone))) - words):
        return False
    facts = (col(ItemRow.kind) == "fact", col(ItemRow.text).in_(come))
    stored = plan.items(plan.refs.archive, *facts)
    return not set(come) <= {row.text for row in stored if row.id not in plan.removed}


def _remove_outdated_notes(plan: Plan, block: BlockRow, restored: set[str]) -> None:
    """Consolidation archived the lines that it replaced, which hold again."""
    notes = [archived_line(block.label, line, stale=True) for line in restored]
    for row in plan.items(plan.refs.archive, col(ItemRow.text).in_(notes)):
        plan.remove(row.id)


def _changes(old: list[str], new: list[str]) -> Iterator[tuple[int, list[str], list[str]]]:
    for tag, first, last, start, end in SequenceMatcher(None, old, new, False).get_opcodes():
        if tag != "equal":
            yield start, old[first:last], new[start:end]


def _came_of_erased(
    plan: Plan, block: BlockRow, revision: RevisionRow, old: list[str], new: list[str]
) -> bool:
    is_selected = plan.selects(
        revision.created_at, [revision.source, *(revision.outside_sources or ())]
    )
    if is_selected and plan.had_revision(block, revision.version):
        return True
    if block not in plan.blocks:
        return False
    added, dropped = "\n".join(set(new) - set(old)), "\n".join(set(old) - set(new))
    if revision.author == "runtime" and _states_removed_fact(plan, revision, added, dropped):
        return True
    request, texts = plan.refs.id_of(revision.source or ""), plan.lost_arguments - {block.label}
    if not plan.has_lost(request, added):
        # An edit names its turn's first message, though a later one may have led to it.
        later = plan.steering.get(request or 0, ()) if any(t in added for t in texts) else ()
        return any(plan.has_lost(id, added) for id in later)
    # In a shared block, the same ref may name another agent's message.
    return not plan.sharers_of(block) or any(text in revision.value for text in texts)


def _states_removed_fact(plan: Plan, revision: RevisionRow, added: str, dropped: str) -> bool:
    """Consolidation's edits name the fact's message, which may have given other facts too."""
    come, gone = content_terms(added), content_terms(dropped)
    for fact in plan.removed_facts.get(revision.source or "", ()):
        row = plan.session.get_one(FactRow, fact)
        value = content_terms(plan.session.get_one(NameRow, row.value_id).name)
        if value & (come - gone) or (row.ended and value & gone):
            return True
    return False

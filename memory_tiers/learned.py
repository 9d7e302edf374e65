"""What an agent has learned lately: edits of core memory, facts, lessons and skills in one feed,
and the taking back of any one of them."""

import builtins
import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Literal, get_args

from pagefault.foundation import limits
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.messages import Origin
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.knowledge.amendments import News
from pagefault.memory_tiers.archival.knowledge.fact_store import Fact
from pagefault.memory_tiers.archival.knowledge.lessons import Lesson
from pagefault.memory_tiers.core.blocks import Block, holders_of
from pagefault.memory_tiers.core.revisions import Edit, diff_of, edits_below
from pagefault.memory_tiers.items.item import Item, scope_of, sequence_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.skills.format import Manifest
from pagefault.memory_tiers.skills.store import Version

Kind = Literal["core", "fact", "lesson", "skill"]

_NEWEST = 2**31 - 1
_PLACE = re.compile(r"([\w-]{1,50})\.([0-9]{1,10})")
_MOST_SOURCES = 5
_TAKEN_BACK = "It has been taken back."


@dataclass(frozen=True)
class Change:
    """One thing that an agent learned, or was told."""

    id: str
    kind: Kind
    title: str
    """A block's label, a skill's name, or the text of a fact or a lesson."""
    diff: str
    """Against what stood before, as a unified diff. Empty if nothing did."""
    author: Origin
    """It is "runtime" for what consolidation drew from messages, or from outcomes."""
    created_at: datetime
    ref: str | None
    """Of the item that holds it. An edit of core memory has none."""
    sources: tuple[str, ...]
    """The refs of the latest few messages and passages that it comes from."""
    outside_sources: tuple[str, ...]
    version: str
    undone: bool
    obstacle: str | None
    """Why it cannot be undone, if it cannot."""
    block_id: str | None = None
    cursor: str = ""
    """As `before`, it lists what came before this."""


_Strand = Callable[[int, int], list[Change]]
"""One block's edits or one archive's facts, say: so many below a number, newest first."""


@dataclass(eq=False, repr=False)
class LearnedFeed:
    """What an agent has learned, newest first."""

    _memory: AgentMemory

    def list(
        self, *, limit: int = 20, before: str | None = None, kind: Kind | None = None
    ) -> builtins.list[Change]:
        """One page. `before` is the `cursor` of the last change on the page before."""
        if not (isinstance(limit, int) and 0 < limit <= limits.PAGE_ITEMS):
            raise PagefaultError(f"A limit must be from 1 to {limits.PAGE_ITEMS:,}.")
        if kind not in (None, *get_args(Kind)):
            raise PagefaultError(f"A kind must be one of: {', '.join(get_args(Kind))}.")
        given = dict(map(_place_of, before.split("~"))) if before else None
        with self._memory.db.read():
            # A cursor keeps a place in each strand, since times can tie and clocks can jump.
            strands = {
                name: strand(_NEWEST if given is None else given.get(name, 0), limit)
                for name, strand in self._strands(kind).items()
            }
        places = {name: _place_of(each[0].id)[1] + 1 for name, each in strands.items() if each}
        merged = heapq.merge(*strands.values(), key=lambda each: each.created_at, reverse=True)
        return [*_with_cursors(islice(merged, limit), places)]

    def get(self, id: str) -> Change:
        """The change with this id, as it stands now."""
        name, number = _place_of(id)
        with self._memory.db.read():
            strand = self._strands(None).get(name)
            for change in strand(number + 1, 1) if strand else ():
                if change.id == id:
                    return change
        raise NotFoundError("That change is no longer there. It was replaced, undone or erased.")

    def undo(self, id: str, *, if_version: str | None = None) -> None:
        """Take this one change back, and keep those made since. Raises `ConflictError` if that
        cannot be done, or if its `version` is no longer `if_version`."""
        memory = self._memory
        with memory.db.write() as session:
            change = self.get(id)
            if change.obstacle:
                raise ConflictError(change.obstacle)
            if if_version not in (None, change.version):
                raise ConflictError("It has changed since you saw it. Look at it again.")
            if change.kind == "core":
                memory.core.undo(change.title, _place_of(id)[1])
            elif change.kind == "skill":
                memory.skills.store.undo(self._standing(change.title)[-1])
            elif change.kind == "fact":
                stored = memory.fact_store.find(session, change.ref or "")
                memory.amendments.take_back(session, stored)
            else:
                memory.archival.delete(change.ref or "")

    def _strands(self, kind: Kind | None) -> dict[str, _Strand]:
        """Of changes made at one instant, what follows from another is listed above it."""
        memory, strands = self._memory, dict[str, _Strand]()
        if kind in (None, "core"):
            strands |= {f"core-{b.id}": partial(self._edits, b) for b in memory.core.blocks()}
        if kind in (None, "skill"):
            strands["skill"] = self._skills
        if kind in (None, "lesson"):
            strands |= {
                f"lesson-{s}": partial(self._lessons, s) for s in memory.archives.readable()
            }
        if kind in (None, "fact"):
            strands["fact"] = self._facts
        return strands

    def _edits(self, block: Block, below: int, most: int) -> builtins.list[Change]:
        edits = edits_below(self._memory.db, block.id, block.value, below, most)
        # In a shared block, a ref may name another agent's message.
        is_shared = bool(edits) and len(holders_of(self._memory.db, block.id)) > 1
        return [self._edit(block, edit, is_shared) for edit in edits]

    def _edit(self, block: Block, edit: Edit, is_shared: bool) -> Change:
        revision, source = edit.revision, edit.revision.source or ""
        obstacle = None if revision.can_undo else _TAKEN_BACK
        if edit.is_overlapped:
            obstacle = "What it wrote has been edited since. Undo that first, or edit the block."
        return Change(
            id=f"core-{block.id}.{revision.version}",
            kind="core",
            title=block.label,
            diff=revision.diff,
            author=revision.author,
            created_at=revision.created_at,
            ref=None,
            sources=(source,) if self._memory.refs.id_of(source) and not is_shared else (),
            outside_sources=revision.outside_sources,
            version=str(revision.version),
            undone=not revision.can_undo,
            obstacle=obstacle,
            block_id=block.id,
        )

    def _facts(self, below: int, most: int) -> builtins.list[Change]:
        with self._memory.db.read() as session:
            news = self._memory.amendments.news(session, below, most)
            facts = self._memory.fact_store.as_facts(session, [each.stored for each in news])
        return [*map(self._fact, facts, news)]

    def _fact(self, fact: Fact, news: News) -> Change:
        obstacle = None
        if undone := fact.status == "withdrawn":
            obstacle = "It has been taken back or corrected."
        elif fact.superseded_by and news.is_overtaken:
            obstacle = f"A later fact, {fact.superseded_by}, has replaced it. Undo that first."
        return replace(
            self._of_item("fact", "fact", fact),
            diff=diff_of(news.replaced, fact.text) if news.replaced else "",
            author="user" if news.is_own_word else "runtime",
            version=fact.version,
            undone=undone,
            obstacle=obstacle,
        )

    def _lessons(self, scope: int, below: int, most: int) -> builtins.list[Change]:
        lessons = self._memory.lessons.latest(scope, below, most)
        shares = self._memory.archives.shared() if lessons else ()
        locked = next((s.name for s in shares if s.scope == scope and s.read_only), None)
        return [self._lesson(lesson, locked) for lesson in lessons]

    def _lesson(self, lesson: Lesson, locked: str | None) -> Change:
        scope = scope_of(self._memory.refs.id_of(lesson.ref) or 0)
        return replace(
            self._of_item("lesson", f"lesson-{scope}", lesson),
            author="runtime",
            sources=lesson.derived_from[:_MOST_SOURCES],
            obstacle=locked and f"The archive {locked!r} is read-only for this agent.",
        )

    def _skills(self, below: int, most: int) -> builtins.list[Change]:
        versions = self._memory.skills.store.versions()
        shown = [each for each in reversed(versions) if sequence_of(each.id) < below][:most]
        return [self._skill(each, [v for v in versions if v.name == each.name]) for each in shown]

    def _skill(self, version: Version, versions: builtins.list[Version]) -> Change:
        store, standing = self._memory.skills.store, [v for v in versions if not v.undone]
        earlier = [each for each in standing if each.id < version.id]
        manifest, row = store.read(version)
        before, obstacle = _skill_text(store.read(earlier[-1])[0]) if earlier else "", None
        if version.undone:
            obstacle = _TAKEN_BACK
        elif version != standing[-1]:
            obstacle = f"Version {standing[-1].version} has replaced it. Undo that first."
        return replace(
            self._of_item("skill", "skill", self._memory.refs.item(row)),
            title=version.name,
            diff=diff_of(before, _skill_text(manifest)),
            undone=version.undone,
            obstacle=obstacle,
        )

    def _standing(self, name: str) -> builtins.list[Version]:
        return [each for each in self._memory.skills.store.versions(name) if not each.undone]

    def _of_item(self, kind: Kind, strand: str, item: Item) -> Change:
        number = sequence_of(self._memory.refs.id_of(item.ref) or 0)
        return Change(
            id=f"{strand}.{number}",
            kind=kind,
            title=item.text,
            diff="",
            author=item.origin,
            created_at=item.stored_at,
            ref=item.ref,
            sources=item.derived_from[-_MOST_SOURCES:],
            outside_sources=item.outside_sources,
            version=str(number),
            undone=False,
            obstacle=None,
        )


def _skill_text(manifest: Manifest) -> str:
    return f"{manifest.description}\n\n{manifest.instructions}"


def _with_cursors(changes: Iterable[Change], places: dict[str, int]) -> Iterator[Change]:
    for change in changes:
        places.update([_place_of(change.id)])
        yield replace(change, cursor="~".join(f"{name}.{n}" for name, n in places.items()))


def _place_of(text: str) -> tuple[str, int]:
    """A strand's name and a number in it, from an id or a part of a cursor."""
    if not (place := _PLACE.fullmatch(text)) or int(place[2]) >= _NEWEST:
        raise NotFoundError(f"{one_line(text, 60)!r} names no change. List the changes first.")
    return place[1], int(place[2])

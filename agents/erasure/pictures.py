"""Text cannot be cut out of a picture. So one that holds what is erased goes whole, with every copy
and all that was read from it."""

from collections.abc import Iterator

from sqlmodel import col

from pagefault.agents.erasure.items import images_in
from pagefault.agents.erasure.plan import Plan
from pagefault.foundation.messages import Image, Part, Text
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.items.item import PICTURE
from pagefault.memory_tiers.memory import AgentMemory


def mark_holders(plan: Plan) -> None:
    """The pictures whose text has been marked."""
    pictures, covered = plan.memory.pictures, 0
    for id, row in sorted((plan.removed | plan.edited).items()):
        if row.kind == PICTURE:
            # One that only goes with its message leaves the same picture in other messages.
            if plan.removed.keys().isdisjoint(map(plan.refs.id_of, row.derived_from or ())):
                plan.lost_pictures |= images_in(row.parts)
        elif row.kind == "chunk" and id >= covered:
            has_lost_text = id in plan.removed or row.text != plan.texts_before[id]
            if has_lost_text and (picture := pictures.behind(id)):
                plan.lost_pictures.add(digest_of(picture.data))
                covered = picture.id + picture.chunks
                plan.session.delete(picture)
                plan.session.flush()
    pictures.forget(plan.lost_pictures)
    mark_copies(plan, plan.memory)


def mark_copies(plan: Plan, memory: AgentMemory) -> None:
    """Of an agent that only shares an archive, just the pages that it opened."""
    if not plan.lost_pictures:
        return
    for row in list(plan.items(memory.refs.recall, col(ItemRow.parts).is_not(None))):
        if row.id in plan.removed or plan.lost_pictures.isdisjoint(images_in(row.parts)):
            continue
        if _is_opened_page(row):
            plan.empty(row.id)
        elif memory is plan.memory and row.kind == PICTURE:
            plan.remove(row.id)
        elif memory is plan.memory:
            plan.edit(row.id).parts = _without(plan, row.parts, plan.lost_pictures) or None


def finish(plan: Plan) -> None:
    """A page that loses words loses its picture, even if its document is long gone."""
    for row in plan.edited.values():
        if _is_opened_page(row):
            row.parts = _without(plan, row.parts, images_in(row.parts)) or None
    waiting = plan.rows(TurnRow, col(TurnRow.input).is_not(None))
    for turn in waiting:
        if images_in(turn.input) & plan.lost_pictures:
            turn.input = _without(plan, turn.input, plan.lost_pictures) or (Text(ERASED),)
    of_removed = (images_in(row.parts) for row in plan.removed.values())
    plan.counts["picture file"] += len(plan.lost_pictures.union(plan.dropped_images, *of_removed))
    if plan.target.text:
        plan.out_of_reach += _unread(plan, [t.uuid for t in waiting if images_in(t.input)])


def _unread(plan: Plan, turns: list[str]) -> Iterator[str]:
    ids = {r.id for r in plan.memory.pictures.readings() if r.in_part or not r.recognized}
    rows = plan.memory.log.get_many(sorted(ids - plan.removed.keys()))
    if refs := one_line(", ".join(map(plan.refs.of, rows)), 100):
        yield f"Any text that OCR has not read in the pictures of {refs}. Forget those refs"
    if turns:
        named = one_line(", ".join(f"turn {id}" for id in turns), 200)
        yield f"Any text in the pictures that wait in {named}. Forget it again once they have run"


def _is_opened_page(row: ItemRow) -> bool:
    return (row.role, row.origin) == ("tool", "runtime")


def _without(plan: Plan, parts: tuple[Part, ...] | None, digests: set[str]) -> tuple[Part, ...]:
    plan.dropped_images |= images_in(parts) & digests
    return tuple(p for p in parts or () if not (isinstance(p, Image) and p.digest in digests))

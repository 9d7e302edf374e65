"""What a ref opens to."""

import re
from contextlib import suppress
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from sqlmodel import col, select

from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.messages import Image, Message
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF, Library
from pagefault.memory_tiers.archival.knowledge.wording import validity
from pagefault.memory_tiers.items.item import (
    Item,
    id_range,
    outside_sources_of,
    scope_of,
    thread_of,
)
from pagefault.memory_tiers.memory import AgentMemory

_NEIGHBOURS = 2
_SHOWN = re.compile(r'(?:\[|ref=")([msad]\d+(?:\.\d+)?)\b')


@dataclass(frozen=True)
class Content:
    """All that stands behind a ref. Whoever shows it cuts `text` into pages."""

    ref: str
    title: str
    text: str
    around: str = ""
    """What stands next to it, to be shown beside the first page."""
    images: tuple[Image, ...] = ()


def caption(item: Item, zone: ZoneInfo) -> str:
    """How an item is introduced to a model: 'm12 · Fri 2026-12-25 13:44 · Sam'."""
    said_at = item.created_at.astimezone(zone)
    return f"{item.ref} · {said_at:%a %Y-%m-%d %H:%M} · {one_line(item.label)}"


def refs_shown(text: str) -> set[str]:
    """The refs of the items that a page, a search result or a summary shows."""
    return set(_SHOWN.findall(text))


def outside_sources_shown(memory: AgentMemory, text: str) -> tuple[str, ...]:
    sources: set[str] = set()
    for ref in refs_shown(text):
        with suppress(NotFoundError):
            if DOCUMENT_REF.fullmatch(ref):
                sources.add(Library(memory.log, memory.archives).get(ref).name)
            else:
                sources.update(outside_sources_of(memory.find(ref)))
    return tuple(sorted(sources))


def content_of(memory: AgentMemory, ref: str) -> Content:
    library = Library(memory.log, memory.archives)
    if ref == "documents":
        lines = [f"{d.ref} · {one_line(d.name)}" for d in library.documents()]
        return Content(ref, ref, "\n".join(lines) or "There are no documents.")
    if DOCUMENT_REF.fullmatch(ref):
        document, text = library.read(ref)
        return Content(document.ref, f"{document.ref} · {one_line(document.name)}", text)
    row = memory.find(ref)
    item = memory.refs.item(row)
    title = caption(item, memory.zone)
    if row.kind == "chunk" and (whole := library.containing(row)):
        around = f"Part of {whole.ref}.\n{_neighbours(memory, row, 1)}"
        return Content(item.ref, title, row.text, around)
    if held := validity(memory.db, memory.refs, memory.zone, memory.clock.now(), [row]):
        text = row.text + held[row.id]
        sources = f"It comes from:\n{_covered(memory, item)}" if item.derived_from else ""
        return Content(item.ref, title, text, sources)
    if row.kind == "summary":
        return Content(item.ref, title, f"{row.text}\n\nIt covers:\n{_covered(memory, item)}")
    around = _neighbours(memory, row) if row.kind == "message" else ", ".join(item.derived_from)
    if around and row.kind != "message":
        around = f"From: {around}"
    images = tuple(part for part in row.parts or () if isinstance(part, Image))
    return Content(item.ref, title, _with_calls(row), around, images)


def _covered(memory: AgentMemory, summary: Item) -> str:
    ids = [memory.refs.id_of(ref) for ref in summary.derived_from]
    with memory.db.read() as session:
        found = {r.id: r for r in session.exec(select(ItemRow).where(col(ItemRow.id).in_(ids)))}
    return _lines(memory, [found[id] for id in ids if id in found])


def _neighbours(memory: AgentMemory, row: ItemRow, count: int = _NEIGHBOURS) -> str:
    id = col(ItemRow.id)
    beside = select(ItemRow).where(
        id.between(*id_range(scope_of(row.id))),
        ItemRow.conversation_id == row.conversation_id,
        ItemRow.origin != "runtime",
        ItemRow.text != "",
    )
    with memory.db.read() as session:
        before = session.exec(beside.where(id < row.id).order_by(id.desc()).limit(count))
        after = session.exec(beside.where(id > row.id).order_by(id).limit(count))
        sides = {
            side: [other for other in rows if _whole_of(other) == _whole_of(row)]
            for side, rows in (("Before", before.all()[::-1]), ("After", after.all()))
        }
    return "\n".join(f"{side}:\n{_lines(memory, rows)}" for side, rows in sides.items() if rows)


def _whole_of(row: ItemRow) -> object:
    """The document or the chat that an item is part of."""
    return (row.details or {}).get("document") if row.kind == "chunk" else thread_of(row)


def _lines(memory: AgentMemory, rows: list[ItemRow]) -> str:
    return "\n".join(
        f"[{caption(memory.refs.item(row), memory.zone)}] {one_line(_with_calls(row))}"
        for row in rows
    )


def _with_calls(row: ItemRow) -> str:
    calls = Message("assistant", row.parts or ()).calls
    return "\n".join(filter(None, [row.text, *(f"{c.name}({c.arguments})" for c in calls)]))

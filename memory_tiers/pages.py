"""What `page_in` shows for a ref: an item or a document, with what stands next to it."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from pagefault.foundation.errors import LimitError, NotFoundError
from pagefault.foundation.files import as_text, explained
from pagefault.foundation.messages import Image
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF
from pagefault.memory_tiers.items.item import Item, joint_outside_sources, thread_of
from pagefault.memory_tiers.items.pictures import images_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import is_task, message_of
from pagefault.memory_tiers.skills import PREFIX

_NEIGHBOURS = 2
_SHOWN = re.compile(r'(?:\[|ref=")([msad]\d+(?:\.\d+)?)\b')
_SKILL_SHOWN = re.compile(rf"\[{PREFIX}([\w-]+)[^\n]{{0,300}}? · page \d")
_FILES_CHARS = 400


@dataclass(frozen=True)
class RefContent:
    """All that stands behind a ref. Whoever shows it cuts `text` into pages."""

    ref: str
    title: str
    text: str
    quotes: tuple[str, ...]
    """The refs of all items and documents whose words stand in `text` or `around`."""
    around: str = ""
    """What stands next to it, to be shown beside the first page."""
    images: tuple[Image, ...] = ()
    refused: bool = False


def caption(item: Item, zone: ZoneInfo) -> str:
    """How an item is introduced to a model: 'm12 · Fri 2026-12-25 13:44 · Sam'."""
    said_at = item.created_at.astimezone(zone)
    return f"{item.ref} · {said_at:%a %Y-%m-%d %H:%M} · {one_line(item.label)}"


def outside_sources_shown(memory: AgentMemory, text: str) -> tuple[str, ...]:
    """Of the items that a page, a search result or a summary shows."""
    sources: set[str] = set()
    for ref in set(_SHOWN.findall(text)):
        with suppress(NotFoundError):
            if DOCUMENT_REF.fullmatch(ref):
                sources.add(memory.library.get(ref).name)
            else:
                row = memory.find(ref)
                sources.update(joint_outside_sources([row, *_steps(memory, row)]) or ())
    for name in set(_SKILL_SHOWN.findall(text)):
        try:
            sources.update(memory.skills.outside_sources(memory.skills.find(name)))
        except NotFoundError:
            sources.add(PREFIX + name)
    return tuple(sorted(sources))


def content_of(memory: AgentMemory, ref: str) -> RefContent:
    library = memory.library
    if ref == "documents":
        lines = {d.ref: f"{d.ref} · {one_line(d.name)}" for d in library.documents()}
        return RefContent(
            ref, ref, "\n".join(lines.values()) or "There are no documents.", (*lines,)
        )
    if ref.startswith(PREFIX):
        return _of_skill(memory, ref)
    if DOCUMENT_REF.fullmatch(ref):
        document, text = library.read(ref)
        title = f"{document.ref} · {one_line(document.name)}"
        first = memory.pictures.shown_with(library.first_chunk(document.ref))
        return RefContent(document.ref, title, text, (document.ref,), images=first)
    row = memory.find(ref)
    item = memory.refs.item(row)
    text, around, quotes = _with_calls(row), "", [item.ref]

    def listed(rows: list[ItemRow]) -> str:
        quotes.extend(map(memory.refs.of, rows))
        captions = (caption(memory.refs.item(each), memory.zone) for each in rows)
        texts = (one_line(_with_calls(each)) for each in rows)
        return "\n".join(map("[{}] {}".format, captions, texts))

    def beside(count: int) -> str:
        sides = zip(("Before", "After"), memory.log.neighbours(row, count), strict=True)
        ours = {side: [r for r in rows if _whole_of(r) == _whole_of(row)] for side, rows in sides}
        return "\n".join(f"{side}:\n{listed(rows)}" for side, rows in ours.items() if rows)

    if row.kind == "chunk" and (whole := library.containing(row)):
        around = f"Part of {whole.ref}.\n{beside(1)}"
    elif held := memory.validity([row]):
        text += held[row.id].text
        quotes += held[row.id].quotes
        around = f"It comes from:\n{listed(_sources(memory, item))}" if item.derived_from else ""
    elif row.kind == "summary":
        text += f"\n\nIt covers:\n{listed(_sources(memory, item))}"
    elif steps := _steps(memory, row):
        answer = next((s for s in reversed(steps) if s.role == "assistant" and s.text), None)
        text += f"\n\nIts last reply:\n{answer.text}" if answer else ""
        text += f"\n\nIts steps:\n{listed(steps)}"
    elif row.kind == "message":
        around = beside(_NEIGHBOURS)
    elif item.derived_from:
        around = f"From: {', '.join(item.derived_from)}"
    images = memory.pictures.shown_with(row.id) if row.kind == "chunk" else (*images_of(row),)
    title = caption(item, memory.zone)
    return RefContent(item.ref, title, text, (*quotes,), around, images, bool(row.refused))


def _of_skill(memory: AgentMemory, ref: str) -> RefContent:
    """Its instructions for "skill:NAME", and one of its files for "skill:NAME/PATH"."""
    from pagefault.foundation.credentials.masking import masked

    skills, (name, _, path) = memory.skills, ref.partition("/")
    skill = skills.find(name)
    if path:
        with explained():
            text = as_text(io.BytesIO(skills.read_file(skill, path))).read()
        ref = f"{skill.ref}/{storable(path)}"
        return RefContent(ref, one_line(ref), masked(text), skills.quotes(skill))
    text = skills.manifest(skill).instructions or skill.description
    try:
        folder, files = skills.files(skill)
        place = storable(str(folder)) if folder else f"$SKILLS/{skill.name}"
        about = files and f"Its files, which a shell has in {place}: {', '.join(files)}"
    except LimitError as error:
        about = str(error)
    text = f"{one_line(about, _FILES_CHARS)}\n\n{text}" if about else text
    return RefContent(skill.ref, skill.ref, masked(text), skills.quotes(skill))


def _sources(memory: AgentMemory, item: Item) -> list[ItemRow]:
    ids = [id for ref in item.derived_from if (id := memory.refs.id_of(ref))]
    found = {row.id: row for row in memory.log.get_many(ids)}
    return [found[id] for id in ids if id in found and not found[id].refused]


def _steps(memory: AgentMemory, row: ItemRow) -> list[ItemRow]:
    """If it is a delegated task, all that was written for it."""
    if not (is_task(row) and (conversation := row.conversation_id)):
        return []
    by_role = (memory.log.messages_after(conversation, row.id, r) for r in ("assistant", "tool"))
    return sorted((step for steps in by_role for step in steps), key=lambda step: step.id)


def _whole_of(row: ItemRow) -> object:
    """The document or the chat that an item is part of."""
    return (row.details or {}).get("document") if row.kind == "chunk" else thread_of(row)


def _with_calls(row: ItemRow) -> str:
    calls = message_of(row).calls
    return "\n".join(filter(None, [row.text, *(f"{c.name}({c.arguments})" for c in calls)]))

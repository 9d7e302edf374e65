"""Finds the items that an erasure names, and edits or removes them."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, func
from sqlalchemy import select as select_columns
from sqlmodel import col, select

from pagefault.agents.erasure.needle import Needle, scrubbed
from pagefault.agents.erasure.sweep import Sweep
from pagefault.foundation import limits
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.files import located
from pagefault.foundation.messages import Image, Part
from pagefault.foundation.tables.documents import DocumentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF, identity
from pagefault.memory_tiers.archival.memory import remove_items
from pagefault.memory_tiers.items.item import id_range, outside_sources_of, scope_of

FREE_TEXT = ("text", "parts", "speaker", "source", "outside_sources", "tags", "details")

_EDITED_IN_PLACE = ("message", "note", "chunk", "summary")
"""Any other kind is one statement that a model drew up, and is no use with a hole in it."""
_WORTH_TRACING = 12
"""Shorter texts turn up by chance, in other messages or in an image's bytes."""
_ID = col(ItemRow.id)


def scan(sweep: Sweep, scope: int, *where: ColumnElement[bool]) -> Iterator[Any]:
    """A scope's items as plain rows, which are several times quicker to read than models."""
    rows = select_columns(ItemRow).where(_ID.between(*id_range(scope)), *where).order_by(_ID)
    yield from sweep.session.connection().execute(rows)


def remove_named(sweep: Sweep) -> None:
    target = sweep.target
    if target.ref:
        _remove_ref(sweep, target.ref)
    elif not target.text:
        path = target.source and "\0" not in target.source and identity(located(target.source))
        if name := next((d.name for d in sweep.documents if path and d.path == path), None):
            sweep.target = target.model_copy(update={"source": name})
        for scope in sweep.scopes:
            for row in scan(sweep, scope, col(ItemRow.kind) != "summary"):
                if is_named(sweep, row) and sweep.existed(row.id):
                    sweep.remove(row.id)


def is_named(sweep: Sweep, row: Any) -> bool:
    """By the source or the time range."""
    target = sweep.target
    if not target.covers(row.said_at):
        return False
    return target.is_period or sweep.is_source([row.source, *outside_sources_of(row)])


def erase_text(sweep: Sweep, needle: Needle) -> None:
    for scope in sweep.scopes:
        chunk = None
        for row in scan(sweep, scope):
            # Someone who says the same words again is not quoting the item that a ref names.
            if row.id in sweep.removed or (sweep.target.ref and row.origin in ("user", "import")):
                continue
            if not sweep.existed(row.id):
                continue
            _erase_in(sweep, needle, row)
            if row.kind == "chunk":
                if chunk and chunk.id + 1 == row.id:
                    _erase_between(sweep, needle, chunk, row)
                chunk = row


def apply(sweep: Sweep) -> None:
    """Remove and re-index the items that the steps before have marked."""
    log, session = sweep.memory.log, sweep.session
    for row in sweep.removed.values():
        sweep.dropped_images |= {p.digest for p in row.parts or () if isinstance(p, Image)}
    remove_items(log, list(sweep.removed.values()))
    sweep.memory.index.rewrite(session, list(sweep.edited.values()))
    chunks = {id for id, row in (sweep.removed | sweep.edited).items() if row.kind == "chunk"}
    for document in sweep.documents if chunks else ():
        if any(id in chunks for first, last in document.runs for id in range(first, last + 1)):
            sweep.out_of_reach.append(f"The file that was ingested: {document.path}")
            count = select(func.count()).select_from(ItemRow)
            left = (count.where(_ID.between(first, last)) for first, last in document.runs)
            document.chunks = sum(session.exec(run).one() for run in left)
            if not document.chunks:
                document.sqlmodel_update({"path": None, "name": "", "digest": None, "runs": []})


def _remove_ref(sweep: Sweep, ref: str) -> None:
    memory = sweep.memory
    if named := DOCUMENT_REF.fullmatch(ref):
        scope = int(named[2] or memory.refs.archive)
        document = sweep.session.get(DocumentRow, (scope, int(named[1])))
        if scope not in memory.scopes() or not document or not document.runs:
            raise NotFoundError(f"There is no document {ref}. List the documents for their refs.")
        memory.archives.check_writable(scope)
        for first, last in document.runs:
            for row in scan(sweep, scope, _ID.between(first, last)):
                if sweep.existed(row.id):
                    sweep.remove(row.id)
        return
    row = memory.find(ref)
    memory.archives.check_writable(scope_of(row.id))
    if row.kind == "summary":
        sweep.emptied.add(sweep.edit(row.id).id)
        return
    sweep.remove(row.id)
    if _WORTH_TRACING <= len(row.text.strip()) <= limits.ERASED_CHARS:
        sweep.needle = Needle(row.text)


def _erase_in(sweep: Sweep, needle: Needle, row: Any) -> None:
    scrub = needle.erase_from_excerpt if row.origin == "runtime" else needle.erase
    before = {name: value for name in FREE_TEXT if (value := getattr(row, name))}
    after = {name: scrubbed(value, scrub) for name, value in before.items()}
    if dropped := {p.digest for p in row.parts or () if _is_in_image(sweep, needle, p)}:
        sweep.dropped_images |= dropped
        after["parts"] = tuple(p for p in after["parts"] if not isinstance(p, Image))
    if after == before:
        return
    if row.kind in _EDITED_IN_PLACE:
        sweep.edit(row.id).sqlmodel_update(after)
    else:
        sweep.remove(row.id)


def _erase_between(sweep: Sweep, needle: Needle, first: Any, second: Any) -> None:
    texts = tuple(sweep.edited.get(row.id, row).text for row in (first, second))
    if (cut := needle.erase_across(*texts)) != texts:
        sweep.edit(first.id).text, sweep.edit(second.id).text = cut


def _is_in_image(sweep: Sweep, needle: Needle, part: Part) -> bool:
    """Whether an image has the text in its metadata."""
    if not isinstance(part, Image) or len(needle.text) < _WORTH_TRACING // 2:
        return False
    return needle.is_in(sweep.memory.blobs.get(part.digest).decode(errors="replace"))

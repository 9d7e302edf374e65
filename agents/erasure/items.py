"""Finds the items that an erasure takes: those that the request names, the steps that answered
them, and whatever was derived from them or quotes them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlmodel import col, or_, select

from pagefault.agents.erasure.matching import TextMatcher, redacted
from pagefault.agents.erasure.plan import Plan
from pagefault.agents.erasure.survey import rows_of
from pagefault.foundation import limits
from pagefault.foundation.database import Database
from pagefault.foundation.declarations import ERASABLE, holding
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.files import located
from pagefault.foundation.messages import Image, Part, ToolCall
from pagefault.foundation.tables.memory import DocumentRow, ItemRow
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF, identity
from pagefault.memory_tiers.archival.memory import remove_items
from pagefault.memory_tiers.items.item import PICTURE, Refs, scope_of, thread_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import TASK, is_task, message_of
from pagefault.runtime.prompt.request import arguments_of

_EDITED_IN_PLACE = ("message", "note", "chunk", "summary", "skill")
"""Any other kind is one statement that a model drew up, and is no use with a hole in it."""
_WRITTEN_ONCE = ("message", "note", "chunk", "summary")
"""Only an erasure changes their free text. A fact, for one, gains sources and tags."""
_WORTH_TRACING = 12
"""Shorter texts turn up by chance, in other messages or in an image's bytes."""
_ID = col(ItemRow.id)
_BY_RUNTIME = col(ItemRow.origin) == "runtime"


def survey(plan: Plan) -> None:
    """Note the items that `mark_named` would leave alone."""
    target, db = plan.target, plan.memory.db
    if target.ref and not DOCUMENT_REF.fullmatch(target.ref):
        plan.matcher = _tracing(plan.memory.find(target.ref))
    _name_document(plan)
    for scope in plan.memory.scopes():
        ids = plan.item_ids(scope)
        if plan.matcher:
            ids -= _may_hold(db, plan.matcher, ids)
        elif target.source or target.is_period:
            rows = rows_of(db, ItemRow, ids)
            ids = {r.id for r in rows if r.kind in _WRITTEN_ONCE and not plan.selects_item(r)}
        plan.survey.items |= ids


def mark_named(plan: Plan) -> None:
    """Mark what the request itself names."""
    if plan.target.ref:
        _mark_ref(plan, plan.target.ref)
    elif not (plan.target.text or plan.target.conversation):
        _mark_by_source_or_time(plan)
    if plan.matcher:
        _erase_text(plan, plan.matcher)


def mark_answers(plan: Plan) -> None:
    """An answer may retell its request in any words, so it goes whole with that. If the request
    was only edited, what goes is the replies and arguments that use a word it has lost."""
    changed = plan.removed | plan.edited
    requests = {id: row for id, row in changed.items() if row.role == "user"}
    # An event is stored as a tool's message, and shown to its run as a request.
    if of_tools := {id: row for id, row in changed.items() if row.role == "tool"}:
        shown = {step.item for step in plan.steps if step.role == "user"}
        requests |= {id: row for id, row in of_tools.items() if id in shown}
    for request, id in _answers(plan, requests) if requests else ():
        if id in plan.removed or not (row := plan.session.get(ItemRow, id)):
            continue
        if request in plan.removed:
            plan.remove(id)
        elif row.role != "assistant":
            continue
        elif lost := {text for text in _arguments(row) if plan.has_lost(request, text)}:
            plan.lost_arguments |= lost
            plan.emptied_calls.add(id)
            plan.edit(id).parts = without_arguments(row.parts or ())
        elif not row.parts and plan.has_lost(request, row.text):
            plan.remove(id)
    for row in plan.removed.values():
        plan.lost_arguments |= _arguments(row)
    if _mark_tasks(plan):
        mark_answers(plan)


def _mark_tasks(plan: Plan) -> bool:
    """A delegated task goes with the call that set it. Returns whether any did."""
    gone = plan.removed.keys() | plan.emptied_calls
    tasks = plan.items(plan.refs.recall, _BY_RUNTIME, col(ItemRow.source) == TASK) if gone else ()
    lost = {
        row.id for row in tasks if is_task(row) and gone & _sources(plan, row, plan.refs)
    } - gone
    for id in lost:
        plan.remove(id)
    return bool(lost)


def mark_derived(plan: Plan, memory: AgentMemory) -> None:
    """For an agent that only shares memory with the one that forgets, just copies are followed."""
    if memory is plan.memory:
        depends = or_(col(ItemRow.derived_from).is_not(None), _BY_RUNTIME)
        rows = [row for scope in plan.scopes for row in plan.items(scope, depends)]
    else:
        rows = list(plan.items(memory.refs.recall, _BY_RUNTIME))
    waiting = [(row, _sources(plan, row, memory.refs)) for row in rows]
    # An item that goes may take others with it, so look again until none does.
    while True:
        staying = [(row, ids) for row, ids in waiting if not _goes_too(plan, row, ids)]
        if len(staying) == len(waiting):
            return
        waiting = staying


def mark_copies_of_lines(plan: Plan) -> None:
    """A failed edit lists a block's lines, and the reminder tool repeats its prompts. Neither has
    a ref, so these results are known by the removed line itself."""
    for row in plan.items(plan.refs.recall, col(ItemRow.role) == "tool", _BY_RUNTIME):
        held = (line for line in plan.removed_lines if line.strip() and line in row.text)
        is_copy = any(re.search(rf"(?<!\w){re.escape(line)}(?!\w)", row.text) for line in held)
        if is_copy and not row.quotes and row.id not in plan.removed:
            plan.empty(row.id)
    mark_derived(plan, plan.memory)


def apply(plan: Plan) -> None:
    """Have the marked items removed or indexed again, and their documents brought up to date."""
    memory, removed = plan.memory, list(plan.removed.values())
    for row in removed:
        plan.dropped_images |= images_in(row.parts)
    remove_items(memory.log, removed)
    memory.index.rewrite(plan.session, list(plan.edited.values()))
    chunks = {id for id, row in (plan.removed | plan.edited).items() if row.kind == "chunk"}
    for document in plan.documents if chunks else ():
        if any(id in chunks for first, last in document.runs for id in range(first, last + 1)):
            plan.out_of_reach.append(f"The file that was ingested: {document.path}")
            memory.library.recount(document)


def without_arguments(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    return tuple(replace(p, arguments="{}") if isinstance(p, ToolCall) else p for p in parts)


def images_in(parts: tuple[Part, ...] | None) -> set[str]:
    return {part.digest for part in parts or () if isinstance(part, Image)}


def _mark_ref(plan: Plan, ref: str) -> None:
    memory = plan.memory
    if named := DOCUMENT_REF.fullmatch(ref):
        scope = int(named[2] or plan.refs.archive)
        document = plan.session.get(DocumentRow, (scope, int(named[1])))
        if scope not in memory.scopes() or not document or not document.runs:
            raise NotFoundError(f"There is no document {ref}. List the documents for their refs.")
        memory.archives.check_writable(scope)
        for first, last in document.runs:
            for row in plan.items(scope, _ID.between(first, last)):
                if plan.had_item(row.id):
                    plan.remove(row.id)
        return
    row = memory.find(ref)
    memory.archives.check_writable(scope_of(row.id))
    plan.matcher = _tracing(row)
    if row.kind == "summary":
        plan.empty(row.id)
    else:
        plan.remove(row.id)


def _tracing(row: ItemRow) -> TextMatcher | None:
    """Finds the copies of an item that a ref names."""
    is_traced = _WORTH_TRACING <= len(row.text.strip()) <= limits.ERASED_CHARS
    return TextMatcher(row.text) if is_traced and row.kind != "summary" else None


def _name_document(plan: Plan) -> None:
    """A source may be given as a document's path, but its items bear the document's name."""
    source = plan.target.source
    path = source and "\0" not in source and identity(located(source))
    if name := next((d.name for d in plan.documents if path and d.path == path), None):
        plan.target = plan.target.model_copy(update={"source": name})


def _mark_by_source_or_time(plan: Plan) -> None:
    _name_document(plan)
    for scope in plan.scopes:
        for row in plan.candidates(scope):
            if row.kind != "summary" and plan.selects_item(row) and plan.had_item(row.id):
                plan.remove(row.id)


def _may_hold(db: Database, matcher: TextMatcher, ids: set[int]) -> set[int]:
    """At least the items that `_erase_text` would change."""
    others = [name for name in holding(ItemRow, *ERASABLE) if name not in ("text", "parts")]
    found, before = set(), ""
    for id, kind, text, parts, *rest in rows_of(
        db, ItemRow, ids, "id", "kind", "text", "parts", *others
    ):
        if (
            kind not in _WRITTEN_ONCE
            or matcher.is_in_excerpt(text)
            or any(map(matcher.is_in_excerpt, filter(None, (parts, *rest))))
            or (parts and images_in(parts))
            or (kind == "chunk" and matcher.erase_across(before, text) != (before, text))
        ):
            found.add(id)
        before = text
    return found


def _erase_text(plan: Plan, matcher: TextMatcher) -> None:
    columns = holding(ItemRow, *ERASABLE)
    for scope in plan.scopes:
        chunk = None
        for row in plan.candidates(scope):
            # Someone who says the same words again is not quoting the item that a ref names.
            is_repeat = plan.target.ref and row.origin in ("user", "import")
            if is_repeat or row.id in plan.removed or not plan.had_item(row.id):
                continue
            _erase_in_item(plan, matcher, row, columns)
            if row.kind == "chunk":
                if chunk and chunk.id + 1 == row.id:
                    _erase_between(plan, matcher, chunk, row)
                chunk = row


def _erase_in_item(plan: Plan, matcher: TextMatcher, row: Any, columns: list[str]) -> None:
    redact = matcher.erase_from_excerpt if row.origin == "runtime" else matcher.erase
    before = {name: value for name in columns if (value := getattr(row, name))}
    after = {name: redacted(value, redact) for name, value in before.items()}
    if row.parts and len(matcher.text) >= _WORTH_TRACING // 2:
        # An image may have the text in its metadata.
        images = {digest: plan.memory.blobs.get(digest) for digest in images_in(row.parts)}
        plan.lost_pictures |= {
            d for d, data in images.items() if matcher.is_in(data.decode(errors="replace"))
        }
    if after == before:
        return
    if row.kind in _EDITED_IN_PLACE:
        plan.edit(row.id).sqlmodel_update(after)
    else:
        plan.remove(row.id)


def _erase_between(plan: Plan, matcher: TextMatcher, first: Any, second: Any) -> None:
    texts = tuple(plan.edited.get(row.id, row).text for row in (first, second))
    if (cut := matcher.erase_across(*texts)) != texts:
        plan.edit(first.id).text, plan.edit(second.id).text = cut


def _answers(plan: Plan, requests: dict[int, ItemRow]) -> list[tuple[int, int]]:
    """Each request with a step that answered it. One that was regenerated has several turns."""
    found, by_turn = [], defaultdict(list)
    for step in plan.steps:
        by_turn[step.turn_id].append(step)
    for steps in by_turn.values():
        # A message that steered the turn is answered by the steps after it.
        for asked in (s.item for s in steps if s.role == "user" and s.item in requests):
            found += [(asked, s.item) for s in steps if s.role != "user" and s.item > asked]
    if imported := requests.keys() - {request for request, _ in found}:
        found += _imported_answers(plan, imported)
    return found


def _imported_answers(plan: Plan, requests: set[int]) -> Iterator[tuple[int, int]]:
    """A chat that was imported has no turns. There, a request is answered until the next one."""
    of_turns, last = {step.item for step in plan.steps}, max(requests)
    open_in: dict[tuple[int | None, str], int] = {}
    for row in plan.items(plan.refs.recall, min(requests) <= _ID, col(ItemRow.kind) == "message"):
        thread = row.conversation_id, thread_of(row)
        if row.role == "user":
            open_in.pop(thread, None)
            if row.id in requests:
                open_in[thread] = row.id
        elif not open_in and row.id > last:
            return
        elif (request := open_in.get(thread)) and row.id not in of_turns:
            is_step = row.role == "tool" or (row.role == "assistant" and row.origin != "runtime")
            if is_step and plan.had_item(row.id):
                yield request, row.id


def _arguments(row: ItemRow) -> set[str]:
    given = (arguments_of(call) or {"unreadable": call.arguments} for call in message_of(row).calls)
    return {str(value) for arguments in given for value in arguments.values()} - {"", "{}"}


def _sources(plan: Plan, row: Any, refs: Refs) -> set[int]:
    if (row.role, row.origin) == ("tool", "runtime"):
        return plan.quoted(row.quotes, row.text, refs)
    named = {ref: refs.id_of(ref) for ref in row.derived_from or ()}
    # In a shared archive "m12" may be any agent's message. "a7.3" and a UUID mean the same to all.
    own = scope_of(row.id) in (refs.recall, refs.archive)
    ids = {id for ref, id in named.items() if id and (own or "." in ref)}
    if uuids := [ref for ref, id in named.items() if not id]:
        ids.update(plan.session.exec(select(ItemRow.id).where(col(ItemRow.uuid).in_(uuids))))
    return ids


def _goes_too(plan: Plan, row: Any, sources: set[int]) -> bool:
    """Marks the item as gone if its sources call for that. Returns whether it is."""
    if row.id in plan.removed or row.id in plan.emptied:
        return True
    if not (changed := [id for id in sources if plan.has_changed(id)]):
        return False
    if row.kind == "summary" or (row.role, row.origin) == ("tool", "runtime"):
        plan.empty(row.id)
    elif row.kind == PICTURE and plan.removed.keys().isdisjoint(changed):
        return False  # It was read from the message's picture, not from its words.
    elif not all(plan.had_item(id) or id in changed for id in sources):
        return False  # It also rests on what came after the erasure was asked for.
    elif row.kind == "episode" or any(plan.has_lost(id, row.text) for id in changed):
        plan.remove(row.id)
    else:
        return False
    return True

"""What Mem0's `get_all` returns, saved as JSON. Each memory keeps its id, scope and dates."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from uuid import NAMESPACE_OID, uuid5

from pagefault.agents.memory_layer import arguments
from pagefault.agents.memory_layer.arguments import Scope
from pagefault.agents.memory_layer.memos import Memos, new_memo, new_note
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.dates import moment, timestamp
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.memos import MemoRow
from pagefault.foundation.text import checked_name
from pagefault.memory_tiers.items.erased import is_erased_form_of
from pagefault.memory_tiers.items.fields import checked_tags
from pagefault.transfer.records import Record, with_floats
from pagefault.transfer.run import ImportRun

_LISTS = ("results", "memories")
_AS_METADATA = ("attributed_to", "app_id")
_NO_GRAPH = "Mem0's graph is not imported. Add what you need of it with facts.add."
_NOBODY = Scope(user_id="default")

Note = tuple[MemoRow, ItemRow]


def recognises(record: Record) -> bool:
    listed = list(_entries(record))
    return not listed or any(entry.has("memory") for entry in listed)


def read(
    db: Database, clock: Clock, memos: Memos, run: ImportRun, records: Iterable[Record]
) -> list[AgentRow]:
    by_owner: defaultdict[Scope, list[Note]] = defaultdict(list)
    for record in records:
        for entry in _entries(record):
            try:
                scope, note = _memory(entry, clock.now())
            except PagefaultError as error:
                run.report.skipped.append(entry.skipped(error))
            else:
                by_owner[scope.owner].append(note)
        if record.has("relations") and record.value["relations"]:
            run.skip(f"{record.file}, {record.place}, relations", _NO_GRAPH)
    if run.agent_name and len({owner.user_id for owner in by_owner} - {None}) > 1:
        raise PagefaultError("It holds several users' memories. Name no agent, and each gets one.")

    with db.write():
        holders, seen = {}, set[str]()
        named = run.destination() if run.agent_name and by_owner else None
        for owner, notes in by_owner.items():
            holder = named or memos.holder(owner, {})
            holders[holder.id] = holder
            new = list(_new(memos, holder, notes, seen))
            memos.add(holder, new)
            run.report.memories += len(new)
            run.report.duplicates += len(notes) - len(new)
    return list(holders.values())


def _new(memos: Memos, holder: AgentRow, notes: list[Note], seen: set[str]) -> Iterator[Note]:
    """Those that are not stored already. `seen` gathers the ids that the file has shown."""
    # A memory that was known by a hash of its text lost that id when some of the text was erased.
    erased = defaultdict(list)
    for memo, text in memos.with_replaced_ids(holder.id):
        erased[_owner(memo)].append(text)
    for memo, item in notes:
        is_erased = any(is_erased_form_of(text, item.text) for text in erased[_owner(memo)])
        if not (is_erased or memo.uuid in seen or memos.find(memo.uuid)):
            yield memo, item
        seen.add(memo.uuid)


def _owner(memo: MemoRow) -> Scope:
    return Scope(memo.for_user, memo.for_agent, memo.for_run)


def _entries(record: Record) -> Iterator[Record]:
    """A record is one answer of `get_all`, or one memory of a bare list."""
    for key in _LISTS:
        if record.has(key) and isinstance(listed := record.value[key], list):
            for number, value in enumerate(listed, 1):
                yield Record(record.file, f"{record.place}, memory {number}", value)
            return
    yield record


def _memory(entry: Record, now: datetime) -> tuple[Scope, Note]:
    if not entry.has("memory"):
        raise PagefaultError("It is not a memory. Give it a 'memory' that holds its text.")
    fields = {key: value for key, value in entry.value.items() if value not in (None, "")}
    ids = [fields.get(name) for name in Scope._fields]
    scope = arguments.checked_scope(*ids) if ids != [None] * len(ids) else _NOBODY
    created = _time(fields.get("created_at")) or now
    updated = _time(fields.get("updated_at")) or created
    details = arguments.checked_details(with_floats(fields.get("metadata")))
    others = with_floats({key: fields[key] for key in _AS_METADATA if key in fields})
    details = arguments.checked_details(others) | details
    if not isinstance(categories := fields.get("categories"), list | str | None):
        raise PagefaultError("Its categories must be a list of names.")
    if tags := checked_tags(categories):
        details.setdefault("categories", tags)
    text = entry.value["memory"]
    note = new_note(text, updated, origin="import", source="Mem0", tags=tags or None)
    id = fields.get("id") or uuid5(NAMESPACE_OID, ascii((scope, note.text)))
    role, speaker = (
        checked_name(f"Its {key}", fields[key]) if key in fields else None
        for key in ("role", "actor_id")
    )
    memo = new_memo(
        scope,
        created,
        uuid=arguments.checked_id("Its id", id),
        updated_at=updated,
        role=role,
        speaker=speaker,
        details=details or None,
        expires_at=arguments.expiry_of(timestamp(fields.get("expiration_date")), now),
    )
    return scope, (memo, note)


def _time(value: object) -> datetime | None:
    when = timestamp(value)
    return moment(when, UTC) if when else None

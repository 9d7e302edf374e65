"""Clears the hashes against which a guess at an erased text could be tested.

It goes by what is stored and never by the text, so it also clears what older releases left.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from sqlmodel import Session, col, func, or_, select

from pagefault.agents.erasure.plan import Plan
from pagefault.agents.memory_layer import key_value
from pagefault.foundation import store_settings
from pagefault.foundation.messages import Message
from pagefault.foundation.tables import Table
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.catalog import owned, under
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.knowledge import SkillRow
from pagefault.foundation.tables.memory import DocumentRow, ItemRow
from pagefault.foundation.tables.memos import MemoRow, MemoVersionRow
from pagefault.foundation.tables.server import ExchangeRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import ConversationRow, RebuildRow
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.items.erased import (
    ERASED,
    HAS_ERASED_TEXT,
    HASHED_ID,
    file_mark,
    id_in_place_of_hash,
)
from pagefault.memory_tiers.items.item import sequence_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.scheduler.runs import core_mark

_ID = col(ItemRow.id)
_RANDOM_UUID = re.compile(
    r"(?i)\b[\da-f]{8}(-?)[\da-f]{4}\1[47][\da-f]{3}\1[89ab][\da-f-]{15,16}\b"
)
_DIGEST = re.compile(r"(?i:(?=\d{0,11}[a-f])[\da-f]{12})|(?=[\w+/-]{0,21}[a-z][A-Z])[\w+/-]{22}")

_Change = tuple[Table, dict[str, Any]]
"""A row, and the values that some of its columns must have."""


def clear_hashes(memory: AgentMemory) -> bool:
    """Clear those in one agent's rows. Returns whether there were any."""
    with memory.db.write() as session:
        # A move to PostgreSQL leaves a fingerprint of the whole store.
        cleared = {"fingerprint": ERASED}
        if found := store_settings.read(memory.db, "moved") not in (None, cleared):
            store_settings.write(memory.db, "moved", cleared)
        of_items = _of_chats, _of_item_ids, _of_memo_ids, _of_documents, _of_skills
        for find in (*of_items, _of_prompts, _of_blocks):
            for row, values in find(session, memory):
                if any(getattr(row, name) != value for name, value in values.items()):
                    row.sqlmodel_update(values)
                    found = True
    return found


def _of_chats(session: Session, memory: AgentMemory) -> Iterator[_Change]:
    asked = select(ItemRow.id).where(
        under(ItemRow, [memory.refs.recall]), ItemRow.role == "user", ~HAS_ERASED_TEXT
    )
    intact = cache(lambda: set(session.exec(asked)))  # Most agents have no key to look up.

    def is_whole(request: TurnRow | ExchangeRow) -> bool:
        if isinstance(request, TurnRow) and request.input:
            return ERASED not in Message("user", request.input).text
        return memory.refs.id_of(request.input_ref or "") in intact()

    keyed = (owned(TurnRow, memory.agent_id), col(TurnRow.key).is_not(None))
    for turn in session.exec(select(TurnRow).where(*keyed)).all():
        if not is_whole(turn) and _may_be_digest(turn.key):
            yield turn, {"key": None}
    mine = select(ExchangeRow, TurnRow).filter_by(agent_id=memory.agent_id)
    for row, its_turn in session.exec(mine.outerjoin(TurnRow)).all():
        # It covers the whole history as the client told it, with replies that we never stored.
        yield row, {"request_digest": None}
        if not is_whole(its_turn or row) and row.digest != digest_of(b""):
            yield row, {"digest": ERASED, "key": None if _may_be_digest(row.key) else row.key}


def _of_item_ids(session: Session, memory: AgentMemory) -> Iterator[_Change]:
    """Imports, clients' system prompts and a LangGraph store's values are found by a hash."""
    hashed = select(ItemRow).where(col(ItemRow.uuid).like(HASHED_ID))
    exposed = or_(
        HAS_ERASED_TEXT,
        col(ItemRow.speaker).contains(ERASED),
        col(ItemRow.conversation_id).in_(_transcripts_without_opening(session, memory)),
    )
    by_text = or_(col(ItemRow.origin) == "import", col(ItemRow.role) == "system")
    found = session.exec(hashed.where(under(ItemRow, [memory.refs.recall]), by_text, exposed)).all()
    new = {row.uuid: (row, id_in_place_of_hash()) for row in found}
    for row, id in key_value.under_erased_keys(memory):
        new[row.uuid] = row, id
    for row, id in new.values():
        yield row, {"uuid": id}
    for scope in memory.scopes() if new else ():
        citing = (under(ItemRow, [scope]), col(ItemRow.derived_from).is_not(None))
        for row in session.exec(select(ItemRow).where(*citing)).all():
            sources = [new[ref][1] if ref in new else ref for ref in row.derived_from or ()]
            yield row, {"derived_from": sources}


def _transcripts_without_opening(session: Session, memory: AgentMemory) -> set[int | None]:
    """The id of each undated message in a file also covers the file's first message."""
    lines = select(ItemRow.id, ItemRow.conversation_id, ItemRow.stored_at, HAS_ERASED_TEXT)
    lines = lines.join(ConversationRow, col(ConversationRow.id) == ItemRow.conversation_id)
    lines = lines.where(under(ItemRow, [memory.refs.recall]), ItemRow.origin == "import")
    lines = lines.where(col(ItemRow.uuid).like(HASHED_ID))
    lines = lines.where(col(ConversationRow.name).not_in(("ChatGPT", "Claude")))
    found, batches = set(), set()
    for id, conversation, stored_at, is_edited in session.exec(lines.order_by(_ID)).all():
        if (conversation, stored_at) not in batches:
            batches.add((conversation, stored_at))
            follows_gap = sequence_of(id) > 1 and not session.get(ItemRow, id - 1)
            if is_edited or follows_gap:
                found.add(conversation)
    return found


def _of_memo_ids(session: Session, memory: AgentMemory) -> Iterator[_Change]:
    """A memory that was imported with no id is given a hash of its text."""
    erased = select(MemoVersionRow.memo_id).where(col(MemoVersionRow.text).contains(ERASED))
    mine = select(MemoRow).filter_by(agent_id=memory.agent_id)
    hashed = mine.where(col(MemoRow.uuid).like(HASHED_ID), col(MemoRow.id).in_(erased))
    for memo in session.exec(hashed).all():
        yield memo, {"uuid": id_in_place_of_hash()}


def mark_files_losing_their_paths(plan: Plan) -> None:
    """By the time that hashes are cleared, these files can no longer be found."""
    hashed = (d for d in plan.documents if not (d.digest or ERASED).startswith(ERASED))
    if plan.matcher and (named := [d for d in hashed if plan.matcher.is_in(d.path)]):
        for row, values in _of_these(plan.session, named):
            row.sqlmodel_update(values)


def _of_documents(session: Session, memory: AgentMemory) -> Iterator[_Change]:
    mine = select(DocumentRow).where(col(DocumentRow.scope_id).in_(memory.scopes()))
    hashed = mine.where(~col(DocumentRow.digest).startswith(ERASED))
    return _of_these(session, session.exec(hashed).all())


def _of_these(session: Session, documents: Iterable[DocumentRow]) -> Iterator[_Change]:
    intact = select(func.count()).select_from(ItemRow).where(~HAS_ERASED_TEXT)
    intact = intact.where(~func.coalesce(ItemRow.source, "").contains(ERASED))
    for row in documents:
        if any(
            session.exec(intact.where(_ID.between(first, last))).one() <= last - first
            for first, last in row.runs
        ):
            yield row, {"digest": _in_place_of_digest(row)}


def _of_skills(session: Session, memory: AgentMemory) -> Iterator[_Change]:
    """While a granted folder has the file, its hash tells nothing more."""
    for version in memory.skills.outdated():
        yield session.get_one(SkillRow, version.id), {"based_on": ERASED}


def _of_prompts(session: Session, memory: AgentMemory) -> Iterator[_Change]:
    for state in session.exec(select(ConversationRow).filter_by(agent_id=memory.agent_id)).all():
        if ERASED in state.leaving:  # Its rebuild takes these fingerprints afresh.
            yield state, {"seen": {}}
    mine = select(RebuildRow).where(owned(RebuildRow, memory.agent_id), RebuildRow.setup != "")
    rebuilds, blobs = session.exec(mine).all(), memory.blobs
    texts = {rebuild.system_digest for rebuild in rebuilds}
    edited = {digest for digest in texts if ERASED.encode() in blobs.get(digest)}
    for rebuild in rebuilds:
        if rebuild.system_digest in edited:
            yield rebuild, {"setup": ""}


def _of_blocks(session: Session, memory: AgentMemory) -> Iterator[_Change]:
    core, agent = memory.core, session.get_one(AgentRow, memory.agent_id)
    now = core_mark(memory)["core"]
    for job in session.exec(select(JobRow).filter_by(agent_id=agent.id)).all():
        if job.seen.get("core", now) != now:
            yield job, {"seen": {name: n for name, n in job.seen.items() if name != "core"}}
    labels = {block.label for block in core.blocks()}
    for label, (size, digest) in (agent.applied or {}).get("blocks", {}).items():
        values = [edit.value for edit in core.history(label)] if label in labels else []
        if agent.applied and digest not in (digest_of(v[:size].encode()) for v in values):
            marks = agent.applied["blocks"] | {label: [0, ERASED]}
            yield agent, {"applied": agent.applied | {"blocks": marks}}


def _may_be_digest(key: str | None) -> bool:
    """Programs often make an idempotency key by hashing the request."""
    return bool(_DIGEST.search(_RANDOM_UUID.sub("", key or "")))


def _in_place_of_digest(row: DocumentRow) -> str:
    """While the file is as it was read, ingesting it again must not restore the text."""
    with suppress(OSError):
        if (path := Path(row.path or "")).is_file():
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == row.digest:
                    return file_mark(path)
    return ERASED

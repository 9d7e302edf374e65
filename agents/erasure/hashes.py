"""Clears the hashes against which a guess at an erased text could be tested.

It goes by what is stored and never by the text, so it also clears what older releases left.
"""

import hashlib
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlmodel import Session, col, func, or_, select

from pagefault.agents.memory_layer import key_value
from pagefault.foundation import store_settings
from pagefault.foundation.messages import Message
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.catalog import owned
from pagefault.foundation.tables.chats import ExchangeRow
from pagefault.foundation.tables.documents import DocumentRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.memos import MemoRow, MemoVersionRow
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
from pagefault.memory_tiers.items.item import id_range, sequence_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.scheduler.runs import core_mark

_ID = col(ItemRow.id)
_RANDOM_UUID = re.compile(
    r"(?i)\b[\da-f]{8}(-?)[\da-f]{4}\1[47][\da-f]{3}\1[89ab][\da-f-]{15,16}\b"
)
_DIGEST = re.compile(r"(?i:(?=\d{0,11}[a-f])[\da-f]{12})|(?=[\w+/-]{0,21}[a-z][A-Z])[\w+/-]{22}")


def clear_hashes(memory: AgentMemory) -> bool:
    """Clear those in one agent's rows. Returns whether there were any."""
    with memory.db.write() as session:
        return _Hashes(session, memory).clear()


class _Hashes:
    def __init__(self, session: Session, memory: AgentMemory) -> None:
        self._session = session
        self._memory = memory
        self._agent = session.get_one(AgentRow, memory.agent_id)
        self._in_recall = _ID.between(*id_range(memory.refs.recall))
        self._found = False

    def clear(self) -> bool:
        self._of_chats()
        self._of_item_ids()
        self._of_memo_ids()
        self._of_documents()
        self._of_prompts()
        self._of_blocks()
        # A move to PostgreSQL leaves a fingerprint of the whole store.
        db, cleared = self._memory.db, {"fingerprint": ERASED}
        if store_settings.read(db, "moved") not in (None, cleared):
            store_settings.write(db, "moved", cleared)
            self._found = True
        return self._found

    def _change(self, row: Any, **fields: Any) -> None:
        if any(getattr(row, name) != value for name, value in fields.items()):
            row.sqlmodel_update(fields)
            self._found = True

    def _of_chats(self) -> None:
        session, refs = self._session, self._memory.refs

        def is_whole(request: TurnRow | ExchangeRow) -> bool:
            if isinstance(request, TurnRow) and request.input:
                return ERASED not in Message("user", request.input).text
            return refs.id_of(request.input_ref or "") in self._intact_requests

        keyed = (owned(TurnRow, self._agent.id), col(TurnRow.key).is_not(None))
        for turn in session.exec(select(TurnRow).where(*keyed)).all():
            if not is_whole(turn) and _may_be_digest(turn.key):
                self._change(turn, key=None)
        mine = select(ExchangeRow, TurnRow).filter_by(agent_id=self._agent.id)
        for row, its_turn in session.exec(mine.outerjoin(TurnRow)).all():
            # It covers the whole history as the client told it, with replies that we never stored.
            self._change(row, request_digest=None)
            if not is_whole(its_turn or row) and row.digest != digest_of(b""):
                self._change(row, digest=ERASED, key=None if _may_be_digest(row.key) else row.key)

    @cached_property
    def _intact_requests(self) -> set[int]:
        asked = select(ItemRow.id).where(self._in_recall, ItemRow.role == "user")
        return set(self._session.exec(asked.where(~HAS_ERASED_TEXT)))

    def _of_item_ids(self) -> None:
        """Imports, clients' system prompts and a LangGraph store's values are found by a hash."""
        session, hashed = self._session, select(ItemRow).where(col(ItemRow.uuid).like(HASHED_ID))
        exposed = or_(
            HAS_ERASED_TEXT,
            col(ItemRow.speaker).contains(ERASED),
            col(ItemRow.conversation_id).in_(self._transcripts_without_opening()),
        )
        by_text = or_(col(ItemRow.origin) == "import", col(ItemRow.role) == "system")
        found = session.exec(hashed.where(self._in_recall, by_text, exposed)).all()
        new = {row.uuid: (row, id_in_place_of_hash()) for row in found}
        for row, id in key_value.under_erased_keys(self._memory):
            new[row.uuid] = row, id
        for row, id in new.values():
            self._change(row, uuid=id)
        for scope in self._memory.scopes() if new else ():
            citing = (_ID.between(*id_range(scope)), col(ItemRow.derived_from).is_not(None))
            for row in session.exec(select(ItemRow).where(*citing)).all():
                sources = [new[ref][1] if ref in new else ref for ref in row.derived_from or ()]
                self._change(row, derived_from=sources)

    def _transcripts_without_opening(self) -> set[int | None]:
        """The id of each undated message in a file also covers the file's first message."""
        lines = select(ItemRow.id, ItemRow.conversation_id, ItemRow.stored_at, HAS_ERASED_TEXT)
        lines = lines.join(ConversationRow, col(ConversationRow.id) == ItemRow.conversation_id)
        lines = lines.where(self._in_recall, ItemRow.origin == "import")
        lines = lines.where(col(ItemRow.uuid).like(HASHED_ID))
        lines = lines.where(col(ConversationRow.name).not_in(("ChatGPT", "Claude")))
        found, batches = set(), set()
        for id, conversation, stored_at, is_edited in self._session.exec(lines.order_by(_ID)).all():
            if (conversation, stored_at) not in batches:
                batches.add((conversation, stored_at))
                follows_gap = sequence_of(id) > 1 and not self._session.get(ItemRow, id - 1)
                if is_edited or follows_gap:
                    found.add(conversation)
        return found

    def _of_memo_ids(self) -> None:
        """A memory that was imported with no id is given a hash of its text."""
        erased = select(MemoVersionRow.memo_id).where(col(MemoVersionRow.text).contains(ERASED))
        mine = select(MemoRow).filter_by(agent_id=self._agent.id)
        hashed = mine.where(col(MemoRow.uuid).like(HASHED_ID), col(MemoRow.id).in_(erased))
        for memo in self._session.exec(hashed).all():
            self._change(memo, uuid=id_in_place_of_hash())

    def _of_documents(self) -> None:
        intact = select(func.count()).select_from(ItemRow).where(~HAS_ERASED_TEXT)
        intact = intact.where(~func.coalesce(ItemRow.source, "").contains(ERASED))
        mine = select(DocumentRow).where(col(DocumentRow.scope_id).in_(self._memory.scopes()))
        for row in self._session.exec(
            mine.where(~col(DocumentRow.digest).startswith(ERASED))
        ).all():
            if any(
                self._session.exec(intact.where(_ID.between(first, last))).one() <= last - first
                for first, last in row.runs
            ):
                self._change(row, digest=_in_place_of_digest(row))

    def _of_prompts(self) -> None:
        session = self._session
        for state in session.exec(select(ConversationRow).filter_by(agent_id=self._agent.id)).all():
            if ERASED in state.leaving:  # Its rebuild takes these fingerprints afresh.
                self._change(state, seen={})
        mine = select(RebuildRow).where(owned(RebuildRow, self._agent.id), RebuildRow.setup != "")
        rebuilds, blobs = session.exec(mine).all(), self._memory.blobs
        texts = {rebuild.system_digest for rebuild in rebuilds}
        edited = {digest for digest in texts if ERASED.encode() in blobs.get(digest)}
        for rebuild in rebuilds:
            if rebuild.system_digest in edited:
                self._change(rebuild, setup="")

    def _of_blocks(self) -> None:
        core, agent = self._memory.core, self._agent
        now = core_mark(self._memory)["core"]
        for job in self._session.exec(select(JobRow).filter_by(agent_id=agent.id)).all():
            if job.seen.get("core", now) != now:
                self._change(job, seen={name: n for name, n in job.seen.items() if name != "core"})
        labels = {block.label for block in core.blocks()}
        for label, (size, digest) in (agent.applied or {}).get("blocks", {}).items():
            values = [edit.value for edit in core.history(label)] if label in labels else []
            if agent.applied and digest not in (digest_of(v[:size].encode()) for v in values):
                marks = agent.applied["blocks"] | {label: [0, ERASED]}
                self._change(agent, applied=agent.applied | {"blocks": marks})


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

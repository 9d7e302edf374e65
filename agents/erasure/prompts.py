"""Erases from the log of an agent's prompts, past and present, and keeps them well formed."""

import re
from typing import Any

from sqlalchemy import delete, update
from sqlalchemy import select as select_columns
from sqlmodel import col, select

from pagefault.agents.erasure.answers import without_arguments
from pagefault.agents.erasure.items import scan
from pagefault.agents.erasure.needle import Scrub, scrubbed
from pagefault.agents.erasure.ownership import owned
from pagefault.agents.erasure.sweep import Sweep
from pagefault.foundation.messages import Image, Message, Part, Reasoning
from pagefault.foundation.tables.agents import AgentRow, BlobRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import ConversationRow, RebuildRow, WindowEntryRow
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.runtime.prompt import render

_BLOCK = re.compile(r'<block label="([^"]*)".*?\n</block>', re.DOTALL)


class Prompts:
    """Those of the agent that forgets, or of one that shares a block or an archive with it."""

    def __init__(self, sweep: Sweep, memory: AgentMemory, counter: TokenCounter) -> None:
        self._sweep = sweep
        self._session = sweep.session
        self._memory = memory
        self._counter = counter
        self._scrub: Scrub = sweep.scrub_copy if memory is sweep.memory else self._in_shared_blocks
        self._images = set(sweep.dropped_images)

    def erase(self) -> int:
        """Returns how many pieces of prompts held something."""
        mine = select_columns(WindowEntryRow).where(owned(WindowEntryRow, self._memory.agent_id))
        changed, reasoned = {}, {}
        for row in self._session.connection().execute(mine):
            if fields := self._cleaned(row):
                changed[row.id] = {"role": row.role, "parts": row.parts} | fields
                self._images |= _digests(row.parts) - _digests(changed[row.id]["parts"])
            elif any(isinstance(part, Reasoning) for part in row.parts):
                reasoned[row.id] = {"role": row.role, "parts": row.parts}
        if count := len(changed) + self._erase_system_texts():
            # Reasoning may be encrypted, so all that could have seen the text must go.
            for id, fields in (reasoned | changed).items():
                self._store(id, fields)
        self._delete_images()
        return count

    def renew(self) -> None:
        """Have every conversation rebuild its prompt, and from no process's cache."""
        self._session.get_one(AgentRow, self._memory.agent_id).erasures += 1
        mine = select(ConversationRow).filter_by(agent_id=self._memory.agent_id)
        for state in self._session.exec(mine).all():
            state.pins = [pin for pin in state.pins if not self._is_removed(pin[0])]
            state.leaving = [*state.leaving, ERASED]

    def _cleaned(self, row: Any) -> dict[str, Any]:
        sweep, refs = self._sweep, self._memory.refs
        message, id = Message(row.role, row.parts), refs.id_of(row.ref or "")
        if id in sweep.removed or id in sweep.emptied:
            return _blank(message) | {
                "kind": "stub",
                "ref": None if id in sweep.removed else row.ref,
            }
        if row.kind in ("recalled", "pin", "summary"):
            shown = sweep.cited(message.text, refs) | set(map(refs.id_of, row.shows))
            if any(map(sweep.has_touched, shown)):
                return _blank(message)
        fields = {"parts": row.parts, "outside_sources": row.outside_sources}
        clean = dict(fields)
        if id in sweep.edited or not id or (row.role == "tool" and sweep.existed(id)):
            clean = {name: scrubbed(value, self._scrub) for name, value in fields.items()}
        if id in sweep.emptied_calls:
            clean["parts"] = without_arguments(clean["parts"])
        if id in sweep.edited and not _digests(sweep.edited[id].parts):
            clean["parts"] = tuple(p for p in clean["parts"] if not isinstance(p, Image))
        thoughts = [part.payload for part in row.parts if isinstance(part, Reasoning)]
        return clean if clean != fields or scrubbed(thoughts, self._scrub) != thoughts else {}

    def _store(self, id: int, fields: dict[str, Any]) -> None:
        parts = tuple(part for part in fields["parts"] if not isinstance(part, Reasoning))
        tokens = self._counter.message(Message(fields["role"], parts))
        changed = (
            update(WindowEntryRow)
            .filter_by(id=id)
            .values(fields | {"parts": parts, "tokens": tokens})
        )
        self._session.connection().execute(changed)

    def _erase_system_texts(self) -> int:
        blobs, count = self._memory.blobs, 0
        mine = select(RebuildRow).where(owned(RebuildRow, self._memory.agent_id))
        replaced: dict[str, str] = {}
        for rebuild in self._session.exec(mine).all():
            if (digest := rebuild.system_digest) not in replaced:
                text = blobs.get(digest).decode()
                clean = self._scrub(text)
                replaced[digest] = digest if clean == text else blobs.put(clean.encode())
                count += clean != text
            rebuild.system_digest = replaced[digest]
        self._delete_blobs(replaced.keys() - replaced.values())
        return count

    def _delete_images(self) -> None:
        """One picture may have been sent twice, and stays while anything shows it."""
        if not self._images:
            return
        agent_id = self._memory.agent_id
        holders = [
            *self._session.exec(
                select(WindowEntryRow.parts).where(owned(WindowEntryRow, agent_id))
            ),
            *self._session.exec(select(TurnRow.input).where(owned(TurnRow, agent_id))),
        ]
        with_parts = scan(self._sweep, self._memory.refs.recall, col(ItemRow.parts).is_not(None))
        holders += [row.parts for row in with_parts]
        self._delete_blobs(self._images.difference(*map(_digests, holders)))

    def _delete_blobs(self, digests: set[str]) -> None:
        for digest in digests:
            mine = {"agent_id": self._memory.agent_id, "digest": digest}
            self._session.exec(delete(BlobRow).filter_by(**mine))

    def _in_shared_blocks(self, text: str) -> str:
        labels = {block.label for block in self._sweep.changed_blocks}
        return _BLOCK.sub(lambda b: self._sweep.scrub_copy(b[0]) if b[1] in labels else b[0], text)

    def _is_removed(self, ref: str) -> bool:
        return self._memory.refs.id_of(ref) in self._sweep.removed


def _blank(message: Message) -> dict[str, Any]:
    return {"parts": render.stub(message, ERASED).parts, "shows": [], "outside_sources": None}


def _digests(parts: tuple[Part, ...] | None) -> set[str]:
    return {part.digest for part in parts or () if isinstance(part, Image)}

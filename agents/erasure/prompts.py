"""Erases from an agent's prompts, past and present, and keeps them well formed.

A summary may retell what was erased in any words, so it cannot be edited. The erasure falls back
on the last one that never saw it, and queued work has the model add what came after.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from sqlmodel import col, select

from pagefault.agents.erasure.items import images_in, without_arguments
from pagefault.agents.erasure.matching import redacted, redacted_except
from pagefault.agents.erasure.plan import Plan, quoted_refs
from pagefault.agents.erasure.survey import Shown, ids_of, rows_of
from pagefault.foundation.messages import Image, Message, Part, Reasoning, Role
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.catalog import owned
from pagefault.foundation.tables.memory import AgentBlockRow, ItemRow, RevisionRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.foundation.tables.working import ConversationRow, WindowEntryRow
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF
from pagefault.memory_tiers.items.erased import ERASED, ERASED_SUMMARY
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.skills import PREFIX
from pagefault.memory_tiers.working.memory import PromptHistory
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.runtime.prompt import render
from pagefault.runtime.resummarizing import last_intact

_QUOTING = ("recalled", "pin", "summary", "notice")
_NEVER_RULED_OUT = ("format", "task_note", "notice")
_COLUMNS = ("id", "turn_id", "ref", "role", "kind", "parts", "shows", "quotes", "outside_sources")


class Prompts:
    """Those of the agent that forgets, or of one that shares a block or an archive with it."""

    def __init__(self, plan: Plan, memory: AgentMemory, counter: TokenCounter) -> None:
        self._plan = plan
        self._session = plan.session
        self._memory = memory
        self._counter = counter
        self._history = PromptHistory(memory.db, memory.blobs, memory.agent_id)
        self._is_sharer = memory is not plan.memory

    def survey(self) -> None:
        """Note what it would take for `erase` to change each entry."""
        plan = self._plan
        for row in rows_of(self._memory.db, WindowEntryRow, self._entry_ids(), *_COLUMNS):
            id, turn_id, ref, role, *rest = row
            plan.survey.steps[id] = plan.step_of(turn_id, ref, role)
            if shown := self._shown(ref, role, *rest):
                plan.survey.entries[id] = shown

    def erase(self) -> int:
        """Returns how many pieces of prompts held something."""
        changed, reasoned, images = {}, {}, set(self._plan.dropped_images)
        ids = self._entry_ids().difference(self._ruled_out())
        for row in rows_of(self._memory.db, WindowEntryRow, ids, *_COLUMNS):
            if fields := self._cleaned(row):
                changed[row.id] = row.role, fields
                images |= images_in(row.parts) - images_in(fields["parts"])
            elif any(isinstance(part, Reasoning) for part in row.parts):
                reasoned[row.id] = row.role, {"parts": row.parts}
        if count := len(changed) + self._history.rewrite_system_texts(self._redact):
            # Reasoning may be encrypted, so all that could have seen the text must go.
            for id, (role, fields) in (reasoned | changed).items():
                parts = tuple(part for part in fields["parts"] if not isinstance(part, Reasoning))
                tokens = self._counter.message(Message(role, parts))
                self._history.rewrite_entry(id, **fields | {"parts": parts, "tokens": tokens})
        if images:  # One picture may have been sent twice, and stays while anything shows it.
            self._memory.blobs.delete(images - self._images_in_use())
        return count

    def rebuild_all(self) -> None:
        refs, removed = self._memory.refs, self._plan.removed
        self._history.rebuild_all(lambda ref: refs.id_of(ref) in removed or self._names_lost(ref))

    def fall_back_on_earlier_summaries(self) -> Iterator[int]:
        """Yields the conversations whose summary must be written again."""
        for state in self._conversations():
            current = self._memory.find(state.summary_ref) if state.summary_ref else None
            if current and current.id in self._plan.emptied:
                if intact := last_intact(self._memory, current)[0]:
                    current.text = f"{intact.text}\n{ERASED_SUMMARY}"
                    current.outside_sources = intact.outside_sources
                yield state.id

    def _entry_ids(self) -> set[int]:
        return ids_of(self._memory.db, WindowEntryRow, owned(WindowEntryRow, self._memory.agent_id))

    def _shown(
        self,
        ref: str | None,
        role: Role,
        kind: str,
        parts: tuple[Part, ...],
        shows: list[str],
        quotes: list[str] | None,
        outside_sources: list[str] | None,
    ) -> Shown | None:
        """None if there is more to the entry than its items and lines."""
        refs, matcher = self._memory.refs, self._plan.matcher
        if kind in _NEVER_RULED_OUT or Reasoning in map(type, parts):
            return None
        if quotes or kind in _QUOTING:
            shows = [*shows, *quoted_refs(quotes, Message(role, parts).text)]
        if shows and any(r.startswith(PREFIX) or DOCUMENT_REF.fullmatch(r) for r in shows):
            return None
        id, texts = refs.id_of(ref or ""), list[str]()

        def note(text: str) -> str:
            texts.append(text)
            return text

        if not id or role == "tool":
            redacted((parts, outside_sources), note)
            if matcher and any(map(matcher.is_in_excerpt, texts)):
                return None
        lines = "\n".join(texts).split("\n") if texts else ()
        return Shown((id, *map(refs.id_of, shows)), tuple(map(hash, lines)))

    def _ruled_out(self) -> Iterator[int]:
        plan = self._plan
        changed, gone = {*plan.removed, *plan.edited}, set(map(hash, plan.removed_lines))
        for id, (items, lines) in () if self._is_sharer else plan.surveyed.entries.items():
            if changed.isdisjoint(items) and gone.isdisjoint(lines):
                yield id

    def _cleaned(self, row: Any) -> dict[str, Any]:
        """An entry's new values, or none if it holds nothing that is erased. It is not asked about
        those that are ruled out, so `_shown` must know of every reason for a change."""
        plan, refs = self._plan, self._memory.refs
        message, id = Message(row.role, row.parts), refs.id_of(row.ref or "")
        if id in plan.removed or id in plan.emptied:
            return _blank(message) | {
                "kind": "stub",
                "ref": None if id in plan.removed else row.ref,
            }
        if any(map(self._names_lost, row.shows)):
            return _blank(message)
        if row.kind == "format" and row.turn_id in self._turns_that_lose:
            return _blank(message)  # A rejected answer has no item of its own to be erased by.
        if row.quotes or row.kind in _QUOTING:
            quoted = plan.quoted(row.quotes, message.text, refs) | set(map(refs.id_of, row.shows))
            if any(map(plan.has_changed, quoted)):
                return _blank(message)
        if self._is_sharer and row.kind != "notice":
            return {}  # No other entry shows a block.
        fields = {"parts": row.parts, "outside_sources": row.outside_sources}
        clean = dict(fields)
        if row.kind in ("task_note", "notice") and not self._is_sharer:
            clean["parts"] = redacted(row.parts, self._without_task_notes)
        if id in plan.edited or not id or (row.role == "tool" and plan.had_item(id)):
            clean = {name: redacted(value, self._redact) for name, value in clean.items()}
        if id in plan.emptied_calls:
            clean["parts"] = without_arguments(clean["parts"])
        if id in plan.edited and images_in(plan.parts_before[id]) - images_in(
            plan.edited[id].parts
        ):
            clean["parts"] = tuple(p for p in clean["parts"] if not isinstance(p, Image))
        thoughts = [part.payload for part in row.parts if isinstance(part, Reasoning)]
        return clean if clean != fields or redacted(thoughts, self._redact) != thoughts else {}

    def _names_lost(self, ref: str) -> bool:
        """Unlike other refs, a skill's holds words: its name, and perhaps the path of a file."""
        if self._is_sharer or not ref.startswith(PREFIX):
            return False
        name, matcher = ref.removeprefix(PREFIX), self._plan.matcher
        if self._plan.target.text and matcher and matcher.is_in(name):
            return True
        return self._skills_left is not None and name.partition("/")[0] not in self._skills_left

    @cached_property
    def _skills_left(self) -> set[str] | None:
        """None unless a skill has lost a version."""
        lost = any(row.kind == "skill" for row in self._plan.removed.values())
        return set(self._memory.skills.listed()) if lost else None

    def _redact(self, text: str) -> str:
        """Cleans text that the runtime put together, which may hold excerpts and block lines."""
        if not self._is_sharer:
            return self._redact_all(text)
        if (own := self._own_lines) is None:
            return text
        return redacted_except(text, own.__contains__, self._redact_all)

    def _redact_all(self, text: str) -> str:
        removed, matcher = self._plan.removed_lines, self._plan.matcher
        if removed:
            text = "\n".join(line for line in text.split("\n") if line not in removed)
        return matcher.erase_from_excerpt(text) if matcher else text

    def _without_task_notes(self, text: str) -> str:
        """A note that is gone is among the lost arguments, and was shown on lines of its own."""
        padded = f"\n{text}\n"
        for note in sorted(self._plan.lost_arguments, key=len, reverse=True):
            padded = padded.replace(f"\n{note}\n", f"\n{ERASED}\n")
        return padded[1:-1]

    @cached_property
    def _turns_that_lose(self) -> set[int]:
        return {step.turn_id for step in self._plan.steps if step.item in self._plan.removed}

    @cached_property
    def _own_lines(self) -> set[str] | None:
        """A sharer's own lines, which stay. None if none of its blocks has changed."""
        session, agent_id = self._session, self._memory.agent_id
        held = set(session.exec(select(AgentBlockRow.block_id).filter_by(agent_id=agent_id)))
        if (own := held - {block.id for block in self._plan.changed_blocks}) == held:
            return None
        texts = [
            *session.exec(select(RevisionRow.value).where(col(RevisionRow.block_id).in_(own))),
            session.get_one(AgentRow, agent_id).settings.get("instructions", ""),
            *(state.task_note for state in self._conversations()),
        ]
        return {line for text in texts for line in text.split("\n")} - self._plan.history_before

    def _conversations(self) -> list[ConversationRow]:
        mine = select(ConversationRow).filter_by(agent_id=self._memory.agent_id)
        return list(self._session.exec(mine))

    def _images_in_use(self) -> set[str]:
        session, agent_id = self._session, self._memory.agent_id
        items = self._plan.items(self._memory.refs.recall, col(ItemRow.parts).is_not(None))
        holders = [
            *session.exec(select(WindowEntryRow.parts).where(owned(WindowEntryRow, agent_id))),
            *session.exec(select(TurnRow.input).where(owned(TurnRow, agent_id))),
            *(row.parts for row in items),
        ]
        return {digest for parts in holders for digest in images_in(parts)}


def _blank(message: Message) -> dict[str, Any]:
    parts = render.stub(message, ERASED).parts
    return {"parts": parts, "shows": [], "quotes": None, "outside_sources": None}

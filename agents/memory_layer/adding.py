"""Turns messages into memories."""

import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from pagefault.agents.manager import AgentManager
from pagefault.agents.memory_layer.arguments import Scope
from pagefault.agents.memory_layer.memos import Memos, Result, new_memo, new_note
from pagefault.foundation import lanes
from pagefault.foundation.database import Database
from pagefault.foundation.messages import Origin
from pagefault.foundation.tables.agents import AgentRow
from pagefault.memory_tiers.archival.knowledge.facts import Learned
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.model import UnusableAnswerError

_logger = logging.getLogger("pagefault")

_ORIGINS: dict[str, Origin] = {"assistant": "assistant", "tool": "tool"}


class Adder:
    """`fields` are what each memory of a call gets, such as its metadata."""

    def __init__(
        self,
        db: Database,
        memos: Memos,
        manager: AgentManager,
        memory_of: Callable[[int], AgentMemory],
        extract: Callable[[AgentRow, Sequence[str]], Learned],
        settings: Mapping[str, Any],
    ) -> None:
        self._db = db
        self._memos = memos
        self._manager = manager
        self._memory_of = memory_of
        self._extract = extract
        self._settings = settings
        self._configured: set[int] = set()

    def keep(
        self, scope: Scope, messages: list[Result], when: datetime, fields: Result
    ) -> list[Result]:
        """Each message becomes a memory as it is."""
        notes = [
            (
                new_memo(scope, when, role=each["role"], speaker=each["name"], **fields),
                new_note(each["content"], when, origin=_ORIGINS.get(each["role"], "user")),
            )
            for each in messages
        ]
        self._memos.add(self._memos.holder(scope, self._settings), notes)
        return [
            {"id": m.uuid, "memory": n.text, "event": "ADD", "actor_id": m.speaker, "role": m.role}
            for m, n in notes
        ]

    def infer(
        self, scope: Scope, messages: list[Result], when: datetime, fields: Result
    ) -> list[Result]:
        """The messages go to recall memory, and the facts that they state become memories."""
        holder = self._configured_holder(scope)
        dated = [each | {"created_at": when} for each in messages]
        stored = self._memory_of(holder.id).recall.add(dated, conversation=scope.run_id or MAIN)
        try:
            learned = self._extract(holder, [message.ref for message in stored])
        except UnusableAnswerError as error:
            if holder.settings.get("never_learn"):  # Only the model could leave those topics out.
                raise
            # As in Mem0, one bad answer does not end the caller's chat.
            _logger.warning("No facts were drawn, so the user's words are kept whole. %s", error)
            own = [each for each in messages if each["role"] == "user" and each["content"].strip()]
            return self.keep(scope, own, when, fields)
        fields = fields | {"agent_id": holder.id}
        with self._db.write_in(lanes.agent(holder.id)):
            return [
                change
                for fact in (*learned.confirmed, *learned.added)
                for change in self._memos.adopt(fact, new_memo(scope, when, **fields))
            ]

    def _configured_holder(self, scope: Scope) -> AgentRow:
        """An agent that an earlier program made takes this one's model before it is asked."""
        holder = self._memos.holder(scope, self._settings)
        if holder.id in self._configured:
            return holder
        self._manager.update(holder.id, None, None, self._settings)
        self._configured.add(holder.id)
        return self._memos.holder(scope, self._settings)

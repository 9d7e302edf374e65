"""Why a model saw what it saw: what brought each recalled item, and why the system text of a past
request differs from core memory."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pagefault.agents.agent import Agent
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.work import ModelCallRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.core.blocks import Block, Blocks
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.prompt import render
from pagefault.runtime.spending.ledger import Ledger
from pagefault.runtime.turns.inbox import Inbox, message_of_turn

_EXCERPT_CHARS = 240


@dataclass(frozen=True)
class Recollection:
    ref: str
    label: str
    text: str | None
    """How it begins. None if it has been removed since."""
    words: list[str]
    """Those of the message that it has too."""
    similarity: float | None
    """The cosine between its vector and the message's, if they were compared."""
    later_than: str | None = None
    """The recalled item that it may change, and came along with."""
    linked_from: str | None = None
    """The item from which a link led to it."""
    linked_by: str | None = None
    """The name that the two share."""


@dataclass(frozen=True)
class Step:
    number: int
    model: str
    outcome: str
    """answered, failed, or unconfirmed if it is under way or was cut short."""
    sent_at: datetime


@dataclass(frozen=True)
class EditedBlock:
    label: str
    value: str
    edited: str
    """Either "before" the request, which then shows the edit further down, or "after" it."""


@dataclass(frozen=True)
class CoreEdits:
    frozen_at: datetime
    """When the request's system text was written."""
    blocks: list[EditedBlock]


@dataclass(eq=False, repr=False)
class Explanations:
    _inbox: Inbox
    _ledger: Ledger
    _blocks: Blocks

    def recalled(self, agent: Agent, turn_id: str) -> list[Recollection]:
        memory = agent.memory()
        turn = self._inbox.find(agent.row_id, turn_id)
        said = message_of_turn(memory, turn).text
        # An erasure has moved the words from their places.
        said = "" if ERASED in said else said
        return [_recollection(memory, reason, said) for reason in turn.recalled or ()]

    def steps(self, agent: Agent, turn_id: str) -> list[Step]:
        calls = enumerate(self._calls(agent, turn_id), 1)
        return [Step(number, call.model, call.outcome, call.created_at) for number, call in calls]

    def core_edits(self, agent: Agent, turn_id: str, step: int) -> CoreEdits:
        """The blocks whose text is not the one in that request's system text."""
        system = agent.turns.context(turn_id, step).system
        call, edited = self._calls(agent, turn_id)[step - 1], []
        for block in agent.core.blocks():
            then = self._blocks.value_at(block.id, call.created_at)
            if then is not None and not _holds(system, replace(block, value=then)):
                edited.append(EditedBlock(block.label, then, "before"))
            if then != block.value:
                edited.append(EditedBlock(block.label, block.value, "after"))
        return CoreEdits(agent.memory().conversations.rebuilt_at(call.rebuild_id or 0), edited)

    def _calls(self, agent: Agent, turn_id: str) -> list[ModelCallRow]:
        turn = self._inbox.answering(self._inbox.find(agent.row_id, turn_id))
        return self._ledger.steps_of(turn.id)


def _holds(system: str, block: Block) -> bool:
    """By label and value alone. Its description and limit have no history."""
    heading, _, body = render.block(block).partition("\n")
    label = heading[: heading.index('"', len('<block label="')) + 1]
    return any(rest.partition("\n")[2].startswith(body) for rest in system.split(label)[1:])


def _recollection(memory: AgentMemory, reason: dict[str, Any], said: str) -> Recollection:
    try:
        item = memory.refs.item(memory.find(reason["ref"]))
    except NotFoundError:
        return Recollection(reason["ref"], "", None, [], None)
    # Which words it shared would tell what was erased from it.
    is_whole = ERASED not in item.text
    places = reason.get("words", ()) if said and is_whole else ()
    name = item.text[slice(*reason.get("linked_by", (0, 0)))] if is_whole else ""
    return Recollection(
        item.ref,
        item.label,
        one_line(item.text, _EXCERPT_CHARS),
        [said[start:end] for start, end in places],
        reason.get("similarity"),
        reason.get("later_than"),
        reason.get("linked_from"),
        name or None,
    )

"""Follows what was erased from a message into the steps that answered it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlmodel import col

from pagefault.agents.erasure.items import scan
from pagefault.agents.erasure.sweep import Sweep
from pagefault.foundation.messages import Message, Part, ToolCall
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import thread_of
from pagefault.runtime.prompt.request import arguments_of


def follow(sweep: Sweep) -> None:
    """An answer may retell its request in any words, so it goes whole with that. If the request
    was only edited, what goes is the replies and arguments that use a word it has lost."""
    touched = sweep.removed | sweep.edited
    requests = {id: row for id, row in touched.items() if row.role == "user"}
    for request, id in _answers(sweep, requests) if requests else ():
        if id in sweep.removed or not (row := sweep.session.get(ItemRow, id)):
            continue
        if request in sweep.removed:
            sweep.remove(id)
        elif row.role != "assistant":
            continue
        elif lost := {text for text in _arguments(row) if sweep.has_lost(request, text)}:
            sweep.lost_arguments |= lost
            sweep.emptied_calls.add(id)
            sweep.edit(id).parts = without_arguments(row.parts or ())
        elif not row.parts and sweep.has_lost(request, row.text):
            sweep.remove(id)
    for row in sweep.removed.values():
        sweep.lost_arguments |= _arguments(row)


def without_arguments(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    return tuple(replace(p, arguments="{}") if isinstance(p, ToolCall) else p for p in parts)


def _answers(sweep: Sweep, requests: dict[int, ItemRow]) -> list[tuple[int, int]]:
    """Each request with a step that answered it. One that was regenerated has several turns."""
    found, by_turn = [], defaultdict(list)
    for step in sweep.steps:
        by_turn[step.turn_id].append(step)
    for steps in by_turn.values():
        if asked := next((s.item for s in steps if s.role == "user" and s.item in requests), None):
            found += [(asked, s.item) for s in steps if s.role != "user"]
    imported = requests.keys() - {request for request, _ in found}
    return [*found, *_following(sweep, {id: requests[id] for id in imported})]


def _following(sweep: Sweep, requests: dict[int, ItemRow]) -> Iterator[tuple[int, int]]:
    """A chat that was imported has no turns. There, a request is answered until the next one."""
    if not requests:
        return
    of_turns = {step.item for step in sweep.steps}
    last = max(requests)
    open_in: dict[tuple[int | None, str], int] = {}
    later = (col(ItemRow.id) >= min(requests), col(ItemRow.kind) == "message")
    for row in scan(sweep, sweep.memory.refs.recall, *later):
        if row.role == "user":
            open_in.pop(_thread(row), None)
            if row.id in requests:
                open_in[_thread(row)] = row.id
        elif not open_in and row.id > last:
            return
        elif (request := open_in.get(_thread(row))) and row.id not in of_turns:
            is_step = row.role == "tool" or (row.role == "assistant" and row.origin != "runtime")
            if is_step and sweep.existed(row.id):
                yield request, row.id


def _thread(row: Any) -> tuple[int | None, str]:
    return row.conversation_id, thread_of(row)


def _arguments(row: ItemRow) -> set[str]:
    calls = Message("assistant", row.parts or ()).calls
    given = (arguments_of(call) or {"unreadable": call.arguments} for call in calls)
    return {str(value) for arguments in given for value in arguments.values()} - {"", "{}"}

"""Follows what was erased into the items that were made from it, or that show it."""

from typing import Any

from sqlmodel import col, or_, select

from pagefault.agents.erasure.items import scan
from pagefault.agents.erasure.summaries import VOID_SUMMARY
from pagefault.agents.erasure.sweep import Sweep
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.items.item import Refs, scope_of
from pagefault.memory_tiers.memory import AgentMemory

_DEPENDS = or_(col(ItemRow.derived_from).is_not(None), col(ItemRow.origin) == "runtime")


def follow(sweep: Sweep, memory: AgentMemory) -> None:
    """For an agent that only shares memory with the one that forgets, just copies are followed."""
    if memory is sweep.memory:
        rows = [row for scope in sweep.scopes for row in scan(sweep, scope, _DEPENDS)]
    else:
        rows = list(scan(sweep, memory.refs.recall, col(ItemRow.origin) == "runtime"))
    waiting = [(row, _sources(sweep, row, memory.refs)) for row in rows]
    # An item that goes may take others with it, so look again until none does.
    while True:
        staying = [(row, ids) for row, ids in waiting if not _goes_too(sweep, row, ids)]
        if len(staying) == len(waiting):
            break
        waiting = staying
    for row in rows:
        if row.id in sweep.emptied:
            text = VOID_SUMMARY if row.kind == "summary" else ERASED
            sweep.edit(row.id).sqlmodel_update({"text": text, "outside_sources": None})


def follow_removed_lines(sweep: Sweep) -> None:
    """A failed edit lists a block's lines, and the reminder tool repeats its prompts."""
    endings = tuple(f" {line}" for line in sweep.removed_lines)
    results = (col(ItemRow.role) == "tool", col(ItemRow.origin) == "runtime")
    for row in scan(sweep, sweep.memory.refs.recall, *results):
        if row.id not in sweep.removed and any(x.endswith(endings) for x in row.text.split("\n")):
            sweep.emptied.add(sweep.edit(row.id).id)
    follow(sweep, sweep.memory)


def _sources(sweep: Sweep, row: Any, refs: Refs) -> set[int]:
    if row.role == "tool" and row.origin == "runtime":
        return sweep.cited(row.text, refs)
    named = {ref: refs.id_of(ref) for ref in row.derived_from or ()}
    # In a shared archive "m12" may be any agent's message. "a7.3" and a UUID mean the same to all.
    own = scope_of(row.id) in (refs.recall, refs.archive)
    ids = {id for ref, id in named.items() if id and (own or "." in ref)}
    if uuids := [ref for ref, id in named.items() if not id]:
        ids.update(sweep.session.exec(select(ItemRow.id).where(col(ItemRow.uuid).in_(uuids))))
    return ids


def _goes_too(sweep: Sweep, row: Any, sources: set[int]) -> bool:
    """Marks the item as gone if its sources call for that. Returns whether it is."""
    if row.id in sweep.removed or row.id in sweep.emptied:
        return True
    if not (touched := [id for id in sources if sweep.has_touched(id)]):
        return False
    if row.kind == "summary" or (row.role, row.origin) == ("tool", "runtime"):
        sweep.emptied.add(sweep.edit(row.id).id)
    elif not all(sweep.existed(id) or id in touched for id in sources):
        return False  # It also rests on what was said after the erasure was asked for.
    elif row.kind == "episode" or any(sweep.has_lost(id, row.text) for id in touched):
        sweep.remove(row.id)
    else:
        return False
    return True

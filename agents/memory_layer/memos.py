"""Writes the layer's memories. Each is an archival item of the agent that stands for its user."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, func, or_, select

from pagefault.agents.memory_layer import outdating, results
from pagefault.agents.memory_layer.arguments import CallError, Scope
from pagefault.agents.memory_layer.filters import Filter
from pagefault.agents.memory_layer.results import Result
from pagefault.agents.wiring import Wiring
from pagefault.foundation import lanes
from pagefault.foundation.messages import Origin
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.knowledge import FactRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.memos import MemoRow, MemoVersionRow
from pagefault.foundation.text import checked_text, storable
from pagefault.memory_tiers.archival.knowledge.facts import Fact
from pagefault.memory_tiers.archival.memory import remove_items
from pagefault.memory_tiers.items.erased import REPLACED_ID

_PREFIXES = {"user_id": "memory:", "agent_id": "memory-agent:", "run_id": "memory-run:"}
"""How the names of the layer's agents begin, so that no id can name a program's own agent."""
_OF_THE_LAYER = re.compile(r"(memory(?:-agent|-run)?)(?:_\d+)?(:.*)", re.DOTALL)
"""Also matches the copy that an import makes where the name is taken, such as memory_2:sam."""

_LIVE = select(MemoRow).where(col(MemoRow.item_id).is_not(None))
_STATEMENT = (col(ItemRow.kind) == "note") & (
    func.length(ItemRow.text) <= outdating.LONGEST_STATEMENT
)
_BY_UUID = select(MemoRow).filter_by(uuid=bindparam("uuid"))


def new_memo(scope: Scope, when: datetime, **fields: Any) -> MemoRow:
    fields = {"created_at": when, "updated_at": when, **fields}
    return MemoRow(for_user=scope.user_id, for_agent=scope.agent_id, for_run=scope.run_id, **fields)


def new_note(text: str, when: datetime, origin: Origin = "user", **fields: Any) -> ItemRow:
    if not (text := checked_text("A memory", text)).strip():
        raise CallError("The memory is empty. Give it some text.")
    return ItemRow(kind="note", text=text, said_at=when, origin=origin, **fields)


def stands_for(agent_name: str) -> str | None:
    """The name of the layer's agent that this is, or is a copy of."""
    found = _OF_THE_LAYER.fullmatch(agent_name)
    return found[1] + found[2] if found else None


class Memos:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._db, self._log = wiring.db, wiring.log

    def holder(self, scope: Scope, settings: Mapping[str, Any]) -> AgentRow:
        """The agent that gets a scope's new memories, created if need be."""
        return self._wiring.manager.find_or_create(_holder_name(scope), settings)

    def holders(self, scope: Scope) -> list[AgentRow]:
        """Every agent that has memories of a scope, or stands for its owner."""
        name = _holder_name(scope)
        holding = select(MemoRow.agent_id).where(Filter.of(scope).narrowed)
        alike = col(AgentRow.name).endswith(name[name.index(":") :], autoescape=True)
        with self._db.read() as session:
            ids = set(session.exec(holding))
            rows = session.exec(select(AgentRow).where(or_(col(AgentRow.id).in_(holding), alike)))
            return [row for row in rows if row.id in ids or stands_for(row.name) == name]

    def find(self, memory_id: object) -> MemoRow | None:
        """Deleted ones too."""
        return self._db.first(_BY_UUID, uuid=storable(str(memory_id)))

    def with_replaced_ids(self, agent_id: int) -> list[tuple[MemoRow, str]]:
        """The memories, with their texts, whose id was a hash until an erasure replaced it."""
        mine = select(MemoRow, ItemRow.text).join(ItemRow).where(MemoRow.agent_id == agent_id)
        with self._db.read() as session:
            return list(session.exec(mine.where(col(MemoRow.uuid).like(REPLACED_ID))))

    def add(self, holder: AgentRow, notes: Sequence[tuple[MemoRow, ItemRow]]) -> None:
        with self._db.write_in(lanes.agent(holder.id)) as session:
            for memo, _ in notes:
                memo.agent_id = holder.id
            self._log.append(holder.archive_id, [note for _, note in notes])
            self._point(session, notes)

    def adopt(self, fact: Fact, memo: MemoRow) -> list[Result]:
        """Make a fact a memory of the memo's scope, in the place of those that it superseded."""
        scope = Scope(memo.for_user, memo.for_agent, memo.for_run)
        mine = select(MemoRow, ItemRow).join(ItemRow).where(Filter.of(scope).narrowed)
        with self._db.write() as session:
            item = session.exec(select(ItemRow).filter_by(uuid=fact.id)).first()
            if not item or fact.superseded_by:
                return []
            now = self._log.clock.now()
            line = mine.where(col(ItemRow.id).in_(_with_predecessors(session, item.id)))
            found = [*session.exec(line.order_by(col(MemoRow.id)))]
            if outdating.replaces_others(fact, now):
                notes = session.exec(mine.where(_STATEMENT, ItemRow.said_at <= fact.created_at))
                found += [(old, row) for old, row in notes if outdating.outdates(fact, row.text)]
            known = [(old, row) for old, row in found if not old.expires_at or old.expires_at > now]
            if not known:
                self._point(session, [(memo, item)])
                return [{"id": memo.uuid, "memory": item.text, "event": "ADD"}]
            outdated = [(old, row) for old, row in known if row.id != item.id]
            for old, _ in outdated:
                old.details = (old.details or {}) | (memo.details or {}) or None
                old.updated_at, old.expires_at = memo.updated_at, memo.expires_at
            self._point(session, [(old, item) for old, _ in outdated])
            change = {"memory": item.text, "event": "UPDATE"}
            done = [{"id": m.uuid, **change, "previous_memory": row.text} for m, row in outdated]
            if notes_gone := [row for _, row in outdated if row.kind == "note"]:
                self._drop_unused(session, notes_gone)
            return done

    def revise(self, memo: MemoRow, text: str | None) -> None:
        """Call it in the write that found the memo. New text is a new item, with its own vector."""
        with self._db.write() as session:
            memo.updated_at = self._log.clock.now()
            item = old = session.get_one(ItemRow, memo.item_id)
            if text is not None and text != old.text:
                item = new_note(text, memo.updated_at, tags=old.tags)
                self._log.append(session.get_one(AgentRow, memo.agent_id).archive_id, [item])
            self._point(session, [(memo, item)])
            self._drop_unused(session, [old])

    def delete(self, memos: Sequence[MemoRow]) -> None:
        """Call it in the write that found the memos. Their histories stay."""
        with self._db.write() as session:
            now = self._log.clock.now()
            items = {memo.item_id: session.get_one(ItemRow, memo.item_id) for memo in memos}
            for memo in memos:
                memo.item_id, memo.details, memo.updated_at = None, None, now
                session.add(MemoVersionRow(memo_id=memo.id, created_at=now))
            self._drop_unused(session, list(items.values()))

    def delete_all(self, scope: Scope) -> None:
        with self._db.write() as session:
            self.delete(session.exec(_LIVE.where(Filter.of(scope).narrowed)).all())

    def clear(self) -> None:
        """Every memory, with its history."""
        with self._db.write() as session:
            self.delete(session.exec(_LIVE).all())
            session.exec(delete(MemoRow))

    def history(self, memo: MemoRow) -> list[Result]:
        versions = select(MemoVersionRow).filter_by(memo_id=memo.id)
        with self._db.read() as session:
            in_order = session.exec(versions.order_by(col(MemoVersionRow.id))).all()
            return results.history(memo, in_order)

    def _point(self, session: Session, pairs: Sequence[tuple[MemoRow, ItemRow]]) -> None:
        for memo, item in pairs:
            memo.item_id = item.id
            session.add(memo)
        session.flush()
        session.add_all(
            MemoVersionRow(
                memo_id=memo.id,
                text=item.text,
                source=item.source,
                derived_from=item.derived_from,
                created_at=memo.updated_at,
            )
            for memo, item in pairs
        )

    def _drop_unused(self, session: Session, items: Sequence[ItemRow]) -> None:
        """With the facts that they superseded, which would otherwise hold again."""

        def is_unused(id: int) -> bool:
            return not session.exec(select(MemoRow.id).filter_by(item_id=id).limit(1)).first()

        ids = {item.id for item in items if is_unused(item.id)}
        for fact_id in [item.id for item in items if item.id in ids and item.kind == "fact"]:
            ids.update(filter(is_unused, _with_predecessors(session, fact_id)))
        unused = [session.get_one(ItemRow, id) for id in sorted(ids)]
        remove_items(self._log, unused)


def _holder_name(scope: Scope) -> str:
    ((name, id),) = scope.owner.given().items()
    return _PREFIXES[name] + id


def _with_predecessors(session: Session, fact_id: int) -> set[int]:
    line, latest = {fact_id}, {fact_id}
    while latest:
        ended = select(FactRow.id).where(col(FactRow.superseded_by).in_(latest))
        latest = set(session.exec(ended)) - line
        line |= latest
    return line

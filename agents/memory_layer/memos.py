"""The layer's memories. Each is a memo, which says whose it is and how it has changed, and points
to an archival item of the agent that stands for its user."""

import logging
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import md5
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, bindparam, exists
from sqlmodel import Session, col, delete, or_, select

from pagefault.agents.directory import Directory
from pagefault.agents.manager import AgentManager
from pagefault.agents.memory_layer.arguments import CallError, Filter, Scope, last_day_of
from pagefault.foundation import lanes
from pagefault.foundation.clock import Clock, time_zone
from pagefault.foundation.database import Database
from pagefault.foundation.messages import Origin
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.memos import MemoRow, MemoVersionRow
from pagefault.foundation.text import checked_text, storable
from pagefault.memory_tiers.archival.across import AcrossArchives, IdTest, with_item_text
from pagefault.memory_tiers.archival.knowledge import relations
from pagefault.memory_tiers.archival.knowledge.fact_store import Fact, Learned
from pagefault.memory_tiers.archival.memory import remove_items
from pagefault.memory_tiers.items.erased import REPLACED_ID
from pagefault.memory_tiers.items.item import inline
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.model import UnusableAnswerError

_logger = logging.getLogger("pagefault")

Result = dict[str, Any]
"""A memory, or a change of one, in the shape that Mem0 returns."""

_PREFIXES = {"user_id": "memory:", "agent_id": "memory-agent:", "run_id": "memory-run:"}
"""How the names of the layer's agents begin, so that no id can name a program's own agent."""
_OF_THE_LAYER = re.compile(r"(memory(?:-agent|-run)?)(?:_\d+)?(:.*)", re.DOTALL)
"""Also matches the copy that an import makes where the name is taken, such as memory_2:sam."""

_ITEM, _EXPIRY = col(MemoRow.item_id), col(MemoRow.expires_at)
_LIVE = select(MemoRow).where(_ITEM.is_not(None)).order_by(col(MemoRow.id))
_WITH_TEXT = with_item_text(MemoRow).order_by(col(MemoRow.id))
_BY_UUID = select(MemoRow).filter_by(uuid=bindparam("uuid"))
_ROWS_AT_A_TIME = 200
_ORIGINS: dict[str, Origin] = {"assistant": "assistant", "tool": "tool"}

_LONGEST_STATEMENT = 120
_USER = r"(?:(?:the )?user(?:'s)?|i|my)"
_SAYS_MORE = re.compile(r"[,;:(]|\. |\b(?:and|but|or|with|since|for|in|on|at|until|who)\b")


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


@dataclass(eq=False)
class Memos:
    _db: Database
    _clock: Clock
    _log: ItemLog
    _items: AcrossArchives
    _directory: Directory
    _manager: AgentManager

    def holder(self, scope: Scope, settings: Mapping[str, Any]) -> AgentRow:
        """The agent that gets a scope's new memories, created if need be."""
        return self._manager.find_or_create(_holder_name(scope), settings)

    def holders(self, scope: Scope) -> list[AgentRow]:
        """Every agent that has memories of a scope, or stands for its owner."""
        name = _holder_name(scope)
        stem, _, id = name.partition(":")
        alike = self._directory.with_numbered(stem, f":{id}")
        ids = {row.id for row in alike if stands_for(row.name) == name}
        return self._directory.get_many(ids | self._holder_ids(Filter.of(scope).narrowed))

    def find(self, memory_id: object) -> MemoRow | None:
        """Deleted ones too."""
        return self._db.first(_BY_UUID, uuid=storable(str(memory_id)))

    def get(self, memory_id: object) -> Result | None:
        found = list(self._with_texts(col(MemoRow.uuid) == storable(str(memory_id))))
        return _result(*found[0]) if found else None

    def listed(self, filter: Filter, show_expired: bool, count: int) -> list[Result]:
        """Oldest first."""
        with closing(self._matches(filter, show_expired)) as found:
            return [_result(memo, text) for memo, text in islice(found, count)]

    def search(self, query: str, filter: Filter, show_expired: bool, count: int) -> list[Result]:
        """No other user's rows are read."""
        conditions = self._conditions(filter, show_expired)
        if not (holders := self._directory.get_many(self._holder_ids(*conditions))):
            return []

        def has_a_memo(item_id: Any) -> ColumnElement[bool]:
            return exists().where(item_id == _ITEM, *conditions).correlate_except(MemoRow)

        among: list[int] | IdTest = has_a_memo
        if filter.needs_test:
            among = [memo.item_id or 0 for memo, _ in self._matches(filter, show_expired)]
        archives, zone = [h.archive_id for h in holders], time_zone(holders[0].settings["timezone"])
        found = self._items.search(archives, query, zone, count, among=among)
        hit = _ITEM.in_(inline(row.id for row, _ in found))
        memos = {memo.item_id: memo for memo, _ in self._matches(filter, show_expired, hit)}
        return [
            _result(memos[row.id], row.text) | {"score": score}
            for row, score in found
            if row.id in memos
        ]

    def with_replaced_ids(self, agent_id: int) -> list[tuple[MemoRow, str]]:
        """With their texts, the memories whose ids were hashes of text that has been erased."""
        replaced = col(MemoRow.uuid).like(REPLACED_ID)
        return list(self._with_texts(col(MemoRow.agent_id) == agent_id, replaced))

    def history(self, memo: MemoRow) -> list[Result]:
        its_own = select(MemoVersionRow).filter_by(memo_id=memo.id)
        with self._db.read() as session:
            versions = session.exec(its_own.order_by(col(MemoVersionRow.id))).all()
        return [
            {
                "id": version.uuid,
                "memory_id": memo.uuid,
                "old_memory": before and before.text,
                "new_memory": version.text,
                "event": "DELETE" if version.text is None else "UPDATE" if before else "ADD",
                "created_at": _spelled(memo.created_at),
                "updated_at": _spelled(version.created_at),
                "is_deleted": version.text is None,
                "actor_id": memo.speaker,
                "role": memo.role,
            }
            for before, version in zip([None, *versions], versions, strict=False)
        ]

    def add(self, holder: AgentRow, notes: Sequence[tuple[MemoRow, ItemRow]]) -> None:
        with self._db.write_in(lanes.agent(holder.id)) as session:
            for memo, _ in notes:
                memo.agent_id = holder.id
            self._log.append(holder.archive_id, [note for _, note in notes])
            self._point(session, notes)

    def adopt(self, fact: Fact, memo: MemoRow) -> list[Result]:
        """Make a fact a memory of the memo's scope, in the place of those that it superseded."""
        with self._db.write() as session:
            item = self._log.with_uuid(fact.id)
            if not item or fact.superseded_by:
                return []
            scope = Scope(memo.for_user, memo.for_agent, memo.for_run)
            if not (known := self._stating(session, scope, fact, item.id)):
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
            memo.updated_at = self._clock.now()
            item = old = self._items_of([memo])[0]
            if text is not None and text != old.text:
                item = new_note(text, memo.updated_at, tags=old.tags)
                self._log.append(self._directory.get(memo.agent_id).archive_id, [item])
            self._point(session, [(memo, item)])
            self._drop_unused(session, [old])

    def delete(self, memos: Sequence[MemoRow]) -> None:
        """Call it in the write that found the memos. Their histories stay."""
        with self._db.write() as session:
            now, items = self._clock.now(), self._items_of(memos)
            for memo in memos:
                memo.item_id, memo.details, memo.updated_at = None, None, now
                session.add(MemoVersionRow(memo_id=memo.id, created_at=now))
            self._drop_unused(session, items)

    def delete_all(self, scope: Scope) -> None:
        with self._db.write() as session:
            self.delete(session.exec(_LIVE.where(Filter.of(scope).narrowed)).all())

    def clear(self) -> None:
        """Every memory, with its history."""
        with self._db.write() as session:
            self.delete(session.exec(_LIVE).all())
            session.exec(delete(MemoRow))

    def _holder_ids(self, *conditions: ColumnElement[bool]) -> set[int]:
        with self._db.read() as session:
            return set(session.exec(select(MemoRow.agent_id).where(*conditions).distinct()))

    def _conditions(self, filter: Filter, show_expired: bool) -> list[ColumnElement[bool]]:
        current = or_(_EXPIRY.is_(None), self._clock.now() < _EXPIRY)
        return [filter.narrowed, *(() if show_expired else [current])]

    def _matches(
        self, filter: Filter, show_expired: bool, *also: ColumnElement[bool]
    ) -> Generator[tuple[MemoRow, str]]:
        with closing(self._with_texts(*self._conditions(filter, show_expired), *also)) as found:
            yield from (e for e in found if not filter.needs_test or filter.test(_fields(*e)))

    def _with_texts(self, *conditions: ColumnElement[bool]) -> Generator[tuple[MemoRow, str]]:
        listed = _WITH_TEXT.where(*conditions).execution_options(yield_per=_ROWS_AT_A_TIME)
        with self._db.read() as session, session.exec(listed) as found:
            yield from found

    def _items_of(self, memos: Sequence[MemoRow]) -> list[ItemRow]:
        return self._log.get_many({memo.item_id for memo in memos if memo.item_id})

    def _stating(
        self, session: Session, scope: Scope, fact: Fact, fact_id: int
    ) -> list[tuple[MemoRow, ItemRow]]:
        """The scope's current memories that state this fact, or what it replaces."""
        mine, ids = Filter.of(scope), self._items.with_predecessors(fact_id)
        if _replaces_others(fact, self._clock.now()):
            held = select(_ITEM).where(mine.narrowed)
            notes = self._items.short_notes(held, _LONGEST_STATEMENT, fact.created_at)
            ids |= {note.id for note in notes if _outdates(fact, note.text)}
        current = _LIVE.where(*self._conditions(mine, False), _ITEM.in_(inline(ids)))
        memos = session.exec(current).all()
        items = {item.id: item for item in self._items_of(memos)}
        return [(memo, items[memo.item_id or 0]) for memo in memos]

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
            ids.update(filter(is_unused, self._items.with_predecessors(fact_id)))
        remove_items(self._log, self._log.get_many(ids))


@dataclass(eq=False)
class Adder:
    """Turns messages into memories. `fields` are what each of a call gets, such as its metadata."""

    _db: Database
    _memos: Memos
    _manager: AgentManager
    _memory_of: Callable[[int], AgentMemory]
    _extract: Callable[[AgentRow, Sequence[str]], Learned]
    _settings: Mapping[str, Any]
    _configured: set[int] = field(default_factory=set)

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


def _holder_name(scope: Scope) -> str:
    ((name, id),) = scope.owner.given().items()
    return _PREFIXES[name] + id


def _replaces_others(fact: Fact, now: datetime) -> bool:
    holds = not fact.ended and not fact.held_until and fact.held_from <= now
    return holds and fact.kind == "fact" and bool(relations.is_single(fact.relation))


def _outdates(fact: Fact, text: str) -> bool:
    """Whether a fact takes the place of a memory that is only text, as an imported one is. The text
    must state the same relation and nothing else, so that nothing else is lost."""
    subject = f"(?:{_USER} )?" if fact.subject == "User" else rf"{re.escape(fact.subject)}(?:'s)? "
    wordings = [fact.relation, *relations.SINGLE_VALUED[fact.relation].split(", ")]
    verbs = "|".join(re.sub(r"^(lives|works)\b", r"\1?", wording) for wording in wordings)
    found = re.fullmatch(rf"{subject}(?:{verbs})(?: is)? (.+?)\.?", text.strip(), re.IGNORECASE)
    if not found or _SAYS_MORE.search(value := found[1]) or len(value.split()) > 4:
        return False
    # "Lives in fear" names no town.
    return fact.relation == "works as" or not value[0].islower()


def _result(memo: MemoRow, text: str) -> Result:
    if_set = {
        "user_id": memo.for_user,
        "agent_id": memo.for_agent,
        "run_id": memo.for_run,
        "actor_id": memo.speaker,
        "role": memo.role,
        "expiration_date": last_day_of(memo.expires_at),
    }
    return {
        "id": memo.uuid,
        "memory": text,
        "hash": md5(text.encode(), usedforsecurity=False).hexdigest(),
        "metadata": memo.details,
        "created_at": _spelled(memo.created_at),
        "updated_at": _spelled(memo.updated_at),
    } | {key: value for key, value in if_set.items() if value}


def _fields(memo: MemoRow, text: str) -> dict[str, Any]:
    """What a filter can test."""
    fields = _result(memo, text)
    return (fields.pop("metadata") or {}) | fields


def _spelled(when: datetime) -> str:
    return when.astimezone(UTC).isoformat()

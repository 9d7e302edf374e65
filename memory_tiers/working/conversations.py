"""An agent's conversations, by name."""

from collections.abc import Collection, Mapping
from datetime import datetime
from itertools import chain, count, islice
from typing import Any, Literal

from sqlalchemy import bindparam, delete, func, or_
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation import lanes, limits
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import (
    ConflictError,
    NotFoundError,
    PagefaultError,
    UnknownNameError,
)
from pagefault.foundation.prepared import among
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.working import ConversationRow, RebuildRow, WindowEntryRow
from pagefault.foundation.text import checked_name, one_line, storable

MAIN = "main"
OF_JOB, OF_AGENT, OF_TASK = "job/", "agent:", "task/"
"""How the names begin by which a job, another agent and a delegating call find theirs."""

Kind = Literal["chat", "job", "agent", "task"]

_NAMED = select(ConversationRow.id).filter_by(agent_id=bindparam("agent"), name=bindparam("name"))
_NAME = select(ConversationRow.name).filter_by(id=bindparam("id"))
_WITH_ID = select(ConversationRow).filter_by(agent_id=bindparam("agent"), uuid=bindparam("uuid"))
_OWNERS = select(ConversationRow.id, ConversationRow.agent_id).where(
    among(ConversationRow.id, "ids")
)
_LAST_ACTIVE = func.coalesce(
    select(ItemRow.said_at)
    .where(ItemRow.conversation_id == ConversationRow.id, ItemRow.kind == "message")
    .order_by(col(ItemRow.id).desc())
    .limit(1)
    .scalar_subquery(),
    ConversationRow.created_at,
)
_REBUILDS = select(RebuildRow.id).where(
    RebuildRow.conversation_id == bindparam("conversation"),
    col(RebuildRow.id) >= bindparam("first"),
)
_WRITTEN: SelectOfScalar[Any] = (
    select(WindowEntryRow.ref)
    .where(col(WindowEntryRow.rebuild_id).in_(_REBUILDS))
    .where(WindowEntryRow.turn_id == bindparam("turn"), WindowEntryRow.role != "user")
    .order_by(col(WindowEntryRow.id))
)


class Conversations:
    def __init__(self, db: Database, clock: Clock, agent_id: int) -> None:
        self._db = db
        self._clock = clock
        self._agent_id = agent_id
        self.lane = lanes.agent(agent_id)

    def names(self) -> list[str]:
        """But for those of delegated tasks."""
        with self._db.read() as session:
            mine = select(ConversationRow.name).filter_by(agent_id=self._agent_id, delegated=False)
            return list(session.exec(mine.order_by(col(ConversationRow.id))))

    def find(self, name: str) -> int:
        """By its name, or else by its id."""
        if id := self._id_of(_checked(name)):
            return id
        if row := self._with_id(storable(name)):
            return row.id
        raise UnknownNameError.among(self.names(), "conversation", name, "List the conversations.")

    def page(self, limit: int, offset: int = 0, search: str = "") -> list[ConversationRow]:
        """The main one, then people's, then those of jobs and other agents, then tasks. Among
        people's the one with the latest message is first, and in other groups the newest."""
        name = col(ConversationRow.name)
        mine = select(ConversationRow).filter_by(agent_id=self._agent_id)
        if search:
            mine = mine.where(name.icontains(storable(search), autoescape=True))
        mine = mine.limit(offset + limit)
        newest = mine.order_by(col(ConversationRow.id).desc())
        latest = mine.order_by(_LAST_ACTIVE.desc(), col(ConversationRow.id).desc())
        unattended = or_(*(func.substr(name, 1, len(p)) == p for p in (OF_JOB, OF_AGENT)))
        groups = (
            mine.filter_by(name=MAIN),
            latest.filter_by(delegated=False).where(name != MAIN, ~unattended),
            newest.filter_by(delegated=False).where(unattended),
            newest.filter_by(delegated=True),
        )
        with self._db.read() as session:
            rows = chain.from_iterable(session.exec(group).all() for group in groups)
            return list(islice(rows, offset, offset + limit))

    def exists(self, name: str) -> bool:
        return self._id_of(name) is not None

    def get(self, name_or_id: str) -> ConversationRow:
        return self._with_id(_checked(name_or_id)) or self.state(name_or_id)

    def with_id(self, uuid: str) -> ConversationRow:
        """An id outlasts a renaming, and never comes to mean another conversation."""
        if row := self._with_id(storable(uuid)):
            return row
        raise NotFoundError("That conversation has been deleted. Choose another, or start one.")

    def start(self, name: str | None = None) -> str:
        """Like `open`. Without a name it takes the first of chat-2, chat-3... that is free."""
        with self._db.write_in(self.lane):
            if name is None:
                name = next(free for n in count(2) if not self._id_of(free := f"chat-{n}"))
            return self.name_of(self.open(name))

    def rename(self, name_or_id: str, to: str) -> None:
        to = _checked(to).strip()
        with self._db.write_in(self.lane) as session:
            row = session.get_one(ConversationRow, self.get(name_or_id).id)
            if to == row.name:
                return
            if is_found_by_name(row):
                raise PagefaultError(
                    f"{one_line(row.name, 60)!r} keeps its name, by which jobs, channels or other "
                    "agents find it. Start another conversation under the name that you want."
                )
            if to.startswith((OF_JOB, OF_AGENT, OF_TASK)):
                raise PagefaultError(
                    f"Names that begin with {OF_JOB}, {OF_AGENT} or {OF_TASK} are for jobs, other "
                    "agents and tasks. Choose another."
                )
            if self._id_of(to):
                raise ConflictError(f"There is a conversation {one_line(to, 60)!r} already.")
            row.name = to

    def drop(self, id: int) -> None:
        """For erasure, which sees to its items. Its turns and prompts go with it. The main one
        is begun afresh, since every agent has one."""
        with self._db.write() as session:
            old = session.get_one(ConversationRow, id)
            kept = old.model_dump(include={"id", "uuid", "agent_id", "name", "created_at"})
            session.exec(delete(ConversationRow).filter_by(id=id))
            if kept["name"] == MAIN:
                session.add(ConversationRow(**kept))
                session.flush()

    def open(self, name: str, *, delegated: bool = False) -> int:
        """Find the conversation, or start it."""
        name = _checked(name)
        with self._db.write_in(self.lane) as session:
            if id := self._id_of(name):
                return id
            row = ConversationRow(agent_id=self._agent_id, name=name, created_at=self._clock.now())
            row.delegated = delegated
            session.add(row)
            session.flush()
            return row.id

    def start_over(self, name: str) -> None:
        """Give the name to a new conversation. The old one is kept under another."""
        with self._db.write() as session:
            old = session.get_one(ConversationRow, self.open(name))
            old.name = f"{name[: limits.NAME_CHARS // 2]} (ended, {old.uuid[:8]})"
            session.flush()
            self.open(name)

    def name_of(self, id: int) -> str:
        return str(self._db.first(_NAME, id=id))

    def state(self, name: str) -> ConversationRow:
        with self._db.read() as session:
            return session.get_one(ConversationRow, self.find(name))

    def row(self, id: int) -> ConversationRow:
        with self._db.read() as session:
            if row := session.get(ConversationRow, id):
                return row
        raise NotFoundError("That conversation has been deleted.")

    def rebuilt_at(self, rebuild_id: int) -> datetime:
        with self._db.read() as session:
            return session.get_one(RebuildRow, rebuild_id).created_at

    def task_note(self, id: int) -> str:
        with self._db.read() as session:
            return session.get_one(ConversationRow, id).task_note

    def add_arrival(self, id: int, ref: str, turn_id: int, keep: int) -> None:
        """Have its next turn bring a message into view. Only the newest `keep` will be."""
        with self._db.write() as session:
            row = session.get_one(ConversationRow, id)
            row.arrived = [*(row.arrived or ()), (ref, turn_id)][-keep:]

    def refs_written(self, id: int, turn_id: int, first_rebuild: int) -> list[str | None]:
        """What the model and its tools wrote in a turn. Entries have no index by turn, but none
        of a turn's is older than the rebuild of its first prompt."""
        return self._db.rows(_WRITTEN, conversation=id, turn=turn_id, first=first_rebuild)

    def turn_ids(self, id: int, stored_at: Mapping[str, datetime]) -> dict[str, int]:
        """The turn in which each of these refs was written. An imported message has none."""
        if not (times := stored_at.values()):
            return {}
        # Entries have no index by ref, so only the prompts of the messages' own time are read.
        here = RebuildRow.conversation_id == id
        first = select(func.max(RebuildRow.id)).where(here, RebuildRow.created_at < min(times))
        rebuilds = select(RebuildRow.id).where(
            here,
            col(RebuildRow.id) >= func.coalesce(first.correlate(None).scalar_subquery(), 0),
            RebuildRow.created_at <= max(times),
        )
        written = select(WindowEntryRow.ref, WindowEntryRow.turn_id).where(
            col(WindowEntryRow.rebuild_id).in_(rebuilds), col(WindowEntryRow.ref).in_([*stored_at])
        )
        with self._db.read() as session:
            return {ref: turn_id for ref, turn_id in session.exec(written) if ref and turn_id}

    def clear_task_note(self, id: int) -> None:
        with self._db.write() as session:
            row = session.get_one(ConversationRow, id)
            row.task_note, row.outside_sources = "", None

    def _with_id(self, uuid: str) -> ConversationRow | None:
        return self._db.first(_WITH_ID, agent=self._agent_id, uuid=uuid)

    def _id_of(self, name: str) -> int | None:
        return self._db.first(_NAMED, agent=self._agent_id, name=name)


def kind_of(row: ConversationRow) -> Kind:
    if row.delegated:
        return "task"
    if row.name.startswith(OF_JOB):
        return "job"
    return "agent" if row.name.startswith(OF_AGENT) else "chat"


def is_found_by_name(row: ConversationRow) -> bool:
    """Whether Pagefault itself would miss it under another name."""
    return row.name == MAIN or kind_of(row) != "chat"


def _checked(name: str) -> str:
    return checked_name("A conversation's name", name)


def agents_of(db: Database, conversations: Collection[int]) -> dict[int, int]:
    return dict(db.rows(_OWNERS, ids=conversations)) if conversations else {}

"""The tables of agents, and of the people that further agents were made for."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, update
from sqlalchemy.orm import aliased
from sqlmodel import col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation import lanes, limits
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.declarations import declaring
from pagefault.foundation.errors import (
    ConflictError,
    NotFoundError,
    PagefaultError,
    UnknownNameError,
)
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.tables.agents import AgentRow, PersonRow, further_agents
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import checked_name, checked_text, storable
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.runtime.settings import Inheritance, Settings, checked_settings
from pagefault.runtime.spending.prices import CAP_NAMES

_ALL = select(AgentRow).order_by(col(AgentRow.id))
_BY_ID = select(AgentRow).filter_by(id=bindparam("id"))
_BY_NAME = select(AgentRow).filter_by(name=bindparam("name"))
_BY_CONVERSATION = (
    select(AgentRow).join(ConversationRow).where(ConversationRow.id == bindparam("id"))
)
_MATCHING = select(AgentRow).where(
    (col(AgentRow.uuid) == bindparam("id")) | (col(AgentRow.name) == bindparam("name"))
)
_SOME_NAMES = select(AgentRow.name).limit(1_000)
_WITH_GRANTS = select(AgentRow).where(col(AgentRow.grants).is_not(None))

_FURTHER = _ALL.join(PersonRow, col(PersonRow.agent_id) == AgentRow.id).where(
    PersonRow.first_id == bindparam("first")
)
_OF_PERSON = _FURTHER.where(PersonRow.name == bindparam("person"))
_FIRST = (
    select(AgentRow)
    .join(PersonRow, col(PersonRow.first_id) == AgentRow.id)
    .where(PersonRow.agent_id == bindparam("agent"))
)
_COUNT_FURTHER = select(func.count()).where(PersonRow.first_id == bindparam("first"))
_APART = select(PersonRow.agent_id).filter_by(agent_id=bindparam("agent"), apart=True)
_LINKS = select(PersonRow.agent_id, PersonRow.first_id)

_DELETED = "This agent has been deleted. Create it again, or open another."
_INHERITED = {
    name: rule.group or name
    for name, rule in declaring(Settings, Inheritance).items()
    if rule.inherited
}
"""The settings that further agents have from the first, each with the group that it changes in."""
_FIRST_AGENT = aliased(AgentRow)
_PAYERS = (
    select(AgentRow.settings, _FIRST_AGENT.id, _FIRST_AGENT.settings)
    .select_from(AgentRow)
    .outerjoin(PersonRow, col(PersonRow.agent_id) == AgentRow.id)
    .outerjoin(_FIRST_AGENT, col(_FIRST_AGENT.id) == PersonRow.first_id)
    .where(AgentRow.id == bindparam("id"))
)


@dataclass(eq=False)
class Directory:
    """Finds, adds and removes rows. The rules for changing an agent are `AgentManager`'s.

    An agent that was made for one person is a *further* agent. The one that it was made from is
    its *first*."""

    _db: Database
    _clock: Clock
    _log: ItemLog

    def get(self, agent_id: int) -> AgentRow:
        if row := self._db.first(_BY_ID, id=agent_id):
            return row
        raise NotFoundError(_DELETED)

    def settings_of(self, agent_id: int) -> Settings:
        return Settings(**self.get(agent_id).settings)

    def of_conversation(self, conversation_id: int) -> AgentRow:
        if row := self._db.first(_BY_CONVERSATION, id=conversation_id):
            return row
        raise NotFoundError(_DELETED)

    def of_scope(self, scope: int) -> AgentRow | None:
        """The agent whose recall memory or own archive this is."""
        owns = (AgentRow.recall_id == scope) | (AgentRow.archive_id == scope)
        with self._db.read() as session:
            return session.exec(select(AgentRow).where(owns)).first()

    def named(self, name: str) -> AgentRow | None:
        return self._db.first(_BY_NAME, name=name)

    def get_many(self, ids: Collection[int]) -> list[AgentRow]:
        """Oldest first, without those that have been deleted."""
        return [row for id in sorted(ids) for row in self._db.rows(_BY_ID, id=id)]

    def with_numbered(self, stem: str, suffix: str) -> list[AgentRow]:
        """The agent named `stem + suffix`, and those with `_` and a number between the two."""
        name = col(AgentRow.name)
        numbered = (name >= f"{stem}_0") & (name < f"{stem}_:")  # A colon follows the digits.
        alike = (name == stem + suffix) | (numbered & name.endswith(suffix, autoescape=True))
        with self._db.read() as session:
            return list(session.exec(select(AgentRow).where(alike)))

    def names_by_archive(self, prefix: str) -> dict[int, str]:
        """The names that start so. They are looked up as a range, so that no other is read."""
        name, end = col(AgentRow.name), prefix[:-1] + chr(ord(prefix[-1]) + 1)
        with self._db.read() as session:
            named = select(AgentRow.archive_id, name).where(prefix <= name, end > name)
            return dict(session.exec(named).all())

    def matching(self, id: str, name: str) -> list[AgentRow]:
        """The agent with this id, then the one with this name, as far as they exist."""
        return sorted(self._db.rows(_MATCHING, id=id, name=name), key=lambda row: row.uuid != id)

    def page(
        self,
        cursor: Cursor,
        keep: Callable[[AgentRow], bool],
        ids: Collection[str] | None,
        name_start: str | None,
        among: SelectOfScalar[int] | None,
    ) -> list[AgentRow]:
        """Of the agents with these ids or, for None, of all. `keep` decides, and is spared a look
        at those whose name starts otherwise, or whose row's id `among` does not select."""
        rows = (
            select(AgentRow) if ids is None else select(AgentRow).where(col(AgentRow.uuid).in_(ids))
        )
        only = []
        if name_start:
            start = storable(name_start)[: limits.NAME_CHARS]
            only.append(col(AgentRow.name).startswith(start, autoescape=True))
        if among is not None:
            only.append(col(AgentRow.id).in_(among))
        return cursor.page_of_rows(self._db, rows, keep, only)

    def find(self, name_or_id: str) -> AgentRow:
        wanted = checked_text("An agent's name", name_or_id)
        # By id first, so that no agent can pose as another by taking its id for a name.
        if rows := self.matching(wanted, wanted):
            return rows[0]
        names = self._db.rows(_SOME_NAMES)
        raise UnknownNameError.among(names, "agent", wanted, "Create it first.")

    def all(self) -> list[AgentRow]:
        return self._db.rows(_ALL)

    def create_bare(self, name: str) -> AgentRow:
        """A row with empty memory and no settings, to be completed in the same write."""
        with self._db.write() as session:
            row = AgentRow(
                name=self._free(name),
                settings={},
                recall_id=self._log.create_scope(),
                archive_id=self._log.create_scope(),
                created_at=self._clock.now(),
            )
            session.add(row)
            session.flush()
        return row

    def rename(self, row: AgentRow, name: str) -> None:
        """Call it inside the write that read the row."""
        was, row.name = row.name, self._free(name)
        self._rename_peer(was, row.name)

    def count_erasure(self, agent_id: int) -> None:
        """Its stored prompts have changed, so no process may go on with a cached copy of one."""
        with self._db.write() as session:
            session.get_one(AgentRow, agent_id).erasures += 1

    def set_observed(self, agent_id: int, observed: dict[str, Any]) -> None:
        with self._db.write_in(lanes.agent(agent_id)) as session:
            session.exec(update(AgentRow).filter_by(id=agent_id).values(observed=observed))

    def delete(self, row: AgentRow) -> None:
        """Its further agents stay, and take its spending caps so that they still have a bound."""
        with self._db.write() as session:
            caps = {name: row.settings[name] for name in CAP_NAMES if name in row.settings}
            for further in self.further(row.id):
                further.settings = caps | further.settings
            self._rename_peer(row.name, None)
            session.delete(row)
            session.flush()
            for scope in (row.recall_id, row.archive_id):
                self._log.delete_scope(scope)

    def first_of(self, agent_id: int) -> AgentRow | None:
        return self._db.first(_FIRST, agent=agent_id)

    def firsts(self) -> dict[int, int]:
        """The id of the first agent, by the id of each further one."""
        return dict(self._db.rows(_LINKS))

    def further(self, first_id: int) -> list[AgentRow]:
        return self._db.rows(_FURTHER, first=first_id)

    def count_further(self, first_id: int) -> int:
        return self._db.first(_COUNT_FURTHER, first=first_id) or 0

    def of_person(self, first_id: int, person: str) -> AgentRow | None:
        return self._db.first(_OF_PERSON, first=first_id, person=person)

    def is_apart(self, agent_id: int) -> bool:
        return bool(self._db.first(_APART, agent=agent_id))

    def link_person(self, first_id: int, person: str, agent_id: int, apart: bool) -> None:
        with self._db.write() as session:
            session.add(PersonRow(agent_id=agent_id, first_id=first_id, name=person, apart=apart))

    def pass_on_settings(self, row: AgentRow, before: Mapping[str, Any]) -> list[int]:
        """Have the further agents follow a change of settings, except in what was set on them.
        Call it inside the write that made the change. Returns their ids."""
        if row.settings.get("person") != before.get("person"):
            self._rename_person(row)
        with self._db.write() as session:
            ids = list(session.exec(further_agents(row.id)))
        self._db.add_lanes(*map(lanes.agent, ids))
        changed = _differing_groups(before, row.settings)
        for further in self.further(row.id) if changed else ():
            following = changed - _differing_groups(before, further.settings)
            names = {name for name, group in _INHERITED.items() if group in following}
            kept = {name: value for name, value in further.settings.items() if name not in names}
            further.settings = kept | {n: v for n, v in row.settings.items() if n in names}
            if names & {"model", "context_tokens"}:
                further.observed = {}
        return ids

    def _free(self, name: str) -> str:
        if self.named(name := checked_name("An agent's name", name)):
            raise ConflictError(f"An agent named {name!r} exists. Open it, or choose another name.")
        return name

    def _rename_peer(self, old: str, new: str | None) -> None:
        """Grants go by name, and must not pass to whichever agent takes that name next."""
        for row in self._db.rows(_WITH_GRANTS):
            if row.grants and old in (peers := row.grants.get("peers", ())):
                renamed = dict.fromkeys(new if peer == old else peer for peer in peers)
                row.grants = row.grants | {"peers": [peer for peer in renamed if peer]}

    def _rename_person(self, row: AgentRow) -> None:
        with self._db.write() as session:
            name, link = row.settings.get("person"), session.get(PersonRow, row.id)
        if link and not name:
            raise PagefaultError("This agent was made for one person. Name another, or delete it.")
        first = self.get(link.first_id) if link else row
        taken = name and self.of_person(first.id, name)
        if taken or (link and first.settings.get("person") == name):
            raise ConflictError(
                "That person has an agent already. Delete it, or change its person."
            )
        if link:
            link.name = str(name)


def payers_of(db: Database, agent_id: int) -> dict[int, Mapping[str, Any]]:
    """By id, the settings of an agent and then of the one that it was made from, if any."""
    for settings, first_id, first in db.rows(_PAYERS, id=agent_id):
        return {agent_id: dict(settings)} | ({first_id: dict(first)} if first_id else {})
    return {}


def inherited(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a first agent's settings that a further one starts with."""
    return {name: value for name, value in settings.items() if name in _INHERITED}


def _differing_groups(one: Mapping[str, Any], other: Mapping[str, Any]) -> set[str]:
    first, second = checked_settings(one), checked_settings(other)
    return {
        group for name, group in _INHERITED.items() if getattr(first, name) != getattr(second, name)
    }

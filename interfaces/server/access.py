"""Access tokens, and the one place that decides which agents a token reaches."""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from sqlalchemy import bindparam, delete
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.agents.agent import Agent
from pagefault.agents.directory import Directory
from pagefault.agents.people import People
from pagefault.api.runtime import Runtime
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, ForbiddenError, NotFoundError, PagefaultError
from pagefault.foundation.pagination import Cursor
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.server import TokenAgentRow, TokenRow
from pagefault.foundation.text import checked_name, one_line, storable
from pagefault.runtime.turns.inbox import Inbox

_BY_DIGEST = select(TokenRow).filter_by(digest=bindparam("digest"))
_AGENT_IDS = select(TokenAgentRow.agent_id).filter_by(token_id=bindparam("token"))


@dataclass(frozen=True)
class Access:
    """What the holder of a token may reach."""

    agents: frozenset[str] | None = None
    """Their ids, or None for the whole store."""

    @property
    def is_full(self) -> bool:
        return self.agents is None

    def reaches(self, agent_id: str) -> bool:
        return self.agents is None or agent_id in self.agents

    def narrowed(self, agent_ids: Iterable[str]) -> "Access":
        return Access(frozenset(filter(self.reaches, map(storable, agent_ids))))

    def require_full(self, action: str) -> None:
        if not self.is_full:
            raise ForbiddenError(
                f"This token is limited to certain agents, so it cannot {action}. Use a full token."
            )


@dataclass(frozen=True)
class Token:
    name: str
    agents: list[str] | None
    """Their names, or None if it reaches the whole store."""
    created_at: datetime


@dataclass(eq=False, repr=False)
class Tokens:
    """Only a token's hash is stored. It is random and long, so a quick hash is enough."""

    _db: Database
    _clock: Clock
    _directory: Directory

    @classmethod
    def of(cls, runtime: Runtime) -> Self:
        parts = runtime.components
        return cls(parts.db, parts.clock, parts.directory)

    def create(self, name: str, agents: Sequence[str] = ()) -> str:
        """Return the secret, which cannot be read again. With `agents`, it reaches only those."""
        secret = new_secret()
        row = TokenRow(
            name=checked_name("A token's name", name),
            digest=digest_of(secret),
            limited=bool(agents),
            created_at=self._clock.now(),
        )
        with self._db.write() as session:
            if session.exec(select(TokenRow.id).filter_by(name=row.name)).first():
                raise ConflictError(f"A token named {name!r} exists. Revoke it, or choose another.")
            self._db.insert(row)
            ids = {self._directory.find(agent).id for agent in agents}
            session.add_all(TokenAgentRow(token_id=row.id, agent_id=id) for id in ids)
        return secret

    def revoke(self, name: str) -> None:
        with self._db.write() as session:
            if not session.exec(delete(TokenRow).filter_by(name=storable(name))).rowcount:
                raise NotFoundError(f"No token is named {one_line(name, 60)!r}. List the tokens.")

    def access_of(self, secret: str) -> Access | None:
        if not (row := self._db.first(_BY_DIGEST, digest=digest_of(secret))):
            return None
        return Access(frozenset(self._agents_of(row)) if row.limited else None)

    def list(self) -> list[Token]:
        with self._db.read() as session:
            rows = session.exec(select(TokenRow).order_by(col(TokenRow.id))).all()
        return [
            Token(
                row.name, [*self._agents_of(row).values()] if row.limited else None, row.created_at
            )
            for row in rows
        ]

    def _agents_of(self, row: TokenRow) -> dict[str, str]:
        """Their names by their ids."""
        agents = self._directory.get_many(self._db.rows(_AGENT_IDS, token=row.id))
        return {agent.uuid: agent.name for agent in agents}


@dataclass(eq=False, repr=False)
class ReachableAgents:
    """Finds the agents that a token reaches. One that is out of reach looks exactly like one that
    does not exist.

    A token that reaches an agent may speak for any of its people, and reaches nothing else of
    theirs. One that reaches only a further person's agent speaks for that person alone."""

    _directory: Directory
    _people: People
    _inbox: Inbox
    _open: Callable[[AgentRow], Agent]

    @classmethod
    def of(cls, runtime: Runtime) -> Self:
        parts = runtime.components
        return cls(parts.directory, parts.people, parts.inbox, parts.agent)

    def get(self, access: Access, name_or_id: str) -> Agent:
        name = storable(name_or_id)
        for row in self._directory.matching(id=name.removeprefix("agent-"), name=name):
            if access.reaches(row.uuid):
                return self._open(row)
        raise NotFoundError(f"No agent has the id or name {one_line(name, 80)!r}. List the agents.")

    def all(self, access: Access) -> list[Agent]:
        return [self._open(row) for row in self._directory.all() if access.reaches(row.uuid)]

    def offered(self, access: Access) -> list[Agent]:
        """For a list that any person or model may see: without those reached through another."""
        agents, firsts = self.all(access), self._directory.firsts()
        reached = {agent.row_id for agent in agents}
        return [agent for agent in agents if firsts.get(agent.row_id) not in reached]

    def page(
        self,
        access: Access,
        cursor: Cursor,
        keep: Callable[[Agent], bool],
        name_start: str | None,
        among: SelectOfScalar[int] | None,
    ) -> list[Agent]:
        """The last two are as in `Directory.page`."""
        rows = self._directory.page(
            cursor, lambda row: keep(self._open(row)), access.agents, name_start, among
        )
        return [self._open(row) for row in rows]

    def of_turn(self, access: Access, turn_id: str) -> Agent:
        if (row := self._inbox.agent_of(turn_id)) and access.reaches(row.uuid):
            return self._open(row)
        raise NotFoundError(f"No run has the id {one_line(turn_id, 60)!r}. List the runs.")

    def of_response(self, access: Access, turn_id: str) -> tuple[Agent, Agent]:
        """The agent that the caller knows a turn by, and the one that ran it. They differ for a
        further person's turn."""
        agent = self.of_turn(Access(), turn_id)
        first = self._directory.first_of(agent.row_id)
        if first and access.reaches(first.uuid):
            return self._open(first), agent
        return agent, self.of_turn(access, turn_id)

    @contextmanager
    def serving(
        self, access: Access, name: str, person: str | None, after_turn: str | None
    ) -> Iterator[Agent]:
        """The agent that answers this person. A request that names nobody is for the agent whose
        turn it follows, or is the owner's."""
        agent = self.get(access, name)
        if person is None:
            yield self._answered_by(agent, after_turn) if after_turn else self._own(access, agent)
            return
        first = self._directory.first_of(agent.row_id)
        if first and not access.reaches(first.uuid) and agent.settings.person != person:
            raise ForbiddenError(
                "This token's agent belongs to one person, and the request names another. "
                "Name that person, or nobody."
            )
        with self._people.serving(agent.row_id, person, claim=True) as row:
            yield self._open(row)

    def _own(self, access: Access, agent: Agent) -> Agent:
        """An anonymous user of a front end names nobody either, so only a full token shows that
        the request is the owner's."""
        if not access.is_full and self._people.needs_names(agent.row()):
            raise PagefaultError(
                "This agent keeps each person's memory apart, and the request names nobody. "
                "Set `user`. Its owner may also use a token that is not limited to agents."
            )
        return agent

    def _answered_by(self, agent: Agent, turn_id: str) -> Agent:
        try:
            return self.of_response(Access(frozenset([agent.id])), turn_id)[1]
        except NotFoundError:
            return agent


def new_secret() -> str:
    return f"pf_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(storable(secret).encode()).hexdigest()

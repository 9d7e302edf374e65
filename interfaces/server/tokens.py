"""Tokens, and which agents each one reaches."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import bindparam, delete
from sqlmodel import col, select

from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import ConflictError, ForbiddenError, NotFoundError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.server import TokenAgentRow, TokenRow
from pagefault.foundation.text import checked_name, one_line, storable

_BY_DIGEST = select(TokenRow).filter_by(digest=bindparam("digest"))
_AGENTS = (
    select(AgentRow.uuid, AgentRow.name)
    .join(TokenAgentRow)
    .where(TokenAgentRow.token_id == bindparam("token"))
    .order_by(col(AgentRow.id))
)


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


class Tokens:
    """Only a token's hash is stored. It is random and long, so a quick hash is enough."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._db = wiring.db

    def create(self, name: str, agents: Sequence[str] = ()) -> str:
        """Return the secret, which cannot be read again. With `agents`, it reaches only those."""
        secret = new_secret()
        row = TokenRow(
            name=checked_name("A token's name", name),
            digest=digest_of(secret),
            limited=bool(agents),
            created_at=self._wiring.clock.now(),
        )
        with self._db.write() as session:
            if session.exec(select(TokenRow.id).filter_by(name=row.name)).first():
                raise ConflictError(f"A token named {name!r} exists. Revoke it, or choose another.")
            self._db.insert(row)
            ids = {self._wiring.directory.find(agent).id for agent in agents}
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
        return dict(self._db.rows(_AGENTS, token=row.id))


def new_secret() -> str:
    return f"pf_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(storable(secret).encode()).hexdigest()

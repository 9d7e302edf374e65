"""Finds and lists turns across every agent that a token reaches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.agents.turns import Turn
from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.work import UNFINISHED, TurnRow
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import one_line
from pagefault.server.pagination import Cursor, Paginator
from pagefault.server.services.handle import HostedAgent
from pagefault.server.tokens import Access


@dataclass(frozen=True)
class AgentTurn:
    agent: HostedAgent
    turn: Turn


class Runs:
    def __init__(self, wiring: Wiring, paginator: Paginator) -> None:
        self._wiring = wiring
        self._paginator = paginator

    def get(self, access: Access, id: str) -> AgentTurn:
        with self._wiring.db.read() as session:
            if row := session.exec(_reached(access).where(TurnRow.uuid == id)).first():
                return self._with_agent(row)
        raise NotFoundError(f"No run has the id {one_line(id, 60)!r}. List the runs.")

    def page(
        self, access: Access, cursor: Cursor, keep: Callable[[TurnRow], bool]
    ) -> list[AgentTurn]:
        rows = self._paginator.page(_reached(access), cursor, keep, deletable=False)
        return [self._with_agent(row) for row in rows]

    def cancel(self, agent: HostedAgent, ids: Sequence[str] = ()) -> list[str]:
        """Cancel these turns, or all of the agent's that are unfinished. Returns their ids."""
        ids = ids or [t.id for status in UNFINISHED for t in agent.turns.list(status=status)]
        for id in ids:
            agent.turns.cancel(id)
        return list(ids)

    def _with_agent(self, turn: TurnRow) -> AgentTurn:
        owner = select(AgentRow).join(ConversationRow)
        with self._wiring.db.read() as session:
            row = session.exec(owner.where(ConversationRow.id == turn.conversation_id)).one()
        agent = HostedAgent(self._wiring, row)
        return AgentTurn(agent, agent.turns.get(turn.uuid))


def _reached(access: Access) -> SelectOfScalar[TurnRow]:
    if access.agents is None:
        return select(TurnRow)
    theirs = select(ConversationRow.id).join(AgentRow).where(col(AgentRow.uuid).in_(access.agents))
    return select(TurnRow).where(col(TurnRow.conversation_id).in_(theirs))

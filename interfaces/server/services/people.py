"""Which agent answers a request that names a person."""

from collections.abc import Iterator
from contextlib import contextmanager

from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import ForbiddenError, NotFoundError, PagefaultError
from pagefault.server.services.handle import HostedAgent
from pagefault.server.services.runs import AgentTurn, Runs
from pagefault.server.tokens import Access


class PeopleService:
    """A token that reaches an agent may speak for any of its people, and reaches nothing else of
    theirs. One that reaches only a further agent speaks for that person alone."""

    def __init__(self, wiring: Wiring, runs: Runs) -> None:
        self._wiring = wiring
        self._runs = runs
        self._people = wiring.people
        self._directory = wiring.directory

    @contextmanager
    def serving(
        self, access: Access, agent: HostedAgent, person: str | None, after_turn: str | None
    ) -> Iterator[HostedAgent]:
        """A request that names nobody is for the agent whose turn it follows, or is the owner's."""
        if person is None:
            yield self._answered_by(agent, after_turn) if after_turn else self._own(access, agent)
            return
        first = self._directory.first_of(agent.key)
        if first and not access.reaches(first.uuid) and agent.settings.person != person:
            raise ForbiddenError(
                "This token's agent belongs to one person, and the request names another. "
                "Name that person, or nobody."
            )
        with self._people.serving(agent.key, person, claim=True) as row:
            yield HostedAgent(self._wiring, row)

    def response(self, access: Access, turn_id: str) -> tuple[HostedAgent, AgentTurn]:
        """The turn, after the agent that the caller knows it by."""
        run = self._runs.get(Access(), turn_id)
        first = self._directory.first_of(run.agent.key)
        if first and access.reaches(first.uuid):
            return HostedAgent(self._wiring, first), run
        return run.agent, self._runs.get(access, turn_id)

    def _own(self, access: Access, agent: HostedAgent) -> HostedAgent:
        """A front end's guest names nobody either, so only a full token shows the owner."""
        if not access.is_full and self._people.needs_names(agent.row()):
            raise PagefaultError(
                "This agent keeps each person's memory apart, and the request names nobody. "
                "Set `user`. Its owner may also use a token that is not limited to agents."
            )
        return agent

    def _answered_by(self, agent: HostedAgent, turn_id: str) -> HostedAgent:
        try:
            return self.response(Access(frozenset([agent.id])), turn_id)[1].agent
        except NotFoundError:
            return agent

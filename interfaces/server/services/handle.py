"""The handle on an agent that the server's parts share."""

from pagefault.agents.agent import Agent
from pagefault.foundation.tables.agents import AgentRow
from pagefault.memory_tiers.memory import AgentMemory


class HostedAgent(Agent):
    """An `Agent` that also gives what the public class keeps to itself."""

    @property
    def key(self) -> int:
        """Its row's id."""
        return self._key

    def row(self) -> AgentRow:
        return self._row()

    def memory(self) -> AgentMemory:
        return self._memory()

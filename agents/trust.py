"""Which outside sources an agent's user trusts."""

from dataclasses import dataclass

from pagefault.agents.directory import Directory
from pagefault.agents.manager import AgentManager
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.settings import Settings
from pagefault.runtime.trust import is_trusted


@dataclass(frozen=True)
class Source:
    """Somewhere that text came from, other than the user."""

    name: str
    trusted: bool
    items: int
    """How many stored items hold its text or were written from it."""


@dataclass(eq=False, repr=False)
class Trust:
    """The outside sources that you trust for an agent. A source is a tool, a document or another
    agent. A name may hold the wildcards * and ?."""

    _memory: AgentMemory
    _directory: Directory
    _manager: AgentManager

    def add(self, source: str) -> None:
        """From now on, reading it holds no write back. Those held already still wait."""
        with self._memory.db.write():
            source = checked_text("A source", source).strip()
            self._set([*self._others(source), source])

    def remove(self, source: str) -> None:
        """Stop trusting a source that was added."""
        with self._memory.db.write():
            trusted = self._settings().trusted_sources
            others = self._others(checked_text("A source", source).strip())
            if len(others) == len(trusted):
                named = ", ".join(trusted) or "none"
                raise NotFoundError(
                    f"{source[:200]!r} is not a trusted source. These are: {named}."
                )
            self._set(others)

    def sources(self) -> list[Source]:
        """Every source that its memory has text from, or that is trusted by name."""
        settings, counts = self._settings(), self._memory.count_outside_sources()
        seen = {name.casefold() for name in counts}
        unseen = [name for name in settings.trusted_sources if name.casefold() not in seen]
        return [Source(n, is_trusted(n, settings), counts[n]) for n in sorted([*counts, *unseen])]

    def _settings(self) -> Settings:
        return self._directory.settings_of(self._memory.agent_id)

    def _others(self, source: str) -> list[str]:
        return [s for s in self._settings().trusted_sources if s.casefold() != source.casefold()]

    def _set(self, sources: list[str]) -> None:
        self._manager.update(self._memory.agent_id, None, None, {"trusted_sources": sources})

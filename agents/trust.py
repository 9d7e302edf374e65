"""Which outside sources an agent's user trusts."""

from collections import Counter
from dataclasses import dataclass

from sqlmodel import col, or_, select

from pagefault.agents.wiring import Wiring
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.items.item import MAY_BE_OUTSIDE, id_range, outside_sources_of
from pagefault.runtime.settings import Settings
from pagefault.runtime.trust import is_trusted


@dataclass(frozen=True)
class Source:
    name: str
    trusted: bool
    items: int
    """How many stored items hold its text or were written from it."""


class Trust:
    """A source is a tool, a document or another agent. A name may hold the wildcards * and ?."""

    def __init__(self, wiring: Wiring, agent_id: int) -> None:
        self._wiring = wiring
        self._agent_id = agent_id

    def add(self, source: str) -> None:
        """From now on, reading it holds no write back. Those held already still wait."""
        with self._wiring.db.write():
            source = checked_text("A source", source).strip()
            self._set([*self._others(source), source])

    def remove(self, source: str) -> None:
        with self._wiring.db.write():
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
        assembler, settings = self._wiring.assembler, self._settings()
        scopes = assembler.memory_of(self._agent_id).scopes()
        mine = or_(*(col(ItemRow.id).between(*id_range(scope)) for scope in scopes))
        with self._wiring.db.read() as session:
            rows = session.connection().execute(select(ItemRow).where(mine, MAY_BE_OUTSIDE))
            counts = Counter(name for row in rows for name in outside_sources_of(row))
        seen = {name.casefold() for name in counts}
        unseen = [name for name in settings.trusted_sources if name.casefold() not in seen]
        return [Source(n, is_trusted(n, settings), counts[n]) for n in sorted([*counts, *unseen])]

    def _settings(self) -> Settings:
        return Settings(**self._wiring.directory.get(self._agent_id).settings)

    def _others(self, source: str) -> list[str]:
        return [s for s in self._settings().trusted_sources if s.casefold() != source.casefold()]

    def _set(self, sources: list[str]) -> None:
        self._wiring.manager.update(self._agent_id, None, None, {"trusted_sources": sources})

"""What an experiment is made of."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pagefault import Agent, PagefaultError


@dataclass(frozen=True, eq=False)
class Material:
    """What questions are asked about."""

    pieces: Sequence[str]
    """As the baseline reads it. A piece is shown whole or not at all."""
    store: Callable[[Agent], None]
    """Puts it in an agent's memory, out of view."""
    keep_newest: bool = False
    """Whether truncation keeps its end, and not its start."""


@dataclass(frozen=True)
class Trial:
    id: str
    condition: str
    """Its row in the table."""
    material: Material
    question: str
    answer: str
    score: Callable[[str], float] | None
    """From a reply to a number between 0 and 1. None if a judge scores it by `rubric`."""
    searches: int = 1
    """How many it should take, for the estimate."""
    asked_at: datetime | None = None
    rubric: Sequence[str] = ()


@dataclass(frozen=True)
class Experiment:
    name: str
    measure: str
    task: str
    """The instructions that Pagefault and the baseline both get."""
    whereabouts: str
    """Tells Pagefault's agent which tier holds the material."""
    trials: Sequence[Trial]
    """Ordered so that any number of the first are balanced across the conditions."""
    settings: dict[str, object]
    """Whatever decides the trials, beside the seed and the window."""


def in_archive(name: str, fill: Callable[[Agent, str], None]) -> Callable[[Agent], None]:
    """Store material once, in an archive that each question's agent can read and cannot change."""

    def store(agent: Agent) -> None:
        agent.archival.attach(name, read_only=False)
        if not agent.archival.items(limit=1, archive=name):
            fill(agent, name)
        agent.archival.attach(name, read_only=True)

    return store


def read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise PagefaultError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise PagefaultError(f"{path} is not JSON ({error}). Download it again.") from None

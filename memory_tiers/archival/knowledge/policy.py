"""What an agent may learn."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args

from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.search.terms import terms

Learnable = Literal["facts", "episodes", "reflections", "lessons", "core"]
EVERYTHING: tuple[Learnable, ...] = get_args(Learnable)


@dataclass(frozen=True)
class LearningPolicy:
    """Each field is the agent's setting of that name."""

    learn: tuple[Learnable, ...] = EVERYTHING
    never_learn: tuple[str, ...] = ()
    lesson_archive: str | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**{f.name: settings[f.name] for f in fields(cls) if f.name in settings})

    def allows(self, kind: Learnable, text: str = "") -> bool:
        return kind in self.learn and not self._barred_topic(text)

    def check(self, kind: Learnable, text: str) -> None:
        if kind not in self.learn:
            raise PagefaultError(f"This agent learns no {kind}. Its setting learn decides that.")
        if topic := self._barred_topic(text):
            raise PagefaultError(f"This agent learns nothing about {topic!r}. See never_learn.")

    def _barred_topic(self, text: str) -> str | None:
        held = set(terms(text)) if self.never_learn else set()
        return next((t for t in self.never_learn if set(terms(t) or [t]) <= held), None)

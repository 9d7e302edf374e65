"""Conversations, with questions and the messages that answer them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Turn:
    id: str
    speaker: str | None
    pieces: tuple[str, ...]
    """Its sentences, and the caption of its picture."""
    said_at: datetime
    role: str = "user"

    @property
    def text(self) -> str:
        return " ".join(self.pieces)


@dataclass(frozen=True)
class Question:
    text: str
    answer: str
    kind: str
    evidence: frozenset[str]
    rubric: tuple[str, ...] = ()
    """The points that a right answer makes."""

    def recall(self, found: Iterable[str]) -> float:
        return len(self.evidence.intersection(found)) / len(self.evidence)


@dataclass(frozen=True)
class Conversation:
    name: str
    turns: list[Turn]
    questions: list[Question]

    def messages(self) -> list[dict[str, Any]]:
        return [
            {"role": t.role, "name": t.speaker, "content": t.text, "created_at": t.said_at}
            for t in self.turns
        ]

"""Cuts messages into batches: each from one sitting, and short enough for one request."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.knowledge.names import USER
from pagefault.runtime import render
from pagefault.runtime.tokens import TokenCounter

PAUSE = timedelta(minutes=30)
"""A silence this long ends a sitting."""

_MOST_MESSAGES = 100
_REPLY_TOKENS, _RESULT_TOKENS = 60, 150


@dataclass(frozen=True)
class Said:
    row: ItemRow
    text: str
    """As much of it as the model is shown."""

    @property
    def who(self) -> str:
        roles = {"user": USER, "tool": "Tool result"}
        return one_line(self.row.speaker or roles.get(self.row.role or "", "Assistant"), 60)

    @property
    def line(self) -> str:
        return f"{self.who}: {self.text}"

    @property
    def is_testimony(self) -> bool:
        """The agent's own words repeat its memory, so learning from them would feed on itself."""
        return self.row.role in ("user", "tool") or bool(
            self.row.origin == "import" and self.row.speaker
        )


Batch = Sequence[Said]


def first_batch(rows: Iterable[ItemRow], counter: TokenCounter, tokens: int) -> Batch:
    batch: list[Said] = []
    left = tokens
    for row in rows:
        if batch and abs(row.said_at - batch[-1].row.said_at) >= PAUSE:
            break
        said = _said(row, counter, tokens)
        left -= counter.count(said.line) + 1
        if batch and (left < 0 or len(batch) == _MOST_MESSAGES):
            break
        batch.append(said)
    return batch


def _said(row: ItemRow, counter: TokenCounter, tokens: int) -> Said:
    said = Said(row, "")
    most = _RESULT_TOKENS if row.role == "tool" else tokens if said.is_testimony else _REPLY_TOKENS
    most = min(most, tokens - counter.count(said.line) - 1)
    # On one line, so that no text can pass for another speaker's.
    return Said(row, " ".join(render.excerpt(counter, row.text, most, None).split()))

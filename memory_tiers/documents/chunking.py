"""Packs blocks into chunks, cutting where the text itself pauses."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pagefault.foundation.text import storable
from pagefault.memory_tiers.documents.blocks import Block

# The embedder reads 256 tokens. Bytes track tokens across scripts better than characters do.
CHUNK_BYTES = 800

# Best first. An unindented line after a blank one starts a paragraph, or a definition in code.
_PAUSES = [
    re.compile(pause)
    for pause in (
        r"\n[ \t]*\n(?=\S)",
        r"\n[ \t]*\n",
        r"\n",
        r"[.!?][\"'”’)]* +|[。！？।]",
        r"\s",
        r"[,;，、]",
    )
]


@dataclass(frozen=True)
class Chunk:
    text: str
    place: str
    """Where to find it in the file: "page 3", "Setup > Linux", "rows 20-41"."""


def chunks(blocks: Iterable[Block]) -> Iterator[Chunk]:
    pending = _Pending()
    for block in blocks:
        # A heading with no text of its own stays with the section that follows it.
        if (block.is_heading or block.section != pending.section) and pending.has_body:
            yield from pending.drain(keep=0)
            pending = _Pending()
        pending.add(block)
        yield from pending.drain(keep=CHUNK_BYTES)
    yield from pending.drain(keep=0)


class _Spot(NamedTuple):
    start: int
    end: int
    block: Block


class _Pending:
    """The text of one section that is not yet in a chunk."""

    def __init__(self) -> None:
        self.section = ""
        self.has_body = False
        self._text = ""
        self._offset = 0
        self._spots: deque[_Spot] = deque()

    def add(self, block: Block) -> None:
        self.section = block.section
        text = storable(block.text).replace("\0", "")
        if text.strip():
            self.has_body = self.has_body or not block.is_heading
            if block.spot:
                start = self._offset + len(self._text)
                self._spots.append(_Spot(start, start + len(text.rstrip()), block))
        self._text += text

    def drain(self, keep: int) -> Iterator[Chunk]:
        start = 0
        while len(self._text) - start > keep:
            end = start + _cut(self._text[start : start + CHUNK_BYTES + 1])
            span = self._span(self._offset + end)
            if text := _trimmed(self._text[start:end]):
                yield Chunk(text, ", ".join(filter(None, (self.section, span))))
            start = end
        self._text = self._text[start:]
        self._offset += start

    def _span(self, end: int) -> str:
        """The lines, rows or paths up to `end`. Forgets those that no later chunk has."""
        covered = [spot.block for spot in self._spots if spot.start < end]
        while self._spots and self._spots[0].end <= end:
            self._spots.popleft()
        if not covered:
            return ""
        unit, first, last = covered[0].unit, covered[0].spot, covered[-1].spot
        if first == last:
            return f"{unit} {first}".strip()
        return f"{unit}s {first}-{last}" if unit else f"{first} to {last}"


def _cut(text: str) -> int:
    """How many characters go into the next chunk."""
    fits = len(text.encode()[:CHUNK_BYTES].decode(errors="ignore"))
    if fits == len(text):
        return fits
    for pause in _PAUSES:
        if ends := [match.end() for match in pause.finditer(text, fits // 4, fits)]:
            return ends[-1]
    return fits


def _trimmed(text: str) -> str:
    """Without blank lines at either end. The first line keeps its indent."""
    first = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, first) + 1 :].rstrip()

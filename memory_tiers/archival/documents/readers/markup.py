"""What the HTML and DOCX readers share: turning a stream of tags into segments."""

from collections.abc import Iterator
from typing import IO, Any

from pagefault.memory_tiers.archival.documents.chunking import Outline, Segment

CELL, LINE, PARAGRAPH = " | ", "\n", "\n\n"
_GAPS = ["", " ", CELL, LINE, PARAGRAPH]
_PIECE = 1 << 16


class MarkupReader:
    """The base of an lxml parser target. Of the gaps between two texts, the widest is kept."""

    def __init__(self) -> None:
        self.outline = Outline()
        self.prefix = ""
        """Goes before the next text, such as a list's bullet."""
        self._segments: list[Segment] = []
        self._gap = ""
        self._level = 0
        self._title: list[str] = []

    def read(self, source: IO[Any], parser: Any) -> Iterator[Segment]:
        while piece := source.read(_PIECE):
            parser.feed(piece)
            yield from self._segments
            self._segments.clear()
        parser.close()
        yield from self._segments
        self._segments.clear()

    def gap(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_GAPS.index)

    def write(self, text: str) -> None:
        text, self._gap, self.prefix = self._gap + self.prefix + text, "", ""
        if self._level:
            self._title.append(text)
        else:
            self._segments.append(Segment(text, self.outline.section))

    def cell(self) -> None:
        """An empty cell still takes its place, so that columns line up."""
        if self._gap == CELL:
            self.write("")
        self.gap(CELL)

    def start_heading(self, level: int) -> None:
        self.end_heading()
        self._level = level

    def end_heading(self) -> None:
        if title := " ".join("".join(self._title).split()):
            text = f"{PARAGRAPH}{'#' * self._level} {title}"
            self._segments.append(self.outline.heading(self._level, title, text))
            self.gap(PARAGRAPH)
        self._level, self._title = 0, []

    def close(self) -> None:
        self.end_heading()

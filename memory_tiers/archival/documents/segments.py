"""What a reader makes of a file."""

from collections.abc import Iterable
from dataclasses import dataclass

from pagefault.foundation import limits
from pagefault.foundation.text import one_line


@dataclass(frozen=True, slots=True)
class Segment:
    """A run of text with its own line breaks. Joined, the segments are the whole document."""

    text: str
    section: str = ""
    """The page or heading that it stands under. No chunk spans two sections."""
    unit: str = ""
    """What `position` counts, such as "line"."""
    position: str = ""
    """A line or row number, or a JSON path."""
    is_heading: bool = False
    scanned: bool = False
    """Stands for a page that is only a picture."""


def joined(segments: Iterable[Segment]) -> str:
    """The whole text, which must be no longer than a message may be."""
    texts, size = [], 0
    for segment in segments:
        texts.append(segment.text)
        size += len(segment.text)
        limits.check_size("Its text", size, limits.MESSAGE_BYTES, "Ingest it instead.")
    return "".join(texts)


class Outline:
    """The headings above the text that is being read."""

    def __init__(self, section: str = "") -> None:
        self._titles = {0: section}
        self.section = section

    def heading(self, level: int, title: str, text: str) -> Segment:
        self._titles = {above: kept for above, kept in self._titles.items() if above < level}
        self._titles[level] = one_line(title, 80)
        self.section = " > ".join(filter(None, self._titles.values()))
        return Segment(text, self.section, is_heading=True)

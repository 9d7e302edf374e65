"""The segments that a reader makes of a file, and how they are packed into chunks, cut where the
text itself pauses."""

import json
import re
from base64 import b64encode
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, NamedTuple

from pagefault.foundation import limits
from pagefault.foundation.text import one_line, storable

# The embedder reads 256 tokens. Bytes track tokens across scripts better than characters do.
CHUNK_BYTES = 800
HEADER_BYTES = CHUNK_BYTES // 2

# Best first. An unindented line after a blank one starts a paragraph, or a definition in code.
_BREAKS = [
    re.compile(pattern)
    for pattern in (
        r"\n[ \t]*\n(?=\S)",
        r"\n[ \t]*\n",
        r"\n",
        r"[.!?][\"'”’)]* +|[。！？।]",
        r"\s",
        r"[,;，、]",
    )
]


@dataclass(frozen=True, slots=True)
class Segment:
    """What a reader yields: a run of text with its own line breaks. Joined, the segments are the
    whole document."""

    text: str
    section: str = ""
    """The page or heading that it stands under. No chunk spans two sections."""
    unit: str = ""
    """What `position` counts, such as "line"."""
    position: str = ""
    """A line or row number, or a JSON path."""
    is_heading: bool = False
    unread: str = ""
    """If it stands for a part that could not be read, the cause. Its section names the part."""
    needs: str = ""
    """The module whose absence left it unread. Once that is installed, the file is read again."""
    picture: bytes = b""
    """What its whole section was read from, if that is a picture."""
    header: str = ""
    """For a row of a table, the line that opens a chunk which begins with this row."""

    def within(self, place: str) -> "Segment":
        """As part of a file that holds several, such as a mail with attachments."""
        return replace(self, section=f"{place} > {self.section}" if self.section else place)


def joined(segments: Iterable[Segment]) -> str:
    """The whole text, which must be no longer than a message may be."""
    texts, size = [], 0
    for segment in segments:
        text = f"[Not read: {segment.section}. {segment.unread}]\n" if segment.unread else ""
        texts.append(text := text or segment.text)
        size += len(text)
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


@dataclass(frozen=True)
class Chunk:
    text: str
    place: str
    """Where to find it in the file: "page 3", "Setup > Linux", "rows 20-41"."""
    picture: str = ""
    """In base64, on the first of those that were read from one."""


def chunks(segments: Iterable[Segment]) -> Iterator[Chunk]:
    pending = _Pending()
    for segment in segments:
        # A heading with no text of its own stays with the section that follows it.
        if (segment.is_heading or segment.section != pending.section) and pending.has_body:
            yield from pending.drain(keep=0)
            pending = _Pending()
        pending.add(segment)
        yield from pending.drain(keep=CHUNK_BYTES)
    yield from pending.drain(keep=0)


class Spool:
    """Holds a file's chunks until they are stored, so that a bad file stores nothing."""

    def __init__(self, file: IO[bytes]) -> None:
        self.count = 0
        self.unread: dict[str, list[str]] = {}
        """By cause, the parts that could not be read."""
        self.needs: set[str] = set()
        self.has_pictures = False
        self._pictures: dict[str, bytes] = {}
        self._file = file

    def fill(self, segments: Iterable[Segment]) -> None:
        for chunk in chunks(self._noting_unread(segments)):
            picture = b64encode(self._pictures.pop(chunk.place, b"")).decode()
            line = json.dumps([chunk.text, chunk.place, picture], ensure_ascii=False)
            self._file.write(line.encode())
            self._file.write(b"\n")
            self.count += 1
            size, limit = self._file.tell(), limits.UNPACKED_DOCUMENT_BYTES
            limits.check_size("Its text so far", size, limit, "Split it.")

    def batches(self, size: int) -> Iterator[list[Chunk]]:
        self._file.seek(0)
        while lines := list(islice(self._file, size)):
            yield [Chunk(*json.loads(line)) for line in lines]

    def _noting_unread(self, segments: Iterable[Segment]) -> Iterator[Segment]:
        for segment in segments:
            if segment.picture:
                self._pictures[segment.section], self.has_pictures = segment.picture, True
            if segment.needs:
                self.needs.add(segment.needs)
            if segment.unread:
                self.unread.setdefault(segment.unread, []).append(segment.section)
            else:
                yield segment


class _Located(NamedTuple):
    """A segment that has a position or a header, and where in the section its text lies."""

    start: int
    end: int
    segment: Segment


class _Pending:
    """The text of one section that is not yet in a chunk."""

    def __init__(self) -> None:
        self.section = ""
        self.has_body = False
        self._text = ""
        self._offset = 0
        self._located: deque[_Located] = deque()

    def add(self, segment: Segment) -> None:
        self.section = segment.section
        text = storable(segment.text).replace("\0", "")
        if text.strip():
            self.has_body = self.has_body or not segment.is_heading
            if segment.position or segment.header:
                start = self._offset + len(self._text)
                self._located.append(_Located(start, start + len(text.rstrip()), segment))
        self._text += text

    def drain(self, keep: int) -> Iterator[Chunk]:
        """Cut off chunks until at most `keep` characters are left."""
        start = 0
        while len(self._text) - start > keep:
            header = self._header_at(self._offset + start)
            room = CHUNK_BYTES - len(header.encode())
            end = start + _cut(self._text[start : start + room + 1], room)
            span = self._span(self._offset + end)
            if text := _trimmed(self._text[start:end]):
                yield Chunk(header + text, ", ".join(filter(None, (self.section, span))))
            start = end
        self._text = self._text[start:]
        self._offset += start

    def _header_at(self, start: int) -> str:
        first = self._located[0] if self._located else None
        return storable(first.segment.header) if first and first.start <= start else ""

    def _span(self, end: int) -> str:
        """The lines, rows or paths up to `end`. Forgets those that no later chunk has."""
        covered = [each.segment for each in self._located if each.start < end]
        covered = [segment for segment in covered if segment.position]
        while self._located and self._located[0].end <= end:
            self._located.popleft()
        if not covered:
            return ""
        unit, first, last = covered[0].unit, covered[0].position, covered[-1].position
        if first == last:
            return f"{unit} {first}".strip()
        return f"{unit}s {first}-{last}" if unit else f"{first} to {last}"


def _cut(text: str, room: int) -> int:
    """How many characters go into the next chunk."""
    fits = len(text.encode()[:room].decode(errors="ignore"))
    if fits == len(text):
        return fits
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, fits // 4, fits)]:
            return ends[-1]
    return fits


def _trimmed(text: str) -> str:
    """Without blank lines at either end. The first line keeps its indent."""
    first = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, first) + 1 :].rstrip()

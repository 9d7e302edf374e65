"""Plain text, code and Markdown."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

from pagefault.foundation.files import open_text
from pagefault.memory_tiers.archival.documents.chunking import Outline, Segment

_LONGEST_PIECE = 1 << 14
_WINDOW_LINES = 2000
_FRONT_MATTER = re.compile(r"\A---\n(?=[\w-]+:).*?\n---\n", re.DOTALL)


def read_text(path: Path) -> Iterator[Segment]:
    number = 1
    for line in _lines(path):
        yield Segment(line, unit="line", position=str(number))
        number += line.endswith("\n")


def read_markdown(path: Path) -> Iterator[Segment]:
    outline = Outline()
    for lines, headings in _windows(path):
        for number, line in enumerate(lines):
            if number in headings:
                yield outline.heading(*headings[number], line)
            else:
                yield Segment(line, outline.section)


def _lines(path: Path) -> Iterator[str]:
    """A very long line comes in pieces."""
    with open_text(path) as text:
        while line := text.readline(_LONGEST_PIECE):
            yield line


def _windows(path: Path) -> Iterator[tuple[list[str], dict[int, tuple[int, str]]]]:
    """Runs of whole Markdown blocks, with the level and title of the lines that are headings."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").disable("inline")
    rest = _lines(path)
    lines: list[str] = []
    while more := list(islice(rest, _WINDOW_LINES)):
        lines += more
        # The start of a line decides what it is, and each piece must count as one line.
        source = "".join(line[:400].rstrip("\n") + "\n" for line in lines)
        source = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), source)
        headings, last_start = {}, 0
        for token, following in pairwise([*parser.parse(source), None]):
            if token and token.map and token.level == 0:
                last_start = token.map[0]
                if following and token.type == "heading_open":
                    headings[last_start] = int(token.tag[1]), following.content
        # The last block may go on in the next window, unless it fills this one.
        end = last_start if last_start and len(more) == _WINDOW_LINES else len(lines)
        yield lines[:end], headings
        lines = lines[end:]
    yield lines, {}

"""Reads text, code, Markdown and JSON, piece by piece."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from pagefault.foundation import json_stream
from pagefault.foundation.files import decoded
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.documents.chunking import Outline, Segment
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.archival.documents.readers.tables import keeping_headers

_LONGEST_PIECE = 1 << 14
_WINDOW_LINES = 2000
_FRONT_MATTER = re.compile(r"\A---\n(?=[\w-]+:).*?\n---\n", re.DOTALL)

_CITED_LEVELS = 2
_INDENTED_LEVELS = 8


def read_text(source: Source) -> Iterator[Segment]:
    number = 1
    for line in _lines(source):
        yield Segment(line, unit="line", position=str(number))
        number += line.endswith("\n")


def read_markdown(source: Source) -> Iterator[Segment]:
    return keeping_headers(_outlined(source))


def _outlined(source: Source) -> Iterator[Segment]:
    outline = Outline()
    for lines, headings in _windows(source):
        for number, line in enumerate(lines):
            if number in headings:
                yield outline.heading(*headings[number], line)
            else:
                yield Segment(line, outline.section)


def _lines(source: Source) -> Iterator[str]:
    """A very long line comes in pieces."""
    with decoded(source.open()) as text:
        while line := text.readline(_LONGEST_PIECE):
            yield line


def _windows(source: Source) -> Iterator[tuple[list[str], dict[int, tuple[int, str]]]]:
    """Runs of whole Markdown blocks, with the level and title of the lines that are headings."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").disable("inline")
    rest = _lines(source)
    lines: list[str] = []
    while more := list(islice(rest, _WINDOW_LINES)):
        lines += more
        # The start of a line decides what it is, and each piece must count as one line.
        starts = "".join(line[:400].rstrip("\n") + "\n" for line in lines)
        starts = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), starts)
        headings, last_start = {}, 0
        for token, following in pairwise([*parser.parse(starts), None]):
            if token and token.map and token.level == 0:
                last_start = token.map[0]
                if following and token.type == "heading_open":
                    headings[last_start] = int(token.tag[1]), following.content
        # The last block may go on in the next window, unless it fills this one.
        end = last_start if last_start and len(more) == _WINDOW_LINES else len(lines)
        yield lines[:end], headings
        lines = lines[end:]
    yield lines, {}


def read_json(source: Source) -> Iterator[Segment]:
    """JSON and JSON Lines, as indented keys and values that cite their path."""
    # For each open container, the key or index that is being read. JSON Lines count as an array.
    steps: list[str | int] = [] if source.suffix == ".json" else [-1]
    with decoded(source.open()) as text:
        for depth, event, value in json_stream.events(text):
            if event == "map_key":
                steps[-1] = value
            elif event in json_stream.CLOSING:
                steps.pop()
                # A blank line after each object is where chunks prefer to end.
                if event == "end_map":
                    yield Segment("\n")
            else:
                if steps and isinstance(steps[-1], int):
                    steps[-1] += 1
                key = f"{steps[-1]}:" if steps and isinstance(steps[-1], str) else ""
                if line := f"{key} {_json_value(event, value)}".strip():
                    indent = " " * min(depth - 1, _INDENTED_LEVELS)
                    yield Segment(f"{indent}{line}\n", position=_json_path(steps))
                if event in json_stream.OPENING:
                    steps.append("" if event == "start_map" else -1)


def _json_value(event: str, value: object) -> str:
    if event in json_stream.OPENING:
        return ""
    return {"null": "null", "boolean": "true" if value else "false"}.get(event, str(value))


def _json_path(steps: list[str | int]) -> str:
    cited = (
        f"[{step}]" if isinstance(step, int) else f".{one_line(step, 40)}"
        for step in steps[:_CITED_LEVELS]
    )
    return "$" + "".join(cited)

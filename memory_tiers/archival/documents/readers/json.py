"""JSON and JSON Lines, as indented keys and values that cite their path."""

from collections.abc import Iterator
from pathlib import Path

from pagefault.foundation import json_stream
from pagefault.foundation.files import open_text
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.documents.chunking import Segment

_CITED_LEVELS = 2
_INDENTED_LEVELS = 8


def read_json(path: Path) -> Iterator[Segment]:
    # For each open container, the key or index that is being read. JSON Lines count as an array.
    steps: list[str | int] = [] if path.suffix.lower() == ".json" else [-1]
    with open_text(path) as text:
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
                if line := f"{key} {_shown(event, value)}".strip():
                    indent = " " * min(depth - 1, _INDENTED_LEVELS)
                    yield Segment(f"{indent}{line}\n", position=_path(steps))
                if event in json_stream.OPENING:
                    steps.append("" if event == "start_map" else -1)


def _shown(event: str, value: object) -> str:
    if event in json_stream.OPENING:
        return ""
    return {"null": "null", "boolean": "true" if value else "false"}.get(event, str(value))


def _path(steps: list[str | int]) -> str:
    cited = (
        f"[{step}]" if isinstance(step, int) else f".{one_line(step, 40)}"
        for step in steps[:_CITED_LEVELS]
    )
    return "$" + "".join(cited)

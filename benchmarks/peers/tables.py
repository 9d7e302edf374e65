"""Writes the results as Markdown, for docs/measurements.md."""

from collections.abc import Callable
from statistics import mean, median
from typing import Any

Json = dict[str, Any]
AROUND = {10: slice(2, 17), 300: slice(275, 325)}
"""The turns that stand for turn 10 and turn 300. A mean counts the work done in batches."""


def markdown(results: Json) -> str:
    return "\n\n".join(
        [
            _setting(results),
            "![CPU for a turn as the chat grows](peers/turns.svg)",
            turns(results),
            _long_chat(results),
            "![Start-up, memory, storage and uncached tokens](peers/costs.svg)",
            _search(results),
        ]
    )


def _setting(results: Json) -> str:
    machine = results["machine"]
    versions = ", ".join(f"{name} {number}" for name, number in results["versions"].items())
    return (
        f"{machine['processor']}, {machine['cores']} cores, {machine['system']}, "
        f"with a load average of {machine['load']:.1f} at the end.\n{versions}."
    )


def turns(results: Json) -> str:
    def typical(measure: str, turn: int) -> Callable[[Json], str]:
        return lambda c: f"{mean(c[measure][AROUND[turn]]):.1f} ms"

    rows = {f"CPU, turn {turn}": typical("cpu_ms", turn) for turn in AROUND}
    rows |= {f"Wall time, turn {turn}": typical("wall_ms", turn) for turn in AROUND}
    rows["Start to first request"] = lambda c: f"{median(c['seconds']):.2f} s"
    columns = {name: c | results["starts"][name] for name, c in results["short_turns"].items()}
    return _table("Short turns", columns, rows | _FOOTPRINT)


def _long_chat(results: Json) -> str:
    columns = results["long_chat"]
    rows = {
        "Tokens sent": lambda c: f"{c['tokens']:,}",
        "Repeat the previous prefix": lambda c: f"{c['repeated_tokens'] / c['tokens']:.1%}",
        "Do not repeat it": lambda c: f"{c['tokens'] - c['repeated_tokens']:,}",
        "Requests for a summary": lambda c: str(c["summaries"]),
        "Stored": _FOOTPRINT["Stored"],
    }
    return _table(f"A long chat: {columns['Pagefault']['turns']} turns", columns, rows)


def _search(results: Json) -> str:
    columns, ours = results["search"], results["search"]["Pagefault"]
    rows = {
        "CPU, a search": lambda c: f"{c['search_cpu_ms']:.1f} ms",
        "Wall time, a search": lambda c: f"{c['search_wall_ms']:.1f} ms",
        "CPU, adding a message": lambda c: f"{c['add_cpu_ms']:.1f} ms",
        "Wall time, adding a message": lambda c: f"{c['add_wall_ms']:.1f} ms",
    }
    if ours["recall"] is not None:
        rows[f"Evidence recall@{ours['depth']}"] = lambda c: f"{c['recall']:.1%}"
    title = f"Search: {ours['messages']:,} messages, {ours['questions']:,} questions"
    return _table(title, columns, rows | _FOOTPRINT)


_FOOTPRINT = {
    "Resident memory": lambda c: f"{c['resident_bytes'] / 1e6:.0f} MB",
    "Stored": lambda c: f"{c['stored_bytes'] / 1e6:.1f} MB",
}


def _table(title: str, columns: Json, rows: dict[str, Callable[[Any], str]]) -> str:
    lines = [[title, *columns], ["---", *["---:"] * len(columns)]]
    lines += [[label, *map(cell, columns.values())] for label, cell in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

"""Draws charts beside a file of results: python -m benchmarks.peers.charts RESULTS.json"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.peers.tables import Json

SMOOTHED_TURNS = 25
COLOURS = {
    "Bare SDK call": "#8a8f98",
    "Pagefault": "#1c5fb8",
    "LangGraph": "#c2571a",
    "LangGraph, tuned": "#e8a060",
}
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "font.size": 10,
    "svg.hashsalt": "pagefault",  # The same results give the same file.
}


def turns(results: Json) -> Figure:
    figure = Figure((9, 4), layout="constrained")
    axes = figure.subplots()
    for name, figures in results["short_turns"].items():
        cpu = figures["cpu_ms"]
        starts = range(0, len(cpu), SMOOTHED_TURNS)
        middles = [start + (SMOOTHED_TURNS + 1) / 2 for start in starts]
        means = [mean(cpu[start : start + SMOOTHED_TURNS]) for start in starts]
        axes.plot(middles, means, "o-", color=COLOURS[name], label=name, markersize=4)
    axes.set_title(f"CPU for a turn, in ms (means of {SMOOTHED_TURNS} turns)")
    axes.set(xlabel="Turn", xlim=(0, None), ylim=(0, None))
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    return figure


def costs(results: Json) -> Figure:
    figure = Figure((9, 4.6), layout="constrained")
    start, resident, stored, fresh = figure.subplots(2, 2).flat
    short, long = results["short_turns"], results["long_chat"]
    _bars(start, "Start to first request, s", results["starts"], lambda c: median(c["seconds"]), 2)
    _bars(resident, "Resident memory, MB", short, lambda c: c["resident_bytes"] / 1e6, 0)
    _bars(stored, "Stored by the long chat, MB", long, lambda c: c["stored_bytes"] / 1e6, 1)
    _bars(fresh, "Its tokens that repeat no prefix, %", long, _fresh_percent, 1)
    return figure


def _fresh_percent(chat: Json) -> float:
    return 100 * (1 - chat["repeated_tokens"] / chat["tokens"])


def _bars(
    axes: Axes, title: str, contenders: Json, value: Callable[[Json], float], decimals: int
) -> None:
    values, colours = map(value, contenders.values()), map(COLOURS.get, contenders)
    bars = axes.barh(list(contenders), list(values), color=list(colours))
    axes.bar_label(bars, fmt=f"%.{decimals}f", padding=3)
    axes.set(title=title, xticks=[], xmargin=0.18)
    axes.invert_yaxis()
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(left=False)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    rcParams.update(STYLE)
    for chart in (turns, costs):
        figure = chart(json.loads(path.read_text()))
        figure.savefig(path.with_name(f"{chart.__name__}.svg"), metadata={"Date": None})

import io
from contextlib import nullcontext

from rich.console import Console

from pagefault import Progress
from pagefault.cli.bars import Bars


def drawn(*, terminal, hidden=False):
    console = Console(file=io.StringIO(), force_terminal=terminal, force_interactive=terminal)
    bars = Bars(console)
    with bars.hidden() if hidden else nullcontext():
        for done in (0, 1_000_000, 2_000_000):
            bars.report(Progress("Downloading [/a]", done, 2_000_000, "bytes"))
    return console.file.getvalue()


def test_a_download_states_its_size_and_then_draws_a_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    shown = drawn(terminal=True)
    assert shown.index("Downloading [/a] (2.0 MB)") < shown.index("1.0 MB of 2.0 MB")


def test_a_log_gets_one_line_for_a_download():
    assert drawn(terminal=False) == "Downloading [/a] (2.0 MB)\n"


def test_nothing_is_drawn_over_a_prompt():
    assert drawn(terminal=True, hidden=True) == ""

"""How slow work tells a person what it is doing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    """One report. Reports with the same `task` update one bar, which ends at `done == total`."""

    task: str
    done: int
    total: int
    unit: Literal["bytes", "items"] = "items"


OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    pass

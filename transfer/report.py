"""What an export reports."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ExportReport:
    agents: list[str]
    file: Path
    markdown: Path | None
    masked: int
    """How many different keys were found in memory, and replaced in the export."""

"""Finds the files that an ingest takes from a folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pagefault.foundation import limits
from pagefault.foundation.credentials.files import needs_own_grant
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.files import Skipped, explained
from pagefault.foundation.text import storable

# Hidden files (where keys are kept), Office's lock files, and what programs install or generate.
_IGNORED_PREFIXES = (".", "~$")
_IGNORED = {"node_modules", "site-packages", "__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class FoundFile:
    path: Path
    name: str
    """How it is cited: its path from the folder that was named, that folder included."""


def files_at(path: Path) -> Iterator[FoundFile | Skipped]:
    """The file itself, or those that an ingest takes from a folder."""
    name = storable(Path(os.path.abspath(path)).name)  # noqa: PTH100 (a link keeps its name)
    return _walk(path, name, 0, Path(os.path.realpath(path)))


def _walk(path: Path, name: str, depth: int, top: Path) -> Iterator[FoundFile | Skipped]:
    if depth and needs_own_grant(path.absolute(), top):
        yield Skipped(name, "It is of a kind that holds secrets. Name it by itself to ingest it.")
        return
    try:
        with explained():
            children = _children(path, depth) if path.is_dir() else None
    except PagefaultError as error:
        yield Skipped(name, str(error))
        return
    if children is None:
        yield FoundFile(path, name)
        return
    if not children and depth == 0:
        yield Skipped(name, "The folder is empty, or holds only hidden files.")
    for child in children:
        yield from _walk(child, f"{name}/{storable(child.name)}", depth + 1, top)


def _children(folder: Path, depth: int) -> list[Path]:
    if depth and folder.is_symlink():
        raise PagefaultError("It is a link to a folder. Name it by itself to ingest it.")
    if depth > limits.FOLDER_DEPTH:
        raise LimitError(
            f"It is deeper than the limit of {limits.FOLDER_DEPTH} folders. Name it by itself."
        )
    return sorted(
        child
        for child in folder.iterdir()
        if not child.name.startswith(_IGNORED_PREFIXES) and child.name not in _IGNORED
    )

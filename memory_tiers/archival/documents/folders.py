"""Finds the files that an ingest takes from a folder, and how they stand on disk."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pagefault.foundation import limits
from pagefault.foundation.credentials.files import needs_own_grant
from pagefault.foundation.errors import ConflictError, LimitError, NotFoundError, PagefaultError
from pagefault.foundation.files import Skipped, explained
from pagefault.foundation.text import storable
from pagefault.memory_tiers.archival.documents.library import identity

# Hidden files (where keys are kept), Office's lock files, and what programs install or generate.
_IGNORED_PREFIXES = (".", "~$")
_IGNORED = {"node_modules", "site-packages", "__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class FoundFile:
    path: Path
    name: str
    """How it is cited: its path from the folder that was named, that folder included."""


class Seen(NamedTuple):
    file: FoundFile
    stat: os.stat_result

    @property
    def mark(self) -> str:
        """The mode counts, so that a file is tried again once it may be read."""
        return f"{self.stat.st_size} {self.stat.st_mtime_ns} {self.stat.st_mode}"

    def has_size_of(self, mark: str) -> bool:
        return mark.startswith(f"{self.stat.st_size} ")


@dataclass
class Look:
    top: Path
    inode: str
    """Tells the folder from another in its place, such as the bare mount point of its drive."""
    files: dict[str, Seen] = field(default_factory=dict)
    """By the path that each has as a document."""
    skipped: list[Skipped] = field(default_factory=list)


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


def look_at(top: Path) -> Look:
    try:
        with explained():
            if top.is_file():
                raise PagefaultError("It is a file. Name the folder that it is in.")
            os.scandir(top).close()
            look = Look(top, _inode(top))
            found = list(islice(files_at(top), limits.WATCHED_FILES + 1))
            if len(found) > limits.WATCHED_FILES:
                raise LimitError(f"It has over {limits.WATCHED_FILES:,} files. Watch a subfolder.")
            if _inode(top) != look.inode:
                raise ConflictError("It was replaced just now. Try again.")
    except PagefaultError as error:
        raise type(error)(f"Cannot watch {top}: {error}") from error
    for each in found:
        if isinstance(each, FoundFile):
            _add(look, each)
        elif each.name != top.name:  # An empty folder may well be watched.
            look.skipped.append(each)
    return look


def _add(look: Look, file: FoundFile) -> None:
    try:
        with explained():
            look.files[identity(file.path)] = Seen(file, file.path.stat())
    except NotFoundError:
        pass
    except PagefaultError as error:
        look.skipped.append(Skipped(file.name, str(error)))


def _inode(folder: Path) -> str:
    stat = folder.stat()
    return f"{stat.st_dev} {stat.st_ino}"

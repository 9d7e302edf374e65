"""Keeps the files that Pagefault makes for their owner alone, whatever the umask."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
_OF_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def create_private(file: Path) -> None:
    """An empty file, if there is none, for a library to fill. SQLite gives its logs the same mode.
    A failure is left to the library, which meets it too."""
    with suppress(OSError):
        os.close(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE_FILE))


def is_exposed(path: Path) -> bool:
    # Windows has access lists, which a user's folders pass on, and no such modes.
    with suppress(OSError):
        return os.name == "posix" and bool(path.stat().st_mode & _OF_OTHERS)
    return False


def make_private(path: Path) -> None:
    """With all that is in it. What cannot be changed, such as another user's file, stays."""
    for each in _tree(path):
        if is_exposed(each):
            with suppress(OSError):
                each.chmod(stat.S_IMODE(each.stat().st_mode) & ~_OF_OTHERS)


def _tree(top: Path) -> Iterator[Path]:
    yield top
    for folder, folders, files in os.walk(top):
        inside = (Path(folder, name) for name in (*folders, *files))
        yield from (path for path in inside if not path.is_symlink())

"""Scratch folders that hold a copy of memory, and the removal of those whose process was killed.

Each is noted in the data folder, beside a lock that lasts as long as its process does.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from pagefault.foundation.errors import StorageError
from pagefault.foundation.permissions import make_private

_NOTE, _LOCK = ".draft-", ".lock"
_SCRATCH = ".pagefault-"


@contextmanager
def drafted(home: Path, path: Path) -> Iterator[Path]:
    """A draft in a scratch folder, which takes the place of `path` once it is whole and on disk.
    Only its owner may read it, since it is a copy of what the store in `home` holds."""
    with _noted(home) as note:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=_SCRATCH, dir=path.parent) as scratch:
                draft = Path(scratch, path.name)
                note.write_bytes(os.fsencode(draft.parent.absolute()))
                yield draft
                make_private(draft)
                if draft.is_file():
                    with draft.open("rb+") as file:
                        os.fsync(file.fileno())
                draft.replace(path)
        except OSError as error:
            raise StorageError(
                f"Cannot write {path}: {error.strerror or error}. "
                "Check the folder and its free space."
            ) from error


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    with _noted(home) as note:
        folder = home.absolute() / f"{_SCRATCH}{uuid4().hex}"
        note.write_bytes(os.fsencode(folder))
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def clear_abandoned(home: Path) -> list[Path]:
    """Returns the folders that could not be removed."""
    # Listed first: a folder is made after its lock, so that lock is in the list that follows.
    inside, left, in_use = list(home.glob(f"{_SCRATCH}*/")), [], False
    for lock in {each.with_suffix(_LOCK) for each in home.glob(f"{_NOTE}*")}:
        from filelock import FileLock, Timeout

        try:
            with FileLock(lock, timeout=0, mode=0o600):
                stays = _remove_noted(lock.with_suffix(""))
            lock.unlink(missing_ok=True)
            left += stays
        except (Timeout, OSError):
            in_use = True
    for folder in () if in_use else inside:  # Older releases kept no notes.
        left += _remove(folder)
    return list(dict.fromkeys(left))


@contextmanager
def _noted(home: Path) -> Iterator[Path]:
    from filelock import FileLock

    note = home / f"{_NOTE}{uuid4().hex}"
    lock = FileLock(note.with_suffix(_LOCK), mode=0o600)
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
        note.touch(mode=0o600)
    except OSError as error:
        raise StorageError(
            f"Cannot write in {home}: {error.strerror}. Check the folder and its free space."
        ) from error
    try:
        yield note
    finally:
        note.unlink(missing_ok=True)
        lock.release()
        with suppress(OSError):
            note.with_suffix(_LOCK).unlink()


def _remove_noted(note: Path) -> list[Path]:
    stays = []
    with suppress(FileNotFoundError):
        if (folder := Path(os.fsdecode(note.read_bytes()))).name.startswith(_SCRATCH):
            stays = _remove(folder)
        if not stays:
            note.unlink()
    return stays


def _remove(folder: Path) -> list[Path]:
    shutil.rmtree(folder, ignore_errors=True)
    return [folder] if folder.exists() else []

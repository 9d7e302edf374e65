"""Skills on disk: finds them in a folder, reads their files, and writes one out."""

import os
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from pagefault.foundation import limits
from pagefault.foundation.credentials.files import needs_own_grant
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.files import Skipped, decoded, explained, file_size
from pagefault.foundation.text import storable
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.skills import format
from pagefault.memory_tiers.skills.format import FILE, Manifest

_NO_PART = ("node_modules", "__pycache__")
_LEADS_OUT = "It is a link that leads out of the folder. Grant or add its target as well."


@dataclass(frozen=True)
class FolderSkill:
    manifest: Manifest
    digest: str
    folder: Path
    root: Path
    """The folder that the user named, which no link may leave."""

    def files(self, store: Path | None) -> dict[str, Path]:
        """Its other files, by their paths within it: none that is hidden or holds secrets."""
        found: dict[str, Path] = {}
        store = None if store in self.root.parents else store
        for count, path in enumerate(_walk(self.folder, store)):
            if count > limits.SKILL_FILES:
                raise LimitError(f"It has over {limits.SKILL_FILES:,} files. Remove some.")
            name, real = path.relative_to(self.folder).as_posix(), Path(os.path.realpath(path))
            is_inside = real.is_relative_to(self.root) and store not in real.parents
            is_other = name.casefold() != FILE.casefold() and storable(name) == name
            if is_inside and is_other and real.is_file() and not needs_own_grant(path, self.root):
                found[name] = real
        return dict(sorted(found.items()))


def scan(root: str) -> Iterator[FolderSkill | Skipped]:
    """The folder itself if it is a skill, and else those below it. A file is read again only once
    it has changed."""
    waiting, seen = deque([root]), {root}
    while waiting:
        folder = waiting.popleft()
        try:
            with explained():
                # The usual spelling saves listing each skill's folder at every step of a turn.
                is_usual = os.path.lexists(file := f"{folder}{os.sep}{FILE}")
                entries = [] if is_usual else sorted(os.scandir(folder), key=lambda e: e.name)
                named = (e.path for e in entries if e.name.casefold() == FILE.casefold())
                if file := file if is_usual else next(named, ""):
                    yield _skill(file, folder, root)
                    continue
                below = [e for e in entries if _is_part(e.name) and e.is_dir()]
        except PagefaultError as error:
            yield Skipped(storable(folder), str(error))
            continue
        for entry in below:
            real = os.path.realpath(entry) if entry.is_symlink() else entry.path
            if entry.is_symlink() and not Path(real).is_relative_to(root):
                yield Skipped(storable(entry.path), _LEADS_OUT)
            elif len(seen) > limits.SKILL_FOLDERS:
                yield Skipped(root, f"Only {limits.SKILL_FOLDERS:,} folders are searched.")
                break
            elif real not in seen:
                seen.add(real)
                waiting.append(real)


def write(folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> None:
    """Into a new folder. A path may come from an imported file, so one that leads out is left."""
    folder.mkdir(parents=True)
    (folder / FILE).write_text(format.write(manifest), encoding="utf-8", newline="\n")
    for name, data in files.items():
        parts = PurePosixPath(name).parts
        is_plain = parts and all(_is_part(part) and not {*part} & {*"/\\:\0"} for part in parts)
        if is_plain and name.casefold() != FILE.casefold():
            (file := folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
            if data.startswith((b"#!", b"\x7fELF")):
                file.chmod(file.stat().st_mode | 0o100)


def _skill(file: str, folder: str, root: str) -> FolderSkill | Skipped:
    if os.path.islink(file):  # noqa: PTH114 (a Path for each skill costs more than the call)
        file = os.path.realpath(file)
        if not Path(file).is_relative_to(root):
            raise PagefaultError(_LEADS_OUT)
    stat = os.stat(file)  # noqa: PTH116
    return _read(
        file, folder, root, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    )


@lru_cache(maxsize=2 * limits.SKILL_FOLDERS)
def _read(file: str, folder: str, root: str, state: object) -> FolderSkill | Skipped:
    try:
        remedy = "Move the details into other files."
        limits.check_size(FILE, file_size(Path(file)), limits.SKILL_BYTES, remedy)
        with decoded(Path(file).open("rb")) as opened:
            text = opened.read()
        manifest = format.read(text, Path(folder).name)
    except PagefaultError as error:
        return Skipped(storable(folder), str(error))
    return FolderSkill(manifest, digest_of(text.encode()), Path(folder), Path(root))


def _walk(folder: Path, store: Path | None) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if _is_part(name) and Path(parent, name) != store]
        yield from (Path(parent, name) for name in names if _is_part(name))


def _is_part(name: str) -> bool:
    return not name.startswith(".") and name not in _NO_PART

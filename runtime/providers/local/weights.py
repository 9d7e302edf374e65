"""From what follows `local/` to a GGUF file on disk, downloaded and converted at most once."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pagefault.foundation.errors import ModelError
from pagefault.foundation.progress import OnProgress, Progress
from pagefault.runtime.providers.local.cache import (
    READY_BUILD,
    READY_REPOSITORY,
    hub_folder,
    model_folder,
)
from pagefault.runtime.providers.local.convert import SETTINGS_FILES, Converter
from pagefault.runtime.providers.local.hub import RefusedError, Repository
from pagefault.runtime.providers.vendors import BUILT_IN

_REPOSITORY = re.compile(r"(?P<name>\w[\w.-]{0,95}/\w[\w.-]{0,95})(:(?P<file>.+))?", re.ASCII)
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_PREFERRED_BUILDS = ("q4_k_m", "q4_0", "q5_k_m", "q8_0")
_CONVERTED = "model.gguf"
# An 8-bit file against its 16-bit source: the most that a conversion writes.
_CONVERTED_SHARE = 0.55


def gguf_file(spec: str, cache: Path, progress: OnProgress) -> Path:
    try:
        path = Path(os.path.expanduser(spec))  # noqa: PTH111  (pathlib's raises on ~unknown)
        if spec and path.exists():
            return _from_disk(path.absolute(), cache, progress)
        repository = _REPOSITORY.fullmatch(spec)
        if not repository or re.search(r"\.\.|--|[.-](/|$)|\.git$|\.gguf$", repository["name"]):
            raise ModelError(
                f"There is no file or folder {spec!r}. "
                "Write local/PATH, or local/OWNER/NAME for a model on Hugging Face."
            )
        return _from_hub(repository["name"], repository["file"], cache, progress)
    except OSError as error:
        raise ModelError(
            f"Cannot prepare {spec}: {error}. Check free space and access to {cache}."
        ) from error


def _from_disk(path: Path, cache: Path, progress: OnProgress) -> Path:
    if not path.is_dir():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelError(f"{path} is not a GGUF file. Name one, or a model's folder.")
        return path
    files = sorted(file.name for file in path.iterdir())
    if ggufs := _choose_gguf(str(path), files, None):
        return path / ggufs[0]
    weights = [path / file for file in _safetensors(str(path), files)]
    settings = {file: path / file for file in SETTINGS_FILES if file in files}

    def convert(_downloads: Path, result: Path) -> None:
        converter = Converter(path.name, settings)
        _check_space(path.name, result, sum(map(_size, weights)) * _CONVERTED_SHARE)
        converter.write(weights, result / _CONVERTED, progress)

    # Weights that are trained again in place must be converted again.
    state = [(str(f), _size(f), f.stat().st_mtime_ns) for f in (*weights, *settings.values())]
    return _once(model_folder(cache, path.name, repr(state)), path.name, convert, progress)


def _from_hub(name: str, wanted: str | None, cache: Path, progress: OnProgress) -> Path:
    def fetch(downloads: Path, result: Path) -> None:
        if name.lower() == BUILT_IN and not wanted:
            # Only a refusal is worth a download three times the size. A fault may pass.
            with suppress(RefusedError):
                ready = Repository(READY_REPOSITORY)
                ggufs = _choose_gguf(ready.name, ready.files, READY_BUILD)
                return _fetch_ggufs(ready, ggufs, downloads, result, progress)
        repository = Repository(name)
        if ggufs := _choose_gguf(name, repository.files, wanted):
            return _fetch_ggufs(repository, ggufs, downloads, result, progress)
        shards = _safetensors(name, repository.files)
        settings = [file for file in SETTINGS_FILES if file in repository.files]
        converter = Converter(name, _download(repository, settings, downloads, lambda _: None))
        weights = _download(repository, shards, downloads, progress, _CONVERTED_SHARE)
        return converter.write([weights[file] for file in shards], result / _CONVERTED, progress)

    return _once(hub_folder(cache, name, wanted), name, fetch, progress)


def _fetch_ggufs(
    repository: Repository, files: list[str], downloads: Path, result: Path, progress: OnProgress
) -> None:
    for file, path in _download(repository, files, downloads, progress).items():
        keep = shutil.move if path.is_relative_to(downloads) else _link_or_copy
        keep(path.resolve(), result / Path(file).name)


def _once(
    folder: Path, name: str, make: Callable[[Path, Path], None], progress: OnProgress
) -> Path:
    """`make` fills a folder that gets its final name only when complete. What it downloads
    outlives an interruption, so that the next attempt resumes."""
    ready, unfinished, downloads = folder / "ready", folder / "unfinished", folder / "downloads"
    if not any(ready.glob("*.gguf")) or downloads.exists():
        lock = _wait_for_lock(folder.with_name(f"{folder.name}.lock"), name, progress)
        try:
            if not any(ready.glob("*.gguf")):
                for stale in (unfinished, ready):
                    shutil.rmtree(stale, ignore_errors=True)
                unfinished.mkdir(parents=True)
                make(downloads, unfinished)
                _flush(unfinished)
                unfinished.rename(ready)
            shutil.rmtree(downloads, ignore_errors=True)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
            lock.release()
    return min(ready.glob("*.gguf"))


def _wait_for_lock(path: Path, name: str, progress: OnProgress) -> FileLock:
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        task = f"Waiting for another process to prepare {name}"
        progress(Progress(task, 0, 1))
        lock.acquire()
        progress(Progress(task, 1, 1))
    return lock


def _flush(folder: Path) -> None:
    """Without this, a power cut could leave an empty model under the final name."""
    for path in folder.iterdir():
        if not path.is_symlink() and path.stat().st_nlink == 1:
            with path.open("ab") as file:
                os.fsync(file.fileno())


def _download(
    repository: Repository,
    files: Sequence[str],
    downloads: Path,
    progress: OnProgress,
    spare_share: float = 0,
) -> dict[str, Path]:
    held = repository.already_held(files)
    sizes = {file: repository.size(file) for file in files if file not in held}
    targets = {file: downloads / repository.commit / Path(file).name for file in sizes}
    (downloads / repository.commit).mkdir(parents=True, exist_ok=True)
    done, total = sum(map(_size, targets.values())), sum(sizes.values())
    spare = (total + sum(map(_size, held.values()))) * spare_share
    _check_space(repository.name, downloads, total - done + spare)

    def advance(count: int) -> None:
        nonlocal done
        done += count
        task = f"Downloading {repository.name} once"
        progress(Progress(task, done, total, "bytes"))

    for file, target in targets.items():
        advance(0)
        repository.download(file, sizes[file], target, advance)
    return held | targets


def _choose_gguf(name: str, files: Sequence[str], wanted: str | None) -> list[str]:
    """Every shard of one build, or nothing if there is no GGUF file. `wanted` is a file's name,
    or a part of one such as Q8_0."""
    ggufs = [f for f in files if f.endswith(".gguf") and "mmproj" not in f.lower()]
    builds = sorted({_SHARD.sub("", file) for file in ggufs}, key=lambda b: (len(b), b))
    if wanted:
        parts = [_SHARD.sub("", wanted).lower()]
    elif builds:
        parts = [*_PREFERRED_BUILDS, ""]
    else:
        return []
    chosen = next((build for part in parts for build in builds if part in build.lower()), None)
    if chosen is None:
        remedy = f"It has {', '.join(builds[:8])}" if builds else "Leave out the file's name"
        raise RefusedError(f"{name} has no GGUF file {wanted!r}. {remedy}.")
    return [file for file in ggufs if _SHARD.sub("", file) == chosen]


def _safetensors(name: str, files: Sequence[str]) -> list[str]:
    shards = [f for f in files if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", f)]
    if not shards:
        raise ModelError(f"{name} holds no GGUF or safetensors model. Name one that does.")
    return shards


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def _check_space(name: str, folder: Path, needed: float) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise ModelError(
            f"Preparing {name} needs {_readable_size(needed)} in {folder.parent.parent}, which has "
            f"{_readable_size(free)} free. Make room, or choose another model."
        )


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _readable_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"

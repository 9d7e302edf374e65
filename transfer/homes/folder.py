"""Reads another program's folder without leaving or changing it, and accounts for the rest."""

import os
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from pyjson5 import Json5Exception
from zstandard import ZstdError

from pagefault.foundation import limits
from pagefault.foundation.credentials.files import is_secret_file
from pagefault.foundation.credentials.masking import masked
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import Skipped, decoded, explained, file_size
from pagefault.foundation.text import storable
from pagefault.memory_tiers.skills.catalog import distinct
from pagefault.memory_tiers.skills.folders import FolderSkill
from pagefault.transfer.homes.contents import word
from pagefault.transfer.reports import shown
from pagefault.transfer.run import ImportRun

_LEADS_OUT = "It is a link that leads out of the folder. Put a copy in its place."
_KEYS = ("credentials", "auth.json", "auth-profiles.json", "mcp-tokens", "identity", "secrets")
_NO_KEYS = "Keys are never read. Set those that you need in the environment."
_NOT_READ = "Not read. To make documents searchable: pagefault ingest AGENT PATH"
_BESIDE_A_DATABASE = ("-wal", "-shm", "-journal")
_MALFORMED = (ValueError, TypeError, OverflowError, RecursionError)
_UNPARSED = (yaml.YAMLError, Json5Exception, ZstdError)


class Folder:
    def __init__(self, root: Path, run: ImportRun) -> None:
        self.root = root.resolve()
        self.run = run
        self.left_out: list[str] = []
        """For each part of a chat that is not kept, what it is."""
        self._read: set[Path] = set()
        self._listings: dict[Path, list[Path]] = {}

    def inside(self, folder: Path | None) -> list[Path]:
        """What a folder holds, but for links that lead out."""
        if folder is None:
            return []
        if folder not in self._listings:
            self._listings[folder] = found = []
            with self.reading(folder, whole=False):
                for path in sorted(folder.iterdir()) if folder.is_dir() else ():
                    if self.holds(path):
                        found.append(path)
                    else:
                        self.skip(path, _LEADS_OUT)
        return self._listings[folder]

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def find(self, folder: Path | None, *names: str) -> Path | None:
        """In any letter case, and as it is spelled here if there are several."""
        for name in names:
            alike = [path for path in self.inside(folder) if path.name.lower() == name.lower()]
            folder = min(alike, key=lambda path: path.name != name, default=None)
        return folder

    def name(self, path: Path) -> str:
        return shown(storable(path.relative_to(self.root).as_posix()))

    def skip(self, path: Path, reason: str, part: str = "") -> None:
        self.run.skip(self.name(path) + (part and f", {shown(storable(part))}"), reason)

    @contextmanager
    def reading(self, path: Path, part: str = "", *, whole: bool = True) -> Iterator[None]:
        """What goes wrong in the block costs only this file, or this part of it."""
        if whole:
            self._read.add(path)
        try:
            with explained():
                yield
        except PagefaultError as error:
            self.skip(path, masked(str(error)), part)
        except sqlite3.Error as error:
            self.skip(path, f"It cannot be read ({shown(error)}). Copy it again.", part)
        except (*_MALFORMED, *_UNPARSED) as error:
            # A parser's own message quotes the file, which may hold a key there.
            mark = getattr(error, "problem_mark", None)
            line = f" at line {mark.line + 1}" if mark else ""
            reason = f"It is malformed{line}, or nested too deeply. Fix it and import again."
            self.skip(path, reason, part)

    def check(self, path: Path, limit: int) -> None:
        real = path.resolve()
        if _holds_keys(path) or _holds_keys(real) or real.parent.name.lower() in _KEYS:
            raise PagefaultError(_NO_KEYS)
        if real.suffix.lower() != path.suffix.lower():  # Such as the settings, with their keys.
            raise PagefaultError("It is a link to another kind of file.")
        limits.check_size("It", file_size(path), limit, "Split it.")

    def text(self, path: Path, limit: int = limits.NOTES_BYTES) -> str:
        self.check(path, limit)
        with decoded(path.open("rb")) as file:
            return file.read()

    @contextmanager
    def database(self, path: Path) -> Iterator["Tables"]:
        """As of one moment. A plain read-only connection would make or write files beside it."""
        file_size(path := path.resolve())
        wal, shm, journal = beside = [Path(f"{path}{end}") for end in _BESIDE_A_DATABASE]
        if any(each.is_symlink() or (each.exists() and not each.is_file()) for each in beside):
            raise PagefaultError("Its log is not a regular file. Put a copy in its place.")
        self._read.update(beside)
        with ExitStack() as stack:
            scratch = None
            if wal.exists() and not shm.exists():
                # The log can be read only through an index, which must be built elsewhere.
                scratch = stack.enter_context(TemporaryDirectory())
                shutil.copyfile(wal, Path(scratch, wal.name))
                path, options = Path(shutil.copyfile(path, Path(scratch, path.name))), "mode=ro"
            elif wal.exists() or journal.exists():
                options = "mode=ro&readonly_shm=1"
            else:
                options = "immutable=1"
            connection = sqlite3.connect(f"{path.as_uri()}?{options}", uri=True)
            tables = Tables(stack.enter_context(closing(connection)))
            if (
                scratch
            ):  # It has keys, which a kill must not leave behind. Open files stay readable.
                shutil.rmtree(scratch, ignore_errors=True)
            yield tables

    def skills(self, root: Path | None) -> list[FolderSkill]:
        if root is None:
            return []
        self._read.add(root)
        problems: list[Skipped] = []
        found = distinct([str(root.resolve())], problems)
        for problem in problems:
            self.skip(Path(problem.name), shown(problem.reason))
        return list(found.values())

    def mcp_servers(self, servers: dict[str, Any]) -> None:
        for name, server in servers.items():
            if isinstance(server, dict):
                # What follows a command's first word may be a key.
                target = word(server.get("url") or server.get("command"))
                self.run.skip_mcp_server(name, target.strip().partition(" ")[0])

    def report_unread(self) -> None:
        for what, number in Counter(self.left_out).items():
            self.run.skip("chat history", f"{what}: {number:,}.")
        entered = {parent for path in self._read for parent in path.parents}
        for folder in sorted(each for each in entered if each.is_relative_to(self.root)):
            rest = [p for p in self.inside(folder) if p not in self._read and p not in entered]
            rest = [path for path in rest if not _is_empty(path)]
            for path in filter(_holds_keys, rest):
                self.skip(path, _NO_KEYS)
            if others := [self.name(path) for path in rest if not _holds_keys(path)]:
                self.run.skip(", ".join(others), _NOT_READ)


class Tables:
    """A database whose tables and columns vary with its program's version."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.row_factory = sqlite3.Row
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.execute("BEGIN")
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
        self.names = {name for (name,) in connection.execute(tables)}

    def rows(self, table: str, order: str = "rowid") -> Iterator[dict[str, Any]]:
        if table in self.names:
            yield from map(
                dict, self._connection.execute(f"SELECT * FROM {table} ORDER BY {order}")
            )


def _is_empty(path: Path) -> bool:
    """Both programs make many folders and lock files that they may never fill."""
    with suppress(OSError):
        return not any(path.iterdir()) if path.is_dir() else path.suffix == ".lock"
    return False


def is_among_keys(name: str) -> bool:
    """Whether either program would keep keys at this relative path."""
    return any(part in _KEYS for part in name.lower().split("/"))


def _holds_keys(path: Path) -> bool:
    # Without a suffix, `is_secret_file` would open the file to see.
    name = path.name.lower()
    is_named = name in _KEYS or name.startswith((".env", "openclaw.json.", "config.yaml."))
    return is_named or (bool(path.suffix) and is_secret_file(path))

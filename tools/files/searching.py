"""What `search_files` finds. Only masked text is searched, or a secret could be guessed a letter
at a time."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import regex

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import decoded
from pagefault.foundation.patterns import compile_bounded
from pagefault.tools.files import disk
from pagefault.tools.files.folders import Folders
from pagefault.tools.files.listing import shown
from pagefault.tools.files.text import masked_by_line
from pagefault.tools.files.walk import Globs, files_under

_MOST_LINES = 100
_LINE_CHARS = 200
_PLAIN = regex.compile(r"[\w ,:;=/<>'\"@%&!-]+")


def search(folders: Folders, tops: Sequence[Path], pattern: str, glob: str) -> str:
    compiled = _compiled(pattern)
    lines: list[str] = []
    deadline = time.monotonic() + limits.SEARCH_SECONDS
    word = pattern if _PLAIN.fullmatch(pattern) else ""
    try:
        for path in _paths(folders, tops, glob):
            if time.monotonic() > deadline:
                raise TimeoutError
            if word not in (text := _text(path)):  # Masking takes most of the time.
                continue
            for number, line in _matches(compiled, masked_by_line(text), deadline):
                if len(lines) == _MOST_LINES:
                    return "\n".join([*lines, "There are more. Narrow the pattern, path or glob."])
                lines.append(f"{shown(path, folders)}:{number}: {line}")
    except (TimeoutError, MemoryError):
        lines.append(
            f"The search was stopped at its limit of {limits.SEARCH_SECONDS} seconds, so there may "
            "be more. Use a simpler pattern, or a path or glob."
        )
    return "\n".join(lines) or (
        "No line matches. Letter case counts unless the pattern starts with (?i). Binary files and "
        "those in .gitignore are skipped."
    )


def _compiled(pattern: str) -> regex.Pattern[str]:
    if not pattern:
        raise PagefaultError("The pattern is empty. To see which files there are, use list_files.")
    try:
        return compile_bounded(pattern, regex.MULTILINE)
    except (regex.error, RecursionError) as error:
        raise PagefaultError(
            f"That is not a regular expression: {error}. To find a sign such as ( or [ itself, "
            "put a backslash before it."
        ) from None


def _paths(folders: Folders, tops: Sequence[Path], glob: str) -> Iterator[str]:
    seen = set()
    for top in tops:
        globs = Globs.given(glob, top if top.is_dir() else top.parent)
        for file in files_under(top, folders):
            if file.path not in seen and (not glob or globs.judge(file.path)):
                seen.add(file.path)
                yield file.path


def _text(path: str) -> str:
    """Empty for a file that `read_file` would not show as text."""
    with suppress(OSError, PagefaultError, UnicodeDecodeError):
        return decoded(BytesIO(disk.read_bytes(Path(path)))).read()
    return ""


def _matches(pattern: regex.Pattern[str], text: str, deadline: float) -> Iterator[tuple[int, str]]:
    """One for each line, with the line's number."""
    at, number = 0, 1
    while at < len(text):
        seconds = max(deadline - time.monotonic(), 0.001)
        found = pattern.search(text, at, timeout=seconds, concurrent=True)
        if not found or (start := text.rfind("\n", 0, found.start()) + 1) == len(text):
            return
        number += text.count("\n", at, start)
        end = text.find("\n", found.start()) % (len(text) + 1)
        left = max(start, min(found.start() - _LINE_CHARS // 4, end - _LINE_CHARS))
        right = min(end, left + _LINE_CHARS)
        yield number, "…" * (left > start) + text[left:right] + "…" * (right < end)
        at, number = end + 1, number + 1

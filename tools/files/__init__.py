"""Tools that list, search, read and write files, inside granted folders only.

Each imports its work when it is first called, so that putting an agent together stays quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.files import explained
from pagefault.foundation.text import storable
from pagefault.runtime.tooling.tool import Output, Tool, bound, bound_tool
from pagefault.tools.files.folders import Folders
from pagefault.tools.grants import FileHistory, GrantContext, Grants

_file_tool = partial(bound_tool, timeout=60, in_order=True)


def granted_tools(grants: Grants, context: GrantContext) -> list[Tool]:
    folders = Folders.of(grants, context)
    tools = [
        bound(list_files, (folders, context.file_history), f"Folders: {', '.join(folders.all)}"),
        bound(search_files, folders),
        bound(read_file, folders),
    ]
    if writable := ", ".join(folders.writable):
        tools += [bound(write_file, folders, f"Only in: {writable}"), bound(edit_file, folders)]
    return tools


@_file_tool(idempotent=True)
def list_files(
    granted: tuple[Folders, FileHistory], path: str = "", pattern: str = "", since: str = ""
) -> str:
    """List the files under a folder, the last changed first.

    Args:
        pattern: Such as *.py or docs/**/*.md
        since: Only what changed or was deleted since then, such as 24h or 2026-03-14T09:30
    """
    from pagefault.tools.files.listing import listing

    folders, history = granted
    with explained():
        tops = _tops(folders, path)
        if path and not tops[0].is_dir():
            raise PagefaultError("That is not a folder. Leave the path out to list everything.")
        return listing(folders, history, tops, pattern, since)


@_file_tool(idempotent=True)
def search_files(folders: Folders, pattern: str, path: str = "", glob: str = "") -> str:
    """Find the lines that match a regular expression, in the files under a path.

    Args:
        glob: Only files such as *.py
    """
    from pagefault.tools.files.searching import search

    with explained():
        return search(folders, _tops(folders, path), pattern, glob)


@_file_tool(idempotent=True)
def read_file(
    folders: Folders, path: str, start_line: int | None = None, end_line: int | None = None
) -> Output:
    """Read a text, PDF or Office file, or some of its lines."""
    from pagefault.tools.files.text import some_lines, text_of

    with explained():
        text = text_of(file := folders.inside(path, folders.all))
    if start_line or end_line:
        text = some_lines(text, start_line, end_line)
    return Output(storable(text), outside_sources=(storable(f"read_file:{file}"),))


@_file_tool(unmasks=("content",))
def write_file(folders: Folders, path: str, content: str, append: bool = False) -> str:
    """Create or replace a text file, or append to it."""
    from pagefault.tools.files.editing import write

    with _writing():
        return write(folders.to_write(path), content, append)


@_file_tool(unmasks=("old", "new"))
def edit_file(folders: Folders, path: str, old: str, new: str, replace_all: bool = False) -> str:
    """Replace `old` with `new` in a text file. It must match exactly, and in only one place."""
    from pagefault.tools.files.editing import edit

    with _writing():
        return edit(folders.to_write(path), old, new, replace_all)


def _tops(folders: Folders, path: str) -> list[Path]:
    tops = [folders.inside(each, folders.all) for each in ([path] if path else folders.all)]
    for top in tops:
        if not top.exists():
            raise NotFoundError(f"There is no such file or folder as {top}.")
    return tops


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PagefaultError(f"It cannot be written: {error.strerror}. Try another path.") from None

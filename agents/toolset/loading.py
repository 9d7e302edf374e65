"""Remembers users' tools by import path, so that another process can find them."""

import importlib
import os
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, NamedTuple

from pagefault.foundation.errors import ConflictError, PagefaultError
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.runtime.tooling.tool import Tool, as_tool
from pagefault.tools.memory import MEMORY_TOOLS

ToolLike = Callable[..., Any] | str
"""A function, a `Tool`, or the import path of either, as "module:name"."""


class LoadedTools(NamedTuple):
    tools: dict[str, Tool]
    paths: dict[str, str]
    """By name. A path is empty if only this process can know the tool."""


def load_all(given: Iterable[ToolLike] | None) -> LoadedTools:
    tools: dict[str, Tool] = {}
    paths = {}
    for each in [given] if isinstance(given, str) or callable(given) else given or ():
        tool = load(each) if isinstance(each, str) else as_tool(each)
        if tool.name in tools or any(tool.name == ours.name for ours in MEMORY_TOOLS):
            raise ConflictError(f"Two tools are named {tool.name}. Rename one: @tool(name=...).")
        tools[tool.name] = tool
        paths[tool.name] = each if isinstance(each, str) else _path_of(each)
    return LoadedTools(tools, paths)


def load(path: str) -> Tool:
    name, _, folder = path.partition("@")
    try:
        found = resolve_name(f"{_package_for(folder)}.{name}" if folder else name)
    except Exception as error:
        raise PagefaultError(
            f"Cannot load the tool {name!r}: {one_line(str(error), 120)}. Write it like "
            "my_module:my_function, and install the module or put it on PYTHONPATH."
        ) from error
    return as_tool(found)


def path_beside(folder: Path, path: str) -> str:
    """The path of a tool that a file in this folder names. A module beside the file comes first."""
    importlib.invalidate_caches()
    module = path.replace(":", ".").partition(".")[0]
    return f"{path}@{folder}" if PathFinder.find_spec(module, [str(folder)]) else path


def _package_for(folder: str) -> str:
    """Each folder is a package of its own, since many agents will have a tools.py."""
    name = f"_pagefault_tools_{digest_of(os.fsencode(folder))[:12]}"
    if name not in sys.modules:
        sys.modules[name] = package = ModuleType(name)
        package.__path__ = [folder]
        sys.path.append(folder)  # Its modules may import each other.
    return name


def _path_of(given: Callable[..., Any]) -> str:
    function = given.function if isinstance(given, Tool) else given
    module, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    reachable = module != "__main__" and getattr(sys.modules.get(module), name, None) is given
    return f"{module}:{name}" if reachable else ""

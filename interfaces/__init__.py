"""Pagefault: an OS-style runtime for LLM agents that page their own memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pagefault._exports import *  # noqa: F403
else:
    # Loaded at first use, so that `pagefault --help` starts without a database library.
    def __getattr__(name: str) -> Any:
        if name == "__all__" or not name.startswith("_"):
            exports = import_module("pagefault._exports")
            if hasattr(exports, name):
                return getattr(exports, name)
        raise AttributeError(f"module 'pagefault' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))

"""glibc gives each thread a heap of its own, and each heap keeps the most that it ever held."""

import os
import sys

_M_ARENA_MAX = -8
_SHARED_HEAPS = 2


def share_among_threads() -> None:
    """Call it before starting many threads. Python's seldom allocate at the same moment."""
    if "MALLOC_ARENA_MAX" not in os.environ:
        _call("mallopt", _M_ARENA_MAX, _SHARED_HEAPS)


def return_freed_memory() -> None:
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    import ctypes

    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)

"""What affects a whole process. A program that uses the library keeps its own settings."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pagefault.foundation import forks

_M_ARENA_MAX = -8

_is_ours = False


def take_over() -> None:
    """For the `pagefault` command alone, before it imports much or starts a thread."""
    global _is_ours
    _is_ours = True
    # Its imports make no garbage, and its end frees all that is left.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # NumPy's BLAS starts a thread for each core, which otherwise spins for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # Cycles, as a power of two.
    limit_heaps(2)


@contextmanager
def importing() -> Iterator[None]:
    """Around a large import. It makes hardly any garbage, so our own collector looks for none."""
    if not (_is_ours and gc.isenabled()):
        yield
        return
    with forks.held_off():
        gc.disable()
        try:
            yield
        finally:
            # All that it made joins the oldest generation, unexamined.
            gc.freeze()
            gc.unfreeze()
            gc.enable()


def limit_heaps(most: int) -> None:
    """glibc gives each thread a heap of its own, and each heap keeps the most that it ever held."""
    if _is_ours and "MALLOC_ARENA_MAX" not in os.environ:
        _call("mallopt", _M_ARENA_MAX, most)


def return_freed_memory() -> None:
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    import ctypes

    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)

"""Imports that are put off, because they are slow or may not be installed."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from pagefault.foundation import forks
from pagefault.foundation.errors import PagefaultError

_BLAS_SPIN = "OPENBLAS_THREAD_TIMEOUT"


@contextmanager
def importing() -> Iterator[None]:
    """Around a large import. It makes hardly any garbage, and the collector would spend a fifth of
    its time looking for some."""
    if not gc.isenabled():
        yield
        return
    with forks.held_off():
        gc.disable()
        try:
            yield
        finally:
            if not gc.get_freeze_count():
                # All that it made joins the oldest generation, unexamined.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


@cache
def import_sdk(name: str) -> ModuleType:
    with importing():
        if name == "openai":
            # This SDK looks into `httpx` if it is in `sys.modules`, and fails if it is half made,
            # as it would be while another thread opens Chroma.
            import_module("httpx")
        return import_module(name)


def import_numpy() -> None:
    """Its BLAS starts a thread for each core, which spins for a tenth of a second unless told."""
    if "numpy" not in sys.modules and _BLAS_SPIN not in os.environ:
        os.environ[_BLAS_SPIN] = "20"  # Cycles, as a power of two.
        try:
            import_module("numpy")
        finally:
            os.environ.pop(_BLAS_SPIN, None)


def account_headers(sdk: str) -> list[str]:
    """What an SDK adds from the environment, which is meant for its own vendor alone."""
    custom = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").splitlines()
    names = [line.partition(":")[0].strip() for line in custom if ":" in line]
    return ["OpenAI-Organization", "OpenAI-Project", *names]


def require_extra(extra: str, package: str) -> None:
    if not (find_spec(package.partition(".")[0]) and find_spec(package)):
        raise PagefaultError(f"This needs {package}. {how_to_install(extra)}")


def how_to_install(extra: str) -> str:
    return f'In Pagefault\'s folder, run: pip install ".[{extra}]"'

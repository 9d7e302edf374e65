"""Imports that are put off, because they are slow or may not be installed."""

import gc
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from pagefault.foundation.errors import PagefaultError


def import_quickly(name: str) -> ModuleType:
    """A large import makes many objects and no garbage, and looking for it adds a tenth."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        if not gc.get_freeze_count():  # What a program has frozen itself must stay so.
            # Moves them to the oldest generation, without the two searches on the way there.
            gc.freeze()
            gc.unfreeze()
        gc.enable()


def import_sdk(name: str) -> ModuleType:
    if name == "openai":
        # This SDK looks into `httpx` if it is in `sys.modules`, and fails if it is half made,
        # as it would be while another thread opens Chroma.
        import_quickly("httpx")
    return import_quickly(name)


def require_extra(extra: str, package: str) -> None:
    if not find_spec(package):
        raise PagefaultError(
            f'This needs {package}. In Pagefault\'s folder, run: pip install ".[{extra}]"'
        )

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


def was_still_importing(error: BaseException) -> bool:
    """Whether an attribute was missing only because another thread was importing its module.
    Waits for that thread. OpenAI's SDK looks into `httpx` while Chroma is importing it."""
    if not (isinstance(error, AttributeError) and isinstance(error.obj, ModuleType)):
        return False
    name = error.obj.__name__
    return name in sys.modules and hasattr(import_module(name), error.name or "")


def require_extra(extra: str, package: str) -> None:
    if not find_spec(package):
        raise PagefaultError(
            f'This needs {package}. In Pagefault\'s folder, run: pip install ".[{extra}]"'
        )

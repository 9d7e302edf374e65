"""Imports that are put off, because they are slow or may not be installed."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.process import importing


@cache
def import_sdk(name: str) -> ModuleType:
    with importing():
        if name == "openai":
            # This SDK looks into `httpx` if it is in `sys.modules`, and fails if it is half made,
            # as it would be while another thread opens Chroma.
            import_module("httpx")
        return import_module(name)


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

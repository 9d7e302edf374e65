"""Pagefault: an OS-style runtime for LLM agents that page their own memory."""

import lazy_loader

# Names are loaded at first use, so that `pagefault --help` starts without a database library.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name not in __all__:
        return _load(name)
    from pagefault.foundation.process import importing

    with importing():
        return globals().setdefault(name, _load(name))

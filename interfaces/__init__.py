"""Pagefault: an OS-style runtime for LLM agents that page their own memory."""

import lazy_loader

# Names are loaded at first use, so that `pagefault --help` starts without a database library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

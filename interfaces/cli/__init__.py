"""The `pagefault` command. Importing it loads no SDK, index or database library."""

from pagefault.cli.app import main

__all__ = ["main"]

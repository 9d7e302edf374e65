"""The `pagefault` command. Importing it loads no SDK, index or database library."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

import typer

from pagefault.cli import output
from pagefault.cli.app import assembled
from pagefault.foundation.errors import PagefaultError, UnknownNameError, printable

INTERRUPTED = 130
BROKEN_PIPE = 141


def main(args: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. What a user can fix is one line on stderr."""
    root = assembled()
    args = sys.argv[1:] if args is None else args
    try:
        with output.terminal():
            status = root(args or ["--help"], prog_name="pagefault", standalone_mode=False)
            sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        _drop_unwritten_output()
        return BROKEN_PIPE
    except typer.TyperException as error:
        output.error(_misuse(error))
        return error.exit_code
    except PagefaultError as error:
        output.error(error.with_suggestion() if isinstance(error, UnknownNameError) else str(error))
        return 1
    except OSError as error:
        _drop_unwritten_output()
        place = f"use {error.filename}" if error.filename else "go on"
        output.error(f"Cannot {place}: {error.strerror or error}. Put that right and try again.")
        return 1
    return status if isinstance(status, int) else 0


def _misuse(error: typer.TyperException) -> str:
    command = context.command_path if (context := getattr(error, "ctx", None)) else "pagefault"
    if getattr(error, "option_name", None) == "--home" and command != "pagefault":
        return "--home goes before the command, as in: pagefault --home FOLDER agents"
    message = printable(error.format_message())
    return f"{message}{'' if message.endswith(('.', '?')) else '.'} See '{command} --help'."


def _drop_unwritten_output() -> None:
    """Python flushes stdout again as it exits, and would report the same failure a second time."""
    with suppress(OSError):
        sys.stdout.flush()
        return
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

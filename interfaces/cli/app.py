"""Gathers the commands into one tree, runs one, and turns its failure into a line and a status."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any

import typer

from pagefault.cli import commands, output
from pagefault.cli.base import Group, option
from pagefault.foundation import process
from pagefault.foundation.credentials.keys import load_keys
from pagefault.foundation.errors import PagefaultError, UnknownNameError, printable
from pagefault.foundation.places import home_folder

INTERRUPTED = 130
BROKEN_PIPE = 141

_HEADINGS = {
    "Agents": "chat send create agents presets grant login logout conversations turns",
    "Memory": "memory search context ingest forget documents facts notes skills trust",
    "Unattended": "jobs channels notify worker service mcp serve approvals cluster tokens usage",
    "The store": "backup restore doctor reindex import export imported-tools",
}
"""The layout of `pagefault --help`. A command that is not named here is listed last."""


def main(args: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. What a user can fix is one line on stderr."""
    if args is None:
        args = sys.argv[1:]
        process.take_over()
    root = assembled()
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


def assembled() -> typer.Typer:
    """The whole tree: the `commands` of every module in that package."""
    root = typer.Typer(
        cls=_UnderHeadings,
        callback=_root,
        help="Agents with long-term memory that they manage themselves. Start with: pagefault chat",
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in iter_modules(commands.__path__):
        root.add_typer(import_module(f"{commands.__name__}.{module.name}").commands)
    return root


class _UnderHeadings(Group):
    def __init__(self, *, commands: dict[str, Any], **options: Any) -> None:
        listed = {}
        for heading, names in _HEADINGS.items():
            for name in names.split():
                listed[name] = commands[name]
                listed[name].rich_help_panel = heading
        super().__init__(commands=listed | commands, **options)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.say(f"pagefault {version('pagefault')}")
        raise typer.Exit


def _root(
    home: Annotated[
        str | None, option("FOLDER", "The store's folder. Overrides $PAGEFAULT_HOME.")
    ] = None,
    version: Annotated[
        bool, option("--version", "Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    if home == "":
        raise typer.BadParameter("It is empty. Name a folder.", param_hint="--home")
    if home:
        os.environ["PAGEFAULT_HOME"] = home
    for warning in load_keys(home_folder()):
        output.remark(warning, "yellow")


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

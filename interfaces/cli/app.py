"""The tree of commands, and how a command opens the store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pagefault.cli import commands, output
from pagefault.cli.help import Commands, Group

if TYPE_CHECKING:
    from pagefault import Agent, Runtime

AGENTS, MEMORY, WORK, STORE = _PANELS = ("Agents", "Memory", "Unattended", "The store")
"""The headings of `pagefault --help`. A command names one as its `rich_help_panel`."""
_LISTED_FIRST = ("chat", "send", "create", "agents", "memory", "search", "context", "jobs")


class _ByPanel(Group):
    def list_commands(self, ctx: Any) -> list[str]:
        def place(name: str) -> tuple[int, int]:
            panel = getattr(self.commands[name], "rich_help_panel", None)
            return (*_PANELS, panel).index(panel), (*_LISTED_FIRST, name).index(name)

        return sorted(self.commands, key=place)


app = Commands(
    cls=_ByPanel,
    help="Agents that page their own memory. Start with: pagefault chat",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def assembled() -> typer.Typer:
    """The whole tree. Each module of `commands` adds its own as it is imported."""
    for module in iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    return app


def group(name: str, help: str, *, panel: str, default: str) -> typer.Typer:
    """Add a group of commands. Where none of them is named, `default` runs."""

    class WithDefault(Group):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            if args and args[0] in (*self.commands, *ctx.help_option_names):
                return super().parse_args(ctx, args)
            # A word that resembles a command is an agent's name only if the rest then parses.
            if args and (near := get_close_matches(args[0], self.commands, n=1, cutoff=0.75)):
                try:
                    self.commands[default].make_context(default, list(args), parent=ctx)
                except typer.TyperException:
                    ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
            return super().parse_args(ctx, [default, *args])

    members = Commands(cls=WithDefault, help=help)
    app.add_typer(members, name=name, rich_help_panel=panel)
    return members


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.say(f"pagefault {version('pagefault')}")
        raise typer.Exit


@app.callback()
def _root(
    home: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="The store's folder. Overrides $PAGEFAULT_HOME."),
    ] = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    if home == "":
        raise typer.BadParameter("It is empty. Name a folder.", param_hint="--home")
    if home:
        os.environ["PAGEFAULT_HOME"] = home


@contextmanager
def open_runtime(
    *, create: bool = False, sets_up: bool = False, **options: Any
) -> Iterator["Runtime"]:
    """The user's store, with a progress bar for whatever is slow. It must exist, but for a command
    that may `create` one, or that `sets_up` one in a folder that was made ready for it."""
    from pagefault import Runtime
    from pagefault.agents.home import check_store_exists, no_new_store_on_failure

    if not create:
        check_store_exists(or_empty_folder=sets_up)
    with no_new_store_on_failure(), Runtime(**{"progress": output.progress, **options}) as runtime:
        yield runtime


@contextmanager
def open_agent(name: str) -> Iterator["Agent"]:
    with open_runtime() as runtime:
        yield runtime.agent(name)


def one_or_all(runtime: "Runtime", name: str | None) -> list["Agent"]:
    return runtime.agents() if name is None else [runtime.agent(name)]

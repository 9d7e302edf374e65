"""What commands are built on: Typer's classes as we adjust them, and the opening of the store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from pagefault.cli import output

if TYPE_CHECKING:
    from pagefault import Agent, Runtime

F = TypeVar("F", bound=Callable[..., Any])


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class Commands(typer.Typer):
    """A set of commands whose help names no Python types."""

    def command(self, name: str | None = None, **options: Any) -> Callable[[F], F]:
        options.setdefault("cls", Command)
        return super().command(name, **options)

    def group(self, name: str, help: str, *, default: str | None = None) -> "Commands":
        """Add a group of subcommands. Where none of them is named, `default` runs."""
        members = Commands(cls=_with_default(default) if default else Group, help=help)
        self.add_typer(members, name=name)
        return members


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def option(usage: str, help: str, **settings: Any) -> Any:
    """`usage` reads as in the help: "--limit -n N", "--json", or just "N" for an option that is
    named after its parameter."""
    names = usage.split()
    metavar = None if names[-1].startswith("-") else names.pop()
    return typer.Option(*names, metavar=metavar, help=help, **settings)


@contextmanager
def open_runtime(
    *, create: bool = False, sets_up: bool = False, **options: Any
) -> Iterator["Runtime"]:
    """The user's store, with a progress bar for whatever is slow. It must exist, but for a command
    that may `create` one, or that `sets_up` one in a folder that was made ready for it."""
    from pagefault import Runtime
    from pagefault.foundation.home import check_store_exists, no_new_store_on_failure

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


def _with_default(default: str) -> type[Group]:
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

    return WithDefault


def _hide_types(params: list[Any]) -> None:
    """Typer has no setting for it, and `--json <bool>` reads as if the flag took a value."""
    for param in params:
        if param.param_type_name == "argument" or param.is_flag:
            param.display_type_rich = lambda ctx: None

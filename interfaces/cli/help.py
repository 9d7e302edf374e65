"""Typer's classes, with help that names no Python types."""

from collections.abc import Callable
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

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
    def command(self, name: str | None = None, **options: Any) -> Callable[[F], F]:
        options["cls"] = Command
        return super().command(name, **options)


def _hide_types(params: list[Any]) -> None:
    """Typer has no setting for it, and `--json <bool>` reads as if the flag took a value."""
    for param in params:
        if param.param_type_name == "argument" or param.is_flag:
            param.display_type_rich = lambda ctx: None

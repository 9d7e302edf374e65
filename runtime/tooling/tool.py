"""Tools: functions that a model may call, and the decorators that make them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, overload

from pagefault.runtime.model import ToolSchema
from pagefault.runtime.tooling.schema import describe

DEFAULT_TIMEOUT = 300.0


@dataclass(frozen=True)
class Tool:
    """A function that a model may call. It can still be called like the plain function.

    Make one with `tool`. `parse`, `memory`, `unmasks` and `json` are internal, and may change."""

    function: Callable[..., Any]
    schema: ToolSchema
    parse: Callable[[dict[str, Any]], dict[str, Any]] = field(repr=False)
    idempotent: bool = False
    timeout: float | None = DEFAULT_TIMEOUT
    memory: Literal["reads", "writes"] | None = None
    """A memory tool takes the running turn as its first argument. One that writes commits
    together with its result."""
    requires_approval: bool = False
    unmasks: str | None = None
    """The argument whose masks it replaces with their secrets. No other may hold a mask."""

    @property
    def name(self) -> str:
        return self.schema.name

    @cached_property
    def json(self) -> str:
        return json.dumps(vars(self.schema), ensure_ascii=False, separators=(",", ":"))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    idempotent: bool = False,
    timeout: float | None = DEFAULT_TIMEOUT,
    requires_approval: bool = False,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    idempotent: bool = False,
    timeout: float | None = DEFAULT_TIMEOUT,
    requires_approval: bool = False,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a function a tool, with options. A plain function needs no decorator.

    After a crash, a call that was in flight runs again only if the tool is `idempotent`. With
    `requires_approval`, the turn waits at each call until the user has decided.
    """

    def decorate(function: Callable[..., Any]) -> Tool:
        schema, parse = describe(function, name, description)
        return Tool(
            function, schema, parse, idempotent, timeout, requires_approval=requires_approval
        )

    return decorate(function) if function else decorate


def memory_tool(access: Literal["reads", "writes"]) -> Callable[[Callable[..., Any]], Tool]:
    return lambda function: Tool(function, *describe(function, skip=1), memory=access)


def bound_tool(**options: Any) -> Callable[[Callable[..., Any]], Tool]:
    """A tool whose first argument comes from the agent's grants, and not from the model."""
    return lambda function: Tool(function, *describe(function, skip=1), **options)


def bound(unbound: Tool, first: object, note: str = "") -> Tool:
    """A `bound_tool` with its first argument given, and a note added to its description."""
    schema = replace(unbound.schema, description=f"{unbound.schema.description} {note}".strip())
    return replace(unbound, function=partial(unbound.function, first), schema=schema)


def as_tool(function: Callable[..., Any]) -> Tool:
    return function if isinstance(function, Tool) else tool(function)

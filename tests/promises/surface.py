"""Lists all that a program can rely on, one promise to a line.

After adding to it on purpose: python -m tests.promises.surface > tests/promises/surface.txt
"""

import ast
import dataclasses
import inspect
import re
import tempfile
import typing
from functools import cached_property
from importlib.metadata import metadata
from pathlib import Path

import pydantic
import typer.main
from starlette.routing import Route

import pagefault
import pagefault.testing
from pagefault import Runtime, Tool
from pagefault.agents.definitions.reading import BlockEntry, Definition, JobEntry, presets
from pagefault.cli.app import assembled
from pagefault.cli.repl import loop
from pagefault.memory_tiers.search.embedders import Embedder
from pagefault.server.app import create_app
from pagefault.server.gate import Options
from pagefault.server.mcp import tools as mcp_tools
from pagefault.tools import fetch, files, memory, schedule, team

_PACKAGE = Path(pagefault.__file__).parent
_CONSTRUCTED = {"Runtime", "Memory", "ScriptedModel", "FakeClock"}
_PROTOCOLS = {"__add__", "__call__", "__enter__", "__exit__"}
_NOT_PROMISED = {"Tool.json", "Tool.memory", "Tool.parse"}
"""For the runtime alone, as the docstring of their class says."""


def promises():
    parts = (python_names, adapters, extras, variables, definitions, tools, commands, server)
    return sorted({line for part in parts for line in part()})


def python_names():
    """Exported names, and every class of ours that can be reached from them."""
    seen = set()
    for module in (pagefault, pagefault.testing):
        for name in module.__all__:
            yield f"import {module.__name__}.{name}"
            yield from _described(name, getattr(module, name), seen, exported=True)
    yield from _described("Embedder", Embedder, seen)


def _described(name, thing, seen, exported=False):
    if inspect.isfunction(thing):
        yield from _parameters(name, thing)
    elif inspect.isclass(thing) and thing.__module__.startswith("pagefault") and thing not in seen:
        seen.add(thing)
        if issubclass(thing, Exception):
            yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:-3])
        elif issubclass(thing, pydantic.BaseModel):
            yield from _fields(f"{name}.", thing)
        elif exported and name in _CONSTRUCTED:
            yield from _parameters(name, thing.__init__)
        for member, kind in _members(thing):
            if (path := f"{name}.{member}") in _NOT_PROMISED:
                continue
            if inspect.isfunction(function := getattr(thing, member, None)):
                yield f"{path}(){' is async' * inspect.iscoroutinefunction(function)}"
                yield from _parameters(path, function)
            elif member not in getattr(thing, "model_fields", ()):
                yield path
            for reached in _classes_in(kind):
                if reached.__name__ not in pagefault.__all__:
                    yield from _described(reached.__name__, reached, seen)


def _members(cls):
    """Each public attribute, with the type that it gives."""
    for owner in (each for each in cls.__mro__ if each.__module__.startswith("pagefault")):
        kinds = dict(vars(owner).get("__annotations__", {}))
        for name, member in vars(owner).items():
            if isinstance(member, property | cached_property):
                member = member.fget if isinstance(member, property) else member.func
            if callable(member):
                kinds[name] = getattr(member, "__annotations__", {}).get("return")
            is_ours = getattr(member, "__module__", None) == owner.__module__
            if name == "__init__" and is_ours and not dataclasses.is_dataclass(owner):
                stored = re.findall(r"self\.(\w+)(?::[^=]+)? = ", inspect.getsource(member))
                kinds = dict.fromkeys(stored) | kinds
        for name, kind in kinds.items():
            if name in _PROTOCOLS or not name.startswith(("_", "model_config")):
                yield name, kind


def _fields(prefix, model):
    """Their defaults are promised too: a store keeps only what differs from them."""
    for name, field in model.model_fields.items():
        yield f"{prefix}{name}{'' if field.is_required() else f' = {field.default!r}'}"
        yield from (f"{prefix}{name} may be {choice!r}" for choice in _choices(field.annotation))


def _choices(kind):
    if typing.get_origin(kind) is typing.Literal:
        return typing.get_args(kind)
    return [choice for argument in typing.get_args(kind) for choice in _choices(argument)]


def _classes_in(kind):
    if arguments := typing.get_args(kind):
        return [each for argument in arguments for each in _classes_in(argument)]
    return [kind] if inspect.isclass(kind) else []


def _parameters(name, function):
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, p in enumerate(given, 1):
        if stars := {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind):
            yield f"{name}({stars})"
        else:
            where = "keyword" if p.kind is p.KEYWORD_ONLY else f"place {place}"
            called = "_" if p.kind is p.POSITIONAL_ONLY else p.name
            yield f"{name}({called}): {where}{_default(p.default, p.empty)}"


def _default(value, none):
    if value is none:
        return ""
    plain = value is None or isinstance(value, str | int | float | tuple)
    return f" = {value!r}" if plain else " = ..."


def adapters():
    """Read from their source, since their frameworks may not be installed."""
    folder = _PACKAGE / "integrations"
    for file in folder.rglob("*.py"):
        module = Path(file.relative_to(folder).parts[0]).stem
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and node.name.startswith("Pagefault"):
                yield f"import pagefault.integrations.{module}.{node.name}"
                yield from (f"{node.name}{taken}" for taken in _taken_by(node))


def _taken_by(cls):
    for node in cls.body:
        if isinstance(node, ast.AnnAssign):
            yield f"({node.target.id}): keyword"
        elif isinstance(node, ast.FunctionDef) and node.name == "__init__":
            yield from (f"({a.arg}): place {n}" for n, a in enumerate(node.args.args[1:], 1))
            yield from (f"({a.arg}): keyword" for a in node.args.kwonlyargs)


def extras():
    return [f"pip install pagefault[{n}]" for n in metadata("pagefault").get_all("Provides-Extra")]


def variables():
    for file in _PACKAGE.rglob("*.py"):
        names = re.findall(r"PAGEFAULT_[A-Z_]+", file.read_text(encoding="utf-8"))
        yield from (f"variable {name}" for name in names)


def definitions():
    """Beside these keys, a file takes those of `Settings`."""
    yield from (f"preset {preset.name}" for preset in presets())
    for prefix, model in (("", Definition), ("blocks.*.", BlockEntry), ("jobs.*.", JobEntry)):
        yield from _fields(f"TOML {prefix}", model)


def tools():
    """Prompts, approvals and stored histories name these."""
    yield "MCP tool list_agents"
    for tool, _ in mcp_tools.TOOLS.values():
        yield from _tool("MCP tool", tool.schema)
    for module in (fetch, files, memory, schedule, team):
        for tool in (each for each in vars(module).values() if isinstance(each, Tool)):
            yield from _tool("model's tool", tool.schema)


def _tool(kind, schema):
    yield f"{kind} {schema.name}"
    yield from (f"{kind} {schema.name} {key}" for key in _keys(schema.parameters))


def _keys(schema):
    required = schema.get("required", ())
    return [f"{key}{' (required)' * (key in required)}" for key in schema.get("properties", ())]


def commands():
    yield from _commands("pagefault", typer.main.get_command(assembled()))
    yield from (f"in a chat {name}" for name in loop.COMMANDS)


def _commands(path, command):
    yield f"$ {path}"
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    for place, argument in enumerate(arguments, 1):
        yield f"$ {path} argument {place}{_manner(argument)}"
    for option in (p for p in command.params if p not in arguments):
        for flag in (*option.opts, *option.secondary_opts):
            yield f"$ {path} {flag}{'' if option.is_flag else f' VALUE{_manner(option)}'}"
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", child)


def _manner(param):
    repeats = "..." * (param.multiple or param.nargs == -1)
    return repeats + (" (required)" if param.required else _default(param.default, None))


def server():
    with tempfile.TemporaryDirectory() as home, Runtime(home, database_url="") as rt:
        app = create_app(rt, Options("token"))
        document = app.openapi()
        yield from (f"route {path}" for path in _undocumented_paths(app))
        metrics = [metric.name for metric in app.state.monitor.registry.collect()]
    yield from (f"metric {name}" for name in metrics if name.startswith("pagefault"))
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield from _route(f"{method.upper()} {path}", operation)
    for name, schema in document["components"]["schemas"].items():
        yield from (f"JSON {name}.{key}" for key in _keys(schema))


def _undocumented_paths(app):
    return [route.path for route in app.routes if type(route) is Route]


def _route(route, operation):
    yield route
    for p in operation.get("parameters", ()):
        if p["in"] != "path":
            manner = " (required)" if p["required"] else _default(p["schema"].get("default"), None)
            yield f"{route} {p['in']} {p['name']}{manner}"
    yield from (f"{route} takes {name}" for name in _schemas(operation.get("requestBody")))
    for status, response in operation["responses"].items():
        if status.startswith("2"):
            yield " ".join([route, "answers", status, *_schemas(response)])


def _schemas(body):
    return dict.fromkeys(re.findall(r"#/components/schemas/([\w-]+)", str(body)))


if __name__ == "__main__":
    print("\n".join(promises()))

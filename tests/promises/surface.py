"""Lists what the manual shows, which is all that a program can rely on. One promise to a line.

After adding to it on purpose: python -m tests.promises.surface > tests/promises/surface.txt
"""

import ast
import inspect
import re
import tempfile
import typing
from importlib.metadata import metadata
from pathlib import Path

import typer.main
from starlette.routing import Route

import pagefault
import pagefault.testing
from docs import generate as reference
from pagefault import Runtime, Tool
from pagefault.agents.definitions import BlockEntry, Definition, JobEntry, presets
from pagefault.cli.app import assembled
from pagefault.cli.repl import loop
from pagefault.server.app import create_app
from pagefault.server.gate import Options
from pagefault.server.mcp import tools as mcp_tools
from pagefault.tools import fetch, files, memory, schedule, team
from tests.promises import json_shapes
from tests.support.serving import serving

_PACKAGE = Path(pagefault.__file__).parent
_ROOT = Path(__file__).parents[2]
_FOR_CONTRIBUTORS = ("architecture.md", "contributing.md")
_PAGES = [page for page in (_ROOT / "docs").rglob("*.md") if page.name not in _FOR_CONTRIBUTORS]
_WORDS = set(re.findall(r"\w+", " ".join(page.read_text(encoding="utf-8") for page in _PAGES)))


def promises():
    parts = (python_names, adapters, extras, variables, definitions, tools, commands, server)
    return sorted({line for part in (*parts, json_shapes.promises) for line in part()})


def python_names():
    """Those of the Python reference."""
    for module in (pagefault, pagefault.testing):
        yield from (f"import {module.__name__}.{name}" for name in module.__all__)
    for cls in reference.CONSTRUCTED:
        yield from _parameters(cls.__name__, cls.__init__)
    for path, names in reference.OBJECTS.items():
        for name in names.split():
            member = getattr(reference.class_at(path), name, None)
            is_method = inspect.isfunction(member)
            yield from _method(f"{path}.{name}", member) if is_method else [f"{path}.{name}"]
    for function in reference.FUNCTIONS:
        yield from _method(function.__name__, function)
    for model in reference.OPTIONS:
        yield from _fields(f"{model.__name__}.", model)
    for cls in (*reference.EVENTS, *reference.results(), *reference.RECORDED):
        yield from (f"{cls.__name__}.{name}" for name in reference.fields_of(cls))
    yield from (f"{cls.__name__} is a {cls.__base__.__name__}" for cls in reference.errors())


def _method(name, function):
    yield f"{name}(){' is async' * inspect.iscoroutinefunction(function)}"
    yield from _parameters(name, function)


def _fields(prefix, model):
    """Their defaults are promised too: a store keeps only what differs from them."""
    for name, field in model.model_fields.items():
        yield f"{prefix}{name}{'' if field.is_required() else f' = {field.default!r}'}"
        yield from (f"{prefix}{name} may be {choice!r}" for choice in _choices(field.annotation))


def _choices(kind):
    if typing.get_origin(kind) is typing.Literal:
        return typing.get_args(kind)
    return [choice for argument in typing.get_args(kind) for choice in _choices(argument)]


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
        yield from (f"variable {name}" for name in names if name in _WORDS)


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
    """The routes. Their fields are those of Letta's and OpenAI's clients, which tests run."""
    with tempfile.TemporaryDirectory() as home, Runtime(home, database_url="") as rt:
        app = create_app(rt, Options("token"))
        paths = app.openapi()["paths"]
        with serving(rt) as api:
            metrics = re.findall(r"# TYPE (pagefault\w+)", api.http.get("/metrics").text)
    yield from (f"{method.upper()} {path}" for path in paths for method in paths[path])
    yield from (f"route {route.path}" for route in app.routes if type(route) is Route)
    yield from (f"metric {name}" for name in metrics if name in _WORDS)


if __name__ == "__main__":
    print("\n".join(promises()))

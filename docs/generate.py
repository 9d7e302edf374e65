"""Writes the Python and command-line references from the code: python docs/generate.py

Only the names listed here appear in the Python reference, and what appears there is promised.
"""

import ast
import dataclasses
import inspect
import re
import typing
from collections import ChainMap
from functools import reduce
from itertools import pairwise
from pathlib import Path
from textwrap import dedent

import pydantic
import typer.main

import pagefault
from pagefault import testing
from pagefault.agents.skills import Skills
from pagefault.channels.manager import Channels
from pagefault.cli.app import assembled
from pagefault.foundation.declarations import declaring
from pagefault.foundation.messages import Image, Message, Reasoning, Text, ToolCall, ToolResult
from pagefault.memory_tiers.learned import LearnedFeed
from pagefault.runtime.model import Request, ToolSchema
from pagefault.tools.grants import Grant

REFERENCE = Path(__file__).with_name("reference")
ROOTS = {
    "rt": pagefault.Runtime,
    "agent": pagefault.Agent,
    "job": pagefault.Job,
    "worker": pagefault.Worker,
    "memory": pagefault.Memory,
    "model": testing.ScriptedModel,
    "clock": testing.FakeClock,
}
CONSTRUCTED = {pagefault.Runtime, pagefault.Memory, testing.ScriptedModel, testing.FakeClock}
OBJECTS = {
    "rt": """create_agent agent agents apply_file run_pending worker has_worker import_file export
        backup restore reindex diagnose close home""",
    "rt.blocks": "create get list update history undo delete",
    "rt.channels": "add get list check invite_owner pair refuse allow revoke remove",
    "rt.spending": "usage daily caps set_caps set_price",
    "agent": """send stream asend astream submit conversations context page update grant consolidate
        estimate_consolidation for_person people forget delete id name created_at settings tools
        grants test_notices start_conversation rename_conversation delete_conversation
        read_pictures""",
    "agent.core": "blocks get set append replace history undo attach detach",
    "agent.working": "summary compact pin pins page_out task_note set_task_note",
    "agent.recall": "search messages add",
    "agent.archival": """insert search get items delete ingest upload documents read_document
        remove_document watched unwatch attach detach shared""",
    "agent.facts": "all latest about get timeline entities graph add correct end withdraw restore",
    "agent.learned": "list get undo",
    "agent.lessons": "all record",
    "agent.skills": "list skipped get files history add export undo remove",
    "agent.turns": "list get wait cancel retry drop context",
    "agent.jobs": "add list get history run pause resume remove take_posts",
    "agent.approvals": "list approve deny",
    "agent.trust": "sources add remove",
    "agent.imported_tools": "list get enable disable",
    "job": "upcoming",
    "worker": "run start stop",
    "memory": "add search get get_all update delete delete_all history forget reset close runtime",
    "model": "add requests",
    "clock": "now set advance sleep",
}
"""The methods and attributes of each object, by the expression that reaches it."""
IMPORTED_LATE = {"LearnedFeed": LearnedFeed, "Channels": Channels, "Skills": Skills}
FUNCTIONS = [pagefault.tool, testing.call]
OPTIONS = [pagefault.Settings, pagefault.Grants, pagefault.McpServer]
EVENTS = typing.get_args(pagefault.Event)
RECORDED = [Request, ToolSchema, Message, Text, Image, Reasoning, ToolCall, ToolResult]
FOR_THE_RUNTIME = {
    "Page": {"quotes"},
    "Tool": {"injected", "json", "memory", "parse", "schema", "unmasks"},
}
"""Fields that users have no need of."""


def class_at(path):
    root, *attributes = path.split(".")
    return reduce(lambda cls, name: annotation_of(cls, name), attributes, ROOTS[root])


def annotation_of(cls, name):
    member = inspect.getattr_static(cls, name, None)
    if function := getattr(member, "fget", None) or getattr(member, "func", None):
        returned = inspect.get_annotations(function)["return"]
        return IMPORTED_LATE.get(returned, returned)
    return ChainMap(*map(inspect.get_annotations, cls.__mro__))[name]


def fields_of(cls):
    """The names of a result's fields and properties."""
    if issubclass(cls, pydantic.BaseModel):
        return list(cls.model_fields)
    properties = [name for name, _ in inspect.getmembers(cls, lambda m: isinstance(m, property))]
    names = [field.name for field in dataclasses.fields(cls)] + properties
    hidden = FOR_THE_RUNTIME.get(cls.__name__, ())
    return [name for name in names if not name.startswith("_") and name not in hidden]


def exported():
    return [getattr(pagefault, name) for name in pagefault.__all__]


def errors():
    found = [cls for cls in exported() if inspect.isclass(cls) and issubclass(cls, Exception)]
    return sorted(found, key=lambda cls: len(cls.__mro__))


def results():
    """The exported data classes, and those that they or a listed method give."""
    methods = (getattr(class_at(p), n, None) for p, names in OBJECTS.items() for n in names.split())
    returned = [m.__annotations__.get("return") for m in methods if inspect.isfunction(m)]
    found, waiting = set(), exported() + returned
    while waiting:
        kind = waiting.pop()
        waiting += typing.get_args(kind)
        if inspect.isclass(kind) and dataclasses.is_dataclass(kind) and kind not in found:
            found.add(kind)
            waiting += [annotation_of(kind, name) for name in fields_of(kind)]
    apart = {*EVENTS, *RECORDED, pagefault.Worker}
    return sorted(found - apart, key=lambda cls: cls.__name__)


def python_page():
    sections = {
        "Settings and grants": OPTIONS,
        "Stream events": EVENTS,
        "Results": results(),
        "What a scripted model records": RECORDED,
    }
    yield "# Python reference"
    yield (
        "Import these names from `pagefault`, and those for tests from `pagefault.testing`. Each "
        "heading is an expression that reaches an object: `rt` is a `Runtime`, and `agent` is an "
        "`Agent`. What this page shows keeps working in later releases. Other names may change."
    )
    yield (
        "For examples, start with [Run an agent from Python](../guides/agents.md). The classes of "
        "`pagefault.integrations` are in [their own guide](../guides/integrations.md)."
    )
    objects = {path: class_at(path).__name__ if path in ROOTS else path for path in OBJECTS}
    titles = [*objects.values(), "Functions", *sections, "Errors"]
    yield " · ".join(f"[{t}](#{t.lower().replace(' ', '-').replace('.', '')})" for t in titles)
    for path, names in OBJECTS.items():
        cls = class_at(path)
        yield f"## {cls.__name__ if path in ROOTS else f'`{path}`'}"
        if cls in CONSTRUCTED:
            yield _code(_signature(f"{path} = {cls.__name__}", cls.__init__, returns=False))
        yield _prose(_own_docstring(cls))
        methods = [name for name in names.split() if inspect.isfunction(getattr(cls, name, None))]
        for name in methods:
            yield from _function(f"{path}.{name}", getattr(cls, name))
        if attributes := [name for name in names.split() if name not in methods]:
            yield f"### Attributes of `{path}`"
            yield _fields(cls, attributes)
    yield "## Functions"
    for function in FUNCTIONS:
        yield from _function(function.__name__, function)
    for title, classes in sections.items():
        yield f"## {title}"
        for cls in classes:
            yield f"### {cls.__name__}"
            yield _prose(_own_docstring(cls))
            yield _fields(cls, fields_of(cls))
    yield "## Errors"
    yield _list((f"{cls.__name__}({cls.__base__.__name__})", cls.__doc__) for cls in errors())


def _function(name, function):
    yield f"### `{name}`"
    yield _code(_signature("await " * inspect.iscoroutinefunction(function) + name, function))
    yield _prose(function.__doc__)


def _signature(name, function, returns=True):
    signature = inspect.signature(function)
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    shown = []
    for before, p in pairwise([None, *parameters]):
        if p.kind is p.KEYWORD_ONLY and (not before or before.kind < p.VAR_POSITIONAL):
            shown.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        default = "" if p.default is p.empty else f" = {_value(p.default)}"
        shown.append(f"{stars}{p.name}: {_type(p.annotation)}{default}")
    result = f" -> {_type(signature.return_annotation)}" if returns else ""
    if len(line := f"{name}({', '.join(shown)}){result}") <= 88:
        return line
    return "\n".join([f"{name}(", *(f"    {each}," for each in shown), f"){result}"])


def _type(kind):
    """Without the modules that the names come from, and alike on every version of Python."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind == pagefault.Event:
        return "Event"
    if isinstance(kind, list):
        return f"[{', '.join(map(_type, kind))}]"
    if origin is typing.Literal:
        return " | ".join(map(_value, arguments))
    if origin is typing.Annotated:
        return _type(arguments[0])
    if origin in (typing.Union, type(int | str)):
        return " | ".join(dict.fromkeys(map(_type, arguments)))
    if arguments:
        return f"{origin.__name__}[{', '.join(map(_type, arguments))}]"
    plain = {None: "None", type(None): "None", ...: "..."}.get(kind)
    return plain or getattr(kind, "__forward_arg__", None) or getattr(kind, "__name__", kind)


def _value(value):
    if isinstance(value, str):
        return repr(value) if '"' in value else f'"{value}"'
    is_plain = value is None or isinstance(value, int | float | tuple | dict | list)
    return repr(value).replace("'", '"') if is_plain else "..."


def _fields(cls, names):
    notes = {name: grant.about for name, grant in _grants_of(cls)} | _attribute_docstrings(cls)
    return _list(
        (
            f"{name}: {_type(annotation_of(cls, name))}{_default_of(cls, name)}",
            notes.get(name) or _property_docstring(cls, name),
        )
        for name in names
    )


def _grants_of(cls):
    return declaring(cls, Grant).items() if cls is pagefault.Grants else ()


def _default_of(cls, name):
    field = getattr(cls, "model_fields", {}).get(name)
    if field and not field.is_required():
        return f" = {_value(field.get_default(call_default_factory=True))}"
    return ""


def _property_docstring(cls, name):
    member = getattr(cls, name, None)
    return member.__doc__ if isinstance(member, property) else ""


def _definition(cls):
    return ast.parse(dedent(inspect.getsource(cls))).body[0]


def _own_docstring(cls):
    """`__doc__` of a data class that has none is its signature."""
    return ast.get_docstring(_definition(cls))


def _attribute_docstrings(cls):
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("pagefault")]
    return {
        field.target.id: after.value.value
        for base in ours
        for field, after in pairwise(_definition(base).body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def cli_page():
    yield "# Command-line reference"
    yield "`pagefault COMMAND --help` prints the same text. The guides show the commands at work."
    yield from _command("pagefault", typer.main.get_command(assembled()))


def _command(path, command):
    parameters = [p for p in command.params if not getattr(p, "hidden", False)]
    arguments = [p for p in parameters if p.param_type_name == "argument"]
    children = getattr(command, "commands", {})
    usage = [path, *["[OPTIONS]"] * (len(parameters) > len(arguments)), *map(_spelling, arguments)]
    yield f"{'#' * max(2, len(path.split()))} `{path}`"
    yield _prose(command.help)
    yield _code(" ".join(usage + ["COMMAND"] * bool(children)), "text")
    yield _list((_spelling(p), _help(p)) for p in parameters)
    for name, child in children.items():
        if not child.hidden:
            yield from _command(f"{path} {name}", child)


def _spelling(parameter):
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        value += "..." * (parameter.nargs == -1)
        return value if parameter.required or value.startswith("[") else f"[{value}]"
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _help(parameter):
    default = parameter.default
    is_shown = default and isinstance(default, str | int | float) and default is not True
    return f"{parameter.help or ''}{f' Default: `{default}`.' if is_shown else ''}"


def _code(text, language="py"):
    return f"```{language}\n{text}\n```"


def _prose(docstring):
    """Outside code, `<` and `*` would be read as markup."""
    pieces = re.split(r"(`[^`]*`)", inspect.cleandoc(docstring or ""))
    pieces[::2] = [piece.replace("<", "&lt;").replace("*", r"\*") for piece in pieces[::2]]
    return "".join(pieces)


def _list(entries):
    """Of pieces of code, each with what it means."""
    lines = (f"- `{code}`: {' '.join(_prose(meaning).split())}" for code, meaning in entries)
    return "\n".join(line.removesuffix(": ") for line in lines)


def pages():
    """The text of each page, by its path."""
    note = "<!-- Written by docs/generate.py. Edit the docstrings and the help in the code. -->"
    return {
        REFERENCE / name: "\n\n".join(filter(None, [note, *page()])) + "\n"
        for name, page in {"python.md": python_page, "cli.md": cli_page}.items()
    }


if __name__ == "__main__":
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8")

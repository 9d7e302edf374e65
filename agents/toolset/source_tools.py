"""Tools that come as Python source, from a client or in a file: described without being run, and
run in a process of their own. That keeps a crash away, and is no sandbox."""

import ast
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import docstring_parser

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.tables.agents import ImportedToolRow
from pagefault.foundation.text import one_line
from pagefault.runtime.model import ToolSchema
from pagefault.runtime.tooling.tool import DEFAULT_TIMEOUT, Tool

_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "SYSTEMROOT")

# Letta's tools count on the names of `typing`. What a tool prints must not mix with its result.
_RUNNER = """
import asyncio, inspect, json, os, sys
source, name, arguments = json.load(sys.stdin)
results = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
os.dup2(2, 1)
exec("from typing import *", scope := {"__name__": "tool"})
exec(source, scope)
result = scope[name](**arguments)
result = asyncio.run(result) if inspect.iscoroutine(result) else result
with results:
    results.write(result if isinstance(result, str) else json.dumps(result, default=str))
"""


def schema_of(source: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Of the function that `given` names, or else the last. Whatever `given` holds is kept."""
    function = _function_in(source, given.get("name"))
    doc = docstring_parser.parse(ast.get_docstring(function) or "")
    notes = {param.arg_name: param.description for param in doc.params}
    signature = function.args
    required = signature.args[: len(signature.args) - len(signature.defaults)]
    required += [
        a for a, d in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if not d
    ]
    properties = {
        arg.arg: _type_of(arg.annotation) | {"description": notes.get(arg.arg) or ""}
        for arg in (*signature.args, *signature.kwonlyargs)
    }
    if "agent_state" in properties:
        raise PagefaultError("A tool is not given agent_state here. Take that parameter out.")
    derived = {"type": "object", "properties": properties, "required": [a.arg for a in required]}
    schema = {
        "name": function.name,
        "description": str(given.get("description") or doc.description or "").strip(),
        "parameters": given.get("parameters") or derived,
    }
    if not isinstance(schema["parameters"], dict):
        raise PagefaultError("A tool's parameters must be a JSON schema of an object.")
    return schema


def imported_schema(row: ImportedToolRow) -> dict[str, Any]:
    """The signature says which parameters there are, and the file only describes them. Letta adds
    request_heartbeat to its schemas, and leaves out what an array holds."""
    schema = schema_of(row.source, {**row.json_schema, "name": row.name, "parameters": None})
    stated = _mapping(row.json_schema.get("parameters"))
    for name, derived in schema["parameters"]["properties"].items():
        derived.update(_mapping(_mapping(stated.get("properties")).get(name)))
    return schema | {"parameters": stated | schema["parameters"]}


def imported_tool(row: ImportedToolRow) -> Tool:
    """Its user has enabled it, so like a function of their own it sees the environment."""
    schema = ToolSchema(**imported_schema(row))
    return Tool(partial(_run, row.source, row.name, None), schema, parse=dict)


def sent_tool(definition: Mapping[str, Any]) -> Tool:
    schema = ToolSchema(**definition["json_schema"])
    environment = {key: os.environ[key] for key in _INHERITED if key in os.environ}
    return Tool(
        partial(_run, definition["source_code"], schema.name, environment),
        schema,
        parse=dict,
        requires_approval=bool(definition.get("default_requires_approval")),
    )


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _function_in(source: str, name: object) -> ast.FunctionDef | ast.AsyncFunctionDef:
    if len(source) > limits.SOURCE_TOOL_CHARS:
        raise LimitError(f"A tool's source takes {limits.SOURCE_TOOL_CHARS:,} characters. Trim it.")
    try:
        body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise PagefaultError(f"The source is not valid Python: {one_line(str(error))}.") from None
    functions = [node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    for function in reversed(functions):
        if name in (None, function.name) and function.name.isascii() and len(function.name) <= 64:
            return function
    raise PagefaultError(
        f"The source defines no function{f' named {one_line(str(name), 70)}' if name else ''} "
        "whose name is up to 64 ASCII characters. Define one at its top level."
    )


def _type_of(annotation: ast.expr | None) -> dict[str, Any]:
    match annotation:
        case ast.BinOp(kind, ast.BitOr(), ast.Constant(None)) if not isinstance(kind, ast.BinOp):
            return _type_of(kind)
        case ast.Subscript(ast.Name("Optional"), kind):
            return _type_of(kind)
        case ast.Subscript(ast.Name("Literal"), choices):
            constants = [each.value for each in ast.walk(choices) if isinstance(each, ast.Constant)]
            return {"enum": [value for value in constants if isinstance(value, str | int)]}
        case ast.Subscript(ast.Name("list" | "List"), kind):
            return {"type": "array", "items": _type_of(kind)}
        case ast.Subscript(ast.Name(name)) | ast.Name(name) if name.lower() in _TYPES:
            kind_name = _TYPES[name.lower()]
            return {"type": kind_name} | ({"items": {}} if kind_name == "array" else {})
    return {}


def _run(source: str, name: str, environment: dict[str, str] | None, /, **arguments: Any) -> str:
    done = subprocess.run(
        [sys.executable, "-Iu", "-c", _RUNNER],
        input=json.dumps([source, name, arguments]),
        env=environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=DEFAULT_TIMEOUT,
    )
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise PagefaultError(last_line or f"The tool ended with status {done.returncode}.")
    return done.stdout

"""Tools that the store keeps as Python source: those that clients sent to the server, and those
that came with an agent in a file. None runs until the user allows it. Each is described without
being run, and run in a process of its own. That keeps a crash away, and is no sandbox."""

import ast
import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import docstring_parser
from sqlalchemy import bindparam
from sqlmodel import col, select

from pagefault.agents.directory import Directory
from pagefault.foundation import limits
from pagefault.foundation.database import Database
from pagefault.foundation.errors import LimitError, NotFoundError, PagefaultError
from pagefault.foundation.tables.agents import AgentRow, ImportedToolRow
from pagefault.foundation.tables.server import SourceToolRow
from pagefault.foundation.text import one_line
from pagefault.runtime.model import ToolSchema
from pagefault.runtime.tooling.tool import DEFAULT_TIMEOUT, Tool
from pagefault.tools.memory import MEMORY_TOOLS
from pagefault.tools.schedule import reminder

FROM_SOURCE = "(source)"
"""In place of a tool's import path: it is in the store, as a client of the server sent it."""
IMPORTED = "(imported)"
"""In place of a tool's import path: it came with the agent in a file, and has been enabled."""

_BUILT_IN = {tool.name for tool in (*MEMORY_TOOLS, reminder)}
_SENT = select(SourceToolRow).order_by(col(SourceToolRow.id))
_SENT_BY_NAME = select(SourceToolRow).filter_by(name=bindparam("name"))
_OF_AGENT = select(ImportedToolRow).filter_by(agent_id=bindparam("agent"))
_IMPORTED = _OF_AGENT.order_by(ImportedToolRow.name)
_IMPORTED_BY_NAME = _OF_AGENT.filter_by(name=bindparam("name"))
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


@dataclass(eq=False)
class SourceTools:
    """The two tables. A sent tool belongs to the store, and an imported one to its agent."""

    _db: Database
    _directory: Directory
    runs_sent: bool
    """Whether sent tools may run in this process."""

    def sent(self) -> list[SourceToolRow]:
        return self._db.rows(_SENT)

    def find_sent(self, name: str) -> SourceToolRow | None:
        return self._db.first(_SENT_BY_NAME, name=name)

    def save_sent(self, name: str, definition: dict[str, Any]) -> SourceToolRow:
        with self._db.write() as session:
            row = self.find_sent(name) or SourceToolRow(name=name, definition={})
            row.definition = definition
            session.add(row)
        return row

    def delete_sent(self, name: str) -> None:
        """Every agent that has it loses it."""
        with self._db.write() as session:
            session.delete(self.find_sent(name))
            for row in self._directory.all():
                _remove(row, name, FROM_SOURCE)

    def imported(self, agent_id: int) -> list[ImportedToolRow]:
        return self._db.rows(_IMPORTED, agent=agent_id)

    def find_imported(self, agent_id: int, name: str) -> ImportedToolRow | None:
        return self._db.first(_IMPORTED_BY_NAME, agent=agent_id, name=name)

    def add_imported(self, agent_id: int, name: str, source: str, schema: dict[str, Any]) -> None:
        row = ImportedToolRow(agent_id=agent_id, name=name, source=source, json_schema=schema)
        with self._db.write() as session:
            session.add(row)
            session.flush()


@dataclass(frozen=True)
class ImportedTool:
    name: str
    source: str
    enabled: bool
    obstacle: str | None
    """Why it cannot be enabled as it is."""


@dataclass(eq=False, repr=False)
class ImportedTools:
    """The tools that came with one agent, as its user manages them."""

    _agent_id: int
    _db: Database
    _directory: Directory
    _stored: SourceTools
    _check_fit: Callable[[int], None]

    def list(self) -> Sequence[ImportedTool]:
        """The imported tools, enabled or not, in order of name."""
        agent = self._directory.get(self._agent_id)
        return [_described(agent, row) for row in self._stored.imported(agent.id)]

    def get(self, name: str) -> ImportedTool:
        """The one of this name, with its source. Raises `NotFoundError` if there is none."""
        tools = {tool.name: tool for tool in self.list()}
        if name not in tools:
            known = ", ".join(tools) or "none"
            raise NotFoundError(
                f"No imported tool is named {one_line(name)!r}. These are: {known}."
            )
        return tools[name]

    def enable(self, name: str) -> None:
        """Add it to the agent's tools. Read its source first: it runs as you, with no sandbox."""
        with self._db.write():
            if obstacle := self.get(name).obstacle:
                raise PagefaultError(
                    f"Cannot enable {name}. {obstacle} Adapt its source in a module of your own, "
                    "and give that as a tool."
                )
            agent = self._directory.get(self._agent_id)
            agent.tools = agent.tools | {name: IMPORTED}
            self._check_fit(agent.id)

    def disable(self, name: str) -> None:
        """Take it out of the agent's tools. Its source stays, so it can be enabled again."""
        with self._db.write():
            _remove(self._directory.get(self._agent_id), self.get(name).name, IMPORTED)


def _remove(agent: AgentRow, name: str, path: str) -> None:
    if agent.tools.get(name) == path:
        agent.tools = {each: at for each, at in agent.tools.items() if each != name}


def _described(agent: AgentRow, row: ImportedToolRow) -> ImportedTool:
    enabled, obstacle = agent.tools.get(row.name) == IMPORTED, None
    try:
        imported_schema(row)
    except PagefaultError as error:
        obstacle = str(error)
    if row.name in _BUILT_IN or (row.name in agent.tools and not enabled):
        obstacle = "The agent has another tool of that name."
    return ImportedTool(row.name, row.source, enabled, obstacle)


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

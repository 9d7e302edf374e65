"""Imports Agent Files, Letta's and our own, in one transaction."""

import json
import sqlite3
from collections.abc import Iterable
from io import StringIO
from typing import Any

from pydantic import ValidationError
from sqlalchemy.exc import IntegrityError

from pagefault.agents.agent import Agent
from pagefault.agents.exporting.carried import KEY
from pagefault.agents.importing.agent_file import letta, own, schema
from pagefault.agents.importing.job import Job
from pagefault.agents.importing.records import Record
from pagefault.foundation import json_stream
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.text import one_line

FORMATS = "Agent Files (.af)"


def recognises(record: Record) -> bool:
    if _is_encoded(record.value):
        return '"agents"' in record.value or '"core_memory"' in record.value
    return record.has("agents", "blocks") or record.has("core_memory")


def load(records: Iterable[Record], job: Job) -> None:
    files = [_decoded(record.value) for record in records]
    wiring = job.wiring
    try:
        with wiring.db.write():
            rows = [row for file in files for row in _store(file, job)]
    except ValidationError as error:
        fault = error.errors()[0]
        place = one_line(".".join(map(str, fault["loc"])) or "its top level")
        raise schema.damaged(f"{place}: {one_line(fault['msg'])}") from None
    except (IntegrityError, sqlite3.IntegrityError) as error:
        raise schema.damaged(one_line(str(getattr(error, "orig", error)))) from None
    job.report.agents += [Agent(wiring, row) for row in rows]
    for row in rows:
        for scope in wiring.assembler.memory(row).scopes():
            wiring.log.embed(scope)


def _store(file: Any, job: Job) -> list[AgentRow]:
    is_ours = isinstance(file, dict) and KEY in file
    if not (rows := own.store(file[KEY], job) if is_ours else letta.store(schema.read(file), job)):
        raise PagefaultError("It is an Agent File that holds no agent. Export it again.")
    return rows


def _is_encoded(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("{")


def _decoded(value: Any) -> Any:
    """Some exports are a JSON string that holds the file."""
    if _is_encoded(value):
        value, *rest = json_stream.values(StringIO(value))
        if rest:
            raise schema.damaged("more follows its end")
    try:
        # The streaming parser gives decimals, which no column takes.
        return json.loads(json.dumps(value, default=float, allow_nan=False))
    except ValueError:
        raise schema.damaged("a number is too large") from None

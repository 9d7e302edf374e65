"""Imports Agent Files, Letta's and our own, in one transaction."""

from collections.abc import Iterable
from io import StringIO
from typing import Any

from pydantic import ValidationError
from sqlalchemy.exc import IntegrityError

from pagefault.agents.agent import Agent
from pagefault.foundation import json_stream
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.text import one_line
from pagefault.transfer.letta.reader import create_agents
from pagefault.transfer.native.carried import KEY
from pagefault.transfer.native.reader import restore_agents
from pagefault.transfer.records import Record, first_fault, with_floats
from pagefault.transfer.run import ImportRun
from pagefault.transfer.wording import damaged

FORMATS = "Agent Files (.af)"


def recognises(record: Record) -> bool:
    if _is_encoded(record.value):
        return '"agents"' in record.value or '"core_memory"' in record.value
    if record.has("agents", "blocks") or record.has("core_memory"):
        return True
    # Written by hand, a bundle may leave out the lists that are empty.
    agents = record.value["agents"] if record.has("agents") else None
    first = agents[0] if agents and isinstance(agents, list) else None
    return isinstance(first, dict) and bool(first.keys() & {"memory_blocks", "llm_config"})


def load(records: Iterable[Record], run: ImportRun) -> None:
    files = [_decoded(record.value) for record in records]
    wiring = run.wiring
    try:
        with wiring.db.write():
            rows = [row for file in files for row in _store(file, run)]
    except ValidationError as error:
        raise damaged(first_fault(error)) from None
    except IntegrityError as error:
        raise damaged(one_line(str(error.orig))) from None
    run.report.agents += [Agent(wiring, row) for row in rows]
    for row in rows:
        for scope in wiring.assembler.memory(row).scopes():
            wiring.index.embed_pending(scope)


def _store(file: Any, run: ImportRun) -> list[AgentRow]:
    is_ours = isinstance(file, dict) and KEY in file
    if not (rows := restore_agents(run, file[KEY]) if is_ours else create_agents(run, file)):
        raise PagefaultError("It is an Agent File that holds no agent. Export it again.")
    return rows


def _is_encoded(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("{")


def _decoded(value: Any) -> Any:
    """Some exports are a JSON string that holds the file."""
    if _is_encoded(value):
        value, *rest = json_stream.values(StringIO(value))
        if rest:
            raise damaged("more follows its end")
    return with_floats(value)

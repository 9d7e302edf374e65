"""Records how a job's run went, so that lessons reach its later runs."""

from contextlib import suppress

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.messages import ToolResult
from pagefault.foundation.tables.jobs import JobRow, JobRunRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import TurnRow
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.scheduler.endings import said_in


def record_outcome(memory: AgentMemory, job: JobRow, turn: TurnRow, run: JobRunRow) -> None:
    """Its strategy is the tools that it called. It failed if it or its last call did."""
    if run.outcome not in ("posted", "silent", "failed") or not (results := _results(memory, turn)):
        return
    last = results[-1]
    refused = any(isinstance(part, ToolResult) and part.is_error for part in last.parts or ())
    success = not (refused or run.error)
    strategy = f"Call {', then '.join(dict.fromkeys(str(row.source) for row in results))}"
    # An agent that may not learn this still runs its job.
    with suppress(PagefaultError):
        if not (success and memory.lessons.is_proven(job.prompt, strategy)):
            memory.lessons.record(
                job.prompt,
                strategy,
                success=success,
                feedback=last.text if refused else run.error or "",
                origin="tool" if refused else "assistant",
                source=last.source if refused else None,
                derived_from=[memory.refs.of(last)],
                outside_sources=[str(last.source)] if refused else (),
            )


def _results(memory: AgentMemory, turn: TurnRow) -> list[ItemRow]:
    rows = said_in(memory, turn, "tool")
    return [row for row in rows if row.source in turn.tools or _is_from_outside(row)]


def _is_from_outside(result: ItemRow) -> bool:
    """A granted tool's result or error, and not a memory tool's."""
    return result.origin == "tool" or result.source in (result.outside_sources or ())

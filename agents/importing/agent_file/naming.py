"""Names for what a file brings. An import never replaces or joins what is there already."""

from collections.abc import Callable
from itertools import chain, count
from typing import Any

from sqlmodel import select

from pagefault.agents.importing.job import FIRST_AGENT, Job
from pagefault.foundation import limits
from pagefault.foundation.errors import ConflictError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ArchiveRow
from pagefault.foundation.text import checked_name


def free(wanted: str, is_taken: Callable[[str], object]) -> str:
    numbered = (f"{wanted[: limits.NAME_CHARS - 10]}_{number}" for number in count(2))
    return next(n for n in chain([wanted[: limits.NAME_CHARS]], numbered) if not is_taken(n))


def agent_name(job: Job, in_file: str) -> str:
    """The name that the user gave goes to the first agent."""
    if job.agent_name is None:
        return _free_in(job, AgentRow.name, "agent", in_file if in_file.strip() else FIRST_AGENT)
    name, job.agent_name = checked_name("An agent's name", job.agent_name), None
    if _holds(job, AgentRow.name, name):
        raise ConflictError(f"It makes a new agent, and one named {name!r} exists. Choose another.")
    return name


def archive_name(job: Job, in_file: str) -> str:
    return _free_in(job, ArchiveRow.name, "archive", in_file if in_file.strip() else "files")


def _free_in(job: Job, column: Any, what: str, wanted: str) -> str:
    name = free(wanted, lambda name: _holds(job, column, name))
    if name != wanted:
        job.note(f"The {what} {wanted[:80]!r} is named {name!r} here, since that name is not free.")
    return name


def _holds(job: Job, column: Any, name: str) -> bool:
    with job.wiring.db.read() as session:
        return session.exec(select(column).where(column == name)).first() is not None

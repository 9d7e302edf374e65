"""Names for what a file brings. An import never replaces or joins what is there already."""

from collections.abc import Callable
from itertools import chain, count
from typing import Any

from sqlmodel import select

from pagefault.foundation import limits
from pagefault.foundation.errors import ConflictError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ArchiveRow
from pagefault.foundation.text import checked_name
from pagefault.transfer.run import FIRST_AGENT, ImportRun


def free(wanted: str, is_taken: Callable[[str], object]) -> str:
    """The number goes before a colon, since `memory:sam_2` would stand for another user."""
    head, colon, rest = wanted[: limits.NAME_CHARS - 10].partition(":")
    numbered = (f"{head}_{number}{colon}{rest}" for number in count(2))
    return next(n for n in chain([wanted[: limits.NAME_CHARS]], numbered) if not is_taken(n))


def agent_name(run: ImportRun, in_file: str) -> str:
    """The name that the user gave goes to the first agent."""
    if run.agent_name is None:
        return _free_in(run, AgentRow.name, "agent", in_file if in_file.strip() else FIRST_AGENT)
    name, run.agent_name = checked_name("An agent's name", run.agent_name), None
    if _holds(run, AgentRow.name, name):
        raise ConflictError(f"It makes a new agent, and one named {name!r} exists. Choose another.")
    return name


def archive_name(run: ImportRun, in_file: str) -> str:
    return _free_in(run, ArchiveRow.name, "archive", in_file if in_file.strip() else "files")


def _free_in(run: ImportRun, column: Any, what: str, wanted: str) -> str:
    name = free(wanted, lambda name: _holds(run, column, name))
    if name != wanted:
        run.note(f"The {what} {wanted[:80]!r} is named {name!r} here, since that name is not free.")
    return name


def _holds(run: ImportRun, column: Any, name: str) -> bool:
    with run.wiring.db.read() as session:
        return session.exec(select(column).where(column == name)).first() is not None

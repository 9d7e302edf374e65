"""Creates the agent that a definition or a program describes, or brings it up to date while it
keeps what it has learned."""

import logging
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from pagefault.agents.agent import Agent
from pagefault.agents.definitions import (
    EXAMPLES,
    BlockEntry,
    Definition,
    find_definition,
    read_definition,
)
from pagefault.agents.directory import Directory
from pagefault.agents.manager import AgentManager, BlockLike
from pagefault.agents.toolset.toolset import ToolLike, Toolset, load_all, path_beside
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError, StorageError
from pagefault.foundation.files import PathName
from pagefault.foundation.keys import checked
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.text import checked_name
from pagefault.memory_tiers.core.blocks import Block
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.runtime.settings import Settings
from pagefault.tools.grants import Grants

if TYPE_CHECKING:
    from pagefault.tools.mcp.listing import Listing

_ALWAYS_SET = ("model", "timezone")

log = logging.getLogger("pagefault")


class Applied(BaseModel, frozen=True):
    """What the file named last time. What it drops is undone, and what it never named is left."""

    keys: list[str] = []
    jobs: list[str] = []
    archives: list[str] = []
    blocks: dict[str, tuple[int, str]] = {}
    """The length and hash of each value. A copy would outlive the erasure of its text."""


@dataclass(eq=False)
class DefinitionApplier:
    _db: Database
    _directory: Directory
    _toolset: Toolset
    _manager: AgentManager
    _open_agent: Callable[[AgentRow], Agent]

    def apply(self, path: PathName, name: str | None, overrides: Mapping[str, Any]) -> Agent:
        """All of it takes effect, or none."""
        file = find_definition(path)
        with _about(file.name):
            wanted = read_definition(file)
            name = (wanted.name or file.stem) if name is None else name
            tools = [path_beside(file.parent, tool) for tool in wanted.tools]
            load_all(tools)  # Imports may be slow, so they are done before the write.
            wanted.load_checks()
            row = None
            with suppress(NotFoundError):
                row = self._directory.find(name)
            listings = self._toolset.list_mcp(row, wanted.mcp)

            with self._db.write():
                settings = wanted.given(Settings) | dict(overrides)
                row = (
                    row
                    or self._directory.named(name)
                    or self._manager.create(name, {}, (), settings)
                )
                return self._update(self._directory.get(row.id), wanted, settings, tools, listings)

    def create_confined(
        self,
        wanted: Definition,
        name: str,
        blocks: Mapping[str, BlockLike],
        overrides: Mapping[str, Any],
    ) -> Agent:
        """A new agent, for someone who may not grant it anything."""
        settings = wanted.given(Settings) | dict(overrides)
        with self._db.write():
            row = self._manager.create(name, blocks, (), settings)
            return self._update(row, wanted.confined(), settings, [], {})

    def ensure(
        self,
        name: str,
        blocks: Mapping[str, BlockLike],
        tools: Iterable[ToolLike] | None,
        settings: Mapping[str, Any],
    ) -> Agent:
        """As `apply`, for a program's arguments. What they leave out stays as it is."""
        tools = [*tools] if isinstance(tools, Iterator) else tools
        load_all(tools)
        settings = {k: v for k, v in settings.items() if v is not None or k not in _ALWAYS_SET}
        with self._db.write():
            if row := self._directory.named(checked_name("An agent's name", name)):
                self._manager.update(row.id, None, tools, settings)
            row = row or self._manager.create(name, blocks, tools or (), settings)
            agent, before = self._open_agent(row), Applied(**row.applied or {})
            entries = {}
            for label, given in blocks.items():
                if isinstance(given, Block):
                    if all(given.id != block.id for block in agent.core.blocks()):
                        _attach(agent, given, read_only=False)
                else:
                    fields = given if isinstance(given, Mapping) else {"value": given}
                    entries[label] = checked(BlockEntry, fields, {"": EXAMPLES["blocks"]})
                    _apply_block(agent, label, entries[label], before.blocks.get(label))
            marks = before.blocks | _marks(agent, entries)
            row.applied = before.model_copy(update={"blocks": marks}).model_dump(mode="json")
        return agent

    def _update(
        self,
        row: AgentRow,
        wanted: Definition,
        settings: dict[str, Any],
        tools: list[str],
        listings: dict[str, "Listing"],
    ) -> Agent:
        agent, before = self._open_agent(row), Applied(**row.applied or {})
        grants = _defaults(Grants, before.keys) | wanted.given(Grants)
        # The old grants must not count against a new, smaller window.
        self._manager.store_grants(row.id, _defaults(Grants, grants), {})
        staying = {*_ALWAYS_SET, *([] if "model" in settings else ["base_url"])}
        agent.update(
            tools=tools if "tools" in (*wanted.model_fields_set, *before.keys) else None,
            **_defaults(Settings, set(before.keys) - staying) | settings,
        )
        _apply_archives(agent, wanted, before)
        for label, block in wanted.blocks.items():
            with _about(f"blocks.{label}"):
                if block.shared_from is None:
                    _apply_block(agent, label, block, before.blocks.get(label))
                else:
                    self._share_block(agent, label, block, block.shared_from)
        self._manager.store_grants(row.id, grants, listings)
        _apply_jobs(agent, wanted, before)
        row.applied = _record(agent, wanted).model_dump(mode="json")
        return agent

    def _share_block(self, agent: Agent, label: str, entry: BlockEntry, owner: str) -> None:
        if entry.model_fields_set - {"shared_from", "read_only"}:
            raise PagefaultError("A shared block takes only read_only. Set the rest on its owner.")
        shared = self._open_agent(self._directory.find(owner)).core.get(label)
        _attach(agent, shared, bool(entry.read_only))


@contextmanager
def _about(place: str) -> Iterator[None]:
    """Say where in a definition an error lies."""
    try:
        yield
    except StorageError:
        raise
    except PagefaultError as error:
        error.args = (f"{place}: {error}",)
        raise


def _attach(agent: Agent, shared: Block, read_only: bool) -> None:
    now = _block(agent, shared.label)
    if now and now.id != shared.id and now.version > 1:
        raise ConflictError("The agent has written to its own block. Detach that one first.")
    if not now or (now.id, now.read_only) != (shared.id, read_only or shared.read_only):
        if now:
            agent.core.detach(shared.label)
        agent.core.attach(shared.id, read_only=read_only)


def _marks(agent: Agent, entries: Mapping[str, BlockEntry]) -> dict[str, tuple[int, str]]:
    marks = {label: _mark(b.value) for label, b in entries.items() if b.value is not None}
    for block in agent.core.blocks():
        # The file may still hold a text that was erased, and its hash would confirm a guess.
        given = block.label in marks and entries[block.label].value
        if given and not block.value.startswith(given) and ERASED in block.value:
            marks[block.label] = 0, ERASED
    return marks


def _record(agent: Agent, wanted: Definition) -> Applied:
    return Applied(
        keys=sorted(wanted.model_fields_set),
        jobs=list(wanted.jobs),
        archives=list(wanted.archives),
        blocks=_marks(agent, wanted.blocks),
    )


def _defaults(kind: type[BaseModel], keys: Container[str]) -> dict[str, Any]:
    return {key: field.default for key, field in kind.model_fields.items() if key in keys}


def _apply_archives(agent: Agent, wanted: Definition, before: Applied) -> None:
    for name in agent.archival.shared():
        if name in before.archives and name not in wanted.archives:
            agent.archival.detach(name)
    for name, access in wanted.archives.items():
        agent.archival.attach(name, read_only=access == "read")


def _apply_jobs(agent: Agent, wanted: Definition, before: Applied) -> None:
    for job in agent.jobs.list():
        if job.name in before.jobs and job.name not in wanted.jobs:
            agent.jobs.remove(job.id)
    for name, entry in wanted.jobs.items():
        with _about(f"jobs.{name}"):
            agent.jobs.add(**entry.model_dump(), name=name, replace=True)


def _block(agent: Agent, label: str) -> Block | None:
    return next((block for block in agent.core.blocks() if block.label == label), None)


def _apply_block(
    agent: Agent, label: str, entry: BlockEntry, before: tuple[int, str] | None
) -> None:
    now = _block(agent, label)
    fields = entry.model_dump(exclude={"shared_from"})
    if now and entry.value is not None and (before or now.version > 1):
        fields["value"] = _merged(now.value, before, entry.value)
        if fields["value"] is None and _mark(entry.value) != before:
            log.warning("The block %s has been edited since, so it keeps its text.", label)
    if not now or any(v is not None and v != getattr(now, k) for k, v in fields.items()):
        agent.core.set(label, **fields)


def _merged(now: str, before: tuple[int, str] | None, wanted: str) -> str | None:
    """The file's new text in place of its old, followed by the lines that were added since. None
    if the old text no longer stands."""
    if now == wanted or not before or _mark(now[: before[0]]) != before:
        return wanted if now == wanted else None
    added = now[before[0] :]
    if added and before[0] and not added.startswith("\n"):
        return None
    return "\n".join(filter(None, [wanted, added.removeprefix("\n")]))


def _mark(text: str) -> tuple[int, str]:
    return len(text), digest_of(text.encode())

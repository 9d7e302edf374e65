"""Stores a bundle's files and skills as documents."""

from collections.abc import Iterable, Sequence
from functools import partial
from hashlib import sha256
from io import StringIO

from pagefault.agents.importing.agent_file import inert, naming, schema
from pagefault.agents.importing.job import Job
from pagefault.foundation import limits
from pagefault.foundation.tables.memory import AgentArchiveRow, ArchiveRow, ScopeRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.documents.blocks import Block
from pagefault.memory_tiers.documents.chunking import chunks
from pagefault.memory_tiers.documents.versions import NewFile, add_together
from pagefault.memory_tiers.memory import AgentMemory

_LONGEST_PIECE = 1 << 14


def store(job: Job, bundle: schema.Bundle, memories: Sequence[AgentMemory]) -> None:
    folders: dict[str, list[schema.File]] = {s.id: [] for s in bundle.sources if s.instructions}
    for file in bundle.files:
        folders.setdefault(file.source_id, []).append(file)
    sources = {source.id: source for source in bundle.sources}
    for id, files in folders.items():
        source = sources.get(id, schema.Source())
        holders = [
            memory
            for agent, memory in zip(bundle.agents, memories, strict=True)
            if id in agent.source_ids + agent.folder_ids
            or {each.file_id for each in agent.files_agents} & {file.id for file in files}
        ]
        texts = [(f.original_file_name or f.file_name or f.id, f.content) for f in files]
        if source.instructions:
            texts.append((f"{source.name} (instructions)", source.instructions))
        _add(job, _archive(job, source.name, holders), f"folder {id}", texts)

    skills = [(f"skills/{s.name}/{p}", text) for s in bundle.skills for p, text in s.files.items()]
    if skills:
        _add(job, _archive(job, "skills", memories), "skills", skills)
        job.note("Skills were stored as documents, to search and read. Their scripts do not run.")
    for skill in bundle.skills:
        if not skill.files:
            job.skip(
                f"skill {inert.shown(skill.name)} ({inert.shown(skill.source_url)})",
                "The file holds only its address. Download it, and ingest its folder.",
            )


def _archive(job: Job, name: str, holders: Sequence[AgentMemory]) -> int:
    """The own archive of a sole holder. Otherwise a shared one."""
    if len(holders) == 1:
        return holders[0].refs.archive
    name = naming.archive_name(job, name)
    with job.wiring.db.write() as session:
        job.wiring.db.insert(scope := ScopeRow())
        session.add(ArchiveRow(scope_id=scope.id, name=name))
        session.add_all(AgentArchiveRow(agent_id=m.agent_id, scope_id=scope.id) for m in holders)
    if not holders:
        job.note(f"Files that no agent had are in the archive {name!r}, which any may attach.")
    return scope.id


def _add(job: Job, scope: int, folder: str, texts: Iterable[tuple[str, str]]) -> None:
    for number, (name, text) in enumerate(texts, 1):
        name, data = one_line(name) or "untitled", text.encode()
        limits.check_size(f"The file {name}", len(data), limits.DOCUMENT_BYTES, "Split it.")
        lines = iter(partial(StringIO(text, newline=None).readline, _LONGEST_PIECE), "")
        if pieces := list(chunks(map(Block, lines))):
            path = f"agent file, {folder}, {number}: {name}"
            file = NewFile(path, name, sha256(data).hexdigest(), pieces)
            add_together(job.wiring.log, scope, [file])
        else:
            job.skip(f"file {name}", "The export holds no text for it. Ingest the original.")

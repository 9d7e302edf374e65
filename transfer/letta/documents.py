"""Stores a bundle's files and skills as documents."""

from collections.abc import Iterable, Sequence
from functools import partial
from hashlib import sha256
from io import StringIO

from pagefault.foundation import limits
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.archives import create_archive
from pagefault.memory_tiers.archival.documents.chunking import Segment, chunks
from pagefault.memory_tiers.archival.documents.versions import NewFile, add_together
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.transfer.letta import schema
from pagefault.transfer.reports import shown
from pagefault.transfer.run import ImportRun

_LONGEST_PIECE = 1 << 14


def store_documents(
    run: ImportRun, log: ItemLog, bundle: schema.Bundle, memories: Sequence[AgentMemory]
) -> None:
    """`memories` are those of the bundle's agents, in their order."""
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
        _add(run, log, _archive(run, log, source.name, holders), f"folder {id}", texts)

    skills = [(f"skills/{s.name}/{p}", text) for s in bundle.skills for p, text in s.files.items()]
    if skills:
        _add(run, log, _archive(run, log, "skills", memories), "skills", skills)
        run.note("Skills were stored as documents, to search and read. Their scripts do not run.")
    for skill in bundle.skills:
        if not skill.files:
            run.skip(
                f"skill {shown(skill.name)} ({shown(skill.source_url)})",
                "The file holds only its address. Download it, and ingest its folder.",
            )


def _archive(run: ImportRun, log: ItemLog, name: str, holders: Sequence[AgentMemory]) -> int:
    """The own archive of a sole holder. Otherwise a shared one."""
    if len(holders) == 1:
        return holders[0].refs.archive
    name = run.name_archive(name)
    scope = create_archive(log.db, name)
    for memory in holders:
        memory.archives.attach(name, read_only=False)
    if not holders:
        run.note(f"Files that no agent had are in the archive {name!r}, which any may attach.")
    return scope


def _add(
    run: ImportRun, log: ItemLog, scope: int, folder: str, texts: Iterable[tuple[str, str]]
) -> None:
    for number, (name, text) in enumerate(texts, 1):
        name, data = one_line(name) or "untitled", text.encode()
        limits.check_size(f"The file {name}", len(data), limits.DOCUMENT_BYTES, "Split it.")
        lines = iter(partial(StringIO(text, newline=None).readline, _LONGEST_PIECE), "")
        if pieces := list(chunks(map(Segment, lines))):
            path = f"agent file, {folder}, {number}: {name}"
            file = NewFile(path, name, sha256(data).hexdigest(), pieces)
            add_together(log, scope, [file])
            run.report.documents += 1
        else:
            run.skip(f"file {name}", "The export holds no text for it. Ingest the original.")

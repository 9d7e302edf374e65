"""The report of an erasure: what went, and the copies that it could not reach."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

from sqlmodel import Session, col, select

from pagefault.foundation.messages import ToolCall
from pagefault.foundation.tables.agents import AgentRow, further_agents
from pagefault.foundation.tables.channels import ChannelRow, ContactRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.knowledge import SkillRow
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow, ItemRow, RevisionRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.core.inheritance import PERSONA
from pagefault.memory_tiers.core.revisions import revisions_of
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.media.hosted import HostedTranscriber
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.settings import FOR_THE_SERVER
from pagefault.tools.grants import Grants

if TYPE_CHECKING:  # Every program imports the report's types, and few need the rest of erasure.
    from pagefault.agents.erasure.matching import TextMatcher
    from pagefault.agents.erasure.plan import Plan

_ONLY_READ = "which this agent may only read"
_AROUND_MATCH = 60
_LONGEST_MATCH = 300
_IN_SHARE = "to the shared"

Marks = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class ErasedItem:
    """An item or a block that an erasure changed or removed, or that a preview says it would."""

    ref: str
    """An item's ref, or a block's label."""
    kind: str
    """Such as "message", "note", "fact" or "block"."""
    removed: bool
    """True if all of it goes, and False if only a part does."""
    text: str
    """In a preview, its first words or those around the match. Otherwise it is empty."""
    marks: tuple[tuple[int, int], ...] = ()
    """Where each match starts and ends in `text`."""


@dataclass(frozen=True)
class ErasureReport:
    """What `forget` or `delete` erased, or would erase, and which copies it cannot reach."""

    preview: bool
    """True if nothing was changed."""
    items: list[ErasedItem]
    counts: dict[str, int]
    """How many of each kind, including those that have no ref: revisions, prompts, turns."""
    out_of_reach: list[str]
    """The places that may still hold a copy, such as a model's provider or a backup."""
    remains: list[str]
    """Those places out of reach that are known to hold it, such as a read-only share."""
    token: str | None = None
    """Set on a preview. Pass it to `forget` as `confirm`, to erase just this or nothing."""


def report_of(plan: "Plan", preview: bool, sharers: list[str], embedder: str) -> ErasureReport:
    def shown(text: str) -> tuple[str, Marks]:
        return _excerpt(text, plan.matcher) if preview else ("", ())

    def wording(id: int, row: ItemRow) -> str:
        parts = plan.parts_before.get(id, row.parts) or ()
        calls = (f"{p.name}({p.arguments})" for p in parts if isinstance(p, ToolCall))
        return " ".join([plan.texts_before[id], *calls])

    items = [
        ErasedItem(
            plan.refs.of(row),
            row.kind,
            id in plan.removed or id in plan.emptied,
            *shown(wording(id, row)),
        )
        for id, row in sorted((plan.removed | plan.edited).items())
        if scope_of(id) in plan.scopes
    ]
    items += [
        ErasedItem(label, "block", False, *shown("\n".join(lines)))
        for label, lines in plan.lines_before.items()
    ]
    counts = dict(Counter(item.kind for item in items) + plan.counts)
    agent = plan.session.get_one(AgentRow, plan.agent_id)
    remains = list(_read_only_shares(plan))
    if plan.target.text and plan.matcher:
        remains += _still_holding(plan, plan.matcher, agent)
    left = [*remains, *plan.out_of_reach]
    if plan.target.text:
        left += _in_skills_files(plan)
    if sharers:
        left.append(f"What these agents made of the memory they share: {', '.join(sharers)}")
    left += _elsewhere(plan.session, plan.memory, embedder)
    return ErasureReport(preview, items, counts, left, remains, token_of(plan) if preview else None)


def _excerpt(text: str, matcher: "TextMatcher | None") -> tuple[str, Marks]:
    line = " ".join(text.split())
    if not matcher or not (first := next(matcher.spans_in(line), None)):
        return one_line(text, 100), ()
    start = max(first[0] - _AROUND_MATCH, 0)
    end = min(first[1], first[0] + _LONGEST_MATCH) + _AROUND_MATCH
    lead = "…" * bool(start)
    shift = len(lead) - start
    within = takewhile(lambda span: span[0] < end, matcher.spans_in(line))
    marks = tuple((low + shift, min(high, end) + shift) for low, high in within)
    return lead + line[start:end] + "…" * (end < len(line)), marks


def token_of(plan: "Plan") -> str:
    """Differs if anything else would go. Copies are left out, since any turn makes more of them."""
    items = [
        (id, id in plan.removed, plan.texts_before[id])
        for id, row in sorted((plan.removed | plan.edited).items())
        if row.origin != "runtime"
    ]
    others = {k: n for k, n in plan.counts.items() if n and k not in ("prompt", "revision")}
    state = (plan.agent_id, plan.target, items, plan.lines_before, sorted(others.items()))
    return digest_of(ascii(state).encode())


def report_of_deletion(session: Session, memory: AgentMemory, embedder: str) -> ErasureReport:
    """Draw it up first. What the agent wrote to shares stays, since others may rely on it."""
    remains = [*_written_to_archives(memory), *_written_to_blocks(session, memory)]
    if session.exec(further_agents(memory.agent_id)).first():
        remains.append("The agents of further people, with its persona. Delete them one by one")
    left = [*remains, *_elsewhere(session, memory, embedder)]
    return ErasureReport(False, [], {"agent": 1}, left, remains)


def _written_to_archives(memory: AgentMemory) -> Iterator[str]:
    written = memory.archives.contributions()
    writable = [share.name for share in memory.archives.shared() if not share.read_only]
    for name in dict.fromkeys([*written, *writable]):
        refs = ", ".join(map(memory.refs.of_archived, written.get(name, ())))
        what = f"What it wrote ({refs})" if refs else "Anything that it wrote"
        yield f"{what} {_IN_SHARE} archive {name!r}. An agent that may write there can forget it"


def _written_to_blocks(session: Session, memory: AgentMemory) -> Iterator[str]:
    others = select(AgentBlockRow.block_id).where(AgentBlockRow.agent_id != memory.agent_id)
    shared = select(BlockRow.label).join(AgentBlockRow).where(col(BlockRow.id).in_(others))
    mine = shared.filter_by(agent_id=memory.agent_id).where(~col(AgentBlockRow.read_only))
    for label in session.exec(mine.order_by(col(BlockRow.id))):
        yield f"Anything that it wrote {_IN_SHARE} block {label!r}"


def names_a_share(place: str) -> bool:
    """Whether a place in a report is one that the agent itself could read."""
    return place.endswith(_ONLY_READ) or _IN_SHARE in place


def _read_only_shares(plan: "Plan") -> Iterator[str]:
    memory, matcher = plan.memory, plan.matcher

    def holds(*values: object) -> bool:
        return matcher is not None and matcher.is_in(values)

    for block in plan.read_only_blocks:
        if any(
            holds(edit.value, block.description) or plan.is_source(edit.outside_sources)
            for edit in revisions_of(plan.session, block.id)
        ):
            yield f"The shared block {block.label!r}, {_ONLY_READ}"
    for share in memory.archives.shared():
        if share.read_only and any(
            holds(row.text, row.source, row.tags, row.details)
            if matcher or plan.target.ref
            else plan.selects_item(row)
            for row in plan.candidates(share.scope)
        ):
            yield f"The shared archive {share.name!r}, {_ONLY_READ}"


def _still_holding(plan: "Plan", matcher: "TextMatcher", agent: AgentRow) -> Iterator[str]:
    memory = plan.memory
    blocks = memory.core.blocks()
    names = [agent.name, *agent.tools, *(block.label for block in blocks)]
    for name in [*names, *(share.name for share in memory.archives.shared())]:
        if matcher.is_in(name):
            yield f"The name {name!r}, by which programs find it. Rename it"
    copied = (b.label == PERSONA or agent.settings.get("template") for b in plan.changed_blocks)
    defined = plan.counts["setting"] or any(copied)
    if defined and plan.session.exec(further_agents(agent.id)).first():
        yield "Its blocks and instructions in the agents of further people. Forget it there too"
    if matcher.is_in(agent.settings.get("person", "")):
        yield "The setting person, by which its person's requests find it. Delete the agent"
    for setting in FOR_THE_SERVER:
        if matcher.is_in(json.dumps(agent.settings.get(setting, ""), ensure_ascii=False)):
            yield f"The setting {setting}, which the model's server may need. Change it"
    if any(map(matcher.is_in, agent.settings.get("never_learn", ()))):
        yield "The setting never_learn, which would stop working without it"
    if matcher.is_in(agent.grants):
        yield "The folders, hosts or servers that it was granted. Change its grants"
    loose = select(BlockRow.uuid, RevisionRow.value).join(RevisionRow)
    loose = loose.where(col(BlockRow.id).not_in(select(AgentBlockRow.block_id)))
    for id in sorted({id for id, value in plan.session.exec(loose) if matcher.is_in(value)}):
        yield f"The block {id}, which belongs to no agent. Attach it and forget again"


def _in_skills_files(plan: "Plan") -> Iterator[str]:
    files: dict[str, set[str]] = {}
    for row in plan.rows(SkillRow, col(SkillRow.binaries).is_not(None)):
        if row.id not in plan.removed:
            files.setdefault(row.name, set()).update(row.binaries or ())
    for name, paths in files.items():
        yield (
            f"Any compressed text in {one_line(', '.join(sorted(paths)), 200)}, of the skill "
            f"{name}. Forget the skill's ref to erase its files whole"
        )


def _elsewhere(session: Session, memory: AgentMemory, embedder: str) -> Iterator[str]:
    agent = session.get_one(AgentRow, memory.agent_id)
    hooked = select(JobRow.id).filter_by(agent_id=agent.id).where(col(JobRow.webhook).is_not(None))
    if session.exec(hooked).first():
        yield "What its jobs already sent to their webhooks"
    reached = (ChannelRow.agent_id == agent.id) | (ContactRow.agent_id == agent.id)
    channels = select(ChannelRow.platform).outerjoin(ContactRow).where(reached).distinct()
    if platforms := ", ".join(sorted(session.exec(channels))):
        yield f"The copies of its messages and files on {platforms}. Delete them there"
    fallbacks = agent.settings.get("fallback_models", ())
    models = (agent.settings["model"], agent.settings.get("summary_model"), *fallbacks, embedder)
    served = [name for name in models if name and "/" in name and not name.startswith("local/")]
    if served:
        yield f"What was already sent to {', '.join(dict.fromkeys(served))}"
    if isinstance(transcriber := memory.library.transcriber.chosen(), HostedTranscriber):
        yield f"The recordings that were already sent to {transcriber.name}"
    if agent.tools:
        yield f"What was already passed to the tools {', '.join(agent.tools)}"
    yield from Grants.of(agent.grants).beyond_erasure()
    for path in memory.archival.folders.paths():
        yield f"The files in {path}, which is watched: one that changes is read again, whole"
    if agent.applied:
        yield "Its definition file"
    yield "Exports, backups and disk snapshots made before now"
    yield from memory.db.engine.beyond_erasure

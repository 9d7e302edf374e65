"""Draws up an erasure's report, and finds the copies that it could not reach."""

from collections import Counter
from collections.abc import Iterator

from sqlmodel import col, select

from pagefault.agents.erasure.items import scan
from pagefault.agents.erasure.needle import Needle, scrubbed
from pagefault.agents.erasure.report import ErasedItem, ErasureReport
from pagefault.agents.erasure.sweep import Sweep
from pagefault.agents.outfit.equipment import grants_of
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.chats import ExchangeRow
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow, RevisionRow
from pagefault.foundation.tables.people import further_agents
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.inheritance import PERSONA
from pagefault.memory_tiers.items import scope_of


def report_of(sweep: Sweep, preview: bool, sharers: list[str], embedder: str) -> ErasureReport:
    def shown(text: str) -> str:
        return one_line(text, 100) if preview else ""

    items = [
        ErasedItem(
            sweep.memory.refs.of(row),
            row.kind,
            id in sweep.removed or id in sweep.emptied,
            shown(sweep.texts_before[id]),
        )
        for id, row in sorted((sweep.removed | sweep.edited).items())
        if scope_of(id) in sweep.scopes
    ]
    items += [ErasedItem(block.label, "block", False, "") for block in sweep.changed_blocks]
    counts = dict(Counter(item.kind for item in items) + sweep.counts)
    agent = sweep.session.get_one(AgentRow, sweep.memory.agent_id)
    left = [*sweep.out_of_reach]
    if sweep.target.text and sweep.needle:
        left += _still_holding(sweep, sweep.needle, agent)
    if sharers:
        left.append(f"What these agents made of the memory they share: {', '.join(sharers)}")
    left += [
        *_hashes_and_webhooks(sweep),
        *_elsewhere(agent, embedder),
        *sweep.memory.db.engine.beyond_erasure,
    ]
    return ErasureReport(preview, items, counts, left)


def _still_holding(sweep: Sweep, needle: Needle, agent: AgentRow) -> Iterator[str]:
    memory = sweep.memory
    blocks = memory.core.blocks()
    names = [agent.name, *agent.tools, *(block.label for block in blocks)]
    for name in [*names, *(share.name for share in memory.archives.shared())]:
        if needle.is_in(name):
            yield f"The name {name!r}, by which programs find it. Rename it"
    defined = sweep.counts["setting"] or any(b.label == PERSONA for b in sweep.changed_blocks)
    if defined and sweep.session.exec(further_agents(agent.id)).first():
        yield "Its persona and instructions in the agents of further people. Forget it there too"
    if needle.is_in(agent.settings.get("person", "")):
        yield "The setting person, by which its person's requests find it. Delete the agent"
    if any(map(needle.is_in, agent.settings.get("never_learn", ()))):
        yield "The setting never_learn, which would stop working without it"
    if scrubbed(agent.grants, needle.erase) != agent.grants:
        yield "The folders, hosts or servers that it was granted. Change its grants"
    for block in blocks:
        if needle.is_in(block.value):
            yield f"The shared block {block.label!r}, which this agent may only read"
    for share in memory.archives.shared():
        if share.read_only and any(needle.is_in(row.text) for row in scan(sweep, share.scope)):
            yield f"The shared archive {share.name!r}, which this agent may only read"
    loose = select(BlockRow.uuid, RevisionRow.value).join(RevisionRow)
    loose = loose.where(col(BlockRow.id).not_in(select(AgentBlockRow.block_id)))
    for id in sorted({id for id, value in sweep.session.exec(loose) if needle.is_in(value)}):
        yield f"The block {id}, which belongs to no agent. Attach it and forget again"


def _hashes_and_webhooks(sweep: Sweep) -> Iterator[str]:
    session, mine = sweep.session, {"agent_id": sweep.memory.agent_id}
    of_the_user = any(row.role == "user" for row in (sweep.removed | sweep.edited).values())
    if of_the_user and session.exec(select(ExchangeRow.id).filter_by(**mine).limit(1)).first():
        yield "A hash of each message from an OpenAI client, which keeps a resent one out"
    hooked = select(JobRow.id).filter_by(**mine).where(col(JobRow.webhook).is_not(None))
    if session.exec(hooked).first():
        yield "What its jobs already sent to their webhooks"


def _elsewhere(agent: AgentRow, embedder: str) -> Iterator[str]:
    models = (agent.settings["model"], agent.settings.get("summary_model"), embedder)
    served = [name for name in models if name and "/" in name and not name.startswith("local/")]
    if served:
        yield f"What was already sent to {', '.join(dict.fromkeys(served))}"
    if agent.tools:
        yield f"What was already passed to the tools {', '.join(agent.tools)}"
    grants = grants_of(agent)
    if servers := [*grants.mcp, *grants.hosts]:
        yield f"What was already passed to the servers {', '.join(servers)}"
    if grants.write_folders:
        yield f"What it wrote to files in {', '.join(grants.write_folders)}"
    if grants.peers:
        yield f"What it told the agents {', '.join(grants.peers)}. Have them forget it too"
    if agent.applied:
        yield "Its definition file"
    yield "Exports, backups and disk snapshots made before now"

"""Makes agents from a file that Letta wrote."""

from collections.abc import Iterator
from typing import Any

from pagefault.foundation.clock import time_zone
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.server import AgentLabelsRow, BlockLabelsRow
from pagefault.memory_tiers.core.blocks import DEFAULT_LIMIT, Block, block_row
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.settings import as_stored, checked_settings
from pagefault.transfer import naming, tools, window
from pagefault.transfer.letta import files, left_out, schema
from pagefault.transfer.letta.history import History
from pagefault.transfer.letta.model import model_settings
from pagefault.transfer.run import ImportRun
from pagefault.transfer.wording import damaged, shown

_LETTA_WAYS = ("send_message", "request_heartbeat", "<base_instructions>")
_HOW_IT_IS_HERE = (
    "The instructions above were written for another runtime. Here you answer in plain text, "
    "which the user sees: there is no send_message, heartbeat or inner monologue. Where they name "
    "a tool that you lack, use the nearest that you have."
)
_NOT_IN_THE_FILE = "It is named, but not in the file."
_LARGEST_LIMIT = 2**31 - 1
_HEADROOM = 1_000


def create_agents(run: ImportRun, file: Any) -> list[AgentRow]:
    bundle = schema.read(file)
    blocks: dict[str, Block] = {}
    for given in bundle.blocks:
        if given.id and given.id in blocks:
            raise damaged(f"two blocks have the id {shown(given.id)}")
        blocks[given.id or f"#{len(blocks)}"] = _block(run, given)
    held = {id for agent in bundle.agents for id in agent.block_ids}
    if loose := [block.label for id, block in blocks.items() if id not in held]:
        run.note(f"Blocks that no agent had are in the store, unattached: {', '.join(loose)}.")

    rows = [_agent(run, agent, blocks) for agent in bundle.agents]
    files.store(run, bundle, [run.wiring.assembler.memory(row) for row in rows])
    for agent, row in zip(bundle.agents, rows, strict=True):
        _converse(run, agent, row)
    if rows:
        _keep_tools(run, bundle, rows)
    left_out.of_bundle(run, bundle)
    return rows


def _block(run: ImportRun, given: schema.Block) -> Block:
    label = given.label if given.label.strip() else "block"
    limit = min(given.limit, _LARGEST_LIMIT) if given.limit > 0 else DEFAULT_LIMIT
    if len(given.value) > limit:
        before, limit = limit, len(given.value) + _HEADROOM
        run.note(
            f"The block {label!r} holds {len(given.value):,} characters, so its limit was raised "
            f"from {before:,} to {limit:,}."
        )
    block = run.wiring.blocks.create(
        label, given.value, limit=limit, description=given.description, read_only=given.read_only
    )
    run.report.blocks += 1
    if given.tags or given.metadata:
        with run.wiring.db.write() as session:
            id = block_row(session, block.id).id
            session.add(
                BlockLabelsRow(block_id=id, tags=given.tags, details=given.metadata or None)
            )
    return block


def _agent(run: ImportRun, agent: schema.Agent, blocks: dict[str, Block]) -> AgentRow:
    wiring = run.wiring
    row = wiring.directory.create_bare(name := naming.agent_name(run, agent.name))
    given = {"instructions": _instructions(agent), **model_settings(run, name, agent)}
    settings = checked_settings(given | {"timezone": _zone(run, name, agent.timezone)})
    row.settings = as_stored(settings)
    if agent.description or agent.tags or agent.metadata:
        labels_row = AgentLabelsRow(
            agent_id=row.id,
            description=agent.description or None,
            tags=agent.tags,
            details=agent.metadata or None,
        )
        with wiring.db.write() as session:
            session.add(labels_row)

    core, labels = wiring.assembler.memory(row, check_fit=False).core, set[str]()
    for block in _blocks_of(run, name, agent, blocks):
        label = wiring.blocks.get(block.id).label
        if label in labels:
            renamed = naming.free(label, labels.__contains__)
            run.note(f"{name} had two blocks labelled {label!r}. The later is now {renamed!r}.")
            label = wiring.blocks.update(block.id, label=renamed).label
        labels.add(label)
        core.attach(block.id)
    for rule in agent.tool_rules:
        if rule.asks_approval:
            tools.require_approval(row, rule.tool_name)
            if rule.tool_name in schema.MEMORY_EDITS:  # Ours stand in for them.
                tools.require_approval(row, "core_memory_*")
    left_out.of_agent(run, name, agent)
    return row


def _blocks_of(
    run: ImportRun, name: str, agent: schema.Agent, blocks: dict[str, Block]
) -> Iterator[Block]:
    held = set()
    for id in dict.fromkeys(agent.block_ids):
        if block := blocks.get(id):
            held.add((block.label, block.value))
            yield block
        else:
            run.skip(f"{name}, block {shown(id)}", _NOT_IN_THE_FILE)
    for given in agent.memory_blocks:
        # Files written by hand give a block both by its id and in place.
        if (given.label, given.value) not in held:
            yield _block(run, given)


def _instructions(agent: schema.Agent) -> str:
    """Whole, since users write their own rules into Letta's stock text."""
    text = agent.system.replace("{CORE_MEMORY}", "").strip()
    return f"{text}\n\n{_HOW_IT_IS_HERE}" if any(way in text for way in _LETTA_WAYS) else text


def _zone(run: ImportRun, name: str, zone: str) -> str:
    try:
        return time_zone(zone).key
    except PagefaultError:
        run.skip(f"{name}, time zone {shown(zone)}", "It is unknown, so UTC stands for it.")
        return "UTC"


def _converse(run: ImportRun, agent: schema.Agent, row: AgentRow) -> None:
    memory = run.wiring.assembler.memory(row)
    conversation = memory.conversations.open(MAIN)
    (history := History(memory, agent)).read()
    for item in history.rows:
        item.conversation_id = conversation
    _record(memory, history)
    run.report.messages += sum(item.kind == "message" for item in history.rows)
    for what, number in history.left_out.items():
        run.skip(f"{row.name}, messages", f"{what}: {number:,}.")
    if history.passages:
        run.skip(
            f"{row.name}, archival memory ({history.passages:,} in Letta)",
            "Letta exports none. List them through its API, and add them with archival.insert.",
        )

    summary = next((item for item in history.shown if item.kind == "summary"), None)
    shown = [item for item in history.shown if item is not summary]
    window.widen(run, row, shown, agent.llm_config.context_window)
    if summary:
        working = run.wiring.assembler.view(conversation).working
        working.change(summary_ref=memory.refs.of(summary))
    window.show(run, conversation, shown)


def _record(memory: AgentMemory, history: History) -> None:
    """A summary covers the one before it, and what has left the window since."""
    in_view = set(map(id, history.shown))
    stretch: list[ItemRow] = []
    for item in history.rows:
        if item.kind == "summary":
            memory.log.append(memory.refs.recall, stretch)
            if covered := [each for each in stretch if id(each) not in in_view]:
                item.derived_from = list(map(memory.refs.of, covered))
                item.said_at = covered[-1].said_at
            stretch = []
        stretch.append(item)
    memory.log.append(memory.refs.recall, stretch)


def _keep_tools(run: ImportRun, bundle: schema.Bundle, rows: list[AgentRow]) -> None:
    holders = [(row, set(agent.tool_ids)) for row, agent in zip(rows, bundle.agents, strict=True)]
    for row, ids in holders:
        for id in sorted(ids - {tool.id for tool in bundle.tools}):
            run.skip(f"{row.name}, tool {shown(id)}", _NOT_IN_THE_FILE)
    tools.keep_sources(run, [tool for tool in bundle.tools if tool.has_source], holders)
    ours = run.wiring.assembler.setup(rows[0]).tools
    left_out.sourceless(run, (tool for tool in bundle.tools if not tool.has_source), ours)

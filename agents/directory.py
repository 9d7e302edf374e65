"""Creates, finds, changes and deletes agents."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any

from sqlalchemy import bindparam, delete
from sqlmodel import Session, col, select

from pagefault.agents.assembler import Assembler, Lent
from pagefault.agents.inheritance import hand_down_caps, pass_on_settings
from pagefault.agents.prompts import STARTING_BLOCKS
from pagefault.agents.toolset import toolbox
from pagefault.agents.toolset.toolbox import ToolLike
from pagefault.foundation import lanes
from pagefault.foundation.clock import local_zone_name
from pagefault.foundation.errors import ConflictError, PagefaultError, UnknownNameError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import AgentBlockRow, BlockRow, ItemRow, ScopeRow
from pagefault.foundation.text import checked_name, checked_text
from pagefault.memory_tiers.core.blocks import Block, lock_blocks
from pagefault.memory_tiers.core.memory import CoreMemory
from pagefault.memory_tiers.items.item import id_range
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.model import kind_of
from pagefault.runtime.providers.choice import default_model_name, open_model, spelled_plainly
from pagefault.runtime.settings import as_stored, checked_settings, summary_url
from pagefault.runtime.spending.meter import Meter

BlockLike = str | Block | Mapping[str, Any]
"""A block's text, a block to share, or its value, limit, description and read_only."""

_NAMED = select(AgentRow).filter_by(name=bindparam("name"))
_BLOCK_FIELDS = ("value", "limit", "description", "read_only")
_SERVERS = {"model": "base_url", "summary_model": "summary_base_url"}
_PRICED = {*_SERVERS, *_SERVERS.values(), "daily_usd", "monthly_usd"}


class Directory:
    def __init__(
        self, log: ItemLog, index: SearchIndex, assembler: Assembler, meter: Meter
    ) -> None:
        self.on_zone_changed: Callable[[int, str], None] = lambda agent_id, old: None
        self._meter = meter
        self._log = log
        self._index = index
        self._db = log.db
        self._assembler = assembler

    def all(self) -> list[AgentRow]:
        with self._db.read() as session:
            return list(session.exec(select(AgentRow).order_by(col(AgentRow.id))))

    def find(self, name_or_id: str) -> AgentRow:
        wanted = checked_text("An agent's name", name_or_id)
        with self._db.read() as session:
            # By id first, so that no agent can pose as another by taking its id for a name.
            for column in (AgentRow.uuid, AgentRow.name):
                if row := session.exec(select(AgentRow).where(column == wanted)).first():
                    return row
            names = session.exec(select(AgentRow.name).limit(1_000)).all()
        raise UnknownNameError.among(names, "agent", wanted, "Create it first.")

    def create(
        self,
        name: str,
        blocks: Mapping[str, BlockLike],
        tools: Iterable[ToolLike],
        settings: Mapping[str, Any],
    ) -> AgentRow:
        given = {key: value for key, value in settings.items() if value is not None}
        settings = {**settings, "model": given.get("model") or default_model_name()}
        settings["timezone"] = given.get("timezone") or local_zone_name()
        loaded = toolbox.gather(tools)
        with self._db.write_in(lanes.NEW_AGENTS):
            # One that grew meanwhile would not be measured against this agent's window.
            lock_blocks(self._db, [each.id for each in blocks.values() if isinstance(each, Block)])
            row = self.create_bare(name)
            with self._changing(row, settings, loaded):
                memory = self._assembler.memory(row, check_fit=False)
                memory.conversations.open(MAIN)
                for label in dict.fromkeys([*STARTING_BLOCKS, *blocks]):
                    _add_block(memory.core, label, blocks.get(label))
        return row

    def find_or_create(self, name: str, settings: Mapping[str, Any]) -> AgentRow:
        if row := self._db.first(_NAMED, name=name):
            return row
        with self._db.write_in(lanes.NEW_AGENTS):
            return self._db.first(_NAMED, name=name) or self.create(name, {}, (), settings)

    def create_bare(self, name: str) -> AgentRow:
        """A row with empty memory and no settings, to be completed in the same write."""
        with self._db.write() as session:
            session.add_all(scopes := [ScopeRow(), ScopeRow()])
            session.flush()
            row = AgentRow(
                name=self._free(session, name),
                settings={},
                recall_id=scopes[0].id,
                archive_id=scopes[1].id,
                created_at=self._log.clock.now(),
            )
            session.add(row)
            session.flush()
        return row

    def update(
        self,
        agent_id: int,
        name: str | None,
        tools: Iterable[ToolLike] | None,
        settings: Mapping[str, Any],
    ) -> None:
        loaded = None if tools is None else toolbox.gather(tools)
        lane = lanes.agent(agent_id)
        with self._db.write_in(lane) if name is None else self._db.write() as session:
            row = self._assembler.row(agent_id)
            before = row.settings
            with self._changing(row, settings, loaded):
                if name is not None and name != row.name:
                    was, row.name = row.name, self._free(session, name)
                    _rename_peer(session, was, row.name)
                further = pass_on_settings(self._db, row, before)
            if before["timezone"] != row.settings["timezone"]:
                for each in (agent_id, *further):
                    self.on_zone_changed(each, before["timezone"])
        if settings.keys() & _SERVERS:
            self._assembler.lend_models(agent_id, further)

    def delete(self, agent_id: int) -> None:
        """Blocks and archives that other agents share stay."""
        with self._db.write() as session:
            row = self._assembler.row(agent_id)
            hand_down_caps(session, row)
            self._meter.charge_to_first(agent_id)
            mine = select(AgentBlockRow.block_id).where(AgentBlockRow.agent_id == agent_id)
            shared = select(AgentBlockRow.block_id).where(AgentBlockRow.agent_id != agent_id)
            block_id = col(BlockRow.id)
            session.exec(delete(BlockRow).where(block_id.in_(mine), block_id.not_in(shared)))
            _rename_peer(session, row.name, None)
            session.delete(row)
            session.flush()
            for scope in (row.recall_id, row.archive_id):
                self._index.drop_scope(session, scope)
                session.exec(delete(ItemRow).where(col(ItemRow.id).between(*id_range(scope))))
                session.exec(delete(ScopeRow).filter_by(id=scope))
        self._assembler.lent.pop(agent_id, None)

    @contextmanager
    def _changing(
        self, row: AgentRow, changes: Mapping[str, Any], tools: toolbox.Gathered | None
    ) -> Iterator[None]:
        """Apply the changes, and refuse them whole unless the agent then fits its window."""
        before = self._assembler.lent.get(row.id) or Lent()
        lent = Lent(copy(before.models), before.tools)
        _apply_settings(row, dict(changes), lent)
        if changes.keys() & _PRICED:
            self._meter.check_priced(row.settings, self._meter.policy())
        if tools is not None:
            lent.tools, row.tools = tools
        self._assembler.lent[row.id] = lent
        try:
            yield
            self._assembler.check_fit(row.id)
        except BaseException:
            self._assembler.lent[row.id] = before
            raise

    def _free(self, session: Session, name: str) -> str:
        name = checked_name("An agent's name", name)
        if session.exec(select(AgentRow.id).filter_by(name=name)).first():
            raise ConflictError(f"An agent named {name!r} exists. Open it, or choose another name.")
        return name


def _rename_peer(session: Session, old: str, new: str | None) -> None:
    """Grants go by name, and must not pass to whichever agent takes that name next."""
    for row in session.exec(select(AgentRow).where(col(AgentRow.grants).is_not(None))).all():
        if row.grants and old in (peers := row.grants.get("peers", ())):
            renamed = dict.fromkeys(new if peer == old else peer for peer in peers)
            row.grants = row.grants | {"peers": [peer for peer in renamed if peer]}


def _apply_settings(row: AgentRow, changes: dict[str, Any], lent: Lent) -> None:
    for setting, server in _SERVERS.items():
        if (model := changes.get(setting)) and hasattr(model, "stream"):
            lent.models[setting], changes[setting] = model, model.name
        elif isinstance(model, str):
            changes[setting] = spelled_plainly(model)
        # An address belongs to one kind of model, and must never be sent another vendor's key.
        if setting in changes and kind_of(changes[setting]) != kind_of(row.settings.get(setting)):
            changes.setdefault(server, None)
    settings = checked_settings(row.settings | changes)
    given = lent.models.get("model")
    if {"model", "base_url"} & changes.keys() and not (given and given.name == settings.model):
        open_model(settings.model, settings.base_url)
    if isinstance(changes.get("summary_model"), str) and "summary_model" not in lent.models:
        open_model(changes["summary_model"], summary_url(settings))
    if {"model", "base_url", "context_tokens"} & changes.keys():
        row.observed = {}
    row.settings = as_stored(settings)


def _add_block(core: CoreMemory, label: str, given: BlockLike | None) -> None:
    if isinstance(given, Block):
        core.attach(given.id)
        return
    value, description = STARTING_BLOCKS.get(label, ("", ""))
    fields = {"value": value, "description": description}
    if given is not None:
        fields |= given if isinstance(given, Mapping) else {"value": given}
    if unknown := [key for key in fields if key not in _BLOCK_FIELDS]:
        raise PagefaultError(f"A block has no {unknown[0]!r}. Use: {', '.join(_BLOCK_FIELDS)}.")
    core.set(label, **fields)  # type: ignore[arg-type]

"""Carries erasures out, under a journal that lets the next start finish an interrupted one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, delete, update
from sqlmodel import Session, and_, col, select

from pagefault.agents.assembler import Assembler
from pagefault.agents.directory import Directory
from pagefault.agents.erasure import blocks, derived, items, records, summaries
from pagefault.agents.erasure.needle import Needle
from pagefault.agents.erasure.ownership import owned
from pagefault.agents.erasure.pending import ERASING, REWRITING
from pagefault.agents.erasure.prompts import Prompts
from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.erasure.reporting import report_of
from pagefault.agents.erasure.sweep import Sweep
from pagefault.agents.erasure.target import Target
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.tables.erasure import ErasureRow
from pagefault.foundation.tables.memory import AgentArchiveRow
from pagefault.foundation.tables.work import WorkRow
from pagefault.memory_tiers.items import scope_of
from pagefault.memory_tiers.log import ItemLog
from pagefault.runtime.queue import Lease, WorkQueue

_STILL_READ = (
    "The write-ahead log, for as long as another program keeps reading the store. "
    "The next start clears it"
)
_IN_CHROMA_FILES = (
    "Vectors in a Chroma server's files, which keep deleted collections until they are removed"
)
_ON_CHROMA = "Vectors on the Chroma server, until a worker or 'pagefault reindex' can reach it"


@dataclass
class Eraser:
    log: ItemLog
    queue: WorkQueue
    assembler: Assembler
    directory: Directory
    work_targets: Mapping[str, Any]
    """For each kind of work, the table whose ids are its targets."""

    def preview(self, agent_id: int, target: Target) -> ErasureReport:
        """The erasure itself, rolled back, so that the two can never differ."""
        with self.log.db.write() as session, session.begin_nested() as attempt:
            report = self._erase(session, agent_id, target, None)
            attempt.rollback()
        return report

    def forget(self, agent_id: int, target: Target) -> ErasureReport:
        with self.log.db.write() as session:
            lease = self._begin(session, agent_id, target=target.model_dump(mode="json"))
        try:
            with self.log.db.write() as session:
                entry = session.get(ErasureRow, lease.target) or ErasureRow(agent_id=agent_id)
                report = self._erase(session, agent_id, target, entry)
        except BaseException as error:
            self._abandon(lease, refused=type(error) in (NotFoundError, PagefaultError))
            raise
        report.out_of_reach.extend(self._clear_traces(lease))
        if self.log.index.chroma_server:
            report.out_of_reach.append(_IN_CHROMA_FILES)
        return report

    def delete_agent(self, agent_id: int) -> None:
        with self.log.db.write() as session:
            row = self.assembler.row(agent_id)
            scopes = [row.recall_id, row.archive_id]
            for of_a_kind in self._work_of(agent_id, scopes):
                session.exec(delete(WorkRow).where(of_a_kind))
            self.directory.delete(agent_id)
            lease = self._begin(session, agent_id, scopes=scopes)
        self._clear_traces(lease)

    def work(self, lease: Lease) -> None:
        try:
            with suppress(NotFoundError), self.queue.fenced(lease) as session:
                if (entry := session.get(ErasureRow, lease.target)) and entry.target:
                    self._erase(session, entry.agent_id, Target(**entry.target), entry)
        except BaseException:
            self._abandon(lease, refused=False)
            raise
        self._clear_traces(lease)

    def _begin(self, session: Session, agent_id: int, **fields: Any) -> Lease:
        session.add(entry := ErasureRow(agent_id=agent_id, **fields))
        session.flush()
        lease = self.queue.claim(ERASING, entry.id)
        assert lease, "Nobody else has seen this id."
        return lease

    def _abandon(self, lease: Lease, *, refused: bool) -> None:
        """A request that was refused leaves the journal. Any other waits for the next start."""
        self.queue.release(lease)
        if refused:
            self._end(lease)

    def _erase(
        self, session: Session, agent_id: int, target: Target, entry: ErasureRow | None
    ) -> ErasureReport:
        """Change the tables. `entry` is the erasure's row in the journal, which a preview lacks."""
        memory = self.assembler.memory(self.assembler.row(agent_id))
        sweep = Sweep(session, memory, target, Needle(target.text) if target.text else None)
        _erase_in_own_memory(sweep)
        sharers = [self.assembler.row(id) for id in sorted(set(_sharers(sweep)))]
        others = [self.assembler.memory(row) for row in sharers]
        for other in others:
            derived.follow(sweep, other)
        items.apply(sweep)
        records.erase(sweep, self.queue)
        for each in (memory, *others):
            prompts = Prompts(sweep, each, self.assembler.counter)
            sweep.counts["prompt"] += prompts.erase()
            if sweep.texts_before or sweep.counts.total() or sweep.changed_blocks:
                prompts.renew()
                self._interrupt(session, each.agent_id)
            for conversation_id in summaries.fall_back(sweep, each):
                self.queue.schedule(REWRITING, conversation_id)
        if entry:
            entry.target = None
            entry.scopes = sorted({*sweep.scopes[:2], *map(scope_of, sweep.texts_before)})
        names = [row.name for row in sharers]
        return report_of(sweep, entry is None, names, self.log.index.embedder.name)

    def _interrupt(self, session: Session, agent_id: int) -> None:
        """Whoever is at work for the agent may have read the text, and must not write it back.
        The work is taken up again from what is stored."""
        held = update(WorkRow).where(col(WorkRow.holder).is_not(None))
        now = self.log.clock.now()
        taken = held.values(fence=WorkRow.fence + 1, holder=None, due_at=now, set_at=now)
        for of_a_kind in self._work_of(agent_id, []):
            session.exec(taken.where(of_a_kind))

    def _work_of(self, agent_id: int, scopes: list[int]) -> list[ColumnElement[bool]]:
        """A condition for each kind. Joined by OR, they would have PostgreSQL read the whole queue
        while every agent waits."""
        return [
            and_(
                col(WorkRow.kind) == kind,
                col(WorkRow.target).in_(select(table.id).where(owned(table, agent_id, scopes))),
            )
            for kind, table in self.work_targets.items()
        ]

    def _clear_traces(self, lease: Lease) -> list[str]:
        """What is gone from the tables is still in the indexes' segments and the file's gaps.
        Returns the places that have to wait."""
        try:
            with self.log.db.write() as session:
                if entry := session.get(ErasureRow, lease.target):
                    entry.target = None
            purged = self.log.index.indexer.purge(entry.scopes if entry else [])
            cleared = self.log.db.wipe_deleted()
        finally:
            self.queue.release(lease)
        if cleared:
            self._end(lease)
        return [place for place, done in ((_STILL_READ, cleared), (_ON_CHROMA, purged)) if not done]

    def _end(self, lease: Lease) -> None:
        with self.log.db.write() as session:
            session.exec(delete(ErasureRow).filter_by(id=lease.target))
            session.exec(delete(WorkRow).filter_by(kind=ERASING, target=lease.target))


def _erase_in_own_memory(sweep: Sweep) -> None:
    """Each step follows what those before it have marked as removed or edited."""
    items.remove_named(sweep)
    if sweep.needle:
        items.erase_text(sweep, sweep.needle)
    items.empty_calls(sweep)
    records.drop_reminders(sweep)
    derived.follow(sweep, sweep.memory)
    blocks.erase(sweep)
    if sweep.removed_lines:
        derived.follow_removed_lines(sweep)


def _sharers(sweep: Sweep) -> Iterator[int]:
    """The other agents whose prompts may hold a copy of what has changed."""
    for block in sweep.changed_blocks:
        yield from sweep.sharers_of(block)
    scopes = set(map(scope_of, sweep.texts_before))
    others = select(AgentArchiveRow.agent_id).where(
        col(AgentArchiveRow.scope_id).in_(scopes),
        AgentArchiveRow.agent_id != sweep.memory.agent_id,
    )
    yield from sweep.session.exec(others)

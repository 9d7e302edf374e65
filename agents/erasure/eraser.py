"""Carries erasures out, under a journal that lets the next start finish an interrupted one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import ColumnElement, delete, update
from sqlmodel import Session, and_, col, select

from pagefault.agents.assembler import Assembler
from pagefault.agents.directory import Directory
from pagefault.agents.erasure import answers, blocks, calls, derived, items, records, summaries
from pagefault.agents.erasure.hashes import Hashes
from pagefault.agents.erasure.horizon import Horizon
from pagefault.agents.erasure.needle import Needle
from pagefault.agents.erasure.ownership import owned
from pagefault.agents.erasure.pending import ERASING, REWRITING, finish_interrupted
from pagefault.agents.erasure.prompts import Prompts
from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.erasure.reporting import report_of, report_of_deletion, token_of
from pagefault.agents.erasure.sweep import Sweep
from pagefault.agents.erasure.target import Target
from pagefault.agents.manager import AgentManager
from pagefault.foundation import drafts
from pagefault.foundation.database import FILE_NAME
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.tables.erasure import DroppedErasureRow, ErasureRow
from pagefault.foundation.tables.memory import AgentArchiveRow
from pagefault.foundation.tables.work import WorkRow
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF
from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.work.queue import Lease, WorkQueue

_CHANGED = "Memory has changed since that preview, so nothing was erased. Preview it again."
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
    index: SearchIndex
    queue: WorkQueue
    assembler: Assembler
    directory: Directory
    manager: AgentManager
    work_targets: Mapping[str, Any]
    """For each kind of work, the table whose ids are its targets."""
    approvals: ApprovalStore
    home: Path

    def preview(self, agent_id: int, target: Target) -> ErasureReport:
        """The erasure itself, rolled back, so that the two can never differ."""
        with self.log.db.write() as session, session.begin_nested() as attempt:
            report = self._erase(self._sweep(session, agent_id, target), None)
            attempt.rollback()
        return report

    def forget(self, agent_id: int, target: Target, confirm: str | None = None) -> ErasureReport:
        """With `confirm`, a preview's token, it erases what that showed or nothing."""
        with self.log.db.write() as session:
            # Before the journal too, so that what is resumed is no more than was agreed to.
            if confirm is not None and self.preview(agent_id, target).token != confirm:
                raise ConflictError(_CHANGED)
            sweep = self._sweep(session, agent_id, target)
            if target.ref and not DOCUMENT_REF.fullmatch(target.ref):
                sweep.memory.find(target.ref)  # Or it might come to name a later item.
            horizon = Horizon.now(session, sweep.memory, records.standing(sweep))
            request = {"target": target, "horizon": horizon}
            lease = self._begin(session, agent_id, **to_jsonable_python(request))
        try:
            with self.log.db.write() as session:
                entry = session.get(ErasureRow, lease.target) or ErasureRow(agent_id=agent_id)
                report = self._erase(self._sweep(session, agent_id, target), entry, confirm)
                session.exec(delete(DroppedErasureRow).filter_by(agent_id=agent_id))
        except BaseException as error:
            refused = type(error) in (NotFoundError, ConflictError, PagefaultError)
            self._abandon(lease, refused=refused)
            raise
        # An earlier try that failed still has the text in the journal.
        finish_interrupted(self.log.db, self.queue, self.work)
        report.out_of_reach.extend(self._clear_traces(lease))
        if self.index.chroma_server:
            report.out_of_reach.append(_IN_CHROMA_FILES)
        return report

    def delete_agent(self, agent_id: int) -> ErasureReport:
        with self.log.db.write() as session:
            row = self.directory.get(agent_id)
            memory, embedder = self.assembler.memory(row), self.index.embedder.name
            report = report_of_deletion(session, memory, embedder)
            scopes = [row.recall_id, row.archive_id]
            for of_a_kind in self._work_of(agent_id, scopes):
                session.exec(delete(WorkRow).where(of_a_kind))
            self.manager.delete(agent_id)
            unfinished = update(ErasureRow).filter_by(agent_id=agent_id)
            session.exec(unfinished.values(target=None, horizon=None))
            lease = self._begin(session, agent_id, scopes=scopes)
        report.out_of_reach.extend(self._clear_traces(lease))
        return report

    def work(self, lease: Lease) -> None:
        has_traces = True
        try:
            with suppress(NotFoundError), self.queue.fenced(lease) as session:
                if entry := session.get(ErasureRow, lease.target):
                    has_traces = self._resume(session, entry)
        except BaseException:
            self._abandon(lease, refused=False)
            raise
        if has_traces:
            self._clear_traces(lease)
        else:
            self._abandon(lease, refused=True)

    def _resume(self, session: Session, entry: ErasureRow) -> bool:
        """False if it has nothing to clear, as when an upgrade only asked for a look."""
        if entry.target:
            target, horizon = Target(**entry.target), Horizon(**entry.horizon or {})
            self._erase(self._sweep(session, entry.agent_id, target, horizon), entry)
            return True
        memory = self.assembler.memory_of(entry.agent_id)
        if not entry.scopes:
            calls.withdraw_edited(session, entry.agent_id, self.approvals)
        if Hashes(session, memory).clear():
            entry.scopes = entry.scopes or [memory.refs.recall]
        return bool(entry.scopes)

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

    def _sweep(
        self, session: Session, agent_id: int, target: Target, horizon: Horizon | None = None
    ) -> Sweep:
        memory = self.assembler.memory_of(agent_id)
        return Sweep(session, memory, target, Needle(target.text) if target.text else None, horizon)

    def _erase(
        self, sweep: Sweep, entry: ErasureRow | None, confirm: str | None = None
    ) -> ErasureReport:
        """Change the tables. `entry` is the erasure's row in the journal, which a preview lacks."""
        session, memory = sweep.session, sweep.memory
        _erase_in_own_memory(sweep)
        sharers = [self.directory.get(id) for id in sorted(set(_sharers(sweep)))]
        others = [self.assembler.memory(row) for row in sharers]
        for other in others:
            derived.follow(sweep, other)
        items.apply(sweep)
        records.erase(sweep, self.queue, self.approvals)
        if confirm is not None and token_of(sweep) != confirm:
            raise ConflictError(_CHANGED)
        for each in (memory, *others):
            prompts = Prompts(sweep, each, self.assembler.counter)
            sweep.counts["prompt"] += prompts.erase()
            if sweep.texts_before or sweep.counts.total() or sweep.changed_blocks:
                prompts.renew()
                self._interrupt(session, each.agent_id)
            for conversation_id in summaries.fall_back(sweep, each):
                self.queue.schedule(REWRITING, conversation_id)
        if entry:
            for each in (memory, *others):
                Hashes(session, each).clear()
            entry.target = entry.horizon = None
            entry.scopes = sorted({*sweep.scopes[:2], *map(scope_of, sweep.texts_before)})
        names = [row.name for row in sharers]
        return report_of(sweep, entry is None, names, self.index.embedder.name)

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
                    entry.target = entry.horizon = None
            purged = self.index.indexer.purge(entry.scopes if entry else [])
            cleared = self.log.db.wipe_deleted()
        finally:
            self.queue.release(lease)
        if cleared:
            self._end(lease)
        left = [f"The unfinished copy in {folder}" for folder in drafts.clear_abandoned(self.home)]
        if self.log.db.path is None and (embedded := self.home / FILE_NAME).exists():
            left.append(f"The embedded store {embedded}. Delete it if it was moved here")
        waiting = ((_STILL_READ, cleared), (_ON_CHROMA, purged))
        return left + [place for place, done in waiting if not done]

    def _end(self, lease: Lease) -> None:
        with self.log.db.write() as session:
            session.exec(delete(ErasureRow).filter_by(id=lease.target))
            session.exec(delete(WorkRow).filter_by(kind=ERASING, target=lease.target))


def _erase_in_own_memory(sweep: Sweep) -> None:
    """Each step follows what those before it have marked as removed or edited."""
    items.remove_named(sweep)
    if sweep.needle:
        items.erase_text(sweep, sweep.needle)
    answers.follow(sweep)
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

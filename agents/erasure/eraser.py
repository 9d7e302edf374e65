"""Carries erasures out, under a journal that lets the next start finish an interrupted one."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import delete, update
from sqlmodel import Session, col, select

from pagefault.agents.assembler import Assembler
from pagefault.agents.directory import Directory
from pagefault.agents.erasure import blocks, conversations, items, pictures, records, skills
from pagefault.agents.erasure.hashes import clear_hashes
from pagefault.agents.erasure.journal import ERASING, Target, finish_interrupted
from pagefault.agents.erasure.plan import Cutoff, Plan
from pagefault.agents.erasure.prompts import Prompts
from pagefault.agents.erasure.report import ErasureReport, report_of, report_of_deletion, token_of
from pagefault.agents.manager import AgentManager
from pagefault.foundation import drafts
from pagefault.foundation.database import FILE_NAME, Database
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.tables.erasure import DroppedErasureRow, ErasureRow
from pagefault.foundation.tables.memory import AgentArchiveRow
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF
from pagefault.memory_tiers.core.blocks import Blocks
from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.runtime.resummarizing import REWRITING
from pagefault.runtime.scheduler.store import JobStore
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.inbox import Inbox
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


@dataclass(kw_only=True)
class Eraser:
    db: Database
    index: SearchIndex
    blocks: Blocks
    queue: WorkQueue
    inbox: Inbox
    approvals: ApprovalStore
    assembler: Assembler
    directory: Directory
    manager: AgentManager
    home: Path

    def preview(self, agent_id: int, target: Target) -> ErasureReport:
        """The erasure itself, rolled back, so that the two can never differ."""
        with self.db.write() as session, session.begin_nested() as attempt:
            report = self._erase(self._plan(session, agent_id, target), None)
            attempt.rollback()
        return report

    def forget(self, agent_id: int, target: Target, confirm: str | None = None) -> ErasureReport:
        """With `confirm`, a preview's token, it erases what that showed or nothing."""
        with self.db.write() as session:
            # Before the journal too, so that what is resumed is no more than was agreed to.
            if confirm is not None and self.preview(agent_id, target).token != confirm:
                raise ConflictError(_CHANGED)
            plan = self._plan(session, agent_id, target)
            if target.ref and not DOCUMENT_REF.fullmatch(target.ref):
                plan.memory.find(target.ref)  # Or it might come to name a later item.
            request = {"target": target, "horizon": plan.cutoff_now(records.present(plan))}
            lease = self._begin(session, agent_id, **to_jsonable_python(request))
        try:
            with self.db.write() as session:
                entry = session.get(ErasureRow, lease.target) or ErasureRow(agent_id=agent_id)
                report = self._erase(self._plan(session, agent_id, target), entry, confirm)
                session.exec(delete(DroppedErasureRow).filter_by(agent_id=agent_id))
        except BaseException as error:
            self.queue.release(lease)
            # A request that was refused leaves the journal. Any other waits for the next start.
            if type(error) in (NotFoundError, ConflictError, PagefaultError):
                self._end(lease)
            raise
        # An earlier try that failed still has the text in the journal.
        finish_interrupted(self.db, self.queue, self.work)
        report.out_of_reach.extend(self._clear_traces(lease))
        if self.index.chroma_server:
            report.out_of_reach.append(_IN_CHROMA_FILES)
        return report

    def delete_conversation(
        self, agent_id: int, name_or_id: str, preview: bool, confirm: str | None
    ) -> ErasureReport:
        target = conversations.target_of(self.assembler.memory_of(agent_id), name_or_id, self.queue)
        return self.preview(agent_id, target) if preview else self.forget(agent_id, target, confirm)

    def delete_agent(self, agent_id: int) -> ErasureReport:
        with self.db.write() as session:
            memory = self.assembler.memory_of(agent_id)
            report = report_of_deletion(session, memory, self.index.embedder.name)
            scopes = [memory.refs.recall, memory.refs.archive]
            self.queue.drop_all(agent_id, scopes)
            self.manager.delete(agent_id)
            unfinished = update(ErasureRow).filter_by(agent_id=agent_id)
            session.exec(unfinished.values(target=None, horizon=None))
            lease = self._begin(session, agent_id, scopes=scopes)
        report.out_of_reach.extend(self._clear_traces(lease))
        return report

    def work(self, lease: Lease) -> None:
        """Finish an erasure that is in the journal."""
        has_traces = True
        try:
            with suppress(NotFoundError), self.queue.fenced(lease) as session:
                if entry := session.get(ErasureRow, lease.target):
                    has_traces = self._resume(session, entry)
        except BaseException:
            self.queue.release(lease)
            raise
        if has_traces:
            self._clear_traces(lease)
        else:
            self.queue.release(lease)
            self._end(lease)

    def _resume(self, session: Session, entry: ErasureRow) -> bool:
        """False if it has nothing to clear, as when an upgrade only asked for a look."""
        if entry.target:
            target, cutoff = Target(**entry.target), Cutoff(**entry.horizon or {})
            self._erase(self._plan(session, entry.agent_id, target, cutoff), entry)
            return True
        memory = self.assembler.memory_of(entry.agent_id)
        if not entry.scopes:
            records.withdraw_edited_calls(session, entry.agent_id, self.approvals)
        if clear_hashes(memory):
            entry.scopes = entry.scopes or [memory.refs.recall]
        return bool(entry.scopes)

    def _begin(self, session: Session, agent_id: int, **fields: Any) -> Lease:
        session.add(entry := ErasureRow(agent_id=agent_id, **fields))
        session.flush()
        lease = self.queue.claim(ERASING, entry.id)
        assert lease, "Nobody else has seen this id."
        return lease

    def _plan(
        self, session: Session, agent_id: int, target: Target, cutoff: Cutoff | None = None
    ) -> Plan:
        return Plan(session, self.assembler.memory_of(agent_id), target, cutoff)

    def _erase(
        self, plan: Plan, entry: ErasureRow | None, confirm: str | None = None
    ) -> ErasureReport:
        """Change the tables. `entry` is the erasure's row in the journal, which a preview lacks."""
        # Each step follows what those before it have marked as removed or edited.
        conversations.mark(plan)
        items.mark_named(plan)
        pictures.mark_holders(plan)
        items.mark_answers(plan)
        records.drop_reminders(plan, JobStore(plan.memory, self.queue), self.inbox)
        items.mark_derived(plan, plan.memory)
        if any(row.kind == "skill" for row in plan.removed.values()):
            skills.mark_versions(plan, self.approvals)
            items.mark_derived(plan, plan.memory)
        blocks.erase(plan, self.blocks)
        if plan.removed_lines:
            items.mark_copies_of_lines(plan)
        sharers = [self.assembler.memory_of(id) for id in sorted(_sharers(plan))]
        for memory in sharers:
            pictures.mark_copies(plan, memory)
            items.mark_derived(plan, memory)
        pictures.finish(plan)
        items.apply(plan)
        records.erase(plan, self.inbox, self.approvals, self.directory)
        conversations.drop(plan, self.queue)
        if confirm is not None and token_of(plan) != confirm:
            raise ConflictError(_CHANGED)
        for memory in (plan.memory, *sharers):
            self._erase_prompts(plan, memory)
        if entry:
            for memory in (plan.memory, *sharers):
                clear_hashes(memory)
            entry.target = entry.horizon = None
            entry.scopes = sorted({*plan.scopes[:2], *map(scope_of, plan.texts_before)})
        names = [memory.agent_name for memory in sharers]
        return report_of(plan, entry is None, names, self.index.embedder.name)

    def _erase_prompts(self, plan: Plan, memory: AgentMemory) -> None:
        prompts = Prompts(plan, memory, self.assembler.counter)
        plan.counts["prompt"] += prompts.erase()
        if plan.texts_before or plan.counts.total() or plan.changed_blocks:
            prompts.rebuild_all()
            self.directory.count_erasure(memory.agent_id)
            # Whoever is at work for the agent may have read the text, and must not write it back.
            self.queue.revoke_leases(memory.agent_id)
        for conversation_id in prompts.fall_back_on_earlier_summaries():
            self.queue.schedule(REWRITING, conversation_id)

    def _clear_traces(self, lease: Lease) -> list[str]:
        """What is gone from the tables is still in the indexes' segments and the file's gaps.
        Returns the places that have to wait."""
        try:
            with self.db.write() as session:
                if entry := session.get(ErasureRow, lease.target):
                    entry.target = entry.horizon = None
            purged = self.index.indexer.purge(entry.scopes if entry else [])
            cleared = self.db.wipe_deleted()
        finally:
            self.queue.release(lease)
        if cleared:
            self._end(lease)
        left = [f"The unfinished copy in {folder}" for folder in drafts.clear_abandoned(self.home)]
        if self.db.path is None and (embedded := self.home / FILE_NAME).exists():
            left.append(f"The embedded store {embedded}. Delete it if it was moved here")
        waiting = ((_STILL_READ, cleared), (_ON_CHROMA, purged))
        return left + [place for place, done in waiting if not done]

    def _end(self, lease: Lease) -> None:
        with self.db.write() as session:
            session.exec(delete(ErasureRow).filter_by(id=lease.target))
            self.queue.drop(ERASING, lease.target)


def _sharers(plan: Plan) -> set[int]:
    """The other agents whose prompts may hold a copy of what has changed."""
    scopes = set(map(scope_of, plan.texts_before))
    readers = select(AgentArchiveRow.agent_id).where(col(AgentArchiveRow.scope_id).in_(scopes))
    holders = (id for block in plan.changed_blocks for id in plan.sharers_of(block))
    return {*plan.session.exec(readers), *holders} - {plan.agent_id}

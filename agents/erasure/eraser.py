"""Carries erasures out, under a journal that lets the next start finish an interrupted one."""

from collections.abc import Callable, Iterable, Iterator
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
from pagefault.agents.erasure.hashes import clear_hashes, mark_files_losing_their_paths
from pagefault.agents.erasure.journal import ERASING, Target, claim_interrupted, leaving_unfinished
from pagefault.agents.erasure.plan import Cutoff, Plan
from pagefault.agents.erasure.prompts import Prompts
from pagefault.agents.erasure.report import ErasureReport, report_of, report_of_deletion, token_of
from pagefault.agents.erasure.survey import Survey
from pagefault.agents.erasure.traces import Traces
from pagefault.agents.manager import AgentManager
from pagefault.foundation.database import Database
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
_IN_CHROMA_FILES = (
    "Vectors in a Chroma server's files, which keep deleted collections until they are removed"
)

_Erased = tuple[ErasureReport, Lease]
"""An erasure that has changed the tables, and still holds its row of the journal."""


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
    read_pictures: Callable[[AgentMemory], None]
    """Reads the text of those that still wait for it."""

    def preview(self, agent_id: int, target: Target) -> ErasureReport:
        """The erasure itself, rolled back, so that the two can never differ."""
        return self._preview(agent_id, target, self._survey(agent_id, target, None))

    def forget(self, agent_id: int, target: Target, confirm: str | None = None) -> ErasureReport:
        """With `confirm`, a preview's token, it erases what that showed or nothing."""
        return self.forget_in_each([agent_id], target, confirm)[0]

    def forget_in_each(
        self, agent_ids: Iterable[int], target: Target, confirm: str | None = None
    ) -> list[ErasureReport]:
        reports = self._together(self._forget(id, target, confirm) for id in agent_ids)
        if self.index.chroma_server:
            for report in reports:
                report.out_of_reach.append(_IN_CHROMA_FILES)
        return reports

    def delete_conversation(
        self, agent_id: int, name_or_id: str, preview: bool, confirm: str | None
    ) -> ErasureReport:
        target = conversations.target_of(self.assembler.memory_of(agent_id), name_or_id, self.queue)
        return self.preview(agent_id, target) if preview else self.forget(agent_id, target, confirm)

    def delete_agents(self, agent_ids: Iterable[int]) -> list[ErasureReport]:
        return self._together(map(self._delete, agent_ids))

    def work(self, lease: Lease) -> None:
        """Finish an erasure that is in the journal, and with it all others that nobody has."""
        others = self._take_up_interrupted()
        try:
            if self._take_up(lease):
                others.append(lease)
        finally:
            self._traces.clear(others)

    @property
    def _traces(self) -> Traces:
        return Traces(self.db, self.index.indexer, self.queue, self.home)

    def _together(self, erasures: Iterator[_Erased]) -> list[ErasureReport]:
        """Each changes the tables in a write of its own. Their traces are cleared once, even if
        a later one fails."""
        reports, leases = [], []
        try:
            for report, lease in erasures:
                reports.append(report)
                leases.append(lease)
            if leases:  # An earlier try that failed still has the text in the journal.
                leases += self._take_up_interrupted()
        finally:
            waiting = self._traces.clear(leases)
        for report in reports:
            report.out_of_reach.extend(waiting)
        return reports

    def _survey(self, agent_id: int, target: Target, confirm: str | None) -> Survey:
        """Reads the agent's memory while others go on writing."""
        if target.text and confirm is None:  # Or it would find more than was agreed to.
            self.read_pictures(self.assembler.memory_of(agent_id))
        with self.db.read() as session:
            plan = self._plan(session, agent_id, target, Survey())
        items.survey(plan)
        Prompts(plan, plan.memory, self.assembler.counter).survey()
        plan.survey.premises = plan.premises
        return plan.survey

    def _preview(self, agent_id: int, target: Target, survey: Survey) -> ErasureReport:
        with self.db.write() as session, session.begin_nested() as attempt:
            report = self._erase(self._plan(session, agent_id, target, survey), None)
            attempt.rollback()
        return report

    def _forget(self, agent_id: int, target: Target, confirm: str | None) -> _Erased:
        survey = self._survey(agent_id, target, confirm)
        with self.db.write() as session:
            # Before the journal too, so that what is resumed is no more than was agreed to.
            if confirm is not None and self._preview(agent_id, target, survey).token != confirm:
                raise ConflictError(_CHANGED)
            plan = self._plan(session, agent_id, target, survey)
            if target.ref and not DOCUMENT_REF.fullmatch(target.ref):
                plan.memory.find(target.ref)  # Or it might come to name a later item.
            request = {"target": target, "horizon": plan.cutoff_now(records.present(plan))}
            lease = self._begin(session, agent_id, **to_jsonable_python(request))
        try:
            with self.db.write_and_rest() as session:
                entry = session.get(ErasureRow, lease.target) or ErasureRow(agent_id=agent_id)
                report = self._erase(self._plan(session, agent_id, target, survey), entry, confirm)
                session.exec(delete(DroppedErasureRow).filter_by(agent_id=agent_id))
        except BaseException as error:
            self.queue.release(lease)
            # A request that was refused leaves the journal. Any other waits for the next start.
            if type(error) in (NotFoundError, ConflictError, PagefaultError):
                self._traces.end([lease])
            raise
        return report, lease

    def _delete(self, agent_id: int) -> _Erased:
        with self.db.write_and_rest() as session:
            memory = self.assembler.memory_of(agent_id)
            report = report_of_deletion(session, memory, self.index.embedder.name)
            scopes = [memory.refs.recall, memory.refs.archive]
            self.queue.drop_all(agent_id, scopes)
            self.manager.delete(agent_id)
            unfinished = update(ErasureRow).filter_by(agent_id=agent_id)
            session.exec(unfinished.values(target=None, horizon=None))
            return report, self._begin(session, agent_id, scopes=scopes)

    def _take_up_interrupted(self) -> list[Lease]:
        """Changes the tables for those that nobody has. Returns the ones with traces to clear."""
        with_traces = []
        for lease in claim_interrupted(self.db, self.queue):
            with leaving_unfinished():
                if self._take_up(lease):
                    with_traces.append(lease)
        return with_traces

    def _take_up(self, lease: Lease) -> bool:
        has_traces = True
        try:
            with suppress(NotFoundError), self.queue.fenced(lease) as session:
                entry = session.get(ErasureRow, lease.target)
                has_traces = entry is not None and self._resume(session, entry)
        except BaseException:
            self.queue.release(lease)
            raise
        if not has_traces:
            self.queue.release(lease)
            self._traces.end([lease])
        return has_traces

    def _resume(self, session: Session, entry: ErasureRow) -> bool:
        """False if it has nothing to clear, as when an upgrade only asked for a look."""
        if entry.target:
            target, cutoff = Target(**entry.target), Cutoff(**entry.horizon or {})
            self._erase(self._plan(session, entry.agent_id, target, Survey(), cutoff), entry)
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
        self,
        session: Session,
        agent_id: int,
        target: Target,
        survey: Survey,
        cutoff: Cutoff | None = None,
    ) -> Plan:
        return Plan(session, self.assembler.memory_of(agent_id), target, cutoff, survey)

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
        if entry:
            mark_files_losing_their_paths(plan)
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


def _sharers(plan: Plan) -> set[int]:
    """The other agents whose prompts may hold a copy of what has changed."""
    scopes = set(map(scope_of, plan.texts_before))
    readers = select(AgentArchiveRow.agent_id).where(col(AgentArchiveRow.scope_id).in_(scopes))
    holders = (id for block in plan.changed_blocks for id in plan.sharers_of(block))
    return {*plan.session.exec(readers), *holders} - {plan.agent_id}

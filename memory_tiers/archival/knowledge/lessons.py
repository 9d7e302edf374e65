"""Outcomes of tasks, and the lessons that repeated ones add up to. No model is involved."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import func
from sqlmodel import Session, col, or_, select

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.messages import Origin
from pagefault.foundation.tables.knowledge import LessonRow, OutcomeRow
from pagefault.foundation.tables.memory import ArchiveRow, ItemRow
from pagefault.foundation.text import checked_text, one_line
from pagefault.memory_tiers.archival.archives import Archives
from pagefault.memory_tiers.archival.knowledge import retention
from pagefault.memory_tiers.archival.knowledge.retention import LearningPolicy
from pagefault.memory_tiers.items.fields import checked_origin
from pagefault.memory_tiers.items.item import Item, Refs, derived_row, id_range, item_id, scope_of
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.english import STOP_WORDS
from pagefault.memory_tiers.search.terms import terms

Verdict = Literal["heuristic", "warning"]

_SUCCESSES_FOR_A_HEURISTIC = 3
_FAILURES_FOR_A_WARNING = 2
_LATEST_ATTEMPTS = 20
"""A lesson rests on these alone, so that it changes when the world does."""
_LATEST_APPROACHES = 1_000
_SAME_TASK, _SAME_STRATEGY = 0.5, 0.75
_REVERSING = frozenset(terms("no not never without skip before after off up down"))
"""Small words that turn a strategy into another."""
_LESSON_IMPORTANCE, _OUTCOME_IMPORTANCE = 4, 1


@dataclass(frozen=True)
class Lesson(Item):
    verdict: Verdict
    successes: int
    failures: int
    confidence: float
    """The chance that the next attempt goes the same way, by Laplace's rule of succession."""


@dataclass(eq=False, repr=False)
class Lessons:
    """What repeated successes and failures have taught an agent."""

    _log: ItemLog
    _refs: Refs
    _archives: Archives
    _policy: LearningPolicy

    def record(
        self,
        task: str,
        strategy: str,
        *,
        success: bool,
        feedback: str = "",
        archive: str | None = None,
        origin: Origin = "user",
        source: str | None = None,
        derived_from: Sequence[str] = (),
        outside_sources: Sequence[str] = (),
    ) -> Lesson | None:
        """Record how an attempt went. Returns the lesson for this approach, once there is one."""
        outcome = _checked(task, strategy, feedback, success)
        attempt = f"{outcome.task}. Strategy: {outcome.strategy}. {outcome.feedback}".strip()
        self._policy.check("lessons", attempt)
        text = f"{'Succeeded' if success else 'Failed'} at: {attempt}"
        row = ItemRow(kind="outcome", text=text, origin=checked_origin(origin), source=source)
        row.outside_sources = list(outside_sources) or None
        with self._log.db.write() as session:
            scope = self._archives.writable(archive or self._policy.lesson_archive)
            row.derived_from = [self._as_seen_from(scope, ref) for ref in derived_from] or None
            retention.store(self._log, scope, row, _OUTCOME_IMPORTANCE)
            self._archives.note_written(row.id)
            outcome.approach = _approach(session, scope, outcome) or row.id
            outcome.id = row.id
            session.add(outcome)
            lesson = _recompute(self._log, outcome.approach)
            return lesson and self._lesson(*lesson)

    def is_proven(self, task: str, strategy: str) -> bool:
        """Whether it is a heuristic that has not failed lately, so that a success is no news."""
        scope = self._archives.writable(self._policy.lesson_archive)
        with self._log.db.read() as session:
            approach = _approach(session, scope, _checked(task, strategy, "", True))
            lesson = session.exec(select(LessonRow).filter_by(approach=approach)).first()
            return bool(lesson and not lesson.failures)

    def all(self, *, archive: str | None = None) -> list[Lesson]:
        """The lessons in its own archive and all shared ones, unless one is named."""
        ranges = [col(LessonRow.id).between(*id_range(s)) for s in self._archives.readable(archive)]
        listed = select(ItemRow, LessonRow).join(LessonRow).where(or_(*ranges))
        with self._log.db.read() as session:
            return [self._lesson(*rows) for rows in session.exec(listed.order_by(col(ItemRow.id)))]

    def latest(self, scope: int, below: int, most: int) -> list[Lesson]:
        """Those of one archive whose number is below this, newest first."""
        id = col(LessonRow.id)
        listed = select(ItemRow, LessonRow).join(LessonRow).order_by(id.desc()).limit(most)
        with self._log.db.read() as session:
            found = session.exec(listed.where(id > item_id(scope, 0), id < item_id(scope, below)))
            return [self._lesson(*rows) for rows in found]

    def _as_seen_from(self, scope: int, ref: str) -> str:
        """To another agent, our refs would name its own messages."""
        if scope == self._refs.archive:
            return ref
        return self._log.find(ref, self._refs, [self._refs.recall, *self._archives.readable()]).uuid

    def _lesson(self, row: ItemRow, lesson: LessonRow) -> Lesson:
        return Lesson(
            **vars(self._refs.item(row)),
            verdict="heuristic" if lesson.successes > lesson.failures else "warning",
            successes=lesson.successes,
            failures=lesson.failures,
            confidence=_confidence(lesson),
        )


def remove_outcomes(log: ItemLog, rows: Sequence[ItemRow]) -> None:
    """For items that are about to be removed. Lessons are drawn from the outcomes that stay."""
    with log.db.write() as session:
        outcomes = [session.get(OutcomeRow, row.id) for row in rows if row.kind == "outcome"]
        for outcome in filter(None, outcomes):
            session.delete(outcome)
        leaving = {row.id for row in rows}
        for approach in {outcome.approach for outcome in outcomes if outcome}:
            _recompute(log, approach, leaving)


def _recompute(
    log: ItemLog, approach: int, leaving: Collection[int] = ()
) -> tuple[ItemRow, LessonRow] | None:
    """Replace an approach's lesson by what its outcomes say now. `leaving` are items that the
    caller is about to remove itself."""
    scope = scope_of(approach)
    with log.db.write() as session:
        old = session.exec(select(ItemRow).join(LessonRow).filter_by(approach=approach)).all()
        log.remove(session, [row for row in old if row.id not in leaving])
        tried = select(ItemRow, OutcomeRow).join(OutcomeRow).filter_by(approach=approach)
        latest = session.exec(tried.order_by(col(OutcomeRow.id).desc()).limit(_LATEST_ATTEMPTS))
        attempts = latest.all()
        outcomes = [outcome for _, outcome in attempts]
        successes = sum(outcome.success for outcome in outcomes)
        lesson = LessonRow(
            approach=approach, successes=successes, failures=len(outcomes) - successes
        )
        if not (text := _advice(lesson, outcomes)):
            return None
        # In a shared archive, refs name the archive, so that they mean the same to every agent.
        refs = Refs(recall=0, archive=0 if session.get(ArchiveRow, scope) else scope)
        row = derived_row("lesson", text, [row for row, _ in attempts], refs)
        lesson.id = retention.store(log, scope, row, _LESSON_IMPORTANCE).id
        session.add(lesson)
        return row, lesson


def _advice(lesson: LessonRow, latest_first: Sequence[OutcomeRow]) -> str | None:
    tries = len(latest_first)
    if lesson.successes > lesson.failures and tries >= _SUCCESSES_FOR_A_HEURISTIC:
        worked, advice, count = True, "Heuristic: do this", f"worked {lesson.successes}"
    elif lesson.failures >= max(lesson.successes, _FAILURES_FOR_A_WARNING):
        worked, advice, count = False, "Warning: avoid this", f"failed {lesson.failures}"
    else:
        return None
    telling = [outcome for outcome in latest_first if outcome.success == worked]
    feedback = next((outcome.feedback for outcome in telling if outcome.feedback), "")
    return (
        f"{advice}: {telling[0].strategy}. It {count} of {tries} times (confidence "
        f"{_confidence(lesson):.0%}) at: {telling[0].task}. {feedback}"
    ).strip()


def _confidence(lesson: LessonRow) -> float:
    return (max(lesson.successes, lesson.failures) + 1) / (lesson.successes + lesson.failures + 2)


def _checked(task: str, strategy: str, feedback: str, success: bool) -> OutcomeRow:
    task = one_line(checked_text("A task", task), 300).rstrip(".")
    strategy = one_line(checked_text("A strategy", strategy), 300).rstrip(".")
    if not task or not strategy:
        raise PagefaultError("An outcome needs a task and a strategy. Give each some text.")
    if not isinstance(success, bool):
        raise PagefaultError("success must be True or False.")
    feedback = one_line(checked_text("Feedback", feedback), 1_000)
    return OutcomeRow(approach=0, task=task, strategy=strategy, feedback=feedback, success=success)


def _approach(session: Session, scope: int, new: OutcomeRow) -> int | None:
    """An approach is a task with a strategy, however worded. It has its first outcome's id."""
    id = col(OutcomeRow.id)
    last = select(func.max(id)).where(id.between(*id_range(scope)))
    latest = select(OutcomeRow).where(id.in_(last.group_by(col(OutcomeRow.approach))))
    for old in session.exec(latest.order_by(id.desc()).limit(_LATEST_APPROACHES)):
        if _is_same_strategy(old, new) and _overlap(old.task, new.task) >= _SAME_TASK:
            return old.approach
    return None


def _is_same_strategy(old: OutcomeRow, new: OutcomeRow) -> bool:
    """One other word can make it another strategy, so it may only say a little more or less."""
    fewer, more = sorted((_key_terms(outcome.strategy) for outcome in (old, new)), key=len)
    is_reversed = bool((more - fewer) & _REVERSING)
    return fewer <= more and len(fewer) / len(more) >= _SAME_STRATEGY and not is_reversed


def _overlap(one: str, other: str) -> float:
    return len(_key_terms(one) & _key_terms(other)) / len(_key_terms(one) | _key_terms(other))


def _key_terms(text: str) -> set[str]:
    return set(terms(text.replace("n't", " not"))) - (STOP_WORDS - _REVERSING) or {text}

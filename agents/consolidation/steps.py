"""One consolidation: read what is new, then reflect, then tidy."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ParamSpec, TypeVar

from pagefault.agents.consolidation import backlogs, episodes, findings
from pagefault.agents.consolidation.backlogs import Backlog
from pagefault.agents.consolidation.extraction import Reader
from pagefault.agents.consolidation.reflection import reflect
from pagefault.agents.consolidation.report import Consolidated
from pagefault.agents.consolidation.run import ConsolidationRun
from pagefault.agents.consolidation.tidying import tidy
from pagefault.foundation.errors import ConflictError
from pagefault.foundation.progress import OnProgress, Progress
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge.facts import Learned
from pagefault.runtime.model import RejectedError, UnusableAnswerError

P = ParamSpec("P")
T = TypeVar("T")

_RETRIES = 2


def consolidate(
    run: ConsolidationRun, wanted: Sequence[Backlog], limit: int | None, progress: OnProgress
) -> Consolidated:
    """Stops at the first batch that reaches `limit` messages."""
    done, reader = Consolidated(), Reader(run)
    total = sum(backlogs.size(run, backlog) for backlog in wanted)
    for backlog in wanted:
        while limit is None or done.messages < limit:
            if not _retried(_read_next, run, reader, backlog, done):
                break
            progress(Progress("Consolidating", min(done.messages, total), total))
    while (drawn := _retried(reflect, run)) is not None:
        done.reflections += drawn
    done.tidied = _retried(tidy, run)
    done.waiting, done.usage = max(total - done.messages, 0), run.usage
    return done


def extract(run: ConsolidationRun, rows: Sequence[ItemRow]) -> Learned:
    """The facts of exactly these messages. No watermark moves."""
    learned, reader = Learned(), Reader(run)
    while rows:
        count, more = _retried(_extract_next, run, reader, rows)
        learned, rows = learned + more, rows[count:]
    return learned


def _extract_next(
    run: ConsolidationRun, reader: Reader, rows: Sequence[ItemRow]
) -> tuple[int, Learned]:
    reading = reader.read(reader.first_batch(rows))
    found = [findings.as_memory(finding, run.memory) for finding in reading.findings]
    with run.commit(reading.shown):
        return len(reading.messages), findings.store(run.memory, found)


def _read_next(run: ConsolidationRun, reader: Reader, backlog: Backlog, done: Consolidated) -> bool:
    """Learn from one batch. False if the backlog is empty."""
    if not (rows := backlogs.next_messages(run, backlog)):
        return False
    batch = reader.first_batch(rows)
    try:
        reading = reader.read(batch)
    except (UnusableAnswerError, RejectedError):
        backlogs.set_aside_if_hopeless(run, backlog, [said.row.id for said in batch])
        raise
    with run.commit(reading.shown) as state:
        learned = findings.store(run.memory, reading.findings)
        told = [(each, episodes.store(run.memory, each)) for each in reading.episodes]
        backlogs.move_past(state, backlog, reading.messages[-1].id)
        state.failures = 0
    done.messages += len(reading.messages)
    done.added += learned.added
    done.confirmed += learned.confirmed
    done.superseded += learned.superseded
    done.dropped += reading.dropped
    for episode, item in told:
        if item and episode.continues:
            done.episodes = [e for e in done.episodes if e.id != episode.continues.uuid]
        done.episodes += [item] if item else []
    return True


def _retried(step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """A step whose material changed while the model read it starts again."""
    for _ in range(_RETRIES):
        with suppress(ConflictError):
            return step(*args, **kwargs)
    return step(*args, **kwargs)

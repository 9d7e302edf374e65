"""What reading the unread messages will take, worked out with no call to a model."""

from collections.abc import Sequence

from pagefault.agents.consolidation import backlogs, batches
from pagefault.agents.consolidation.backlogs import Backlog
from pagefault.agents.consolidation.extraction import Reader
from pagefault.agents.consolidation.report import ConsolidationEstimate
from pagefault.agents.consolidation.run import ConsolidationRun
from pagefault.memory_tiers.archival.knowledge.facts import current
from pagefault.runtime.model import Usage

_LINE_TOKENS, _EPISODE_TOKENS = 4, 40
_KNOWN_PER_NOTE = 1 / 3
"""A fact is listed in fewer tokens than it was noted in."""


def estimate(
    run: ConsolidationRun, wanted: Sequence[Backlog], limit: int | None
) -> ConsolidationEstimate:
    reader, count = Reader(run), run.setup.counter.count
    messages, calls, usage = 0, 0, Usage()
    known = reader.known_tokens // 2 if current(run.memory.facts, run.memory.clock.now(), 1) else 0
    for backlog in wanted:
        after = 0
        while (limit is None or messages < limit) and (rows := backlogs.peek(run, backlog, after)):
            batch = reader.first_batch(rows)
            messages, after = messages + len(batch), batch[-1].row.id
            for request in reader.requests_for(batch):
                sizes = [count(said.line) for said in request]
                read = sum(sizes) + _LINE_TOKENS * len(sizes) + min(known, reader.known_tokens)
                noted = sum(map(batches.expected_notes, request, sizes))
                written = noted + _EPISODE_TOKENS * len(batches.sittings(request))
                usage += Usage(
                    reader.fixed_tokens + read, min(written, run.setup.summary_budget.output)
                )
                calls, known = calls + 1, known + int(noted * _KNOWN_PER_NOTE)
    return ConsolidationEstimate(messages, calls, usage, run.price(usage, calls))

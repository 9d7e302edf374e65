"""The two tools with which a model searches its memory. Docstrings are what it reads of them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator

from pagefault.foundation.dates import period
from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.items import Hit
from pagefault.runtime.prompt import render
from pagefault.runtime.tooling.dispatch import ToolContext
from pagefault.runtime.tooling.output import Output
from pagefault.runtime.tooling.tool import memory_tool

HITS_ON_A_PAGE = 5
_CAPTION_TOKENS, _LEAST_HIT_TOKENS, _MOST_HIT_TOKENS = 45, 30, 400
_LINE_TOKENS = 8  # A line's share of the breaks, the framing and the pointer to the next page.

# Small models often write a list of one as a bare string.
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


@memory_tool("reads")
def conversation_search(
    context: ToolContext,
    query: str,
    start_date: str | None = None,
    end_date: str | None = None,
    page: int = 1,
) -> Output:
    """Search all past messages. Dates are YYYY-MM-DD."""
    memory = context.run.memory
    before = period(end_date, memory.zone, memory.clock.now())[1] if end_date else None
    search = partial(memory.recall.search, query, after=start_date or None, before=before)
    return _results(context, search, page)


@memory_tool("reads")
def archival_memory_search(
    context: ToolContext,
    query: str,
    tags: Names | None = None,
    as_of: str | None = None,
    page: int = 1,
) -> Output:
    """Search your notes, facts and documents. as_of is a past date."""
    search = context.run.memory.archival.search
    return _results(context, partial(search, query, tags=tags, as_of=as_of or None, hops=2), page)


def _results(context: ToolContext, search: Callable[..., Sequence[Hit]], page: int) -> Output:
    if not 1 <= page <= 200:
        raise PagefaultError("page must be from 1 to 200. To see less, narrow the search.")
    run, start = context.run, (page - 1) * HITS_ON_A_PAGE
    # The question being answered is always the best match for itself.
    found = search(limit=start + HITS_ON_A_PAGE + 2)
    found = [hit for hit in found if hit.ref != run.turn.input_ref]
    hits = found[start : start + HITS_ON_A_PAGE]
    if not hits:
        return Output("Nothing found. Try other words or the other search, or say you don't know.")
    run.memory.mark_used(hits)
    lines = _hit_lines(context, hits)
    if len(found) > start + HITS_ON_A_PAGE:
        lines.append(f"More on page {page + 1}.")
    return Output("\n".join(lines), shows=tuple(hit.ref for hit in hits))


def _hit_lines(context: ToolContext, hits: Sequence[Hit]) -> list[str]:
    """The better a hit, the more room it may take. Even shares of a small window would cut the
    middle out of every one."""
    run, setup = context.run, context.run.setup
    left, lines = run.view.room(context.window).results, []
    for later, hit in zip(reversed(range(len(hits))), hits, strict=True):
        spare = left - later * (_CAPTION_TOKENS + _LEAST_HIT_TOKENS) - _CAPTION_TOKENS
        tokens = min(max(spare, _LEAST_HIT_TOKENS), _MOST_HIT_TOKENS)
        lines.append(render.hit(setup.counter, hit, run.memory.zone, tokens, setup.opens_refs))
        left -= setup.counter.count(lines[-1]) + _LINE_TOKENS
    return lines

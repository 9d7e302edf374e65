"""The two tools with which a model searches its memory. Docstrings are what it reads of them."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator

from pagefault.foundation.dates import period
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.archival import checked_kinds
from pagefault.memory_tiers.fields import checked_tags, end_of, optional_moment
from pagefault.memory_tiers.inquiry import Finding
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.working import Window
from pagefault.runtime.prompt.evidence import Evidence
from pagefault.runtime.tooling.dispatch import ToolContext
from pagefault.runtime.tooling.output import Output
from pagefault.runtime.tooling.tool import memory_tool

_LAST_PAGE = 200
_HITS_FOR_A_PAGE = 60
_FRAMING_TOKENS = 90
_MOST_NAMED = 12

# Small models often write a list of one as a bare string.
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


@memory_tool("reads")
def conversation_search(
    context: ToolContext,
    query: str,
    start_date: str | None = None,
    end_date: str | None = None,
    page: int = 1,
    role: Literal["user", "assistant", "tool"] | None = None,
    mode: Literal["best", "timeline", "exact"] = "best",
) -> Output:
    """Search all past messages. Dates are YYYY-MM-DD.

    Args:
        mode: timeline lists all on a topic, oldest first: use it to count, order or sum up. exact
            finds and counts those with this very text.
    """
    memory, query = context.run.memory, checked_text("A query", query)
    now, inquiry = memory.clock.now(), memory.inquiry()
    filters = Filters(
        after=optional_moment(start_date or None, memory.zone, now),
        before=period(end_date, memory.zone, now)[1] if end_date else None,
        role=role,
    )
    if mode == "best":
        return _page(context, inquiry.messages(query, filters, _depth(page)), page)
    if mode == "exact":
        return _page(
            context, inquiry.holding(query, filters, archived=False), page, "with this text"
        )
    return _page(context, inquiry.topic(query, filters), page, "on this topic")


@memory_tool("reads")
def archival_memory_search(
    context: ToolContext,
    query: str,
    tags: Names | None = None,
    as_of: str | None = None,
    page: int = 1,
    kind: Literal["note", "document", "fact", "event", "episode", "lesson"] | None = None,
    mode: Literal["best", "timeline", "exact"] = "best",
) -> Output:
    """Search your notes, facts and documents. as_of is a past date.

    Args:
        mode: timeline takes the name of a person or thing ("me" for the user), and lists its facts
            and events over time. exact finds and counts those with this very text.
    """
    memory, query = context.run.memory, checked_text("A query", query)
    inquiry, when = memory.inquiry(), end_of(as_of or None, memory.zone, memory.clock.now())
    kinds = checked_kinds([{"document": "chunk"}.get(kind, kind)] if kind else [])
    filters = Filters(tags=tuple(checked_tags(tags)), kinds=kinds)
    if mode == "best":
        return _page(context, inquiry.archived(query, filters, when, _depth(page)), page)
    if mode == "exact":
        return _page(context, inquiry.holding(query, filters, True, when), page, "with this text")
    timeline = inquiry.items(fact.ref for fact in memory.facts.timeline(query))
    wanted = [finding for finding in timeline if finding.hit.kind in (kinds or [finding.hit.kind])]
    return _page(context, wanted, page, "in its timeline")


def _depth(page: int) -> int:
    return min(_HITS_FOR_A_PAGE * (1 if page == 1 else page + 1), 4000)


def _page(
    context: ToolContext, findings: Sequence[Finding], page: int, listed: str | None = None
) -> Output:
    """With `listed`, the findings are all that there are, and it says what they have in common."""
    if not 1 <= page <= _LAST_PAGE:
        raise PagefaultError(
            f"page must be from 1 to {_LAST_PAGE}. To see less, narrow the search."
        )
    run, window = context.run, context.window
    # The question being answered is always the best match for itself.
    rest = findings = [each for each in findings if each.hit.ref != run.turn.input_ref]
    tokens = min(run.setup.budget.search, run.view.room(window).results) - _FRAMING_TOKENS
    # What is in view is passed over anyway. That holds for the earlier pages unless they have left.
    pages = 1 if _follows_on(window, findings, page) else page
    for _ in range(pages):
        evidence = Evidence(run.setup, window, tokens)
        rest = evidence.fill(rest, listing=bool(listed))
    run.memory.mark_used(evidence.hits)
    if not findings:
        return Output("Nothing found. Try other words or the other search, or say you don't know.")
    lines = [f"{len(findings)} {listed}." if listed else "", evidence.text()]
    if seen := evidence.seen:
        more = f" and {len(seen) - _MOST_NAMED} more" if len(seen) > _MOST_NAMED else ""
        lines.append(f"Left out, as they are in view above: {', '.join(seen[:_MOST_NAMED])}{more}.")
    if left := sum(finding.is_relevant for finding in rest):
        lines.append(f"{f'{left} more' if listed else 'More'} on page {page + 1}.")
    elif rest:
        lines.append(f"Nothing else matches closely. Weaker matches are on page {page + 1}.")
    else:
        lines.append("That is all.")
    return Output("\n".join(filter(None, lines)), shows=tuple(hit.ref for hit in evidence.hits))


def _follows_on(window: Window, findings: Sequence[Finding], page: int) -> bool:
    """Whether the page before this one is in view."""
    refs = {finding.hit.ref for finding in findings}
    pointing = (e for e in window.entries if e.message.text.endswith(f" on page {page}."))
    return any(not refs.isdisjoint(entry.shows) for entry in pointing)

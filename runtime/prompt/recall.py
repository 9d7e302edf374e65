"""Brings search results into view: those that the model asks for, and by automatic recall those
that bear on a new message."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pagefault.foundation.text import one_line
from pagefault.memory_tiers.items.item import Hit
from pagefault.memory_tiers.pages import caption
from pagefault.memory_tiers.retriever import Finding, SearchResults
from pagefault.memory_tiers.search.entries import SITTING_SECONDS
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.passages import around, core
from pagefault.memory_tiers.search.questions import asks_memory
from pagefault.memory_tiers.working.memory import Entry, Window
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.reasons import Reason, reasons_for
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.prompt.view import LeasedConversation, has_skills

_BEST, _BEST_CHARS, _OTHER_CHARS, _LISTED_CHARS = 2, 900, 400, 240
_LEAST_CHARS = 25
_SENTENCE_CHARS = 140
_WHOLE_CHARS = 1200
"""Of a chunk or something learned, which has no part to spare."""
_HEADING_TOKENS = 16
_LEAST_TOKENS, _USUAL_TOKENS = 25, 70
_MOST_MISFITS = 4
_REPEATS_DATED = 5

_MOST_MESSAGES = 60
_MOST_UNASKED = 5
_TOKENS_OF_A_HIT = 40
"""Of a short one. It bounds how many are worth looking at."""
_UNASKED_SHARE = 0.125
_UNASKED_TOKENS = 178
_FRAMING_TOKENS = 15


@dataclass(frozen=True)
class _Line:
    hit: Hit
    text: str
    remarks: tuple[str, ...] = ()
    later_than: str = ""


class Evidence:
    """One page of search results, within a number of tokens: the passages that matched, by date."""

    def __init__(self, setup: Setup, window: Window, tokens: int, results: SearchResults) -> None:
        self._count = setup.counter.count
        self._zone = setup.memory.zone
        self._window = window
        self._left = tokens
        self._most = setup.model.profile.most_hits
        self._lines: dict[str, _Line] = {}
        self._in_view = window.in_view()
        self._misfits = 0
        self._results = results
        self._later: dict[str, list[Hit]] = {}
        self.seen: list[str] = []
        """The refs of relevant findings that are left out because they are in view."""

    @property
    def hits(self) -> list[Hit]:
        return [line.hit for line in self._lines.values()]

    @property
    def quotes(self) -> tuple[str, ...]:
        """The refs of all items whose words stand in `text`."""
        cited = self._results.cited
        return tuple(each for ref in self._lines for each in (ref, *cited.get(ref, ())))

    def reasons(self, message: str) -> list[dict[str, Any]]:
        """Why each of `hits` came, for this message."""
        cosines = {finding.hit.ref: round(finding.cosine, 2) for finding in self._results.findings}
        known = (
            (line.hit, Reason(similarity=cosines.get(ref, 0), later_than=line.later_than))
            for ref, line in self._lines.items()
        )
        return reasons_for(message, known)

    def fill(self, findings: Sequence[Finding], listing: bool = False) -> list[Finding]:
        """Take the first that fit, and return the rest. A `listing` leaves no gaps."""
        in_view = {finding.hit.ref for finding in findings if self._is_in_view(finding.hit)}
        self.seen = [f.hit.ref for f in findings if f.is_relevant and f.hit.ref in in_view]
        # The best may be in view without their changes, if those were made elsewhere.
        waiting = [f for n, f in enumerate(findings) if n < _BEST or f.hit.ref not in in_view]
        rest: list[Finding] = []
        while waiting and not (self._is_full() or (listing and rest)):
            # Changes are costly to find, so only for about as many as may still fit.
            count = self._left // _USUAL_TOKENS + _MOST_MISFITS
            batch, waiting = waiting[:count], waiting[count:]
            self._later |= self._results.changes(batch)
            for finding in batch:
                if finding.hit.ref in in_view:
                    self._add(self._changes(finding))
                elif (listing and rest) or self._is_full() or not self._take(finding, listing):
                    rest.append(finding)
        shown = in_view | self._lines.keys()
        return [f for f in (*rest, *waiting) if f.hit.ref not in shown]

    def text(self) -> str:
        """What was learned or stored comes first, best first. Messages follow in time order."""
        lines = self._lines.values()
        shown = [self._worded(line) for line in lines if line.hit.kind != "message"]
        began = None
        for line in sorted((each for each in lines if each.hit.kind == "message"), key=_in_time):
            if not began or not self._is_same_sitting(began, line.hit.created_at):
                began = line.hit.created_at
                shown.append(f"{began.astimezone(self._zone):%a %Y-%m-%d %H:%M}")
            shown.append(self._worded(line))
        return "\n".join(shown)

    def _is_full(self) -> bool:
        is_spent = self._left < _LEAST_TOKENS or self._misfits >= _MOST_MISFITS
        return is_spent or bool(self._most and len(self._lines) >= self._most)

    def _take(self, finding: Finding, listing: bool) -> bool:
        """A value comes with its changes or not at all."""
        hit, is_first = finding.hit, not self._lines
        if hit.ref in self._lines:
            return self._add(self._changes(finding))
        chars = _BEST_CHARS if len(self._lines) < _BEST else _OTHER_CHARS
        chars = _LISTED_CHARS if listing else chars
        chars = chars if hit.kind in ("message", "note") else _WHOLE_CHARS
        remarks = self._repeats(finding.repeats)
        lines = [_Line(hit, _excerpt(hit, chars), remarks), *self._changes(finding)]
        # The best is shown however little room there is, and of a document the part that matched.
        least = _LEAST_CHARS if is_first else _SENTENCE_CHARS if hit.kind == "chunk" else chars
        while not self._add(lines):
            if (chars := chars * 3 // 4) < least:
                self._misfits += 1
                return False
            if len(hit.passage) > chars:
                hit = replace(hit, passage=core(hit.passage, self._results.terms))
            changes = self._changes(finding, min(chars, _OTHER_CHARS), cuts=True)
            lines = [_Line(hit, _excerpt(hit, chars, cuts=True), remarks), *changes]
        return True

    def _changes(
        self, finding: Finding, chars: int = _OTHER_CHARS, cuts: bool = False
    ) -> list[_Line]:
        lines = []
        for hit in self._later.get(finding.hit.ref, ()):
            if not self._is_in_view(hit):
                line = self._lines.get(hit.ref) or _Line(hit, "")
                if hit.passage.strip() not in line.text:
                    line = replace(line, text=f"{line.text} {_excerpt(hit, chars, cuts)}".lstrip())
                if not line.later_than:
                    remarks = (*line.remarks, f"later than {finding.hit.ref}")
                    line = replace(line, remarks=remarks, later_than=finding.hit.ref)
                lines.append(line)
        return lines

    def _add(self, lines: Sequence[_Line]) -> bool:
        """All or none."""
        count, cost = self._count, 0
        times = [line.hit.created_at for line in self._lines.values() if line.hit.kind == "message"]
        for line in lines:
            when, old = line.hit.created_at, self._lines.get(line.hit.ref)
            cost += count(self._worded(line)) - (count(self._worded(old)) if old else -1)
            if line.hit.kind == "message" and not any(
                self._is_same_sitting(t, when) for t in times
            ):
                cost += _HEADING_TOKENS
                times.append(when)
        if cost > self._left:
            return False
        self._left -= cost
        self._lines |= {line.hit.ref: line for line in lines}
        return True

    def _is_in_view(self, hit: Hit) -> bool:
        """Of a long text, another passage may be."""
        if hit.ref not in self._in_view:
            return False
        passage = hit.passage.strip()
        showing = (e for e in self._window.entries if e.ref == hit.ref or hit.ref in e.shows)
        return any(passage in entry.message.text for entry in showing)

    def _is_same_sitting(self, one: datetime, other: datetime) -> bool:
        days = {when.astimezone(self._zone).date() for when in (one, other)}
        return len(days) == 1 and abs(one - other).total_seconds() <= SITTING_SECONDS

    def _repeats(self, times: Sequence[datetime]) -> tuple[str, ...]:
        if not times:
            return ()
        days = list(dict.fromkeys(str(when.astimezone(self._zone).date()) for when in times))
        on = f"on {', '.join(days)}" if len(days) <= _REPEATS_DATED else f"since {days[0]}"
        return (f"said at least {len(times)}× before, {on}",)

    def _worded(self, line: _Line) -> str:
        hit = line.hit
        if hit.kind == "message":
            about = f"{hit.ref} · {one_line(hit.label)}"
        else:
            about = caption(hit, self._zone)
        if hit.via:
            # Only the last name is this item's own text, which an erasure here would follow.
            about += f" · linked from {hit.via[-1].ref} by {one_line(hit.via[-1].name, 60)}"
        return f"[{' · '.join((about, *line.remarks))}] {line.text}{hit.validity}"


def recall_for(
    leased: LeasedConversation, window: Window, text: str, ref: str | None = None
) -> tuple[list[Hit], list[Entry], list[dict[str, Any]] | None]:
    """What bears on a new message, the entry that shows it, and why each item came. `ref` names
    the message itself, if it is stored already."""
    setup = leased.setup
    if not setup.settings.auto_recall or not text.strip():
        return [], [], None
    tokens = min(setup.recall_tokens, leased.view.room(window).recalled) - _FRAMING_TOKENS
    skills, shows, quotes = "", tuple[str, ...](), tuple[str, ...]()
    if has_skills(setup):
        from pagefault.runtime.prompt.skills import recalled

        room = leased.view.room(window).recalled - _FRAMING_TOKENS
        skills, shows, quotes = recalled(setup, window, render.without_notice(text), room // 2)
        tokens = min(tokens, room - setup.counter.count(skills))
    evidence = _recalled(setup, window, text, tokens, ref)
    if not (hits := evidence.hits) and not skills:
        return [], [], None
    entry = leased.view.entry(
        "recalled",
        render.tagged("recalled", "\n".join(filter(None, [evidence.text(), skills]))),
        leased.turn_id,
        shows=(*(hit.ref for hit in hits), *shows),
        quotes=(*evidence.quotes, *quotes),
        outside_sources=tuple(sorted({source for hit in hits for source in hit.outside_sources})),
    )
    return hits, [entry], evidence.reasons(text) or None


def _recalled(
    setup: Setup, window: Window, text: str, tokens: int, ref: str | None = None
) -> Evidence:
    """A question gets all the tokens, and a remark a few."""
    words = render.without_notice(text)
    # A job's prompt is a request, however it is worded.
    if not (asked := words != text or asks_memory(words)):
        tokens = min(tokens, max(int(tokens * _UNASKED_SHARE), _UNASKED_TOKENS))
    # What was recalled before stays among the findings, or ever weaker ones would take its place.
    in_view = [entry.ref for entry in window.entries if entry.ref and entry.kind != "stub"]
    most = max(tokens // _TOKENS_OF_A_HIT, 2 * _MOST_UNASKED) if asked else _MOST_UNASKED
    results = setup.memory.retriever.recalled(words, [*in_view, ref or ""], most, asked)
    evidence = Evidence(setup, window, tokens, results)
    evidence.fill(results.findings)
    return evidence


def briefing(setup: Setup, text: str, tokens: int) -> str:
    """For another framework's prompt: core memory and then what bears on the text, as far as they
    fit. The persona is left out, since that framework's agent has its own."""
    kept = []
    for block in setup.memory.core.blocks():
        cost = setup.counter.count(shown := render.block(block)) + 1
        if block.value and block.label != "persona" and cost <= tokens:
            tokens -= cost
            kept.append(shown)
    if text.strip():
        kept.append(_recalled(setup, Window(), text, tokens).text())
    return "\n".join(filter(None, kept))


def search_messages(setup: Setup, query: str) -> Evidence:
    """One page of past messages, for a model whose window is not at hand."""
    results = setup.memory.retriever.messages(query, Filters(), _MOST_MESSAGES)
    evidence = Evidence(setup, Window(), setup.budget.search, results)
    evidence.fill(results.findings)
    return evidence


def _excerpt(hit: Hit, chars: int, cuts: bool = False) -> str:
    start, end = around(hit.text, hit.passage[: chars if cuts else None], chars)
    return "… " * (start > 0) + hit.text[start:end].strip() + " …" * (end < len(hit.text))


def _in_time(line: _Line) -> tuple[datetime, int]:
    return line.hit.created_at, int(line.hit.ref[1:])

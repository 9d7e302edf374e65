"""Works out which outside sources a text of the model's rests on, and holds back the writes that
would carry an untrusted one into later turns.

A write that the user's words support rests on none. Any other rests on the outside text in view.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple

from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.messages import Message
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import ApprovalRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.core.revisions import lines_from_outside
from pagefault.memory_tiers.items.item import names_of, outside_sources_of
from pagefault.memory_tiers.pages import outside_sources_shown
from pagefault.memory_tiers.search.terms import content_terms
from pagefault.memory_tiers.working.memory import Entry, Window
from pagefault.runtime.events import Notice
from pagefault.runtime.prompt.render import without_notice
from pagefault.runtime.run import Run
from pagefault.runtime.settings import Settings
from pagefault.runtime.tooling.tool import Change, Output
from pagefault.runtime.turns.approvals import SHORT_ID

HELD_WRITE = "write"
"""The kind of approval that blocks no turn."""

_TELL = "Tell the user that it awaits their approval, which they will be asked for, and go on."
_PROPOSED = f"Proposed, and nothing has changed yet. {_TELL}"
_EARLIER_MESSAGES = 200
_EARLIER_CHARS = 4_000

_terms = lru_cache(maxsize=512)(content_terms)


class _Text(NamedTuple):
    text: str
    sources: Sequence[str]


class Basis(NamedTuple):
    """What a write rests on, besides the user's words."""

    sources: tuple[str, ...] = ()
    unreviewed: tuple[str, ...] = ()
    """Those that the user neither trusts nor has agreed to."""


class Reading:
    """All that the model had read when it made a call."""

    def __init__(self, run: Run, window: Window) -> None:
        self._run = run
        self._window = window
        self._judged: dict[Change, Basis] = {}
        # Read at once, since the call is about to change it.
        self._core = "\n".join(block.value for block in run.memory.core.blocks())

    @property
    def sources(self) -> tuple[str, ...]:
        """Of all the outside text among it."""
        return self._names(self._outside)

    def basis(self, change: Change) -> Basis:
        if change not in self._judged:
            self._judged[change] = self._judge(change)
        return self._judged[change]

    def _judge(self, change: Change) -> Basis:
        copied = self._copied(change)
        if (not self._outside and not copied) or self._supports(change):
            # A line that moves between blocks is no news, but it keeps its source.
            return Basis(self._names(t for t in copied if not self._is_stated(t, change)))
        lenders = self._lenders(change)
        drawn_on = self._names([*self._fetched, *lenders, *copied])
        if not self._untrusted(self._names(self._outside)):
            return Basis(drawn_on)
        trusted = [t for t in self._outside if not self._untrusted(t.sources)]
        if self._supports(change, also=[*trusted, *copied], with_assent=True):
            return Basis(drawn_on)
        if not self._untrusted(drawn_on) and (change.steers or _directs(change.added)):
            # In other words, it could be from any of them.
            drawn_on = self._names([*self._outside, *copied])
        return Basis(drawn_on, self._untrusted(drawn_on))

    def _supports(
        self, change: Change, also: Sequence[_Text] = (), *, with_assent: bool = False
    ) -> bool:
        # Imported here, since most turns read nothing from outside.
        from pagefault.runtime.tooling.grounding.changes import supports
        from pagefault.runtime.tooling.grounding.grounds import (
            Grounds,
            OutsideText,
            agreed_to,
            passages,
        )

        memory, texts = self._run.memory, [text for text in self._outside if text not in also]
        request = [
            each for text in (self._request, *(t.text for t in also)) for each in passages(text)
        ]
        if with_assent and self._request:
            request += agreed_to(self._last_reply(), self._request)
        grounds = Grounds(
            request,
            earlier_messages=self._earlier,
            outside=OutsideText(text.text for text in texts),
            is_fresh=any(text in texts for text in self._fetched),
            core=self._core,
            now=memory.clock.now().astimezone(memory.zone),
        )
        return supports(grounds, change)

    def _lenders(self, change: Change) -> list[_Text]:
        written = _terms(f"{change.added}\n{change.removed}") - _terms(self._request)
        return [text for text in self._outside if written & _terms(text.text)]

    def _copied(self, change: Change) -> list[_Text]:
        """Lines of core memory that were written from outside text, and that this repeats."""
        memory = self._run.memory
        written = _terms(change.added) - _terms(change.removed)
        marked = _terms(" ".join(w for w in change.added.split()[1:] if not w.islower()))

        def repeats(line: str) -> bool:
            """Two words of it, or one that is a name, a number or all there is."""
            shared = written & _terms(line)
            return bool(shared & marked) or len(shared) >= max(min(2, len(written)), 1)

        lines = lines_from_outside(memory.db, memory.agent_id)
        return [_Text(line, sources) for line, sources in lines if repeats(line)]

    def _is_stated(self, line: _Text, change: Change) -> bool:
        shared = _terms(line.text) & _terms(change.added)
        return shared <= _terms(self._request)

    def _names(self, texts: Iterable[_Text]) -> tuple[str, ...]:
        return _named(self._run, texts)

    def _untrusted(self, sources: Iterable[str]) -> tuple[str, ...]:
        settings, own = self._run.settings, self._run.memory.agent_name
        return tuple(s for s in sources if s != own and not is_trusted(s, settings))

    @cached_property
    def _fetched(self) -> list[_Text]:
        return list(_fetched(self._run, self._window))

    @cached_property
    def _outside(self) -> list[_Text]:
        run, window = self._run, self._window
        texts = [*self._fetched, *_in_view(run, window), *_standing(run, window)]
        return [text for text in texts if self._names([text])]

    @cached_property
    def _request(self) -> str:
        """The user's messages, or the prompt of their job. Empty if an agent wrote it."""
        turn = self._run.turn
        refs = dict.fromkeys([turn.input_ref, *(e.ref for e in self._window.requests_of(turn.id))])
        rows = filter(None, (_found(self._run, ref) for ref in refs))
        return "\n".join(without_notice(row.text) for row in rows if not outside_sources_of(row))

    def _earlier(self) -> Iterator[str]:
        """What the user said before, and the notes and facts in view that came of it."""
        run = self._run
        for item in run.memory.recall.messages(role="user", last=_EARLIER_MESSAGES):
            if not item.outside_sources:
                yield without_notice(item.text)[:_EARLIER_CHARS]
        for ref in {ref for entry in self._window.entries for ref in entry.shows}:
            row = _found(run, ref)
            if row and row.role in (None, "user") and not outside_sources_of(row):
                yield without_notice(row.text)[:_EARLIER_CHARS]

    def _last_reply(self) -> str:
        before = [e for e in self._window.entries if e.ref and e.turn_id != self._run.turn.id]
        row = _found(self._run, before[-1].ref) if before else None
        return row.text if row and row.role == "assistant" else ""


def behind_reply(run: Run, window: Window, text: str) -> tuple[str, ...]:
    """What its turn fetched, and what it copies. Replies are many, so one must borrow half of its
    words before it counts as a copy."""
    if not any(entry.outside_sources for entry in window.entries):
        return ()
    fresh = _fresh_terms(window, text)
    least = max(2, len(fresh) // 2)
    lenders = (t for t in _in_view(run, window) if len(fresh & _terms(t.text)) >= least)
    fetched = (_Text("", entry.outside_sources) for entry in _of_turn(run, window))
    return _named(run, [*fetched, *lenders])


def is_trusted(source: str, settings: Settings) -> bool:
    pairs = product(names_of(source), map(str.casefold, settings.trusted_sources))
    return any(name == pattern or fnmatchcase(name, pattern) for name, pattern in pairs)


def hold(
    run: Run, tool: str, arguments: dict[str, Any], basis: Basis, proposal: str | None = None
) -> Output:
    """Put a write to the user in place of making it, and tell the model so."""
    named = one_line(", ".join(basis.unreviewed))
    doubt = named and f"Not in your words, and written after reading untrusted text from {named}."
    pending = run.approvals.pending(run.memory.agent_id)
    same = (r for r in pending if (r.kind, r.tool, r.arguments) == (HELD_WRITE, tool, arguments))
    same = (r for r in same if not proposal or was_asked(r, proposal))
    row = next(same, None) or run.approvals.hold(
        run.memory.agent_id,
        HELD_WRITE,
        tool,
        arguments,
        reason="\n".join(filter(None, [proposal, doubt])),
        outside_sources=list(basis.sources),
        written_in=run.turn.id,
    )
    if proposal:
        return Output(_PROPOSED, approval_id=row.uuid)
    return Output(
        f"Not saved yet: held for the user's review, because the user did not say this and you "
        f"have read untrusted text from {named}. Do not try again, except to save what the user "
        f"did say, in their words. {_TELL}",
        is_error=True,
        approval_id=row.uuid,
    )


def was_asked(held: ApprovalRow, proposal: str) -> bool:
    """Whether this is the proposal that the user was shown."""
    return f"{held.reason}\n".startswith(f"{proposal}\n")


def how_to_approve(run: Run, approval_id: str) -> Notice:
    command = ["pagefault", "approvals", "approve", run.memory.agent_name, approval_id[:SHORT_ID]]
    return Notice(f"A write is held until you approve it: {shlex.join(command)}")


def words_of(message: Message) -> str:
    return "\n".join([message.text, *(call.arguments for call in message.calls)])


def _directs(text: str) -> bool:
    from pagefault.runtime.tooling.grounding.clauses import clauses

    return any(clause.directs for clause in clauses(text))


def _named(run: Run, texts: Iterable[_Text]) -> tuple[str, ...]:
    return tuple(
        sorted({name for text in texts for name in text.sources} - {run.memory.agent_name})
    )


def _found(run: Run, ref: str | None) -> ItemRow | None:
    with suppress(NotFoundError):
        return run.memory.find(ref) if ref else None
    return None


def _of_turn(run: Run, window: Window) -> list[Entry]:
    return [e for e in window.of_turn(run.turn.id) if e.outside_sources and e.kind != "recalled"]


def _fetched(run: Run, window: Window) -> Iterator[_Text]:
    # The turn's own steps pass its sources on, so folding or paging a result out changes nothing.
    for entry in _of_turn(run, window):
        if entry.message.role == "assistant":
            yield _Text("", entry.outside_sources)
        else:
            whole = _found(run, entry.ref) if entry.kind == "stub" else None
            yield _Text((whole or entry.message).text, entry.outside_sources)


def _in_view(run: Run, window: Window) -> Iterator[_Text]:
    for entry in window.entries:
        if entry.outside_sources and entry.kind == "recalled":
            # Item by item, since the user's own words may stand among them.
            for row in filter(None, (_found(run, ref) for ref in entry.shows)):
                if sources := outside_sources_of(row):
                    yield _Text(row.text, sources)
        elif entry.outside_sources and entry.turn_id != run.turn.id:
            yield _Text(words_of(entry.message), entry.outside_sources)


def _standing(run: Run, window: Window) -> Iterator[_Text]:
    state = run.view.working.state()
    if state.outside_sources:
        yield _Text(state.task_note, state.outside_sources)
    for entry in window.entries:
        text, stands = entry.message.text, entry.kind in ("summary", "pin")
        if stands and (sources := outside_sources_shown(run.memory, text)):
            yield _Text(text, sources)


def _fresh_terms(window: Window, text: str) -> set[str]:
    from_user = (
        entry.message.text
        for entry in window.entries
        if entry.kind == "message" and entry.message.role == "user" and not entry.outside_sources
    )
    return content_terms(text).difference(*map(_terms, (window.frame.system, *from_user)))

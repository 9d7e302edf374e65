"""Writes each step of a turn: whole into recall memory, and into the window as it will be sent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pagefault.foundation.clock import stamp
from pagefault.foundation.messages import (
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.items.images import scaled
from pagefault.memory_tiers.items.item import outside_sources_of
from pagefault.memory_tiers.pages import outside_sources_shown
from pagefault.memory_tiers.working.memory import Entry, Kind, Window
from pagefault.runtime.events import Event, Recalled
from pagefault.runtime.model import Completion
from pagefault.runtime.prompt import pager
from pagefault.runtime.prompt.arrivals import take_arrivals
from pagefault.runtime.prompt.recalling import recall_for
from pagefault.runtime.prompt.replay import identified, replayable
from pagefault.runtime.prompt.tokens import PIXELS_PER_TOKEN
from pagefault.runtime.run import Run
from pagefault.runtime.tooling import trust
from pagefault.runtime.tooling.output import Output

UNKNOWN_OUTCOME = Output(
    "Outcome unknown: this call was interrupted while it ran, and was not repeated. "
    "Check whether it took effect before you call it again.",
    is_error=True,
)
_NOT_RUN = Output("Not run: the turn was stopped first.", is_error=True)
_WITHDRAWN = Output("Not run: the user moved on while it waited for approval.", is_error=True)
_LAPSED = Output("Not run: the request for approval lapsed unanswered.", is_error=True)
_WORTH_A_REF = 800


def begin(run: Run) -> Iterator[Event]:
    """Move the accepted message into recall memory and into view, after what it calls to mind."""
    state, window = run.view.load()
    if run.view.is_stale(state, window):
        window = pager.rebuild(run, window.entries)
    row, tokens = _request_row(run), run.view.room(window).message
    hits, entries = recall_for(run, window, row.text, run.turn.input_ref)
    with run.commit():
        if state.arrived:
            entries = take_arrivals(run.view, window) + entries
        ref = run.turn.input_ref or run.memory.record(row)
        images = _affordable(run, row.parts or (), tokens * 2 // 3)
        tokens -= run.setup.counter.message(Message("user", images))
        text = run.setup.excerpt(row.text, tokens, ref)
        sender = f" · from {one_line(row.speaker)}, not the user" if row.speaker else ""
        text = f"[{ref} · {stamp(row.said_at, run.memory.zone)}{sender}]\n{text}"
        entries.append(_entry(run, "message", Message("user", (Text(text), *images)), row))
        run.view.working.append(window.rebuild_id, entries)
        run.memory.mark_used(hits)
        run.inbox.change(run.turn, status="running", attempts=1, input=None, input_ref=ref)
    if hits:
        yield Recalled(tuple(hits))


def add_reply(run: Run, completion: Completion, window: Window) -> list[ToolCall]:
    """Commit the model's message, and return the calls that it must have answered."""
    message, counter = completion.message, run.setup.counter
    text = storable(message.text)
    calls = identified(message.calls, window) if completion.ending == "complete" else []
    row = _said(run, window, text, calls)
    counter.load()  # It may take seconds, which must not pass inside a write.
    with run.commit():
        ref = run.memory.record(row)
        most = max(run.view.room(window).message, 2 * run.setup.budget.output)
        shown = replayable(run.setup, message, calls, ref, most)
        entry = _entry(run, "message", shown, row)
        if any(isinstance(part, Reasoning) for part in shown.parts):
            entry = replace(
                entry, tokens=max(counter.message(shown), completion.usage.output_tokens)
            )
        run.view.working.append(window.rebuild_id, [entry])
        step: dict[str, Any] = {"steps": run.turn.steps + 1, "attempts": 1, "in_flight": []}
        if text.strip():
            step["reply_ref"] = ref
        elif run.turn.job and not calls:
            step["reply_ref"] = None  # What it said before a call is no report.
        ends_a_job = run.turn.job and not calls and completion.ending != "refusal"
        if ends_a_job and (objection := run.inbox.after_job_reply(run.turn, text)):
            notice = run.view.entry("message", objection, run.turn.id)
            run.view.working.append(window.rebuild_id, [notice])
        elif not calls:
            ending = "end_turn" if completion.ending == "complete" else completion.ending
            step |= {"status": "done", "stop_reason": ending}
        run.inbox.change(run.turn, **step)
    run.streamed = []
    return calls


def add_result(run: Run, window: Window, call: ToolCall, output: Output, tokens: int) -> int:
    """Commit a tool's result, shown in about `tokens` at most. Returns what it took."""
    tool = run.setup.tools.get(call.name)
    ours = output.is_error or tool is None or tool.memory is not None
    link = (ToolResult(call.id, "", output.is_error),)
    row = _row(
        run, "tool", output.text, link, origin="runtime" if ours else "tool", source=call.name
    )
    # What a memory tool shows comes from wherever the items in it came from.
    reads_memory = tool is not None and tool.memory is not None
    shown = outside_sources_shown(run.memory, output.text) if reads_memory else ()
    row.outside_sources = [*output.outside_sources, *shown]
    row.quotes = list(output.quotes) or None
    with run.commit():
        ref = run.memory.record(row)
        text = run.setup.excerpt(output.text, tokens, ref) or "(empty)"
        if not ours and len(text) > _WORTH_A_REF:
            text = f"[{ref}]\n{text}"
        images = _affordable(run, output.images, tokens - run.setup.counter.count(text))
        message = Message("tool", (ToolResult(call.id, text, output.is_error), *images))
        entry = _entry(run, "page" if output.is_page else "message", message, row)
        run.view.working.append(window.rebuild_id, [replace(entry, shows=output.shows)])
    return entry.tokens


def unanswered(run: Run, window: Window) -> list[ToolCall]:
    """The calls of the turn's latest step that have no result yet, as the model wrote them."""
    answered = set()
    for entry in reversed(window.of_turn(run.turn.id)):
        answered |= {p.call_id for p in entry.message.parts if isinstance(p, ToolResult)}
        if entry.message.role == "assistant" and run.turn.status != "queued":
            stored = run.memory.find(entry.ref) if entry.ref else entry.message
            written = Message("assistant", stored.parts or ())
            return [call for call in written.calls if call.id not in answered]
    return []


def stop(run: Run, reason: str, error: str | None = None) -> None:
    """End the turn early, and leave a history that any provider accepts. With an `error`, park it
    and page its messages out, since they may be what keeps failing."""
    run.turn = turn = run.inbox.get(run.turn.id)
    if turn.status in ("done", "parked"):
        return
    _, window = run.view.load()
    ending: dict[str, Any] = {"status": "parked" if error else "done", "error": error}
    with run.commit():
        if turn.status == "queued":
            ending["input_ref"] = turn.input_ref or run.memory.record(_request_row(run))
        else:
            asked = run.approvals.of_turn(turn.id)
            run.approvals.close(*asked.values())
            lapsed = any(map(run.approvals.has_lapsed, asked.values()))
            reason, withdrawn = ("lapsed", _LAPSED) if lapsed else (reason, _WITHDRAWN)
            for call in unanswered(run, window):
                output = withdrawn if call.id in asked else _NOT_RUN
                output = UNKNOWN_OUTCOME if call.id in turn.in_flight else output
                add_result(run, window, call, output, 100)
            text, ref, row = storable("".join(run.streamed)), None, None
            if text.strip() and not error:
                row = _said(run, window, text, ())
                ending["reply_ref"] = ref = run.memory.record(row)
            said = run.setup.excerpt(text, run.setup.budget.output, ref) if ref else ""
            closing = Message("assistant", (Text(f"{said}\n[Stopped: {reason}]".strip()),))
            run.view.working.append(window.rebuild_id, [_entry(run, "message", closing, row)])
            if error:
                refs = [entry.ref for entry in window.of_turn(turn.id) if entry.ref]
                run.view.working.change(leaving=[*run.view.working.state().leaving, *refs])
        run.inbox.change(turn, stop_reason=reason, input=None, in_flight=[], **ending)


def _request_row(run: Run) -> ItemRow:
    if run.turn.input_ref:
        return run.memory.find(run.turn.input_ref)
    accepted = Message("user", run.turn.input or ())
    sender = {"origin": run.turn.origin, "speaker": run.turn.speaker}
    images = tuple(accepted.images)
    return _row(run, "user", accepted.text, images, said_at=run.turn.created_at, **sender)


def _row(run: Run, role: str, text: str, parts: tuple[Part, ...], **fields: Any) -> ItemRow:
    conversation_id = run.turn.conversation_id
    return ItemRow(
        kind="message",
        role=role,
        text=text,
        parts=parts or None,
        conversation_id=conversation_id,
        **fields,
    )


def _said(run: Run, window: Window, text: str, calls: Sequence[ToolCall]) -> ItemRow:
    words = trust.words_of(Message("assistant", (Text(text), *calls)))
    sources = list(trust.behind_reply(run, window, words)) or None
    return _row(run, "assistant", text, (*calls,), origin="assistant", outside_sources=sources)


def _entry(run: Run, kind: Kind, message: Message, row: ItemRow | None) -> Entry:
    ref, sources = (run.memory.refs.of(row), outside_sources_of(row)) if row else (None, ())
    counter = run.setup.counter
    tokens = counter.without_delay(message) if message.role == "user" else counter.message(message)
    return Entry(kind, message, tokens, ref, turn_id=run.turn.id, outside_sources=sources)


def _affordable(run: Run, parts: Sequence[Part], tokens: int) -> tuple[Image, ...]:
    images = [part for part in parts if isinstance(part, Image)][: max(1, tokens // 150)]
    each = max(tokens // max(len(images), 1) - 100, 30)
    return tuple(scaled(image, each * PIXELS_PER_TOKEN, run.memory.blobs) for image in images)

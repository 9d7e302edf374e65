"""Writes each step of a turn: whole into recall memory, and into the window as it will be sent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from pagefault.foundation.messages import Message, Reasoning, Text, ToolCall, ToolResult
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.work import UNFINISHED, TurnRow, TurnStatus
from pagefault.foundation.text import storable
from pagefault.memory_tiers.pages import outside_sources_shown
from pagefault.memory_tiers.recall.messages import message_of, message_row
from pagefault.memory_tiers.working.memory import Entry, Window
from pagefault.runtime import refusals, trust, typed_output
from pagefault.runtime.events import Event, Recalled, Steered
from pagefault.runtime.model import Completion
from pagefault.runtime.prompt import pager
from pagefault.runtime.prompt.recall import recall_for
from pagefault.runtime.prompt.render import message_entry, tagged
from pagefault.runtime.prompt.request import results_for, with_calls, with_unique_ids
from pagefault.runtime.run import Run
from pagefault.runtime.tooling.tool import UNKNOWN_OUTCOME, Output

_IDLE_AFTER = timedelta(seconds=3)
_NOT_RUN = Output("Not run: the turn was stopped first.", is_error=True)
_WITHDRAWN = Output("Not run: the user moved on while it waited for approval.", is_error=True)
_LAPSED = Output("Not run: the request for approval lapsed unanswered.", is_error=True)


def begin(run: Run) -> Iterator[Event]:
    """Move the accepted message into recall memory and into view, after what it calls to mind."""
    state, window = run.view.load()
    about_format = typed_output.opening(run, window)
    if run.view.is_stale(state, window):
        window = pager.rebuild(run, window.entries)
    row, tokens = _request_row(run, run.turn), run.view.room(window).message
    hits, entries, reasons = recall_for(run, window, row.text, run.turn.input_ref)
    with run.commit():
        if state.arrived:
            entries = run.view.take_arrivals(window) + entries
        ref = run.turn.input_ref or run.memory.record(row)
        entries += [*about_format, message_entry(run.setup, row, tokens, run.turn.id)]
        run.working.append(window.rebuild_id, entries)
        run.memory.mark_used(hits)
        stored = {"input": None, "input_ref": ref, "recalled": reasons}
        run.inbox.change(run.turn, status=TurnStatus.RUNNING, attempts=1, **stored)
    if hits:
        yield Recalled(tuple(hits))


def add_steering(run: Run, message: TurnRow) -> Iterator[Event]:
    """Move a steering message into recall memory and into this turn, as `begin` does."""
    row, window = _request_row(run, message), run.view.window()
    tokens = run.view.room(window).requests
    hits, entries, reasons = recall_for(run, window, row.text, message.input_ref)
    with run.commit():
        ref = message.input_ref or run.memory.record(row)
        entries.append(message_entry(run.setup, row, tokens, run.turn.id))
        run.working.append(window.rebuild_id, entries)
        run.memory.mark_used(hits)
        run.inbox.join(message, run.turn, ref, reasons)
    yield Steered(row.text, message.uuid)
    if hits:
        yield Recalled(tuple(hits))


def add_reply(run: Run, completion: Completion, window: Window) -> list[ToolCall]:
    """Commit the model's message, and return the calls that it must have answered."""
    message, counter = completion.message, run.setup.counter
    text = storable(message.text)
    calls = message.calls if completion.ending == "complete" else []
    if calls:
        calls = with_unique_ids(calls, {c.id for e in window.entries for c in e.message.calls})
    row = _reply_row(run, window, text, calls)
    counter.load()  # It may take seconds, which must not pass inside a write.
    with run.commit():
        ref = run.memory.record(row)
        most = run.view.longest_reply(window)
        original = with_calls(message, calls)
        entry = message_entry(run.setup, row, most, run.turn.id, original=original)
        if any(isinstance(part, Reasoning) for part in entry.message.parts):
            entry = replace(entry, tokens=max(entry.tokens, completion.usage.output_tokens))
        run.working.append(window.rebuild_id, [entry])
        if completion.ending == "refusal":
            refusals.withhold(run, window, ref)
        step: dict[str, Any] = {"steps": run.turn.steps + 1, "attempts": 1, "in_flight": []}
        if text.strip():
            step["reply_ref"] = ref
        elif (run.turn.job or run.turn.parent_id) and not calls:
            step["reply_ref"] = None  # What it wrote before a call is no report.
        is_hopeless = completion.ending == "refusal" or completion.ran_out
        ends_a_job = run.turn.job and not calls and not is_hopeless
        if ends_a_job and (objection := run.job_runs.objection_to(run.turn, text)):
            notice = run.view.entry("message", objection, run.turn.id)
            run.working.append(window.rebuild_id, [notice])
        elif not calls:
            ending = "end_turn" if completion.ending == "complete" else completion.ending
            step |= {"status": TurnStatus.DONE, "stop_reason": ending}
            _plan_summary(run, replace(window, entries=(*window.entries, entry)))
        run.inbox.change(run.turn, **step)
    run.streamed = []
    return calls


def add_result(run: Run, window: Window, call: ToolCall, output: Output, tokens: int) -> int:
    """Commit a tool's result, shown in about `tokens` at most. Returns what it took."""
    tool = run.setup.tools.get(call.name)
    ours = output.is_error or tool is None or tool.memory is not None
    result = ToolResult(call.id, output.text, output.is_error)
    # An image that comes with its data is new. Any other belongs to a message that is stored.
    new = [image for image in output.images if image.data]
    row = _row(
        run, Message("tool", (result, *new)), origin="runtime" if ours else "tool", source=call.name
    )
    # What a memory tool shows comes from wherever the items in it came from.
    reads_memory = tool is not None and tool.memory is not None
    shown = outside_sources_shown(run.memory, output.text) if reads_memory else ()
    row.outside_sources = [*output.outside_sources, *shown]
    row.quotes = list(output.quotes) or None
    if not ours:  # Erasure follows the quotes of the runtime's own results only.
        row.derived_from = row.quotes
    with run.commit():
        for image in new:
            run.memory.blobs.put(image.data)
        run.memory.record(row)
        original = Message("tool", (result, *output.images))
        entry = message_entry(run.setup, row, tokens, run.turn.id, original=original)
        entry = replace(entry, kind="page" if output.is_page else "message", shows=output.shows)
        run.working.append(window.rebuild_id, [entry])
    return entry.tokens


def add_notice(run: Run, text: str, limit: str | None = None) -> None:
    """Tell the model something before its next step, such as that it must stop before a `limit`."""
    # Not of the kind "notice", which a compaction would drop before the model has read it.
    notice = run.view.entry("message", tagged("notice", text), run.turn.id)
    with run.commit():
        run.working.append(run.working.state().rebuild_id, [notice])
        if limit:
            run.inbox.change(run.turn, warned_of=limit)


def unanswered(run: Run, window: Window) -> list[ToolCall]:
    """The calls of the turn's latest step that have no result yet, as the model wrote them."""
    entries = window.of_turn(run.turn.id)
    replies = [entry for entry in entries if entry.message.role == "assistant"]
    if not replies or run.turn.status == TurnStatus.QUEUED:
        return []
    reply = replies[-1]
    calls = (message_of(run.memory.find(reply.ref)) if reply.ref else reply.message).calls
    results = results_for(calls, entries[entries.index(reply) :])
    return [call for call, result in zip(calls, results, strict=True) if not result]


def stop(run: Run, reason: str, error: str | None = None) -> None:
    """End the turn early, and leave a history that any provider accepts. With an `error`, park it
    and page its messages out, since they may be what keeps failing."""
    run.turn = turn = run.inbox.get(run.turn.id)
    if turn.status not in UNFINISHED:
        return
    window = run.view.window()
    ending: dict[str, Any] = (
        {"status": TurnStatus.PARKED, "error": error} if error else {"status": TurnStatus.DONE}
    )
    with run.commit():
        if turn.status == TurnStatus.QUEUED:
            ending["input_ref"] = turn.input_ref or run.memory.record(_request_row(run, turn))
        else:
            asked, lapsed = run.approvals.of_turn(turn.id), run.approvals.has_lapsed_for(turn.id)
            run.approvals.close(*asked.values())
            reason, withdrawn = ("lapsed", _LAPSED) if lapsed else (reason, _WITHDRAWN)
            for call in unanswered(run, window):
                output = withdrawn if call.id in asked else _NOT_RUN
                output = UNKNOWN_OUTCOME if call.id in turn.in_flight else output
                add_result(run, window, call, output, 100)
            closing = _closing(run, window, "" if error else "".join(run.streamed), reason)
            run.working.append(window.rebuild_id, [closing])
            if closing.ref:
                ending["reply_ref"] = closing.ref
            if error:
                refs = [entry.ref for entry in window.of_turn(turn.id) if entry.ref]
                run.working.mark_leaving(refs)
        run.inbox.change(turn, stop_reason=reason, input=None, in_flight=[], **ending)
        tasks = run.inbox.cancel_tasks(turn)
    for task in tasks:
        run.follower_of(task).cancel()  # Closes it now, unless someone is running it.


def _plan_summary(run: Run, window: Window) -> None:
    """Nobody waits for a job's or a task's next turn, and a first turn may well be the only one."""
    turn = run.turn
    if turn.job or turn.parent_id or not run.view.setup.settings.prepare_summaries:
        return
    if not pager.is_nearly_full(run.view, window):
        return
    if any(entry.ref and entry.turn_id != turn.id for entry in window.entries):
        at = run.memory.clock.now() + _IDLE_AFTER
        run.queue.schedule(pager.PREPARING, turn.conversation_id, at)


def _closing(run: Run, window: Window, streamed: str, reason: str) -> Entry:
    """The last message of a stopped turn: what the model had written so far, and why it ends."""
    entry = Entry("message", Message("assistant", ()), 0, turn_id=run.turn.id)
    if streamed.strip():
        run.memory.record(row := _reply_row(run, window, storable(streamed), ()))
        entry = message_entry(run.setup, row, run.setup.budget.output, run.turn.id)
    closing = Message("assistant", (Text(f"{entry.message.text}\n[Stopped: {reason}]".strip()),))
    return run.view.reworded(entry, closing)


def _request_row(run: Run, turn: TurnRow) -> ItemRow:
    if turn.input_ref:
        return run.memory.find(turn.input_ref)
    request = Message("user", turn.input or ())
    return _row(run, request, origin=turn.origin, speaker=turn.speaker, said_at=turn.created_at)


def _reply_row(run: Run, window: Window, text: str, calls: Sequence[ToolCall]) -> ItemRow:
    reply = Message("assistant", (Text(text), *calls))
    sources = list(trust.behind_reply(run, window, trust.words_of(reply))) or None
    return _row(run, reply, origin="assistant", outside_sources=sources)


def _row(run: Run, message: Message, **columns: Any) -> ItemRow:
    columns["conversation_id"] = run.turn.conversation_id
    if run.turn.parent_id:
        columns["origin"] = "runtime"  # A task's steps are neither searched nor learned from.
    return message_row(message.role, message.text, message.parts, **columns)

"""Gets the model's next message for a turn."""

from collections.abc import Generator
from contextlib import closing

from pagefault.memory_tiers.working.memory import Window
from pagefault.runtime.calls import learning
from pagefault.runtime.calls.ledger import Charge
from pagefault.runtime.calls.written_calls import may_be_call, with_recovered_calls
from pagefault.runtime.events import Event, Retrying, TextDelta
from pagefault.runtime.model import Completion, RejectedError, Request
from pagefault.runtime.prompt import pager
from pagefault.runtime.prompt.request import build_request
from pagefault.runtime.run import Run

_CORRECTIONS = 8


def ask(run: Run) -> Generator[Event, None, tuple[Completion, Window]]:
    """Also returns the window that the model saw."""
    corrections = 0
    while True:
        window = yield from pager.make_room(run)
        request = build_request(run.setup, window, f"pagefault-{run.turn.conversation_id}")
        try:
            completion = yield from _stream(run, window, request)
        except RejectedError as error:
            if (corrections := corrections + 1) > _CORRECTIONS:
                raise
            yield from learning.from_rejection(run, window, error)
        else:
            yield from learning.from_usage(run, window, request, completion.usage)
            return completion, window


def _stream(run: Run, window: Window, request: Request) -> Generator[Event, None, Completion]:
    charge = Charge(
        run.memory.agent_id, "reply", run.turn.id, window.rebuild_id, len(window.entries)
    )
    held = ""
    with closing(run.caller.stream(run.setup.model, request, charge, run.watch)) as events:
        while True:
            try:
                event = next(events)
            except StopIteration as end:
                completion = with_recovered_calls(end.value, request)
                break
            if isinstance(event, Retrying):
                held, run.streamed = "", []
                yield event
            elif run.streamed or not may_be_call(held + event.text):
                run.streamed.append(held + event.text)
                held = ""
                yield TextDelta(run.streamed[-1])
            else:
                held += event.text
    if not run.streamed and completion.message.text.strip():
        run.streamed.append(completion.message.text)
        yield TextDelta(completion.message.text)
    return completion

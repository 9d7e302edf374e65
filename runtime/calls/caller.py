"""The one way in which a chat model is called: capped, retried, interruptible and recorded."""

import json
from collections.abc import Generator
from contextlib import closing
from functools import partial
from queue import SimpleQueue

from tenacity import RetryCallState, retry_if_exception, stop_after_attempt, wait_exponential_jitter
from tenacity import Retrying as Attempts

from pagefault.foundation.messages import Text, ToolResult
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.runtime.events import Retrying, TextDelta
from pagefault.runtime.model import Completion, Model, Request, TransientError, Usage
from pagefault.runtime.spending.ledger import Charge
from pagefault.runtime.spending.meter import Call, Meter
from pagefault.runtime.watch import AbortHandle, Watch, current_handle, in_background

_LONGEST_WAIT = 120
# Other vendors' tokenizers make up to a third more tokens than ours.
_MARGIN = 1.4
_backoff = wait_exponential_jitter(multiplier=0.5, jitter=0.25)


class ModelCaller:
    def __init__(self, meter: Meter, counter: TokenCounter) -> None:
        self.meter = meter
        self._counter = counter

    def stream(
        self, model: Model, request: Request, charge: Charge, watch: Watch, attempts: int = 5
    ) -> Generator[TextDelta | Retrying, None, Completion]:
        """Raises `BudgetError`, which is no `ModelError`, if an attempt could pass a cap."""
        most = partial(self._most, model, request)
        failures: list[Retrying] = []
        for attempt in Attempts(
            retry=retry_if_exception(_worth_retrying),
            stop=stop_after_attempt(attempts),
            wait=_wait,
            before_sleep=lambda s: failures.append(Retrying(str(_error(s)), s.upcoming_sleep)),
            sleep=lambda _: None,  # We sleep below, where a cancellation can end it.
            reraise=True,
        ):
            if failures:
                yield failures[-1]
                watch.sleep(failures[-1].seconds)
            with attempt, self.meter.call(charge, model.name, _rough(request), most) as call:
                completion = yield from _attempt(model, request, watch, call)
                call.usage = completion.usage
                if call.capped and not completion.usage.input_tokens:
                    # A server that reports no usage must not slip under a cap.
                    output = self._counter.message(completion.message)
                    call.usage = Usage(most().input_tokens, output)
        return completion

    def complete(
        self, model: Model, request: Request, charge: Charge, watch: Watch, attempts: int = 5
    ) -> Completion:
        """For a call whose text nobody watches."""
        events = self.stream(model, request, charge, watch, attempts)
        while True:
            try:
                next(events)
            except StopIteration as end:
                completion: Completion = end.value
                return completion

    def _most(self, model: Model, request: Request) -> Usage:
        schemas = [vars(tool) for tool in request.tools], request.output_schema
        fixed = request.system + json.dumps(schemas, ensure_ascii=False)
        counted = self._counter.count(fixed) + sum(map(self._counter.message, request.messages))
        length = len(fixed) + sum(len(message.text) for message in request.messages)
        prompt = int(max(counted, length / 4) * _MARGIN) + model.profile.template_tokens
        return Usage(prompt, request.max_output_tokens)


def _rough(request: Request) -> Usage:
    texts = [p.text for m in request.messages for p in m.parts if isinstance(p, (Text, ToolResult))]
    length = len(request.system) + sum(map(len, texts))
    return Usage(int(length / 4 * _MARGIN), request.max_output_tokens)


def _attempt(
    model: Model, request: Request, watch: Watch, call: Call
) -> Generator[TextDelta, None, Completion]:
    arrived: SimpleQueue[str | Completion | Exception] = SimpleQueue()
    handle = AbortHandle()

    def read() -> None:
        current_handle.set(handle)
        try:
            with closing(model.stream(request)) as pieces:
                for piece in pieces:
                    if handle.is_aborted:
                        return
                    arrived.put(piece)
            arrived.put(TransientError(f"{model.name} broke off its reply. Try again."))
        except Exception as error:
            arrived.put(error)

    in_background(read)
    try:
        while not isinstance(piece := watch.poll(arrived), Completion):
            if isinstance(piece, Exception):
                handle.release()
                call.began |= isinstance(piece, TransientError) and piece.began
                raise piece
            if piece:
                call.began = True
                yield TextDelta(piece)
        handle.release()
        return piece
    finally:
        handle.abort()


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, TransientError) and (error.retry_after or 0) <= _LONGEST_WAIT


def _error(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _wait(state: RetryCallState) -> float:
    asked: float | None = getattr(_error(state), "retry_after", None)
    return _backoff(state) if asked is None else asked

"""The one way in which a chat model is called: retried, interruptible and recorded."""

from collections.abc import Generator
from contextlib import closing
from queue import SimpleQueue
from threading import Event as Flag

from tenacity import RetryCallState, retry_if_exception, stop_after_attempt, wait_exponential_jitter
from tenacity import Retrying as Attempts

from pagefault.runtime.events import Retrying, TextDelta
from pagefault.runtime.ledger import Charge, Ledger
from pagefault.runtime.model import Completion, Model, Request, TransientError
from pagefault.runtime.watch import Watch, in_background

_LONGEST_WAIT = 120
_backoff = wait_exponential_jitter(multiplier=0.5, jitter=0.25)


class ModelCaller:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def stream(
        self, model: Model, request: Request, charge: Charge, watch: Watch, attempts: int = 5
    ) -> Generator[TextDelta | Retrying, None, Completion]:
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
            with attempt:
                completion = yield from _attempt(model, request, watch)
        self._ledger.record(charge, model.name, completion.usage)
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


def _attempt(
    model: Model, request: Request, watch: Watch
) -> Generator[TextDelta, None, Completion]:
    arrived: SimpleQueue[str | Completion | Exception] = SimpleQueue()
    abandoned = Flag()

    def read() -> None:
        try:
            with closing(model.stream(request)) as pieces:
                for piece in pieces:
                    if abandoned.is_set():
                        return
                    arrived.put(piece)
            arrived.put(TransientError(f"{model.name} broke off its reply. Try again."))
        except Exception as error:
            arrived.put(error)

    in_background(read)
    try:
        while not isinstance(piece := watch.poll(arrived), Completion):
            if isinstance(piece, Exception):
                raise piece
            if piece:
                yield TextDelta(piece)
        return piece
    finally:
        abandoned.set()


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, TransientError) and (error.retry_after or 0) <= _LONGEST_WAIT


def _error(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _wait(state: RetryCallState) -> float:
    asked: float | None = getattr(_error(state), "retry_after", None)
    return _backoff(state) if asked is None else asked

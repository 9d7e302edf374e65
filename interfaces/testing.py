"""For testing programs that use Pagefault: a model that follows a script, and a clock to set."""

import json
from collections import deque
from collections.abc import Callable, Generator
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

from pydantic import BaseModel

from pagefault.foundation import forks
from pagefault.foundation.clock import Clock, time_zone
from pagefault.foundation.dates import moment
from pagefault.foundation.errors import ModelError
from pagefault.foundation.messages import Message, Text, ToolCall
from pagefault.runtime.model import Completion, Profile, Request

__all__ = ["FakeClock", "ScriptedModel", "call"]

Step: TypeAlias = (
    "str | BaseModel | ToolCall | list[str | ToolCall] | Exception | Callable[[Request], Step]"
)

_NOTHING_LEARNED = '{"facts": [], "episode": "", "conclusions": [], "edits": []}'


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A step of a script in which the model calls a tool."""
    return ToolCall("", tool, json.dumps(arguments, ensure_ascii=False))


class ScriptedModel:
    """Answers each request with the next step: text, a `call`, a list of those, a Pydantic object
    to write as JSON, an exception to raise, or a function from the request to a step. After the
    last step it uses `default`.

    Requests for a summary take no step. They get `summary`. Nor do those of a consolidation, which
    get `consolidation`, by default an answer that learns nothing, or those for a picture's
    `description`, by default none.
    """

    name = "scripted"
    profile = Profile()
    requests: list[Request]
    """All that it was sent."""

    def __init__(
        self,
        *steps: Step,
        default: "Step | None" = None,
        summary: Step = "Earlier conversation.",
        consolidation: Step = _NOTHING_LEARNED,
        description: Step = "",
    ) -> None:
        self.requests = []
        self._steps = deque(steps)
        self._default = default
        self._summary = summary
        self._consolidation = consolidation
        self._description = description
        self._lock = forks.lock()

    def add(self, *steps: Step) -> None:
        """Add steps to the end of the script."""
        self._steps.extend(steps)

    def stream(self, request: Request) -> Generator[str | Completion]:
        with self._lock:
            self.requests.append(request)
            if request.cache_key is None and request.messages and request.messages[0].images:
                step: Step | None = self._description
            elif request.cache_key is None:
                step = self._consolidation if request.output_schema else self._summary
            else:
                step = self._steps.popleft() if self._steps else self._default
        while callable(step):
            step = step(request)
        if step is None:
            raise ModelError("The script has run out. Add a step, or give it a default.")
        if isinstance(step, Exception):
            raise step
        if isinstance(step, BaseModel):
            step = step.model_dump_json(by_alias=True)
        pieces = step if isinstance(step, list) else [step]
        yield from (piece for piece in pieces if isinstance(piece, str))
        text = "".join(piece for piece in pieces if isinstance(piece, str))
        calls = (piece for piece in pieces if isinstance(piece, ToolCall))
        yield Completion(Message("assistant", (Text(text), *calls) if text else (*calls,)))

    def close(self) -> None:
        pass


class FakeClock(Clock):
    """Stands still until it is moved. Sleeping on it moves it at once."""

    def __init__(self, start: datetime | str = "2030-01-01T12:00Z") -> None:
        self.set(start)

    def now(self) -> datetime:
        """The time that the clock shows, in UTC."""
        return self._now

    def sleep(self, seconds: float) -> None:
        """Move the clock on, and return at once."""
        self.advance(seconds=seconds)

    def set(self, when: datetime | str) -> None:
        """Move the clock to this time, which is in UTC unless it names a zone."""
        self._now = moment(when, time_zone("UTC")).astimezone(UTC)

    def advance(self, **duration: float) -> None:
        """Takes what `timedelta` takes, such as `days=3`."""
        self._now += timedelta(**duration)

"""What each step of a consolidation works with: a model to ask, and a safe way to write."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from pagefault.foundation.errors import ModelError
from pagefault.foundation.messages import Message, Text
from pagefault.foundation.tables.knowledge import ConsolidationRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import storable
from pagefault.runtime.calls.caller import ModelCaller, Patience
from pagefault.runtime.calls.json_answers import Answer, read_json
from pagefault.runtime.calls.routes import Route
from pagefault.runtime.model import (
    Completion,
    DownError,
    RejectedError,
    Request,
    UnusableAnswerError,
    Usage,
    WindowExceededError,
)
from pagefault.runtime.prompt.budget import Budget
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.spending.ledger import Charge
from pagefault.runtime.watch import Watch

_FRAMING_TOKENS = 40
_LEAST_ROOM = 100
_REMEDY = "Nothing is lost. Try again, or choose another summary_model."


class TooLongError(UnusableAnswerError):
    """The request or its answer was too long, so half of it may work."""


class DeclinedError(UnusableAnswerError):
    """The model refused the material."""


class ConsolidationRun:
    def __init__(
        self,
        setup: Setup,
        caller: ModelCaller,
        fenced: Callable[[], AbstractContextManager[object]],
    ) -> None:
        """`fenced` opens a write that fails if another process has taken the consolidation over."""
        self.memory, self.counter, self.settings = setup.memory, setup.counter, setup.settings
        self.model, self.budget = setup.summarizer, setup.summary_budget
        self.usage, self._routes = Usage(), setup.summary_routes
        self._caller, self._fenced, self._watch = caller, fenced, Watch(self.memory.clock)

    def barring(self, instructions: str) -> str:
        """With the topics that must never be learned."""
        barred = ", ".join(self.memory.learning.never_learn)
        return f"{instructions}\nLeave out anything about: {barred}." if barred else instructions

    def spare(self, instructions: str, schema: type[BaseModel]) -> int:
        """The tokens left for material. Some providers put the schema in the prompt."""
        fixed = self.counter.count(f"{instructions}{_schema_of(schema)}")
        return self.budget.input - fixed - _FRAMING_TOKENS

    def room(self, instructions: str, schema: type[BaseModel]) -> int:
        """Like `spare`, for a step that cannot do with less."""
        if (room := self.spare(instructions, schema)) < _LEAST_ROOM:
            raise ModelError(
                "The window is too small to consolidate in. Raise summary_context_tokens."
            )
        return room

    def ask(
        self, instructions: str, material: str, shape: type[Answer], schema: type[BaseModel]
    ) -> tuple[Answer, bool]:
        """The answer, and whether it was cut off. `schema` is what the model is asked for."""
        messages = (Message("user", (Text(material),)),)
        request = Request(instructions, messages, self.budget.output, (), _schema_of(schema))
        charge = Charge(self.memory.agent_id, "consolidation")

        def ask(route: Route, patience: Patience) -> Completion:
            lacking = self.budget.input - Budget.of(route).input
            if lacking > 0 and lacking > self.spare(instructions, schema) - self.counter.count(
                material
            ):
                smaller.append(route)
                raise TooLongError(f"It is too long for {route.model.name}. {_REMEDY}")
            return self._caller.complete(route, request, charge, self._watch, patience)

        smaller: list[Route] = []
        try:
            completion = self._caller.with_fallbacks(self._routes, ask)
        except WindowExceededError as error:
            raise TooLongError(f"{error} Lower summary_context_tokens.") from error
        except DownError as error:
            if smaller:  # Half of it may fit the fallback.
                raise TooLongError(str(error)) from error
            raise
        self.usage += completion.usage
        if completion.ending == "refusal":
            why = completion.stop_details or ""
            raise DeclinedError(f"{self.model.name} declined to read it. {why}".strip())
        answer, is_cut = read_json(storable(completion.message.text), shape)
        if answer:
            return answer, is_cut
        if completion.ran_out:
            raise TooLongError(f"{self.unfinished()} {completion.stop_details}")
        if is_cut or completion.ending == "max_tokens":
            raise self.unfinished()
        raise UnusableAnswerError(f"{self.model.name} did not answer in JSON as asked. {_REMEDY}")

    def ask_or(self, instructions: str, material: str, default: Answer) -> Answer:
        """For a step that may be skipped, so that an unusable answer is not paid for twice."""
        try:
            return self.ask(instructions, material, type(default), type(default))[0]
        except (UnusableAnswerError, RejectedError):
            return default

    def unfinished(self) -> TooLongError:
        return TooLongError(f"{self.model.name} did not finish its answer. {_REMEDY}")

    @contextmanager
    def commit(self, read: Sequence[ItemRow] = ()) -> Iterator[ConsolidationRow]:
        """Results and watermarks move together, unless something that the model `read` has been
        erased or changed meanwhile."""
        with self._fenced(), self.memory.unread.updating(read) as state:
            yield state


@cache
def _schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    return shape.model_json_schema(schema_generator=_Untitled)


class _Untitled(GenerateJsonSchema):
    """A title that repeats a field's name only costs tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

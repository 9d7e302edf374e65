"""What each step of a consolidation works with: a model to ask, and a safe way to write."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar, get_args, get_origin

import json_repair
from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from pagefault.foundation.errors import ModelError
from pagefault.foundation.messages import Message, Text
from pagefault.foundation.tables.knowledge import ConsolidationRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import storable
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.model import (
    RejectedError,
    Request,
    UnusableAnswerError,
    Usage,
    WindowExceededError,
)
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.spending.ledger import Charge
from pagefault.runtime.watch import Watch

_FRAMING_TOKENS = 40
_LEAST_ROOM = 100
_REMEDY = "Nothing is lost. Try again, or choose another summary_model."

Answer = TypeVar("Answer", bound=BaseModel)

_THOUGHT_ENDS = re.compile(r"</(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_THOUGHT_BEGINS = re.compile(r"\s*<(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[{}\[\]]')
_ANY_START = re.compile(r"""\{\s*["'}]|\[\s*[{\]]""")
_IN_A_LIST = 2
"""How many brackets are open between the items of one of the answer's lists."""


class TooLongError(UnusableAnswerError):
    """The request or its answer was too long, so half of it may work."""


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
        self.usage = Usage()
        self._caller, self._fenced, self._watch = caller, fenced, Watch(self.memory.clock)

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
        try:
            completion = self._caller.complete(self.model, request, charge, self._watch, attempts=2)
        except WindowExceededError as error:
            raise TooLongError(f"{error} Lower summary_context_tokens.") from error
        self.usage += completion.usage
        answer, is_cut = _read_answer(storable(completion.message.text), shape)
        if answer:
            return answer, is_cut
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


def _read_answer(text: str, shape: type[Answer]) -> tuple[Answer | None, bool]:
    """Reads JSON as models write it: among prose, in fences, after thinking, flawed or cut off.
    Returns the answer, if the text holds one, and whether it breaks off. An item of a list that
    does not fit its shape, or that the break runs through, is left out."""
    text = _THOUGHT_ENDS.split(text)[-1]
    if _THOUGHT_BEGINS.match(text):
        return None, True
    named = re.compile(rf"""\{{\s*["'“]?(?:{"|".join(shape.model_fields)})["'”]?\s*:""", re.I)
    if not (start := named.search(text) or _ANY_START.search(text)):
        return None, False
    text = text[start.start() :]
    if text.startswith("["):
        text, unclosed = _first_value(text)
        text = f'{{"{next(iter(shape.model_fields))}":{text}{"" if unclosed else "}"}'
    text, unclosed = _first_value(text)
    if not isinstance(data := _parsed(text), dict):
        return None, bool(unclosed)
    if unclosed > _IN_A_LIST and data and isinstance(last := [*data.values()][-1], list):
        del last[-1:]
    return _shaped(data, shape), bool(unclosed)


def _first_value(text: str) -> tuple[str, int]:
    """It, and how many of its brackets the text ends without closing."""
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if not depth:
            return text[: token.end()], 0
    # A stray quotation mark can hide brackets, and one that is forgotten loses nothing.
    text = text.rstrip("` \n")
    return text, 0 if depth < _IN_A_LIST and text.endswith(("}", "]")) else depth


def _parsed(text: str) -> Any:
    with suppress(RecursionError):
        with suppress(ValueError):
            return json.loads(text, strict=False)
        with suppress(ValueError):
            return json_repair.loads(text, skip_json_loads=True)
    return None


def _shaped(data: dict[str, Any], shape: type[Answer]) -> Answer | None:
    data = _in_lower_case(data)
    if data and data.keys().isdisjoint(shape.model_fields):
        return None
    fields: dict[str, Any] = {}
    for place, (name, field) in enumerate(shape.model_fields.items()):
        given = data.get(name)
        if get_origin(field.annotation) is not list:
            fields[name] = given or field.default
            continue
        # Models sometimes write a list as a string of JSON.
        if isinstance(given, str) and given.lstrip().startswith("["):
            given = _parsed(given)
        items = [given] if isinstance(given, dict) else given or []
        if not isinstance(items, list) and not place:
            return None
        fields[name] = _fitting(items if isinstance(items, list) else [items], field.annotation)
    return shape.model_validate(fields)


def _fitting(items: list[Any], annotation: Any) -> list[BaseModel]:
    (shape,), kept = get_args(annotation), []
    for item in items:
        with suppress(ValidationError):
            kept.append(shape.model_validate(_in_lower_case(item)))
    return kept


def _in_lower_case(given: Any) -> Any:
    return {key.lower(): each for key, each in given.items()} if isinstance(given, dict) else given

"""Reads JSON as models write it: among prose, in fences, after thinking, flawed or cut off."""

import json
import re
from contextlib import suppress
from typing import Any, TypeVar, get_args, get_origin

import json_repair
from pydantic import BaseModel, ValidationError

Answer = TypeVar("Answer", bound=BaseModel)

_THOUGHT_ENDS = re.compile(r"</(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_THOUGHT_BEGINS = re.compile(r"\s*<(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[{}\[\]]')
_ANY_START = re.compile(r"""\{\s*["'}]|\[\s*[{\]]""")
_IN_A_LIST = 2
"""How many brackets are open between the items of one of the answer's lists."""


def read_json(text: str, shape: type[Answer]) -> tuple[Answer | None, bool]:
    """The answer, if the text holds one, and whether it breaks off. An item of a list that does
    not fit its shape, or that the break runs through, is left out."""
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

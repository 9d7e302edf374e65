"""Checks what a caller of the memory layer gives, in the forms that Mem0 takes: ids, messages,
dates and filters."""

import operator
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, Self

from sqlalchemy import ColumnElement, and_, or_
from sqlmodel import col

from pagefault.foundation.dates import moment, upcoming
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.tables.memos import MemoRow
from pagefault.foundation.text import checked_name, one_line
from pagefault.memory_tiers.items.fields import checked_metadata, text_of

Id = str | int | None
Messages = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Test = Callable[[Mapping[str, Any]], bool]

_DAY = timedelta(days=1)
_ROLES = {"human": "user", "ai": "assistant", "function": "tool", "developer": "system"}
_COLUMNS = {
    "user_id": col(MemoRow.for_user),
    "agent_id": col(MemoRow.for_agent),
    "run_id": col(MemoRow.for_run),
}
_JOINS: dict[str, Callable[[Any], bool]] = {"AND": all, "OR": any, "NOT": lambda t: not any(t)}
_OF_IDS = ("eq", "ne", "in", "nin")
_TIMES = ("created_at", "updated_at")
_OF_TIMES = ("eq", "ne", "gt", "gte", "lt", "lte")
_DEEPEST = 20


class CallError(PagefaultError, ValueError):
    """Also a `ValueError`, which is what programs written for Mem0 catch."""


class NoSuchMemory(NotFoundError, CallError):
    pass


class Scope(NamedTuple):
    user_id: str | None = None
    agent_id: str | None = None
    run_id: str | None = None

    @property
    def owner(self) -> "Scope":
        """Its user alone, or with none its agent, or else its run."""
        name, id = next(iter(self.given().items()))
        return Scope(**{name: id})

    def given(self) -> dict[str, str]:
        return {name: value for name, value in self._asdict().items() if value}


def checked_scope(user_id: Id, agent_id: Id, run_id: Id) -> Scope:
    given = zip(Scope._fields, (user_id, agent_id, run_id), strict=True)
    scope = Scope(*(None if value is None else checked_id(name, value) for name, value in given))
    if not any(scope):
        raise CallError("Say whose memories these are: give a user_id, an agent_id or a run_id.")
    return scope


def checked_id(name: str, value: object) -> str:
    """A number or a UUID is taken as its text."""
    if isinstance(value, Mapping | list | tuple | set) or not str(value).strip():
        raise CallError(f"{name} cannot be {one_line(repr(value), 40)}. Give a text or a number.")
    return checked_name(name, str(value).strip())


def checked_details(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """Metadata never moves a memory to another scope."""
    given = checked_metadata(metadata) or {}
    return {key: value for key, value in given.items() if key not in Scope._fields}


def checked_count(top_k: int) -> int:
    if not isinstance(top_k, int) or not 0 <= top_k < 2**31:
        raise CallError("top_k must be a whole number from 0 to 2,147,483,647.")
    return top_k


def checked_messages(messages: Messages) -> list[dict[str, Any]]:
    """As recall memory takes them, without instructions and messages that have no text."""
    if isinstance(messages, str):
        messages = {"role": "user", "content": messages}
    listed = [messages] if isinstance(messages, Mapping) else messages
    if not isinstance(listed, Sequence) or not all(isinstance(m, Mapping) for m in listed):
        raise CallError("messages must be a text, or dicts that have a role and a content.")
    found = []
    for message in listed:
        role = checked_name("A message's role", message.get("role", "")).lower()
        role, text = _ROLES.get(role, role), text_of("A message's content", message.get("content"))
        name = checked_name("A message's name", message["name"]) if message.get("name") else None
        if role != "system" and text.strip():
            found.append({"role": role, "content": text, "name": name})
    return found


def expiry_of(last_day: date | str | None, now: datetime) -> datetime | None:
    """A memory lasts to the end of its expiration date, in UTC. 9999-12-31 means for good."""
    if last_day is None:
        return None
    try:
        day = last_day if isinstance(last_day, date) else upcoming(last_day, UTC, now)
    except PagefaultError:
        raise CallError("expiration_date must be a date, such as 2030-12-31.") from None
    start = datetime.combine(day, time(), UTC)
    return None if start.date() == date.max else start + _DAY


def last_day_of(expiry: datetime | None) -> str | None:
    return (expiry - _DAY).date().isoformat() if expiry else None


def _is(held: Any, wanted: Any) -> bool:
    return bool(held == wanted or (isinstance(held, list) and wanted in held))


def _is_among(held: Any, wanted: list[Any]) -> bool:
    return any(_is(held, each) for each in wanted)


_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": _is,
    "ne": lambda held, wanted: not _is(held, wanted),
    "in": _is_among,
    "nin": lambda held, wanted: not _is_among(held, wanted),
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "contains": operator.contains,
    "icontains": lambda held, wanted: str.casefold(wanted) in str.casefold(held),
}


class Filter:
    """Mem0's filters. The scopes that one names are looked up in SQL by `narrowed`, and the rest is
    left to `test`."""

    def __init__(self, filters: Mapping[str, Any], now: datetime | None = None) -> None:
        filters = _with_ids_as_text(filters, _DEEPEST)
        self.test = _test(checked_metadata(filters) or {}, now)
        if (narrowed := _narrowed(filters)) is None:
            raise CallError(
                "filters must name a user_id, an agent_id or a run_id, "
                "such as filters={'user_id': 'sam'}."
            )
        self.narrowed = narrowed
        self.needs_test = not all(
            key in _COLUMNS and isinstance(value, str) and not _is_any(key, value)
            for key, value in filters.items()
        )

    @classmethod
    def of(cls, scope: Scope) -> Self:
        """Exactly these ids, even if one is "*"."""
        return cls({name: {"eq": id} for name, id in scope.given().items()})


def _with_ids_as_text(filters: object, depth: int) -> dict[str, Any]:
    if not isinstance(filters, Mapping) or not depth:
        raise CallError(f"A filter must be a dict, nested at most {_DEEPEST} deep.")
    clean = dict(filters)
    for key, value in filters.items():
        if key in _JOINS:
            if not isinstance(value, list) or not value:
                raise CallError(f"{key} takes a list of one or more filters.")
            clean[key] = [_with_ids_as_text(each, depth - 1) for each in value]
        elif key in _TIMES and isinstance(value, Mapping):
            clean[key] = {
                name: str(bound) if isinstance(bound, date) else bound
                for name, bound in value.items()
            }
        elif key in _COLUMNS and value is None and key != "user_id":
            del clean[key]
        elif key in _COLUMNS and isinstance(value, Mapping):
            clean[key] = {
                name: _as_text(key, wanted) if name in _OF_IDS and wanted is not None else wanted
                for name, wanted in value.items()
            }
        elif key in _COLUMNS:
            clean[key] = _as_text(key, "" if value is None else value)
    return clean


def _as_text(key: str, ids: object) -> str | list[str]:
    if isinstance(ids, list | tuple):
        return [checked_id(key, id) for id in ids]
    return checked_id(key, ids)


def _is_any(key: str, value: object) -> bool:
    # Else whoever signs up as "*" would read everyone's memories.
    return value == "*" and key != "user_id"


def _narrowed(filters: Mapping[str, Any]) -> ColumnElement[bool] | None:
    """A condition that every match meets, unless a match could be anyone's."""
    found = []
    for key, value in filters.items():
        if key in ("AND", "OR"):
            parts = [part for part in map(_narrowed, value) if part is not None]
            if key == "AND":
                found += parts
            elif len(parts) == len(value):
                found.append(or_(*parts))
        elif key in _COLUMNS and not _is_any(key, value):
            asked = _operations(value)
            if (ids := [asked["eq"]] if "eq" in asked else asked.get("in")) is not None:
                found.append(_COLUMNS[key].in_([checked_id(key, id) for id in ids]))
    return and_(*found) if found else None


def _operations(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        return {"in" if isinstance(value, list) else "eq": value}
    for name, wanted in value.items():
        if name not in _OPERATORS:
            known = ", ".join(_OPERATORS)
            raise CallError(f"A filter has no operator {one_line(name, 40)!r}. Use: {known}.")
        if name in ("in", "nin") and not isinstance(wanted, list | tuple):
            raise CallError(f"The operator {name!r} takes a list.")
    return value


def _test(filters: Mapping[str, Any], now: datetime | None) -> Test:
    tests = [_test_of(key, value, now) for key, value in filters.items()]
    return lambda fields: all(test(fields) for test in tests)


def _test_of(key: str, value: Any, now: datetime | None) -> Test:
    if join := _JOINS.get(key):
        tests = [_test(each, now) for each in value]
        return lambda fields: join(test(fields) for test in tests)
    if _is_any(key, value):
        return lambda fields: key in fields
    asked = _operations(value)
    is_time = key in _TIMES and all(n in _OF_TIMES and w is not None for n, w in asked.items())
    if is_time:
        # Compare times and not their spellings. A date with no time is its midnight in UTC.
        try:
            asked = {name: moment(wanted, UTC, now) for name, wanted in asked.items()}
        except PagefaultError as error:
            raise CallError(f"In the filter on {key}: {error}") from None

    def test(fields: Mapping[str, Any]) -> bool:
        held = datetime.fromisoformat(fields[key]) if is_time else fields.get(key)
        try:
            return all(_OPERATORS[name](held, wanted) for name, wanted in asked.items())
        except TypeError:  # It is missing, or of a kind that cannot be compared.
            return False

    return test

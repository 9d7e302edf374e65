"""Checks what a caller of the memory layer gives, in the forms that Mem0 takes."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from pagefault.foundation.dates import upcoming
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.text import checked_name, one_line
from pagefault.memory_tiers.items.fields import checked_metadata, text_of

Id = str | int | None
Messages = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_DAY = timedelta(days=1)
_ROLES = {"human": "user", "ai": "assistant", "function": "tool", "developer": "system"}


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

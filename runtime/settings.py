"""What a user can set on an agent."""

import json
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, TypeVar, get_origin

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator

from pagefault.foundation import limits
from pagefault.foundation.clock import time_zone
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import checked_text, one_line, storable
from pagefault.memory_tiers.archival.knowledge.policy import EVERYTHING, Learnable
from pagefault.runtime.model import kind_of

Share = Annotated[float, Field(gt=0, le=1)]
Window = Annotated[int, Field(ge=1_000)]
Count = Annotated[int, Field(ge=1)]
Tokens = Annotated[int, Field(ge=0)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]

T = TypeVar("T", bound=BaseModel)


class Settings(BaseModel, frozen=True, extra="forbid"):
    model: str
    base_url: str | None = None
    context_tokens: Window | None = None
    """By default, the smaller of the model's window and 32,000."""
    instructions: str = ""
    timezone: str = "UTC"

    person: Annotated[str, Field(min_length=1, max_length=limits.PERSON_CHARS)] | None = None
    """Whose agent it is. Any other person gets an agent of their own."""
    shared: bool = False
    """Whether everyone talks to this one agent, and so shares its memory."""
    max_people: Annotated[int, Field(ge=0)] = 100
    """How many further people may get an agent from it."""

    memory_tools: bool = True
    """Whether the model may search and edit its memory itself."""
    auto_recall: bool = True
    recall_tokens: Count | None = None
    """The most that automatic recall adds to a message. By default, a share of the window."""
    consolidate: bool = True
    learn: tuple[Learnable, ...] = EVERYTHING
    never_learn: tuple[Annotated[str, AfterValidator(storable)], ...] = ()
    """Words or phrases that no fact, episode, reflection or outcome may hold."""
    lesson_archive: str | None = None
    """A shared archive in which outcomes are recorded, so that other agents learn from them."""

    trusted_sources: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """Tools, documents and agents whose text may reach core memory and the schedule unreviewed."""
    reminders: bool = True
    """Whether it may schedule its own reminders and wake-ups."""
    reminder_daily_tokens: Tokens | None = 100_000
    """What the runs that it schedules for itself may use in a day."""
    approval_days: Annotated[float, Field(gt=0, le=36_500)] = 7
    """How long a request for approval stays open."""

    max_steps: Count = 25
    max_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = 1_800
    max_repeats: Annotated[int, Field(ge=2)] = 3

    overflow: Literal["summarize", "slide"] = "summarize"
    pressure_at: Share = 0.7
    compact_at: Share = 1.0
    compact_to: Share = 0.5
    summary_keep: str = ""
    summary_model: str | None = None
    summary_base_url: str | None = None
    summary_context_tokens: Window | None = None

    daily_tokens: Tokens | None = None
    daily_usd: Dollars | None = None
    monthly_tokens: Tokens | None = None
    monthly_usd: Dollars | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        time_zone(self.timezone)
        if self.compact_to >= self.compact_at:
            raise PagefaultError("compact_to must be less than compact_at, such as 0.5 and 1.0.")
        return self


def summary_url(settings: Settings) -> str | None:
    """A summarizer of the agent's own kind of model is on its server, unless told otherwise."""
    same_kind = kind_of(settings.summary_model) == kind_of(settings.model)
    return settings.summary_base_url or (settings.base_url if same_kind else None)


def as_stored(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(exclude_defaults=True) | {"timezone": settings.timezone}


def checked_settings(values: Mapping[str, Any]) -> Settings:
    texts = {k: checked_text(k, v) if isinstance(v, str) else v for k, v in values.items()}
    return validated(Settings, texts)


def validated(kind: type[T], values: Mapping[str, Any]) -> T:
    try:
        return kind.model_validate(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name = str(error["loc"][0]) if error["loc"] else "A setting's name"
        if error["type"] != "extra_forbidden":
            given = one_line(repr(error["input"]), 60)
            raise PagefaultError(f"{name} cannot be {given}. {error['msg']}.") from None
        raise _unknown(name, kind) from None


def setting_from_text(name: str, text: str) -> tuple[str, Any]:
    """A setting as a person types it. "none" clears it, and a list has commas or is JSON."""
    name = name.lower().replace("-", "_")
    if name not in Settings.model_fields:
        raise _unknown(name)
    kind = Settings.model_fields[name].annotation
    if kind is str:
        return name, text
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith(("[", "{")):
            return name, json.loads(text)
    cleared = text.strip().lower() in ("", "none", "null")
    if get_origin(kind) in (tuple, list):
        return name, [] if cleared else [part.strip() for part in text.split(",") if part.strip()]
    return name, None if cleared else text


def _unknown(name: str, kind: type[BaseModel] = Settings) -> PagefaultError:
    known = get_close_matches(name, kind.model_fields, n=1) or kind.model_fields
    return PagefaultError(f"There is no setting {name!r}. Try: {', '.join(known)}.")
